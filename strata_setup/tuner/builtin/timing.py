"""Time kernels with GPU events, so that neither the host's speed nor cold clocks decide which is faster."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from statistics import median

from strata_setup.tuner.builtin.hip import GemmKernel, HipDevice, LaunchCall, LaunchRefused, queue
from strata_setup.tuner.builtin.operands import Operands
from strata_setup.tuner.builtin.protocol import MessageSender

_FIRST_WARM_MS, _WARM_STEP_MS, _MAX_WARM_STEPS, _MAX_WARM_LAUNCHES = 100.0, 1.0, 50, 20
_TICK_MS = 1e-4  # no time is taken to be shorter, so that all can be divided by
_COPY = 4 << 20  # bytes at most in one copy
_LEAST_DELAY, _MOST_DELAY = 1 << 17, 1 << 22  # bytes copied for each call that the host queues meanwhile
_GROWTH, _EASING = 1.5, 0.995  # of the delay, after a sample for which it was too short, and after any other
_ATTEMPTS = 8
_SLOWEST = 50  # times the default: how slow a candidate may be before the time counts as a hang
_NAMED = 8  # faults in a note, and ids for each


class KernelTimer:
    def __init__(self, device: HipDevice) -> None:
        self._device = device
        self._sink = device.allocate_pinned(_COPY)
        self._cold_ms = _FIRST_WARM_MS
        self._delay = 4.0 * _LEAST_DELAY

    def warm(self, launch: LaunchCall, least_ms: float) -> float:
        """Run a kernel for `least_ms`, and until it stops getting faster. Return roughly its time."""
        ms = self.run(launch, 1)
        left_ms, self._cold_ms = max(least_ms, self._cold_ms), 0
        while left_ms > 0:
            count = count_launches(ms, _WARM_STEP_MS, _MAX_WARM_LAUNCHES)
            ms = self.run(launch, count)
            left_ms -= ms * count
        for _ in range(_MAX_WARM_STEPS):
            before, ms = ms, self.run(launch, count_launches(ms, _WARM_STEP_MS, _MAX_WARM_LAUNCHES))
            if ms > 0.98 * before:
                break
        return ms

    def run(self, launch: LaunchCall, count: int) -> float:
        """Return the mean time of `count` launches, with any wait for the host."""
        return max(self._device.time(partial(queue, launch, count)).ms / count, _TICK_MS)

    def sample(self, launch: LaunchCall, count: int, scratch: int, is_first: bool) -> float:
        """Return the mean time of `count` launches. `scratch` is device memory that may be read.

        A small product is over before the host has queued the next, and events would time the host. So
        the launches queue up behind a copy, and then run back to back. If the copy was too short for that,
        the sample is taken again behind a longer one. In a kernel's first sample, the library may load it.
        """
        for attempt in range(_ATTEMPTS):
            self._queue_delay(int(self._delay * (count + 3)), scratch)
            if count > 1:
                queue(launch)  # untimed: it fills the caches
            timing = self._device.time(partial(queue, launch, count))
            if not timing.late:
                self._delay = max(_EASING * self._delay, _LEAST_DELAY)
                break
            if attempt and self._delay == _MOST_DELAY:
                break
            if attempt or not is_first:  # once is little sign of a slow host, and loading a kernel is none
                self._delay = min(self._delay * (_GROWTH if attempt else 1.02), _MOST_DELAY)
        return max(timing.ms / count, _TICK_MS)

    def _queue_delay(self, size: int, scratch: int) -> None:
        for done in range(0, size, _COPY):
            self._device.start_download(self._sink, scratch, min(size - done, _COPY))


def count_launches(launch_ms: float, total_ms: float, most: int) -> int:
    """Return how many launches it takes to fill `total_ms`."""
    return min(int(total_ms / max(launch_ms, _TICK_MS)) + 1, most)


@dataclass(eq=False)
class TimedKernel:
    solution: int
    kernel: GemmKernel
    t: int
    bonus: float  # see `Job.bonus`
    rough_ms: float | None = None  # its first, rough time
    samples: list[float] = field(default_factory=list)
    demoted: bool = False
    accepted_counts: set[int] = field(default_factory=set)  # token counts at which it was seen to launch

    @cached_property
    def launch(self) -> LaunchCall:
        return self.kernel.launcher(self.t)

    @property
    def ms(self) -> float:
        """Return the time that it is ranked by."""
        assert self.rough_ms is not None
        return median(self.samples or [self.rough_ms]) / self.bonus


class CandidatePool:
    """Times the candidates of one case, and keeps track of those that were disqualified."""

    def __init__(
        self, operands: Operands, default: GemmKernel, timer: KernelTimer, sender: MessageSender
    ) -> None:
        self._timer, self._sender, self._scratch = timer, sender, operands.workspace
        self._faults: dict[str, list[int]] = defaultdict(list)
        self.case = operands.case
        self.default = default.launcher(self.case.t)
        self.default_ms = 0.0  # roughly
        self.candidates: dict[int, TimedKernel] = {}  # by solution
        self.refused_counts: set[int] = set()  # token counts that the fastest candidate once refused

    def warm(self, least_ms: float = 0) -> None:
        self._sender.announce(None)
        self.default_ms = self._timer.warm(self.default, least_ms)

    def sample(self, launch: LaunchCall, count: int, is_first: bool = False) -> float:
        return self._timer.sample(launch, count, self._scratch, is_first)

    @contextmanager
    def blame(self, candidate: TimedKernel) -> Iterator[None]:
        """Count a crash, a hang or a refusal within the block as the candidate's fault."""
        self._sender.announce(candidate.solution, _SLOWEST * self.default_ms / 1000)
        try:
            yield
        except LaunchRefused as refusal:
            self.disqualify(candidate.solution, str(refusal))

    def disqualify(self, solution: int, fault: str) -> None:
        self.candidates.pop(solution, None)
        self._faults[fault].append(solution)

    def drop_refusing(self) -> None:
        """Disqualify the timed candidates that refuse one of `refused_counts`.

        What one kernel refuses, hundreds may. A launch finds that out faster than ranking and the gates.
        """
        for candidate in self.ranked():
            self.check_refused_counts(candidate)

    def check_refused_counts(self, candidate: TimedKernel) -> bool:
        """Launch a candidate at each of `refused_counts`. Return False if that disqualified it."""
        for t in self.refused_counts - candidate.accepted_counts:
            with self.blame(candidate):
                try:
                    self._timer.run(candidate.kernel.launcher(t), 1)
                except LaunchRefused as refusal:
                    raise LaunchRefused(f"{refusal} at T={t}") from None
                candidate.accepted_counts.add(t)
            if t not in candidate.accepted_counts:
                return False
        return True

    def ranked(self) -> list[TimedKernel]:
        """Return the candidates that have a time, the fastest first."""
        ranked = [candidate for candidate in self.candidates.values() if candidate.rough_ms is not None]
        return sorted(ranked, key=lambda candidate: candidate.ms)

    def note(self) -> str | None:
        told = [
            f"solution {_join_some(list(map(str, ids)), ', ')} {fault}" for fault, ids in self._faults.items()
        ]
        return _join_some(told, "; ") or None


def _join_some(items: list[str], separator: str) -> str:
    return separator.join(items[:_NAMED]) + (f" and {len(items) - _NAMED} more" if items[_NAMED:] else "")
