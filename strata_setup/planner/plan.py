"""The plan for one target: settings that harm no card, and a plan for each of its cards."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from strata_setup.catalog.table import Shape
from strata_setup.engine.model import (
    Cause,
    EngineInputs,
    at_best,
    predict,
)
from strata_setup.engine.switches import Bundle
from strata_setup.facts.devices import archs_of
from strata_setup.facts.target import Log, TargetFacts
from strata_setup.host.rocm import Install
from strata_setup.planner.cards import CardPlan, plan_card
from strata_setup.planner.draft import Claim, Draft
from strata_setup.planner.libraries import is_worse
from strata_setup.planner.settings import Placement, Settings, held_settings, inputs_with, make_settings
from strata_setup.planner.switches import has_changed, suited_bundles, worth_a_trial
from strata_setup.planner.tables import Match, with_todays_table, without_table
from strata_setup.planner.trust import evidence_in
from strata_setup.state.ledger import Choices
from strata_setup.state.results import Conditions


@dataclass(frozen=True, kw_only=True)
class TargetPlan(Draft, Settings):
    """The plan for a run config or the env file."""

    after: EngineInputs  # once it is written
    cards: Sequence[CardPlan]  # one for each selected architecture
    spared: Sequence[str]  # the architectures for whose sake the settings stay as they are
    conditions: Conditions  # under which a benchmark of its tables holds
    judged_logs: Sequence[Log]  # that the cards' statuses rest on: its own, or one given to `check`

    def card(self, arch: str) -> CardPlan | None:
        return next((card for card in self.cards if card.arch == arch), None)

    def gaps(self, card: CardPlan) -> frozenset[Shape]:
        """Return the model's shapes that a card's table was not made for, if those are more than half."""
        wanted = self.model.shapes(card.library.blas) & (self.after.shapes or frozenset())
        is_for_model = card.table and not card.table.is_for_another_model and wanted & card.settled_shapes
        gaps = wanted - card.settled_shapes
        return (
            gaps if is_for_model and card.state == "matched" and 2 * len(gaps) > len(wanted) else frozenset()
        )

    def has_chosen(self, card: CardPlan) -> bool:
        """Tell whether the user has picked a card's table with `tables use`."""
        return bool(card.table and card.table.id == self.choices.tables.get(card.arch))

    def is_in_place(self, placement: Placement) -> bool:
        there = self.places.get(placement.place)
        return not placement.is_copy or bool(there and there.data == placement.table.data)

    @property
    def changes_tables(self) -> bool:
        """Whether a write would change which tables the engine gets."""
        return self.variables != self.written or not all(map(self.is_in_place, self.placements))

    @property
    def changes_something(self) -> bool:
        return bool(self.cards) and (self.changes_tables or self.after.folders != self.before.folders)

    @property
    def switch_edits(self) -> dict[str, str | None]:
        """The speed switches that a write sets, and with None those that it takes out."""
        withdrawn = dict.fromkeys(name for name in self.lapsed if name not in self.variables)
        return {**withdrawn, **(self.winners.env if self.winners else {})}

    @property
    def bundles(self) -> list[Bundle]:
        """The bundles of speed switches that suit it, less the switches that are set already."""
        taken = {*self.after.env} - {*self.lapsed} | {*self.shell, *self.variables}
        return suited_bundles(self, taken) if self.config and not self.env_file else []

    @property
    def logged_phrases(self) -> Collection[str]:
        """What a start with today's settings has logged of speed switches."""
        start = self.judged_logs[0].current_start if self.judged_logs else None
        return start.phrases if start and not self.lapsed else ()

    @property
    def dropped_trials(self) -> Sequence[str]:
        """The trials of `optimize` that did not win on this executable and card."""
        search = self.last_search
        return search.dropped if search and not has_changed(self, search.platform) else ()

    @property
    def untried_bundles(self) -> list[Bundle]:
        """The bundles that are worth a trial, and have had none on this executable and card."""
        worthy = worth_a_trial(self.bundles, self.logged_phrases)
        return [bundle for bundle in worthy if bundle.name not in self.dropped_trials]

    @property
    def keeps_other_rocm(self) -> bool:
        """Whether the first install stays behind, since a card is better off with today's libraries."""
        return self.after.libraries != self.reordered.libraries

    @property
    def winner(self) -> Install | None:
        """The install whose libraries the engine is to load."""
        homes = [found.home for blas in self.after.libraries if (found := self.after.loaded.get(blas.name))]
        installs = (
            install for install in self.installs if not self.keeps_other_rocm or install.root in homes
        )
        return next(installs, None)


