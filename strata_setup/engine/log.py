"""What the engine said about tables at its last start. Reads a log of any size in constant memory."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, NamedTuple, TypeVar

from strata_setup.catalog.table import HIPBLASLT, ROCBLAS, Geometry, Refusal, parse_case
from strata_setup.errors import BadInput

T = TypeVar("T")
_CHUNK, _MAX_LINE, _MAX_ITEMS, _MAX_TOKEN_COUNTS = 1 << 20, 2048, 1000, 64
_OPENINGS = (
    rb"prefill gemm: |hipBLASLt tuning table: |no hipBLASLt tuning table for |engine started:|: GPU 0: "
)
_STARTED = b"engine started:"
_NUMBER = r"([0-9]{1,18})"

# hipBLASLt tuning enabled (26 rows, gfx1100, version 100202)
# rocBLAS tuning enabled (80 rows, 67 with a solution, gfx906, rocBLAS 5.5.0.cd957402309)
_ENABLED = re.compile(rf"(hipBLASLt|rocBLAS) tuning enabled \({_NUMBER} rows,.* (\S+), \w+ (\S+)\)")
# hipBLASLt version mismatch: file=100401 runtime=100500; using hipBLASEx
_REFUSED = re.compile(r"(.*); (using hipBLASEx|(?:rocBLAS's|its) default kernels run)")
# Lt fallback; no calibration for dtype=bf16 T=4162 N=256 K=2560 ldy=256
_UNCOVERED = re.compile(
    r".*; no (?:calibration|row) for (?:dtype=(b?f16) )?T=(\d+) N=(\d+) K=(\d+) ldy=(\d+)"
)
# rocBLAS tuning summary tuned_launches=4415 fallbacks=1
_SUMMARY = re.compile(rf"(hipBLASLt|rocBLAS) .*summary \w*launches={_NUMBER} fallbacks={_NUMBER}")
_TROUBLE = re.compile(r"Lt fallback; solution|hipBLASLt launch failed|rocBLAS solution \S+ refused")


class Enabled(NamedTuple):
    library: str
    arch: str
    version: str
    rows: int


class Refused(NamedTuple):
    library: str
    reason: str


@dataclass
class Start:
    """One start of the engine. Silence means untuned; no summary means unknown, not zero."""

    enabled: list[Enabled] = field(default_factory=list)  # one for each card
    refused: list[Refused] = field(default_factory=list)
    uncovered: dict[Geometry, set[int]] = field(default_factory=dict)  # with the token counts met
    launches: int | None = None
    idle: set[str] = field(default_factory=set)  # libraries with a card that launched no tuned kernel
    stopped: bool = False  # a failed launch ended the engine
    fallbacks: int | None = None
    trouble: Counter[str] = field(default_factory=Counter)  # calls that a row's kernel did not serve
    announced: str | None = None  # what the server or Strata's setup predicted; only the engine proves
    named_gpu: bool = False

    def hear(self, message: str) -> None:
        if found := _ENABLED.match(message):
            _keep(self.enabled, Enabled(found[1].lower(), found[3], found[4], int(found[2])))
        elif found := _UNCOVERED.match(message):
            self._uncover(*found.groups("f16o"))
        elif found := _SUMMARY.match(message):
            self.launches = (self.launches or 0) + int(found[2])
            self.idle |= set() if int(found[2]) else {found[1].lower()}
            self.fallbacks = (self.fallbacks or 0) + int(found[3])
        elif message.startswith("refusing a fallback"):
            self.stopped = True
        elif _TROUBLE.match(message):
            kind = re.sub(r"(?<=solution )-?\d+ |(?<=needs )\d+ |,? (for |actual |have ).*", "", message)
            if kind in self.trouble or len(self.trouble) < _MAX_ITEMS:
                self.trouble[kind] += 1
        elif found := _REFUSED.match(message):
            _keep(self.refused, Refused(HIPBLASLT if "hipBLASEx" in found[2] else ROCBLAS, found[1]))
        elif "tuning table skipped" in message:
            _keep(self.refused, Refused(HIPBLASLT, message))

    def _uncover(self, dtype: str, t: str, *sizes: str) -> None:
        try:
            case = parse_case([dtype, *sizes, t])
        except Refusal:
            return
        if case.geometry in self.uncovered or len(self.uncovered) < _MAX_ITEMS:
            counts = self.uncovered.setdefault(case.geometry, set())
            counts.add(case.t)
            if len(counts) > _MAX_TOKEN_COUNTS:
                counts.remove(sorted(counts)[len(counts) // 2])


def _keep(items: list[T], item: T) -> None:
    if len(items) < _MAX_ITEMS:
        items.append(item)


def last_start(stream: IO[bytes], name: str) -> Start:
    start = Start()
    # A verbose log is mostly lines for calls that went well, which say nothing new.
    wanted = re.compile(
        rb"(%s)(?!Lt solution=|rocBLAS solution -?\d+ for)([^\r\n]{0,%d})" % (_OPENINGS, _MAX_LINE)
    )
    for block in _blocks(stream, name):
        for match in wanted.finditer(block):
            opening, rest = match[1].decode(), match[2].decode(errors="replace").strip()
            if opening == "prefill gemm: ":
                start.hear(rest)
            elif match[1] == _STARTED:
                start = Start()
            elif opening == ": GPU 0: ":  # once for each start: it parts them where the server did not
                start = Start() if start.named_gpu else start
                start.named_gpu = True
            else:
                start.announced = opening + rest
    return start


def _blocks(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """Runs of whole lines. Of an endless line only the end is carried on."""
    chunk, rest = stream.read(_CHUNK), b""
    if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput(f"{name} is UTF-16, as PowerShell's > writes it", "save it as UTF-8")
    if len(chunk) == _CHUNK and stream.seekable() and _skip_to_last_start(stream):
        chunk = stream.read(_CHUNK)
    while chunk:
        lines, _, rest = (rest[-_MAX_LINE:] + chunk).replace(b"\r", b"\n").rpartition(b"\n")
        yield lines
        chunk = stream.read(_CHUNK)
    yield rest


def _skip_to_last_start(stream: IO[bytes]) -> bool:
    """The server appends start after start, and a pre-start hook should not pay for them all."""
    here, end = stream.tell(), stream.seek(0, os.SEEK_END)
    for begin in reversed(range(here, end, _CHUNK)):
        stream.seek(begin)
        if (at := stream.read(_CHUNK + len(_STARTED)).rfind(_STARTED)) >= 0:
            stream.seek(begin + at)
            return True
    stream.seek(here)
    return False
