"""The wizard: find Strata, fix or tune, write, offer to measure, and end on what to do now."""

import typer

from strata_setup.actions import configure as action
from strata_setup.actions.outcome import Outcome, for_user
from strata_setup.actions.planning import plan_for, planned_again
from strata_setup.cli import configure, views
from strata_setup.cli.answers import with_whole_paths
from strata_setup.cli.diffs import show_changes
from strata_setup.cli.session import Session
from strata_setup.cli.settings import options_of
from strata_setup.cli.verdicts import show_verdicts
from strata_setup.errors import BadInput, Exit, Interrupted, SetupError
from strata_setup.findings import of_failure
from strata_setup.fixes import BENCH, WRITE, shell_line
from strata_setup.options import completed
from strata_setup.planner.plan import Plan
from strata_setup.writer.turn import writing_as


def wizard(session: Session) -> Exit:
    plan = _find_strata(session, action.plan_to_write(session.options, session))
    views.show_host(session, plan)
    if session.may_ask:
        plan = _ask_for_rocm(session, _ask_for_cards(session, plan))
    plan = configure.tuned_first(session, plan, agreed=False)
    outcome = action.preview(plan, strict=session.strict)
    show_verdicts(session, plan, cards_shown=True)
    views.show_findings(
        session, outcome, told_later=[configure.command(plan, WRITE)] if outcome.pending else []
    )
    if not plan.verdicts:
        return outcome.exit_code
    show_changes(session, outcome.pending, "The change")
    if outcome.pending:
        writing_as(plan.common)  # better to refuse now than after a yes
        session.say()
        if not session.confirm("Write it?"):
            session.say("Nothing was written.")
            session.advise(configure.command(plan, WRITE), "To do it later: ")
            return outcome.exit_code
        outcome = _write(session, plan, outcome)
    elif session.options.table_mode:  # it changes no file today, but is to be remembered
        outcome = action.write(plan, session, strict=session.strict)
    _end(session, outcome)
    return outcome.exit_code


def _find_strata(session: Session, plan: Plan) -> Plan:
    """Without Strata's run config, all that we could write is a file that nothing loads."""
    common = plan.common
    if common.launchers[0].config or common.output or common.options.arch or common.options.engine:
        return plan
    if not session.may_ask or not plan.verdicts:
        return plan
    for folder in common.nearby:
        if session.confirm(f"Strata seems to be in {folder}. Set that one up?"):
            session.values |= {"engine": folder.local}
            return action.plan_to_write(session.options, session)
    if common.is_as_we_left_it(common.state.env_file):  # the user has been here, and does without
        return plan
    return _ask(session, plan, "engine", "No Strata was found here. Its folder (Enter for none)", "")


def _ask_for_cards(session: Session, plan: Plan) -> Plan:
    """Which cards get used matters only if they need different tables, and no config says."""
    first = plan.configs[0].plan
    if len(first.verdicts) < 2 or not first.facts.cards.selected or session.options.gpu:
        return plan
    if any(each.config and each.config.gpus for each in plan.common.launchers):
        return plan
    default = ",".join(str(card.number) for card in first.facts.cards.selected)
    return _ask(session, plan, "gpu", "These cards need different tables. Which will Strata use?", default)


def _ask_for_rocm(session: Session, plan: Plan) -> Plan:
    if session.options.rocm_path or all(verdict.planned.broken != "no-version" for verdict in plan.verdicts):
        return plan
    return _ask(
        session, plan, "rocm-path", "The library's version is unknown. ROCm's folder (Enter to skip)", ""
    )


def _ask(session: Session, plan: Plan, setting: str, question: str, default: str) -> Plan:
    session.say()
    while (answer := typer.prompt(question, default=default, show_default=bool(default)).strip()) != default:
        try:
            answered = plan_for(options_of(session.values | {setting: answer}))
            if setting == "engine":
                _require_strata(answered, answer)
        except BadInput as problem:
            session.say(str(problem), label="  error: ", colour="red")
        else:
            session.values |= {setting: answer}
            return answered
    return plan


def _require_strata(plan: Plan, folder: str) -> None:
    config, engine = plan.common.launchers[0]
    if not config and not (engine and (engine.checkout or engine.exe.is_file())):
        raise BadInput(f"{folder} holds neither Strata nor one of its run configs (strata-*.json)")


def _write(session: Session, plan: Plan, previewed: Outcome) -> Outcome:
    outcome = action.write(plan, session, strict=session.strict)
    assert outcome.plan
    show_verdicts(session, outcome.plan, cards_shown=True)
    told = {finding.code for finding in previewed.findings}
    views.show_findings(
        session, outcome._replace(findings=[each for each in outcome.findings if each.code not in told])
    )
    return outcome


def _end(session: Session, outcome: Outcome) -> None:
    plan = outcome.plan
    assert plan
    is_unmeasured = any(
        each.level in ("predicted", "loaded") for config in plan.configs for each in config.evidence.values()
    )
    measured = _offer_bench(session, plan) if is_unmeasured else None
    losses = [each for each in (measured or plan).findings if each.code == "bench-slower"]
    session.heading("What now")
    for loss in for_user(plan.common, losses):
        assert loss.fix
        session.advise(loss.fix, "It was slower with the table. To do without: ")
    if outcome.done:
        configure.show_next_step(session, plan)
    if is_unmeasured and not measured and plan.common.has_card and plan.common.launchers[0].config:
        session.advise(configure.command(plan, BENCH), "To measure the gain: ")
    session.say(
        "A ROCm upgrade or Strata's own setup can undo this. "
        "This line repairs it; put it before the command that starts Strata:"
    )
    engine = plan.configs[0].plan.facts.engine
    found_here = (
        {"engine": engine.checkout.local} if engine and engine.checkout and not session.options.config else {}
    )
    options = options_of(with_whole_paths(found_here | session.values))
    session.advise(completed(WRITE.plus("--yes"), options, has_card=True), "  ")
    if plan.common.env_file and plan.configs[0].plan.wishes.choices.format == "sh":
        session.say(shell_line([".", str(plan.common.env_file)]), label="  ", wrap=False)


def _offer_bench(session: Session, plan: Plan) -> Plan | None:
    """The plan with its new evidence, if it measured. If it fails, the setup is done all the same."""
    from strata_setup.actions.bench import BenchRequest, can_bench
    from strata_setup.cli.bench import bench

    if not (session.may_ask and can_bench(plan)):
        return None
    session.heading("Is it faster?")
    try:
        bench(session, BenchRequest())
    except Interrupted:
        return None
    except SetupError as failure:
        session.tell([of_failure(failure)])
    after = planned_again(plan)
    levels = {each.level for config in after.configs for each in config.evidence.values()}
    return after if "measured" in levels else None
