"""What it costs to carry a table to Debian's hipBLASLt 1.2.2, and what `check` pays once it is written.

    python -m benchmarks.carrying ROCM

ROCM is that build unpacked, as TEST_ROCM names it. Each figure is of the whole process.
"""

import argparse
import compileall
import shutil
import statistics
import tempfile
from pathlib import Path

from benchmarks.startup import ours, usage
from scripts.record_kernel_names import KERNELS
from tests.support.hosts import CHECKOUT, LT, NEW_ENGINE, STATE, FakeHost

CARDS = {"gfx1151": "halo", "gfx1201": "r9700", "gfx1200": "9060xt"}


def host_with(rocm: Path, arch: str, folder: Path) -> FakeHost:
    """A made-up host with the real kernel index."""
    host = FakeHost(folder).cards(CARDS[arch]).rocm().checkout(exe=NEW_ENGINE)
    library = host / "opt/rocm/lib/hipblaslt/library"
    library.mkdir(parents=True)
    for file in (rocm / KERNELS).iterdir():
        is_read = "Mapping" in file.name or ("Alik_Bljk" in file.name and file.stem.endswith(arch))
        if is_read:
            shutil.copy(file, library)
        else:  # but listing them all takes time too
            (library / file.name).touch()
    return host


def command(host: FakeHost, *words: str) -> list[str]:
    places = {"--root": host.root, "--engine": host / CHECKOUT, "--state-dir": host / STATE}
    return ours(*words, *(str(word) for pair in places.items() for word in pair))


def commands_for(rocm: Path, arch: str, folder: Path) -> dict[str, list[str]]:
    fresh, carried, added = (host_with(rocm, arch, folder / name) for name in ("fresh", "carried", "added"))
    usage(command(carried, "configure", "--write-env"))
    usage(command(added, "tables", "add", str(carried / carried.json()["env"][LT])))
    usage(command(added, "configure", "--write-env"))
    return {
        "configure, which plans to carry": command(fresh, "configure", "--json", "--strict"),
        "check, once it is written": command(carried, "check"),
        "check, with the same table added": command(added, "check"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rocm", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    compileall.compile_dir(Path(__file__).parents[1] / "strata_setup", quiet=1)
    for arch in CARDS:
        with tempfile.TemporaryDirectory() as folder:
            commands = commands_for(given.rocm, arch, Path(folder))
            rounds = [[usage(argv) for argv in commands.values()] for _ in range(given.rounds)]
        for name, samples in zip(commands, zip(*rounds, strict=True), strict=True):
            cpu, memory = map(statistics.median, zip(*samples, strict=True))
            print(f"{arch}  {name:<36}{cpu:6.0f} ms {memory:4.0f} MB")


if __name__ == "__main__":
    main()
