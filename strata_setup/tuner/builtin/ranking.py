"""Find the fastest of a case's candidates, with few launches for the slow ones and many for the close."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from strata_setup.tuner.builtin.hip import LaunchCall, LaunchRefused
from strata_setup.tuner.builtin.timing import CandidatePool, TimedKernel, count_launches
from strata_setup.tuner.job import NOISE_GAIN

ShapeTimes = dict[int, dict[int, float]]  # of one shape: milliseconds by solution, and then by token count

# By what factor a kernel may scale better than the best so far of its family, or than the leader.
_WITHIN_FAMILY, _ACROSS_FAMILIES = 1.15, 2.5
_MARGIN, _SLACK_MS = 1.15, 0.002  # a kernel estimated at more times the best than this is not launched
_ROUGH_MS, _ROUGH_LAUNCHES = 0.04, 3
_MANY = 32  # more kernels than these start with a short product
_SHORTENING, _SHORTEST = 16, 256  # the short product has that part of the tokens, but at least so many
_SAMPLE_MS = 0.2  # a shorter kernel is launched several times for one sample
_DISAPPOINTING = 1.03  # times the default
_RESOLUTION_MS = 3e-4  # a smaller difference says nothing about what the engine will see


class TimeEstimator:
    """Estimates a kernel's time at one token count from its times at other counts of the shape."""

    def __init__(self, times: ShapeTimes, t: int) -> None:
        self._times, self._t = times, t
        self._leader: dict[int, float] = {}  # the times of the fastest kernel at `t`
        self._scaling: dict[tuple[str, int], float] = {}  # a family's least ratio of `t`'s time to a count's

    def knows(self, solution: int) -> bool:
        return solution in self._times

    def record(self, solution: int, t: int, ms: float) -> None:
        self._times.setdefault(solution, {})[t] = ms

    def learn(self, solution: int, family: str | None, ms: float) -> None:
        """Take in a kernel's time at the count in question."""
        self.record(solution, self._t, ms)
        times = self._times[solution]
        if ms < self._leader.get(self._t, math.inf):
            self._leader = times
        if family:
            for t, other_ms in times.items():
                self._scaling[family, t] = min(self._scaling.get((family, t), math.inf), ms / other_ms)

    def rank(self, solution: int) -> float:
        """Return a kernel's time over the leader's at the nearest count, so that likelier ones sort first."""
        if not self.knows(solution):
            return 0.0
        t = self._nearest(solution)
        leader_ms = self._leader.get(t) or self._leader.get(self._t, 1.0) * t / self._t
        return self._times[solution][t] / leader_ms

    def least_ms(self, solution: int, family: str | None) -> float:
        """Return the time that it would be a surprise for a kernel to beat."""
        if not self.knows(solution):
            return 0.0
        t = self._nearest(solution)
        ms = self._times[solution][t]
        # A longer product takes no less time, and a shorter one no less for each token.
        certain = ms * min(self._t / t, 1)
        if family and (family, t) in self._scaling:
            return max(certain, ms * self._scaling[family, t] / _WITHIN_FAMILY)
        if t in self._leader:
            return max(certain, ms * self._leader[self._t] / self._leader[t] / _ACROSS_FAMILIES)
        return certain

    def _nearest(self, solution: int) -> int:
        return min(self._times[solution], key=lambda t: abs(math.log(t / self._t)))


