"""What the judge's times say about a tuner's picks."""

import json
from collections.abc import Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

from strata_setup.catalog.table import Measurement

DEFAULT = -1  # the default kernel, among solution ids
SLOWER = 1.03  # times the default


class Judged(NamedTuple):
    """One case."""

    candidates: int
    final: dict[int, list[float]]  # the finalists' times, round by round
    fit: set[int]  # those of them that could be a row: they are correct, and take an odd T

    @classmethod
    def parse(cls, line: str) -> "Judged":
        entries = json.loads(line)
        final = {entry["solution"]: entry["final"] for entry in entries if entry["final"]}
        fit = {entry["solution"] for entry in entries if entry["final"] and entry["fit"]}
        return cls(len(entries) - 1, final, fit)

    def ms(self, solution: int) -> float:
        return median(self.final[solution])

    def best(self) -> int:
        """The default only where there is no other: a table cannot name it."""
        return min(self.fit - {DEFAULT}, key=self.ms, default=DEFAULT)

    def behind(self, solution: int) -> float:
        return max(self.ms(solution) / self.ms(self.best()), 1)

    def half(self, start: int) -> "Judged":
        return self._replace(final={solution: times[start::2] for solution, times in self.final.items()})


class Run(NamedTuple):
    seconds: float
    picks: list[int]


def picks_of(results: Sequence[Measurement]) -> list[int]:
    """What the engine would run: a geometry that wins at any token count keeps the rows of all."""
    kept = {result.case.shape for result in results if result.verdict == "won"}
    return [
        result.solution if result.case.shape in kept and result.solution is not None else DEFAULT
        for result in results
    ]


def behind(picks: Sequence[int], judged: Sequence[Judged]) -> float:
    return geometric_mean(case.behind(pick) for pick, case in zip(picks, judged, strict=True))


def judge_behind_itself(judged: Sequence[Judged]) -> float:
    """The noise of the score: the best of half of the rounds, as the other half sees it."""
    return behind([case.half(0).best() for case in judged], [case.half(1) for case in judged])


def over_default(picks: Sequence[int], judged: Sequence[Judged]) -> list[float]:
    return [case.ms(pick) / case.ms(DEFAULT) for pick, case in zip(picks, judged, strict=True)]


def total_ms(picks: Sequence[int], judged: Sequence[Judged]) -> float:
    return sum(case.ms(pick) for pick, case in zip(picks, judged, strict=True))


def show(name: str, runs: Sequence[Run], judged: Sequence[Judged]) -> None:
    seconds = [run.seconds for run in runs]
    means = [behind(run.picks, judged) - 1 for run in runs]
    ratios = [ratio for run in runs for ratio in over_default(run.picks, judged)]
    print(
        f"{name}: {median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})",
        f"behind the best of all by {median(means):.2%} ({min(means):.2%} to {max(means):.2%})",
        f"one launch of each pick: {median(total_ms(run.picks, judged) for run in runs):.3f} ms",
        f"picks over 3% slower than the default: {sum(ratio > SLOWER for ratio in ratios)} of {len(ratios)}",
        f"the slowest takes {max(ratios):.3f} times as long as the default",
        sep="\n  ",
    )
