"""Table files, as they lie on disk."""

from typing import Literal, NamedTuple

from strata_setup.catalog.table import NewerFormat, Refusal, Table, parse
from strata_setup.host.paths import HostPath, digest

Origin = Literal["option", "config", "state", "engine", "shipped"]  # where a file was found
ID_LENGTH = 8


class TableFile(NamedTuple):
    path: HostPath
    data: bytes | None = None  # None: it cannot be read
    table: Table | None = None
    problem: str | None = None  # why it is no table
    newer: bool = False  # its format is newer than any that we know

    @property
    def sha256(self) -> str:
        return digest(self.data or b"")

    @property
    def id(self) -> str:
        """What users call a table by. It follows from the content, so a copy has the same."""
        return self.sha256[:ID_LENGTH]


def load(path: HostPath) -> TableFile:
    try:
        return from_bytes(path, path.read())
    except OSError as error:
        return TableFile(path, problem=error.strerror)


def from_bytes(path: HostPath, data: bytes) -> TableFile:
    try:
        return TableFile(path, data, parse(data))
    except Refusal as cause:
        return TableFile(path, data, problem=str(cause), newer=isinstance(cause, NewerFormat))


def tables_in(folder: HostPath, pattern: str = "*.txt") -> list[TableFile]:
    """The files that are tables, or are named as if they were."""
    files = map(load, folder.glob(pattern))
    return [file for file in files if file.table or _looks_named(file.path.name)]


def _looks_named(name: str) -> bool:
    return "-hipblaslt-" in name or "-rocblas-" in name
