"""Where a target's plan starts: the cards that it is for, the user's choices, and the engine's libraries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import structs

from strata_setup.blas import BOTH, HIPBLASLT
from strata_setup.catalog.files import TableFile
from strata_setup.engine import model, variables
from strata_setup.engine.model import Enabled, EngineInputs
from strata_setup.engine.variables import FP16_ROUTE, OFF, SWITCH
from strata_setup.facts.devices import Device, archs_of
from strata_setup.facts.target import TargetFacts
from strata_setup.host import chips
from strata_setup.host.hardware import MASKS
from strata_setup.host.paths import HostPath
from strata_setup.planner.libraries import would_harm
from strata_setup.planner.switches import review_winners
from strata_setup.state.ledger import Choices
from strata_setup.state.results import Winners


class Claim(NamedTuple):
    """A table that another run config counts on."""

    table: TableFile
    config: HostPath


@dataclass(frozen=True)
class Draft(TargetFacts):
    """A target's plan before any table is chosen. Each list of architectures holds the one above it."""

    selected: Sequence[str]  # these get a status
    served: Sequence[str]  # these get a table: a run that --gpu narrows must not cost another card its own
    affected: Sequence[str]  # the variables reach these
    at_stake: Sequence[str]  # and would reach these, if the server lacks this shell's mask
    choices: Choices  # as the ledger is to remember them
    base_settings: Mapping[str, str]  # our variables that the plan starts from
    base: EngineInputs  # with those variables, and the libraries that the plan goes with
    claimed: Mapping[HostPath, Claim]  # the tables that other configs count on, by their places
    winners: Winners | None  # the speed switches of ours that the config is to have
    lapsed: Sequence[str]  # those that were measured on another executable or card

    @property
    def is_held(self) -> bool:
        """Whether its settings must stay as they are: the one rule for what cannot be seen.

        While something that bears on a target is unknown, no table that may be working is replaced or
        removed, and no library folder moves. With no table it may get one, if its engine is here and its
        library is settled.
        """
        opened = (model.opened(model.at_best(self.base), blas, arch) for blas, arch in self.base.kernels)
        is_set = variables.switch(self.base.env) or any(self.base.env.get(blas.variable) for blas in BOTH)
        is_library_in_doubt = not self.rocm_path and self.reordered.libraries != self.before.libraries
        is_at_risk = is_set or any(opened) or is_library_in_doubt
        return not self.choices.off and (self.is_elsewhere or (self.has_unknowns and is_at_risk))

    @property
    def fp16_losers(self) -> list[str]:
        """The architectures that lose by the FP16 route, whose variable holds for every card."""
        return _fp16_losers(self.at_stake)


def make_draft(facts: TargetFacts) -> Draft:
    """Decide which cards count, and which libraries the engine is to load."""
    options = facts.options
    selected = archs_of(facts.devices.selected) or list(dict.fromkeys(options.arch))
    tabled = _tabled(facts.before) if selected else []
    served = _served(facts, selected, tabled)
    affected = list(
        dict.fromkeys([*served, *archs_of(facts.devices.used), *(tabled if options.arch else ())])
    )
    hidden = archs_of(device for device in _hidden_by_the_shell(facts) if device.gpu.is_main)
    at_stake = list(dict.fromkeys([*affected, *hidden])) if facts.config else affected
    choices = _choices(facts)
    settings = _switched_on(facts) if options.on else dict(facts.written)
    if not choices.off and not facts.has_unknowns:
        settings |= _able_to_return(facts, selected, choices.set_aside)
    if options.on and variables.fp16_route(settings) is False and not _fp16_losers(at_stake):
        del settings[FP16_ROUTE]
    if facts.we_set(FP16_ROUTE) and _fp16_losers(affected):
        settings.pop(FP16_ROUTE, None)
    winners, lapsed = review_winners(facts)
    settings = {name: value for name, value in settings.items() if name not in lapsed}
    env = facts.env_with(settings)
    draft = Draft(
        **vars(facts),
        selected=selected,
        served=served,
        affected=affected,
        at_stake=at_stake,
        choices=choices,
        base_settings=settings,
        base=facts.before._replace(env=env),
        claimed={place: Claim(facts.places[place], user) for place, user in facts.other_users.items()},
        winners=winners,
        lapsed=lapsed,
    )
    reordered = facts.reordered._replace(env=env)
    return replace(draft, base=reordered) if _may_reorder(draft, reordered) else draft


def table_from_elsewhere(facts: TargetFacts, arch: str) -> Enabled | None:
    """Return the log's line on a table that works for a card, though no setting that we see leads to it.

    A unit or a start script may set the variable. Where we once set it, the start is an earlier one.
    A later change to the config leaves the unit as it is, so the start still counts.
    """
    log, card = facts.log, model.predict(facts.before, arch)
    if not (log and (start := log.start)) or (log.outdated and log.superseded):
        return None
    if card.blas.variable in {**facts.written, **facts.record.variables} or facts.env_file:
        return None
    lines = [line for line in start.enabled if (line.arch, line.blas) == (arch, card.blas) and line.rows]
    if not lines or lines[0] == model.expected_line(facts.before, arch):
        return None
    if log.outdated and not _is_worth_sparing(facts.before, lines[0]):
        return None
    return lines[0] if start.shows_working(lines[0]) else None


