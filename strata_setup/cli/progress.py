"""A tuning run as it goes: a bar on a terminal, and elsewhere a line for each case."""

import statistics
from collections.abc import Iterable

from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from strata_setup.catalog.table import Case, Measurement
from strata_setup.cli.session import Session
from strata_setup.findings import counted
from strata_setup.tuner.tasks import Task


class TuningProgress:
    def __init__(self, session: Session, task: Task, resumed: Iterable[Case]) -> None:
        self._session, self._done = session, set(resumed)
        self._budget = 0 if task.tool.program else task.job.budget
        # A case costs a fixed part and a part that grows with its size, and the heaviest come first.
        mean = statistics.fmean(case.n * case.k * case.t for case in task.job.cases)
        self._weights = {case: 1 + case.n * case.k * case.t / mean for case in task.job.cases}
        columns = TextColumn("  {task.description}"), BarColumn(), TimeRemainingColumn(), TextColumn("left")
        self._bar = Progress(*columns, console=session.console(), transient=True, speed_estimate_period=120)
        left = sum(weight for case, weight in self._weights.items() if case not in self._done)
        self._id = self._bar.add_task(self._count, total=left)
        if self._done:
            session.say(
                f"Going on from an earlier run, with {counted(len(self._done), 'case')} done.", label="  "
            )
        if session.stream.isatty():
            self._bar.start()
        self._end_if_complete()

    def advance(self, measurement: Measurement) -> None:
        if measurement.case not in self._weights or measurement.case in self._done:
            return
        self._done.add(measurement.case)
        self._bar.update(self._id, advance=self._weights[measurement.case], description=self._count)
        if not self._session.stream.isatty():
            self._session.say(f"{self._count}: {measurement.case}", label="  ")
        self._end_if_complete()

    def close(self) -> None:
        self._bar.live.stop()

    def _end_if_complete(self) -> None:
        if self._budget and len(self._done) == len(self._weights):
            self.close()
            message = f"Every case has a result. Looking for faster kernels for up to {self._budget:g} s"
            self._session.say(f"{message}; Ctrl-C keeps the best so far.", label="  ")

    @property
    def _count(self) -> str:
        return f"{len(self._done)}/{len(self._weights)} cases"
