"""`tune-missing`, and the tuning that `configure` and the wizard offer."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from strata_setup.actions import tune as action
from strata_setup.actions.outcome import for_user
from strata_setup.actions.planning import planned_again
from strata_setup.catalog.table import Case, Measurement, Shape
from strata_setup.cli import views
from strata_setup.cli.configure import command, show_written
from strata_setup.cli.progress import TuningProgress
from strata_setup.cli.session import Session
from strata_setup.cli.verdicts import show_verdicts
from strata_setup.errors import Exit
from strata_setup.findings import counted
from strata_setup.fixes import BENCH
from strata_setup.planner.findings.tables import why_missing
from strata_setup.planner.plan import Plan
from strata_setup.tuner import summary
from strata_setup.tuner.publish import Result
from strata_setup.tuner.request import Request
from strata_setup.tuner.tasks import Task

_SHAPE = "Shape (type N K ldy)"


def tune_missing(session: Session, request: Request) -> Exit:
    outcome, results = action.tune(session.options, request, _Screen(session))
    if session.json:
        session.emit(outcome)
        return outcome.exit_code
    assert outcome.plan
    for result in results if request.dry_run else ():
        _announce(session, result.task, "Would tune")
        session.say(summary.outlook(result.task), label="  ")
        _show_cases(session, result.task.job.cases)
    session.say()
    views.show_engines(session, outcome.plan)
    if request.write_env and not request.dry_run:
        show_written(session, outcome)
    else:
        show_verdicts(session, outcome.plan)
        views.show_findings(session, outcome)
    if any(result.table for result in results):
        session.advise(command(outcome.plan, BENCH), "To measure prompt speed: ")
    return outcome.exit_code


def tune_what_is_missing(session: Session, plan: Plan, *, ask: bool) -> Plan:
    request = Request(tuner=session.values.get("tuner"))
    if ask and not _agrees(session, plan, request):
        return plan
    results = action.run_tasks(plan, request, _Screen(session, has_outlook=ask), only_missing=True)
    session.tell(for_user(plan.common, (each for result in results for each in summary.findings(result))))
    return planned_again(plan)


def _agrees(session: Session, plan: Plan, request: Request) -> bool:
    for task in action.tasks_for(plan, request, only_missing=True):
        session.say()
        why = why_missing(task.plan, task.verdict)
        session.say(f"No table fits {task.card} with {task.verdict.match.library}. {why}")
        session.say(f"Tuning makes one, while Strata is stopped. {summary.outlook(task)}")
    return session.confirm("Tune now?")


class _Screen(action.TuningListener):
    def __init__(self, session: Session, *, has_outlook: bool = False) -> None:
        super().__init__()
        self.written = session.written
        self._session, self._has_outlook = session, has_outlook
        self._task: Task | None = None
        self._progress: TuningProgress | None = None

    def say(self, text: str) -> None:
        self._session.say(text, label="  ")

    def announce(self, task: Task) -> None:
        self._task = task
        _announce(self._session, task, "Verifying" if task.job.verify else "Tuning")
        if not (task.job.verify or self._has_outlook):
            self.say(summary.outlook(task))

    def begin(self, task: Task, resumed: Iterable[Case]) -> None:
        if self._task and task.tool != self._task.tool:
            self.say(f"{summary.UNTRIED} It takes over.")
        self._progress = TuningProgress(self._session, task, resumed)

    def measured(self, measurement: Measurement) -> None:
        if self._progress:
            self._progress.advance(measurement)

    def ended(self, result: Result | None) -> None:
        if self._progress:
            self._progress.close()
        if result and result.task.job.verify:
            _show_verified(self._session, result)
        elif result:
            _show_gains(self._session, result)


def _announce(session: Session, task: Task, verb: str) -> None:
    if not task.tool.program:
        session.say(summary.UNTRIED)
    session.heading(
        f"{verb} {task.job.arch} for {task.verdict.match.library}: {counted(len(task.job.cases), 'case')}"
    )
    if engine := task.plan.facts.engine:
        session.say(str(engine.home), label="  engine  ")
    if task.card:
        session.say(str(task.card), label="  card    ")
    session.say(str(task.tool), label="  tuner   ")


def _show_cases(session: Session, cases: Sequence[Case]) -> None:
    counts: dict[Shape, list[str]] = defaultdict(list)
    for case in sorted(cases):
        counts[case.shape].append(str(case.t))
    session.say()
    views.grid(
        session, (_SHAPE, "Token counts"), ((shape, ", ".join(each)) for shape, each in counts.items())
    )


def _show_verified(session: Session, result: Result) -> None:
    rows = (
        (each.case, _gain([each]), each.note if each.verdict in ("none", "skipped") else "correct")
        for each in result.measurements
    )
    views.grid(session, ("Row (type N K ldy T)", "Gain", "Result"), rows)


def _show_gains(session: Session, result: Result) -> None:
    shapes: dict[Shape, list[Measurement]] = defaultdict(list)
    for each in result.measurements:
        shapes[each.case.shape].append(each)
    session.heading("Gain over the default kernel")
    rows = ((shape, _gain(cases), _winners(cases)) for shape, cases in shapes.items())
    views.grid(session, (_SHAPE, "Gain", "Token counts that gain"), rows)
    if result.table and result.table.table:
        session.say(
            f"{counted(len(result.table.table.rows), 'row')}, kept as {result.table.path}", label="  "
        )
    if kernel_time := summary.kernel_time(result):
        session.say(
            f"{kernel_time} That is not prompt speed, which `strata-setup bench` measures.", label="  "
        )


def _gain(cases: Sequence[Measurement]) -> str | None:
    gains = sorted(each.gain for each in cases if each.gain)
    return " to ".join(dict.fromkeys(f"{gain:.2f}x" for gain in (gains[0], gains[-1]))) if gains else None


def _winners(cases: Sequence[Measurement]) -> str:
    won = sum(each.verdict == "won" for each in cases)
    return f"{won} of {len(cases)}" if won else "none"
