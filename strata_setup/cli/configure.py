"""The commands that set a host up: `configure` and `tune-missing`."""

import sys
from collections.abc import Sequence
from typing import Annotated

from strata_setup.actions import configure as job
from strata_setup.actions import preview
from strata_setup.actions import undo as undo_job
from strata_setup.actions.result import Result, command_for
from strata_setup.actions.tune import tune, tune_before_write
from strata_setup.cli.changes_view import show_changes
from strata_setup.cli.host_view import show_engines, show_host, show_statuses
from strata_setup.cli.options import flag, value
from strata_setup.cli.screen import Screen
from strata_setup.errors import BENCH, UNDO, WRITE, BadInput, Exit
from strata_setup.findings import Finding
from strata_setup.planning import HostPlan, plan_for
from strata_setup.tuner import messages
from strata_setup.tuner.cases import given_case, given_tokens
from strata_setup.tuner.tasks import BUDGET, MIN_GAIN, TuneRequest
from strata_setup.writer.changes import Change, render_env_file

WriteEnv = Annotated[bool, flag("--write-env", "Write the run configs, or else an env file.")]


def configure(
    screen: Screen,
    write_env: WriteEnv = False,
    tune: Annotated[bool, flag("--tune", "With --write-env: first tune what is missing.")] = False,
    undo: Annotated[bool, flag("--undo", "Take back the last write.")] = False,
    everything: Annotated[bool, flag("--all", "With --undo: take back all that we wrote.")] = False,
    off: Annotated[bool, flag("--off", "Run the engine with no table, until --on.")] = False,
    on: Annotated[bool, flag("--on", "Run it with its table again.")] = False,
) -> Exit:
    """Show what should change; with --write-env, change it."""
    if undo and (tune or off or on):
        raise BadInput("--undo does not go together with --tune, --off or --on")
    if everything and not undo:
        raise BadInput("--all goes with --undo", "for all cards, give --gpu all")
    if undo:
        return _undo(screen, everything=everything)
    screen.values |= {"off": off, "on": on}
    options = screen.options
    if tune and not write_env:
        raise BadInput(
            "--tune goes with --write-env", "to tune without writing, run strata-setup tune-missing"
        )
    if options.format and screen.json and not options.output and not write_env:
        raise BadInput("--format and --json both want stdout", "drop one, or add --write-env and --output")
    screen.stdout_taken = bool(options.format and not options.output and not screen.json)
    plan = job.plan_to_write(options, screen) if write_env else plan_for(options)
    if not screen.json:
        (show_engines if screen.stdout_taken else show_host)(screen, plan)
    if write_env:
        plan, findings = tune_first(screen, plan, agreed=tune)
        result = job.write(plan, screen, strict=screen.strict, more=findings)
    else:
        result = job.preview(plan, strict=screen.strict)
    if screen.json:
        return screen.emit(result)
    if screen.stdout_taken:
        return _print_variables(screen, result)
    if write_env:
        _show_written(screen, result, devices_shown=True)
    else:
        show_preview(screen, result, "What a write would do")
    if result.pending:
        screen.advise(command_for(plan, WRITE), "To do it: ")
    return result.exit_code


