"""Which architectures a config's variables must serve: narrowing a run never costs another card its table."""

from collections.abc import Iterable, Iterator

from strata_setup.planner.cards import Card, Cards
from strata_setup.planner.context import Context
from strata_setup.planner.libraries import Runtime


def selected_archs(context: Context, cards: Cards) -> list[str]:
    return _archs(cards.selected) or list(dict.fromkeys(context.survey.options.arch))


def served_archs(context: Context, runtime: Runtime, cards: Cards) -> list[str]:
    """The selected architectures, behind any other that the config uses and has a table for."""
    selected, used = selected_archs(context, cards), _archs(cards.used)
    tabled = list(_tabled(context, runtime, used)) if selected else []
    if set(selected) <= set(tabled):  # a card that only this shell hides may well be the engine's
        used += _archs(card for card in cards.all if card.index is None)
    named = len(context.config.gpus) if context.config else 0
    unseen = named > (len(cards.used) or len(selected))  # it uses cards that we cannot look at
    kept = [arch for arch in (*used, *tabled) if arch in tabled and (unseen or arch in used)]
    return selected if set(kept) <= set(selected) else list(dict.fromkeys([*kept, *selected]))


def _tabled(context: Context, runtime: Runtime, used: list[str]) -> Iterator[str]:
    for kind, library in runtime.libraries.items():
        offered = [path for arch in used for path in context.offered(kind, arch, library.version or "")]
        for path in dict.fromkeys([*context.configured(kind), *offered]):
            table = context.catalog.load(path, "config").table
            if table and table.library == kind:
                yield table.arch


def _archs(cards: Iterable[Card]) -> list[str]:
    return list(dict.fromkeys(card.arch for card in cards if card.arch))
