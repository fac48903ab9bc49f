"""How many requests a figure needs, and what two sets of them say.

Two ranges of five samples lie apart by chance once in 126 times. More samples would only widen the ranges. So
where requests scatter, we send further rounds, and each sample becomes the median of several requests.
"""

import math
from collections.abc import Sequence
from statistics import median, stdev

from strata_setup.state.benchmarks import Comparison, Speed, Verdict

RUNS = 5  # samples, unless the user says
MAX_ROUNDS = 7
LEAST_GAIN = 0.03
_STEADY = 0.04  # the relative standard deviation that a sample may have
_STANDARD_ERRORS = 3.5  # by which a gain must stand out; it matters most where the user asks for few samples


def needs_more(speeds: Sequence[float], runs: int, other: Sequence[float] = ()) -> bool:
    """Whether an arm is to send another request. `other` are the speeds of the arm that went before."""
    rounds, rest = divmod(len(speeds), runs)
    if not rounds or rest or len(speeds) < len(other):
        return True
    if rounds >= MAX_ROUNDS:
        return False
    is_unsteady = _scatter(speeds) / math.sqrt(rounds) > _STEADY
    return is_unsteady or bool(other and is_unclear(compare(other, speeds, runs)))


def compare(
    plain: Sequence[float], table: Sequence[float], runs: int, tokens: int | None = None
) -> Comparison:
    without, with_it = summary(plain, runs), summary(table, runs)
    gain = round(with_it.median / without.median, 3)
    standard_error = math.hypot(*(_scatter(arm) / math.sqrt(len(arm)) for arm in (plain, table)))
    least = max(LEAST_GAIN, _STANDARD_ERRORS * standard_error)
    verdict: Verdict = "same"
    if gain >= 1 + least and min(with_it.samples) > max(without.samples):
        verdict = "faster"
    elif gain <= min(1 - LEAST_GAIN, 1 / (1 + least)) and max(with_it.samples) < min(without.samples):
        verdict = "slower"
    return Comparison(plain=without, table=with_it, gain=gain, verdict=verdict, tokens=tokens)


def summary(speeds: Sequence[float], runs: int) -> Speed:
    """Requests that follow each other form one sample, so that a drift still shows in the range."""
    groups = (speeds[run * len(speeds) // runs : (run + 1) * len(speeds) // runs] for run in range(runs))
    samples = [_rounded(median(group)) for group in groups]
    return Speed(median=_rounded(median(samples)), samples=samples, requests=len(speeds))


def is_unclear(comparison: Comparison) -> bool:
    """Whether the medians differ by enough to count, but the requests scatter too much to be sure."""
    return comparison.verdict == "same" and not 1 - LEAST_GAIN < comparison.gain < 1 + LEAST_GAIN


def _scatter(speeds: Sequence[float]) -> float:
    """The relative standard deviation."""
    return stdev(map(math.log, speeds)) if len(speeds) > 1 else 0


def _rounded(speed: float) -> float:
    return round(speed, 1 if speed >= 10 else 3)
