"""The plan for one target: its settings, and the status of each of its cards."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from strata_setup.blas import HIPBLASLT, ROCBLAS
from strata_setup.catalog.files import TableFile
from strata_setup.catalog.ids import Fit, Ids
from strata_setup.catalog.table import Row, Shape
from strata_setup.engine.log import Start
from strata_setup.engine.model import (
    Cause,
    Doubt,
    Enabled,
    EngineInputs,
    Prediction,
    at_best,
    expected_lines,
    predict,
)
from strata_setup.engine.switches import Bundle
from strata_setup.facts.devices import archs_of
from strata_setup.facts.target import Log, TargetFacts
from strata_setup.host import chips, hardware
from strata_setup.host.rocm import Install
from strata_setup.planner.draft import Claim, Draft
from strata_setup.planner.libraries import is_worse
from strata_setup.planner.settings import Placement, Settings, held_settings, inputs_with, make_settings
from strata_setup.planner.status import BenchSign, LogSign, Reason, RunsToday, Signs, Verdict, decide_status
from strata_setup.planner.switches import has_changed, suited_bundles, worth_a_trial
from strata_setup.planner.tables import Match, with_todays_table, without_table
from strata_setup.planner.trust import evidence_in
from strata_setup.state.ledger import Choices
from strata_setup.state.results import Benchmark, Conditions

_MAY_BE_OUR_BLINDNESS = (Cause.UNREADABLE, Cause.VERSION, Cause.ARCH, Cause.MISFIT, Cause.ROUTE)


@dataclass(frozen=True, kw_only=True)
class CardPlan(Match, Verdict):
    """The plan for the cards of one architecture."""

    today: Prediction
    planned: Prediction
    table: TableFile | None  # that the card gets, or would get
    fit: Fit  # of that table
    benchmark: Benchmark | None  # that holds for it

    @property
    def ids(self) -> Ids:
        """The id check's answer. With no table, `misfit` says that one was refused for its ids."""
        is_refused = not self.table and any(cause is Cause.MISFIT for _, cause in self.rejected)
        return "misfit" if is_refused else self.fit.ids

    @property
    def wants_a_table(self) -> bool:
        """Whether it has none, and no measurement here says that it is as well off without."""
        return self.state == "missing" or self.reason is Reason.GAINS_LITTLE

    @property
    def other_build(self) -> bool:
        """Whether its table was tuned on another build of the library."""
        return bool(self.table and self.table.is_for_another_build(self.library))

    @property
    def rows(self) -> Sequence[Row]:
        """The rows that a new table can build on: not a sibling's, V2's or another build's."""
        table = self.table.table if self.table and not self.other_build else None
        return table.rows if table and table.name == self.name and table.revision == 1 else ()

    @property
    def settled_shapes(self) -> set[Shape]:
        """The shapes with a row, as rocBLAS's `default` rows are logged as none, and those tuned in vain."""
        tried = self.table or self.found_nothing
        in_vain = tried.record.cases("lost", "none") if tried and tried.record else ()
        return {case.shape for case in (*(row.case for row in self.rows), *in_vain)}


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
    cards = [_plan_card(draft, by_arch[arch], settings, after, starts, benchmark) for arch in draft.selected]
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


def confirms(draft: Draft, start: Start, inputs: EngineInputs, arch: str) -> bool:
    """Tell whether a start ran a table that the model expects of these inputs."""
    return any(line and _ran(draft, start, line) for line in expected_lines(inputs, arch))


def _ran(draft: Draft, start: Start, expected: Enabled) -> bool:
    lines = {line for line in start.enabled if (line.arch, line.blas) == (expected.arch, expected.blas)}
    # Of two like cards, one may load the table while the other fails to.
    refused = {line.blas for line in start.refused if not is_on_a_helper(draft, line.arch)}
    is_refused = len(draft.affected) == 1 and expected.blas in refused
    return lines == {expected} and start.shows_working(expected) and not is_refused


def is_on_a_helper(draft: Draft, arch: str | None) -> bool:
    """Tell whether a line of the log is about an architecture that only helper cards have."""
    helpers = draft.config.helpers if draft.config else ()
    archs = {device.arch for device in draft.devices.all if device.number in helpers}
    return arch in archs and arch not in draft.affected


def tells_of(draft: Draft, start: Start, arch: str) -> bool:
    """Tell whether a start was on this card.

    Where a config names no card, the engine may leave some unused.
    """
    devices = draft.devices
    is_split = len(devices.named) > 1 and not (draft.config and draft.config.replicas)
    is_required = is_split and any(device.arch == arch for device in devices.used)
    return arch in start.archs or is_required or not start.archs & set(draft.affected)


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


def _plan_card(
    draft: Draft,
    match: Match,
    settings: Settings,
    after: EngineInputs,
    starts: Sequence[Start],
    benchmark: Benchmark | None,
) -> CardPlan:
    arch = match.arch
    today, planned = predict(draft.before, arch), predict(after, arch)
    unjudged = _unjudged_table(draft, today) if settings.variables == draft.base_settings else None
    may_be_working = bool(unjudged)
    table = unjudged or _table_for(match, settings, today, planned)
    if benchmark and not _is_of(benchmark, arch, table or match.slower):
        benchmark = None
    signs = Signs(
        cause=None if may_be_working else planned.cause,
        doubt=_doubt(draft, match, after, planned),
        runs_today="this" if may_be_working else _runs_today(today, table),
        has_table=bool(match.best or match.is_unsafe),
        switched_off=match.switched_off,
        found_nothing=bool(match.found_nothing),
        gains_little=match.gains_little,
        can_be_rebuilt=after.abilities.built_without_hipblaslt and planned.blas is HIPBLASLT,
        is_used=not draft.devices.leaves_out(arch),
        starts_today=draft.before.starts,
        starts=after.starts or bool(match.logged),
        dies=after.kernels[ROCBLAS, arch].surely_lacks,
        by_env_file=bool(draft.env_file),
        is_elsewhere=draft.is_elsewhere,
        log=_log_sign(draft, match, starts, may_be_working=may_be_working),
        bench=_bench_sign(match, benchmark),
    )
    return CardPlan(
        **vars(match),
        **vars(decide_status(signs)),
        today=today,
        planned=planned,
        table=table,
        fit=after.fit(table, arch) if table else Fit("unchecked"),
        benchmark=benchmark,
    )


