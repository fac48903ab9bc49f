"""Reading the state folder's files, in today's form whichever release wrote them."""

import errno
from dataclasses import replace
from datetime import datetime

from strata_setup.catalog.files import TableFile, tables_in
from strata_setup.catalog.table import Measurement
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.state import migrate
from strata_setup.state.folder import RECORD, BadState, StateFolder, read_stored
from strata_setup.state.ledger import IntentLog, JournalEntry, Ledger, key
from strata_setup.state.results import Benchmarks, Checkpoint, Terms


def read_journal(host: Host, state: StateFolder) -> list[list[JournalEntry]]:
    """Return the writes that can be undone, the oldest first."""
    journal = read_stored(state.journal, migrate.AnyJournal, "the writes so far can then not be undone")
    return migrate.writes_in(host, journal) if journal else []


def read_ledger(host: Host, state: StateFolder) -> Ledger:
    ledger = read_stored(state.ledger, Ledger, "it is then made anew from undo.json")
    return ledger or ledger_from_journal(host, state)


def ledger_from_journal(host: Host, state: StateFolder) -> Ledger:
    """Make the ledger anew, as far as the journal goes back."""
    try:
        entries = [entry for write in read_journal(host, state) for entry in write]
    except BadState:
        return Ledger()
    return Ledger().updated({key(entry.file(host)): entry.record_after for entry in entries})


def read_intent_log(state: StateFolder) -> IntentLog | None:
    return read_stored(state.intent_log, IntentLog, "the next write then completes the settings")


def read_benchmarks(state: StateFolder) -> Benchmarks:
    return read_stored(state.benchmarks, Benchmarks, "bench must then measure again") or Benchmarks()


def read_finished_cases(file: HostPath, terms: Terms) -> list[Measurement]:
    """Return the cases that a run on these terms need not measure again."""
    saved = read_stored(file, Checkpoint, "tuning then starts from the first case")
    if not saved or saved.terms != terms:
        return []
    return [measured for measured in saved.measurements if measured.verdict != "skipped"]


def read_library(state: StateFolder) -> tuple[list[TableFile], list[BadState]]:
    """Return the user's tables, the newest first, and what is wrong with any of their records."""
    if state.library.is_file():
        state.library.note_unread(OSError(errno.EEXIST, "it is no folder"))
    kept = tables_in(state.library, "state", "*/*.txt")
    found = [*(replace(file, record_file=file.path.parent / RECORD) for file in kept), *migrate.tables(state)]
    files, troubles = [], []
    for file in found:
        try:
            files.append(_with_record(file))
        except BadState as trouble:
            files.append(replace(file, when=file.path.modified()))
            troubles.append(trouble)
    return sorted(files, key=lambda file: (not file.retired, file.when or 0), reverse=True), troubles


def _with_record(file: TableFile) -> TableFile:
    record = migrate.read_record(file.record_file) if file.record_file else None
    is_changed = record and record.sha256 not in (None, file.sha256)
    # Nothing in the library is ever written over. Elsewhere, the user may have swapped the table.
    file = replace(
        file,
        is_damaged=bool(
            is_changed and file.data is not None and file.record_file == file.path.parent / RECORD
        ),
    )
    if not record or (is_changed and not file.is_damaged):
        return replace(file, when=file.path.modified(), record_file=None if record else file.record_file)
    try:
        when = datetime.fromisoformat(record.chosen or record.tuned or "").timestamp()
    except ValueError:
        when = file.path.modified()
    return replace(file, record=record, provenance=record.provenance, when=when)
