"""The search of `optimize`: which settings to start next, and what the starts so far say.

Whole starts differ, and only ever by being slow. So a trial wins only if each of its starts beats each start
of the best settings before it, and the smaller its lead, the more starts both need. Every verdict is worked
out anew from the list of starts, which is therefore all that a later run needs to go on.
"""

import math
from collections.abc import Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

from strata_setup.benchmark import statistics
from strata_setup.planner.trust import RUNS, START_NOISE
from strata_setup.state.results import Comparison, Series, TrialStart, TrialVerdict

LEAST_GAIN = 1.05
TABLE = "table"  # the trial of all that a plain write would change. The others are bundles
# The starts that each side needs, by the least ratio of speeds. If half of all starts are slow, luck alone
# wins three against three once in 64 times. It cannot explain the largest ratios at all.
_STARTS_BY_RATIO = ((START_NOISE * LEAST_GAIN, 1), (1.25, 2), (0, 3))
MOST_STARTS = _STARTS_BY_RATIO[-1][1]
_SPARE_STARTS = 1  # of each side, in place of one at which the server fell back to another drafter


class Trial(NamedTuple):
    """What came of trying something on top of the best settings before it."""

    name: str
    verdict: TrialVerdict
    gain: float | None = None
    losses: Sequence[Comparison] = ()  # what was clearly slower
    failure: str | None = None

    @property
    def kept(self) -> bool:
        return self.verdict == "faster"


class NextStart(NamedTuple):
    """A start that the search needs."""

    trials: list[str]  # that it has on top of the first settings
    is_recheck: bool = False


def review(names: Sequence[str], starts: Sequence[TrialStart]) -> list[Trial] | NextStart:
    """Return the verdicts on these trials, or the start that they need first."""
    if not starts:
        return NextStart([])
    best, trials = list[str](), list[Trial]()
    for name in names:
        tried = [*best, name]
        trial = _against(best, tried, starts)
        if isinstance(trial, Trial) and trial.kept and best:  # small losses must not add up to a clear one
            overall = _against([], tried, starts)
            if isinstance(overall, NextStart) or not overall.kept:
                trial = overall if isinstance(overall, NextStart) else overall._replace(gain=trial.gain)
        if isinstance(trial, NextStart):
            return trial
        trials.append(trial)
        best = tried if trial.kept else best
    for settings in (best, []) if best else ():
        if not any(start.is_recheck for start in starts_of(settings, starts)):
            return NextStart(settings, is_recheck=True)
    return trials


def starts_of(trials: Sequence[str], starts: Sequence[TrialStart]) -> list[TrialStart]:
    """List the starts with exactly these trials, the slowest first."""
    own = [start for start in starts if start.trials == list(trials)]
    return sorted(own, key=lambda start: level(start.result.series) if start.result else 0)


def timed(trials: Sequence[str], starts: Sequence[TrialStart]) -> list[Series]:
    """List what the starts with these trials have measured, the slowest first."""
    return [start.result.series for start in starts_of(trials, starts) if start.result]


def comparable(
    base: Sequence[str], tried: Sequence[str], starts: Sequence[TrialStart]
) -> tuple[list[Series], list[Series]]:
    """Return what `timed` does for two settings, less the starts that ended with an unusual drafter."""
    before, after = timed(base, starts), timed(tried, starts)
    usual = max(drafters := [series.drafter for series in (*before, *after)], key=drafters.count)
    return (
        [series for series in before if series.drafter == usual],
        [series for series in after if series.drafter == usual],
    )


def level(series: Series) -> float:
    """Return a start's prompt speed: the geometric mean over the sizes."""
    kinds = zip(series.script.workloads, series.speeds, strict=True)
    return geometric_mean(median(speeds) for workload, speeds in kinds if workload.tokens)


def _against(base: list[str], tried: list[str], starts: Sequence[TrialStart]) -> Trial | NextStart:
    """Judge some settings against others, or ask for the start that this still takes."""
    name, own = tried[-1], starts_of(tried, starts)
    if failure := next((start.failure for start in own if start.failure), None):
        return Trial(name, "failed", failure=failure)
    before, after = comparable(base, tried, starts)
    trial, needed = _judge(name, before, after) if before and after else (Trial(name, "unclear"), 1)
    if starts[0].recalled and not all(start.recalled for start in own):
        return trial._replace(verdict="wrong")
    settings, usable = (base, before) if len(before) <= len(after) else (tried, after)
    if len(usable) >= needed:
        return trial
    may_try_again = len(timed(settings, starts)) - len(usable) <= _SPARE_STARTS
    return NextStart(settings) if may_try_again else trial._replace(verdict="unclear")


def _judge(name: str, before: Sequence[Series], after: Sequence[Series]) -> tuple[Trial, int]:
    """Return the verdict on two lists of starts, and how many each list needs for it to stand."""
    rows = statistics.compare_series(before[-1], after[-1])
    # A loss must show between the fastest starts and between the slowest, or it may be one start's.
    slowest = {row.tokens: row.verdict for row in statistics.compare_series(before[0], after[0])}
    losses = [row for row in rows if row.verdict == "slower" == slowest.get(row.tokens, "slower")]
    gain, least = (round(level(series) / level(before[-1]), 3) for series in (after[-1], after[0]))
    trial = Trial(name, "unclear", gain, losses)
    if losses:
        is_at_stake = least > LEAST_GAIN or name == TABLE  # a table that lost is kept from later writes too
        is_beyond_luck = _starts_for(1 / min(row.gain for row in losses)) == 1
        return trial._replace(verdict="slower"), MOST_STARTS if is_at_stake and not is_beyond_luck else 0
    if least <= LEAST_GAIN:
        return trial._replace(verdict="same" if 1 / LEAST_GAIN <= gain <= LEAST_GAIN else "unclear"), 0
    is_clear = any(row.tokens and row.verdict == "faster" for row in rows)
    for_enough_samples = math.ceil(RUNS / after[0].script.runs)
    needed = max(_starts_for(least if is_clear else 1), for_enough_samples)
    return trial._replace(verdict="faster" if is_clear else "unclear"), needed


def _starts_for(ratio: float) -> int:
    return next(starts for least, starts in _STARTS_BY_RATIO if ratio >= least)
