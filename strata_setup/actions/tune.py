"""Making a table for each card that needs one."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import asdict

from strata_setup.actions import configure
from strata_setup.actions.check import given_log
from strata_setup.actions.listener import Listener
from strata_setup.actions.outcome import Outcome, for_user
from strata_setup.actions.planning import plan_for, planned_again
from strata_setup.catalog.table import Case, Measurement
from strata_setup.errors import BadInput, Exit, Interrupted, SetupError
from strata_setup.findings import note
from strata_setup.fixes import WRITE
from strata_setup.options import Options
from strata_setup.planner.plan import Plan
from strata_setup.tuner import summary
from strata_setup.tuner.publish import Result
from strata_setup.tuner.request import Request
from strata_setup.tuner.run import run
from strata_setup.tuner.shapes_file import read_shapes
from strata_setup.tuner.tasks import Task, Wanted, tasks


class TuningListener(Listener):
    def announce(self, task: Task) -> None:
        pass

    def begin(self, task: Task, resumed: Iterable[Case]) -> None:
        """The tuner starts. It is another than was announced, if that one did not compile."""

    def measured(self, measurement: Measurement) -> None:
        """For each case, and again whenever a faster kernel is found for it."""

    def ended(self, result: Result | None) -> None:
        """Also after a failure, with None."""


class Tuned(NamedTuple):
    outcome: Outcome
    results: Sequence[Result]  # in a dry run, without measurements


def tune(options: Options, request: Request, listener: TuningListener) -> Tuned:
    request.validate()
    plan = plan_for(options) if request.dry_run else configure.plan_to_write(options, listener)
    if request.dry_run:
        results = [Result(task) for task in tasks_for(plan, request)]
    else:
        results = run_tasks(plan, request, listener)
        plan = planned_again(plan) if results else plan
    findings = [each for result in results for each in summary.findings(result)]
    if plan.verdicts and not results:
        findings.append(summary.nothing_to_do(request))
    if request.write_env and not request.dry_run:
        outcome = configure.write(plan, listener, strict=True, more=findings)
    else:
        outcome = configure.preview(plan, strict=True, more=findings)
    if outcome.pending and not request.dry_run:
        pending = note("change-pending", "The engine is not set up for this result yet.", WRITE)
        outcome = outcome._replace(findings=[*outcome.findings, *for_user(plan.common, [pending])])
    if any(each.level == "error" for each in findings):
        outcome = outcome._replace(exit_code=Exit.FAILED)
    more = {"tuning": [_info(result) for result in results]}
    return Tuned(outcome._replace(written=listener.written, more=more), results)


def tasks_for(plan: Plan, request: Request, *, only_missing: bool = False) -> list[Task]:
    """`only_missing` passes over cards whose table could merely be bettered, such as a carried one."""
    host = plan.common.host
    shapes = read_shapes(host.locate(request.shapes)) if request.shapes else ()
    log = given_log(host, request.from_log, for_shapes=True).start if request.from_log else None
    found = tasks(plan, Wanted(request, shapes, log))
    return [task for task in found if task.verdict.state == "missing" or not only_missing]


def run_tasks(
    plan: Plan, request: Request, listener: TuningListener, *, only_missing: bool = False
) -> list[Result]:
    if not plan.common.has_card:
        raise BadInput(
            "tuning runs on a card, and there is none under --root or --arch", "only --dry-run works"
        )
    to_do = tasks_for(plan, request, only_missing=only_missing)
    lacking = [each for each in plan.findings if each.code == "no-kernels"]
    if not to_do and lacking and any(verdict.planned.broken == "no-kernels" for verdict in plan.verdicts):
        raise SetupError(f"there is nothing to tune yet. {lacking[0].message}", lacking[0].fix)
    return [_run(task, listener) for task in to_do]


def _run(task: Task, listener: TuningListener) -> Result:
    listener.announce(task)
    result = None
    try:
        result = run(task, listener)
    except KeyboardInterrupt:
        raise Interrupted("tuning was interrupted", "run it again: finished cases are kept") from None
    finally:
        listener.ended(result)
    if result.was_cut_short:
        raise Interrupted("the search was interrupted, and its best result so far is kept", WRITE)
    return result


def _info(result: Result) -> dict[str, Any]:
    job, measured = result.task.job, {each.case: each for each in result.measurements}
    cases = []
    for case in job.cases:
        found = {**asdict(measured[case]), "gain": measured[case].gain} if case in measured else {}
        cases.append(case._asdict() | {key: value for key, value in found.items() if key != "case"})
    return {
        "arch": job.arch,
        "library": job.library.name,
        "tuner": str(result.task.tool),
        "table": str(result.table.path) if result.table else None,
        "cases": cases,
    }
