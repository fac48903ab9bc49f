"""One start of the engine, held against the plan of the config that it belongs to, if there is one."""

from collections.abc import Sequence
from typing import NamedTuple

from strata_setup.blas import BOTH, HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog.table import Shape
from strata_setup.engine import model
from strata_setup.engine.log import Refusal, Start
from strata_setup.engine.model import Enabled
from strata_setup.host import chips
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.starts import is_on_a_helper, tells_of


class LogReview(NamedTuple):
    """What went wrong at a start."""

    start: Start
    refusals: Sequence[Refusal]  # of tables that a card would have used
    loaded: Sequence[str]  # the architectures that loaded a table of some use
    silent: Sequence[str] | None  # those that should have, and say nothing; empty if the log names no card
    unexpected: Sequence[Enabled]  # tables other than the settings lead to
    off_route: Sequence[Enabled]  # tables that the card's prompts do not go through
    idle: Sequence[Blas]  # libraries that launched no tuned kernel
    uncovered: Sequence[Shape]  # that are still to be tuned

    @property
    def faults(self) -> int:
        """The number of things that kept a card from running its table."""
        start = self.start
        failures = [self.silent is not None, start.stopped, start.kernels_fail, bool(start.library_errors)]
        return sum(failures) + sum(map(len, (self.refusals, self.unexpected, self.off_route, self.idle)))


def review_log(target: TargetPlan | None, start: Start) -> LogReview:
    """Review a start. With no target, the log alone is judged."""
    planned = [arch for arch in target.selected if tells_of(target, start, arch)] if target else []
    blas_of = {arch: _blas_of(target, start, arch) for arch in (*start.archs, *planned)}
    refusals = [
        line
        for line in dict.fromkeys(start.refused)
        if not _is_for_another_card(start, line, blas_of)
        and not (target and is_on_a_helper(target, line.arch))
    ]
    loaded = {line.arch for line in start.enabled if line.rows and line.blas is blas_of[line.arch]}
    return LogReview(
        start=start,
        refusals=refusals,
        loaded=sorted(loaded),
        silent=None if refusals or start.library_errors else _silent(target, start, loaded),
        unexpected=[line for line in dict.fromkeys(start.enabled) if target and _is_unexpected(target, line)],
        off_route=_off_route(start),
        idle=sorted(start.idle_libraries & set(blas_of.values() or BOTH)),
        uncovered=_uncovered(target, start),
    )


def _blas_of(target: TargetPlan | None, start: Start, arch: str) -> Blas:
    if target and arch in target.affected:
        return model.blas_for(target.before, arch)
    return ROCBLAS if arch in chips.ROCBLAS_ONLY or start.fp16_route.get(arch) else HIPBLASLT


def _is_for_another_card(start: Start, refusal: Refusal, blas_of: dict[str, Blas]) -> bool:
    """Tell whether a refusal is harmless: each card tries both libraries' tables, and refuses the other."""
    if refusal.arch:
        return blas_of[refusal.arch] is not refusal.blas
    users = {arch for arch, blas in blas_of.items() if blas is refusal.blas}
    served = {line.arch for line in start.enabled if line.blas is refusal.blas}
    return len(blas_of) > len(users) and users <= served


def _silent(target: TargetPlan | None, start: Start, loaded: set[str]) -> list[str] | None:
    if not target:
        return sorted(start.archs - loaded) or (None if loaded else [])
    if loaded - set(target.affected):  # a start on other cards is told as that
        return None
    wanting = [card.arch for card in target.cards if card.state not in ("off", "not-needed")]
    return [arch for arch in wanting if arch not in loaded and tells_of(target, start, arch)] or None


def _is_unexpected(target: TargetPlan, line: Enabled) -> bool:
    if line.arch not in target.affected:
        return not is_on_a_helper(target, line.arch)
    card = target.card(line.arch)
    if card and card.logged == line and line.version == card.library.version:
        return False
    is_its_library = line.blas is model.blas_for(target.before, line.arch)
    return is_its_library and line not in model.expected_lines(target.before, line.arch)


def _off_route(start: Start) -> list[Enabled]:
    """List the idle tables. On the FP16 route, hipBLASLt's matters only if the card has none for rocBLAS."""
    with_rocblas = {line.arch for line in start.enabled if line.blas is ROCBLAS}
    idle = (line for line in dict.fromkeys(start.enabled) if not start.is_on_route(line))
    return [line for line in idle if line.blas is ROCBLAS or line.arch not in with_rocblas]


def _uncovered(target: TargetPlan | None, start: Start) -> list[Shape]:
    logged = {line.arch for line in start.enabled}
    cards = [card for card in target.cards if card.arch in logged or not logged] if target else []

    def is_open(shape: Shape) -> bool:
        users = [card for card in cards if shape.dtype in card.library.blas.dtypes]
        return not target or any(shape not in card.settled_shapes for card in users)

    return list(filter(is_open, start.uncovered))
