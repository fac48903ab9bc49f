"""What there is to tune for a plan, and whether the card is ready for it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from strata_setup.blas import BY_NAME
from strata_setup.catalog import kernels
from strata_setup.catalog.table import DTYPES, ROCBLAS, Case, Geometry
from strata_setup.errors import BadInput, SetupError
from strata_setup.host import kfd
from strata_setup.host.visibility import HIP
from strata_setup.planner.cards import Card
from strata_setup.planner.matching import Choice
from strata_setup.planner.pipeline import Plan, Target
from strata_setup.tuner.cases import case_argument, default_cases, heaviest_first, logged_cases, vram_needed
from strata_setup.tuner.job import Job
from strata_setup.tuner.toolbox import BUILTIN, Tool, choose_tool


class Request(NamedTuple):
    """The options of `tune-missing`."""

    tuner: str | None = None
    force: bool = False
    verify: bool = False
    cases: Sequence[Case] = ()
    tokens: Sequence[int] = ()
    min_gain: float = 1.05
    uncovered: Mapping[Geometry, set[int]] | None = None  # from a log
    logged_archs: Sequence[str] = ()


class Task(NamedTuple):
    target: Target
    choice: Choice
    card: Card | None  # none under --arch
    job: Job
    tool: Tool
    partial: bool  # only some shapes: the rows of the table in use stay


def tasks(plan: Plan, request: Request) -> list[Task]:
    """One for each architecture and library version, however many configs share it."""
    dtypes = {dtype for choice in plan.choices for dtype in DTYPES[choice.library.kind]}
    if dtypes and (odd := [case for case in request.cases if case.dtype not in dtypes]):
        form = "T,N,K,ldy" if DTYPES[ROCBLAS][0] in dtypes else "f16|bf16,T,N,K,ldy"
        raise BadInput(f"--case {case_argument(odd[0])} is for the other library; these cards take {form}")
    found: dict[str, Task] = {}
    for target in plan.targets:
        for choice in (choice for choice in target.choices if choice.library.version):
            if choice.name not in found and (task := _task(target, choice, request)):
                found[choice.name] = task
    return list(found.values())


def check_ready(task: Task) -> None:
    context, job = task.target.context, task.job
    folder = kernels.kernel_folder(task.choice.library, job.arch, context.env)
    if kernels.has_kernels(folder, job.arch) is False:
        raise SetupError(
            f"{folder} has no kernels for {job.arch}", f"install a ROCm that was built for {job.arch}"
        )
    if task.card and (memory := kfd.memory(context.host, task.card.gpu)):
        (total, free), needed = memory, max(map(vram_needed, job.cases))
        # Our own tuner skips what a small card cannot hold; nothing can work around a busy one.
        if free < needed and (task.tool.program or free < total / 2):
            raise SetupError(
                f"{task.card} has {free >> 20} of {total >> 20} MiB free, and tuning needs {needed >> 20}",
                "stop the Strata server, or whatever else fills the card, and run again",
            )


def _task(target: Target, choice: Choice, request: Request) -> Task | None:
    library, table = choice.library, choice.file.table if choice.file else None
    verify = tuple(row for row in table.rows if row.solution is not None) if table and request.verify else ()
    cases, partial = ([row.case for row in verify], True) if request.verify else _cases(choice, request)
    if not cases:
        return None
    card = next((card for card in target.cards.selected if card.arch == choice.arch), None)
    env = {**target.runtime.env, **({HIP: str(card.ordinal)} if card else {})}
    files = {kind: loaded.path.local for kind, loaded in target.runtime.loaded.items() if loaded.path}
    version, ordered = library.version or "", heaviest_first(cases)
    job = Job(BY_NAME[library.kind], choice.arch, version, ordered, env, files, request.min_gain, verify)
    tool = choose_tool(target, library.kind, BUILTIN if request.verify else request.tuner)
    return Task(target, choice, card, job, tool, partial)


def _cases(choice: Choice, request: Request) -> tuple[list[Case], bool]:
    """The cases, and whether they are only some of a whole table's."""
    kind = choice.library.kind
    given = [case for case in request.cases if case.dtype in DTYPES[kind]]
    takes_table = choice.state != "not-needed" or bool(choice.record)
    if request.uncovered is not None:
        cases, whole = [*given, *_from_log(choice, request)], not choice.rows
    elif choice.state == "missing" or (request.force and takes_table):
        if not request.cases:
            return list(default_cases(BY_NAME[kind], request.tokens)), False
        cases, whole = given, bool(choice.file and not choice.rows)
    else:
        cases, whole = choice.skipped, choice.other_build
    # With no rows to add to, a few new ones would make a table that is worse than a whole one.
    return ([*cases, *default_cases(BY_NAME[kind])], False) if cases and whole else (cases, True)


def _from_log(choice: Choice, request: Request) -> list[Case]:
    """Not what has a row by now, which rocBLAS's `default` rows look like, nor what was tried in vain."""
    if request.logged_archs and choice.arch not in request.logged_archs:
        return []
    settled = {row.case.geometry for row in choice.rows}
    if choice.record and not request.force:
        settled |= {case.geometry for case in choice.record.cases("lost", "none")}
    wanted = {
        geometry: counts
        for geometry, counts in (request.uncovered or {}).items()
        if geometry.dtype in DTYPES[choice.library.kind] and geometry not in settled
    }
    return logged_cases(wanted, request.tokens)
