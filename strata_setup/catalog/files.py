"""Table files: what is in one, where it came from, and the published ones that come with strata-setup."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Literal

import msgspec

from strata_setup import resources
from strata_setup.catalog import shapes
from strata_setup.catalog.names import ENDING, Names, load_names
from strata_setup.catalog.table import (
    BadTable,
    Case,
    Measurement,
    NewerFormat,
    Row,
    Shape,
    Table,
    file_names,
    parse,
)
from strata_setup.errors import BadInput
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath, Tree, digest, why_unread
from strata_setup.host.versions import Library

Origin = Literal["option", "config", "state", "engine", "shipped"]  # where a file was found
Provenance = Literal["shipped", "engine", "tuned", "added", "carried", "option", "config"]  # who made it
ID_LENGTH = 8
OTHER_BUILDS = "other-builds"  # shipped tables whose name is taken by the one that Strata lists


class TableRecord(msgspec.Struct, frozen=True, kw_only=True):
    """Where a table in the user's library came from, as its `record.json` says."""

    rows: int  # 0: tuning found nothing faster than the default
    sha256: str | None
    arch: str | None = None
    library: str | None = None
    library_version: str | None = None
    provenance: Provenance = "tuned"
    tuned: str | None = None  # when
    chosen: str | None = None  # when the user last added it
    source: str | None = None  # the table that it was carried from, in words
    source_id: str | None = None  # and by its id
    card: str | None = None
    tuner: str | None = None
    library_path: str | None = None
    identity: str | None = None  # of the library's build
    replaces: list[str] = []  # the digests of the tables that were in use when it was tuned
    own_shapes: bool = False  # it is for another model, and serves only the configs that have chosen it
    model: str = ""  # that it was tuned for, where that is recorded
    borrowed: Provenance | None = None  # of the table from which it has rows that were not tuned here
    measurements: list[Measurement] = []
    kernels: dict[str, str] = {}  # the name of each id's kernel
    words: list[str] = []  # that the names in its build use
    inferred: bool = False  # those names are
    by_inference: bool = False  # it was carried by inferred names, so it may not have its source's kernels
    lost: list[Shape] = []  # in carrying, for want of one of their kernels

    @property
    def names(self) -> Names | None:
        if named := {int(number): name for number, name in self.kernels.items() if number.isdecimal()}:
            return Names(named, self.words, self.inferred)
        # A tuner is told only the kernel's name, without the launch settings that the index spells.
        told = {case.solution: case.kernel for case in self.measurements}
        named = {number: name for number, name in told.items() if name and number is not None}
        return Names(named, (), inferred=True) if named else None

    def with_names(self, names: Names) -> "TableRecord":
        kernels = {str(number): name for number, name in names.kernels.items()}
        return msgspec.structs.replace(
            self, kernels=kernels, words=list(names.words), inferred=names.inferred
        )

    def cases(self, *verdicts: str) -> list[Case]:
        return [measured.case for measured in self.measurements if measured.verdict in verdicts]


@dataclass(frozen=True)
class TableFile:
    """A file that should be a table, and all that we know of it."""

    path: HostPath
    name: str  # that it is picked by
    data: bytes | None = None  # None: it cannot be read
    table: Table | None = None
    problem: str | None = None  # why it is no table
    is_unread: bool = False  # it cannot be read, though it may well be there
    newer: bool = False  # its format is newer than any that we know
    origin: Origin = "option"
    provenance: Provenance = "option"
    is_new: bool = False  # it has just been carried, and is not on disk yet
    is_in_state: bool = False  # it lies in the state folder
    listed_names: Names | None = field(default=None, compare=False)  # in its names file
    bad_names: BadInput | None = field(default=None, compare=False)  # what is wrong with that file
    # The rest is known of a table in the user's library, and of a copy of one.
    when: float | None = None  # it was tuned or last added
    record: TableRecord | None = None  # None for a file that was put there by hand
    record_file: HostPath | None = None
    is_damaged: bool = False  # it is not what its record says
    retired: bool = False  # it serves only if the user chooses it

    @cached_property
    def sha256(self) -> str:
        return digest(self.data or b"")

    @cached_property
    def names(self) -> Names | None:
        """Its kernels' names, from its own names file or record. `known_names` asks its twins too."""
        return self.listed_names or (self.record.names if self.record else None)

    @property
    def id(self) -> str:
        """What users call a table by. It follows from the content, so a copy has the same."""
        return self.sha256[:ID_LENGTH]

    @property
    def parsed(self) -> Table:
        """The table of a file that is known to be one."""
        if not self.table:
            raise BadTable(self.problem)
        return self.table

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.table.rows if self.table else ()

    @property
    def is_kept(self) -> bool:
        """Whether it is in the user's library, or is a copy of one that is."""
        return self.when is not None

    @property
    def is_users_work(self) -> bool:
        """Whether the user tuned it or added it. Other kept tables are there to be carried later."""
        is_own = self.provenance in ("tuned", "added") or bool(self.record and self.record.chosen)
        return self.is_kept and is_own and not self.retired

    @property
    def is_for_another_model(self) -> bool:
        return bool(self.record and self.record.own_shapes)

    @property
    def is_unmeasured(self) -> bool:
        """Whether it was carried, or has rows for the engine's shapes that were, and were not tuned since."""
        if not (self.record and self.table and self.record.borrowed == "carried"):
            return self.provenance == "carried"
        tuned = {measured.case.shape for measured in self.record.measurements}
        return not shapes.model_named(self.record.model).covered_by(self.table) <= tuned

    @property
    def is_from_option(self) -> bool:
        """Whether it came from `--tables`, as it is or carried."""
        return self._first_provenance == "option"

    @property
    def _first_provenance(self) -> Provenance | None:
        """Its provenance before any carrying."""
        return self.record.borrowed if self.record and self.provenance == "carried" else self.provenance

    @property
    def may_be_picked(self) -> bool:
        """Whether it may be given unasked: every engine reads it, and it is for the usual model."""
        is_v2 = self.table and self.table.revision != 1
        return not (self.retired or is_v2 or self.is_for_another_model)

    def was_tuned_for_another(self, model: shapes.Model) -> bool:
        """Tell whether it is the result of tuning another model, which says nothing of this one."""
        if not (self.record and self._first_provenance == "tuned"):
            return False
        is_left_to_its_shapes = not self.record.model and not self.found_nothing
        return not is_left_to_its_shapes and shapes.model_named(self.record.model).arch != model.arch

    def is_named_for(self, arch: str, library: Library) -> bool:
        return bool(library.version) and self.name in file_names(arch, library.blas, library.version or "")

    def was_tuned_on(self, library: Library) -> bool:
        """Tell whether all its kernels have run on this very build."""
        return (
            self.provenance == "tuned" and not self.is_unmeasured and not self.is_for_another_build(library)
        )

    def is_cut_from(self, whole: "TableFile") -> bool:
        """Tell whether it is the beginning of a table, and so holds nothing that the table lacks."""
        return self.data is not None and (whole.data or b"").startswith(self.data)

    def is_for_another_build(self, library: Library) -> bool:
        """Tell whether it was tuned or carried on another build of the library than this one."""
        is_made_here = self.provenance in ("tuned", "carried")
        return bool(
            self.record and is_made_here and library.path and self.record.identity != library.identity
        )

    @property
    def found_nothing(self) -> bool:
        """Whether it stands for a tuning run in which nothing beat the default."""
        return bool(self.record and not self.record.rows)


