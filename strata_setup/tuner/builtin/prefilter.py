"""Give a rough time to each kernel that may be near the best of a case, and spare the card the others."""

import contextlib
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from strata_setup.tuner.builtin.forecast import SpeedForecast
from strata_setup.tuner.builtin.hip import LaunchRefused, Tile
from strata_setup.tuner.builtin.history import TimeHistory
from strata_setup.tuner.builtin.timing import CandidatePool, TimedKernel, count_launches

_PROGRESS = 0.99  # times the best so far: a kernel that is not as fast as that is a miss
_SETBACK = 1.1  # times a lost leader: if the next is no faster than that, the search goes on
_ROUGH_MS, _ROUGH_LAUNCHES = 0.04, 3  # a shorter kernel is launched several times for its rough time,
_FAR, _LONE_LAUNCH_MS = 1.3, 0.008  # unless one launch, which the events make look slower, is far behind

# For kernels whose tile is unknown.
_MANY = 32  # more of them than these start with a short product
_SHORTENING, _SHORTEST = 16, 256  # the short product has that part of the tokens, but at least so many
_SCALING = 2.5  # by what factor a kernel may gain more from another token count than the leader does
_MARGIN, _SLACK_MS = 1.15, 0.002  # a kernel that must take more times the best than this is not launched

Item = TypeVar("Item")


class SearchLimits(NamedTuple):
    """Says how far the search of one case goes."""

    patience: float  # misses in a row, after which the kernels that the forecast ranks lower are left out
    seeds: Sequence[int] = ()  # these solutions go first, whatever their forecast, as do those with a bonus
    stop_at: float = math.inf  # by `time.monotonic`. Only seeds start later
    breadth: float = 0  # a part of all candidates, which is the patience if that makes it greater