class Prefilter:
    """Gives a rough time to each kernel that may be near the best, and spares the card the others.

    `seeds` go first, whatever their estimate. No other kernel starts after the time `stop_at`.
    """

    def __init__(self, pool: CandidatePool, times: ShapeTimes, seeds: Sequence[int], stop_at: float) -> None:
        self._pool, self._times, self._seeds, self._stop_at = pool, times, seeds, stop_at

    def run(self) -> None:
        """Time the likely candidates. Once a leader is disqualified, a new call times those it ruled out."""
        pool = self._pool
        self._estimator, self._best_ms = TimeEstimator(self._times, pool.t), math.inf
        for solution in self._seeds:
            if solution in pool.candidates and pool.candidates[solution].rough_ms is None:
                self._time_roughly(pool.candidates[solution])
        if len(pool.candidates) > _MANY:
            self._time_short_product()
        for candidate in pool.ranked():
            self._learn(candidate)
        waiting = [candidate for candidate in pool.candidates.values() if candidate.rough_ms is None]
        waiting.sort(key=lambda candidate: self._estimator.rank(candidate.solution))
        for candidate in self._until_stop(waiting):
            least_ms = self._estimator.least_ms(candidate.solution, candidate.kernel.family())
            if least_ms <= _MARGIN * self._best_ms + _SLACK_MS:
                self._time_roughly(candidate)

    def _time_short_product(self) -> None:
        """Time a short product with each kernel that this shape has not seen, and with the leader."""
        pool = self._pool
        short = max(pool.t // _SHORTENING, _SHORTEST)
        if 2 * short > pool.t:
            return
        unseen = [
            candidate
            for candidate in pool.candidates.values()
            if not self._estimator.knows(candidate.solution)
        ]
        if not unseen:
            return
        count = count_launches(
            min(self._best_ms, pool.default_ms) * short / pool.t, _ROUGH_MS, _ROUGH_LAUNCHES
        )
        for candidate in self._until_stop(pool.ranked() + unseen):
            with pool.blame(candidate), contextlib.suppress(LaunchRefused):  # it may still take the full size
                ms = pool.sample(candidate.kernel.launcher(short), count)
                self._estimator.record(candidate.solution, short, ms)

    def _time_roughly(self, candidate: TimedKernel) -> None:
        count = count_launches(self._pool.default_ms, _ROUGH_MS, _ROUGH_LAUNCHES)
        with self._pool.blame(candidate):
            candidate.rough_ms = self._pool.sample(candidate.launch, count)
            self._learn(candidate)

    def _learn(self, candidate: TimedKernel) -> None:
        assert candidate.rough_ms is not None
        self._estimator.learn(candidate.solution, candidate.kernel.family(), candidate.rough_ms)
        self._best_ms = min(self._best_ms, candidate.rough_ms)

    def _until_stop(self, candidates: list[TimedKernel]) -> Iterator[TimedKernel]:
        for candidate in candidates:
            if time.monotonic() > self._stop_at:
                return
            yield candidate


class SamplingRound(NamedTuple):
    places: int
    margin: float  # a candidate slower than so many times the leader is left out
    samples: int  # that each candidate has by its end


class SamplingEffort(NamedTuple):
    rounds: tuple[SamplingRound, ...]
    launches: int  # at most, in one sample
    pairs: int  # of samples, when two kernels are compared


QUICK = SamplingEffort(
    (SamplingRound(8, 1.3, 1), SamplingRound(4, 1.1, 2), SamplingRound(3, 1.04, 3)), launches=8, pairs=5
)
THOROUGH = SamplingEffort(
    (
        SamplingRound(32, 1.25, 1),
        SamplingRound(12, 1.1, 3),
        SamplingRound(6, 1.05, 6),
        SamplingRound(3, 1.03, 11),
    ),
    launches=16,
    pairs=7,
)


class PairedSamples(NamedTuple):
    """Holds fresh samples of a candidate and of a rival, taken in turns."""

    candidate: list[float]
    rival: list[float]

    @property
    def ms(self) -> float:
        return median(self.candidate)

    @property
    def rival_ms(self) -> float:
        return median(self.rival)

    def is_clear(self, bonus: float) -> bool:
        """Return whether the candidate is faster beyond noise: by a margin, and in all pairs but one."""
        pairs = zip(self.candidate, self.rival, strict=True)
        setbacks = sum(rival_ms * bonus < NOISE_GAIN * ms for ms, rival_ms in pairs)
        return setbacks <= 1 and self.rival_ms * bonus - self.ms >= _RESOLUTION_MS


def pick_fastest(pool: CandidatePool, effort: SamplingEffort) -> TimedKernel | None:
    """Sample the best candidates in narrowing rounds, and return the fastest that is not disqualified."""
    finalists = pool.ranked()
    if not finalists:
        return None
    count = count_launches(finalists[0].rough_ms or 0, _SAMPLE_MS, effort.launches)
    for places, margin, samples in effort.rounds:
        finalists = [
            candidate for candidate in finalists[:places] if candidate.ms <= margin * finalists[0].ms
        ]
        if len(finalists) < 2:
            break
        for turn in range(samples):
            for candidate in reversed(finalists) if turn % 2 else finalists:
                if len(candidate.samples) == turn and candidate.solution in pool.candidates:
                    with pool.blame(candidate):
                        candidate.samples.append(pool.sample(candidate.launch, count))
        finalists = [candidate for candidate in finalists if candidate.solution in pool.candidates]
        finalists.sort(key=lambda candidate: candidate.ms)
    return finalists[0] if finalists else None


def compare(
    pool: CandidatePool, candidate: TimedKernel, rival: LaunchCall, effort: SamplingEffort
) -> PairedSamples:
    """Time a candidate and a rival in turns, as clocks drift.

    Picking the fastest favours lucky samples, so the earlier ones do not count here.
    """
    count = count_launches(candidate.ms, _SAMPLE_MS, effort.launches)
    result = PairedSamples([], [])
    sides = [(rival, result.rival), (candidate.launch, result.candidate)]
    for turn in range(effort.pairs):
        for launch, samples in reversed(sides) if turn % 2 else sides:
            samples.append(pool.sample(launch, count))
    return result


def demote(pool: CandidatePool, candidate: TimedKernel, against_default: PairedSamples) -> bool:
    """Rank a leader by its comparison if that went badly. Return whether another candidate now leads."""
    if candidate.demoted or against_default.ms <= _DISAPPOINTING * against_default.rival_ms:
        return False
    candidate.samples, candidate.demoted = against_default.candidate, True
    return pool.ranked()[0] is not candidate
