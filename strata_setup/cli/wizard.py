"""The wizard: find Strata, fix or tune, write, offer to optimize, and end on what to do now."""

from dataclasses import replace
from typing import Annotated

import typer

from strata_setup.actions import configure as job
from strata_setup.actions.bench import can_bench
from strata_setup.actions.optimize import OptimizeRequest, can_optimize, optimize
from strata_setup.actions.remember import remember
from strata_setup.actions.result import Result, command_for
from strata_setup.actions.waiting import wait_until_stopped
from strata_setup.benchmark.request import BenchRequest
from strata_setup.cli import answers, bench
from strata_setup.cli.configure import configure, show_next_step, show_preview, tune_first
from strata_setup.cli.host_view import show_host, show_statuses
from strata_setup.cli.optimize import show_outcome
from strata_setup.cli.options import Version, options_of, value
from strata_setup.cli.screen import Screen
from strata_setup.engine.model import Cause
from strata_setup.engine.start_line import start_command
from strata_setup.errors import (
    BENCH,
    OPTIMIZE,
    RUN,
    WRITE,
    BadInput,
    Exit,
    Interrupted,
    SetupError,
)
from strata_setup.findings import of_failure
from strata_setup.options import with_flags
from strata_setup.planner.messages.engine import on_benchmark
from strata_setup.planner.messages.wording import reported_gain
from strata_setup.planner.status import Reason
from strata_setup.planning import HostPlan, plan_again, plan_for
from strata_setup.writer.transaction import new_files_owner


def wizard(
    screen: Screen,
    words: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    save_answers: Annotated[str | None, value("FILE", "Save the answers, for --answers.")] = None,
    version: Version = False,
) -> Exit:
    """Run the wizard on a terminal, and `configure` off one. This is the default command."""
    if words:
        raise BadInput(
            f"options come after the command, and {words[0]!r} stands behind one", "strata-setup --help"
        )
    if screen.may_ask:  # a question needs what stands above it
        screen.values.pop("quiet", None)
    if screen.on_terminal:
        code = _converse(screen)
    if save_answers:  # off a terminal first, so that a failure is the one JSON document
        answers.save(save_answers, screen.values)
    return code if screen.on_terminal else configure(screen)


def _converse(screen: Screen) -> Exit:
    plan = _find_strata(screen, job.plan_to_write(screen.options, screen))
    show_host(screen, plan)
    if screen.may_ask:
        plan = _ask_for_rocm(screen, _ask_for_cards(screen, plan))
    plan, findings = tune_first(screen, plan, agreed=False)
    result = job.preview(plan, strict=screen.strict, more=findings)
    show_preview(screen, result, "The change")
    if not plan.cards:
        return result.exit_code
    if result.pending:
        new_files_owner(plan)  # better to refuse now than after a yes
        _explain(screen, plan)
        if not screen.confirm("Write it?"):
            screen.say("Nothing was written.")
            screen.advise(command_for(plan, WRITE), "To do it later: ")
            return result.exit_code
        result = _write(screen, result)
    elif screen.options.table_mode:  # it changes no file today, but is to be remembered
        result = job.write(plan, screen, strict=screen.strict)
    remember(result.plan)
    _end(screen, result)
    return result.exit_code


def _find_strata(screen: Screen, plan: HostPlan) -> HostPlan:
    """Ask where Strata is. Without its run config, all that we could write is a file that nothing loads."""
    is_settled = plan.discovered[0].config or plan.output or plan.options.arch or plan.options.engine
    if is_settled or not screen.may_ask or not plan.cards:
        return plan
    for folder in plan.nearby:
        if screen.confirm(f"Strata seems to be in {folder}. Set that one up?"):
            screen.values |= {"engine": folder.local}
            return job.plan_to_write(screen.options, screen)
    if plan.targets[0].written or plan.targets[0].written_lib_dirs:  # the user does without an engine
        return plan
    return _ask(screen, plan, "engine", "No Strata was found here. Its folder (Enter for none)", "")


def _ask_for_cards(screen: Screen, plan: HostPlan) -> HostPlan:
    """Ask which cards get used. That matters only if they need different tables, and no config says."""
    first = plan.targets[0]
    is_settled = screen.options.gpu or any(target.config and target.config.gpus for target in plan.discovered)
    if len(first.cards) < 2 or not first.devices.selected or is_settled:
        return plan
    default = ",".join(str(device.number) for device in first.devices.selected)
    return _ask(screen, plan, "gpu", "These cards need different tables. Which will Strata use?", default)


def _ask_for_rocm(screen: Screen, plan: HostPlan) -> HostPlan:
    if screen.options.rocm_path or all(card.planned.cause is not Cause.NO_VERSION for card in plan.cards):
        return plan
    return _ask(
        screen, plan, "rocm-path", "The library's version is unknown. ROCm's folder (Enter to skip)", ""
    )


