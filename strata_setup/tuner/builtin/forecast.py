"""From a kernel's time at other token counts of a geometry: how fast can it be at this one?"""

import math

Times = dict[int, dict[int, float]]  # of one geometry: milliseconds by solution, and then by token count

# By what factor a kernel may scale better than the best so far of its family, or than the leader.
_WITHIN_FAMILY, _ACROSS_FAMILIES = 1.15, 2.5


class Forecast:
    def __init__(self, times: Times, t: int) -> None:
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
        """Likelier kernels get lower numbers: their time over the leader's, at the nearest count."""
        if not self.knows(solution):
            return 0.0
        t = self._nearest(solution)
        leader_ms = self._leader.get(t) or self._leader.get(self._t, 1.0) * t / self._t
        return self._times[solution][t] / leader_ms

    def least_ms(self, solution: int, family: str | None) -> float:
        """The time that it would be a surprise for a kernel to beat."""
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
