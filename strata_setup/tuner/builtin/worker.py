"""The child process reads an `Assignment` from stdin, loads the vendor's libraries and measures."""

import ctypes
import pickle
import sys
import time

from msgspec.structs import astuple

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.table import Case, Measurement
from strata_setup.errors import SetupError
from strata_setup.tuner.builtin.hip import CallFailed, HipDevice, load
from strata_setup.tuner.builtin.hipblaslt import HipblasLt
from strata_setup.tuner.builtin.protocol import Assignment, MessageSender
from strata_setup.tuner.builtin.rocblas import Rocblas
from strata_setup.tuner.builtin.schedule import plan_wide_search
from strata_setup.tuner.builtin.search import CaseSearch
from strata_setup.tuner.job import Job

# The end of the budget is kept for the last samples and the gates of the case at hand.
_RESERVED_SHARE, _RESERVED_SECONDS = 0.1, 5.0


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
    plan = plan_wide_search(results.values(), assignment.job.calls)
    waiting = [step for step in plan if step.case not in assignment.widened]
    while waiting and (now := time.monotonic()) < stop_at:
        # What a case leaves of its part of the time goes to those after it.
        seconds = (stop_at - now) * waiting[0].share / sum(step.share for step in waiting)
        step = waiting.pop(0)
        sender.send("widening", *step.case)
        limits = step.choose_limits(results.values(), stop_at=now + seconds)
        if better := search.widen(results[step.case], limits, step.effort):
            results[step.case] = better
            sender.send("measured", *astuple(better))


def _open(job: Job) -> tuple[HipDevice, Rocblas, Rocblas | HipblasLt]:
    """Open the card, rocBLAS and the library to tune.

    The card comes first: without one, the BLAS libraries end the process.
    """
    device = HipDevice(load("amdhip64", job.libraries))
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


if __name__ == "__main__":
    main()
