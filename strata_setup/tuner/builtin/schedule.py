"""The order of the wide search: which case comes next, and which kernels it tries first."""

import math
from collections.abc import Iterable

from strata_setup.catalog.table import Case, Measurement, Shape

_NEIGHBOURS = 6  # whose solutions a case tries before any other


def by_worth(results: Iterable[Measurement]) -> list[Case]:
    """First the geometry on which a prompt spends most time for each token, and its longest product.

    A long prompt runs at the largest token count, and that case's times help to screen the shorter ones.
    """
    measured = [result for result in results if result.verdict != "skipped"]
    measured.sort(key=lambda result: -result.case.t)
    ms_per_token: dict[Shape, float] = {}
    for result in measured:
        ms = result.best_ms if result.verdict == "won" else result.default_ms
        ms_per_token.setdefault(result.case.shape, (ms or 0) / result.case.t)
    cases = [result.case for result in measured]
    return sorted(cases, key=lambda case: (-ms_per_token[case.shape], case.shape))


def seeds(case: Case, results: Iterable[Measurement]) -> list[int]:
    """The case's own solution, and those of the cases most like it."""
    alike = [result for result in results if result.case.dtype == case.dtype]
    alike.sort(key=lambda result: (result.case != case, _distance(case, result.case)))
    solutions = dict.fromkeys(result.solution for result in alike)
    return [solution for solution in solutions if solution is not None][: 1 + _NEIGHBOURS]


def _distance(one: Case, other: Case) -> float:
    ratios = one.n / other.n, one.k / other.k, one.t / other.t
    return sum(abs(math.log(ratio)) for ratio in ratios)
