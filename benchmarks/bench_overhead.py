"""What `bench` itself costs, on the tests' stand-in server, whose engine takes no time. Linux only.

python -m benchmarks.bench_overhead [--rounds N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from tests.bench.rig import Rig

HOSTS = {"Steady: the fewest requests": 0, "Scattered: the most requests": 0.3}


def timed(rig: Rig, scatter: float) -> tuple[float, float]:
    """The whole command's elapsed time, and the CPU time of its own process."""
    command = [sys.executable, "-m", "tests.bench.rig", "bench", *rig.flags]
    env = os.environ | rig.knobs(scatter=scatter, record=os.devnull)
    began = time.perf_counter()
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its times can still be read
        elapsed, cpu = time.perf_counter() - began, psutil.Process(process.pid).cpu_times()
    if process.returncode:
        sys.exit(f"bench exited with status {process.returncode}")
    return elapsed, cpu.user + cpu.system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print("| Host | Elapsed, with the stand-in | Our CPU time |\n|---|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder, "root")).cards("7900xtx").rocm().install()
        for name, scatter in HOSTS.items():
            elapsed, cpu = zip(*(timed(rig, scatter) for _ in range(rounds)), strict=True)
            print(f"| {name} | {median(elapsed):.2f} s | {median(cpu):.2f} s |")


if __name__ == "__main__":
    main()
