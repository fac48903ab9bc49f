"""Run the unchanged built-in tuner on an NVIDIA GPU, beside the method of the engine's tuner.

    python -m benchmarks.tuner.run [--runs 3] [--rounds 60] [--seed N] [--json FILE]

Needs nvcc, and cuBLAS 13 from the CUDA toolkit or the nvidia-cublas wheel. Exits 1 when an aim is missed.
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
from typing import NamedTuple

from benchmarks.tuner import scores
from benchmarks.tuner.model import TOKEN_COUNTS
from benchmarks.tuner.programs import CATALOGUE_SEED, ask, compile_programs, make_job, write_catalogue
from benchmarks.tuner.scores import DEFAULT, JudgedCase, Picks, list_picks
from strata_setup.blas import HIPBLASLT, ROCBLAS
from strata_setup.catalog.table import Case, Measurement, Row
from strata_setup.tuner.builtin import measure
from strata_setup.tuner.job import Job

LARGEST = Case("f16", 12288, 2560, 12288, 16384)
NO_TABLE, BASELINE, FIRST_PASS, BOTH_PASSES = "no table", "baseline", "first pass", "both passes"
EARLY = "the first of both passes"
BEST, BEST_WARM = "best of all, timed cold", "best of all, timed warm"

Replays = Mapping[str, Mapping[int, Sequence[float]]]


class Run(NamedTuple):
    seconds: float
    picks: Picks


def tune(job: Job) -> tuple[Run, Run]:
    """Return the run as it stood after the first pass, and at its end."""
    start, results, first_pass = time.perf_counter(), {}, None
    for result in measure(job):
        results[result.case] = result
        if not first_pass and len(results) == len(job.cases):
            first_pass = Run(time.perf_counter() - start, list_picks(results.values()))
    assert first_pass
    return first_pass, Run(time.perf_counter() - start, list_picks(results.values()))


def run_baseline(folder: Path, job: Job) -> Run:
    start = time.perf_counter()
    solutions = map(int, ask(folder / "baseline", job.cases, job.env))
    return Run(time.perf_counter() - start, dict(zip(job.cases, solutions, strict=True)))


def exercise(name: str, job: Job) -> list[Measurement]:
    start = time.perf_counter()
    results = list({result.case: result for result in measure(job)}.values())
    verdicts = Counter(result.verdict for result in results)
    print(f"{name}: {time.perf_counter() - start:.2f} s, {dict(verdicts)}")
    return results


def measure_memory(job: Job) -> int:
    """Return the most MiB that a worker has resident. A fresh process counts, as the compiler takes more."""
    reading, writing = os.pipe()
    if not os.fork():
        list(measure(job._replace(cases=(LARGEST, *job.cases))))
        os.write(writing, str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10).encode())
        os._exit(0)
    os.close(writing)
    os.wait()
    return int(os.read(reading, 32))


def exercise_other_paths(folder: Path, narrow: Job, wide: Job) -> None:
    """Run what the aims leave out. That also brings the libraries into the page cache, for both sides."""
    print(f"MiB resident: {measure_memory(narrow)} in the first pass, {measure_memory(wide)} in both")
    exercise("rocBLAS cases, first pass", make_job(folder, ROCBLAS, wide=False))
    results = exercise("hipBLASLt cases, first pass", narrow)
    rows = tuple(Row(result.case, result.solution) for result in results if result.solution is not None)
    exercise("their rows, verified", narrow._replace(cases=tuple(row.case for row in rows), verify=rows))


def show_replays(title: str, replays: Replays) -> None:
    print(f"{title}: mean ms, and the excess over the best with its standard error, at T = {TOKEN_COUNTS}")
    for name, by_count in replays.items():
        cells = []
        for t, times in by_count.items():
            excess, error = scores.compare_replays(times, replays[BEST][t])
            cells.append(f"{mean(times):7.2f} {excess:+7.2%} ± {error:.2%}")
        print(f"  {name:26}", *cells, sep="  ")


def show_sums(tables: Mapping[str, Sequence[Picks]], judged: Mapping[Case, JudgedCase]) -> None:
    print("the judge's times, added up for a chunk: each run's excess over the best")
    best = {t: scores.add_up(tables[BEST][0], judged, t) for t in TOKEN_COUNTS}
    for name, runs in tables.items():
        cells = [
            " ".join(f"{scores.add_up(picks, judged, t) / best[t] - 1:+.2%}" for picks in runs) for t in best
        ]
        print(f"  {name:26}", *cells, sep=" | ")


def show_runs(runs: Mapping[str, Sequence[Run]], judged: Mapping[Case, JudgedCase]) -> None:
    for name, its_runs in runs.items():
        print(f"{name}:", *(f"{run.seconds:.2f}" for run in its_runs), "s")
        for run in its_runs:
            for case, ratio in scores.find_slow_picks(run.picks, judged).items():
                print(f"  {case} is {ratio - 1:.1%} slower than the default")


def check_aims(
    runs: Mapping[str, Sequence[Run]], judged: Mapping[Case, JudgedCase], replays: Replays
) -> bool:
    """Print each aim, and return whether all are met."""
    aims = {}
    for t, ours in replays[BOTH_PASSES].items():
        excess, _ = scores.compare_replays(ours, replays[BEST][t])
        aims[f"at T = {t}, the replay is within 0.5% of the best ({excess:+.2%})"] = excess <= 0.005
        excess, _ = scores.compare_replays(ours, replays[BASELINE][t])
        aims[f"at T = {t}, it is no slower than the baseline's ({excess:+.2%})"] = excess <= 0
    for name in FIRST_PASS, EARLY, BOTH_PASSES:
        slow = sum(len(scores.find_slow_picks(run.picks, judged)) for run in runs[name])
        count = len(judged) * len(runs[name])
        aims[f"{name}: no pick is over 3% slower than the default ({slow} of {count})"] = not slow
    seconds = {name: median(run.seconds for run in its_runs) for name, its_runs in runs.items()}
    part = seconds[BOTH_PASSES] / seconds[BASELINE]
    aims[f"both passes take a third of the baseline's time ({part:.3f})"] = 3 * part <= 1
    for aim, is_met in aims.items():
        print("met:   " if is_met else "MISSED:", aim)
    return all(aims.values())


def main(folder: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each tuner")
    parser.add_argument("--rounds", type=int, default=60, help="of the replay")
    parser.add_argument("--seed", type=int, default=CATALOGUE_SEED, help="of the draw of candidates")
    parser.add_argument("--json", type=Path, help="write every pick and every time here")
    options = parser.parse_args()
    compile_programs(folder)
    write_catalogue(folder, options.seed)
    narrow, wide = make_job(folder, HIPBLASLT, wide=False), make_job(folder, HIPBLASLT, wide=True)
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    print(f"cuBLASLt {narrow.version}, {os.cpu_count()} CPU cores", flush=True)
    exercise_other_paths(folder, narrow, wide)

    runs = defaultdict(list)
    for _ in range(options.runs):
        runs[BASELINE].append(run_baseline(folder, narrow))
        runs[FIRST_PASS].append(tune(narrow)[1])
        for name, run in zip((EARLY, BOTH_PASSES), tune(wide), strict=True):
            runs[name].append(run)
    lines = scores.ask_judge(folder, wide, [run.picks for its_runs in runs.values() for run in its_runs])
    judged = dict(zip(wide.cases, map(JudgedCase.parse, lines), strict=True))
    print(
        f"{len(judged)} cases, with {mean(case.candidates for case in judged.values()):.0f} candidates each"
    )
    show_runs(runs, judged)

    tables = {
        NO_TABLE: [dict.fromkeys(wide.cases, DEFAULT)],
        **{name: [run.picks for run in runs[name]] for name in (BASELINE, FIRST_PASS, BOTH_PASSES)},
        BEST: [{case: times.find_best(times.cold) for case, times in judged.items()}],
        BEST_WARM: [{case: times.find_best(times.warm) for case, times in judged.items()}],
    }
    show_sums(tables, judged)
    replays = scores.time_replays(folder, wide, tables, "plain", options.rounds)
    show_replays("the replay", replays)
    rivals = {name: tables[name] for name in (BEST, BEST_WARM)}
    staged = scores.time_replays(folder, wide, rivals, "staged", options.rounds // 2 + 1)
    show_replays("with staged f16 weights", staged)
    if options.json:
        picks = {name: [[table[case] for case in wide.cases] for table in tables[name]] for name in tables}
        options.json.write_text(
            json.dumps(
                {"cases": wide.cases, "picks": picks, "judge": lines, "plain": replays, "staged": staged}
            )
        )
    return 0 if check_aims(runs, judged, replays) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
