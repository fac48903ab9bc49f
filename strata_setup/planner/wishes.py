"""What the user wants of one config: which cards, which remembered choices, and from which settings on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from strata_setup.blas import BOTH, HIPBLASLT
from strata_setup.engine import model, variables
from strata_setup.engine.model import Launch
from strata_setup.engine.variables import FP16_ROUTE, OFF, SWITCH
from strata_setup.facts.cards import Card, archs_of
from strata_setup.facts.config import ConfigFacts
from strata_setup.host import chips, hardware
from strata_setup.host.visibility import MASKS
from strata_setup.state.ledger import Choices


class Wishes(NamedTuple):
    choices: Choices  # as the ledger is to remember them
    selected: Sequence[str]  # the architectures that get a verdict
    served: Sequence[str]  # those, and any other whose table must survive a narrowed run
    affected: Sequence[str]  # all that the variables reach
    at_stake: Sequence[str]  # and those that they would reach, if the server lacks this shell's mask
    against_fp16: Sequence[str]  # those that lose by the FP16 route, whose variable holds for every card
    settings: Mapping[str, str]  # our variables, as the plan starts from them


def wishes_for(facts: ConfigFacts) -> Wishes:
    options, launch = facts.common.options, facts.today.shelf.launch
    selected = archs_of(facts.cards.selected) or list(dict.fromkeys(options.arch))
    tabled = _tabled(launch) if selected else []
    served = _served(facts, selected, tabled)
    affected = list(dict.fromkeys([*served, *archs_of(facts.cards.used), *(tabled if options.arch else ())]))
    hidden = archs_of(card for card in _hidden_by_the_shell(facts) if hardware.is_main(card.gpu))
    at_stake = list(dict.fromkeys([*affected, *hidden])) if facts.config else affected
    against_fp16 = [arch for arch in at_stake if arch not in chips.ROCBLAS_ONLY]
    settings = _switched_on(facts) if options.on else dict(facts.settings)
    if options.on and variables.fp16_route(settings) is False and not against_fp16:
        del settings[FP16_ROUTE]
    if facts.we_set(FP16_ROUTE) and set(against_fp16) & set(affected):
        settings.pop(FP16_ROUTE, None)
    return Wishes(_choices(facts), selected, served, affected, at_stake, against_fp16, settings)


def _choices(facts: ConfigFacts) -> Choices:
    options, earlier = facts.common.options, facts.line.choices
    is_off = options.off or (earlier.off and not options.on)
    set_aside = earlier.set_aside | _not_ours_for_off(facts) if is_off else {}
    return replace(
        earlier,
        format=(facts.common.env_file and options.format) or earlier.format,
        table_mode=options.table_mode or earlier.table_mode,
        off=is_off,
        set_aside=set_aside,
    )


def _not_ours_for_off(facts: ConfigFacts) -> dict[str, str]:
    """The values that `--off` takes the place of."""
    was_off = facts.line.choices.off
    return {
        name: value
        for name, value in facts.settings.items()
        if name in OFF and not (was_off and value == OFF[name])
    }


def _switched_on(facts: ConfigFacts) -> dict[str, str]:
    """`--on` brings back what `--off` set aside, and lifts the user's own "off" too."""
    settings = {name: value for name, value in facts.settings.items() if name not in OFF}
    settings |= facts.line.choices.set_aside | _not_ours_for_off(facts)
    if variables.switch(settings) is False and not settings.get(HIPBLASLT.variable):
        del settings[SWITCH]
    return settings


def _tabled(launch: Launch) -> list[str]:
    """The architectures for which the engine is given a table of their own today."""
    archs = dict.fromkeys(arch for _, arch in launch.kernels)
    return [arch for arch in archs if any(model.has_own_table(launch, blas, arch) for blas in BOTH)]


def _hidden_by_the_shell(facts: ConfigFacts) -> list[Card]:
    """A card that only this shell hides may well be the engine's."""
    if facts.config and any(mask in facts.config.env for mask in MASKS):
        return []
    return [card for card in facts.cards.all if card.number is None and not card.refused]


def _served(facts: ConfigFacts, selected: list[str], tabled: list[str]) -> list[str]:
    used = archs_of(facts.cards.used)
    if set(selected) <= set(tabled) or facts.common.options.table_mode != "single":
        used += archs_of(_hidden_by_the_shell(facts))
    named = len(facts.config.gpus) if facts.config else 0
    has_unseen_cards = bool(facts.config) if facts.common.options.arch else named > len(facts.cards.used)
    kept = [arch for arch in (*used, *tabled) if arch in tabled and (has_unseen_cards or arch in used)]
    return selected if set(kept) <= set(selected) else list(dict.fromkeys([*kept, *selected]))
