"""The wizard: show what was found, ask only what cannot be known, preview, write, and give a verdict."""

import typer

from strata_setup.cli import configure, views
from strata_setup.cli.session import Session
from strata_setup.errors import BadInput, Exit
from strata_setup.planner.pipeline import Plan, make_plan
from strata_setup.writer.changes import changes
from strata_setup.writer.journal import writing_as


def wizard(session: Session) -> Exit:
    plan = make_plan(session.options)
    views.show_host(session, plan)
    if session.may_ask:
        plan = _ask_for_rocm(session, _ask_for_cards(session, plan))
    plan = configure.tune_first(session, plan, agreed=False)
    views.show_findings(session, plan)
    if not plan.choices:
        return Exit.NO_GPU
    pending = changes(plan)
    views.show_changes(session, pending, "The change")
    if pending:
        writing_as(plan.survey)  # better to refuse now than after a yes
        session.say()
    if pending and (not session.may_ask or typer.confirm("Write it?", default=True)):
        plan, pending = configure.write(session, plan)
        configure.show_ending(session, plan, changed=bool(pending))
    else:
        views.show_verdicts(session, plan)
    return configure.exit_code(session, plan)


def _ask_for_cards(session: Session, plan: Plan) -> Plan:
    """Which cards get used matters only if they need different tables, and no config says."""
    target = plan.targets[0]
    if len(target.choices) < 2 or not target.cards.selected or session.options.gpu:
        return plan
    if any(each.context.config and each.context.config.gpus for each in plan.targets):
        return plan
    default = ",".join(str(card.index) for card in target.cards.selected)
    return _ask(session, plan, "gpu", "These cards need different tables. Which will Strata use?", default)


def _ask_for_rocm(session: Session, plan: Plan) -> Plan:
    if session.options.rocm_path or not any(choice.state == "unknown" for choice in plan.choices):
        return plan
    return _ask(
        session, plan, "rocm-path", "The library's version is unknown. ROCm's folder (Enter to skip)", ""
    )


def _ask(session: Session, plan: Plan, setting: str, question: str, default: str) -> Plan:
    session.say()
    before = session.values
    while (answer := typer.prompt(question, default=default, show_default=bool(default)).strip()) != default:
        session.values = before | {setting: answer}
        try:
            plan = make_plan(session.options)
        except BadInput as problem:
            session.values = before
            session.say(str(problem), label="  error: ", colour="red")
        else:
            views.show_tables(session, plan.targets[0])
            break
    return plan