def load(path: HostPath) -> TableFile:
    """Load a table, and the names file beside it."""
    try:
        file = from_bytes(path, path.read())
    except OSError as error:
        is_plain_folder = path.is_dir() and not path.name.endswith(".txt")  # and in no table's place
        is_unread = bool(why_unread(error)) and not is_plain_folder
        return TableFile(path, path.name, problem=error.strerror, is_unread=is_unread)
    return with_names_file(file, names_file(path))


_parse = lru_cache(maxsize=128)(parse)  # a run plans again after each write, from mostly the same tables


def from_bytes(path: HostPath, data: bytes) -> TableFile:
    try:
        return TableFile(path, path.name, data, _parse(data))
    except BadTable as cause:
        return TableFile(path, path.name, data, problem=str(cause), newer=isinstance(cause, NewerFormat))


def tables_in(folder: HostPath, origin: Origin, pattern: str = "*.txt") -> list[TableFile]:
    """Load the files that are tables, or are named as if they were."""
    provenance: Provenance = "added" if origin == "state" else origin
    return [
        replace(file, origin=origin, provenance=provenance, is_in_state=origin == "state")
        for file in map(load, folder.glob(pattern))
        if file.table or "-hipblaslt-" in file.name or "-rocblas-" in file.name
    ]


def distinct(files: Iterable[TableFile]) -> list[TableFile]:
    """Return each content once, as it is first found."""
    first: dict[object, TableFile] = {}
    for file in files:
        first.setdefault(file.path if file.data is None or file.is_damaged else file.data, file)
    return list(first.values())


def shipped_tables(host: Host) -> list[TableFile]:
    """Load our own tables, which are on the running machine even under `--root`."""
    return [*_load_shipped(windows=host.here.windows)]


@cache  # a run plans again after each write
def _load_shipped(*, windows: bool) -> tuple[TableFile, ...]:
    folder = HostPath(Tree(None, windows), resources.TABLES)
    found = [*tables_in(folder, "shipped"), *tables_in(folder / OTHER_BUILDS, "shipped")]
    return tuple(with_names_file(file, shipped_names_file(file.path)) for file in found)


def shipped_names_file(table: HostPath) -> HostPath:
    """Return the file with the names of a shipped table's kernels, which exists where they are known."""
    return table.parent / "kernels" / (table.name.removesuffix(".txt") + ".json")


def names_file(table: HostPath) -> HostPath:
    """Return where the names of any other table's kernels may lie."""
    return table.parent / (table.name.removesuffix(".txt") + ENDING)


def with_names_file(file: TableFile, path: HostPath) -> TableFile:
    """Add what a table's names file says, or what is wrong with it."""
    if not (file.table and path.exists()):
        return file
    try:
        return replace(file, listed_names=load_names(path, file.table))
    except BadInput as problem:
        return replace(file, bad_names=problem)


def known_names(file: TableFile, others: Iterable[TableFile]) -> Names | None:
    """Return the best names for a table's kernels: read ones before inferred ones, and its own first.

    A table with its header and mostly the same rows is of the same build, as is a download or a revision.
    """
    found = []
    for twin in (file, *others):
        if not (file.table and twin.table and twin.table.name == file.table.name and twin.names):
            continue
        likeness = _likeness(file.table, twin.table)
        if likeness > 1 / 2 and all(row.solution in twin.names.kernels for row in file.rows):
            found.append((twin.names.inferred, -likeness, twin.names))
    return min(found, key=lambda entry: entry[:2])[2] if found else None


def _likeness(table: Table, other: Table) -> float:
    """Return the share of common rows in the least alike type: a rebuild may move one type's ids alone."""
    shares = []
    for dtype in {row.case.dtype for row in table.rows}:
        ours, theirs = ({row for row in one.rows if row.case.dtype == dtype} for one in (table, other))
        shares.append(len(ours & theirs) / max(len(ours), len(theirs)))
    return min(shares, default=0)
