"""Record the kernel names of the shipped tables, so that they can be carried to other builds.

    python -m scripts.record_kernel_names ROCM OLDER_ROCM

The two are Debian's unpacked builds of hipBLASLt 1.2.2 and 1.1.0, as TEST_ROCM and TEST_OLDER_ROCM name them.
Names are read only from a build of the table's own version: that its ids fit another one proves nothing.
Those of other gfx11 tables are inferred, as `infer_kernel_names` says. Each table's reasoning is printed.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from scripts.infer_kernel_names import Choices, Kernels, choices_of, offsets_from, weigh
from strata_setup import resources
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.carry import words_in
from strata_setup.catalog.files import TableFile, shipped_names_file, shipped_tables
from strata_setup.catalog.index import KernelIndex
from strata_setup.catalog.names import Names, render_names
from strata_setup.catalog.table import Table
from strata_setup.host import chips
from strata_setup.host.machine import Host
from strata_setup.host.versions import header_version

KERNELS = "usr/lib/x86_64-linux-gnu/hipblaslt/library"
NEWER, OLDER = "100202", "100100"
# AMD's 1.2.2 numbers gfx1103 and gfx1150 ahead of these, and Debian's leaves both out. Debian's 1.1.0 has
# them, and so tells how many ids they take. With that many taken off, each row of these tables names one of
# the 16 kernels that the engine's tuner tries for it; on gfx1200 and gfx1201 no other offset does that.
SHIFTED = ("gfx1151", "gfx1200", "gfx1201")


class Naming(NamedTuple):
    """What became of one shipped table."""

    file: TableFile
    names: Names | None
    reasons: Sequence[str]


def index_of(rocm: Path, arch: str) -> KernelIndex:
    return KernelIndex(Host().locate(rocm / KERNELS), arch)


def ids_left_out(newer: Path, older: Path) -> int:
    def first_id(rocm: Path) -> int:
        return min(
            start for start, shard in index_of(rocm, SHIFTED[0]).mapping.items() if SHIFTED[0] in shard
        )

    return first_id(older) - first_id(newer)


def kernels_of(index: KernelIndex) -> Kernels:
    return {dtype: sorted(index.names(dtype)) for dtype in HIPBLASLT.dtypes}


def names_at(table: Table, index: KernelIndex, offsets: Mapping[str, int]) -> Names:
    """Return the names that a table's ids have in a build, once each type's offset is taken off."""
    uses = {(row.case.dtype, row.solution) for row in table.rows if row.solution is not None}
    kernels = {number: index.names(dtype)[number - offsets[dtype]] for dtype, number in uses}
    return Names(
        kernels, words_in(name for dtype, _ in uses for name in index.names(dtype).values()), inferred=True
    )


def own_builds(newer: Path, older: Path) -> dict[TableFile, tuple[KernelIndex, int]]:
    """Return the index of each shipped table that is for one of the two versions, and its ids' offset."""
    builds, left_out = {NEWER: newer, OLDER: older}, ids_left_out(newer, older)
    known = {}
    for file in shipped_tables(Host()):
        table = file.parsed
        if table.blas is HIPBLASLT and table.version in builds:
            is_shifted = table.version == NEWER and table.arch in SHIFTED
            known[file] = index_of(builds[table.version], table.arch), left_out if is_shifted else 0
    return known


def named_choices(known: Mapping[TableFile, tuple[KernelIndex, int]]) -> dict[TableFile, Choices]:
    """Return the choices of the gfx11 tables whose names rest on no agreement with another."""
    return {
        file: choices_of(file.parsed, kernels_of(index), offset)
        for file, (index, offset) in known.items()
        if index.arch in chips.SHARE_KERNELS
    }


def name_tables(newer: Path, older: Path) -> Iterator[Naming]:
    """Name each shipped hipBLASLt table, as far as the evidence goes."""
    known = own_builds(newer, older)
    named = list(named_choices(known).values())
    for file in (file for file in shipped_tables(Host()) if file.parsed.blas is HIPBLASLT):
        table = file.parsed
        if file in known:
            index, offset = known[file]
            names = names_at(table, index, dict.fromkeys(HIPBLASLT.dtypes, offset))
            reason = f"Debian's build of its version, less the {offset} ids that it leaves out"
            yield Naming(file, names._replace(inferred=bool(offset)), [reason] if offset else [])
        elif table.arch in chips.SHARE_KERNELS:
            has_chip = any(
                shard.endswith(table.arch) for shard in index_of(newer, table.arch).mapping.values()
            )
            index = index_of(newer if has_chip else older, table.arch)
            evidence = weigh(table, kernels_of(index), named)
            offsets = offsets_from(evidence)
            yield Naming(file, names_at(table, index, offsets) if offsets else None, [*map(str, evidence)])
        else:
            yield Naming(file, None, ["this chip's kernels have changed since, and hundreds of offsets fit"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rocm", type=Path)
    parser.add_argument("older_rocm", type=Path)
    given = parser.parse_args()
    for version, rocm in ((NEWER, given.rocm), (OLDER, given.older_rocm)):
        if header_version(HIPBLASLT, Host().locate(rocm / "usr")) != version:
            raise SystemExit(f"{rocm} does not hold Debian's {HIPBLASLT.label(version)}")
    for file, names, reasons in name_tables(given.rocm, given.older_rocm):
        verdict = "stays unnamed" if not names else "inferred" if names.inferred else "read"
        print(f"{Path(file.path.local).relative_to(resources.TABLES)}: {verdict}", *reasons, sep="\n    ")
        path = Path(shipped_names_file(file.path).local)
        path.unlink(missing_ok=True)
        if names:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(render_names(file.parsed, names))


if __name__ == "__main__":
    main()
