"""Run the worker, keep the budget, and start another worker when a kernel crashes or hangs it."""

import math
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import strata_setup
from strata_setup.catalog.table import Case, Measurement
from strata_setup.errors import BadInput, SetupError
from strata_setup.host.process import Child, ChildTimeout
from strata_setup.tuner.builtin.protocol import Assignment, parse
from strata_setup.tuner.job import Job

MAX_FAILURES = 16  # of workers in one case
MAX_ABANDONED = 3  # cases in a row
TIMEOUT_VARIABLE = "STRATA_SETUP_KERNEL_TIMEOUT"
KERNEL_SECONDS = 20.0  # a candidate may take this much longer than expected
LIBRARY_TIMEOUT_FACTOR = 15  # times as long for all else: a library's first product loads its kernel files
CHECK_THE_ENGINE = "check that the engine runs on this card with this ROCm"


class WideSearchStarted(NamedTuple):
    case: Case


class WorkerFailure(NamedTuple):
    solution: int | None  # None: no candidate was running
    how: str


def measure(job: Job) -> Iterator[Measurement]:
    """Yield a job's measurements, as a `Tuner` does.

    Each restart of the worker bans a solution or gives up a case, so the run always ends.
    """
    progress = _Progress(job._replace(budget=0) if job.verify else job)
    while progress.needs_worker():
        with closing(_run_worker(progress.assign(), lambda: progress.deadline)) as events:
            for event in events:
                if isinstance(event, WideSearchStarted):
                    progress.start_widening(event.case)
                elif isinstance(event, Measurement):
                    yield progress.record_result(event)
                elif skipped := progress.record_failure(event):
                    yield skipped


class _Progress:
    """Holds the state of a run, which outlasts each worker."""

    def __init__(self, job: Job) -> None:
        self._job = job
        # The cases that are left. Those that do not reach the table on this engine come last.
        self._first_pass = sorted(job.cases, key=lambda case: job.calls.get(case) == 0)
        self._results = {result.case: result for result in job.known}
        self._banned: dict[int, str] = {}
        self._widening: Case | None = None
        self._widened: set[Case] = set()
        self._failures = 0  # in the case at hand
        self._abandoned = 0  # cases in a row
        self._has_work = bool(job.cases or job.known)
        self.deadline = math.inf if job.cases else time.monotonic() + job.budget

    def needs_worker(self) -> bool:
        return self._has_work and time.monotonic() < self.deadline

    def assign(self) -> Assignment:
        self._has_work = False  # unless this worker fails
        job = self._job._replace(cases=tuple(self._first_pass), known=tuple(self._results.values()))
        return Assignment(job, self._banned, self._widened, None if self._first_pass else self.deadline)

    def record_result(self, result: Measurement) -> Measurement:
        self._abandoned = 0
        return self._keep(result)

    def start_widening(self, case: Case) -> None:
        if self._widening and self._widening != case:
            self._widened.add(self._widening)
            self._failures = self._abandoned = 0
        self._widening = case

    def record_failure(self, failure: WorkerFailure) -> Measurement | None:
        """Ban the culprit, or give up the case at hand. In the first pass, that is the case's result."""
        self._has_work = True
        self._failures += 1
        if failure.solution is not None:
            self._banned[failure.solution] = failure.how
            if self._failures < MAX_FAILURES:
                return None
        culprit = (
            "the library" if failure.solution is None else f"{self._failures} candidates failed; the last"
        )
        note = f"{culprit} {failure.how}"
        self._failures = 0
        self._abandoned += 1
        if not self._first_pass:
            self._give_up_widening()
            return None
        if self._abandoned == MAX_ABANDONED:
            message = f"the built-in tuner gave up after {MAX_ABANDONED} cases in a row: {note}"
            raise SetupError(message, CHECK_THE_ENGINE)
        return self._keep(Measurement(self._first_pass[0], "skipped", note=note))

    def _give_up_widening(self) -> None:
        """Stop widening a case. It keeps the result that it has, so there is no error to raise."""
        if self._widening:
            self._widened.add(self._widening)
        self._widening = None
        self._has_work = self._abandoned < MAX_ABANDONED

    def _keep(self, result: Measurement) -> Measurement:
        self._results[result.case] = result
        if self._first_pass:
            del self._first_pass[0]
            self._failures = 0
            if not self._first_pass:
                self.deadline = time.monotonic() + self._job.budget
        if self._job.verify:  # each row is judged by itself
            self._banned.clear()
        return result


def _run_worker(
    assignment: Assignment, deadline: Callable[[], float]
) -> Generator[Measurement | WideSearchStarted | WorkerFailure, None, None]:
    """Run one worker, and yield what it reports.

    A failure comes last, after the process is gone. At the deadline, the worker is ended without one.
    """
    argv = [sys.executable, "-m", f"{__package__}.worker"]
    home = Path(strata_setup.__file__).absolute().parents[1]
    env = {**assignment.job.env, "OPENBLAS_NUM_THREADS": "1"}  # the worker has threads of its own
    with tempfile.TemporaryFile() as stdin:
        pickle.dump(assignment._replace(job=assignment.job._replace(env={})), stdin)
        stdin.seek(0)
        with Child(argv, env, cwd=str(home), stdin=stdin) as child:
            failure = yield from _follow(child, assignment.job, deadline)
    if failure:
        yield failure


def _follow(
    child: Child, job: Job, deadline: Callable[[], float]
) -> Generator[Measurement | WideSearchStarted, None, WorkerFailure | None]:
    timeout = _kernel_seconds(job)
    started = False
    solution: int | None = None
    allowance = max(timeout, KERNEL_SECONDS) * LIBRARY_TIMEOUT_FACTOR
    while True:
        message = _receive(child, min(allowance, deadline() - time.monotonic()))
        match message:
            case str() if time.monotonic() >= deadline():
                return None
            case str(how) if not started:
                raise SetupError(f"the built-in tuner {how} while it started {job.library}", CHECK_THE_ENGINE)
            case str(how):
                return WorkerFailure(solution, how)
            case ["running", int(solution), expected]:
                allowance = expected + timeout
                continue
            case ["target", arch, version]:
                job.confirm(arch, version)
                started = True
            case ["measured", case, *fields]:
                yield Measurement(Case(*case), *fields)
            case ["widening", *case]:
                yield WideSearchStarted(Case(*case))
            case ["fatal", cause, fix]:
                raise SetupError(cause, fix)
            case ["done"]:
                return None
        solution, allowance = None, timeout * LIBRARY_TIMEOUT_FACTOR


def _receive(child: Child, seconds: float) -> list[Any] | str:
    """Return the worker's next message, or a text that says how it failed."""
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
