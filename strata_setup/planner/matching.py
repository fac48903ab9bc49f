"""Which table an architecture gets, and why each other one does not serve it."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from strata_setup.catalog.search import Fit, Ids, TableFile, check_ids
from strata_setup.catalog.store import Record, digest
from strata_setup.catalog.table import HIPBLASLT, ROCBLAS, Case, Row, Table, file_names, table_name
from strata_setup.engine import variables
from strata_setup.engine.abilities import FP16_BY_DEFAULT
from strata_setup.host import hardware, versions
from strata_setup.host.versions import Library
from strata_setup.planner.context import Context

State = Literal["matched", "missing", "off", "unserved", "unknown", "not-needed"]
Cause = Literal["refused", "library", "arch", "sibling", "version", "empty", "v2", "name", "misfit"]
UNTUNED = ("missing", "unknown", "unserved")
_STATE = 2  # the state folder's rank in the search, behind --tables and the config
_FIRST_V2_VERSION = 100500  # from here on, a V2 table's kernel names carry it across versions


class Miss(NamedTuple):
    file: TableFile
    cause: Cause
    reason: str

    @property
    def is_stale(self) -> bool:
        """Whether it is the configured table, and the host has moved on."""
        return self.file.origin == "config" and self.cause in ("version", "arch", "sibling", "library")


class Choice(NamedTuple):
    arch: str
    library: Library
    state: State
    file: TableFile | None = None
    fit: Fit = Fit("unchecked")
    active: bool = False  # the engine would load this table if it started now
    misses: Sequence[Miss] = ()  # of those that came ahead of `file`
    record: Record | None = None  # of a tuning run for this architecture and version
    local: bool = False  # `file` is the table that `record` tells of
    other_build: bool = False  # and it was tuned on another build of the library

    @property
    def rows(self) -> Sequence[Row]:
        """Those that a new table can build on: not a sibling's, V2's or another build's."""
        table = self.file.table if self.file and not self.other_build else None
        return table.rows if table and table.name == self.name and table.revision == 1 else ()

    @property
    def skipped(self) -> list[Case]:
        """The cases that the local table's tuning run could not measure."""
        return self.record.cases("skipped") if self.record and self.local else []

    @property
    def ids(self) -> Ids:
        """With no table, `misfit` says that one was refused for its ids."""
        refused = not self.file and any(miss.cause == "misfit" for miss in self.misses)
        return "misfit" if refused else self.fit.ids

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
    same_build = bool(record) and versions.build_identity(context.host, library) == (
        record and record.identity
    )
    gained_nothing = bool(record and not record.rows and same_build)
    offered, misses = _offered(context, arch, library, archs), []
    for rank, file in _candidates(context, offered, arch, library, record):
        if gained_nothing and rank > _STATE:
            break
        if isinstance(verdict := judge(context, file, arch, library), Miss):
            misses.append(verdict)
            continue
        active = any(each.data == file.data for each in offered) and route_is_on(context, library.kind)
        local = bool(record and record.sha256 == digest(file.data))
        other_build = local and not same_build and bool(library.path)
        state: State = "off" if off else "matched"
        return Choice(arch, library, state, file, verdict, active, misses, record, local, other_build)
    state = "off" if off else "not-needed" if gained_nothing else "missing"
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
    if table.arch != arch and (not configured or context.we_set(variables.PATHS[HIPBLASLT])):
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


def _offered(context: Context, arch: str, library: Library, archs: Collection[str]) -> list[TableFile]:
    """What the engine is given for this card now: its own table in a list, else all that is no other's."""
    paths = context.offered(library.kind, arch, library.version or "")
    files = [context.catalog.load(path, "config") for path in paths if path.exists()]
    own = [file for file in files if file.table and file.table.arch == arch]
    return own or [file for file in files if not file.table or file.table.arch not in archs]


def _candidates(
    context: Context, offered: list[TableFile], arch: str, library: Library, record: Record | None
) -> Iterator[tuple[int, TableFile]]:
    """In the order of search. The state folder beats our own copies, and what it was tuned to replace."""
    store, seen = context.survey.store, set()

    def rank(file: TableFile) -> int:
        if file.origin not in ("option", "config"):
            return _STATE if file.origin == "state" else _STATE + 2
        copied = file.path.parent in (store.copies, store.rocblas_set) or context.survey.is_ours(file.path)
        replaced = record and digest(file.data) in record.replaces
        return (
            _STATE + 1 if replaced or (copied and file.origin == "config") else int(file.origin == "config")
        )

    files = [*offered, *context.catalog.named(*_names(arch, library))]
    for place, file in sorted(((rank(file), file) for file in files), key=lambda ranked: ranked[0]):
        if (real := file.path.resolve()) not in seen:
            seen.add(real)
            yield place, file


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
