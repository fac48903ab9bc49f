"""The engine's two table formats. `parse` accepts exactly what the engine's loaders accept."""

import codecs
import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import msgspec

from strata_setup.blas import HIPBLASLT, ROCBLAS, Blas

_HEADERS = {
    "STRATA_HIPBLASLT_TUNING_V1": (HIPBLASLT, 1),
    "STRATA_HIPBLASLT_TUNING_V2": (HIPBLASLT, 2),
    "STRATA_ROCBLAS_TUNING_V1": (ROCBLAS, 1),
}
# Messages quote only what looks like a header word: the file may be no table at all, and hold a secret.
HEADER_WORD = re.compile(r"[A-Z_]+_TUNING_V\d+")
_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,10})")


class Shape(NamedTuple):
    """The sizes by which the engine looks a product up. One row serves every token count of its shape."""

    dtype: str
    n: int
    k: int
    ldy: int

    def __str__(self) -> str:
        return f"{self.dtype} {self.n} {self.k} {self.ldy}"


class Case(NamedTuple):
    """A shape at one token count, in the column order of a table."""

    dtype: str
    n: int
    k: int
    ldy: int
    t: int

    @property
    def shape(self) -> Shape:
        return Shape(self.dtype, self.n, self.k, self.ldy)

    def __str__(self) -> str:
        return f"{self.shape} {self.t}"


class Row(NamedTuple):
    case: Case
    solution: int | None  # None is rocBLAS's `default`
    kernel: str | None = None  # the seventh column of a V2 table


class Measurement(msgspec.Struct, frozen=True, omit_defaults=True, order=True):
    """What tuning found for one case. Records and checkpoints store it."""

    case: Case
    verdict: Literal[
        "won",  # `solution` is correct and beats the default
        "lost",  # the best correct solution does not beat the default beyond noise (rocBLAS: by `min_gain`)
        "none",  # no candidate was correct, or there was none
        "skipped",  # not measured, as for want of VRAM; a later run tries again
    ]
    solution: int | None = None  # also where it lost, if the library's tables cannot say `default`
    default_ms: float | None = None
    best_ms: float | None = None
    kernel: str | None = None  # its name, where the library tells
    note: str | None = None  # for the user: why there is no solution, or which candidates were thrown out

    @property
    def gain(self) -> float | None:
        return self.default_ms / self.best_ms if self.default_ms and self.best_ms else None


class Table(NamedTuple):
    blas: Blas
    arch: str
    version: str
    rows: tuple[Row, ...]
    revision: int = 1

    @property
    def name(self) -> str:
        return table_name(self.arch, self.blas, self.version)

    @property
    def shapes(self) -> frozenset[Shape]:
        return frozenset(row.case.shape for row in self.rows)


class BadTable(ValueError):
    """The engine's loader would refuse this table."""


class NewerFormat(BadTable):
    """Its format is newer than we know. An engine that is newer than this tool may well read it."""


def table_name(arch: str, blas: Blas, version: str) -> str:
    """Return the name that the engine looks for in a folder. It drops the final dot of `5.2.0.`."""
    return f"{arch}-{blas}-{version.rstrip('.')}.txt"


def file_names(arch: str, blas: Blas, version: str) -> tuple[str, str]:
    """Return the names under which a table is picked: the engine's, and the one that keeps that dot."""
    return table_name(arch, blas, version), f"{arch}-{blas}-{version}.txt"


def parse(data: bytes) -> Table:
    if data.startswith(codecs.BOM_UTF8):
        raise BadTable("line 1: it starts with a byte-order mark (BOM)")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadTable("line 1: it is UTF-16; save it as UTF-8")
    table: Table | None = None
    rows: dict[Case, Row] = {}
    for number, line in enumerate(data.split(b"\n"), 1):
        content, comment, _ = line.partition(b"#")
        fields = [field.decode("latin-1") for field in content.split()]
        if not content.strip(b" \t\r"):
            continue
        try:
            if not fields:
                raise BadTable("a form feed or vertical tab, which the engine does not take for a blank line")
            if table is None:
                table = _header(fields)
            elif (row := _row(fields, table)).case in rows:
                raise BadTable(f"a second row for {row.case}")
            else:
                rows[row.case] = row
            if comment and not table.blas.row_comments:
                raise BadTable("a comment after the last field; hipBLASLt tables take only whole-line ones")
        except BadTable as cause:
            raise type(cause)(f"line {number}: {cause}") from None
    if table is None:
        raise BadTable("it has no header line (lines must end in LF or CRLF)")
    return table._replace(rows=tuple(rows.values()))


