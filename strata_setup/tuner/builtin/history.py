"""Keep the rough times of a worker, so that each case profits from those before it."""

import heapq
import math
from collections import defaultdict
from functools import partial

from strata_setup.catalog.table import Case
from strata_setup.tuner.builtin.hip import Tile
from strata_setup.tuner.builtin.timing import TimedKernel

KernelId = tuple[str, int]  # a type and a solution

# N and T decide how tiles fill the card, and K only how long each tile takes.
_N_WEIGHT, _K_WEIGHT, _T_WEIGHT = 0.6, 0.4, 1.2


def distance(one: Case, other: Case) -> float:
    """Return how unlike two cases are: a weighted sum of the logarithms of their sizes' ratios."""
    return (
        _N_WEIGHT * abs(math.log(one.n / other.n))
        + _K_WEIGHT * abs(math.log(one.k / other.k))
        + _T_WEIGHT * abs(math.log(one.t / other.t))
    )


class TimeHistory:
    def __init__(self) -> None:
        self.times: dict[Case, dict[int, float]] = defaultdict(dict)  # milliseconds by solution
        self.tiles: dict[KernelId, Tile] = {}  # of the kernels that have a time

    def record(self, case: Case, candidate: TimedKernel, ms: float) -> None:
        self.times[case][candidate.solution] = ms
        if tile := candidate.kernel.tile():
            self.tiles[case.dtype, candidate.solution] = tile

    def find_nearest(self, case: Case, count: int) -> list[Case]:
        """Return the cases with times that are most like this one, which may be among them."""
        timed = (other for other, times in self.times.items() if times)
        return heapq.nsmallest(count, timed, key=partial(distance, case))

    def find_shape_times(self, case: Case) -> dict[int, dict[int, float]]:
        """Return the times of a case's shape by token count, the nearest count first."""
        alike = sorted(
            (other for other in self.times if other.shape == case.shape), key=partial(distance, case)
        )
        return {other.t: self.times[other] for other in alike}
