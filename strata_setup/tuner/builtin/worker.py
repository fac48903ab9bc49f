"""The child process reads an `Assignment` from stdin, loads the vendor's libraries and measures."""

import ctypes
import math
import pickle
import sys
import time
from collections.abc import Iterable

from msgspec.structs import astuple

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.table import Case, Measurement, Shape
from strata_setup.errors import SetupError
from strata_setup.tuner.builtin.hip import CallFailed, Device, load
from strata_setup.tuner.builtin.hipblaslt import HipblasLt
from strata_setup.tuner.builtin.protocol import Assignment, MessageSender
from strata_setup.tuner.builtin.rocblas import Rocblas
from strata_setup.tuner.builtin.search import CaseSearch
from strata_setup.tuner.job import Job

# The end of the budget is kept for the last samples and the gates of the case at hand.
_RESERVED_SHARE, _RESERVED_SECONDS = 0.1, 5.0
_NEIGHBOURS = 6  # whose solutions a case tries before any other


def main() -> None:
    _crash_quietly()
    assignment: Assignment = pickle.load(sys.stdin.buffer)
    sender = MessageSender()
    try:
        device, rocblas, library = _open(assignment.job)
    except (SetupError, CallFailed) as error:
        sender.send("fatal", str(error), getattr(error, "fix", None))
        return
    sender.send("target", device.arch, library.version)
    if (device.arch, library.version) != (assignment.job.arch, assignment.job.version):
        return  # the supervisor tells the user
    try:
        search = CaseSearch(assignment, sender, device, rocblas, library)
        results = {result.case: result for result in assignment.job.known}
        for case in assignment.job.cases:
            results[case] = search.measure(case)
            sender.send("measured", *astuple(results[case]))
        _widen(search, assignment, results, sender)
        sender.send("done")
    except CallFailed as error:  # after a kernel's fault the device is of no more use to this process
        sys.exit(str(error))


def _widen(
    search: CaseSearch, assignment: Assignment, results: dict[Case, Measurement], sender: MessageSender
) -> None:
    budget = assignment.job.budget
    deadline = time.monotonic() + budget if assignment.deadline is None else assignment.deadline
    stop_at = deadline - min(_RESERVED_SHARE * budget, _RESERVED_SECONDS)
    for case in order_by_cost(results.values()):
        if time.monotonic() >= stop_at:
            return
        if case in assignment.widened:
            continue
        sender.send("widening", *case)
        if better := search.widen(results[case], find_seeds(case, results.values()), stop_at):
            results[case] = better
            sender.send("measured", *astuple(better))


def _open(job: Job) -> tuple[Device, Rocblas, Rocblas | HipblasLt]:
    """Open the card, rocBLAS and the library to tune.

    The card comes first: without one, the BLAS libraries end the process.
    """
    device = Device(load("amdhip64", job.libraries))
    # Before rocBLAS, which links to hipBLASLt and would otherwise choose the copy.
    hipblaslt = HipblasLt(load("hipblaslt", job.libraries)) if job.library == HIPBLASLT else None
    rocblas = Rocblas(load("rocblas", job.libraries), device)
    return device, rocblas, hipblaslt or rocblas


def _crash_quietly() -> None:
    """Make a crash, which is an expected outcome, leave no core file and wait on no dialog box."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(0x8003)
    else:
        import resource  # Windows has no such module

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def order_by_cost(results: Iterable[Measurement]) -> list[Case]:
    """Return the cases to widen: first the shape that takes most time for each token, at its largest count.

    A long prompt runs at the largest token count, and that case's times help to filter the shorter ones.
    """
    measured = [result for result in results if result.verdict != "skipped"]
    measured.sort(key=lambda result: -result.case.t)
    ms_per_token: dict[Shape, float] = {}
    for result in measured:
        ms = result.best_ms if result.verdict == "won" else result.default_ms
        ms_per_token.setdefault(result.case.shape, (ms or 0) / result.case.t)
    cases = [result.case for result in measured]
    return sorted(cases, key=lambda case: (-ms_per_token[case.shape], case.shape))


def find_seeds(case: Case, results: Iterable[Measurement]) -> list[int]:
    """Return the case's own solution, and those of the cases most like it."""
    alike = [result for result in results if result.case.dtype == case.dtype]
    alike.sort(key=lambda result: (result.case != case, _distance(case, result.case)))
    solutions = dict.fromkeys(result.solution for result in alike)
    return [solution for solution in solutions if solution is not None][: 1 + _NEIGHBOURS]


def _distance(one: Case, other: Case) -> float:
    ratios = one.n / other.n, one.k / other.k, one.t / other.t
    return sum(abs(math.log(ratio)) for ratio in ratios)


if __name__ == "__main__":
    main()