def tune_missing(
    screen: Screen,
    dry_run: Annotated[bool, flag("--dry-run", "Only show what would be tuned.")] = False,
    write_env: WriteEnv = False,
    force: Annotated[bool, flag("--force", "Also tune a card that has a table.")] = False,
    budget: Annotated[float, value("SECONDS", "How long the built-in tuner may search further.")] = BUDGET,
    from_log: Annotated[str | None, value("FILE|-", "Add rows for what this log shows uncovered.")] = None,
    shapes: Annotated[str | None, value("FILE", "Tune the shapes in this YAML file or table.")] = None,
    verify: Annotated[bool, flag("--verify", "Run the rows of the table in use, and judge them.")] = False,
    case: Annotated[list[str] | None, value("[TYPE,]T,N,K,LDY", "Tune this, and add it. Repeatable.")] = None,
    tokens: Annotated[str | None, value("T,T", "The token counts to tune each shape at.")] = None,
    min_gain: Annotated[float, value("RATIO", "What a rocBLAS kernel must gain to get a row.")] = MIN_GAIN,
) -> Exit:
    """Make a table for each card that has none."""
    request = TuneRequest(
        tuner=screen.values.get("tuner"),
        dry_run=dry_run,
        write_env=write_env,
        force=force,
        verify=verify,
        from_log=from_log,
        shapes=shapes,
        cases=[given_case(text) for text in case or ()],
        tokens=given_tokens(tokens) if tokens else (),
        min_gain=min_gain,
        budget=budget,
    )
    result = tune(screen.options, request, screen, strict=screen.strict)
    if screen.json:
        return screen.emit(result)
    for tuning in result.items if dry_run else ():
        messages.announce(screen, tuning.task, "Would tune")
        screen.say(messages.outlook(tuning.task), label="  ")
        messages.show_cases(screen, tuning.task.job.cases)
    screen.say()
    show_engines(screen, result.plan)
    if write_env and not dry_run:
        _show_written(screen, result)
    else:
        show_statuses(screen, result.plan)
        screen.show_findings(result)
    if any(tuning.table for tuning in result.items):
        screen.advise(command_for(result.plan, BENCH), "To measure prompt speed: ")
    return result.exit_code


def tune_first(screen: Screen, plan: HostPlan, *, agreed: bool) -> tuple[HostPlan, list[Finding]]:
    """Tune the cards without a table, if the user has said so, or says so now."""
    if agreed or (screen.may_ask and plan.has_card and not screen.quiet):
        return tune_before_write(plan, TuneRequest(screen.values.get("tuner")), screen, ask=not agreed)
    return plan, []


def show_preview(screen: Screen, result: Result[object], title: str) -> None:
    show_statuses(screen, result.plan, devices_shown=True)
    screen.show_findings(result, told_later=[command_for(result.plan, WRITE)] if result.pending else [])
    _show_changes(screen, result.plan, result.pending, title)
    if result.pending:
        screen.say()


def _show_changes(screen: Screen, plan: HostPlan, changes: Sequence[Change], title: str) -> None:
    if plan.cards and not changes and any(target.is_held for target in plan.targets):
        screen.heading("Nothing is changed, since not everything can be seen from here.")
    elif plan.cards:
        show_changes(screen, changes, title)


def show_next_step(screen: Screen, plan: HostPlan) -> None:
    if not plan.env_file:
        screen.say("Restart Strata to apply it.")
    elif plan.targets[0].choices.format == "systemd":
        screen.say("To apply it, run `systemctl daemon-reload`, and restart Strata's unit.")
    else:
        screen.say(
            f"Nothing loads {plan.env_file} by itself. Load it where Strata is started, and restart Strata."
        )
    screen.advise(command_for(plan, UNDO), "To take it back: ")


def _undo(screen: Screen, *, everything: bool) -> Exit:
    result = undo_job.undo(screen.options, screen, everything=everything)
    if screen.json:
        return screen.emit(result)
    if result.done:
        show_changes(screen, result.done, "Taken back")
    if result.written:
        show_statuses(screen, result.plan)
    screen.show_findings(result)
    if result.written:
        screen.say()
        screen.say("That holds from Strata's next start.")
    return result.exit_code


def _show_written(screen: Screen, result: Result[object], *, devices_shown: bool = False) -> None:
    _show_changes(screen, result.plan, result.done, "Written")
    show_statuses(screen, result.plan, devices_shown=devices_shown)
    screen.show_findings(result)
    if result.done:
        screen.say()
        show_next_step(screen, result.plan)


def _print_variables(screen: Screen, result: Result[object]) -> Exit:
    target, screen.result = result.plan.targets[0], result
    screen.tell(finding for finding in result.findings if finding.level != "note")
    if needs_write := preview.needs_a_write(target):
        message = "These variables serve every card only once its table is in place. Add --write-env."
        screen.say(message, label="warning: ", colour="yellow")
    if target.cards:
        sys.stdout.buffer.write(
            render_env_file(target, screen.options.format or "sh", preview.variables_now(target))
        )
        sys.stdout.flush()
    return Exit.UNTUNED if needs_write and screen.strict else result.exit_code
