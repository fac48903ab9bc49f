"""Runs the unchanged built-in tuner on an NVIDIA GPU, beside the method of the engine's tuner.

    python -m benchmarks.tuner.run [--runs 5] [--json FILE]

Needs nvcc, and cuBLAS 13 from the CUDA toolkit or the nvidia-cublas wheel. Exits 1 when a target is missed.
"""

import argparse
import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import TypeVar

from strata_setup.blas import HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog.table import Case, Row
from strata_setup.tuner.builtin import measure
from strata_setup.tuner.cases import default_cases
from strata_setup.tuner.job import Job, Measurement

HERE = Path(__file__).parent
LARGEST = Case("f16", 12288, 2560, 12288, 16384)
DEFAULT = -1  # the default kernel, among solution ids
MIN_SPEEDUP, MAX_REGRET = 5, 1.03

T = TypeVar("T")
Times = dict[int, float]  # the judge's, of one case


def build(folder: Path) -> None:
    flags = ["-O3", "-std=c++17", "-l:libcublas.so.13", "-l:libcublasLt.so.13"]
    for wheel in (Path(entry, "nvidia", "cu13") for entry in sys.path):
        if (wheel / "include" / "cublasLt.h").exists():
            flags += [f"-I{wheel}/include", f"-L{wheel}/lib", f"-Xlinker=-rpath={wheel}/lib"]
    adapter = folder / "adapter.so"
    subprocess.run(
        ["nvcc", HERE / "adapter.cu", "-shared", "-Xcompiler=-fPIC", *flags, "-o", adapter], check=True
    )
    for name in "baseline", "judge":
        subprocess.run(["nvcc", HERE / f"{name}.cu", adapter, *flags, "-o", folder / name], check=True)


def make_job(folder: Path, library: Blas) -> Job:
    adapter, version = str(folder / "adapter.so"), ctypes.c_int()
    ctypes.CDLL(adapter).hipblasLtGetVersion(None, ctypes.byref(version))
    libraries = dict.fromkeys(("amdhip64", "hipblaslt", "rocblas"), adapter)
    return Job(library, "cuda", str(version.value), default_cases(library), dict(os.environ), libraries)


def lines_of(program: Path, cases: Sequence[Case]) -> list[str]:
    text = "".join(f"{case}\n" for case in cases)
    return subprocess.check_output([program], input=text, text=True).splitlines()


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def picks_of(results: Sequence[Measurement]) -> list[int]:
    return [DEFAULT if result.solution is None else result.solution for result in results]


def regrets(picks: Sequence[int], judged: Sequence[Times]) -> list[float]:
    """Each pick's time over the best candidate's. A default that beats them all earns no credit."""
    return [
        max(times[pick] / min(ms for solution, ms in times.items() if solution != DEFAULT), 1)
        for pick, times in zip(picks, judged, strict=True)
    ]


def summarize(
    name: str, runs: Sequence[tuple[float, list[int]]], judged: Sequence[Times]
) -> tuple[float, float]:
    """Print a tuner's runs, and return its median time and its worst run's mean regret."""
    seconds = [run[0] for run in runs]
    means = [geometric_mean(regrets(picks, judged)) for _, picks in runs]
    worst = max(max(regrets(picks, judged)) for _, picks in runs)
    losses = [
        [times[pick] / times[DEFAULT] for pick, times in zip(picks, judged, strict=True)] for _, picks in runs
    ]
    slower = [sum(loss > MAX_REGRET for loss in run) for run in losses]
    print(
        f"{name}: {median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})",
        f"behind the best by {median(means) - 1:.2%} ({min(means) - 1:.2%} to {max(means) - 1:.2%})",
        f"behind the best in the worst case by {worst - 1:.0%}",
        f"picks over 3% slower than the default: {slower}, by up to {max(map(max, losses)) - 1:.0%}",
        sep="\n  ",
    )
    return median(seconds), max(means)


def exercise(name: str, job: Job) -> list[Measurement]:
    seconds, results = timed(lambda: list(measure(job)))
    print(f"{name}: {seconds:.2f} s, {dict(Counter(result.verdict for result in results))}")
    for result in results:
        if result.note:
            print(f"  {result.case}: {result.note}")
    return results


def main(folder: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--json", type=Path, help="write every measurement here")
    options = parser.parse_args()
    build(folder)
    job = make_job(folder, HIPBLASLT)
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    print(f"cuBLASLt {job.version}, {os.cpu_count()} CPU cores")

    # These also bring the libraries into the page cache, for both sides.
    exercise(f"largest case, {LARGEST}", job._replace(cases=(LARGEST,)))
    print(f"peak memory of any child: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MiB")
    exercise("rocBLAS cases", make_job(folder, ROCBLAS))
    results = exercise("hipBLASLt cases", job)
    rows = tuple(Row(result.case, result.solution) for result in results if result.solution is not None)
    exercise("their rows, verified", job._replace(cases=tuple(row.case for row in rows), verify=rows))

    ours, baseline = [], []
    for _ in range(options.runs):
        ours.append(timed(lambda: picks_of(list(measure(job)))))
        baseline.append(timed(lambda: list(map(int, lines_of(folder / "baseline", job.cases)))))
    judged = [
        {int(solution): ms for solution, ms in json.loads(line).items()}
        for line in lines_of(folder / "judge", job.cases)
    ]
    if options.json:
        options.json.write_text(
            json.dumps({"results": results, "ours": ours, "baseline": baseline, "judge": judged})
        )

    print(f"{len(judged)} cases, with {mean(len(times) - 1 for times in judged):.1f} candidates on average")
    print(f"no tuning: behind the best by {geometric_mean(regrets([DEFAULT] * len(judged), judged)) - 1:.2%}")
    baseline_seconds, _ = summarize("baseline", baseline, judged)
    seconds, regret = summarize("built-in", ours, judged)
    print(f"the built-in tuner is {baseline_seconds / seconds:.1f} times as fast")
    return int(baseline_seconds < MIN_SPEEDUP * seconds or regret > MAX_REGRET)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
