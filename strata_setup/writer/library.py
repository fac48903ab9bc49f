"""Changing the user's library of tables, and which of them each target has chosen."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import NamedTuple

from msgspec.structs import replace

from strata_setup.catalog.files import TableFile, TableRecord
from strata_setup.catalog.ids import Build
from strata_setup.errors import BadInput, SetupError
from strata_setup.facts.carrying import read_names
from strata_setup.facts.target import Setup
from strata_setup.host.paths import HostPath
from strata_setup.planning import HostPlan
from strata_setup.state.folder import RECORD, StateFolder
from strata_setup.state.ledger import FileRecord, Ledger, key
from strata_setup.state.load import read_ledger
from strata_setup.state.migrate import read_record
from strata_setup.writer.files import OTHER_STATE_DIR, Replacement, replacement, stored
from strata_setup.writer.transaction import Transaction, transaction


class Pin(NamedTuple):
    """The table that a target has chosen for an architecture."""

    target: Setup
    arch: str
    table_id: str | None  # None ends the choice


def store(
    plan: HostPlan, tables: Sequence[tuple[TableFile, TableRecord]], pins: Sequence[Pin] = ()
) -> list[HostPath]:
    """Keep tables and record choices, all or none. Return the tables that are new."""
    with transaction(plan) as opened:
        writes = [file for table, record in tables for file in library_writes(plan.state, table, record)]
        changed = opened.replace_all([*writes, *_ledger_with(plan, pins)])
    return [path for path in changed if path.name != RECORD and path != plan.state.ledger]


def library_writes(state: StateFolder, file: TableFile, record: TableRecord) -> list[Replacement]:
    """Return the writes that add a table to the library: its record, then itself.

    One that is kept already only learns its kernels' names or a new date.
    """
    table = replacement(state.place_of(file), file.data)._replace(fix=OTHER_STATE_DIR)
    if not (file.data or b"").startswith(table.old or b""):  # one that was cut short is made whole
        raise SetupError(
            f"{table.path} has been edited, and we never write over a kept table", "move it away"
        )
    record_file = table.path.parent / RECORD
    earlier = read_record(record_file)
    if earlier and not record.measurements:
        names = record.names if record.kernels else None
        earlier = earlier.with_names(names) if names else earlier
        news = {"chosen": record.chosen or earlier.chosen, "identity": earlier.identity or record.identity}
        is_adopted = record.provenance == "added" and earlier.provenance not in ("tuned", "carried")
        record = replace(earlier, **news, provenance="added" if is_adopted else earlier.provenance)
    header = file.parsed
    record = replace(record, arch=header.arch, library=header.blas.name, library_version=header.version)
    return [stored(record_file, record), table]


def with_kernel_names(record: TableRecord, file: TableFile, build: Build) -> TableRecord:
    """Add the names that a table's ids have in the installed build, if it fits that."""
    names = read_names(build, file)
    return (
        replace(record.with_names(names), identity=record.identity or build.library.identity)
        if names
        else record
    )


def remove(opened: Transaction, plan: HostPlan, ledger: Ledger, twins: Sequence[TableFile]) -> list[HostPath]:
    """Remove one table from each place where it is kept, with its record and any choice of it."""
    paths = list(dict.fromkeys(path for file in twins for path in (file.path, file.record_file) if path))
    for path in paths:
        if not _is_inside(path, plan.state.path):
            raise BadInput(
                f"{path} is a link to {path.resolve()}, which is not ours to remove", "remove the link"
            )
    writes = [replacement(path, None) for path in paths]
    records = {name: _without_choice(record, twins[0].id) for name, record in ledger.files.items()}
    if records != ledger.files:
        writes.append(stored(plan.state.ledger, ledger.updated(records)))
    changed = opened.replace_all(writes)
    return [path for path in changed if path in paths]


def sweep(plan: HostPlan, table_id: str) -> bool:
    """Remove the folder that a table has left empty, and tell whether there was one."""
    if table_id.lower() in plan.state.library.names():
        with contextlib.suppress(OSError):  # the user may have put something else there
            os.rmdir((plan.state.library / table_id.lower()).local)
            return True
    return False


def now() -> str:
    """Spell the time as records do. Two tables may be added within one second, and the later one counts."""
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


def _ledger_with(plan: HostPlan, pins: Sequence[Pin]) -> list[Replacement]:
    if not pins:
        return []
    ledger = read_ledger(plan.host, plan.state)
    for target, arch, table_id in pins:
        record = ledger.record(target.file) or target.record
        ledger = ledger.updated(
            {key(target.file): _choosing(record, {**record.choices.tables, arch: table_id})}
        )
    return [stored(plan.state.ledger, ledger)]


def _without_choice(record: FileRecord, table_id: str) -> FileRecord:
    return _choosing(
        record, {arch: other for arch, other in record.choices.tables.items() if other != table_id}
    )


def _choosing(record: FileRecord, ids: Mapping[str, str | None]) -> FileRecord:
    tables = {arch: table_id for arch, table_id in ids.items() if table_id}
    return replace(record, choices=replace(record.choices, tables=tables))


def _is_inside(path: HostPath, folder: HostPath) -> bool:
    """Tell whether no link between the two leads elsewhere."""
    if path == folder:
        return True
    return path.resolve() == path.parent.resolve() / path.name and _is_inside(path.parent, folder)
