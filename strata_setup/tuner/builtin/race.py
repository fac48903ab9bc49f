"""Ranks the kernels that came through the screen, with few samples for the slow and many for the close."""

from statistics import median
from typing import NamedTuple

from strata_setup.tuner.builtin.native import Launch
from strata_setup.tuner.builtin.timing import launches
from strata_setup.tuner.builtin.track import Runner, Track
from strata_setup.tuner.job import NOISE_GAIN

_SAMPLE_MS = 0.2  # a shorter kernel is launched several times for one sample
_DISAPPOINTING = 1.03  # times the default
_RESOLUTION_MS = 3e-4  # a smaller difference says nothing about what the engine will see


class Round(NamedTuple):
    places: int
    margin: float  # who is slower than so many times the leader sits out
    samples: int  # that each runner has by its end


class Effort(NamedTuple):
    rounds: tuple[Round, ...]
    launches: int  # at most, in one sample
    turns: int  # of a duel


QUICK = Effort((Round(8, 1.3, 1), Round(4, 1.1, 2), Round(3, 1.04, 3)), launches=8, turns=5)
THOROUGH = Effort(
    (Round(32, 1.25, 1), Round(12, 1.1, 3), Round(6, 1.05, 6), Round(3, 1.03, 11)), launches=16, turns=7
)


class Duel(NamedTuple):
    """Fresh samples of a runner and a rival, in pairs."""

    runner: list[float]
    rival: list[float]

    @property
    def ms(self) -> float:
        return median(self.runner)

    @property
    def rival_ms(self) -> float:
        return median(self.rival)

    def is_clear(self, bonus: float) -> bool:
        """Whether the runner is faster beyond noise: by a margin, and in all pairs but one."""
        pairs = zip(self.runner, self.rival, strict=True)
        setbacks = sum(rival_ms * bonus < NOISE_GAIN * ms for ms, rival_ms in pairs)
        return setbacks <= 1 and self.rival_ms * bonus - self.ms >= _RESOLUTION_MS


def leader(track: Track, effort: Effort) -> Runner | None:
    """The best take turns, in narrowing rounds. None if all of them drop out."""
    finalists = track.timed()
    if not finalists:
        return None
    count = launches(finalists[0].glance or 0, _SAMPLE_MS, effort.launches)
    for places, margin, samples in effort.rounds:
        finalists = [runner for runner in finalists[:places] if runner.ms <= margin * finalists[0].ms]
        if len(finalists) < 2:
            break
        for turn in range(samples):
            for runner in reversed(finalists) if turn % 2 else finalists:
                if len(runner.samples) == turn and runner.solution in track.runners:
                    with track.watching(runner):
                        runner.samples.append(track.sample(runner.launch, count))
        finalists = [runner for runner in finalists if runner.solution in track.runners]
        finalists.sort(key=lambda runner: runner.ms)
    return finalists[0] if finalists else None


def duel(track: Track, runner: Runner, rival: Launch, effort: Effort) -> Duel:
    """The race favours the lucky, so its samples do not count here. The sides take turns, as clocks drift."""
    count = launches(runner.ms, _SAMPLE_MS, effort.launches)
    result = Duel([], [])
    sides = [(rival, result.rival), (runner.launch, result.runner)]
    for turn in range(effort.turns):
        for launch, samples in reversed(sides) if turn % 2 else sides:
            samples.append(track.sample(launch, count))
    return result


def demote(track: Track, runner: Runner, against_default: Duel) -> bool:
    """Rank a leader by its duel if that went badly, and say so. Another may then be the better row."""
    if runner.demoted or against_default.ms <= _DISAPPOINTING * against_default.rival_ms:
        return False
    runner.samples, runner.demoted = against_default.runner, True
    return track.timed()[0] is not runner
