"""The plan for one run config, or for the env file: libraries, then tables, then how they are delivered."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from strata_setup.engine.model import Launch, at_best, predict
from strata_setup.facts.config import ConfigFacts, Scenario
from strata_setup.facts.offers import Offer
from strata_setup.host.paths import HostPath
from strata_setup.host.rocm import Install
from strata_setup.planner.delivery import Delivery, Parcel, Situation, deliver, launch_after
from strata_setup.planner.matching import match
from strata_setup.planner.verdicts import Verdict, is_worse, verdict_on
from strata_setup.planner.wishes import Wishes, wishes_for


class ConfigPlan(NamedTuple):
    facts: ConfigFacts
    wishes: Wishes
    scenario: Scenario  # the order of libraries that the plan goes with
    delivery: Delivery
    launch: Launch  # once it is written
    verdicts: Sequence[Verdict]  # one for each selected architecture
    spared: Sequence[str]  # the architectures for whose sake the settings stay as they are

    @property
    def changes_tables(self) -> bool:
        """Whether a write would change which tables the engine gets."""
        are_in_place = all(map(self.is_in_place, self.delivery.parcels))
        return not are_in_place or self.delivery.settings != self.facts.settings

    def is_in_place(self, parcel: Parcel) -> bool:
        there = self.scenario.shelf.places.get(parcel.place)
        return not parcel.is_copy or bool(there and there.data == parcel.offer.file.data)

    @property
    def changes_something(self) -> bool:
        changes_lib_dirs = list(self.scenario.order.lib_dirs) != list(self.facts.today.order.lib_dirs)
        return bool(self.verdicts) and (self.changes_tables or changes_lib_dirs)

    @property
    def keeps_other_rocm(self) -> bool:
        """Whether the best install stays behind, since a card is better off with today's libraries."""
        return self.scenario.order.libraries != self.facts.reordered.order.libraries

    @property
    def winner(self) -> Install | None:
        """The install whose libraries the engine is to load."""
        paths = [library.path for library in self.scenario.order.libraries.values() if library.path]
        installs = self.facts.installs
        if self.keeps_other_rocm:
            installs = [install for install in installs if any(map(install.holds, paths))]
        return installs[0] if installs else None


def plan_config(facts: ConfigFacts, claimed: Mapping[HostPath, Offer]) -> ConfigPlan:
    wishes = wishes_for(facts)
    before = _launch(facts, facts.today, wishes)
    scenario = _scenario(facts, wishes, before)
    situation = Situation(facts, wishes, scenario.shelf, _launch(facts, scenario, wishes), claimed)
    matches = [match(facts, scenario, wishes, situation.launch, arch) for arch in wishes.served]
    offered = deliver(situation, matches)
    retired = [each.arch for each in matches if each.found_nothing]
    with_offer = launch_after(situation, offered)
    losers = [arch for arch in wishes.affected if is_worse(at_best(before), at_best(with_offer), arch)]
    spared = [] if _is_asked_for(facts, wishes) else [arch for arch in losers if arch not in retired]
    delivery = Delivery(wishes.settings) if spared else offered
    after = launch_after(situation, delivery)
    by_arch = {each.arch: each for each in matches}
    verdicts = [
        verdict_on(situation, by_arch[arch], delivery, after, scenario.order) for arch in wishes.selected
    ]
    return ConfigPlan(facts, wishes, scenario, delivery, after, verdicts, spared)


def _launch(facts: ConfigFacts, scenario: Scenario, wishes: Wishes) -> Launch:
    return scenario.shelf.launch._replace(env=facts.env_with(wishes.settings))


def _scenario(facts: ConfigFacts, wishes: Wishes, before: Launch) -> Scenario:
    """Libraries with which a table works today are the engine's own, wherever they lie."""
    if wishes.choices.off:
        return facts.today
    today, reordered = facts.today.order, facts.reordered.order
    if facts.common.rocm_path or not today.is_complete:
        return facts.reordered
    is_too_old = today.is_rocm7 and reordered.is_rocm7 is False
    after = _launch(facts, facts.reordered, wishes)
    costs_a_card = any(is_worse(before, after, arch) for arch in wishes.at_stake)
    working = {card.blas for arch in wishes.at_stake if (card := predict(at_best(before), arch)).tuned}
    swaps_one = any(today.libraries[blas].version != reordered.libraries[blas].version for blas in working)
    return facts.today if is_too_old or costs_a_card or swaps_one else facts.reordered


def _is_asked_for(facts: ConfigFacts, wishes: Wishes) -> bool:
    """Only the user may trade a card's table away."""
    options = facts.common.options
    narrowed_to_arch = bool(options.arch) and not facts.config
    wants_fewer = wishes.choices.off or wishes.choices.table_mode == "single"
    moves_rocm = bool(options.rocm_path) and facts.reordered.order.libraries != facts.today.order.libraries
    return wants_fewer or narrowed_to_arch or moves_rocm
