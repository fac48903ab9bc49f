"""How many requests a figure needs, and what two sets of them say.

Two ranges of five samples lie apart by chance once in 126 times. More samples would only widen the ranges. So
where requests scatter, we send further rounds, and each sample becomes the median of several requests.
"""

import math
from collections.abc import Collection, Sequence
from enum import Enum, auto
from statistics import median, stdev

from strata_setup.planner.trust import LEAST_GAIN, START_NOISE, doubted
from strata_setup.state.results import ArmResult, Benchmark, Comparison, Series, Speed, SpeedVerdict

MAX_ROUNDS = 7
_STEADY = 0.04  # the relative standard deviation that a sample may have
_STANDARD_ERRORS = 3.5  # by which a gain must stand out; it matters most where the user asks for few samples


class Doubt(Enum):
    """What can make two arms differ, other than their tables."""

    FEW_RUNS = auto()
    DRAFTERS = auto()  # the server fell back to another way of drafting tokens, which also takes other memory
    CACHES = auto()  # their expert caches differ in size
    STARTS = auto()  # on this card and engine, whole starts differ


# The ratio of speeds that each can explain.
_REACH = {
    Doubt.FEW_RUNS: math.inf,
    Doubt.DRAFTERS: math.inf,
    Doubt.CACHES: START_NOISE,
    Doubt.STARTS: START_NOISE,
}


def needs_more(speeds: Sequence[float], runs: int, other: Sequence[float] = ()) -> bool:
    """Tell whether an arm is to send another request. `other` are the speeds of the arm that went before."""
    rounds, rest = divmod(len(speeds), runs)
    if not rounds or rest or len(speeds) < len(other):
        return True
    if rounds >= MAX_ROUNDS:
        return False
    is_unsteady = _scatter(speeds) / math.sqrt(rounds) > _STEADY
    return is_unsteady or bool(other and compare(other, speeds, runs).verdict == "unclear")


def compare(
    plain: Sequence[float], table: Sequence[float], runs: int, tokens: int | None = None
) -> Comparison:
    """Compare the speeds of one kind of request, and say whether the difference is beyond chance."""
    without, with_it = summary(plain, runs), summary(table, runs)
    gain = max(0.001, round(with_it.median / without.median, 3))
    standard_error = math.hypot(*(_scatter(arm) / math.sqrt(len(arm)) for arm in (plain, table)))
    least = max(LEAST_GAIN, _STANDARD_ERRORS * standard_error)
    verdict: SpeedVerdict = "same" if 1 - LEAST_GAIN < gain < 1 + LEAST_GAIN else "unclear"
    if gain >= 1 + least and min(with_it.samples) > max(without.samples):
        verdict = "faster"
    elif gain <= min(1 - LEAST_GAIN, 1 / (1 + least)) and max(with_it.samples) < min(without.samples):
        verdict = "slower"
    return Comparison(plain=without, table=with_it, gain=gain, verdict=verdict, tokens=tokens)


def summary(speeds: Sequence[float], runs: int) -> Speed:
    """Reduce speeds to `runs` samples.

    Neighbours form one sample, so that a drift still shows in the range.
    """
    groups = (speeds[run * len(speeds) // runs : (run + 1) * len(speeds) // runs] for run in range(runs))
    samples = [_rounded(median(group)) for group in groups]
    return Speed(median=_rounded(median(samples)), samples=samples, requests=len(speeds))


def compare_series(before: Series, after: Series) -> list[Comparison]:
    """Compare two starts on every kind of request that both have timed."""
    script = after.script
    kinds = zip(script.workloads, before.speeds, after.speeds, strict=True)
    return [compare(old, new, script.runs, workload.tokens) for workload, old, new in kinds if old and new]


def compare_arms(plain: ArmResult, table: ArmResult, doubts: Collection[Doubt] = ()) -> Benchmark:
    """Compare two arms. Whatever the doubts could explain is `unclear`."""
    rows = compare_series(plain.series, table.series)
    benchmark = Benchmark(
        conditions=table.conditions,
        measured=max(plain.measured, table.measured),
        prompt=[row for row in rows if row.tokens],
        decode=next((row for row in rows if not row.tokens), None),
        proof=table.proof,
        engine_version=table.series.engine_version,
        model=table.series.model,
        context=table.series.context,
        archs=table.archs,
    )
    return doubted(benchmark, max((_REACH[doubt] for doubt in doubts), default=0))


def summaries(series: Series) -> list[tuple[int | None, Speed]]:
    """Return one arm's speed for each size of prompt that it has timed. None stands for decoding."""
    pairs = zip(series.script.workloads, series.speeds, strict=True)
    return [(workload.tokens, summary(speeds, series.script.runs)) for workload, speeds in pairs if speeds]


def _scatter(speeds: Sequence[float]) -> float:
    """Return the relative standard deviation."""
    return stdev(map(math.log, speeds)) if len(speeds) > 1 else 0


def _rounded(speed: float) -> float:
    return round(speed, 1 if speed >= 10 else 3)
