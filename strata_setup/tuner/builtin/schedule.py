"""Spend the wide search where a prompt spends its time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import mean
from typing import NamedTuple

from strata_setup.catalog.table import Case, Measurement, Shape
from strata_setup.tuner.builtin.history import distance
from strata_setup.tuner.builtin.prefilter import SearchLimits
from strata_setup.tuner.builtin.ranking import QUICK, THOROUGH, UNDER_LOAD, SamplingEffort

# Shares of a chunk's time.
_NEGLIGIBLE = 0.01  # of the smallest cases together. Even half off each would gain the chunk only 0.5%
_MAJOR, _DOMINANT = 0.08, 0.16
_TOKEN_SHARE = 0.001  # of a case that does not reach the table, as it may under other settings
_PATIENCE, _LEAST_BREADTH, _BREADTH_BY_SHARE = 6, 0.01, 0.45  # see `SearchLimits`
_NEIGHBOURS = 3  # whose solutions a case tries before any other


class WideSearchStep(NamedTuple):
    case: Case
    share: float  # of the time of a chunk of its token count
    breadth: float

    def choose_limits(self, results: Iterable[Measurement], stop_at: float) -> SearchLimits:
        """Return the step's limits. Its seeds are the case's solution, and those of the most like cases."""
        alike = [result for result in results if result.case.dtype == self.case.dtype]
        alike.sort(key=lambda result: (result.case != self.case, distance(self.case, result.case)))
        solutions = dict.fromkeys(result.solution for result in alike)
        seeds = [solution for solution in solutions if solution is not None][: 1 + _NEIGHBOURS]
        return SearchLimits(_PATIENCE, seeds, stop_at, self.breadth)

    @property
    def effort(self) -> SamplingEffort:
        return UNDER_LOAD if self.share >= _DOMINANT else THOROUGH if self.share >= _MAJOR else QUICK


def plan_wide_search(results: Iterable[Measurement], calls: Mapping[Case, float]) -> list[WideSearchStep]:
    """Return the cases that can matter, in the order in which to widen them. See `Job.calls`.

    Short chunks come first, because their products are the cheapest way to learn about kernels. Cases that
    do not reach the table come last. If none does, they were asked for all the same, and count alike.
    """
    times = {result.case: ms for result in results if (ms := _find_engine_ms(result))}
    if all(calls.get(case) == 0 for case in times):
        calls = {}
    average = mean([count for count in calls.values() if count] or [1])
    costs = {case: calls.get(case, average) * ms for case, ms in times.items()}
    steps = []
    for t, chunk in _list_chunks([case for case in costs if costs[case]]).items():
        total, longest = sum(costs[case] for case in chunk), max(times[case] for case in chunk)
        smallest = 0.0
        for case in sorted(chunk, key=costs.__getitem__):
            smallest += (share := costs[case] / total)
            if case.t == t and smallest > _NEGLIGIBLE:
                # A short product is cheap to try, and its best kernels stand further apart.
                worth = share * math.sqrt(longest / times[case])
                steps.append(WideSearchStep(case, share, _LEAST_BREADTH + _BREADTH_BY_SHARE * worth))
    steps.sort(key=lambda step: (step.case.t, -step.share))
    return steps + [WideSearchStep(case, _TOKEN_SHARE, _LEAST_BREADTH) for case in costs if not costs[case]]


def _find_engine_ms(result: Measurement) -> float | None:
    """Return the time that the engine would take for a case, or None if it was skipped."""
    return result.best_ms if result.verdict == "won" else result.default_ms


def _list_chunks(cases: Iterable[Case]) -> dict[int, list[Case]]:
    """Return for each token count the cases whose rows serve a chunk of that size: each shape's nearest."""
    counts: dict[Shape, list[int]] = defaultdict(list)
    for case in cases:
        counts[case.shape].append(case.t)

    def list_chunk(t: int) -> list[Case]:
        return [Case(*shape, min(ts, key=lambda count: abs(count - t))) for shape, ts in counts.items()]

    return {t: list_chunk(t) for t in set().union(*counts.values())}
