"""All reading of what earlier releases stored. It is converted here, at load, and nothing else knows of it.

The first release is commit 8eff69f, and the second 9e08853. `tests/stored` has what each of them wrote.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from strata_setup.blas import BY_NAME
from strata_setup.catalog.files import TableFile, TableRecord, from_bytes, load, shipped_tables, tables_in
from strata_setup.catalog.ids import Build
from strata_setup.catalog.kernels import find_kernels
from strata_setup.engine.abilities import MARKS
from strata_setup.host import rocm
from strata_setup.host.machine import Host, observation_key
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library
from strata_setup.state.folder import BadState, StateFolder, Stored, read_stored
from strata_setup.state.ledger import Choices, FileRecord, Format, JournalEntry, TableMode, key


class _AnyEntry(JournalEntry, frozen=True):
    """In place of the ledger's records, the first release wrote these keys."""

    env: dict[str, str] = {}
    format: Format = "sh"
    table_mode: TableMode = "auto"


class AnyJournal(Stored, frozen=True):
    """`undo.json`, of any release."""

    writes: list[list[_AnyEntry]]


def writes_in(host: Host, journal: AnyJournal) -> list[list[JournalEntry]]:
    """Give each of the first release's entries the records that a ledger would have had before and after."""
    records: dict[str, FileRecord] = {}

    def converted(stored: _AnyEntry) -> JournalEntry:
        entry = JournalEntry(**{name: getattr(stored, name) for name in JournalEntry.__struct_fields__})
        name = key(entry.file(host))
        before = entry.record_before if entry.record_after else records.get(name)
        records[name] = entry.record_after or _record_after(stored, before, records)
        return structs.replace(entry, record_before=before, record_after=records[name])

    return [list(map(converted, write)) for write in journal.writes]


def _record_after(entry: _AnyEntry, before: FileRecord | None, records: dict[str, FileRecord]) -> FileRecord:
    choices = Choices(format=entry.format, table_mode=entry.table_mode)
    # It did not say which copies a file needs, so any of them may be.
    copies = [name for name, record in records.items() if record.kind == "copy" and entry.kind != "copy"]
    after = FileRecord(
        kind=entry.kind, sha256=entry.sha256, variables=entry.env, copies=copies, choices=choices
    )
    if entry.kind != "config":
        return after
    variables = dict(before.variables) if before else {}
    lib_dirs = list(before.lib_dirs or ()) if before else []
    for edit in entry.edits:
        if edit.keys == ["lib_dirs"]:
            lib_dirs += [folder for folder in edit.after or () if folder not in (edit.old or ())]
        elif len(edit.keys) == 2:
            variables[edit.keys[1]] = edit.after
    ours = {name: value for name, value in variables.items() if isinstance(value, str)}
    return structs.replace(after, variables=ours, lib_dirs=lib_dirs)


def read_record(file: HostPath) -> TableRecord | None:
    """Read a table's record. The second release gave a carried table's source only in words."""
    record = read_stored(file, TableRecord, "its table then counts as an added one")
    if record and not record.source_id and (named := re.search(r"\((\w+)\)$", record.source or "")):
        return structs.replace(record, source_id=named[1])
    return record


def tables(state: StateFolder) -> Iterator[TableFile]:
    """Yield the tables in the state folder itself, where the first release kept them, and users may too."""
    for pattern in ("*.txt", "*.txt.previous"):
        for file in tables_in(state.path, "state", pattern):
            name, record_file = (
                file.name.removesuffix(".previous"),
                state.path / file.name.replace(".txt", ".json"),
            )
            yield replace(file, name=name, retired=name != file.name, record_file=record_file)
    yield from filter(None, map(_table_without_rows, state.path.glob("gfx*.json")))


def _table_without_rows(record_file: HostPath) -> TableFile | None:
    """Stand in for a run in which nothing beat the default, of which the first release kept only a record."""
    arch, _, rest = record_file.name.removesuffix(".json").partition("-")
    library, _, version = rest.partition("-")
    header = f"STRATA_{library.upper()}_TUNING_V1 {arch} {version}" + "." * (version.count(".") == 2)
    file = from_bytes(record_file, header.encode())
    with contextlib.suppress(BadState):  # it is reported when the library is read
        if not (record := read_record(record_file)) or record.rows:
            return None
    if not file.table:
        return None
    return replace(file, name=file.table.name, origin="state", is_in_state=True, record_file=record_file)


def report(host: Host) -> None:
    """File the observations in a report of the first release under today's keys."""
    for old_key, answer in list(host.observations.items()):
        if found := re.fullmatch(r"abilities (.+)", old_key):
            _convert_marks(host, found[1], answer)
        elif found := re.fullmatch(r"ids (.+\.txt) (gfx\w+) (.+\.(?:so[.0-9]*|dll)) (.*)", old_key):
            _convert_id_check(host, answer, *found.groups())


def _convert_marks(host: Host, exe: str, first_three: list[bool] | None) -> None:
    answers = dict(zip(MARKS, first_three or (), strict=False))
    for name, mark in MARKS.items():
        answers.setdefault(name, any(host.observations.get(f"mentions {exe} {mark}") or ()))
    if marks := [name for name, is_there in answers.items() if is_there]:
        host.observations[observation_key("marks", exe)] = marks


def _convert_id_check(
    host: Host, answer: object, table: str, arch: str, library_path: str, moved: str
) -> None:
    """Convert an answer that was kept by a table's path.

    It holds while the file has the archive's date of 0.
    """
    shipped = (file for file in shipped_tables(host) if file.name == table)
    file, path = next(shipped, None) or load(host.path(table)), host.path(library_path)
    blas = BY_NAME.get(rocm.library_kind(path.name) or "")
    if not (blas and file.table):
        return
    library = Library(blas, path)
    if answer != ["unchecked", "the library's kernel files were not found"]:  # the report may lack the files
        host.observations[observation_key("kernels", path, arch, moved or None)] = [None, []]
    if file.origin == "shipped" or not file.path.modified():
        kernels = find_kernels(host, library, arch, {blas.kernel_variable: moved} if moved else {})
        subjects = Build(host, library, arch, kernels).subjects(file.table)
        host.observations[observation_key("ids", *subjects)] = answer
