"""Finds the fastest correct kernel of a case: time them all first, and check only the leader."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from strata_setup.catalog.table import Case, Measurement, Shape
from strata_setup.tuner.builtin import race
from strata_setup.tuner.builtin.forecast import Times
from strata_setup.tuner.builtin.gates import Gates
from strata_setup.tuner.builtin.hip import Gpu
from strata_setup.tuner.builtin.hipblaslt import HipblasLt
from strata_setup.tuner.builtin.native import Kernel, Refused
from strata_setup.tuner.builtin.problem import Arena, Problem, Unmeasurable
from strata_setup.tuner.builtin.protocol import Order, Reporter
from strata_setup.tuner.builtin.race import QUICK, THOROUGH, Duel, Effort
from strata_setup.tuner.builtin.reference import Reader
from strata_setup.tuner.builtin.rocblas import Rocblas
from strata_setup.tuner.builtin.screen import Screen
from strata_setup.tuner.builtin.timing import Stopwatch
from strata_setup.tuner.builtin.track import Runner, Track

_WORTH_A_CHANGE = 1.003  # the gain over a case's present solution for which another takes its place


class Search:
    def __init__(
        self, order: Order, reporter: Reporter, gpu: Gpu, rocblas: Rocblas, library: Rocblas | HipblasLt
    ) -> None:
        self._job, self._banned = order.job, order.banned
        self._reporter, self._gpu, self._rocblas, self._library = reporter, gpu, rocblas, library
        self._arena, self._reader, self._stopwatch = Arena(gpu), Reader(gpu), Stopwatch(gpu)
        self._rows = {row.case: row.solution for row in order.job.verify}
        self._in_use = {row.case: row.solution for row in order.job.in_use}
        self._times: dict[Shape, Times] = defaultdict(dict)

    def measure(self, case: Case) -> Measurement:
        """The first pass: the library's likeliest candidates, or the row that is to be verified."""
        try:
            return self._measure(case)
        except Unmeasurable as cause:
            return Measurement(case, "skipped", note=str(cause))
        except Refused as refusal:
            return Measurement(case, "skipped", note=f"the default kernel {refusal}")

    def widen(self, present: Measurement, seeds: Sequence[int], closing: float) -> Measurement | None:
        """Something better among all candidates, if there is. `seeds` and `closing` are as for `Screen`."""
        try:
            return self._widen(present, seeds, closing)
        except (Unmeasurable, Refused):
            return None

    def _measure(self, case: Case) -> Measurement:
        problem, track, gates = self._set_up(case)
        self._enter(track, case, self._first_entries(problem))
        screen = Screen(track, self._times[case.shape], seeds=(), closing=math.inf)
        for leader in _leaders(track, screen, QUICK):
            if result := self._confirm(case, track, gates, leader, QUICK):
                return result
        track.warm()
        note = track.note() or "the library offers no solution"
        return Measurement(case, "none", default_ms=track.default_ms, note=note)

    def _widen(self, present: Measurement, seeds: Sequence[int], closing: float) -> Measurement | None:
        case = present.case
        problem, track, gates = self._set_up(case)
        kernels = self._library.all_candidates(problem)
        if present.solution is not None and present.solution not in kernels:
            return None  # nothing could be shown to be better
        self._enter(track, case, kernels)
        screen = Screen(track, self._times[case.shape], seeds, closing)
        for leader in _leaders(track, screen, THOROUGH):
            holder = None if present.solution is None else track.runners.get(present.solution)
            if leader is holder or (holder and not _overtakes(track, leader, holder)):
                return None
            if result := self._confirm(case, track, gates, leader, THOROUGH):
                stays_default = result.solution is None and present.solution is None
                return None if stays_default else result
        if present.solution in self._banned:
            return Measurement(case, "none", default_ms=present.default_ms, note=track.note())
        return None

    def _set_up(self, case: Case) -> tuple[Problem, Track, Gates]:
        self._reporter.running(None)
        problem = self._arena.pose(case)
        default = self._rocblas.default(problem)
        gates = Gates(self._gpu, self._reader, problem, default)
        return problem, Track(problem, default, self._stopwatch, self._reporter), gates

    def _first_entries(self, problem: Problem) -> Mapping[int, Kernel | str]:
        """Each solution to try: its kernel, or why it has none."""
        if (to_verify := self._rows.get(problem.case)) is not None:
            return {to_verify: self._look_up(problem, to_verify)}
        entries, holder = self._library.candidates(problem), self._in_use.get(problem.case)
        if holder is None or holder in entries:
            return entries
        found = self._look_up(problem, holder)
        self._reporter.running(None)
        return entries if isinstance(found, str) else {**entries, holder: found}

    def _look_up(self, problem: Problem, solution: int) -> Kernel | str:
        if solution in self._banned:
            return self._banned[solution]
        self._reporter.running(solution)
        found = self._library.by_id(problem, solution)
        self._gpu.wait()  # the look-up may launch it, and a fault would be its own
        return found

    def _enter(self, track: Track, case: Case, entries: Mapping[int, Kernel | str]) -> None:
        for solution, entry in entries.items():
            kernel = self._banned.get(solution, entry)
            if isinstance(kernel, str):
                track.disqualify(solution, kernel)
            else:
                track.runners[solution] = Runner(solution, kernel, case.t, self._job.bonus(case, solution))

    def _confirm(
        self, case: Case, track: Track, gates: Gates, leader: Runner, effort: Effort
    ) -> Measurement | None:
        """The leader's result against the default. None if it is faulty, or slower than it seemed."""
        with track.watching(leader):
            duel = race.duel(track, leader, track.default, effort)  # now, while the clocks are still warm
            if race.demote(track, leader, duel):
                return None
            if fault := gates.fault(leader.kernel):
                track.disqualify(leader.solution, fault.text)
                if fault.refused_t:
                    track.hurdles.add(fault.refused_t)
                return None
            won = self._wins(duel, leader.bonus)
            result = Measurement(
                case, "won" if won else "lost", None, duel.rival_ms, duel.ms, note=track.note()
            )
            if won or self._job.verify or not self._job.library.default_rows:
                return replace(result, solution=leader.solution, kernel=leader.kernel.name())
            return result
        return None

    def _wins(self, duel: Duel, bonus: float) -> bool:
        gain = bonus * duel.rival_ms / duel.ms
        if self._job.verify:
            return gain > 1
        if self._job.library.default_rows and gain < self._job.min_gain:
            return False
        return duel.is_clear(bonus)


def _leaders(track: Track, screen: Screen, effort: Effort) -> Iterator[Runner]:
    """The fastest runner. Once that is disqualified or demoted, the next."""
    while track.runners:
        track.warm()
        screen.run()
        if not track.timed():
            return
        if track.weed():
            continue
        if leader := race.leader(track, effort):
            yield leader


def _overtakes(track: Track, leader: Runner, holder: Runner) -> bool:
    with track.watching(leader):
        duel = race.duel(track, leader, holder.launch, THOROUGH)
        return duel.rival_ms / holder.bonus > _WORTH_A_CHANGE * duel.ms / leader.bonus
    return False
