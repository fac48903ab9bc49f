"""Our records of what we wrote.

The ledger says what is ours in each file now, and what the user chose; it has no cap. The journal says what
each write did, for undo. The intent log says what a write is about to do, so that the next run can finish it.
"""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, field

from strata_setup.catalog.files import Provenance
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath, digest
from strata_setup.options import FORMATS, TABLE_MODES
from strata_setup.state.folder import Stored
from strata_setup.state.results import Winners

Kind = Literal["config", "env", "copy"]
Format = Annotated[str, Meta(pattern=f"^({'|'.join(FORMATS)})$")]
TableMode = Annotated[str, Meta(pattern=f"^({'|'.join(TABLE_MODES)})$")]


class Choices(Stored, frozen=True):
    """What the user asked for once, and holds until they ask for something else."""

    format: Format = "sh"
    table_mode: TableMode = "auto"
    tables: dict[str, str] = {}  # from `tables use`: an id for each architecture
    off: bool = False
    set_aside: dict[str, str] = {}  # the user's variables, while `--off` or another table stands in for them
    is_makeshift: bool = False  # our table took the place of one that was gone or garbled, and yields to it


class FileRecord(Stored, frozen=True):
    """What is ours in one file."""

    kind: Kind
    sha256: str | None = None  # of a file that is wholly ours, as we left it
    variables: dict[str, str] = {}  # that we set
    lib_dirs: list[str] | None = None  # that we added; None: not recorded
    copies: list[str] = []  # tables that we copied, and that it needs
    choices: Choices = Choices()
    outdated_start: str | None = None  # when we swapped its table: each engine's last start, a line each
    overridden: dict[str, str] = {}  # those of our variables that a launch set for itself, when we last wrote
    provenance: Provenance | None = None  # of the table in a copy
    winners: Winners | None = None
    link: str | None = None  # by which a config was reached, and from where its relative paths start
    is_forgotten: bool = False  # we have said that the config is gone. Its disk may yet come back

    @property
    def is_set_up(self) -> bool:
        """Whether a write to this config stands. A choice alone, or an undo, leaves a record too."""
        return self.kind == "config" and (self.lib_dirs is not None or bool(self.variables))


class Ledger(Stored, frozen=True):
    """A record for each file that we wrote."""

    files: dict[str, FileRecord] = {}  # by `key`

    def record(self, file: HostPath) -> FileRecord | None:
        return self.files.get(key(file))

    def owns(self, file: HostPath, data: bytes | None) -> bool:
        """Tell whether a file with this content is wholly ours: we wrote it, and nobody has changed it."""
        record = self.record(file)
        return bool(record and data is not None and digest(data) == record.sha256)

    def updated(self, records: Mapping[str, FileRecord | None]) -> "Ledger":
        """Return the ledger with these records. None takes a file out."""
        merged = {**self.files, **records}
        return Ledger(files={name: record for name, record in merged.items() if record})


def key(file: HostPath) -> str:
    """Name a file in the ledger. One file has one record, through whichever link it is reached."""
    return str(file.resolve())


def link_to(file: HostPath) -> str | None:
    """Name a file if it is itself a link."""
    return None if file.parent.resolve() / file.name == file.resolve() else str(file)


WRITES_KEPT = 100


class Member(NamedTuple):
    """A JSON member's value as the text spells it, and its place among its siblings."""

    raw: str
    position: int


class Edit(Stored, frozen=True):
    """One changed key of a run config."""

    keys: list[str]  # ["lib_dirs"], or ["env", NAME]
    before: Member | None
    after: Any  # None: removed

    def __post_init__(self) -> None:
        is_env = self.keys[:1] == ["env"] and len(self.keys) <= 2
        are_lists = all(isinstance(value, list | None) for value in (self.old, self.after))
        if not (is_env or (self.keys == ["lib_dirs"] and are_lists)):
            raise ValueError("this is no edit that we would make")

    @property
    def old(self) -> Any:
        return json.loads(self.before.raw) if self.before else None


class JournalEntry(Stored, frozen=True, omit_defaults=False):
    """What one write did to one file."""

    path: str
    kind: Kind
    outside_root: bool
    edits: list[Edit] = []  # in a run config
    sha256: str | None = None  # of a whole file that we wrote
    before: str | None = None  # its earlier text, if that was ours too
    backup: str | None = None  # else the name of the file beside it that keeps that text
    record_before: FileRecord | None = field(default=None, name="line_before")
    record_after: FileRecord | None = field(default=None, name="line_after")

    def file(self, host: Host) -> HostPath:
        return HostPath(host.here if self.outside_root else host.tree, self.path)


class Journal(Stored, frozen=True):
    """The last writes."""

    writes: list[list[JournalEntry]]  # oldest first


class Step(Stored, frozen=True):
    """One file of a write under way. Its content may be secret, and waits in a draft beside the file."""

    path: str
    outside_root: bool = False
    old_sha256: str | None = None  # None: there was no such file
    remove: bool = False

    def file(self, host: Host) -> HostPath:
        return HostPath(host.here if self.outside_root else host.tree, self.path)


class IntentLog(Stored, frozen=True):
    """A write that is under way."""

    steps: list[Step]
    is_undo: bool = False
    committed: bool = False  # every draft is whole; until then, no file has been touched
