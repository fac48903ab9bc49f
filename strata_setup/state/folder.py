"""The state folder: where each thing lies in it, and how its versioned JSON files are read."""

import json
import os
from typing import NamedTuple, TypeVar

import msgspec

from strata_setup.catalog.files import TableFile
from strata_setup.errors import BadInput
from strata_setup.host.paths import HostPath


class StateFolder(NamedTuple):
    """The paths in a state folder."""

    path: HostPath

    @property
    def env_file(self) -> HostPath:
        return self.path / "engine.env"

    @property
    def ledger(self) -> HostPath:
        return self.path / "ledger.json"

    @property
    def journal(self) -> HostPath:
        return self.path / "undo.json"

    @property
    def intent_log(self) -> HostPath:
        """The list of files being replaced, which outlasts the write only after a kill."""
        return self.path / "unfinished.json"

    @property
    def benchmarks(self) -> HostPath:
        return self.path / "bench.json"

    @property
    def library(self) -> HostPath:
        """The user's tables, each in a folder named by its id, and never written over."""
        return self.path / "tables"

    @property
    def shipped_copies(self) -> HostPath:
        """Copies of our tables, so that upgrading or moving this tool breaks no config."""
        return self.path / "shipped"

    @property
    def rocblas_copies(self) -> HostPath:
        """The one folder that rocBLAS's loader takes for several architectures."""
        return self.path / "rocblas"

    @property
    def checkpoints(self) -> HostPath:
        return self.path / "tuning"

    def place_of(self, file: TableFile) -> HostPath:
        """Return where the library keeps a table."""
        return self.library / file.id / file.parsed.name

    def checkpoint(self, table_name: str) -> HostPath:
        return self.checkpoints / (table_name.removesuffix(".txt") + ".json")

    def holds(self, file: HostPath) -> bool:
        file, top = file.resolve(), self.path.resolve()
        return top in (file.parent, file.parent.parent, file.parent.parent.parent)


RECORD = "record.json"  # beside each table in the library
VERSION = 1  # of every stored format so far. Keys may be added under one version, but none may change


class Stored(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A part of a stored file."""


T = TypeVar("T", bound=msgspec.Struct)


class BadState(BadInput):
    """A file of ours is damaged, or newer than we are. It is never written over."""


def read_stored(file: HostPath, kind: type[T], loss: str) -> T | None:
    """Read one of our files; None where there is none.

    `loss` says what moving a damaged one aside would cost.
    """
    try:
        os.stat(file.local)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise BadState(
            f"cannot read {file}: {error.strerror}", "run as its owner, or give --state-dir"
        ) from None
    cure = f"move {file} aside; {loss}"
    try:
        document = file.read_json()
        version = msgspec.convert(document, _Versioned).version
        if version <= VERSION:
            return msgspec.convert(document, kind)
    except BadInput as error:
        raise BadState(str(error), cure) from None
    except msgspec.ValidationError as error:
        raise BadState(f"{file} is not as strata-setup wrote it: {error}", cure) from None
    raise BadState(f"{file} was written by a newer strata-setup", "upgrade strata-setup")


def dumped(content: msgspec.Struct) -> bytes:
    return (json.dumps({"version": VERSION, **msgspec.to_builtins(content)}, indent=1) + "\n").encode()


class _Versioned(Stored, frozen=True):
    version: int
