"""The journal of writes. Only undo needs it, and a ledger that has to be made anew."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.state.folder import StateFolder
from strata_setup.state.ledger import Choices, Format, Kind, Ledger, Line, TableMode, key
from strata_setup.state.stored import BadState, Stored, read_stored

WRITES_KEPT = 100


class Spot(NamedTuple):
    """A JSON member's value as the text spells it, and its place among its siblings."""

    raw: str
    position: int


class Edit(Stored, frozen=True):
    """One changed key of a run config."""

    keys: list[str]  # ["lib_dirs"], or ["env", NAME]
    before: Spot | None
    after: Any  # None: removed

    def __post_init__(self) -> None:
        is_env = self.keys[:1] == ["env"] and len(self.keys) <= 2
        are_lists = all(isinstance(value, list | None) for value in (self.old, self.after))
        if not (is_env or (self.keys == ["lib_dirs"] and are_lists)):
            raise ValueError("this is no edit that we would make")

    @property
    def old(self) -> Any:
        return json.loads(self.before.raw) if self.before else None


class Entry(Stored, frozen=True, omit_defaults=False):
    """What one write did to one file."""

    path: str
    kind: Kind
    outside_root: bool
    edits: list[Edit] = []  # in a run config
    sha256: str | None = None  # of a whole file that we wrote
    before: str | None = None  # its earlier text, if that was ours too
    backup: str | None = None  # else the name of the file beside it that keeps that text
    line_before: Line | None = None
    line_after: Line | None = None
    # In place of the ledger's lines, the first release wrote these.
    env: dict[str, str] = {}
    format: Format = "sh"
    table_mode: TableMode = "auto"

    def file(self, host: Host) -> HostPath:
        return HostPath(host.here if self.outside_root else host.tree, self.path)


class Journal(Stored, frozen=True):
    writes: list[list[Entry]]  # oldest first


def read_journal(state: StateFolder) -> list[list[Entry]]:
    journal = read_stored(state.journal, Journal, "the writes so far can then not be undone")
    return journal.writes if journal else []


def read_ledger(host: Host, state: StateFolder) -> Ledger:
    ledger = read_stored(state.ledger, Ledger, "it is then made anew from undo.json")
    return ledger or seeded_ledger(host, state)


def seeded_ledger(host: Host, state: StateFolder) -> Ledger:
    try:
        return ledger_after(host, read_journal(state))
    except BadState:
        return Ledger()


def ledger_after(host: Host, writes: Sequence[Sequence[Entry]]) -> Ledger:
    files: dict[str, Line] = {}
    for entry in (entry for write in writes for entry in write):
        name = key(entry.file(host))
        files[name] = entry.line_after or _first_release_line(entry, files.get(name), files)
    return Ledger(files=files)


def _first_release_line(entry: Entry, earlier: Line | None, files: dict[str, Line]) -> Line:
    choices = Choices(format=entry.format, table_mode=entry.table_mode)
    # It did not say which copies a file needs, so any of them may be.
    copies = [name for name, line in files.items() if line.kind == "copy" and entry.kind != "copy"]
    line = Line(kind=entry.kind, sha256=entry.sha256, variables=entry.env, copies=copies, choices=choices)
    if entry.kind != "config":
        return line
    variables = dict(earlier.variables) if earlier else {}
    lib_dirs = list(earlier.lib_dirs or ()) if earlier else []
    for edit in entry.edits:
        if edit.keys == ["lib_dirs"]:
            lib_dirs += [folder for folder in edit.after or () if folder not in (edit.old or ())]
        elif len(edit.keys) == 2:
            variables[edit.keys[1]] = edit.after
    ours = {name: value for name, value in variables.items() if isinstance(value, str)}
    return replace(line, variables=ours, lib_dirs=lib_dirs)