def _is_worth_sparing(inputs: EngineInputs, line: Enabled) -> bool:
    """Tell whether an earlier start's table would still load, and is not just the one in `tuning/`."""
    engines_own = model.expected_line(inputs._replace(finds_own_table=frozenset([line.arch])), line.arch)
    return line.version == inputs.libraries[line.blas].version and line != engines_own


def _may_reorder(draft: Draft, reordered: EngineInputs) -> bool:
    if draft.choices.off or draft.is_held or (draft.has_unknowns and not draft.rocm_path):
        return False
    if draft.rocm_path or not draft.before.starts:
        return True
    log_shows_a_table = draft.before.finds_own_table or any(
        table_from_elsewhere(draft, arch) for arch in draft.served
    )
    return not log_shows_a_table and not would_harm(draft.base, reordered, draft.at_stake)


def _fp16_losers(archs: Sequence[str]) -> list[str]:
    return [arch for arch in archs if arch not in chips.ROCBLAS_ONLY]


def _choices(facts: TargetFacts) -> Choices:
    options, earlier = facts.options, facts.record.choices
    is_off = options.off or (earlier.off and not options.on)
    return structs.replace(
        earlier,
        format=(facts.env_file and options.format) or earlier.format,
        table_mode=options.table_mode or earlier.table_mode,
        off=is_off,
        set_aside=_set_aside(facts, is_off=is_off),
    )


def _set_aside(facts: TargetFacts, *, is_off: bool) -> dict[str, str]:
    """Return the values that wait to come back. One that the user has set since takes its place."""
    earlier = facts.record.choices
    if earlier.off:
        return earlier.set_aside | _displaced_by_off(facts) if is_off else {}
    waiting = {
        name: value
        for name, value in earlier.set_aside.items()
        if not facts.written.get(name) or facts.we_set(name)
    }
    return _displaced_by_off(facts) | waiting if is_off else waiting


def _able_to_return(facts: TargetFacts, archs: Sequence[str], set_aside: Mapping[str, str]) -> dict[str, str]:
    """Return the user's paths for which another table has stood in, and which serve again."""

    def serves(name: str) -> bool:
        inputs = facts.before._replace(env=facts.env_with({**facts.written, name: set_aside[name]}))
        cards = [card for arch in archs if (card := model.predict(inputs, arch)).blas.variable == name]
        fits = [inputs.fit(card.file, card.arch) for card in cards if card.file and not card.has_bad_file]
        return any(not fit.is_unread for fit in fits)  # it may have been set aside for its ids

    return {name: value for name, value in set_aside.items() if serves(name)}


def _displaced_by_off(facts: TargetFacts) -> dict[str, str]:
    """Return the values that `--off` takes the place of."""
    was_off = facts.record.choices.off
    return {
        name: value
        for name, value in facts.written.items()
        if name in OFF and not (was_off and value == OFF[name])
    }


def _switched_on(facts: TargetFacts) -> dict[str, str]:
    """Return the variables after `--on`, which brings back what `--off` set aside, and lifts any "off"."""
    settings = {name: value for name, value in facts.written.items() if name not in OFF}
    choices = facts.record.choices
    settings |= (choices.set_aside if choices.off else {}) | _displaced_by_off(facts)
    if variables.switch(settings) is False and not settings.get(HIPBLASLT.variable):
        del settings[SWITCH]
    return settings


def _tabled(inputs: EngineInputs) -> list[str]:
    """List the architectures for which the engine is given a table of their own."""
    archs = dict.fromkeys(arch for _, arch in inputs.kernels)
    return [arch for arch in archs if any(model.has_own_table(inputs, blas, arch) for blas in BOTH)]


def _hidden_by_the_shell(facts: TargetFacts) -> list[Device]:
    """List the cards that only this shell hides, which may well be the engine's."""
    if facts.config and any(mask in facts.config.env for mask in MASKS):
        return []
    return [device for device in facts.devices.all if device.is_hidden]


def _served(facts: TargetFacts, selected: list[str], tabled: list[str]) -> list[str]:
    used = archs_of(facts.devices.used)
    if set(selected) <= set(tabled) or facts.options.table_mode != "single":
        used += archs_of(_hidden_by_the_shell(facts))
    if facts.config and facts.config.launch:  # the next launch may choose other cards
        used += archs_of(facts.devices.all)
    named = len(facts.config.prompt_gpus) if facts.config else 0
    has_unseen_cards = bool(facts.config) if facts.options.arch else named > len(facts.devices.used)
    kept = [arch for arch in (*used, *tabled) if arch in tabled and (has_unseen_cards or arch in used)]
    return selected if set(kept) <= set(selected) else list(dict.fromkeys([*kept, *selected]))