def mend(data: bytes) -> bytes:
    """Take back what editors do to a table: a BOM, odd blank lines, and comments after a row."""
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        parse(data)
    except BadTable:
        lines = (line.partition(b"#")[0].rstrip() or line.strip() for line in data.splitlines())
        return b"".join(line + b"\n" for line in lines)
    return data


def mend_would_help(data: bytes) -> bool:
    """Tell whether `mend` makes a table of what the engine refuses."""
    try:
        return bool(parse(mend(data)).rows)
    except BadTable:
        return False


def render(table: Table, provenance: str, notes: Iterable[str] = ()) -> bytes:
    """Write a table out.

    The header stands on line 2, the last place where Strata's own setup looks for it.
    """
    word = f"STRATA_{table.blas.name.upper()}_TUNING_V{table.revision}"
    lines = [_comment(provenance), f"{word} {table.arch} {table.version}", *map(_comment, notes)]
    for row in table.rows:
        solution = "default" if row.solution is None else row.solution
        lines.append(f"{row.case} {solution} {row.kernel or ''}".rstrip())
    return "".join(line + "\n" for line in lines).encode(errors="replace")


def parse_case(fields: Sequence[str]) -> Case:
    dtype, n, k, ldy, t = fields
    case = Case(dtype, _integer(n, "N"), _integer(k, "K"), _integer(ldy, "ldy"), _integer(t, "T"))
    if min(case.n, case.k, case.t) < 1:
        raise BadTable("N, K and T must be positive")
    if case.ldy < case.n:
        raise BadTable("ldy is smaller than N")
    return case


def _header(fields: list[str]) -> Table:
    if fields[0] not in _HEADERS and re.fullmatch(r"STRATA_(HIPBLASLT|ROCBLAS)_TUNING_V[1-9]\d*", fields[0]):
        raise NewerFormat(f"{fields[0]} is a newer format than this strata-setup knows")
    if fields[0] not in _HEADERS:
        found = fields[0] if HEADER_WORD.fullmatch(fields[0]) else "no header"
        raise BadTable(f"found {found}, expected STRATA_HIPBLASLT_TUNING_V1 or STRATA_ROCBLAS_TUNING_V1")
    if len(fields) != 3:
        raise BadTable(f"the header has {len(fields)} fields, expected 3: word, architecture, version")
    blas, revision = _HEADERS[fields[0]]
    version = str(_integer(fields[2], "the version")) if blas.numbered else fields[2]
    return Table(blas, fields[1], version, (), revision)


def _row(fields: list[str], table: Table) -> Row:
    columns = ["type", "N", "K", "ldy", "T", "id", "kernel"][: 5 + table.revision]
    if len(fields) != len(columns):
        raise BadTable(f"{len(fields)} fields, expected {len(columns)}: {' '.join(columns)}")
    if fields[0] not in table.blas.dtypes:
        raise BadTable(f"the type must be {' or '.join(table.blas.dtypes)}")
    case = parse_case(fields[:5])
    if table.blas.default_rows and fields[5] == "default":
        return Row(case, None)
    solution = _integer(fields[5], "the id")
    if solution < 0 and not table.blas.signed_ids:
        raise BadTable("a hipBLASLt id cannot be negative")
    return Row(case, solution, *fields[6:])


def _integer(text: str, what: str) -> int:
    match = _INTEGER.fullmatch(text)
    if not match or not -(2**31) <= (value := int(match[1] + match[2])) < 2**31:
        raise BadTable(f"{what} is not a decimal 32-bit integer")
    return value


def _comment(text: str) -> str:
    return "# " + " ".join(text.split())
