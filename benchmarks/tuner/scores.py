"""Ask the judge and the replay how good a tuner's picks are."""

import json
import math
import random
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mean, median, stdev
from typing import NamedTuple

from benchmarks.tuner.model import TOKEN_COUNTS, list_products
from benchmarks.tuner.programs import ask
from strata_setup.catalog.table import Case, Measurement
from strata_setup.tuner.job import Job

DEFAULT = -1  # the default kernel, among solution ids

Picks = dict[Case, int]


class JudgedCase(NamedTuple):
    candidates: int
    cold: dict[int, float]  # the finalists' times, with weights from memory
    warm: dict[int, float]  # and with the same weights for each launch
    fit: set[int]  # those of them that could be a row: they are correct, and take an odd T

    @classmethod
    def parse(cls, line: str) -> "JudgedCase":
        entries = json.loads(line)
        finalists = [entry for entry in entries if entry["cold"]]
        cold, warm = (
            {entry["solution"]: median(entry[key]) for entry in finalists} for key in ("cold", "warm")
        )
        return cls(len(entries) - 1, cold, warm, {entry["solution"] for entry in finalists if entry["fit"]})

    def find_best(self, times: Mapping[int, float]) -> int:
        """Return the fastest fit solution, which may be the default."""
        return min(self.fit & times.keys(), key=times.__getitem__)


def list_picks(results: Iterable[Measurement]) -> Picks:
    """Return what the engine would run: a shape that wins at any token count keeps the rows of all."""
    results = list(results)
    kept = {result.case.shape for result in results if result.verdict == "won"}
    return {
        result.case: result.solution if result.case.shape in kept and result.solution is not None else DEFAULT
        for result in results
    }


def ask_judge(folder: Path, job: Job, tables: Sequence[Picks]) -> list[str]:
    """Return the judge's line for each case, in which every table's pick is a finalist."""
    named = {case: {picks[case] for picks in tables} for case in job.cases}
    return ask(
        folder / "judge", [" ".join(map(str, [case, len(ids), *ids])) for case, ids in named.items()], job.env
    )


def time_replays(
    folder: Path, job: Job, tables: Mapping[str, Sequence[Picks]], mode: str, rounds: int
) -> dict[str, dict[int, list[float]]]:
    """Return the replay's times by name and token count. Names take turns, as do the tables of each."""
    shuffler = random.Random(0)
    turns = [
        (name, tables[name][number % len(tables[name])])
        for number in range(rounds)
        for name in shuffler.sample(list(tables), len(tables))
    ]
    lines: list[object] = []
    for t in TOKEN_COUNTS:
        products = list_products(t)
        lines += [f"{mode} {len(products)} {len(turns)}", *products]
        lines += [" ".join(str(picks[case]) for case in products) for _, picks in turns]
    answers = iter(ask(folder / "replay", lines, job.env))
    times: dict[str, dict[int, list[float]]] = {name: {t: [] for t in TOKEN_COUNTS} for name in tables}
    for t in TOKEN_COUNTS:
        for name, _ in turns:
            times[name][t].append(float(next(answers)))
    return times


def compare_replays(times: Sequence[float], reference: Sequence[float]) -> tuple[float, float]:
    """Return by what part the mean time exceeds the reference's, and the standard error of that."""
    excesses = [(ms - other) / mean(reference) for ms, other in zip(times, reference, strict=True)]
    return mean(excesses), stdev(excesses) / math.sqrt(len(excesses))


def add_up(picks: Picks, judged: Mapping[Case, JudgedCase], t: int) -> float:
    """Return the time of a chunk as the sum of the judge's cold times."""
    return sum(judged[case].cold[picks[case]] for case in list_products(t))


def find_slow_picks(picks: Picks, judged: Mapping[Case, JudgedCase]) -> dict[Case, float]:
    """Return the picks that are over 3% slower than the default, with their cold time over its."""
    ratios = {case: judged[case].cold[pick] / judged[case].cold[DEFAULT] for case, pick in picks.items()}
    return {case: ratio for case, ratio in ratios.items() if ratio > 1.03}
