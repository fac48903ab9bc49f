"""Making a table for each card that needs one: as a job of its own, or before a write."""

from collections.abc import Sequence
from typing import cast

from msgspec.structs import asdict

from strata_setup.actions import configure
from strata_setup.actions.check import read_given_log
from strata_setup.actions.document import CaseInfo, TuningInfo
from strata_setup.actions.result import Result, for_user
from strata_setup.actions.waiting import require_stopped, wait_until_stopped
from strata_setup.engine.model import Cause
from strata_setup.errors import WRITE, BadInput, Exit, Interrupted, SetupError
from strata_setup.findings import Finding, note
from strata_setup.listener import Listener
from strata_setup.options import Options
from strata_setup.planner.messages.engine import on_kernels
from strata_setup.planner.messages.tables import why_missing
from strata_setup.planning import HostPlan, plan_again, plan_for
from strata_setup.tuner import messages
from strata_setup.tuner.publish import Tuning
from strata_setup.tuner.run import run
from strata_setup.tuner.shapes_file import read_shapes
from strata_setup.tuner.tasks import Task, TuneRequest, find_tasks


def tune(
    options: Options, request: TuneRequest, listener: Listener, *, strict: bool = False
) -> Result[Tuning]:
    """Tune what the request asks for. In a dry run the items have no measurements."""
    request.validate()
    plan = plan_for(options) if request.dry_run else configure.plan_to_write(options, listener)
    if not request.dry_run:
        _require_card(plan)
    shapes = read_shapes(plan.host.locate(request.shapes), plan.targets[0].model) if request.shapes else ()
    log = read_given_log(plan.host, request.from_log, for_shapes=True) if request.from_log else None
    tasks = find_tasks(plan, request, shapes, log.start if log else None)
    if request.dry_run:
        tunings = [Tuning(task) for task in tasks]
    else:
        _explain_no_tasks(plan, tasks)
        tunings = [_run(plan, task, listener, with_outlook=True) for task in tasks]
        plan = plan_again(plan) if tunings else plan
    findings = [finding for tuning in tunings for finding in messages.on_tuning(tuning)]
    if plan.cards and not tunings:
        findings.append(messages.nothing_to_do(request, plan.cards))
    if request.write_env and not request.dry_run:
        result = configure.write(plan, listener, more=findings)
    else:
        result = configure.preview(plan, more=findings)
    pending = [note("change-pending", "The engine is not set up for this result yet.", WRITE)]
    a_row_failed = request.verify and any(
        row.verdict == "none" for one in tunings for row in one.measurements
    )
    return Result(
        result.plan,
        [*result.findings, *for_user(plan, pending if result.pending and not request.dry_run else [])],
        Exit.FAILED if a_row_failed else result.plan.exit_code(strict=strict, judges=True),
        pending=result.pending,
        done=result.done,
        before=result.before,
        written=listener.written,
        items=tunings,
        keys={"tuning": [_info(tuning) for tuning in tunings]},
    )


def tune_before_write(
    plan: HostPlan, request: TuneRequest, listener: Listener, *, ask: bool
) -> tuple[HostPlan, list[Finding]]:
    """Tune the cards that have no table at all, and return the plan with their tables."""
    if not any(card.wants_a_table for card in plan.cards):
        return plan, []
    _require_card(plan)
    tasks = [task for task in find_tasks(plan, request) if task.card.wants_a_table]
    if not tasks:
        return plan, []
    for task in tasks if ask else ():
        listener.say()
        listener.say(
            f"No table fits {task.device} with {task.card.library}. {why_missing(task.target, task.card)}"
        )
        listener.say(f"Tuning makes one, while Strata is stopped. {messages.outlook(task)}")
    is_worth_it = any(task.card.state == "missing" and not task.card.may_run_another_model for task in tasks)
    if ask and not (
        listener.confirm("Tune now?", default=is_worth_it) and wait_until_stopped(plan, listener)
    ):
        return plan, []
    tunings = [_run(plan, task, listener, with_outlook=not ask) for task in tasks]
    return plan_again(plan), [finding for tuning in tunings for finding in messages.on_tuning(tuning)]


def _require_card(plan: HostPlan) -> None:
    if not plan.has_card:
        raise BadInput(
            "tuning runs on a card, and there is none under --root or --arch", "only --dry-run works"
        )


def _explain_no_tasks(plan: HostPlan, tasks: Sequence[Task]) -> None:
    """Raise if there is nothing to tune because a card lacks kernels, or a table could reset it."""
    for target in plan.targets if not tasks else ():
        for card in target.cards:
            if card.is_unsafe:
                message = f"on {card.arch} a hipBLASLt table can reset the GPU while the driver's CWSR is on"
                raise SetupError(f"{message}, so none is tuned", "boot with amdgpu.cwsr_enable=0")
            if card.planned.cause is Cause.NO_KERNELS and (lack := on_kernels(target, card)):
                raise SetupError(f"there is nothing to tune yet. {lack.message}", lack.fix)


def _run(plan: HostPlan, task: Task, listener: Listener, *, with_outlook: bool) -> Tuning:
    require_stopped(plan)
    messages.announce(listener, task, "Verifying" if task.job.verify else "Tuning")
    if with_outlook and not task.job.verify:
        listener.say(messages.outlook(task), label="  ")
    try:
        tuning = run(plan, task, listener)
    except KeyboardInterrupt:
        raise Interrupted("tuning was interrupted", "run it again: finished cases are kept") from None
    messages.show_measurements(listener, tuning)
    if tuning.was_cut_short:
        raise Interrupted("the search was interrupted, and its best result so far is kept", WRITE)
    return tuning


def _info(tuning: Tuning) -> TuningInfo:
    job = tuning.task.job
    measured = {result.case: {**asdict(result), "gain": result.gain} for result in tuning.measurements}
    cases = [case._asdict() | measured.get(case, {}) for case in job.cases]
    return {
        "arch": job.arch,
        "library": job.library.name,
        "tuner": str(tuning.task.program),
        "table": str(tuning.table.path) if tuning.table else None,
        "cases": [
            cast(CaseInfo, {key: value for key, value in case.items() if key != "case"}) for case in cases
        ],
    }
