"""The `tables` commands."""

from collections.abc import Sequence
from typing import Annotated

import typer

from strata_setup.actions.result import Result, command_for
from strata_setup.actions.tables import check, export, keep, remove, review
from strata_setup.actions.tables.review import Review, cards_for, coverage
from strata_setup.cli.host_view import show_engines
from strata_setup.cli.options import value
from strata_setup.cli.screen import Screen, plain
from strata_setup.errors import WRITE, Exit
from strata_setup.findings import counted
from strata_setup.planner.messages.wording import day
from strata_setup.planning import HostPlan

_COLUMNS = "  {id:<8}  {name:<{width}}  {rows:>4}  {shapes:>6}  "
_BELOW_NAME = " " * 12


def list_tables(screen: Screen) -> Exit:
    """Show the tables for this host's cards, and which of them serve."""
    result = review.list_tables(screen.options)
    if screen.json:
        return screen.emit(result)
    show_engines(screen, result.plan)
    ordered = sorted(result.items, key=lambda one: (not one.passes, one.file.origin == "shipped", _name(one)))
    elsewhere = [one for one in ordered if one.file.table and not cards_for(result.plan, one.file)]
    _show_list(
        screen,
        result.plan,
        "For this host's cards",
        [one for one in ordered if one not in elsewhere],
        explained=True,
    )
    if screen.verbose or not result.plan.cards:
        _show_list(screen, result.plan, "For other cards", elsewhere, explained=False)
    elif elsewhere:
        screen.say()
        screen.say(f"(--verbose also lists {counted(len(elsewhere), 'table')} for other cards.)")
    return result.exit_code


def check_tables(screen: Screen, files: Annotated[list[str], typer.Argument(metavar="FILE...")]) -> Exit:
    """Say whether the engine would take these, and gain."""
    result = check.check_tables(screen.options, files)
    if screen.json:
        return screen.emit(result)
    show_engines(screen, result.plan)
    for checked in result.items:
        facts = f": {counted(len(checked.file.rows), 'row')}, ids {checked.ids}" if checked.file.table else ""
        label, colour = ("  valid: ", "green") if checked.passes else ("invalid: ", "red")
        screen.say(f"{checked.file.path}{facts}", label=label, colour=colour)
        screen.tell(checked.findings)
    return result.exit_code


def add_table(
    screen: Screen,
    file: Annotated[str, typer.Argument(metavar="FILE|DIR")],
    from_rocm: Annotated[
        str | None, value("DIR", "Its ids are those of this ROCm: carry it to yours.")
    ] = None,
) -> Exit:
    """Keep a table, or a folder of them, in your library."""
    result = keep.add_table(screen.options, screen, file, from_rocm)
    return _show_outlook(screen, result, "Kept" if result.written else "Already kept")


def use_table(screen: Screen, table: Annotated[str, typer.Argument(metavar="ID|FILE")]) -> Exit:
    """Choose a table, from the next write on."""
    return _show_outlook(screen, keep.use_table(screen.options, screen, table), "Chosen")


def remove_table(screen: Screen, table: Annotated[str, typer.Argument(metavar="ID")]) -> Exit:
    """Drop a kept table that no config uses."""
    result = remove.remove_table(screen.options, screen, table)
    if screen.json:
        return screen.emit(result)
    for path in result.written:
        screen.say(f"Removed {path}")
    return result.exit_code


def export_table(screen: Screen, folder: Annotated[str, typer.Argument(metavar="DIR")]) -> Exit:
    """Prepare the table in use as a contribution to Strata."""
    result = export.export_table(screen.options, screen, folder)
    if screen.json:
        return screen.emit(result)
    for path in result.items:
        screen.say(f"{'Wrote' if path in result.written else 'Unchanged:'} {path}")
    screen.tell(result.findings)
    if result.items:
        screen.say("Read PR.md, and fill in what is not known. Nothing was sent anywhere.")
    return result.exit_code


def _show_outlook(screen: Screen, result: Result[Review], verb: str) -> Exit:
    if screen.json:
        return screen.emit(result)
    plan = result.plan
    show_engines(screen, plan)
    for kept in result.items:
        is_told_below = not kept.passes and cards_for(plan, kept.file)
        outlook = "" if is_told_below else f" For this host: {kept.reason}."
        screen.say(f"{verb}: {kept.file.id}, {_name(kept)}.{outlook}")
    for path in result.written:
        screen.say(str(path), label="  in ")
    screen.tell(result.findings, configs=len(plan.targets))
    if any(kept.passes for kept in result.items) and any(target.changes_tables for target in plan.targets):
        screen.advise(command_for(plan, WRITE), "Next: ")
    return result.exit_code


def _show_list(
    screen: Screen, plan: HostPlan, title: str, reviews: Sequence[Review], *, explained: bool
) -> None:
    """List tables. The reason has a line of its own, so that nothing is cut at 80 columns."""
    if not reviews:
        return
    width = max(map(len, map(_name, reviews)))
    screen.heading(title)
    screen.say(
        _COLUMNS.format(id="ID", name="Table", width=width, rows="Rows", shapes="Shapes") + "From", wrap=False
    )
    for listed in reviews:
        file, table = listed.file, listed.file.table
        columns = _COLUMNS.format(
            id="-" if file.data is None else file.id,
            name=_name(listed),
            width=width,
            rows=len(table.rows) if table else "-",
            shapes="/".join(map(str, coverage(plan, table))) if table else "-",
        )
        screen.say(columns + file.provenance + (f" {day(listed.when)}" if listed.when else ""), wrap=False)
        if explained:
            screen.say(listed.reason, label=_BELOW_NAME)
        if file.record and file.record.source_id:
            screen.say(
                f"carried over from table {file.record.source_id}, and unmeasured on this build",
                label=_BELOW_NAME,
            )
        if not table or file.provenance in ("engine", "option", "config") or screen.verbose:
            screen.say(str(file.path), label=_BELOW_NAME)


def _name(listed: Review) -> str:
    file = listed.file
    return plain(file.table.name if file.table else file.path.name).removesuffix(".txt")
