"""The host and its findings, as people read them."""

from collections.abc import Collection, Iterable, Sequence

from strata_setup.actions.outcome import Outcome
from strata_setup.cli.session import Session, plain
from strata_setup.engine.installs import Engine
from strata_setup.facts.cards import Card
from strata_setup.fixes import Fix
from strata_setup.host.rocm import Install
from strata_setup.host.versions import Library
from strata_setup.planner.plan import Plan

_VERSION_FROM = {
    "option": " (as you gave it)",
    "manifest": " (version from BUILD.json)",
    "header": " (version from its header)",
}
_NAMED_BY = {"bundle": "the engine's own", "distro": "the distro's", "config": "named by the config"}


def grid(session: Session, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.padding import Padding
    from rich.table import Column, Table

    columns = (Column(title, overflow="fold") for title in header)
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*("-" if cell is None else plain(cell) for cell in row))
    session.console().print(Padding(table, (0, 0, 0, 2), expand=False))


def show_engines(session: Session, plan: Plan) -> None:
    """Whatever an engine or a config made us load or run, the user sees its name."""
    engines = (config.plan.facts.engine for config in plan.configs)
    for text in dict.fromkeys(f"{engine.home} ({_kind(engine)})" for engine in engines if engine):
        session.say(text, label="Engine  ")
    for config in filter(None, (each.plan.facts.config for each in plan.configs)):
        session.say(str(config.path), label="Config  ")


def show_host(session: Session, plan: Plan) -> None:
    """Once, however many configs there are."""
    if not any(config.plan.facts.engine or config.plan.facts.config for config in plan.configs):
        session.say("none found; --engine DIR names Strata's folder", label="Engine  ")
    show_engines(session, plan)
    _show_cards(session, plan)
    _show_rocm(session, plan)


def show_findings(session: Session, outcome: Outcome, told_later: Collection[Fix] = ()) -> None:
    if any(session.verbose or not finding.minor for finding in outcome.findings):
        session.say()
    session.tell(
        outcome.findings, configs=len(outcome.plan.configs) if outcome.plan else 1, told_later=told_later
    )


def _kind(engine: Engine) -> str:
    if engine.packaged:
        return "package"
    return "checkout" if engine.checkout else "build"


def _show_cards(session: Session, plan: Plan) -> None:
    used = {card.position for config in plan.configs for card in config.plan.facts.cards.selected}
    if cards := plan.configs[0].plan.facts.cards.all:
        session.heading("Cards")
        rows = ((card.number, card.gpu.name, _arch(card), _memory(card), _use(card, used)) for card in cards)
        grid(session, ("GPU", "Name", "Chip", "Memory", ""), rows)


def _arch(card: Card) -> str | None:
    return card.arch if card.arch == card.physical_arch else f"{card.arch} (is {card.physical_arch})"


def _memory(card: Card) -> str | None:
    return f"{card.gpu.vram_bytes / 2**30:.1f} GiB" if card.gpu.vram_bytes else None


def _use(card: Card, used: Collection[int]) -> str:
    if card.position in used:
        return "selected"
    if card.refused:
        return "refused by ROCm"
    return "hidden" if card.number is None else "left out"


def _show_rocm(session: Session, plan: Plan) -> None:
    plans = [config.plan for config in plan.configs]
    winners = {each.winner.root for each in plans if each.winner}
    installs = {install.root: install for each in plans for install in each.facts.installs}
    libraries = [verdict.match.library for verdict in plan.verdicts]
    if session.verbose or not libraries:
        libraries = [library for each in plans for library in each.scenario.order.libraries.values()]
    libraries = [library for library in dict.fromkeys(libraries) if library.path or library.version]
    if installs or libraries:
        session.heading("ROCm")
    if installs:
        rows = ((root, each.release, _role(each, root in winners)) for root, each in installs.items())
        grid(session, ("Folder", "Release", ""), rows)
    for library in libraries:
        session.say(_described(library), label="  ")


def _role(install: Install, wins: bool) -> str:
    return ", ".join(filter(None, ["in use" if wins else "not used", _NAMED_BY.get(install.origin)]))


def _described(library: Library) -> str:
    source = _VERSION_FROM.get(library.source or "", "") if library.version else " (version unknown)"
    return f"{library}{source}: {library.path}" if library.path else f"{library}{source}"
