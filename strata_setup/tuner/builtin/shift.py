"""One worker's life, as the caller's process sees it: what it reports, and how it ends."""

import math
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, NamedTuple

import strata_setup
from strata_setup.catalog.table import Case, Measurement
from strata_setup.errors import BadInput, SetupError
from strata_setup.host.process import Child, ChildTimeout
from strata_setup.tuner.builtin.protocol import Order, parse
from strata_setup.tuner.job import Job

TIMEOUT_VARIABLE = "STRATA_SETUP_KERNEL_TIMEOUT"
KERNEL_SECONDS = 20.0  # a candidate may take this much longer than expected
LIBRARY_PATIENCE = 15  # times as long for all else: a library's first product loads its kernel files
CHECK_THE_ENGINE = "check that the engine runs on this card with this ROCm"


class Widening(NamedTuple):
    case: Case


class Death(NamedTuple):
    solution: int | None  # None: no candidate was running
    how: str


def shift(
    order: Order, deadline: Callable[[], float]
) -> Generator[Measurement | Widening | Death, None, None]:
    """A death comes last, and after the process is gone. At the deadline, the worker is ended in silence."""
    argv = [sys.executable, "-m", f"{__package__}.worker"]
    home = Path(strata_setup.__file__).absolute().parents[1]
    env = {**order.job.env, "OPENBLAS_NUM_THREADS": "1"}  # the worker has threads of its own
    with tempfile.TemporaryFile() as stdin:
        pickle.dump(order._replace(job=order.job._replace(env={})), stdin)
        stdin.seek(0)
        with Child(argv, env, cwd=str(home), stdin=stdin) as child:
            death = yield from _follow(child, order.job, deadline)
    if death:
        yield death


def _follow(
    child: Child, job: Job, deadline: Callable[[], float]
) -> Generator[Measurement | Widening, None, Death | None]:
    patience = _kernel_seconds(job)
    started = False
    solution: int | None = None
    allowance = max(patience, KERNEL_SECONDS) * LIBRARY_PATIENCE
    while True:
        message = _hear(child, min(allowance, deadline() - time.monotonic()))
        match message:
            case str() if time.monotonic() >= deadline():
                return None
            case str(how) if not started:
                raise SetupError(f"the built-in tuner {how} while it started {job.library}", CHECK_THE_ENGINE)
            case str(how):
                return Death(solution, how)
            case ["running", int(solution), expected]:
                allowance = expected + patience
                continue
            case ["target", arch, version]:
                job.confirm(arch, version)
                started = True
            case ["measured", case, *fields]:
                yield Measurement(Case(*case), *fields)
            case ["widening", *case]:
                yield Widening(Case(*case))
            case ["fatal", problem, fix]:
                raise SetupError(problem, fix)
            case ["done"]:
                return None
        solution, allowance = None, patience * LIBRARY_PATIENCE


def _hear(child: Child, seconds: float) -> list[Any] | str:
    """The worker's next message, or how it died."""
    try:
        for line in child.lines(seconds):
            if message := parse(line):
                return message
        return f"crashed (it {child.failure() or 'exited with status 0'})"
    except ChildTimeout:
        return f"hung for {seconds:.0f} s"


def _kernel_seconds(job: Job) -> float:
    text = job.env.get(TIMEOUT_VARIABLE, "").strip()
    try:
        seconds = float(text or KERNEL_SECONDS)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise BadInput(f"{TIMEOUT_VARIABLE} is {text!r}, expected a positive number of seconds")
    return seconds
