"""Find the fastest correct kernel of a case: time them first, and check only the leader."""

import math
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from strata_setup.catalog.table import Case, Measurement
from strata_setup.tuner.builtin.gates import DeviceReader, Gates
from strata_setup.tuner.builtin.hip import GemmKernel, HipDevice, LaunchRefused
from strata_setup.tuner.builtin.hipblaslt import HipblasLt
from strata_setup.tuner.builtin.history import TimeHistory
from strata_setup.tuner.builtin.operands import OperandBuffer, Operands, Unmeasurable
from strata_setup.tuner.builtin.prefilter import Prefilter, SearchLimits
from strata_setup.tuner.builtin.protocol import Assignment, MessageSender
from strata_setup.tuner.builtin.ranking import (
    QUICK,
    THOROUGH,
    PairedSamples,
    SamplingEffort,
    compare,
    demote,
    pick_fastest,
)
from strata_setup.tuner.builtin.rocblas import Rocblas
from strata_setup.tuner.builtin.timing import CandidatePool, KernelTimer, TimedKernel

_WORTH_A_CHANGE = 1.003  # the gain over a case's present solution for which another takes its place
_LIKELIEST = 6
_FIRST_PASS_PATIENCE = 2  # if a wide search follows. See `SearchLimits`


class CaseSearch:
    """Measures case after case, and lets each profit from the times of the earlier ones."""

    def __init__(
        self,
        assignment: Assignment,
        sender: MessageSender,
        device: HipDevice,
        rocblas: Rocblas,
        library: Rocblas | HipblasLt,
    ) -> None:
        self._job, self._banned = assignment.job, assignment.banned
        self._sender, self._device, self._rocblas, self._library = sender, device, rocblas, library
        self._buffer = OperandBuffer(device)
        self._reader = DeviceReader(device)
        self._timer = KernelTimer(device)
        self._rows = {row.case: row.solution for row in assignment.job.verify}
        self._in_use = {row.case: row.solution for row in assignment.job.in_use}
        self._history = TimeHistory()

    def measure(self, case: Case) -> Measurement:
        """Return the first pass's result: of the library's likeliest candidates, or of the row to verify."""
        try:
            return self._measure(case)
        except Unmeasurable as cause:
            return Measurement(case, "skipped", note=str(cause))
        except LaunchRefused as refusal:
            return Measurement(case, "skipped", note=f"the default kernel {refusal}")

    def widen(self, present: Measurement, limits: SearchLimits, effort: SamplingEffort) -> Measurement | None:
        """Return a better result among all candidates, if any."""
        try:
            return self._widen(present, limits, effort)
        except (Unmeasurable, LaunchRefused):
            return None

    def _measure(self, case: Case) -> Measurement:
        operands, pool, gates = self._set_up(case)
        self._enter(pool, case, self._first_entries(operands))
        # The forecast may leave out any kernel that has a tile, so the library's own choice goes first.
        likeliest = list(pool.candidates.values())[:_LIKELIEST]
        seeds = [candidate.solution for candidate in likeliest if candidate.kernel.tile()]
        if (in_use := self._in_use.get(case)) is not None:
            seeds.append(in_use)
        limits = SearchLimits(_FIRST_PASS_PATIENCE if self._job.budget else math.inf, seeds)
        prefilter = Prefilter(pool, self._history, limits)
        for leader in _find_leaders(pool, prefilter, QUICK):
            if result := self._confirm(case, pool, gates, leader, QUICK):
                return result
        pool.warm()
        note = pool.note() or "the library offers no solution"
        return Measurement(case, "none", default_ms=pool.default_ms, note=note)

    def _widen(
        self, present: Measurement, limits: SearchLimits, effort: SamplingEffort
    ) -> Measurement | None:
        case = present.case
        operands, pool, gates = self._set_up(case)
        kernels = self._library.all_candidates(operands)
        if present.solution is not None and present.solution not in kernels:
            return None  # nothing could be shown to be better
        self._enter(pool, case, kernels)
        for leader in _find_leaders(pool, Prefilter(pool, self._history, limits), effort):
            incumbent = None if present.solution is None else pool.candidates.get(present.solution)
            if leader is incumbent or (incumbent and not _beats_incumbent(pool, leader, incumbent)):
                if present.verdict == "won" or not effort.load_ms:
                    return None
                # The present solution lost on a card that was not under load.
                result = self._confirm(case, pool, gates, incumbent or leader, effort)
                return result if result and result.verdict == "won" else None
            if result := self._confirm(case, pool, gates, leader, effort):
                stays_default = result.solution is None and present.solution is None
                return None if stays_default else result
        if present.solution in self._banned:
            return Measurement(case, "none", default_ms=present.default_ms, note=pool.note())
        return None

    def _set_up(self, case: Case) -> tuple[Operands, CandidatePool, Gates]:
        self._sender.announce(None)
        operands = self._buffer.lay_out(case)
        default = self._rocblas.default(operands)
        gates = Gates(self._device, self._reader, operands, default)
        return operands, CandidatePool(operands, default, self._timer, self._sender), gates

    def _first_entries(self, operands: Operands) -> Mapping[int, GemmKernel | str]:
        """Return each solution to try with its kernel, or with why it has none."""
        if (to_verify := self._rows.get(operands.case)) is not None:
            return {to_verify: self._look_up(operands, to_verify)}
        entries, incumbent = self._library.candidates(operands), self._in_use.get(operands.case)
        if incumbent is None or incumbent in entries:
            return entries
        found = self._look_up(operands, incumbent)
        self._sender.announce(None)
        return entries if isinstance(found, str) else {**entries, incumbent: found}

    def _look_up(self, operands: Operands, solution: int) -> GemmKernel | str:
        if solution in self._banned:
            return self._banned[solution]
        self._sender.announce(solution)
        found = self._library.by_id(operands, solution)
        self._device.wait()  # the look-up may launch it, and a fault would be its own
        return found

    def _enter(self, pool: CandidatePool, case: Case, entries: Mapping[int, GemmKernel | str]) -> None:
        for solution, entry in entries.items():
            kernel = self._banned.get(solution, entry)
            if isinstance(kernel, str):
                pool.disqualify(solution, kernel)
            else:
                pool.candidates[solution] = TimedKernel(
                    solution, kernel, case.t, self._job.bonus(case, solution)
                )

    def _confirm(
        self, case: Case, pool: CandidatePool, gates: Gates, leader: TimedKernel, effort: SamplingEffort
    ) -> Measurement | None:
        """Return the leader's result against the default. None if it is faulty, or slower than it seemed."""
        with pool.blame(leader):
            samples = compare(pool, leader, pool.default, effort)  # now, while the clocks are still warm
        if leader.solution not in pool.candidates or demote(pool, leader, samples):
            return None
        with pool.blame(leader):
            if fault := gates.check(leader.kernel):
                pool.disqualify(leader.solution, fault.text)
                if fault.refused_t:
                    pool.refused_counts.add(fault.refused_t)
                return None
            won = self._wins(samples, leader.bonus)
            result = Measurement(
                case, "won" if won else "lost", None, samples.rival_ms, samples.ms, note=pool.note()
            )
            if won or self._job.verify or not self._job.library.default_rows:
                return replace(result, solution=leader.solution, kernel=leader.kernel.name())
            return result
        return None

    def _wins(self, samples: PairedSamples, bonus: float) -> bool:
        gain = bonus * samples.rival_ms / samples.ms
        if self._job.verify:
            return gain > 1
        if self._job.library.default_rows and gain < self._job.min_gain:
            return False
        return samples.is_clear(bonus)


def _find_leaders(pool: CandidatePool, prefilter: Prefilter, effort: SamplingEffort) -> Iterator[TimedKernel]:
    """Yield the fastest candidate, and the next whenever that one was disqualified or demoted."""
    while pool.candidates:
        pool.warm()
        pool.drop_refusing()
        prefilter.run()
        if not pool.ranked():
            return
        if leader := pick_fastest(pool, effort):
            yield leader


def _beats_incumbent(pool: CandidatePool, leader: TimedKernel, incumbent: TimedKernel) -> bool:
    with pool.blame(leader):
        samples = compare(pool, leader, incumbent.launch, THOROUGH)
        return samples.rival_ms / incumbent.bonus > _WORTH_A_CHANGE * samples.ms / leader.bonus
    return False