def with_claims(
    draft: Draft,
    planned: Iterable[TargetPlan],
    to_come: Iterable[tuple[Draft, Sequence[Match]]],
    passed_over: Iterable[TargetFacts],
) -> Draft:
    """Add the tables that the run's other targets count on: those they are given, and those they keep."""
    claimed = dict(draft.claimed)
    for other in passed_over:
        opened = (predict(other.before, arch).file for arch in archs_of(other.devices.used))
        claimed |= {file.path: Claim(file, other.file) for file in opened if file}
    for later, matches in to_come:
        for match in matches:
            file = predict(later.base, match.arch).file
            if file and (later.is_held or match.hands_off or (match.best and match.best.data == file.data)):
                claimed[file.path] = Claim(file, later.file)
    for earlier in planned:
        opened = (predict(earlier.after, arch).file for arch in earlier.served)
        claimed |= {file.path: Claim(file, earlier.file) for file in opened if file and file.table}
        claimed |= {placed.place: Claim(placed.table, earlier.file) for placed in earlier.placements}
    return replace(draft, claimed=claimed)


def plan_target(draft: Draft, matches: Sequence[Match], logs: Sequence[Log]) -> TargetPlan:
    """Plan a target, from one match for each architecture that it serves."""
    settings, spared = _harmless_settings(draft, matches)
    conditions = _conditions(draft, settings)
    stored = draft.last_benchmark
    benchmark = evidence_in(draft, stored) if stored and stored.conditions == conditions else None
    if draft.beaten == conditions:
        matches = [with_todays_table(draft, match) for match in matches]
        settings, spared = _harmless_settings(draft, matches)
    elif benchmark and benchmark.shows_a_loss:
        matches = [
            without_table(draft, match) if match.arch in benchmark.archs else match for match in matches
        ]
        settings, spared = _harmless_settings(draft, matches)
    after, starts = inputs_with(draft, settings), [log.current_start for log in logs if log.current_start]
    by_arch = {match.arch: match for match in matches}
    cards = [plan_card(draft, by_arch[arch], settings, after, starts, benchmark) for arch in draft.selected]
    return TargetPlan(
        **vars(replace(draft, choices=_with_displaced_paths(draft, matches, settings))),
        **vars(settings),
        after=after,
        cards=cards,
        spared=spared,
        conditions=conditions,
        judged_logs=logs,
    )


def with_todays_settings(target: TargetPlan) -> TargetPlan:
    """Return a plan whose write leaves the tables and libraries as they are, and changes only switches."""
    variables = {name: value for name, value in target.written.items() if name not in target.lapsed}
    return replace(
        target, variables=variables, placements=(), after=target.before, choices=target.record.choices
    )


def _harmless_settings(draft: Draft, matches: Sequence[Match]) -> tuple[Settings, list[str]]:
    """Return the settings for these matches, or today's and the cards that the others would harm."""
    if draft.is_held:
        return held_settings(draft, matches), []
    settings = make_settings(draft, matches)
    before = at_best(draft.before._replace(env=draft.base.env))
    after = at_best(inputs_with(draft, settings))
    content = [match.arch for match in matches if match.is_better_without]
    losers = [arch for arch in draft.affected if arch not in content and is_worse(before, after, arch)]
    if losers and not _is_loss_asked_for(draft):
        return Settings(variables=draft.base_settings, left_out=settings.left_out), losers
    return settings, []


def _with_displaced_paths(draft: Draft, matches: Sequence[Match], settings: Settings) -> Choices:
    """Remember what had to give way because its table does not serve now: the fault may pass."""
    if draft.choices.off:
        return draft.choices
    base = draft.base_settings
    waiting = {name: value for name, value in draft.choices.set_aside.items() if base.get(name) != value}
    for match in matches:
        name = match.library.blas.variable
        is_rejected = any(file.origin == "config" and not file.is_in_state for file, _ in match.rejected)
        is_absent = (
            not match.rejected and not predict(draft.base, match.arch).file
        )  # as a folder that is empty
        is_users = base.get(name) and base[name] != draft.record.variables.get(name)
        if (is_rejected or is_absent) and is_users and settings.variables.get(name) != base[name]:
            waiting[name] = base[name]
    is_makeshift = draft.choices.is_makeshift
    if settings.variables != base:
        causes = {cause for match in matches for _, cause in match.rejected}
        is_makeshift = bool(causes & {Cause.UNREADABLE, Cause.GRAMMAR})
    return structs.replace(draft.choices, set_aside=waiting, is_makeshift=is_makeshift)


def _is_loss_asked_for(draft: Draft) -> bool:
    """Tell whether the user has traded a card's table away, as only they may."""
    narrowed_to_arch = bool(draft.options.arch) and not draft.config
    wants_fewer = draft.choices.off or draft.choices.table_mode == "single"
    moves_rocm = bool(draft.rocm_path) and draft.reordered.libraries != draft.before.libraries
    return wants_fewer or narrowed_to_arch or moves_rocm


def _conditions(draft: Draft, settings: Settings) -> Conditions:
    after = inputs_with(draft, settings)
    tuned = [card for arch in draft.selected if (card := predict(after, arch)).tuned]
    libraries = [after.libraries[card.blas] for card in tuned]
    return Conditions(
        tables={card.arch: card.file.sha256 for card in tuned if card.file},
        libraries={library.stored_name: library.identity for library in libraries},
        engine=draft.engine.identity if draft.engine else None,
        cards=[f"{device.arch} {device.gpu.name} {device.gpu.pci}" for device in draft.devices.selected],
    )
