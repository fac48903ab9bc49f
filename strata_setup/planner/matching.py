"""Which table an architecture gets, and why each other one does not serve it."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from strata_setup.catalog.search import Fit, Ids, TableFile, check_ids
from strata_setup.catalog.store import Record
from strata_setup.catalog.table import HIPBLASLT, ROCBLAS, Table, file_names, table_name
from strata_setup.engine import variables
from strata_setup.engine.abilities import FP16_BY_DEFAULT
from strata_setup.host import hardware, versions
from strata_setup.host.versions import Library
from strata_setup.planner.context import Context

State = Literal["matched", "missing", "off", "unserved", "unknown", "not-needed"]
Cause = Literal["refused", "library", "arch", "sibling", "version", "empty", "v2", "name", "misfit"]
UNTUNED = ("missing", "unknown", "unserved")
_FIRST_V2_VERSION = 100500  # from here on, a V2 table's kernel names carry it across versions


class Miss(NamedTuple):
    file: TableFile
    cause: Cause
    reason: str


class Choice(NamedTuple):
    arch: str
    library: Library
    state: State
    file: TableFile | None = None
    fit: Fit = Fit("unchecked")
    active: bool = False  # the engine would load this table if it started now
    misses: Sequence[Miss] = ()  # of those that came ahead of `file`
    record: Record | None = None  # of a tuning run for this architecture and version

    @property
    def ids(self) -> Ids:
        """With no table, `misfit` says that one was refused for its ids."""
        return (
            "misfit"
            if not self.file and any(miss.cause == "misfit" for miss in self.misses)
            else self.fit.ids
        )

    @property
    def name(self) -> str:
        """The file name that its table has, or would have."""
        return table_name(self.arch, self.library.kind, self.library.version or "")


def library_for(arch: str) -> str:
    return ROCBLAS if hardware.is_listed(arch, "rocblas_only") else HIPBLASLT


def choose(context: Context, arch: str, library: Library, archs: Collection[str]) -> Choice:
    """`archs` are all that are served: a table that is one's own is not another's sibling."""
    off = _is_switched_off(context, library.kind)
    if context.abilities and context.abilities.lacks_loader(library.kind):
        return Choice(arch, library, "not-needed")
    if not library.version:
        return Choice(arch, library, "off" if off else "unknown")
    record = context.survey.store.record(table_name(arch, library.kind, library.version))
    paths = context.offered(library.kind, arch, library.version)
    offered = [context.catalog.load(path, "config") for path in paths if path.exists()]
    offered = [
        file for file in offered if not file.table or file.table.arch == arch or file.table.arch not in archs
    ]
    misses = []
    for file in _candidates(context, offered, arch, library):
        if isinstance(verdict := judge(context, file, arch, library), Miss):
            misses.append(verdict)
            continue
        active = any(each.data == file.data for each in offered) and route_is_on(context, library.kind)
        return Choice(arch, library, "off" if off else "matched", file, verdict, active, misses, record)
    gained_nothing = (
        record and not record.rows and record.identity == versions.build_identity(context.host, library)
    )
    state: State = "off" if off else "not-needed" if gained_nothing else "missing"
    return Choice(arch, library, state, misses=misses, record=record)


def judge(context: Context, file: TableFile, arch: str, library: Library) -> Fit | Miss:
    """A table that the config names gets more latitude than one that we would pick."""
    table, configured = file.table, file.origin == "config"
    if not table:
        return Miss(file, "refused", f"the engine would refuse it ({file.problem})")
    if table.library != library.kind:
        return Miss(file, "library", f"it is for {versions.TITLES[table.library]}, and {arch} uses {library}")
    if table.arch != arch and not is_sibling(table, arch):
        return Miss(file, "arch", f"it is for {table.arch}, not {arch}")
    if table.version != library.version and not (configured and _spans_versions(table, library)):
        made_for = versions.title(table.library, table.version)
        return Miss(file, "version", f"it is for {made_for}, and the engine loads {library}")
    if table.arch != arch and not configured:
        return Miss(file, "sibling", f"it is for {table.arch}, which shares no solution ids with {arch}")
    if not table.rows:
        return Miss(file, "empty", "it has no rows")
    if table.revision != 1 and not configured:
        return Miss(file, "v2", "it is a V2 table, which only the newest engines read")
    if file.path.name not in _names(arch, library) and not configured:
        return Miss(file, "name", f"its header fits, but it is not named {table.name}")
    fit = check_ids(context.host, file, library, arch, context.env)
    return Miss(file, "misfit", f"in this build of {library}, {fit.detail}") if fit.ids == "misfit" else fit


def is_sibling(table: Table, arch: str) -> bool:
    """Some engines load a hipBLASLt table of the same family, as gfx11, though its ids are another card's."""
    return table.library == HIPBLASLT and table.arch != arch and table.arch[:5] == arch[:5]


def _candidates(
    context: Context, offered: list[TableFile], arch: str, library: Library
) -> Iterator[TableFile]:
    """In the order of search. Our own copy of a table gives way to one that was tuned or added since."""
    store, seen = context.survey.store, set()

    def rank(file: TableFile) -> int:
        copied = file.path.parent in (store.copies, store.rocblas_set) or context.survey.is_ours(file.path)
        return {"option": 0, "config": 3 if copied else 1, "state": 2}.get(file.origin, 4)

    for file in sorted([*offered, *context.catalog.named(*_names(arch, library))], key=rank):
        if (real := file.path.resolve()) not in seen:
            seen.add(real)
            yield file


def _names(arch: str, library: Library) -> tuple[str, str]:
    return file_names(arch, library.kind, library.version or "")


def _spans_versions(table: Table, library: Library) -> bool:
    return table.revision == 2 and min(int(table.version), int(library.version or 0)) >= _FIRST_V2_VERSION


def _is_switched_off(context: Context, kind: str) -> bool:
    if kind == ROCBLAS:
        return variables.fp16_route(context.env) is False
    return variables.switch(context.env) is False and not context.configured(kind)


def route_is_on(context: Context, kind: str) -> bool:
    route = kind == HIPBLASLT or variables.fp16_route(context.env)
    return bool(context.engine_mentions(FP16_BY_DEFAULT) if route is None else route)
