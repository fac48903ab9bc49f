"""Changing the user's library of tables, and which of them each config has chosen."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from strata_setup.catalog.files import TableFile
from strata_setup.errors import BadInput
from strata_setup.facts.common import CommonFacts
from strata_setup.host.paths import HostPath
from strata_setup.state.journal import read_ledger
from strata_setup.state.kept import RECORD, KeptTable, Record
from strata_setup.state.ledger import Ledger, Line, key
from strata_setup.writer.files import Replacement, replacement, stored
from strata_setup.writer.keep import keeping
from strata_setup.writer.turn import Turn, take_turn


class Entry(NamedTuple):
    file: TableFile
    record: Record


class Pin(NamedTuple):
    """The table that a run config or env file has chosen for an architecture."""

    file: HostPath
    line: Line  # to start from, if the ledger has none for that file
    arch: str
    table_id: str | None  # None ends the choice


def store(common: CommonFacts, entries: Sequence[Entry], pins: Sequence[Pin] = ()) -> list[HostPath]:
    """All or nothing. Returns the tables that are new."""
    with take_turn(common) as turn:
        files = [each for file, record in entries for each in keeping(common.state, file, record)]
        changed = turn.replace_all([*files, *pinning(common, pins)])
    return [path for path in changed if path.name != RECORD and path != common.state.ledger]


def pinning(common: CommonFacts, pins: Sequence[Pin]) -> list[Replacement]:
    """The ledger with these choices. Call it during a turn."""
    if not pins:
        return []
    ledger = read_ledger(common.host, common.state)
    for pin in pins:
        line = ledger.line(pin.file) or pin.line
        chosen = {**line.choices.tables, pin.arch: pin.table_id}
        tables = {arch: table_id for arch, table_id in chosen.items() if table_id}
        ledger = ledger.updated({key(pin.file): _choosing(line, tables)})
    return [stored(common.state.ledger, ledger)]


def remove(turn: Turn, common: CommonFacts, ledger: Ledger, twins: Sequence[KeptTable]) -> list[HostPath]:
    """One table, from each place where it is kept, with its record and any choice of it."""
    paths = list(dict.fromkeys(path for kept in twins for path in (kept.file.path, kept.record_file) if path))
    for path in paths:
        if not _is_inside(path, common.state.path):
            raise BadInput(
                f"{path} is a link to {path.resolve()}, which is not ours to remove", "remove the link"
            )
    files = [replacement(path, None) for path in paths]
    lines = {name: _without(line, twins[0].file.id) for name, line in ledger.files.items()}
    if lines != ledger.files:
        files.append(stored(common.state.ledger, ledger.updated(lines)))
    changed = turn.replace_all(files)
    for folder in (path.parent for path in paths if path.parent != common.state.path):
        with contextlib.suppress(OSError):  # the user may have put something else there
            os.rmdir(folder.local)
    return [path for path in changed if path in paths]


def _is_inside(path: HostPath, folder: HostPath) -> bool:
    """Whether no link between the two leads elsewhere."""
    if path == folder:
        return True
    return path.resolve() == path.parent.resolve() / path.name and _is_inside(path.parent, folder)


def _without(line: Line, table_id: str) -> Line:
    return _choosing(line, {arch: each for arch, each in line.choices.tables.items() if each != table_id})


def _choosing(line: Line, tables: Mapping[str, str]) -> Line:
    return replace(line, choices=replace(line.choices, tables=dict(tables)))
