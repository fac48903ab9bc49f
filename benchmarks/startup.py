"""Whole-process CPU time and peak memory, as ratios to an empty typer app in the same run.

    python -m benchmarks.startup [--peers BIN] [--rocm ROOT] [--no-logs]

BIN holds rocm-bootstrap's and rocmate's commands. ROOT is an unpacked ROCm, as TEST_ROCM names one.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.hosts import CHECKOUT, NEW_ENGINE, STATE, FakeHost

REPOSITORY = Path(__file__).parents[1]
EMPTY = "import typer\napp = typer.Typer()\n@app.command()\ndef main(): pass\napp()"
OURS = "from strata_setup.cli.main import main; main()"
ID_CHECK = """
import sys, time
from strata_setup import resources
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog import files, ids, kernels
from strata_setup.host.machine import Host
from strata_setup.host.versions import Library
host, (root, arch, shift) = Host(), sys.argv[1:]
file = files.load(host.locate(f"{resources.TABLES}/{arch}-hipblaslt-100202.txt"))
rows = tuple(row._replace(solution=row.solution - int(shift)) for row in file.table.rows)
table = file.table._replace(rows=rows)
library = Library(HIPBLASLT, host.locate(f"{root}/usr/lib/x86_64-linux-gnu/libhipblaslt.so.1"))
start = time.perf_counter()
fit = ids.Build(host, library, arch, kernels.find_kernels(host, library, arch, {})).check(table)
print(fit.ids, (time.perf_counter() - start) * 1000)
"""


def usage(argv: list[str], stdin: object = subprocess.DEVNULL) -> tuple[float, float]:
    """CPU milliseconds, children included, and peak MB. With docker on PATH, rocmate would start it."""
    env = {"PATH": "/nonexistent", "HOME": "/nonexistent"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(argv, env=env, cwd="/", stdin=stdin, **quiet)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0 or OURS not in argv, argv
    return (used.ru_utime + used.ru_stime) * 1000, used.ru_maxrss / 1024


def host_of(folder: Path, cards: int, tables: int, trees: int, exe: str | bytes = NEW_ENGINE) -> list[str]:
    host = FakeHost(folder).cards(*["7900xtx", "r9700"] * (cards // 2)).rocm().checkout(exe=exe)
    for number in range(tables):
        host.table(f"{CHECKOUT}/tools/hip", version=str(200000 + number))
    for number in range(trees - 1):
        host.rocm(f"/opt/rocm-6.{number}")
    flags = ["--root", str(host.root), "--engine", str(host / CHECKOUT), "--state-dir", str(host / STATE)]
    usage(ours("configure", "--write-env", *flags))
    return flags


def ours(*arguments: str) -> list[str]:
    return [sys.executable, "-c", OURS, *arguments]


def compare(commands: dict[str, list[str]], rounds: int) -> None:
    samples = [[usage(argv) for argv in commands.values()] for _ in range(rounds)]
    for at, name in enumerate(commands):
        cpu, memory = (statistics.median(sample[at][part] for sample in samples) for part in (0, 1))
        ratio = statistics.median(sample[at][0] / sample[0][0] for sample in samples)
        print(f"{name:<46}{cpu:6.0f} ms {ratio:5.2f}x {memory:5.1f} MB")


def long_logs() -> None:
    lines = "prefill gemm: Lt solution=1 dtype=f16 T=9 N=4 K=8 ldy=4 beta=0 workspace=0\n" * 15
    lines += "prefill gemm: Lt fallback; no calibration for dtype=bf16 T=4162 N=256 K=2560 ldy=256\n"
    block = (lines * 1000).encode()[: 10**6]
    with tempfile.TemporaryFile() as log:
        log.write(b"prefill gemm: hipBLASLt tuning enabled (26 rows, gfx1100, version 100202)\n")
        for megabytes in (100, 1000):
            while log.seek(0, os.SEEK_END) < megabytes * 10**6:
                log.write(block)
            log.seek(0)
            cpu, memory = usage(ours("check", "--log", "-"), log)
            print(f"{f'check --log, {megabytes} MB':<46}{cpu:6.0f} ms {'':6} {memory:4.0f} MB")


def real_libraries(root: str, rounds: int) -> None:
    for arch, shift in (
        ("gfx1100", 0),
        ("gfx1151", 0),
        ("gfx1201", 0),
        ("gfx1201", 2446),
        ("gfx1200", 0),
        ("gfx1200", 2446),
    ):
        runs = [
            subprocess.check_output(
                [sys.executable, "-c", ID_CHECK, root, arch, str(shift)], text=True
            ).split()
            for _ in range(rounds)
        ]
        print(f"id check, {arch}, {runs[0][0]:<27}{statistics.median(float(run[1]) for run in runs):6.0f} ms")
    for kind, name in (("hipblaslt", "libhipblaslt.so.1"), ("rocblas", "librocblas.so.5")):
        script = str(REPOSITORY / "strata_setup/host/vendor_probe.py")
        argv = [
            f"{root}/run",
            sys.executable,
            "-I",
            "-S",
            script,
            kind,
            f"{root}/usr/lib/x86_64-linux-gnu/{name}",
        ]
        times = []
        for _ in range(rounds):
            start = time.perf_counter()
            assert b'"value"' in subprocess.check_output(argv)
            times.append((time.perf_counter() - start) * 1000)
        print(f"{f'probe, {kind}':<46}{statistics.median(times):6.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers")
    parser.add_argument("--rocm")
    parser.add_argument("--no-logs", action="store_true")
    parser.add_argument("--rounds", type=int, default=21)
    given = parser.parse_args()
    compileall.compile_dir(REPOSITORY / "strata_setup", quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        elf = Path("/bin/ls").read_bytes().ljust(4 << 20) + NEW_ENGINE.encode()
        sizes = {
            "two": (2, 15, 2),
            "elf": (2, 15, 2, elf),
            "usual": (6, 30, 2),
            "tenfold": (64, 300, 20),
        }
        flags = {name: host_of(Path(folder, name), *size) for name, size in sizes.items()}
        os.truncate(Path(folder, "elf", CHECKOUT[1:], "engine/strata"), 50 << 20)
        commands = {
            "an empty typer app": [sys.executable, "-c", EMPTY],
            "configure --json": ours("configure", "--json", *flags["two"]),
            "check": ours("check", *flags["two"]),
            "check, with a 50 MB ELF engine to read": ours("check", *flags["elf"]),
            "tables list --json, 6 GPUs, 30 tables, 2 ROCms": ours(
                "tables", "list", "--json", *flags["usual"]
            ),
            "the same with 64, 300 and 20": ours("tables", "list", "--json", *flags["tenfold"]),
            "check with 64, 300 and 20": ours("check", *flags["tenfold"]),
        }
        if given.peers:
            commands["rocm-bootstrap-detect"] = [f"{given.peers}/rocm-bootstrap-detect"]
            commands["rocmate doctor"] = [f"{given.peers}/rocmate", "doctor"]
        compare(commands, given.rounds)
    if given.rocm:
        real_libraries(given.rocm, given.rounds)
    if not given.no_logs:
        long_logs()


if __name__ == "__main__":
    main()
