"""Ranks a case's candidates by speed, with few launches for the slow and many for the close."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median, median_low

from strata_setup.tuner.builtin.native import Kernel, Launch, Refused
from strata_setup.tuner.builtin.problem import Problem
from strata_setup.tuner.builtin.protocol import Reporter
from strata_setup.tuner.builtin.timing import Stopwatch

_HOPELESS, _SLACK_MS = 1.5, 0.2  # no sample for a floor above so many times the best time, plus the slack
_FINALISTS = 8
_ROUNDS = (1.3, 1.1, 1.05, 1.03)  # who is slower than so many times the leader sits out the rest
_CONFIRMATIONS = 5
_SLOWEST = 50  # times the default: how slow a candidate may be before the time counts as a hang
_NAMED = 8  # faults in a note, and ids for each


@dataclass(eq=False)
class Runner:
    solution: int
    kernel: Kernel
    t: int
    floor: float = 0.0  # it takes at least about this long
    samples: list[float] = field(default_factory=list)

    @cached_property
    def launch(self) -> Launch:
        return self.kernel.launcher(self.t)

    @property
    def ms(self) -> float:
        return median_low(self.samples) if self.samples else self.floor


class Race:
    def __init__(self, problem: Problem, default: Kernel, stopwatch: Stopwatch, reporter: Reporter) -> None:
        self._stopwatch, self._reporter, self._scratch = stopwatch, reporter, problem.workspace
        self._default = default.launcher(problem.case.t)
        self._default_ms = 0.0
        self._faults: dict[str, list[int]] = defaultdict(list)
        self.runners: list[Runner] = []

    def leader(self) -> Runner | None:
        """The fastest of those still in the race."""
        if not self.runners:
            return None
        self._warm()
        while self.runners:
            self._screen()
            if leader := self._final():
                return leader
        return None

    def confirm(self, runner: Runner) -> tuple[float, float]:
        """The default's time and the runner's, afresh. They take turns, in case the clocks drift."""
        sides = [(self._default, self._default_ms, list[float]()), (runner.launch, runner.ms, list[float]())]
        for turn in range(_CONFIRMATIONS):
            for launch, expected, samples in reversed(sides) if turn % 2 else sides:
                samples.append(self._stopwatch.sample(launch, expected, self._scratch))
        return median(sides[0][2]), median(sides[1][2])

    def default_ms(self) -> float:
        self._warm()
        return self._stopwatch.sample(self._default, self._default_ms, self._scratch)

    @contextmanager
    def watching(self, runner: Runner) -> Iterator[None]:
        """Within this, a crash, a hang or a refusal is the runner's fault."""
        self._reporter.running(runner.solution, _SLOWEST * self._default_ms / 1000)
        try:
            yield
        except Refused as refusal:
            self.disqualify(runner.solution, str(refusal))

    def disqualify(self, solution: int, fault: str) -> None:
        self.runners = [runner for runner in self.runners if runner.solution != solution]
        self._faults[fault].append(solution)

    def note(self) -> str | None:
        told = [f"solution {_some(list(map(str, ids)), ', ')} {fault}" for fault, ids in self._faults.items()]
        return _some(told, "; ") or None

    def _warm(self) -> None:
        self._reporter.running(None)
        self._default_ms = self._stopwatch.warm(self._default)

    def _screen(self) -> None:
        """Give one sample to each runner that may be near the best."""
        best = min(
            (max(runner.ms, runner.floor) for runner in self.runners if runner.samples), default=math.inf
        )
        for runner in sorted(self.runners, key=lambda runner: runner.floor):
            cutoff = _HOPELESS * best + _SLACK_MS
            if runner.samples or runner.floor > cutoff:
                continue
            with self.watching(runner):
                if (floor := self._stopwatch.floor(runner.launch)) > cutoff:
                    runner.floor = floor
                else:
                    self._sample(runner)
                    best = min(best, max(runner.ms, runner.floor))

    def _final(self) -> Runner | None:
        """Sample the best in turns. None when they all dropped out."""
        finalists = [runner for runner in self.runners if runner.samples]
        for margin in _ROUNDS:
            finalists = sorted(finalists, key=lambda runner: runner.ms)[:_FINALISTS]
            finalists = [runner for runner in finalists if runner.ms <= margin * finalists[0].ms]
            if len(finalists) < 2:
                break
            for runner in finalists:
                with self.watching(runner):
                    self._sample(runner)
            finalists = [runner for runner in finalists if runner in self.runners]
        return min(finalists, key=lambda runner: runner.ms, default=None)

    def _sample(self, runner: Runner) -> None:
        expected = runner.ms if runner.samples else self._default_ms
        runner.samples.append(self._stopwatch.sample(runner.launch, expected, self._scratch))


def _some(items: list[str], separator: str) -> str:
    return separator.join(items[:_NAMED]) + (f" and {len(items) - _NAMED} more" if items[_NAMED:] else "")
