"""What the user asks of a tuning run, and what there is to tune for a plan."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from strata_setup.catalog.shapes import USUAL_MODEL
from strata_setup.catalog.table import Case
from strata_setup.engine.log import Start
from strata_setup.engine.model import NO_TABLE_HELPS, Doubt
from strata_setup.errors import BadInput
from strata_setup.facts.devices import Device
from strata_setup.host.hardware import HIP
from strata_setup.host.paths import HostPath
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.plan import TargetPlan
from strata_setup.planning import HostPlan
from strata_setup.state.load import read_finished_cases
from strata_setup.state.results import Terms
from strata_setup.tuner.cases import at_counts, case_argument, heaviest_first, logged_cases
from strata_setup.tuner.job import Job
from strata_setup.tuner.programs import BUILTIN, Program, choose_program
from strata_setup.tuner.workload import count_calls, find_fast_paths

BUDGET, MIN_GAIN = 120, 1.05
_DAY = 24 * 3600


class TuneRequest(NamedTuple):
    """The options of `tune-missing`."""

    tuner: str | None = None
    dry_run: bool = False
    write_env: bool = False
    force: bool = False
    verify: bool = False
    from_log: str | None = None
    shapes: str | None = None
    cases: Sequence[Case] = ()
    tokens: Sequence[int] = ()
    min_gain: float = MIN_GAIN
    budget: float = BUDGET

    def validate(self) -> None:
        if not 1 <= self.min_gain <= 100:
            raise BadInput(f"--min-gain is {self.min_gain}, expected a ratio of 1 or more, such as 1.05")
        if not 0 <= self.budget <= _DAY:
            raise BadInput(f"--budget is {self.budget:g}, expected 0 to {_DAY} seconds")
        if self.verify and (self.from_log or self.shapes or self.write_env or self.force or self.cases):
            raise BadInput("--verify only measures the table in use; it takes no option that makes a new one")


class Task(NamedTuple):
    """The tuning of one model for one architecture on one version of its library."""

    target: TargetPlan  # the first that needs it
    card: CardPlan
    device: Device | None  # None under --arch
    job: Job
    program: Program
    partial: bool  # its cases are added to the table in use, and are no whole table by themselves
    own_shapes: bool  # the user has said that their model computes these


def find_tasks(
    plan: HostPlan, request: TuneRequest, shapes: Sequence[Case] = (), log: Start | None = None
) -> list[Task]:
    """List the tasks, however many configs share each. `shapes` and `log` are from the request's files."""
    _require_own_library(plan, request, shapes)
    chunks = (target.config.chunk for target in plan.targets if target.config)
    chunk = max(filter(None, chunks), default=None)
    tasks: dict[tuple[str, str], Task] = {}
    for target in plan.targets:
        for card in target.cards:
            is_pointless = card.planned.cause in NO_TABLE_HELPS or card.is_unsafe or target.is_elsewhere
            if is_pointless or (card.name, card.model.arch) in tasks:
                continue
            cases, partial = _select_cases(plan, target, card, request, shapes, log, chunk)
            if cases:
                device = next(
                    (device for device in target.devices.selected if device.arch == card.arch), None
                )
                job = _job(plan, target, card, device, request, cases)
                program = choose_program(
                    plan.host, target, job.library, BUILTIN if request.verify else request.tuner
                )
                if target.after.is_rocm5 and not (program.path or request.tuner):
                    continue
                tasks[card.name, card.model.arch] = Task(
                    target, card, device, job, program, partial, own_shapes=bool(shapes)
                )
    return list(tasks.values())


def checkpoint_of(plan: HostPlan, card: CardPlan, min_gain: float) -> tuple[HostPath, Terms]:
    """Return the file that keeps a run's finished cases, and the terms for going on from it."""
    name = card.name if min_gain == MIN_GAIN else f"{card.name.removesuffix('.txt')}-{min_gain}"
    return plan.state.checkpoint(name), Terms(identity=card.library.identity, min_gain=min_gain)


