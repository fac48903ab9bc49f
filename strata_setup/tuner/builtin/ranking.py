"""Sample the best candidates of a case, with the more launches the closer they are."""

from statistics import median
from typing import NamedTuple

from strata_setup.tuner.builtin.hip import LaunchCall
from strata_setup.tuner.builtin.timing import CandidatePool, TimedKernel, count_launches
from strata_setup.tuner.job import NOISE_GAIN

_SAMPLE_MS, _SAMPLE_LAUNCHES = 0.1, 8  # a shorter kernel is launched several times for one sample
_DISAPPOINTING = 1.03  # times the default
_SECOND_CHANCES, _SECOND_CHANCE_SAMPLES = 8, 3
_RESOLUTION_MS = 3e-4  # a smaller difference says nothing about what the engine will see


class SamplingRound(NamedTuple):
    places: int
    margin: float  # a candidate slower than so many times the leader is left out
    samples: int  # that each candidate has by its end


class SamplingEffort(NamedTuple):
    rounds: tuple[SamplingRound, ...]
    pairs: int  # of samples, when two kernels are compared
    load_ms: float = 0  # for which the card is kept busy first


QUICK = SamplingEffort(
    (SamplingRound(6, 1.15, 1), SamplingRound(4, 1.06, 2), SamplingRound(3, 1.03, 3)), pairs=5
)
THOROUGH = SamplingEffort(
    (SamplingRound(12, 1.1, 1), SamplingRound(6, 1.05, 3), SamplingRound(3, 1.025, 7)), pairs=7
)

# A prompt keeps the card at its power limit, where clocks are lower and the thriftier kernel wins.
UNDER_LOAD = THOROUGH._replace(load_ms=80)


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
    if effort.load_ms:
        pool.warm(effort.load_ms)
    count = count_launches(finalists[0].rough_ms or 0, _SAMPLE_MS, _SAMPLE_LAUNCHES)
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
    count = count_launches(candidate.ms, _SAMPLE_MS, _SAMPLE_LAUNCHES)
    result = PairedSamples([], [])
    sides = [(rival, result.rival), (candidate.launch, result.candidate)]
    for turn in range(effort.pairs):
        for launch, samples in reversed(sides) if turn % 2 else sides:
            samples.append(pool.sample(launch, count))
    return result


def demote(pool: CandidatePool, candidate: TimedKernel, against_default: PairedSamples) -> bool:
    """Rank a leader by its comparison if that went badly. Return whether another candidate now leads.

    The others get a second chance then, as one disturbed sample can leave the fastest out of the rounds.
    """
    if candidate.demoted or against_default.ms <= _DISAPPOINTING * against_default.rival_ms:
        return False
    candidate.samples, candidate.demoted = against_default.candidate, True
    count = count_launches(candidate.ms, _SAMPLE_MS, _SAMPLE_LAUNCHES)
    for other in pool.ranked()[:_SECOND_CHANCES]:
        with pool.blame(other):
            while len(other.samples) < _SECOND_CHANCE_SAMPLES:
                other.samples.append(pool.sample(other.launch, count))
    return pool.ranked()[0] is not candidate
