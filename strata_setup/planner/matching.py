"""Which table an architecture gets, and why those ahead of it do not serve."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog import shapes
from strata_setup.catalog.table import table_name
from strata_setup.engine import model, variables
from strata_setup.engine.model import Launch
from strata_setup.engine.objections import Objection
from strata_setup.facts.config import ConfigFacts, Scenario
from strata_setup.facts.offers import Offer
from strata_setup.host.versions import Library
from strata_setup.planner.wishes import Wishes


class Miss(NamedTuple):
    offer: Offer
    objection: Objection


class Match(NamedTuple):
    arch: str
    library: Library
    offer: Offer | None = None  # the table that fits
    misses: Sequence[Miss] = ()
    found_nothing: Offer | None = None  # a tuning run on this build in which nothing beat the default
    switched_off: bool = False
    hands_off: bool = False  # whatever the library's variables say, we leave as it is

    @property
    def name(self) -> str:
        """The file name that its table has, or would have."""
        return table_name(self.arch, self.library.blas, self.library.version or "")


def match(facts: ConfigFacts, scenario: Scenario, wishes: Wishes, launch: Launch, arch: str) -> Match:
    """`launch` has the variables that the plan starts from."""
    now = model.predict(launch, arch)
    is_off = wishes.choices.off or _is_switched_off(facts, launch, now)
    result = Match(arch, launch.libraries[now.blas], switched_off=is_off, hands_off=is_off)
    if now.broken in ("not-built", "no-loader", "no-kernels", "no-version"):
        return result._replace(hands_off=True)
    given = _given(scenario, wishes, now)
    misses: list[Miss] = []
    for offer in _candidates(facts, scenario, launch, now, given):
        if offer.found_nothing:
            return result._replace(misses=misses, found_nothing=offer)
        objection = model.judge(launch, offer.file, now.blas, arch)
        if not objection:
            is_in_use = given and given.file.data == offer.file.data and offer.origin != "option"
            return result._replace(offer=given if is_in_use else offer, misses=misses)
        misses.append(Miss(offer, objection))
        if offer is given and _may_know_better(facts, scenario, launch, misses[-1], arch):
            return result._replace(misses=misses, hands_off=True)
    return result._replace(misses=misses)


def _given(scenario: Scenario, wishes: Wishes, now: model.Prediction) -> Offer | None:
    """The table that the engine tries for this card, unless it is another card's own."""
    table = now.file.table if now.file else None
    is_anothers = table and table.arch != now.arch and table.arch in wishes.served
    return scenario.shelf.given[now.file.path] if now.file and not is_anothers else None


def _may_know_better(facts: ConfigFacts, scenario: Scenario, launch: Launch, miss: Miss, arch: str) -> bool:
    """Whether a table that we see no use in stays, since we cannot prove the user wrong.

    Their engine may read a newer format, their model have other shapes, or their build share a sibling's ids.
    """
    cause = miss.objection.cause
    is_unproven = cause == "sibling" and scenario.shelf.fit(miss.offer, arch).ids == "unchecked"
    if cause == "shapes" or is_unproven:
        return miss.offer.is_for_another_model or _is_users_pick(facts, launch, miss.offer)
    return cause == "newer"


def _candidates(
    facts: ConfigFacts, scenario: Scenario, launch: Launch, now: model.Prediction, given: Offer | None
) -> Iterator[Offer]:
    """In the order of search, each content once."""
    offers = scenario.shelf.offers[now.blas, now.arch]
    usual = [offer for offer in offers if offer.may_be_picked]
    chosen_id = facts.line.choices.tables.get(now.arch)
    users_pick = [given] if given and _is_users_pick(facts, launch, given) else []
    replaced = {digest for offer in offers if offer.record for digest in offer.record.replaces}

    def unless_replaced(some: Sequence[Offer]) -> list[Offer]:
        return [offer for offer in some if not replaced or offer.file.sha256 not in replaced]

    options = [offer for offer in usual if offer.origin == "option"]
    ranked = [
        *unless_replaced(options),
        *(offer for offer in offers if chosen_id and offer.file.id == chosen_id),
        *unless_replaced(users_pick),
        *(offer for offer in usual if offer.is_users_work and not _is_lapsed_failure(scenario, offer, now)),
        *options,
        *users_pick,
        *_published(launch, now, given, usual),
        *(offer for offer in usual if offer.kept and not offer.found_nothing),
        *(attempt.carried for attempt in scenario.fallbacks_for(now.arch).attempts if attempt.carried),
    ]
    seen = set()
    for offer in ranked:
        if offer.file.data not in seen:
            seen.add(offer.file.data)
            yield offer


def _published(
    launch: Launch, now: model.Prediction, given: Offer | None, offers: Sequence[Offer]
) -> list[Offer]:
    """The engine's, then ours. The one in use stays, unless the best of them is fuller or it was carried."""
    published = [offer for offer in offers if offer.origin in ("engine", "shipped")]
    fitting = (offer for offer in published if not model.judge(launch, offer.file, now.blas, now.arch))
    best = next(fitting, None)
    if not given:
        return published
    if best and not now.objection and (given.provenance == "carried" or fullness(best) > fullness(given)):
        return [best, given]
    return [given, *published]


class Fullness(NamedTuple):
    shapes: int  # of the engine's
    rows: int


def fullness(offer: Offer) -> Fullness:
    table = offer.file.table
    return Fullness(len(shapes.covered(table)), len(table.rows)) if table else Fullness(0, 0)


def _is_users_pick(facts: ConfigFacts, launch: Launch, given: Offer) -> bool:
    """Whether the user, or Strata's setup, put this table in place. We may improve on our own picks."""
    if given.provenance in ("config", "option"):
        return True
    variable = given.file.table.blas.variable if given.file.table else ""
    value = launch.env.get(variable)
    # We write the shell's path into a config, which does not make it our pick. An env file sets the shell's.
    is_the_shells = value == facts.common.host.env.get(variable) and not facts.common.env_file
    is_ours = value == facts.line.variables.get(variable) and not is_the_shells
    return bool(value) and not is_ours and not facts.common.state.holds(given.file.path)


def _is_lapsed_failure(scenario: Scenario, offer: Offer, now: model.Prediction) -> bool:
    return offer.found_nothing and scenario.shelf.is_for_another_build(offer, now.blas, now.arch)


def _is_switched_off(facts: ConfigFacts, launch: Launch, now: model.Prediction) -> bool:
    """The server honours `"hipblaslt_table": false` only for packages. We do for any engine."""
    if now.broken == "opted-out":
        return True
    if facts.common.options.on:
        return False
    if now.blas is not HIPBLASLT:  # --off may have been given with another state folder, as beside a unit
        return variables.fp16_route(launch.env) is False or variables.OFF.items() <= facts.settings.items()
    if launch.env.get(HIPBLASLT.variable):  # a path beats the switch
        return False
    by_key = bool(facts.config and facts.config.hipblaslt_table is False)
    return variables.switch(launch.env) is False or (by_key and not launch.env.get(variables.SWITCH))
