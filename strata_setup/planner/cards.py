"""The plan for one kind of card: its table, and the signs from which its status is decided."""

from collections.abc import Sequence
from dataclasses import dataclass

from strata_setup.blas import HIPBLASLT, ROCBLAS
from strata_setup.catalog.files import TableFile
from strata_setup.catalog.ids import Fit, Ids
from strata_setup.catalog.table import Row, Shape
from strata_setup.engine.log import Start
from strata_setup.engine.model import (
    Cause,
    Doubt,
    EngineInputs,
    Prediction,
    predict,
)
from strata_setup.host import chips, hardware
from strata_setup.planner.draft import Draft
from strata_setup.planner.settings import Settings
from strata_setup.planner.starts import confirms, tells_of
from strata_setup.planner.status import BenchSign, LogSign, Reason, RunsToday, Signs, Verdict, decide_status
from strata_setup.planner.tables import Match
from strata_setup.state.results import Benchmark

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


def plan_card(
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
