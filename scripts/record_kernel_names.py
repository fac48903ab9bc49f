"""Record the kernel names of the shipped tables, so that they can be carried to other builds.

    python -m scripts.record_kernel_names ROCM OLDER_ROCM

The two are Debian's unpacked builds of hipBLASLt 1.2.2 and 1.1.0, as TEST_ROCM and TEST_OLDER_ROCM name them.
A table is named only by a build of its own version: that its ids fit another one proves nothing.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.carry import Names, names_in
from strata_setup.catalog.files import names_file, shipped_tables
from strata_setup.catalog.index import KernelIndex
from strata_setup.catalog.table import Table
from strata_setup.host.machine import Host
from strata_setup.host.versions import header_version

KERNELS = "usr/lib/x86_64-linux-gnu/hipblaslt/library"
NEWER, OLDER = "100202", "100100"
# AMD's 1.2.2 numbers gfx1103 and gfx1150 ahead of these, and Debian's leaves both out. Debian's 1.1.0 has
# them, and so tells how many ids they take. With that many taken off, each row of these tables names one of
# the 16 kernels that the engine's tuner tries for it; on gfx1200 and gfx1201 no other offset does that.
SHIFTED = ("gfx1151", "gfx1200", "gfx1201")


def index_of(rocm: Path, arch: str) -> KernelIndex:
    return KernelIndex(Host().locate(rocm / KERNELS), arch)


def ids_left_out(newer: Path, older: Path) -> int:
    def first_id(rocm: Path) -> int:
        return min(
            start for start, shard in index_of(rocm, SHIFTED[0]).mapping.items() if SHIFTED[0] in shard
        )

    return first_id(older) - first_id(newer)


def names_of(table: Table, rocm: Path, offset: int) -> Names:
    rows = tuple(
        row._replace(solution=row.solution - offset) for row in table.rows if row.solution is not None
    )
    kernels, words = names_in(index_of(rocm, table.arch), table._replace(rows=rows))
    return Names({number + offset: name for number, name in kernels.items()}, words)


def name_files(newer: Path, older: Path) -> Iterator[tuple[Path, str]]:
    """Where each file belongs, and its text."""
    builds = {NEWER: newer, OLDER: older}
    for version, rocm in builds.items():
        if header_version(HIPBLASLT, Host().locate(rocm / "usr")) != version:
            raise SystemExit(f"{rocm} does not hold Debian's {HIPBLASLT.label(version)}")
    for file in shipped_tables(Host()):
        table = file.table
        if not table or table.blas is not HIPBLASLT or table.version not in builds:
            continue
        is_shifted = table.version == NEWER and table.arch in SHIFTED
        kernels, words = names_of(
            table, builds[table.version], ids_left_out(newer, older) if is_shifted else 0
        )
        text = json.dumps({"kernels": kernels, "words": " ".join(words)}, indent=1) + "\n"
        yield Path(names_file(file.path).local), text


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rocm", type=Path)
    parser.add_argument("older_rocm", type=Path)
    given = parser.parse_args()
    for path, text in name_files(given.rocm, given.older_rocm):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        print(path)


if __name__ == "__main__":
    main()
