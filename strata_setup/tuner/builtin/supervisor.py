"""Runs the worker, keeps the budget, and starts another worker when a kernel crashes or hangs it."""

import math
import time
from collections.abc import Iterator
from contextlib import closing

from strata_setup.catalog.table import Case, Measurement
from strata_setup.errors import SetupError
from strata_setup.tuner.builtin.protocol import Order
from strata_setup.tuner.builtin.shift import CHECK_THE_ENGINE, Death, Widening, shift
from strata_setup.tuner.job import Job

MAX_DEATHS = 16  # of workers in one case
MAX_ABANDONED = 3  # cases in a row


def measure(job: Job) -> Iterator[Measurement]:
    """A `Tuner`. Each restart bans a solution or gives up a case, so the run always ends."""
    run = _Run(job._replace(budget=0) if job.verify else job)
    while run.goes_on():
        with closing(shift(run.order(), lambda: run.deadline)) as events:
            for event in events:
                if isinstance(event, Widening):
                    run.turn_to(event.case)
                elif isinstance(event, Measurement):
                    yield run.take(event)
                elif skipped := run.mourn(event):
                    yield skipped


class _Run:
    """What outlasts a worker."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._first_pass = list(job.cases)  # those that are left
        self._results = {result.case: result for result in job.known}
        self._banned: dict[int, str] = {}
        self._widening: Case | None = None
        self._widened: set[Case] = set()
        self._deaths = 0  # in the case at hand
        self._abandoned = 0  # cases in a row
        self._needs_worker = bool(job.cases or job.known)
        self.deadline = math.inf if job.cases else time.monotonic() + job.budget

    def goes_on(self) -> bool:
        return self._needs_worker and time.monotonic() < self.deadline

    def order(self) -> Order:
        self._needs_worker = False  # unless this one dies
        job = self._job._replace(cases=tuple(self._first_pass), known=tuple(self._results.values()))
        return Order(job, self._banned, self._widened, None if self._first_pass else self.deadline)

    def take(self, result: Measurement) -> Measurement:
        self._abandoned = 0
        return self._keep(result)

    def turn_to(self, case: Case) -> None:
        if self._widening and self._widening != case:
            self._widened.add(self._widening)
            self._deaths = self._abandoned = 0
        self._widening = case

    def mourn(self, death: Death) -> Measurement | None:
        """Ban the culprit, or give up the case at hand. In the first pass, that is the case's result."""
        self._needs_worker = True
        self._deaths += 1
        if death.solution is not None:
            self._banned[death.solution] = death.how
            if self._deaths < MAX_DEATHS:
                return None
        culprit = "the library" if death.solution is None else f"{self._deaths} candidates failed; the last"
        note = f"{culprit} {death.how}"
        self._deaths = 0
        self._abandoned += 1
        if not self._first_pass:
            self._give_up_widening()
            return None
        if self._abandoned == MAX_ABANDONED:
            message = f"the built-in tuner gave up after {MAX_ABANDONED} cases in a row: {note}"
            raise SetupError(message, CHECK_THE_ENGINE)
        return self._keep(Measurement(self._first_pass[0], "skipped", note=note))

    def _give_up_widening(self) -> None:
        """The case keeps the result that it has, and so there is no error to raise."""
        if self._widening:
            self._widened.add(self._widening)
        self._widening = None
        self._needs_worker = self._abandoned < MAX_ABANDONED

    def _keep(self, result: Measurement) -> Measurement:
        self._results[result.case] = result
        if self._first_pass:
            del self._first_pass[0]
            self._deaths = 0
            if not self._first_pass:
                self.deadline = time.monotonic() + self._job.budget
        if self._job.verify:  # each row gets its own hearing
            self._banned.clear()
        return result
