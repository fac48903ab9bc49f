"""Finds the fastest correct kernel of each case: time them all first, and check only the leader."""

from strata_setup.catalog.table import Case, Geometry
from strata_setup.tuner.builtin.gates import Gates
from strata_setup.tuner.builtin.hip import Gpu
from strata_setup.tuner.builtin.hipblaslt import HipblasLt
from strata_setup.tuner.builtin.native import Kernel, Refused
from strata_setup.tuner.builtin.problem import Arena, Problem, Unmeasurable
from strata_setup.tuner.builtin.protocol import Order, Reporter
from strata_setup.tuner.builtin.race import Race, Runner
from strata_setup.tuner.builtin.rocblas import Rocblas
from strata_setup.tuner.builtin.timing import Stopwatch
from strata_setup.tuner.job import Measurement

_ABOVE_NOISE = 1.01  # the default is often one of the candidates, and would beat itself half of the time


class Search:
    def __init__(
        self, order: Order, reporter: Reporter, gpu: Gpu, rocblas: Rocblas, library: Rocblas | HipblasLt
    ) -> None:
        job, self._banned = order.job, order.banned
        self._reporter, self._gpu, self._rocblas, self._library = reporter, gpu, rocblas, library
        self._arena, self._gates, self._stopwatch = Arena(gpu), Gates(gpu), Stopwatch(gpu)
        self._rows = {row.case: row.solution for row in job.verify}
        self._min_gain = 1.0 if job.verify else job.min_gain if job.library.default_rows else _ABOVE_NOISE
        self._earlier: dict[tuple[Geometry, int], tuple[int, float]] = {}  # a solution's last T and time

    def measure(self, case: Case) -> Measurement:
        try:
            problem = self._arena.pose(case)
            self._gates.make_reference(problem, self._rocblas.default(problem, problem.reference))
            return self._measure(problem)
        except Unmeasurable as cause:
            return Measurement(case, "skipped", note=str(cause))
        except Refused as refusal:
            return Measurement(case, "skipped", note=f"the default kernel {refusal}")

    def _measure(self, problem: Problem) -> Measurement:
        case = problem.case
        race = Race(problem, self._rocblas.default(problem, problem.output), self._stopwatch, self._reporter)
        for solution, kernel in self._entries(problem).items():
            if solution in self._banned:
                race.disqualify(solution, self._banned[solution])
            elif isinstance(kernel, str):
                race.disqualify(solution, kernel)
            else:
                race.runners.append(Runner(solution, kernel, case.t, self._floor(case, solution)))
        while leader := race.leader():
            with race.watching(leader):
                default_ms, best_ms = race.confirm(leader)  # now, while the clocks are still warm
                if fault := self._gates.check(problem, leader.kernel):
                    race.disqualify(leader.solution, fault)
                    continue
                self._earlier |= {(case.geometry, each.solution): (case.t, each.ms) for each in race.runners}
                won = default_ms > best_ms and default_ms >= self._min_gain * best_ms
                result = Measurement(
                    case, "won" if won else "lost", None, default_ms, best_ms, note=race.note()
                )
                if won or case in self._rows:
                    return result._replace(solution=leader.solution, kernel=leader.kernel.name())
                return result
        note = race.note() or "the library offers no solution"
        return Measurement(case, "none", default_ms=race.default_ms(), note=note)

    def _entries(self, problem: Problem) -> dict[int, Kernel | str]:
        """Each solution to try: its kernel, or why it has none."""
        if (solution := self._rows.get(problem.case)) is None:
            return {**self._library.candidates(problem)}
        if solution in self._banned:
            return {solution: self._banned[solution]}
        self._reporter.running(solution)
        found = self._library.by_id(problem, solution)
        self._gpu.wait()  # the look-up may launch it, and a fault would be its own
        return {solution: found}

    def _floor(self, case: Case, solution: int) -> float:
        """A token costs no less in a shorter product, so a longer one's time spares hopeless launches."""
        t, ms = self._earlier.get((case.geometry, solution), (0, 0.0))
        return ms * case.t / t if t >= case.t else 0.0
