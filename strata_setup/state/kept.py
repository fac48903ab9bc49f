"""The user's library of tables. Each is kept by its content, with its record, and is never written over."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from strata_setup.catalog.files import TableFile, from_bytes, load, tables_in
from strata_setup.catalog.table import Case, Measurement
from strata_setup.host.paths import HostPath
from strata_setup.state.folder import StateFolder
from strata_setup.state.stored import BadState, Stored, read_stored

Provenance = Literal["shipped", "engine", "tuned", "added", "carried", "option", "config"]
RECORD = "record.json"


class Record(Stored, frozen=True, omit_defaults=False):
    """Where a kept table came from."""

    rows: int  # 0: tuning found nothing faster than the default
    sha256: str | None
    arch: str | None = None
    library: str | None = None
    library_version: str | None = None
    provenance: Provenance = "tuned"
    tuned: str | None = None  # when
    chosen: str | None = None  # when the user last added it
    source: str | None = None  # the table that it was carried from, in words
    card: str | None = None
    tuner: str | None = None
    library_path: str | None = None
    identity: str | None = None  # of the library's build
    replaces: list[str] = []  # the digests of the tables that were in use when it was tuned
    own_shapes: bool = False  # it is for another model, and serves only the configs that have chosen it
    borrowed: Provenance | None = None  # of the table from which it has rows that were not tuned here
    measurements: list[Measurement] = []
    kernels: dict[str, str] = {}  # the name of each id's kernel
    words: list[str] = []  # that the names in its build use

    def cases(self, *verdicts: str) -> list[Case]:
        return [each.case for each in self.measurements if each.verdict in verdicts]


class KeptTable(NamedTuple):
    file: TableFile
    record_file: HostPath | None = None
    record: Record | None = None  # none for a file that was put into the folder by hand
    trouble: BadState | None = None  # with its record
    retired: bool = False  # it serves only if the user chooses it

    @property
    def provenance(self) -> Provenance:
        return self.record.provenance if self.record else "added"

    @property
    def when(self) -> float:
        """When it was tuned or last added, else when it was written."""
        stamp = self.record and (self.record.chosen or self.record.tuned)
        try:
            return datetime.fromisoformat(stamp or "").timestamp()
        except ValueError:
            return self.file.path.modified()


def place_of(state: StateFolder, file: TableFile) -> HostPath:
    assert file.table
    return state.kept / file.id / file.table.name


def kept_tables(state: StateFolder, stem: str = "*") -> list[KeptTable]:
    """Those whose names match, the newest first."""
    kept = [_read(file, file.path.parent / RECORD) for file in tables_in(state.kept, f"*/{stem}.txt")]
    # The first release kept its tables in the state folder itself, and the ones that they replaced.
    beside, replaced = (
        [_read(file, state.path / file.path.name.replace(".txt", ".json")) for file in files]
        for files in (tables_in(state.path, f"{stem}.txt"), tables_in(state.path, f"{stem}.txt.previous"))
    )
    kept += [*beside, *_first_release_failures(state, stem)]
    if len(kept) > 1:
        kept.sort(key=lambda each: each.when, reverse=True)
    return [*kept, *(each._replace(retired=True) for each in replaced)]


def _read(file: TableFile, record_file: HostPath) -> KeptTable:
    try:
        record = read_stored(record_file, Record, "its table then counts as an added one")
    except BadState as trouble:
        return KeptTable(file, record_file, trouble=trouble)
    if record and record.sha256 != file.sha256:
        return KeptTable(file)
    return KeptTable(file, record_file, record)


def _first_release_failures(state: StateFolder, stem: str) -> Iterator[KeptTable]:
    """Where nothing beat the default, it kept a record alone. Now there is a table without rows."""
    for path in state.path.glob(f"{stem}.json"):
        arch, _, rest = path.name.removesuffix(".json").partition("-")
        library, _, version = rest.partition("-")
        header = f"STRATA_{library.upper()}_TUNING_V1 {arch} {version}" + "." * (version.count(".") == 2)
        file = from_bytes(path, header.encode())
        if not file.table:
            continue
        try:
            record = read_stored(path, Record, "the card is then tuned again")
        except BadState as trouble:
            yield KeptTable(load(path), path, trouble=trouble)
        else:
            if record and not record.rows:
                yield KeptTable(file, path, record)
