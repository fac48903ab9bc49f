"""Where the kernels of one case are timed: it knows who is still in, and blames the one that was running."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from strata_setup.tuner.builtin.native import Kernel, Launch, Refused
from strata_setup.tuner.builtin.problem import Problem
from strata_setup.tuner.builtin.protocol import Reporter
from strata_setup.tuner.builtin.timing import Stopwatch

_SLOWEST = 50  # times the default: how slow a candidate may be before the time counts as a hang
_NAMED = 8  # faults in a note, and ids for each


@dataclass(eq=False)
class Runner:
    solution: int
    kernel: Kernel
    t: int
    bonus: float  # see `Job.bonus`
    glance: float | None = None  # its first, rough time
    samples: list[float] = field(default_factory=list)
    demoted: bool = False
    takes: set[int] = field(default_factory=set)  # token counts at which it was seen to launch

    @cached_property
    def launch(self) -> Launch:
        return self.kernel.launcher(self.t)

    @property
    def ms(self) -> float:
        """The time that it is ranked by."""
        assert self.glance is not None
        return median(self.samples or [self.glance]) / self.bonus


class Track:
    def __init__(self, problem: Problem, default: Kernel, stopwatch: Stopwatch, reporter: Reporter) -> None:
        self._stopwatch, self._reporter, self._scratch = stopwatch, reporter, problem.workspace
        self._faults: dict[str, list[int]] = defaultdict(list)
        self.t = problem.case.t
        self.default = default.launcher(self.t)
        self.default_ms = 0.0  # roughly
        self.runners: dict[int, Runner] = {}  # by solution
        self.hurdles: set[int] = set()  # token counts that a leader refused

    def warm(self) -> None:
        self._reporter.running(None)
        self.default_ms = self._stopwatch.warm(self.default)

    def sample(self, launch: Launch, count: int) -> float:
        return self._stopwatch.sample(launch, count, self._scratch)

    @contextmanager
    def watching(self, runner: Runner) -> Iterator[None]:
        """Within this, a crash, a hang or a refusal is the runner's fault."""
        self._reporter.running(runner.solution, _SLOWEST * self.default_ms / 1000)
        try:
            yield
        except Refused as refusal:
            self.disqualify(runner.solution, str(refusal))

    def disqualify(self, solution: int, fault: str) -> None:
        self.runners.pop(solution, None)
        self._faults[fault].append(solution)

    def weed(self) -> bool:
        """Disqualify the timed runners that refuse a hurdle, and say whether there were any.

        What one kernel refuses, hundreds may. A launch finds that out faster than a race and the gates.
        """
        before = len(self.runners)
        for t in self.hurdles:
            for runner in self.timed():
                if t not in runner.takes:
                    self._try_at(runner, t)
        return len(self.runners) < before

    def _try_at(self, runner: Runner, t: int) -> None:
        with self.watching(runner):
            try:
                self._stopwatch.run(runner.kernel.launcher(t), 1)
            except Refused as refusal:
                raise Refused(f"{refusal} at T={t}") from None
            runner.takes.add(t)

    def timed(self) -> list[Runner]:
        """Those still in that have a time, the fastest first."""
        timed = [runner for runner in self.runners.values() if runner.glance is not None]
        return sorted(timed, key=lambda runner: runner.ms)

    def note(self) -> str | None:
        told = [f"solution {_some(list(map(str, ids)), ', ')} {fault}" for fault, ids in self._faults.items()]
        return _some(told, "; ") or None


def _some(items: list[str], separator: str) -> str:
    return separator.join(items[:_NAMED]) + (f" and {len(items) - _NAMED} more" if items[_NAMED:] else "")
