"""A plan as people read it."""

import json
from collections.abc import Iterable, Sequence

from strata_setup.cli.session import Session, plain
from strata_setup.planner.matching import Choice
from strata_setup.planner.pipeline import Plan, Target
from strata_setup.writer.changes import Change

_COLOURS = {"matched": "green", "missing": "yellow", "unknown": "yellow", "unserved": "yellow"}
_SOURCES = {
    "option": "as given",
    "library": "by its own word",
    "manifest": "by BUILD.json",
    "header": "by its header",
}
_IDS = {"fit": "ids fit this build", "unchecked": "ids unchecked"}


def grid(session: Session, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.padding import Padding
    from rich.table import Column, Table

    table = Table(
        *(Column(title, overflow="fold") for title in header), box=None, pad_edge=False, header_style="dim"
    )
    for row in rows:
        table.add_row(*("-" if cell is None else plain(cell) for cell in row))
    session.console().print(Padding(table, (0, 0, 0, 2), expand=False))


def show_engine(session: Session, target: Target) -> None:
    engine = target.context.engine
    kind = "package" if engine and engine.packaged else "checkout" if engine and engine.checkout else "build"
    found = f"{engine.home} ({kind})" if engine else "none found; --engine DIR names one"
    session.say(found, label="Engine  ")
    if target.context.config:
        session.say(str(target.context.config.path), label="Config  ")


def show_engines(session: Session, plan: Plan) -> None:
    """Whatever an engine or a config made us load or run, the user sees its name."""
    for target in plan.targets:
        if target.context.engine or target.context.config:
            show_engine(session, target)


def show_host(session: Session, plan: Plan) -> None:
    """Configs that see the same cards and libraries share one listing of them."""
    shown: object = None
    for target in plan.targets:
        if shown:
            session.say()
        show_engine(session, target)
        if shown != (shown := (target.cards, target.runtime.installs, target.runtime.libraries)):
            _show_cards(session, target)
            _show_rocm(session, target)
        show_tables(session, target)


def show_tables(session: Session, target: Target) -> None:
    if target.choices:
        session.heading("Tables")
    for choice in target.choices:
        _show_table(session, target, choice)


def show_findings(session: Session, plan: Plan) -> None:
    if plan.findings:
        session.say()
        session.tell(plan.findings)


def show_changes(session: Session, changes: Sequence[Change], title: str) -> None:
    session.heading(title if changes else "Nothing needs to change.")
    for file, entry, edits in changes:
        verb = "create" if file.old is None else "remove" if file.new is None else "change"
        session.say(str(file.path), label=f"  {verb} ")
        for edit in edits:
            for sign, value, colour in (("-", edit.old, "red"), ("+", edit.after, "green")):
                if value not in (None, {}):
                    text = f"{'.'.join(edit.keys)} = {json.dumps(value, ensure_ascii=False)}"
                    session.say(text, label=f"    {sign} ", colour=colour)
        if entry and entry["kind"] == "env":
            for line in (file.new or b"").decode(errors="replace").splitlines():
                session.say(line, label="    + ", colour="green", wrap=False)


def show_verdicts(session: Session, plan: Plan) -> None:
    """One plain line for each card."""
    for target in (target for target in plan.targets if target.choices):
        session.heading(f"With {target.context.file}")
        choices = {choice.arch: choice for choice in target.choices}
        cards = [(str(card), choices[card.arch]) for card in target.cards.selected if card.arch]
        for name, choice in cards or choices.items():
            colour = (
                "yellow" if choice.state == "matched" and not choice.active else _COLOURS.get(choice.state)
            )
            word, why = _verdict(choice)
            session.say(f"{name} {why}.", label=f"  {word:<8}", colour=colour)


def _verdict(choice: Choice) -> tuple[str, str]:
    if choice.state == "matched" and choice.file:
        table = choice.file.path.name
        return (
            ("tuned", f"uses {table}") if choice.active else ("untuned", f"could use {table}, once written")
        )
    return {
        "missing": ("untuned", f"has no table for {choice.library}"),
        "off": ("off", "has its table switched off, by your choice"),
        "unserved": ("untuned", "has a table, but the engine can take only another card's"),
        "unknown": ("unknown", f"cannot be judged without the version of {choice.library}"),
        "not-needed": ("fine", "needs no table"),
    }[choice.state]


def _show_cards(session: Session, target: Target) -> None:
    rows = []
    for card in target.cards.all:
        arch = card.arch if card.arch == card.physical_arch else f"{card.arch} (is {card.physical_arch})"
        memory = f"{card.gpu.vram_bytes / 2**30:.1f} GiB" if card.gpu.vram_bytes else None
        use = "selected" if card in target.cards.selected else "hidden" if card.index is None else "left out"
        rows.append((card.index, card.gpu.name, arch, memory, card.gpu.pci, use))
    if rows:
        session.heading("Cards")
        grid(session, ("GPU", "Name", "Arch", "Memory", "PCI", ""), rows)


def _show_rocm(session: Session, target: Target) -> None:
    installs = target.runtime.installs
    libraries = [library for library in target.runtime.libraries.values() if library.path or library.version]
    if installs or libraries:
        session.heading("ROCm")
    if installs:
        rows = (
            (each.root, each.release, each.origin, "shadowed" if rank else "wins")
            for rank, each in enumerate(installs)
        )
        grid(session, ("Install", "Release", "Found by", ""), rows)
    for library in libraries:
        source = _SOURCES.get(library.source or "", "version unknown")
        session.say(f"{library}, {source}" + (f": {library.path}" if library.path else ""), label="  ")


def _show_table(session: Session, target: Target, choice: Choice) -> None:
    summary = f"{choice.arch} with {choice.library}"
    if choice.file and choice.file.table:
        summary += f": {len(choice.file.table.rows)} rows, {_IDS[choice.fit.ids]}"
    session.say(summary, label=f"  {choice.state:<11}", colour=_COLOURS.get(choice.state))
    if choice.file:
        shipped = choice.file.origin == "shipped"
        session.say(
            f"{choice.name}, shipped with strata-setup" if shipped else str(target.table_path(choice)),
            label=" " * 13,
        )
