"""The child process: it reads an `Order` from stdin, loads the vendor's libraries and measures."""

import ctypes
import pickle
import sys

from strata_setup.blas import HIPBLASLT
from strata_setup.errors import SetupError
from strata_setup.tuner.builtin.hip import Gpu
from strata_setup.tuner.builtin.hipblaslt import HipblasLt
from strata_setup.tuner.builtin.native import CallFailed, load
from strata_setup.tuner.builtin.protocol import Order, Reporter
from strata_setup.tuner.builtin.rocblas import Rocblas
from strata_setup.tuner.builtin.search import Search
from strata_setup.tuner.job import Job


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
        for case in order.job.cases:
            if reporter.lines > order.max_lines:
                reporter.send("resting")
                return
            reporter.send("measured", *search.measure(case)[1:])
    except CallFailed as error:  # after a kernel's fault the device is of no more use to this process
        sys.exit(str(error))


def _open(job: Job) -> tuple[Gpu, Rocblas, Rocblas | HipblasLt]:
    """The card comes first: without one, the BLAS libraries end the process."""
    gpu = Gpu(load("amdhip64", job.libraries))
    # Before rocBLAS, which links to hipBLASLt and would otherwise choose the copy.
    hipblaslt = HipblasLt(load("hipblaslt", job.libraries)) if job.library == HIPBLASLT else None
    rocblas = Rocblas(load("rocblas", job.libraries))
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
