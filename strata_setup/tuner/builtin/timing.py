"""Times kernels with GPU events, so that neither the host's speed nor cold clocks decide a race."""

from functools import partial

from strata_setup.tuner.builtin.hip import Gpu
from strata_setup.tuner.builtin.native import Launch, queue

_FIRST_WARM_MS, _WARM_STEP_MS, _MAX_WARM_STEPS, _MAX_WARM_LAUNCHES = 100.0, 1.0, 50, 20
_TICK_MS = 1e-4  # no time is taken to be shorter, so that all can be divided by
_COPY = 4 << 20  # bytes at most in one copy
_LEAST_LEAD, _MOST_LEAD = 1 << 17, 1 << 22  # bytes copied for each call that the host has to queue meanwhile
_GROWTH, _EASING = 1.5, 0.995  # of the lead, after a sample for which it was too short, and after any other
_ATTEMPTS = 8


class Stopwatch:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._sink = gpu.allocate_pinned(_COPY)
        self._cold_ms = _FIRST_WARM_MS
        self._lead = 4.0 * _LEAST_LEAD

    def warm(self, launch: Launch) -> float:
        """Keep the card busy until a kernel stops getting faster, and return roughly its time."""
        ms = self.run(launch, 1)
        while self._cold_ms > 0:
            count = launches(ms, _WARM_STEP_MS, _MAX_WARM_LAUNCHES)
            ms = self.run(launch, count)
            self._cold_ms -= ms * count
        for _ in range(_MAX_WARM_STEPS):
            before, ms = ms, self.run(launch, launches(ms, _WARM_STEP_MS, _MAX_WARM_LAUNCHES))
            if ms > 0.98 * before:
                break
        return ms

    def run(self, launch: Launch, count: int) -> float:
        """The mean time of `count` launches, with any wait for the host."""
        return max(self._gpu.time(partial(queue, launch, count)).ms / count, _TICK_MS)

    def sample(self, launch: Launch, count: int, scratch: int) -> float:
        """The mean time of `count` launches. `scratch` is device memory that may be read.

        A small product is over before the host has queued the next, and events would time the host. So
        the launches queue up behind a copy, and then run back to back. If the copy was too short for that,
        the sample is taken again behind a longer one.
        """
        for attempt in range(_ATTEMPTS):
            self._hold_up(int(self._lead * (count + 3)), scratch)
            if count > 1:
                queue(launch)  # untimed: it fills the caches
            timing = self._gpu.time(partial(queue, launch, count))
            if not timing.late:
                self._lead = max(_EASING * self._lead, _LEAST_LEAD)
                break
            if attempt and self._lead == _MOST_LEAD:
                break
            # Once is no sign of a slow host: the library may have been loading the kernel.
            self._lead = min(self._lead * (_GROWTH if attempt else 1.02), _MOST_LEAD)
        return max(timing.ms / count, _TICK_MS)

    def _hold_up(self, size: int, scratch: int) -> None:
        for done in range(0, size, _COPY):
            self._gpu.start_download(self._sink, scratch, min(size - done, _COPY))


def launches(each_ms: float, total_ms: float, most: int) -> int:
    """How many it takes to fill `total_ms`."""
    return min(int(total_ms / max(each_ms, _TICK_MS)) + 1, most)
