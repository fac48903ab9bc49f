"""Gives a first time to each kernel that may be near the best, and spares the card the others."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence

from strata_setup.tuner.builtin.forecast import Forecast, Times
from strata_setup.tuner.builtin.native import Refused
from strata_setup.tuner.builtin.timing import launches
from strata_setup.tuner.builtin.track import Runner, Track

_MARGIN, _SLACK_MS = 1.15, 0.002  # who is forecast to be slower than so many times the best is not launched
_GLANCE_MS, _GLANCE_LAUNCHES = 0.04, 3
_CROWD = 32  # more kernels than these start with a short product
_SHORTENING, _SHORTEST = 16, 256  # the short product has that part of the tokens, but at least so many


class Screen:
    def __init__(self, track: Track, times: Times, seeds: Sequence[int], closing: float) -> None:
        """`seeds` go first, whatever the forecast. No other kernel starts after the time `closing`."""
        self._track, self._times, self._seeds, self._closing = track, times, seeds, closing

    def run(self) -> None:
        """Call it again when a leader has dropped out, and those who stood in its shadow get their turn."""
        track = self._track
        self._forecast, self._best_ms = Forecast(self._times, track.t), math.inf
        for solution in self._seeds:
            if solution in track.runners and track.runners[solution].glance is None:
                self._glance(track.runners[solution])
        if len(track.runners) > _CROWD:
            self._scout()
        for runner in track.timed():
            self._learn(runner)
        waiting = [runner for runner in track.runners.values() if runner.glance is None]
        waiting.sort(key=lambda runner: self._forecast.rank(runner.solution))
        for runner in self._while_open(waiting):
            least_ms = self._forecast.least_ms(runner.solution, runner.kernel.family())
            if least_ms <= _MARGIN * self._best_ms + _SLACK_MS:
                self._glance(runner)

    def _scout(self) -> None:
        """Time a short product with each kernel that this geometry has not seen, and with the leader."""
        track = self._track
        short = max(track.t // _SHORTENING, _SHORTEST)
        if 2 * short > track.t:
            return
        unseen = [runner for runner in track.runners.values() if not self._forecast.knows(runner.solution)]
        if not unseen:
            return
        count = launches(min(self._best_ms, track.default_ms) * short / track.t, _GLANCE_MS, _GLANCE_LAUNCHES)
        for runner in self._while_open(track.timed() + unseen):
            with track.watching(runner), contextlib.suppress(Refused):  # it may still take the full size
                ms = track.sample(runner.kernel.launcher(short), count)
                self._forecast.record(runner.solution, short, ms)

    def _glance(self, runner: Runner) -> None:
        count = launches(self._track.default_ms, _GLANCE_MS, _GLANCE_LAUNCHES)
        with self._track.watching(runner):
            runner.glance = self._track.sample(runner.launch, count)
            self._learn(runner)

    def _learn(self, runner: Runner) -> None:
        assert runner.glance is not None
        self._forecast.learn(runner.solution, runner.kernel.family(), runner.glance)
        self._best_ms = min(self._best_ms, runner.glance)

    def _while_open(self, runners: list[Runner]) -> Iterator[Runner]:
        for runner in runners:
            if time.monotonic() > self._closing:
                return
            yield runner
