"""What there is to tune for a plan, and whether the card is ready for it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from strata_setup.catalog import kernels
from strata_setup.catalog.table import DTYPES, Case, Geometry, Row
from strata_setup.errors import SetupError
from strata_setup.host import kfd
from strata_setup.host.visibility import HIP
from strata_setup.planner.cards import Card
from strata_setup.planner.matching import Choice
from strata_setup.planner.pipeline import Plan, Target
from strata_setup.tune.cases import default_cases, heaviest_first, logged_cases, vram_needed
from strata_setup.tune.job import Job
from strata_setup.tune.toolbox import BUILTIN, Tool, choose_tool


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
    base: Sequence[Row]  # of the table in use, where the new rows only add to it


def tasks(plan: Plan, request: Request) -> list[Task]:
    """One for each architecture and library version, however many configs share it."""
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
    # A sibling's or V2 rows are no base for a table with our header.
    own_rows = table.rows if table and table.name == choice.name and table.revision == 1 else ()
    base: Sequence[Row] = ()
    verify = tuple(row for row in table.rows if row.solution is not None) if table and request.verify else ()
    given = [case for case in request.cases if case.dtype in DTYPES[library.kind]]
    if request.verify:
        cases = [row.case for row in verify]
    elif request.uncovered is not None:
        cases, base = [*given, *_from_log(choice, request, own_rows)], own_rows
        cases += default_cases(library.kind) if cases and not base else ()
    elif choice.state == "missing" or (request.force and (choice.state != "not-needed" or choice.record)):
        cases = given if request.cases else list(default_cases(library.kind, request.tokens))
        base = own_rows if request.cases else ()
    else:
        cases = []
    if not cases:
        return None
    card = next((card for card in target.cards.selected if card.arch == choice.arch), None)
    env = {**target.runtime.env, **({HIP: str(card.ordinal)} if card else {})}
    files = {kind: loaded.path.local for kind, loaded in target.runtime.loaded.items() if loaded.path}
    job = Job(
        library.kind,
        choice.arch,
        library.version or "",
        heaviest_first(cases),
        env,
        files,
        request.min_gain,
        verify,
    )
    tool = choose_tool(target, library.kind, BUILTIN if request.verify else request.tuner)
    return Task(target, choice, card, job, tool, base)


def _from_log(choice: Choice, request: Request, rows: Sequence[Row]) -> list[Case]:
    """Not what has a row by now, which rocBLAS's `default` rows look like, nor what was tried in vain."""
    if request.logged_archs and choice.arch not in request.logged_archs:
        return []
    settled = {row.case.geometry for row in rows}
    if choice.record and not request.force:
        tried = (each for each in choice.record.measurements if each["verdict"] != "skipped")
        settled |= {Case(*each["case"]).geometry for each in tried}
    wanted = {
        geometry: counts
        for geometry, counts in (request.uncovered or {}).items()
        if geometry.dtype in DTYPES[choice.library.kind] and geometry not in settled
    }
    return logged_cases(wanted, request.tokens)
