"""Runs the worker, and starts another when a kernel crashes or hangs it."""

import math
import pickle
import sys
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import strata_setup
from strata_setup.errors import BadInput, SetupError
from strata_setup.host.child import Child, ChildTimeout
from strata_setup.tuner.builtin.protocol import Order, parse
from strata_setup.tuner.job import Job, Measurement

TIMEOUT_VARIABLE = "STRATA_SETUP_KERNEL_TIMEOUT"
KERNEL_SECONDS = 20.0  # a candidate may take this much longer than expected
LIBRARY_PATIENCE = 15  # times as long for all else: a library's first product loads its kernel files
MAX_DEATHS = 16  # of workers in one case
MAX_ABANDONED = 3  # cases in a row
MAX_LINES = 100_000  # from one worker: well under what `Child` takes for a flood


class _Death(NamedTuple):
    solution: int | None  # None: no candidate was running
    how: str


def measure(job: Job) -> Iterator[Measurement]:
    """A `Tuner`. Each restart bans a solution or gives up a case, so the run always ends."""
    cases = list(job.cases)
    banned: dict[int, str] = {}
    deaths = abandoned = 0
    while cases:
        for event in _shift(job, Order(job._replace(cases=tuple(cases), env={}), banned, MAX_LINES)):
            if isinstance(event, Measurement):
                result, abandoned = event, 0
            elif event.solution is not None and (deaths := deaths + 1) < MAX_DEATHS:
                banned[event.solution] = event.how
                continue
            else:
                culprit = "the library" if event.solution is None else f"{deaths} candidates failed; the last"
                result = Measurement(cases[0], "skipped", note=f"{culprit} {event.how}")
                if (abandoned := abandoned + 1) == MAX_ABANDONED:
                    raise SetupError(
                        f"the built-in tuner gave up after {abandoned} cases in a row: {result.note}",
                        "check that the engine runs on this card with this ROCm",
                    )
            del cases[0]
            deaths = 0
            if job.verify:  # each row gets its own hearing
                banned.clear()
            yield result


def _shift(job: Job, order: Order) -> Iterator[Measurement | _Death]:
    """One worker's measurements. Its death, if it dies, comes last and after the process is gone."""
    argv = [sys.executable, "-m", f"{__package__}.worker"]
    home = Path(strata_setup.__file__).absolute().parents[1]
    env = {**job.env, "OPENBLAS_NUM_THREADS": "1"}  # the worker has threads of its own
    with tempfile.TemporaryFile() as stdin:
        pickle.dump(order, stdin)
        stdin.seek(0)
        with Child(argv, env, cwd=str(home), stdin=stdin) as child:
            death = yield from _follow(child, order.job, _kernel_seconds(job))
    if death:
        yield death


def _follow(child: Child, job: Job, patience: float) -> Generator[Measurement, None, _Death | None]:
    message = _hear(child, max(patience, KERNEL_SECONDS) * LIBRARY_PATIENCE)
    if isinstance(message, str):
        raise SetupError(
            f"the built-in tuner {message} while it started {job.library}",
            "check that the engine runs on this card with this ROCm",
        )
    job.confirm(*message[1:])
    for case in job.cases:
        solution, expected = None, 0.0
        while True:
            match _hear(child, expected + patience * (LIBRARY_PATIENCE if solution is None else 1)):
                case str(how):
                    return _Death(solution, how)
                case ["resting"]:
                    return None
                case ["running", *step]:
                    solution, expected = step
                case ["measured", *fields]:
                    yield Measurement(case, *fields)
                    break
    return None


def _hear(child: Child, seconds: float) -> list[Any] | str:
    """The worker's next message, or how it died."""
    last_words = ""
    try:
        for line in child.lines(seconds):
            match parse(line):
                case None:
                    last_words = f" ({line.strip()[:200]})"
                case ["fatal", problem, fix]:
                    raise SetupError(problem, fix)
                case list(message):
                    return message
    except ChildTimeout:
        return f"hung for {seconds:.0f} s"
    return f"crashed{last_words}"


def _kernel_seconds(job: Job) -> float:
    text = job.env.get(TIMEOUT_VARIABLE, "").strip()
    try:
        seconds = float(text or KERNEL_SECONDS)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise BadInput(f"{TIMEOUT_VARIABLE} is {text!r}, expected a positive number of seconds")
    return seconds
