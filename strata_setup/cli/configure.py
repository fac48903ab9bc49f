"""`detect` and `configure`, and the ending that every planning command shares."""

import sys
from collections.abc import Iterable, Sequence

import typer

from strata_setup.cli import views
from strata_setup.cli.session import Session
from strata_setup.errors import BadInput, Exit
from strata_setup.planner.context import survey
from strata_setup.planner.document import document
from strata_setup.planner.findings import WRITE, Finding
from strata_setup.planner.pipeline import Plan, make_plan
from strata_setup.writer import formats
from strata_setup.writer.changes import Change, changes, paths_of, variables_of


def detect(session: Session) -> Exit:
    plan = make_plan(session.options)
    if session.json:
        emit(session, plan, changes(plan))
    else:
        views.show_host(session, plan)
        views.show_findings(session, plan)
    return exit_code(session, plan)


def configure(session: Session, *, write_env: bool = False, tune: bool = False) -> Exit:
    options = session.options
    if tune and not write_env:
        raise BadInput(
            "--tune goes with --write-env", "to tune without writing, run strata-setup tune-missing"
        )
    if options.format and session.json and not options.output and not write_env:
        raise BadInput("--format and --json both want stdout", "drop one, or add --write-env and --output")
    session.stdout_taken = bool(options.format and not options.output and not session.json)
    plan = make_plan(options)
    if session.stdout_taken:
        views.show_engines(session, plan)
    elif not session.json:
        views.show_host(session, plan)
    done: list[Change] = []
    if write_env and plan.choices:
        plan, done = write(session, tune_first(session, plan, agreed=tune))
    pending = [] if write_env else changes(plan)
    if session.json:
        emit(session, plan, pending)
    elif session.stdout_taken:
        return _print_variables(session, plan)
    else:
        views.show_findings(session, plan)
        if write_env and plan.choices:
            show_written(session, plan, done)
        elif plan.choices:
            views.show_changes(session, pending, "What --write-env would do")
            if pending:
                session.say()
                session.say(plan.command(WRITE), label="To do it: ", wrap=False)
    return exit_code(session, plan)


def undo(session: Session) -> Exit:
    from strata_setup.writer import journal

    undone, findings = journal.undo(survey(session.options))
    if session.json:
        session.emit(document(None, findings, written=paths_of(undone)))
    else:
        session.tell(findings)
        if undone:
            views.show_changes(session, undone, "Taken back")
    return Exit.OK


def tune_first(session: Session, plan: Plan, *, agreed: bool) -> Plan:
    missing = sorted({choice.arch for choice in plan.choices if choice.state == "missing"})
    if missing and not agreed and session.may_ask and plan.has_card:
        session.say()
        session.say(
            f"No table fits {' or '.join(missing)}. Tuning makes one in a few minutes, on an idle card."
        )
        agreed = typer.confirm("Tune now?", default=True, err=session.stdout_taken)
    if not (missing and agreed):
        return plan
    from strata_setup.cli import tuning
    from strata_setup.tuner.tasks import Request

    return tuning.tune(session, plan, Request(session.values.get("tuner")))[0]


def write(session: Session, plan: Plan) -> tuple[Plan, list[Change]]:
    from strata_setup.writer import journal

    done = journal.apply(plan)
    session.written += paths_of(done)
    return plan.as_written(), done


def show_written(session: Session, plan: Plan, done: Sequence[Change]) -> None:
    views.show_changes(session, done, "Written")
    show_ending(session, plan, bool(done))


def show_ending(session: Session, plan: Plan, changed: bool) -> None:
    if changed:
        session.say()
        start = "Restart Strata"
        if plan.survey.env_file:
            start = f"Load {plan.survey.env_file} where Strata is started"
        session.say(f"{start} to apply it.")
        session.say(plan.command("strata-setup configure --undo"), label="To take it back: ", wrap=False)
    views.show_verdicts(session, plan)


def emit(
    session: Session, plan: Plan, pending: Iterable[Change] = (), more: Iterable[Finding] = (), **keys: object
) -> None:
    findings = plan.findings_with(more)
    session.emit({**document(plan, findings, paths_of(pending), session.written), **keys})


def exit_code(session: Session, plan: Plan) -> Exit:
    return plan.exit_code(strict=bool(session.values.get("strict")))


def _print_variables(session: Session, plan: Plan) -> Exit:
    target = plan.targets[0]
    session.tell(finding for finding in plan.findings if finding.level != "note")
    copies = (path for path in target.delivery.copies if path.parent != plan.survey.store.copies)
    if unready := any(not path.exists() for path in copies):
        message = "These variables serve every card only once the tables are copied into one folder."
        session.say(f"{message} Add --write-env.", label="warning: ", colour="yellow")
    if target.choices:
        sys.stdout.buffer.write(
            formats.render(session.options.format or "sh", variables_of(target, target.preview))
        )
        sys.stdout.flush()
    return Exit.UNTUNED if unready and session.values.get("strict") else exit_code(session, plan)
