"""Runs the unchanged built-in tuner on an NVIDIA GPU, beside the method of the engine's tuner.

    python -m benchmarks.tuner.run [--runs 5] [--candidates 500] [--json FILE]

Needs nvcc, and cuBLAS 13 from the CUDA toolkit or the nvidia-cublas wheel. Exits 1 when a target is missed.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean, median

from benchmarks.tuner import scores
from benchmarks.tuner.programs import ask, build, make_job
from benchmarks.tuner.scores import DEFAULT, Judged, Run, picks_of
from strata_setup.blas import HIPBLASLT, ROCBLAS
from strata_setup.catalog.table import Case, Measurement, Row
from strata_setup.tuner.builtin import measure
from strata_setup.tuner.job import Job

LARGEST = Case("f16", 12288, 2560, 12288, 16384)
BASELINE, FIRST_PASS, WIDE = "baseline", "first pass", "wide search"
WIDE_FIRST_PASS = "the wide search's own first pass"


def tune(job: Job) -> tuple[Run, Run]:
    """The run as it stood after the first pass, and at its end."""
    start, results, first_pass = time.perf_counter(), {}, None
    for result in measure(job):
        results[result.case] = result
        if not first_pass and len(results) == len(job.cases):
            first_pass = Run(time.perf_counter() - start, picks_of(list(results.values())))
    assert first_pass
    return first_pass, Run(time.perf_counter() - start, picks_of(list(results.values())))


def run_baseline(folder: Path, job: Job) -> Run:
    start = time.perf_counter()
    picks = list(map(int, ask(folder / "baseline", job.cases, job.env)))
    return Run(time.perf_counter() - start, picks)


def exercise(name: str, job: Job) -> list[Measurement]:
    start = time.perf_counter()
    results = list({result.case: result for result in measure(job)}.values())
    verdicts = Counter(result.verdict for result in results)
    print(f"{name}: {time.perf_counter() - start:.2f} s, {dict(verdicts)}")
    return results


def measure_memory(job: Job) -> int:
    """The most that a worker has resident, in MiB. A fresh process counts it, as the compiler takes more."""
    reading, writing = os.pipe()
    if not os.fork():
        list(measure(job))
        os.write(writing, str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10).encode())
        os._exit(0)
    os.close(writing)
    os.wait()
    return int(os.read(reading, 32))


def ask_judge(folder: Path, job: Job, runs: Mapping[str, Sequence[Run]]) -> list[str]:
    lines = []
    for number, case in enumerate(job.cases):
        picks = {run.picks[number] for each in runs.values() for run in each}
        lines.append(" ".join(map(str, [case, len(picks), *picks])))
    return ask(folder / "judge", lines, job.env)


def report(runs: Mapping[str, Sequence[Run]], judged: Sequence[Judged], memory: int) -> bool:
    """Whether every target is met."""
    candidates = mean(case.candidates for case in judged)
    print(f"{len(judged)} cases, with {candidates:.0f} candidates on average")
    print(f"the judge's own pick is behind by {scores.judge_behind_itself(judged) - 1:.2%}")
    scores.show("no tuning", [Run(0, [DEFAULT] * len(judged))], judged)
    for name, each in runs.items():
        scores.show(name, each, judged)
    seconds = {name: median(run.seconds for run in each) for name, each in runs.items()}
    speedup = seconds[BASELINE] / seconds[FIRST_PASS]
    behind = median(scores.behind(run.picks, judged) for run in runs[WIDE])
    slowest = {
        name: max(max(scores.over_default(run.picks, judged)) for run in each) for name, each in runs.items()
    }
    targets = {
        f"the first pass is 10 times as fast as the baseline ({speedup:.1f})": speedup >= 10,
        "none of its picks is over 3% slower than the default": slowest[FIRST_PASS] <= scores.SLOWER,
        "the wide search has 200 candidates for a case": candidates >= 200,
        "it takes no longer than the baseline": seconds[WIDE] <= seconds[BASELINE],
        "its picks are within 1% of the best": behind <= 1.01,
        "none of them is over 3% slower than the default": slowest[WIDE] <= scores.SLOWER,
        f"the worker stays within 512 MiB ({memory})": memory <= 512,
    }
    for target, met in targets.items():
        print("met:   " if met else "MISSED:", target)
    return all(targets.values())


def main(folder: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--candidates", type=int, default=500, help="of each type, beside the heuristic's")
    parser.add_argument("--json", type=Path, help="write every pick and the judge's times here")
    options = parser.parse_args()
    build(folder, options.candidates)
    narrow, wide = make_job(folder, HIPBLASLT, wide=False), make_job(folder, HIPBLASLT, wide=True)
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    print(f"cuBLASLt {narrow.version}, {os.cpu_count()} CPU cores", flush=True)

    # These also bring the libraries into the page cache, for both sides.
    memory = measure_memory(narrow._replace(cases=(LARGEST, *narrow.cases)))
    print(f"the first pass had {memory} MiB resident")
    memory = measure_memory(wide._replace(cases=(LARGEST, *wide.cases)))
    exercise("rocBLAS cases, first pass", make_job(folder, ROCBLAS, wide=False))
    results = exercise("hipBLASLt cases, first pass", narrow)
    rows = tuple(Row(result.case, result.solution) for result in results if result.solution is not None)
    exercise("their rows, verified", narrow._replace(cases=tuple(row.case for row in rows), verify=rows))

    runs = defaultdict(list)
    for _ in range(options.runs):
        runs[BASELINE].append(run_baseline(folder, narrow))
        runs[FIRST_PASS].append(tune(narrow)[1])
        for name, run in zip((WIDE_FIRST_PASS, WIDE), tune(wide), strict=True):
            runs[name].append(run)
    lines = ask_judge(folder, wide, runs)
    if options.json:
        options.json.write_text(json.dumps({"cases": wide.cases, "runs": runs, "judge": lines}))
    return 0 if report(runs, list(map(Judged.parse, lines)), memory) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
