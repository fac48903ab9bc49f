"""The child process: it reads an `Order` from stdin, loads the vendor's libraries and measures."""

import ctypes
import pickle
import sys
import time

from msgspec.structs import astuple

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.table import Case, Measurement
from strata_setup.errors import SetupError
from strata_setup.tuner.builtin import schedule
from strata_setup.tuner.builtin.hip import Gpu
from strata_setup.tuner.builtin.hipblaslt import HipblasLt
from strata_setup.tuner.builtin.native import CallFailed, load
from strata_setup.tuner.builtin.protocol import Order, Reporter
from strata_setup.tuner.builtin.rocblas import Rocblas
from strata_setup.tuner.builtin.search import Search
from strata_setup.tuner.job import Job

# The end of the budget is kept for the final and the gates of the case at hand.
_CLOSING_SHARE, _CLOSING_SECONDS = 0.1, 5.0


def main() -> None:
    _crash_quietly()
    order: Order = pickle.load(sys.stdin.buffer)
    reporter = Reporter()
    try:
        gpu, rocblas, library = _open(order.job)
    except (SetupError, CallFailed) as error:
        reporter.send("fatal", str(error), getattr(error, "fix", None))
        return
    reporter.send("target", gpu.arch, library.version)
    if (gpu.arch, library.version) != (order.job.arch, order.job.version):
        return  # the supervisor tells the user
    try:
        search = Search(order, reporter, gpu, rocblas, library)
        results = {result.case: result for result in order.job.known}
        for case in order.job.cases:
            results[case] = search.measure(case)
            reporter.send("measured", *astuple(results[case]))
        _widen(search, order, results, reporter)
        reporter.send("done")
    except CallFailed as error:  # after a kernel's fault the device is of no more use to this process
        sys.exit(str(error))


def _widen(search: Search, order: Order, results: dict[Case, Measurement], reporter: Reporter) -> None:
    budget = order.job.budget
    deadline = time.monotonic() + budget if order.deadline is None else order.deadline
    closing = deadline - min(_CLOSING_SHARE * budget, _CLOSING_SECONDS)
    for case in schedule.by_worth(results.values()):
        if time.monotonic() >= closing:
            return
        if case in order.widened:
            continue
        reporter.send("widening", *case)
        if better := search.widen(results[case], schedule.seeds(case, results.values()), closing):
            results[case] = better
            reporter.send("measured", *astuple(better))


def _open(job: Job) -> tuple[Gpu, Rocblas, Rocblas | HipblasLt]:
    """The card comes first: without one, the BLAS libraries end the process."""
    gpu = Gpu(load("amdhip64", job.libraries))
    # Before rocBLAS, which links to hipBLASLt and would otherwise choose the copy.
    hipblaslt = HipblasLt(load("hipblaslt", job.libraries)) if job.library == HIPBLASLT else None
    rocblas = Rocblas(load("rocblas", job.libraries), gpu)
    return gpu, rocblas, hipblaslt or rocblas


def _crash_quietly() -> None:
    """A crash is an expected outcome: it should leave no core file and wait on no dialog box."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetErrorMode(0x8003)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


if __name__ == "__main__":
    main()
