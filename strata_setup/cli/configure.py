"""`detect` and `configure`."""

import sys

from strata_setup.actions import configure as action
from strata_setup.actions.outcome import Outcome
from strata_setup.actions.planning import plan_for
from strata_setup.cli import views
from strata_setup.cli.diffs import show_changes
from strata_setup.cli.session import Session
from strata_setup.cli.verdicts import show_verdicts
from strata_setup.errors import BadInput, Exit
from strata_setup.fixes import UNDO, WRITE, Command, Fix
from strata_setup.options import completed
from strata_setup.planner import preview
from strata_setup.planner.plan import Plan
from strata_setup.writer.changes import rendered


def detect(session: Session) -> Exit:
    plan = plan_for(session.options)
    outcome = action.preview(plan, strict=session.strict)
    if session.json:
        session.emit(outcome)
    else:
        views.show_host(session, plan)
        show_verdicts(session, plan, cards_shown=True)
        views.show_findings(session, outcome)
    return outcome.exit_code


def configure(session: Session, *, write_env: bool = False, tune: bool = False) -> Exit:
    options = session.options
    if tune and not write_env:
        raise BadInput(
            "--tune goes with --write-env", "to tune without writing, run strata-setup tune-missing"
        )
    if options.format and session.json and not options.output and not write_env:
        raise BadInput("--format and --json both want stdout", "drop one, or add --write-env and --output")
    session.stdout_taken = bool(options.format and not options.output and not session.json)
    plan = action.plan_to_write(options, session) if write_env else plan_for(options)
    if session.stdout_taken:
        views.show_engines(session, plan)
    elif not session.json:
        views.show_host(session, plan)
    if write_env:
        outcome = action.write(tuned_first(session, plan, agreed=tune), session, strict=session.strict)
    else:
        outcome = action.preview(plan, strict=session.strict)
    if session.json:
        session.emit(outcome)
    elif session.stdout_taken:
        return _print_variables(session, outcome)
    elif write_env:
        show_written(session, outcome, cards_shown=True)
    else:
        _show_preview(session, plan, outcome)
    return outcome.exit_code


def undo(session: Session) -> Exit:
    from strata_setup.actions.undo import undo

    outcome = undo(session.options, session)
    if session.json:
        session.emit(outcome)
        return outcome.exit_code
    session.tell(outcome.findings)
    if outcome.done:
        show_changes(session, outcome.done, "Taken back")
    if outcome.written:
        if outcome.plan:
            show_verdicts(session, outcome.plan)
        session.say()
        session.say("That holds from Strata's next start.")
    return outcome.exit_code


def tuned_first(session: Session, plan: Plan, *, agreed: bool) -> Plan:
    """Tunes if the user has said so, or says so now."""
    may_offer = session.may_ask and plan.common.has_card
    if not (agreed or may_offer) or not any(verdict.state == "missing" for verdict in plan.verdicts):
        return plan
    from strata_setup.cli import tuning

    return tuning.tune_what_is_missing(session, plan, ask=not agreed)


def show_written(session: Session, outcome: Outcome, *, cards_shown: bool = False) -> None:
    plan = outcome.plan
    assert plan
    if plan.verdicts:
        show_changes(session, outcome.done, "Written")
    show_verdicts(session, plan, cards_shown=cards_shown)
    views.show_findings(session, outcome)
    if outcome.done:
        session.say()
        show_next_step(session, plan)


def show_next_step(session: Session, plan: Plan) -> None:
    env_file = plan.common.env_file
    if not env_file:
        session.say("Restart Strata to apply it.")
    elif plan.configs[0].plan.wishes.choices.format == "systemd":
        session.say("To apply it, run `systemctl daemon-reload`, and restart Strata's unit.")
    else:
        session.say(
            f"Nothing loads {env_file} by itself. Load it where Strata is started, and restart Strata."
        )
    session.advise(command(plan, UNDO), "To take it back: ")


def command(plan: Plan, which: Command) -> Fix:
    return completed(which, plan.common.options, has_card=plan.common.has_card)


def _show_preview(session: Session, plan: Plan, outcome: Outcome) -> None:
    write = command(plan, WRITE)
    show_verdicts(session, plan, cards_shown=True)
    views.show_findings(session, outcome, told_later=[write] if outcome.pending else [])
    if plan.verdicts:
        show_changes(session, outcome.pending, "What a write would do")
    if outcome.pending:
        session.say()
        session.advise(write, "To do it: ")


def _print_variables(session: Session, outcome: Outcome) -> Exit:
    assert outcome.plan
    plan = outcome.plan.configs[0].plan
    session.tell(finding for finding in outcome.findings if finding.level != "note")
    if needs_write := preview.needs_a_write(plan):
        message = "These variables serve every card only once its table is in place. Add --write-env."
        session.say(message, label="warning: ", colour="yellow")
    if plan.verdicts:
        sys.stdout.buffer.write(rendered(plan, session.options.format or "sh", preview.settings_now(plan)))
        sys.stdout.flush()
    return Exit.UNTUNED if needs_write and session.strict else outcome.exit_code