def _unjudged_table(draft: Draft, today: Prediction) -> TableFile | None:
    """Return a table that may be working, since what we hold against it may come from what we cannot read.

    In a folder, the engine picks by the library's version, of which we may then be wrong.
    """
    if not draft.is_held:
        return None
    if today.cause is Cause.NOT_GIVEN:
        kind = (today.arch, today.blas)
        return next((file for file in draft.in_folders if (file.parsed.arch, file.parsed.blas) == kind), None)
    return today.file if today.cause in _MAY_BE_OUR_BLINDNESS else None


def _runs_today(today: Prediction, table: TableFile | None) -> RunsToday:
    if not today.tuned:
        return "none"
    return "this" if today.file and table and today.file.data == table.data else "another"


def _log_sign(draft: Draft, match: Match, starts: Sequence[Start], *, may_be_working: bool) -> LogSign:
    """Say what the current starts show of a card's table."""
    arch = match.arch
    telling = [start for start in starts if tells_of(draft, start, arch)]
    if may_be_working:  # we cannot say which line to expect, so only a start with none tells
        ran_none = any(all(line.arch != arch for line in start.enabled) for start in telling)
        return "contradicts" if ran_none else "silent"
    if match.is_set_elsewhere:
        return "shows-another"
    if not telling:
        return "silent"
    return (
        "confirms" if all(confirms(draft, start, draft.before, arch) for start in telling) else "contradicts"
    )


def _bench_sign(match: Match, benchmark: Benchmark | None) -> BenchSign:
    if benchmark:
        return "slower" if benchmark.shows_a_loss else "measured"
    return "slower" if match.slower else "none"


def _is_of(benchmark: Benchmark, arch: str, table: TableFile | None) -> bool:
    return bool(table and arch in benchmark.archs and benchmark.conditions.tables.get(arch) == table.sha256)


def _table_for(match: Match, settings: Settings, today: Prediction, planned: Prediction) -> TableFile | None:
    """Return the table that a card's status is about."""
    if match.is_set_elsewhere or (match.is_unsafe and not planned.tuned):
        return None
    if match.slower and today.tuned and today.file and today.file.data == match.slower.data:
        return today.file
    given = [placed.table for placed in settings.placements if placed.arch == match.arch]
    # One of the user's that we see no use in, and leave in place all the same.
    doubted = [file for file, cause in match.rejected if cause in (Cause.SHAPES, Cause.SIBLING)]
    table = next(filter(None, [*given, match.best, *(doubted if match.hands_off else ())]), None)
    is_beaten = planned.tuned and planned.file and not (table and table.data == planned.file.data)
    return planned.file if is_beaten else table


def _doubt(draft: Draft, match: Match, after: EngineInputs, planned: Prediction) -> Doubt | None:
    """Say what may stop a card's table, and cannot be seen."""
    library = match.library
    if after.kernels[ROCBLAS, match.arch].surely_lacks:
        return Doubt.DIES
    if draft.config and draft.config.unread:
        return Doubt.OVERLAY
    if match.logged and match.is_set_elsewhere:
        if draft.log and draft.log.outdated:
            return Doubt.OLD_START
        return None if match.logged.version == library.version else Doubt.OTHER_LIBRARY
    if _may_not_start(draft, after):
        return Doubt.START
    if draft.unread:
        return Doubt.UNREAD
    if (
        planned.file
        and after.fit(planned.file, match.arch).is_unread
        and not planned.file.was_tuned_on(library)
    ):
        return Doubt.NAMES if planned.file.bad_names else Doubt.INDEX
    # An env file may be for an engine that is yet to be built, and most of those will take a table.
    is_unbuilt = not draft.config and match.arch not in chips.STOCK_BUILD_TAKES_NO_TABLE
    if planned.doubt and not (planned.doubt is Doubt.NO_EXECUTABLE and is_unbuilt):
        return planned.doubt
    has_kernel_files = after.kernels[library.blas, match.arch].folder
    return Doubt.NO_KERNEL_FILES if library.source == "library" and not has_kernel_files else None


def _may_not_start(draft: Draft, inputs: EngineInputs) -> bool:
    devices = draft.devices.all
    overrides = filter(None, (hardware.override_variable(device.gpu, inputs.env) for device in devices))
    is_malformed = not all(hardware.overridden_arch(inputs.env[name]) for name in overrides)
    return is_malformed or any(device.refused for device in devices) or is_too_old(draft, inputs)


def is_too_old(draft: Draft, inputs: EngineInputs) -> bool:
    """Tell whether a ROCm is older than Strata asks for, on cards that a newer one would serve."""
    return inputs.is_rocm7 is False and not any(arch in chips.DROPPED_BY_ROCM for arch in draft.affected)
