"""Times kernels with GPU events, so that neither the host's speed nor cold clocks decide a race."""

import time
from functools import partial

from strata_setup.tuner.builtin.hip import Gpu
from strata_setup.tuner.builtin.native import Launch, queue

_SAMPLE_MS = 0.2  # a shorter kernel is launched several times for one sample
_MAX_LAUNCHES = 6
_HEAD_START = 1 << 19  # bytes copied for each call that the host has to queue meanwhile
_FIRST_WARM_MS, _WARM_STEP_MS, _MAX_WARM_STEPS = 100.0, 1.0, 50
_TICK_MS = 1e-4  # no time is taken to be shorter, so that all can be divided by


class Stopwatch:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._sink = gpu.allocate_pinned(_HEAD_START * (_MAX_LAUNCHES + 3))
        self._cold_ms = _FIRST_WARM_MS

    def warm(self, launch: Launch) -> float:
        """Keep the card busy until a kernel stops getting faster, and return its time."""
        ms = self._run(launch, 1)
        while self._cold_ms > 0:
            count = _launches(ms, _WARM_STEP_MS)
            ms = self._run(launch, count)
            self._cold_ms -= ms * count
        for _ in range(_MAX_WARM_STEPS):
            before, ms = ms, self._run(launch, _launches(ms, _WARM_STEP_MS))
            if ms > 0.98 * before:
                break
        return ms

    def floor(self, launch: Launch) -> float:
        """The least that a kernel can take, from its first launch, during which the host may load it."""
        host_ms = 0.0
        start = time.perf_counter()

        def work() -> None:
            nonlocal host_ms
            queue(launch)
            host_ms = (time.perf_counter() - start) * 1000

        return max(self._gpu.time(work) - host_ms, 0)

    def sample(self, launch: Launch, expected_ms: float, scratch: int) -> float:
        """The time of one launch. `scratch` is device memory that may be read.

        A small product is over before the host has queued the next, and events would time the host. So
        the launches queue up behind a copy, and then run back to back.
        """
        count = min(_launches(expected_ms, _SAMPLE_MS), _MAX_LAUNCHES)
        self._gpu.start_download(self._sink, scratch, _HEAD_START * (count + 3))
        if count > 1:
            queue(launch)  # untimed: it fills the caches
        return self._run(launch, count)

    def _run(self, launch: Launch, count: int) -> float:
        return max(self._gpu.time(partial(queue, launch, count)) / count, _TICK_MS)


def _launches(each_ms: float, total_ms: float) -> int:
    return min(int(total_ms / max(each_ms, _TICK_MS)) + 1, 100)