class Prefilter:
    def __init__(self, pool: CandidatePool, history: TimeHistory, limits: SearchLimits) -> None:
        self._pool, self._history, self._limits = pool, history, limits
        self._leader: TimedKernel | None = None
        self._reached_ms = 0.0  # the best time at the end of the last search

    def run(self) -> None:
        """Time the likely candidates. After a setback, a new call times those that the leader ruled out."""
        self._recall_times()
        if self._best_ms < _SETBACK * self._reached_ms:
            return
        candidates = self._pool.candidates
        favoured = [solution for solution, candidate in candidates.items() if candidate.bonus > 1]
        for candidate in self._untimed([*self._limits.seeds, *favoured]):
            self._time_roughly(candidate)
        tiles = {candidate.solution: candidate.kernel.tile() for candidate in self._untimed(candidates)}
        self._follow_forecast({solution: tile for solution, tile in tiles.items() if tile})
        self._time_variants(tiles)
        self._screen([solution for solution, tile in tiles.items() if not tile])
        self._reached_ms = self._best_ms

    @property
    def _best_ms(self) -> float:
        return self._leader.ms if self._leader else math.inf

    def _recall_times(self) -> None:
        """Take over the times that this case already has, and forget those of disqualified kernels."""
        pool, times = self._pool, self._history.times[self._pool.case]
        for solution in times.keys() - pool.candidates.keys():
            del times[solution]
        if earlier := self._untimed(times):
            # The clocks may have changed since, so the fastest runs again and the others are scaled by it.
            before = dict(times)
            fastest = min(earlier, key=lambda candidate: before[candidate.solution])
            self._time_roughly(fastest)
            drift = times[fastest.solution] / before[fastest.solution]
            for candidate in earlier:
                candidate.rough_ms = times[candidate.solution] = drift * before[candidate.solution]
        self._leader = next(iter(pool.ranked()), None)

    def _follow_forecast(self, tiles: Mapping[int, Tile]) -> None:
        """Time the most promising kernel, again and again, until too many in a row bring no progress."""
        if not tiles:
            return
        pool, misses = self._pool, 0
        patience = max(self._limits.patience, self._limits.breadth * len(pool.candidates))
        forecast = SpeedForecast(pool.case, tiles, self._history)
        for _ in self._until_stop(range(len(tiles))):
            candidate, best_ms = pool.candidates[forecast.pop()], self._best_ms
            self._time_roughly(candidate)
            if candidate.rough_ms is not None:  # a refusal costs next to nothing, and is no miss
                forecast.learn(candidate.ms, best_ms)
                misses = 0 if candidate.ms < _PROGRESS * best_ms else misses + 1
            if misses >= patience:
                return

    def _time_variants(self, tiles: Mapping[int, Tile | None]) -> None:
        """Time the kernels that have the leader's tile, since the forecast cannot tell them apart."""
        if self._leader and (best_tile := self._leader.kernel.tile()):
            variants = self._untimed(solution for solution, tile in tiles.items() if tile == best_tile)
            for candidate in self._until_stop(variants):
                self._time_roughly(candidate)

    def _screen(self, solutions: Sequence[int]) -> None:
        """Time each kernel, unless its time at another token count of the shape rules it out."""
        if not solutions:
            return
        seen = set().union(*self._history.find_shape_times(self._pool.case).values())
        unseen = self._untimed(solution for solution in solutions if solution not in seen)
        if len(unseen) > _MANY:
            self._time_short_product(unseen)
        shape_times = self._history.find_shape_times(self._pool.case)
        waiting = self._untimed(solutions)
        waiting.sort(key=lambda candidate: self._find_least_ms(candidate, shape_times))
        for candidate in self._until_stop(waiting):
            if self._find_least_ms(candidate, shape_times) <= _MARGIN * self._best_ms + _SLACK_MS:
                self._time_roughly(candidate)

    def _find_least_ms(self, candidate: TimedKernel, shape_times: Mapping[int, Mapping[int, float]]) -> float:
        """Return the time that it would be a surprise for a kernel to beat."""
        for t, times in shape_times.items():
            if ms := times.get(candidate.solution):
                # A longer product takes no less time, and a shorter one no less for each token.
                scale = min(self._pool.case.t / t, 1)
                if self._leader and self._leader.solution in times:
                    scale = max(scale, self._leader.ms / times[self._leader.solution] / _SCALING)
                return ms * scale
        return 0.0

    def _time_short_product(self, unseen: list[TimedKernel]) -> None:
        """Time a short product with these kernels, and with those that have a time to compare with."""
        pool = self._pool
        short = pool.case._replace(t=max(pool.case.t // _SHORTENING, _SHORTEST))
        if 2 * short.t > pool.case.t:
            return
        count = count_launches(pool.default_ms * short.t / pool.case.t, _ROUGH_MS, _ROUGH_LAUNCHES)
        for candidate in self._until_stop(pool.ranked()[:_MANY] + unseen):
            with pool.blame(candidate), contextlib.suppress(LaunchRefused):  # it may still take the full size
                ms = pool.sample(candidate.kernel.launcher(short.t), count, is_first=True)
                self._history.record(short, candidate, ms)

    def _time_roughly(self, candidate: TimedKernel) -> None:
        pool = self._pool
        if not pool.check_refused_counts(candidate):
            return
        count = count_launches(pool.default_ms, _ROUGH_MS, _ROUGH_LAUNCHES)
        with pool.blame(candidate):
            ms = pool.sample(candidate.launch, 1, is_first=True)
            if count > 1 and ms < _FAR * self._best_ms + _LONE_LAUNCH_MS:
                ms = pool.sample(candidate.launch, count)
            candidate.rough_ms = ms
            self._history.record(pool.case, candidate, ms)
            if candidate.ms < self._best_ms:
                self._leader = candidate

    def _untimed(self, solutions: Iterable[int]) -> list[TimedKernel]:
        candidates = filter(None, map(self._pool.candidates.get, dict.fromkeys(solutions)))
        return [candidate for candidate in candidates if candidate.rough_ms is None]

    def _until_stop(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if time.monotonic() > self._limits.stop_at:
                return
            yield item