def _was_interrupted(plan: HostPlan, card: CardPlan, request: TuneRequest, whole: Collection[Case]) -> bool:
    """Tell whether a run for a whole table has finished cases that the card's table lacks."""
    finished = read_finished_cases(*checkpoint_of(plan, card, request.min_gain))
    return any(result.case in whole and result.case.shape not in card.settled_shapes for result in finished)


def _require_own_library(plan: HostPlan, request: TuneRequest, shapes: Sequence[Case]) -> None:
    libraries = {card.library.blas for card in plan.cards}
    dtypes = {dtype for blas in libraries for dtype in blas.dtypes}
    odd = [case for case in request.cases if case.dtype not in dtypes]
    if dtypes and odd:
        form = "T,N,K,ldy" if any(blas.default_rows for blas in libraries) else "f16|bf16,T,N,K,ldy"
        raise BadInput(f"--case {case_argument(odd[0])} is for the other library; these cards take {form}")
    if dtypes and shapes and not any(case.dtype in dtypes for case in shapes):
        raise BadInput(f"{request.shapes} has no shape for {min(libraries).title}, which these cards use")


def _job(
    plan: HostPlan,
    target: TargetPlan,
    card: CardPlan,
    device: Device | None,
    request: TuneRequest,
    cases: Sequence[Case],
) -> Job:
    rows = card.table.rows if card.table and request.verify else ()
    calls = count_calls(cases, card.arch, target.after.env, target.after.abilities.gfx11_defaults)
    return Job(
        library=card.library.blas,
        arch=card.arch,
        version=card.library.version or "",
        cases=heaviest_first(cases),
        env={**plan.library_env(target), **({HIP: str(device.ordinal)} if device else {})},
        libraries={kind: loaded.path.local for kind, loaded in target.after.loaded.items() if loaded.path},
        min_gain=request.min_gain,
        verify=tuple(row for row in rows if row.solution is not None),
        in_use=tuple(card.rows),
        budget=0 if request.verify else request.budget,
        calls=calls if card.model == USUAL_MODEL else {},  # we know no other model's layers
        fast_paths=find_fast_paths(card.arch),
    )


def _select_cases(
    plan: HostPlan,
    target: TargetPlan,
    card: CardPlan,
    request: TuneRequest,
    shapes: Sequence[Case],
    log: Start | None,
    chunk: int | None,
) -> tuple[list[Case], bool]:
    """Return the cases to measure for a card, and whether they only add to its table."""
    table, blas = card.table, card.library.blas
    if request.verify:
        return [row.case for row in (table.rows if table else ()) if row.solution is not None], True
    whole = at_counts(card.model.cases[blas], request.tokens, chunk)
    named = [*request.cases, *at_counts(shapes, request.tokens, chunk)]
    cases = [case for case in named if case.dtype in blas.dtypes]
    if log:
        cases += _cases_in_log(card, log, request)
    elif not named:
        is_unmeasured = card.state == "matched" and table and table.is_unmeasured
        is_unproven = is_unmeasured or card.doubt is Doubt.INDEX
        if request.force or card.wants_a_table or is_unproven or _was_interrupted(plan, card, request, whole):
            return whole, False
        cases = table.record.cases("skipped") if table and table.record else []
        gaps = frozenset() if target.has_chosen(card) else target.gaps(card)
        cases += [case for case in whole if case.shape in gaps]
    # With no rows to add to, a few new ones would make a table that is worse than a whole one.
    has_no_base = not card.rows and (table or card.logged or log) and not shapes
    return ([*cases, *whole], False) if cases and has_no_base else (cases, True)


def _cases_in_log(card: CardPlan, start: Start, request: TuneRequest) -> list[Case]:
    if start.enabled and card.arch not in {line.arch for line in start.enabled}:
        return []
    settled = {row.case.shape for row in card.rows} if request.force else card.settled_shapes
    uncovered = {
        shape: counts
        for shape, counts in start.uncovered.items()
        if shape.dtype in card.library.blas.dtypes and shape not in settled
    }
    return logged_cases(uncovered, request.tokens)
