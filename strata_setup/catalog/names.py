"""The names of a table's kernels, and the file that holds them.

A table is a list of kernels. Its ids are only how one build spells them.
"""

import json
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import msgspec

from strata_setup.catalog.table import Table
from strata_setup.errors import BadInput
from strata_setup.host.paths import HostPath, digest

ENDING = ".kernels.json"  # in place of the table's `.txt`
_VERSION = 1
_CURE = "run `tables export` again where the table was made, or remove this file"


class Names(NamedTuple):
    """What we know of the build that a table's ids belong to."""

    kernels: Mapping[int, str]  # of the table's ids
    words: Collection[str]  # that the build's names use; none: those of `kernels` must do
    inferred: bool = False  # not read from that build's index: good for carrying, but they refute no id


class NamesFile(msgspec.Struct, frozen=True, kw_only=True):
    """A table's names as they are shipped and exported."""

    version: int = _VERSION
    table: str  # the name that its header gives it
    rows_sha256: str  # which outlasts other comments, line ends and orders
    names: Literal["read", "inferred"]
    kernels: dict[str, str]
    words: str
    sha256: str  # of `kernels` and `words`: one changed digit would name another kernel


def render_names(table: Table, names: Names) -> bytes:
    used = {row.solution for row in table.rows}
    kernels = {str(number): name for number, name in sorted(names.kernels.items()) if number in used}
    words = " ".join(sorted(names.words))
    listing = NamesFile(
        table=table.name,
        rows_sha256=_rows_digest(table),
        names="inferred" if names.inferred else "read",
        kernels=kernels,
        words=words,
        sha256=_checksum(kernels, words),
    )
    return (json.dumps(msgspec.to_builtins(listing), indent=1) + "\n").encode()


def load_names(source: HostPath, table: Table) -> Names:
    """Load a names file, which must be whole and for this very table. Raises `BadInput`."""
    try:
        document = source.read_json()
    except BadInput as cause:
        raise _damaged(source, str(cause).replace(str(source), "it")) from None
    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > _VERSION:
        raise BadInput(f"{source} was written by a newer strata-setup", "upgrade strata-setup")
    try:
        listing = msgspec.convert(document, NamesFile)
    except msgspec.ValidationError as cause:
        raise _damaged(source, cause) from None
    if listing.sha256 != _checksum(listing.kernels, listing.words):
        raise _damaged(source, "its names do not match their checksum")
    if listing.table != table.name:
        raise BadInput(f"{source} is for another table: {listing.table}, and not {table.name}", _CURE)
    if listing.rows_sha256 != _rows_digest(table):
        raise BadInput(f"{source} is for another table: a {table.name} with other rows", _CURE)
    if listing.kernels.keys() != {str(row.solution) for row in table.rows if row.solution is not None}:
        raise _damaged(source, "it does not name each of the table's ids")
    kernels = {int(number): name for number, name in listing.kernels.items()}
    return Names(kernels, listing.words.split(), listing.names == "inferred")


def _damaged(source: HostPath, cause: object) -> BadInput:
    return BadInput(f"the kernel names in {source} are damaged: {cause}", _CURE)


def _rows_digest(table: Table) -> str:
    return digest("\n".join(sorted(f"{row.case} {row.solution}" for row in table.rows)).encode())


def _checksum(kernels: Mapping[str, str], words: str) -> str:
    return digest(json.dumps([kernels, words], sort_keys=True).encode())
