"""The versioned JSON files of the state folder."""

import json
import os
from typing import TypeVar

import msgspec

from strata_setup.errors import BadInput
from strata_setup.host.paths import HostPath

VERSION = 1  # of every stored format so far. Keys may be added under one version, but none may change


class Stored(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A part of a stored file."""


T = TypeVar("T", bound=Stored)


class BadState(BadInput):
    """A file of ours is damaged, or newer than we are. It is never written over."""


def read_stored(file: HostPath, kind: type[T], loss: str) -> T | None:
    """None where there is no such file. `loss` says what moving a damaged one aside would cost."""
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


def dumped(content: Stored) -> bytes:
    return (json.dumps({"version": VERSION, **msgspec.to_builtins(content)}, indent=1) + "\n").encode()


class _Versioned(Stored, frozen=True):
    version: int
