"""What there is to tune for a plan, and whether the card is ready for it."""

from collections.abc import Sequence
from typing import NamedTuple

from strata_setup.catalog.ids import Build
from strata_setup.catalog.shapes import engine_cases
from strata_setup.catalog.table import Case
from strata_setup.engine.log import Start
from strata_setup.errors import BadInput, SetupError
from strata_setup.facts.cards import Card
from strata_setup.host import kfd
from strata_setup.host.visibility import HIP
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.plan import Plan
from strata_setup.planner.verdicts import Verdict
from strata_setup.tuner.cases import at_counts, case_argument, heaviest_first, logged_cases, vram_needed
from strata_setup.tuner.job import Job
from strata_setup.tuner.request import Request
from strata_setup.tuner.toolbox import BUILTIN, Tool, choose_tool


class Wanted(NamedTuple):
    """A request, with the files that it names read."""

    request: Request
    shapes: Sequence[Case] = ()
    log: Start | None = None


class Selection(NamedTuple):
    cases: Sequence[Case]
    partial: bool = True  # they are added to the table in use, and are no whole table by themselves


class Task(NamedTuple):
    plan: ConfigPlan
    verdict: Verdict
    card: Card | None  # none under --arch
    job: Job
    tool: Tool
    partial: bool
    own_shapes: bool  # the user has said that their model computes these
    serves: Sequence[tuple[ConfigPlan, Verdict]] = ()  # each config with such a card and library

    @property
    def build(self) -> Build:
        return self.plan.scenario.shelf.builds[self.job.library, self.job.arch]


def tasks(plan: Plan, wanted: Wanted) -> list[Task]:
    """One for each architecture and library version, however many configs share it."""
    _require_own_library(plan, wanted)
    configs = [each.plan.facts.config for each in plan.configs]
    chunk = max((config.chunk for config in configs if config and config.chunk), default=None)
    found: dict[str, Task] = {}
    for config in plan.configs:
        for verdict in config.plan.verdicts:
            if verdict.match.name not in found and (task := _task(config.plan, verdict, wanted, chunk)):
                found[verdict.match.name] = task
    return [task._replace(serves=_users_of(plan, name)) for name, task in found.items()]


def require_free_card(task: Task) -> None:
    memory = kfd.memory(task.plan.facts.common.host, task.card.gpu) if task.card else None
    if not memory:
        return
    (total, free), needed = memory, max(map(vram_needed, task.job.cases))
    # Our own tuner skips what a small card cannot hold; nothing can work around a busy one.
    if free < needed and (task.tool.program or free < total / 2):
        raise SetupError(
            f"{task.card} has {free >> 20} of {total >> 20} MiB free, and tuning needs {needed >> 20}",
            "stop the Strata server, or whatever else fills the card, and run again",
        )


def _users_of(plan: Plan, table_name: str) -> list[tuple[ConfigPlan, Verdict]]:
    plans = [config.plan for config in plan.configs]
    return [
        (each, verdict) for each in plans for verdict in each.verdicts if verdict.match.name == table_name
    ]


def _require_own_library(plan: Plan, wanted: Wanted) -> None:
    libraries = {verdict.match.library.blas for verdict in plan.verdicts}
    dtypes = {dtype for blas in libraries for dtype in blas.dtypes}
    odd = [case for case in wanted.request.cases if case.dtype not in dtypes]
    if dtypes and odd:
        form = "T,N,K,ldy" if any(blas.default_rows for blas in libraries) else "f16|bf16,T,N,K,ldy"
        raise BadInput(f"--case {case_argument(odd[0])} is for the other library; these cards take {form}")
    if dtypes and wanted.shapes and not any(case.dtype in dtypes for case in wanted.shapes):
        raise BadInput(
            f"{wanted.request.shapes} has no shape for {min(libraries).title}, which these cards use"
        )


def _task(plan: ConfigPlan, verdict: Verdict, wanted: Wanted, chunk: int | None) -> Task | None:
    if verdict.planned.broken in ("not-built", "no-loader", "no-kernels", "no-version"):
        return None
    request, library, order = wanted.request, verdict.match.library, plan.scenario.order
    table = verdict.offer.file.table if verdict.offer and request.verify else None
    to_verify = tuple(row for row in table.rows if row.solution is not None) if table else ()
    selection = (
        Selection([row.case for row in to_verify]) if request.verify else _select(verdict, wanted, chunk)
    )
    if not selection.cases:
        return None
    card = next((card for card in plan.facts.cards.selected if card.arch == verdict.arch), None)
    job = Job(
        library=library.blas,
        arch=verdict.arch,
        version=library.version or "",
        cases=heaviest_first(selection.cases),
        env={**order.env, **({HIP: str(card.ordinal)} if card else {})},
        libraries={kind: loaded.path.local for kind, loaded in order.loaded.items() if loaded.path},
        min_gain=request.min_gain,
        verify=to_verify,
        in_use=tuple(verdict.rows),
        budget=0 if request.verify else request.budget,
    )
    tool = choose_tool(plan, library.blas, BUILTIN if request.verify else request.tuner)
    return Task(plan, verdict, card, job, tool, selection.partial, own_shapes=bool(wanted.shapes))


def _select(verdict: Verdict, wanted: Wanted, chunk: int | None) -> Selection:
    request, offer, blas = wanted.request, verdict.offer, verdict.match.library.blas
    whole = at_counts(engine_cases(blas), request.tokens, chunk)
    named = [*request.cases, *at_counts(wanted.shapes, request.tokens, chunk)]
    cases = [case for case in named if case.dtype in blas.dtypes]
    if wanted.log:
        cases += _from_log(verdict, wanted.log, request)
    elif not named:
        is_unmeasured = verdict.state == "matched" and offer and offer.is_unmeasured
        if request.force or verdict.state == "missing" or is_unmeasured:
            return Selection(whole, partial=False)
        cases = offer.record.cases("skipped") if offer and offer.record else []
    # With no rows to add to, a few new ones would make a table that is worse than a whole one.
    has_no_base = not verdict.rows and (offer or wanted.log) and not wanted.shapes
    return Selection([*cases, *whole], partial=False) if cases and has_no_base else Selection(cases)


def _from_log(verdict: Verdict, start: Start, request: Request) -> list[Case]:
    if start.enabled and verdict.arch not in {line.arch for line in start.enabled}:
        return []
    settled = {row.case.shape for row in verdict.rows} if request.force else verdict.settled_shapes
    uncovered = {
        geometry: counts
        for geometry, counts in start.uncovered.items()
        if geometry.dtype in verdict.match.library.blas.dtypes and geometry not in settled
    }
    return logged_cases(uncovered, request.tokens)
