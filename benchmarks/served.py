"""Which gfx11 chips get a table with no GPU, on Debian's builds and on builds that no table was made for.

    python -m benchmarks.served ROCM OLDER_ROCM [--program STRATA_SETUP]

The two are as TEST_ROCM and TEST_OLDER_ROCM name them. The other builds are the older one's index in AMD's
layout, with its ids shifted, under each version that has a table. `--program` counts for another release.
Each cell has the table's rows, and a `c` if it was carried.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.startup import ours
from tests.support import rewritten
from tests.support.hosts import FakeHost

VERSIONS = ("1.1.0", "1.2.0", "1.2.2", "1.3.0", "1.4.0", "1.4.1", "1.5.0")


def served(program: Sequence[str], rocm: Path, version: str, shift: int, arch: str) -> str:
    if arch not in rewritten.chips_of(rocm):
        return ""
    with tempfile.TemporaryDirectory() as folder:
        host = FakeHost(folder).rocm(hipblaslt=version)
        host.put(rewritten.CWSR, "0\n")
        write = rewritten.write_as_amd if shift else rewritten.write_as_debian
        write(rocm, arch, shift, host / "opt/rocm/lib/hipblaslt/library")
        argv = [*program, "detect", "--json", "--root", folder, "--arch", arch]
        [table] = json.loads(subprocess.run(argv, capture_output=True, check=False).stdout)["tables"]
    return (
        f"{table['rows']}{'c' * (table['provenance'] == 'carried')}" if table["state"] == "matched" else "-"
    )


def show(title: str, cells: Sequence[str]) -> None:
    print(f"{title:<20}", *(f"{cell:>8}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rocm", type=Path)
    parser.add_argument("older_rocm", type=Path)
    parser.add_argument("--program")
    parser.add_argument("--shift", type=int, default=100)
    given = parser.parse_args()
    program = [given.program] if given.program else ours()
    show("", rewritten.GFX11)
    builds = [("1.1.0", given.older_rocm, 0), ("1.2.2", given.rocm, 0)]
    for version, rocm, shift in [
        *builds,
        *((version, given.older_rocm, given.shift) for version in VERSIONS),
    ]:
        cells = [served(program, rocm, version, shift, arch) for arch in rewritten.GFX11]
        show(f"{version}, ids {shift:+}" if shift else f"Debian's {version}", cells)


if __name__ == "__main__":
    main()
