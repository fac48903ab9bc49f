"""One plain verdict for each card under each config, with what it rests on."""

from datetime import datetime
from typing import NamedTuple

from strata_setup.cli.session import Session
from strata_setup.facts.offers import Offer
from strata_setup.planner.evidence import DOUBTS, Evidence
from strata_setup.planner.plan import Judged, Plan
from strata_setup.planner.verdicts import Verdict
from strata_setup.planner.wording import day, whose
from strata_setup.state.benchmarks import Benchmark, Comparison

_COLOURS = {"tuned": "green", "ready": "green", "fine": "green", "off": None}
_WHY_UNSERVED = {
    "not-built": "cannot be used: the engine was not built for it.",
    "no-loader": "can have no table: the engine was built without hipBLASLt.",
    "no-kernels": "cannot be tuned: its library has no kernels for it.",
    "route": "has a table, but its prompts take a route that does not use it.",
}


class Line(NamedTuple):
    word: str
    text: str  # follows the card's name
    basis: str = ""


def show_verdicts(session: Session, plan: Plan, *, cards_shown: bool = False) -> None:
    """Configs that fare alike stand together."""
    listed = plan.configs[0].plan.facts.cards.all if cards_shown else ()
    groups: dict[tuple[tuple[str, Line], ...], list[str]] = {}
    for config in (config for config in plan.configs if config.plan.verdicts):
        facts = config.plan.facts
        lines = {verdict.arch: _line(config, verdict) for verdict in config.plan.verdicts}
        cards = [card for card in facts.cards.selected if card.arch]
        named = [
            (f"GPU {card.number}" if card in listed else str(card), lines[card.arch or ""]) for card in cards
        ]
        name = str(facts.file) if plan.common.env_file else facts.file.name
        groups.setdefault(tuple(named or lines.items()), []).append(name)
    for group, names in groups.items():
        session.say()
        session.say(", ".join(names), label="With ")
        for card, line in group:
            session.say(
                f"{card} {line.text}", label=f"  {line.word:<10}", colour=_COLOURS.get(line.word, "yellow")
            )
            if line.basis:
                session.say(line.basis.strip(), label=" " * 12)


def _line(config: Judged, verdict: Verdict) -> Line:
    library = verdict.match.library
    if verdict.state == "matched" and verdict.offer:
        return _matched(config, verdict, verdict.offer, config.evidence[verdict.arch])
    if verdict.state == "off":
        is_done = not verdict.today.tuned
        return Line(
            "off", "runs without a table, by your choice." if is_done else "loses its table with this change."
        )
    if verdict.state == "not-needed" and verdict.match.found_nothing:
        return Line("fine", "needs no table: tuning found nothing faster.")
    if verdict.state == "not-needed":
        return Line("no table", f"can have none: this engine reads no {library.blas.title} tables.")
    if verdict.state == "unknown" and library.version:
        return Line("unknown", "is given a table that is newer than this strata-setup.")
    if verdict.state == "unknown":
        return Line("unknown", f"cannot be judged without the version of {library}.")
    if verdict.state == "unserved":
        otherwise = "has a table that fits, but the engine is not given it."
        return Line("untuned", _WHY_UNSERVED.get(verdict.planned.broken or "", otherwise))
    return Line("untuned", f"has no table for {library}.")


def _matched(config: Judged, verdict: Verdict, offer: Offer, evidence: Evidence) -> Line:
    table = f"{offer.file.path.name} ({whose(offer)})"
    is_unchecked = verdict.fit.ids == "unchecked" and verdict.fit.detail
    on_ids = f"Its ids are unchecked: {verdict.fit.detail}." if is_unchecked else ""
    if verdict.hindrance:
        return Line("untuned", f"has {table}, but {verdict.hindrance}.")
    if not verdict.active and verdict.today.tuned:
        return Line("outdated", f"runs with another table. A write gives it {table}.", on_ids)
    if not verdict.active:
        return Line("untuned", f"runs without a table. A write gives it {table}.", on_ids)
    if evidence.contradicted:
        return Line("untuned", f"is set up for {table}, but the last start in the log did not run it.")
    if evidence.doubt:
        return Line("uncertain", f"is set up for {table}, but {DOUBTS[evidence.doubt]}.", on_ids)
    if evidence.benchmark:
        return Line("tuned", f"uses {table}.", _measured(evidence.benchmark))
    if evidence.level == "loaded":
        return Line("tuned", f"uses {table}.", f"The engine's log shows it loaded. {on_ids}")
    basis = f"Predicted from the settings: no log shows it yet. {on_ids}"
    if config.plan.facts.common.env_file:
        return Line("ready", f"gets {table} wherever that file is loaded.", basis)
    return Line("tuned", f"uses {table}.", basis)


def _measured(benchmark: Benchmark) -> str:
    results = [f"{_gain(each)} at {each.tokens:,} tokens" for each in benchmark.prompt]
    decoding = f"; decoding {_gain(benchmark.decode)}" if benchmark.decode else ""
    when = day(datetime.fromisoformat(benchmark.measured).timestamp())
    return f"Measured {when}: prompts {', '.join(results)}{decoding}."


def _gain(comparison: Comparison) -> str:
    return (
        "the same" if comparison.verdict == "same" else f"{abs(comparison.gain - 1):.0%} {comparison.verdict}"
    )
