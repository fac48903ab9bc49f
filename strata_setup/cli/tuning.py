"""`tune-missing`, with its progress bar and its table of gains."""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from strata_setup.catalog.table import Case, Geometry
from strata_setup.cli import configure, views
from strata_setup.cli.check import read_log
from strata_setup.cli.session import Session
from strata_setup.errors import BadInput, Exit, Interrupted
from strata_setup.planner.findings import WRITE, note
from strata_setup.planner.pipeline import Plan, make_plan
from strata_setup.tuner import remarks
from strata_setup.tuner.cases import case_argument
from strata_setup.tuner.job import Measurement
from strata_setup.tuner.publish import Outcome
from strata_setup.tuner.run import run
from strata_setup.tuner.tasks import Request, Task, tasks
from strata_setup.writer.changes import Change, changes

UNTRIED = "The built-in tuner has not yet been run on an AMD card."


def tune_missing(
    session: Session, request: Request, *, dry_run: bool, write_env: bool, log: str | None
) -> Exit:
    if request.verify and (log or write_env or request.force or request.cases):
        raise BadInput("--verify only measures the table in use; it takes no option that makes a new one")
    plan = make_plan(session.options)
    if log:
        start = read_log(plan, log)
        request = request._replace(
            uncovered=start.uncovered, logged_archs=[each.arch for each in start.enabled]
        )
    if dry_run:
        outcomes = [Outcome(task, ()) for task in tasks(plan, request)]
        for outcome in outcomes if not session.json else ():
            _announce(session, outcome.task, "Would tune")
            session.say(" ".join(map(case_argument, outcome.task.job.cases)), label="  cases   ")
    else:
        plan, outcomes = tune(session, plan, request)
    done: list[Change] = []
    writing = write_env and not dry_run and bool(plan.choices)
    if writing:
        plan, done = configure.write(session, plan)
    pending = [] if writing else changes(plan)
    findings = [each for outcome in outcomes for each in remarks.findings(outcome)]
    if plan.choices and not outcomes:
        findings.append(remarks.nothing_to_do(request))
    if pending and not dry_run:
        findings.append(note("change-pending", "The engine is not set up for this result yet.", WRITE))
    if session.json:
        configure.emit(session, plan, pending, findings, tuning=[_document(outcome) for outcome in outcomes])
    else:
        session.say()
        views.show_engines(session, plan)
        session.tell(plan.findings_with(findings))
        configure.show_written(session, plan, done) if writing else views.show_verdicts(session, plan)
    return Exit.FAILED if any(each.level == "error" for each in findings) else plan.exit_code(strict=True)


def tune(session: Session, plan: Plan, request: Request) -> tuple[Plan, list[Outcome]]:
    """Run every task, and plan again."""
    if not plan.has_card:
        raise BadInput(
            "tuning runs on a card, and there is none under --root or --arch", "only --dry-run works"
        )
    outcomes = []
    for task in tasks(plan, request):
        _announce(session, task, "Verifying" if request.verify else "Tuning")
        try:
            with contextlib.closing(_Progress(session, task)) as progress:
                outcomes.append(outcome := run(task, progress))
        except KeyboardInterrupt:
            raise Interrupted("tuning was interrupted", "run it again: finished cases are kept") from None
        session.written += outcome.written
        _show_gains(session, outcome)
    return make_plan(session.options) if outcomes else plan, outcomes


class _Progress:
    """A bar on a terminal; elsewhere, a line for each case."""

    def __init__(self, session: Session, task: Task) -> None:
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        self._session, self._task, self._done = session, task, set[Case]()
        # A case costs a fixed part and a part that grows with its size, and the heaviest come first.
        mean = statistics.fmean(case.n * case.k * case.t for case in task.job.cases)
        self._weights = {case: 1 + case.n * case.k * case.t / mean for case in task.job.cases}
        columns = TextColumn("  {task.description}"), BarColumn(), TimeRemainingColumn(), TextColumn("left")
        self._bar = Progress(*columns, console=session.console(), transient=True, speed_estimate_period=120)
        self._id = self._bar.add_task("")

    def say(self, text: str) -> None:
        self._session.say(text, label="  ")

    def begin(self, task: Task, resumed: Iterable[Case]) -> None:
        if task.tool != self._task.tool:
            self.say(f"{UNTRIED} It takes over.")
        self._done.update(resumed)
        if self._done:
            self.say(f"Going on from an earlier run, with {len(self._done)} cases done.")
        left = sum(weight for case, weight in self._weights.items() if case not in self._done)
        self._bar.reset(self._id, total=left, description=self._count)
        if self._session.stream.isatty():
            self._bar.start()

    def measured(self, measurement: Measurement) -> None:
        if measurement.case in self._weights and measurement.case not in self._done:
            self._done.add(measurement.case)
            self._bar.update(self._id, advance=self._weights[measurement.case], description=self._count)
            if not self._session.stream.isatty():
                self.say(f"{self._count}: {measurement.case}")

    def close(self) -> None:
        self._bar.live.stop()

    @property
    def _count(self) -> str:
        return f"{len(self._done)}/{len(self._weights)} cases"


def _announce(session: Session, task: Task, verb: str) -> None:
    if not task.tool.program:
        session.say(UNTRIED)
    session.heading(f"{verb} {task.job.arch} for {task.choice.library}: {len(task.job.cases)} cases")
    if task.target.context.engine:
        session.say(str(task.target.context.engine.home), label="  engine  ")
    if task.card:
        session.say(str(task.card), label="  card    ")
    session.say(str(task.tool), label="  tuner   ")


def _show_gains(session: Session, outcome: Outcome) -> None:
    if outcome.task.job.verify:
        rows = (
            (each.case, _gain([each]), each.note if each.verdict in ("none", "skipped") else "correct")
            for each in outcome.measurements
        )
        views.grid(session, ("Row (type N K ldy T)", "Gain", "Result"), rows)
        return
    shapes: dict[Geometry, list[Measurement]] = defaultdict(list)
    for each in outcome.measurements:
        shapes[each.case.geometry].append(each)
    session.heading("Gain over the default kernel")
    views.grid(
        session,
        ("Shape (type N K ldy)", "Gain", "Token counts that gain"),
        ((shape, _gain(cases), _winners(cases)) for shape, cases in shapes.items()),
    )
    if outcome.table:
        session.say(f"{outcome.rows} rows are in {outcome.table}", label="  ")


def _gain(cases: Sequence[Measurement]) -> str | None:
    gains = sorted(each.gain for each in cases if each.gain)
    return " to ".join(dict.fromkeys(f"{gain:.2f}x" for gain in (gains[0], gains[-1]))) if gains else None


def _winners(cases: Sequence[Measurement]) -> str:
    won = sum(each.verdict == "won" for each in cases)
    return f"{won} of {len(cases)}" if won else "none: it gets no row"


def _document(outcome: Outcome) -> dict[str, Any]:
    job, measured = outcome.task.job, {each.case: each for each in outcome.measurements}
    cases = []
    for case in job.cases:
        result = {**measured[case]._asdict(), "gain": measured[case].gain} if case in measured else {}
        cases.append(case._asdict() | {key: value for key, value in result.items() if key != "case"})
    table = str(outcome.table) if outcome.table else None
    return {
        "arch": job.arch,
        "library": job.library.name,
        "tuner": str(outcome.task.tool),
        "table": table,
        "cases": cases,
    }
