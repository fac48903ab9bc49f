"""A card's status in words."""

from datetime import datetime

from strata_setup.catalog.shapes import USUAL_MODEL
from strata_setup.engine.model import Cause, Doubt
from strata_setup.findings import counted
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.messages.wording import day, whose
from strata_setup.planner.status import Reason
from strata_setup.state.results import Benchmark, Comparison

DOUBTS = {
    Doubt.NO_EXECUTABLE: "we cannot tell what this engine does with tables",
    Doubt.ODD_EXECUTABLE: "we cannot tell what this engine does with tables",
    Doubt.LIST: "only some engines read a list of tables",
    Doubt.SIBLING: "only some engines load a table that was made for another card",
    Doubt.SHAPES: "we do not know the shapes of this model",
    Doubt.NO_KERNEL_FILES: "the library's kernel files were not found",
    Doubt.OVERLAY: "a preset or a launch file, which may beat the config, cannot be read",
    Doubt.START: "the engine may not start",
    Doubt.DIES: "rocBLAS, which computes all that no table covers, has no kernels for it",
    Doubt.UNREAD: "something that bears on it cannot be read",
    Doubt.INDEX: "the library's kernel index cannot be read, so its ids may be another build's",
    Doubt.NAMES: "its names file cannot be used, so its ids may be another build's",
    Doubt.OTHER_LIBRARY: "that is for another library than we expect the engine to load",
    Doubt.OLD_START: "the config has changed since the start that showed it",
}
_BY_STATUS = {
    "tuned": "uses {table}.",
    "ready": "gets {table} wherever that file is loaded.",
    "outdated": "runs with another table. It can have a better one: {table}.",
    "uncertain": "is set up for {table}, but {doubt}.",
    "slower": "uses {table}, and is slower with it.",
    "no-table": "can have none: this engine reads no {library.blas.title} tables.",
}
_BY_REASON = {
    Reason.NO_TABLE: "has no table for {library}.",
    Reason.NOT_GIVEN: "has a table that fits, but the engine is not given it.",
    Reason.NOT_WRITTEN: "runs without a table. This one fits it: {table}.",
    Reason.NOT_USED: "has {table}, but the config does not run the engine on this card.",
    Reason.NO_START: "has {table}, but the engine lacks a library, and will not start.",
    Reason.DIES: "cannot read a long prompt: rocBLAS has no kernels for it.",
    Reason.ELSEWHERE: "cannot be judged from here: its engine is on another machine, or in a container.",
    Reason.LOG: "is set up for {table}, but the last start in the log did not run it.",
    Reason.FOUND_NOTHING: "needs no table: tuning found nothing faster.",
    Reason.GAINS_LITTLE: "needs no table: with {library}, owners report next to no gain from one.",
    Reason.MEASURED_SLOWER: "gets no table: the engine did worse with it when measured.",
}
_NOT_GIVEN_BECAUSE = {
    Cause.NOT_BUILT: "cannot be used: the engine was not built for it.",
    Cause.NO_LOADER: "can have no table: the engine was built without hipBLASLt.",
    Cause.NO_KERNELS: "cannot be tuned: its library has no kernels for it.",
    Cause.ROUTE: "has a table, but its prompts take a route that does not use it.",
}


def sentence(card: CardPlan) -> str:
    """Return what follows a card's name in its status line."""
    if card.status == "off":
        return (
            "loses its table with this change."
            if card.today.tuned
            else "runs without a table, by your choice."
        )
    if card.is_unsafe and card.reason is Reason.NOT_GIVEN:
        return "gets no table: one could reset this GPU."
    if card.status == "unknown" and not card.reason and card.library.version:
        return "is given a table that is newer than this strata-setup."
    if card.status == "unknown" and not card.reason:
        return f"cannot be judged without the version of {card.library}."
    if card.reason is Reason.NOT_GIVEN and card.planned.cause in _NOT_GIVEN_BECAUSE:
        return _NOT_GIVEN_BECAUSE[card.planned.cause]
    if card.reason is Reason.NO_TABLE and card.may_run_another_model:
        return "is given a table that may be for another model: it has none of the shapes that we expect."
    if card.reason is Reason.NO_TABLE and card.model is not USUAL_MODEL:
        unknown = "" if card.model.is_known else ", a model whose shapes we do not know"
        return f"has no table for {card.library} and {card.model.name}{unknown}."
    template = _BY_REASON[card.reason] if card.reason else _BY_STATUS[card.status]
    return template.format(table=_table(card), library=card.library, doubt=card.doubt and DOUBTS[card.doubt])


def basis(card: CardPlan) -> str:
    """Say what a card's status rests on."""
    if card.benchmark and (card.evidence == "measured" or card.reason is Reason.MEASURED_SLOWER):
        return _measured(card.benchmark)
    is_unchecked = card.fit.ids == "unchecked" and card.fit.detail and not card.planned.has_bad_file
    on_ids = f"Not checked against your build of ROCm: {card.fit.detail}." if is_unchecked else ""
    if card.status in ("tuned", "ready"):
        is_seen = card.evidence == "loaded"
        source = (
            "The engine's log shows it loaded."
            if is_seen
            else "Predicted from the settings: no log shows it yet."
        )
        return f"{source} {on_ids}".strip()
    return on_ids if card.status in ("uncertain", "outdated") or card.reason is Reason.NOT_WRITTEN else ""


def doubt_on(card: CardPlan) -> str | None:
    """Say why a card that is set up for a table may not run it, for the JSON's `uncertain`."""
    if card.reason is Reason.LOG:
        return "the last start in the log did not run it"
    return DOUBTS[card.doubt] if card.doubt else None


def _table(card: CardPlan) -> str:
    if card.table:
        return f"{card.table.path.name} ({whose(card.table)})"
    if card.logged:
        return f"a table of {counted(card.logged.rows, 'row')} that is set outside its config, as in a unit"
    return "no table"


def _measured(benchmark: Benchmark) -> str:
    results = [f"{_gain(prompt)} at {prompt.tokens:,} tokens" for prompt in benchmark.prompt]
    decoding = f"; decoding {_gain(benchmark.decode)}" if benchmark.decode else ""
    when = day(datetime.fromisoformat(benchmark.measured).timestamp())
    return f"Measured {when}: prompts {', '.join(results)}{decoding}."


def _gain(comparison: Comparison) -> str:
    if comparison.verdict == "unclear":
        return "unclear"
    return (
        "the same" if comparison.verdict == "same" else f"{abs(comparison.gain - 1):.0%} {comparison.verdict}"
    )
