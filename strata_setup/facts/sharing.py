"""Which run configs and env files use a table. No write, undo or removal may take one from under them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from strata_setup.blas import BOTH, HIPBLASLT
from strata_setup.engine import variables
from strata_setup.engine.config import RunConfig, config_files, read_config
from strata_setup.errors import BadInput
from strata_setup.facts.host import HostFacts
from strata_setup.facts.settings import read_env_file
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.state.ledger import FileRecord, Ledger


def users_of(
    host: Host, facts: HostFacts, ledger: Ledger, table: HostPath, but: Iterable[HostPath] = ()
) -> list[HostPath]:
    """List the files that lead to a table, now or after `--on`, but for some."""
    passed_over = {file.resolve() for file in but}
    uses = (use for use in _uses(host, facts, ledger, table) if use[0].resolve() not in passed_over)
    return list(dict.fromkeys(file.resolve() for file, used in uses if used.same(table)))


def with_their_likes(
    host: Host, facts: HostFacts, ledger: Ledger, files: Sequence[HostPath]
) -> list[HostPath]:
    """Add the files whose next write would pick the same tables. A better table for one is better for all."""
    known = [host.path(name) for name, record in ledger.files.items() if record.kind != "copy"]
    grounds = {file: _grounds_for_picking(host, ledger, file) for file in (*known, *files)}
    wanted = [grounds[file] for file in files if grounds[file] and not facts.options.tables]
    return [*files, *(file for file in known if grounds[file] in wanted)]


def _grounds_for_picking(host: Host, ledger: Ledger, file: HostPath) -> tuple[object, ...] | None:
    """Return what decides a file's tables. None: we do not know, or the user has a table of their own."""
    record = ledger.record(file)
    config = _config_in(host, file) if record and record.kind == "config" else None
    if (
        not record
        or record.choices.off
        or record.choices.set_aside
        or (record.kind == "config" and not config)
    ):
        return None
    if not config:
        return record.choices.tables, list(read_env_file(host, file, record).ours.lib_dirs), None
    is_users = any(
        config.env.get(blas.variable, "") != record.variables.get(blas.variable, "") for blas in BOTH
    )
    return None if is_users else (record.choices.tables, list(config.lib_dirs), config.arch)


def _uses(
    host: Host, facts: HostFacts, ledger: Ledger, table: HostPath
) -> Iterator[tuple[HostPath, HostPath]]:
    """Yield each file that we know of, and each config beside one, with each table that it leads to."""
    files = [host.path(name) for name, record in ledger.files.items() if record.kind != "copy"]
    files += [target.config.path for target in facts.discovered if target.config]
    for folder in dict.fromkeys(file.parent for file in files):
        files += config_files(folder)
    for file in filter(HostPath.exists, dict.fromkeys(files)):
        record = ledger.record(file) or FileRecord(kind="config")
        config = _config_in(host, file) if record.kind == "config" else None
        env: Mapping[str, str] = config.env if config else record.variables
        yield from ((file, host.path(copy)) for copy in record.copies)
        for settings in (env, record.choices.set_aside):
            yield from ((file, named) for named in _named_in(host, settings, config.cwd if config else None))
        if config and _looks_in(host, config, table.parent):
            yield file, table


def _named_in(host: Host, env: Mapping[str, str], cwd: HostPath | None) -> Iterator[HostPath]:
    for value in (env.get(blas.variable, "") for blas in BOTH):
        for text in filter(None, (value, *value.split(host.separator))):
            path = host.path(text, cwd)
            yield from path.glob("*.txt") if path.is_dir() else [path]


def _looks_in(host: Host, config: RunConfig, folder: HostPath) -> bool:
    """Tell whether a config tells its engine to look in a folder. A `component:` may be any package."""
    is_told = variables.switch(config.env) or (config.is_component and config.hipblaslt_table)
    if not is_told or config.env.get(HIPBLASLT.variable) or folder.name != "tuning":
        return False
    return config.is_component or host.path(config.exe, config.cwd).resolve().parent.same(folder.parent)


def _config_in(host: Host, file: HostPath) -> RunConfig | None:
    """Read a config. For one that cannot be read, the ledger must do."""
    try:
        return read_config(host, file)
    except BadInput:
        return None
