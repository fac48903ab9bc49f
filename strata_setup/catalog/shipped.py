"""The published tables that come with strata-setup."""

from strata_setup import resources
from strata_setup.catalog.files import TableFile, tables_in
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath, Tree

OTHER_BUILDS = "other-builds"  # tables whose name is taken by the one that Strata lists


def folder(host: Host) -> HostPath:
    """On the running machine, even under `--root`."""
    return HostPath(Tree(None, host.here.windows), resources.TABLES)


def shipped_tables(host: Host, pattern: str = "*.txt") -> list[TableFile]:
    return [*tables_in(folder(host), pattern), *tables_in(folder(host) / OTHER_BUILDS, pattern)]


def names_file(table: HostPath) -> HostPath:
    """Holds the names of a shipped table's kernels, where they are known."""
    return table.parent / "kernels" / (table.name.removesuffix(".txt") + ".json")