def _ask(screen: Screen, plan: HostPlan, setting: str, question: str, default: str) -> HostPlan:
    screen.say()
    while (answer := typer.prompt(question, default=default, show_default=bool(default)).strip()) != default:
        try:
            answered = plan_for(options_of(screen.values | {setting: answer}))
            if setting == "engine":
                _require_strata(answered, answer)
        except BadInput as problem:
            screen.say(str(problem), label="  error: ", colour="red")
        else:
            screen.values |= {setting: answer}
            return answered
    return plan


def _require_strata(plan: HostPlan, folder: str) -> None:
    config, engine = plan.discovered[0].config, plan.discovered[0].engine
    if not config and not (engine and (engine.checkout or engine.exe.is_file())):
        raise BadInput(f"{folder} holds neither Strata nor one of its run configs (strata-*.json)")


def _explain(screen: Screen, plan: HostPlan) -> None:
    """Say what a card's first table is, and what to expect of it."""
    gains = dict.fromkeys(reported_gain(card) for card in plan.cards if card.reason is Reason.NOT_WRITTEN)
    if not gains:
        return
    screen.say(
        "A tuning table tells Strata which of ROCm's routines multiplies each size of matrix fastest on "
        f"your card. {' '.join(gains)} These routines round differently, so answers can "
        "differ slightly."
    )
    screen.say()


def _write(screen: Screen, previewed: Result[None]) -> Result[None]:
    result = job.write(previewed.plan, screen, strict=screen.strict)
    show_statuses(screen, result.plan, devices_shown=True)
    told = {finding.message for finding in previewed.findings}
    screen.show_findings(
        replace(result, findings=[new for new in result.findings if new.message not in told])
    )
    return result


def _end(screen: Screen, result: Result[None]) -> None:
    plan, has_new_switches = _offer_optimize(screen, result.plan) if screen.may_ask else (result.plan, False)
    screen.heading("What now")
    losses = (on_benchmark(target, card) for target in plan.targets for card in target.cards if card.active)
    for fix in dict.fromkeys(loss.fix for loss in losses if loss and loss.fix):
        screen.advise(command_for(plan, fix), "It was slower with the table. To do without: ")
    if result.done or has_new_switches:
        show_next_step(screen, plan)
    if can_optimize(plan):
        screen.advise(command_for(plan, OPTIMIZE), "To try the speed switches: ")
    if _is_unmeasured(plan) and plan.has_card and plan.discovered[0].config:
        screen.advise(command_for(plan, BENCH), "To measure the gain: ")
    _show_start_line(screen, plan)


def _show_start_line(screen: Screen, plan: HostPlan) -> None:
    """Show the user's own way of starting Strata, wrapped in `run`."""
    engine = plan.targets[0].engine
    checkouts = {target.engine.checkout for target in plan.targets if target.engine}
    is_one_checkout = len(checkouts) == 1 and not plan.options.config
    found_here = {"engine": engine.checkout.local} if engine and engine.checkout and is_one_checkout else {}
    options = options_of(answers.with_whole_paths(found_here | screen.values))
    wrapper = with_flags(RUN, options)
    commands = dict.fromkeys(filter(None, (start_command(plan.host, target) for target in plan.targets)))
    how = "like this" if commands else "like this, with your own command after the --"
    screen.say(f"A ROCm upgrade or Strata's own setup can undo this. To stay tuned, start Strata {how}:")
    for command in commands or [("COMMAND",)]:
        screen.advise(wrapper.plus("--", *command), "  ")


def _is_unmeasured(plan: HostPlan) -> bool:
    evidence = {card.evidence for card in plan.cards}
    return "measured" not in evidence and evidence != {None}


def _offer_optimize(screen: Screen, plan: HostPlan) -> tuple[HostPlan, bool]:
    """Offer to try the speed switches, or with none to try, to measure the table.

    Return the plan with any new evidence, and whether switches were written. If this fails, the setup is
    still done.
    """
    has_switches, was_written = can_optimize(plan), False
    if not (has_switches or (_is_unmeasured(plan) and can_bench(plan))):
        return plan, False
    screen.heading("Can it be faster?" if has_switches else "Is it faster?")
    if not wait_until_stopped(plan, screen):
        return plan, False
    try:
        if has_switches:
            result = optimize(screen.options, OptimizeRequest(), screen)
            show_outcome(screen, result)
            was_written = bool(result.done)
        else:
            bench.measure(screen, BenchRequest())
    except Interrupted:
        return plan, False
    except SetupError as failure:
        screen.tell([of_failure(failure)])
    return plan_again(plan), was_written
