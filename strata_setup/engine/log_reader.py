"""Finding the last start in a log of any size, in constant memory."""

import codecs
import os
import re
from collections.abc import Iterator
from typing import IO

from strata_setup.engine.log import CUT_MARKS, LINE, MAX_LINE, OPENINGS, STARTED, Start
from strata_setup.errors import BadInput
from strata_setup.host.paths import HostPath

_CHUNK = 1 << 20
_CUT = "its lines are cut short, as by a pager"


class NoStart(BadInput):
    """A log shows no start, and so proves nothing either way."""

    def __init__(self, name: str, why: str, fix: str) -> None:
        super().__init__(f"no start of the engine was found in {name}: {why}", fix)


def read_log(path: HostPath, *, for_shapes: bool = False) -> Start:
    try:
        with path.open() as stream:
            return last_start(stream, str(path), for_shapes=for_shapes)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}", "for a pipe, give - as the name") from None


def last_start(stream: IO[bytes], name: str, *, for_shapes: bool = False) -> Start:
    """Read a log's last start. Raises `NoStart` if it shows none.

    With `for_shapes`, the lines on uncovered shapes are enough, as someone may have picked them out with
    grep.
    """
    head = stream.read(_CHUNK)
    start, count = Start(), 0
    for block in _blocks(stream, head):
        for match in re.finditer(LINE, block):
            opening, message = match[1].decode(), match[2].decode(errors="replace").strip()
            # Older servers do not mark a start, but the engine names its first GPU once in each.
            if opening == STARTED or (message.startswith("GPU 0: ") and 0 in start.cards):
                count += 1
                before = block[max(0, match.start() - 40) : match.start()].rpartition(b"\n")[2]
                start = _next_start(start, f"{count} {before.decode(errors='replace')}", opening)
            if opening == STARTED:  # the rest of the line is the command, which may hold a key
                start.happened, start.cut = True, message.endswith(CUT_MARKS)
            else:
                start.read_line(opening, message)
    if for_shapes and start.uncovered:
        return start
    is_cut = start.cut if start.happened else re.search(rb"(?m)\w>\r?$", head[:4096])
    if is_cut and not (start.enabled or start.refused or start.library_errors):
        raise NoStart(name, _CUT, "use journalctl --no-pager --full")
    if not start.happened:
        raise NoStart(name, _why_none(head), 'start Strata, and give the file that its config names as "log"')
    return start


def _next_start(last: Start, place: str, opening: str) -> Start:
    """Begin a start. The engine measures the PCIe link just before it names its first GPU."""
    start = Start(place)
    if opening != STARTED and last.lines and "PCIe probe" in last.lines[-1]:
        start.read_line(opening, last.lines[-1].removeprefix(opening))
    return start


def _why_none(head: bytes) -> str:
    if not head.removeprefix(codecs.BOM_UTF8).strip():
        return "it is empty"
    if b"-- No entries --" in head:
        return "the journal has no entries for that unit"
    if b"hipBLASLt tuning table: " in head:
        return "it is the server's own output, which only predicts the table"
    if re.search(OPENINGS, head):
        return "it begins after the start"
    return "it has none of the engine's lines in UTF-8. Is it compressed (gzip), or PowerShell's UTF-16?"


def _blocks(stream: IO[bytes], chunk: bytes) -> Iterator[bytes]:
    """Yield runs of whole lines. Of an endless line only the end is carried on."""
    rest = b""
    if len(chunk) == _CHUNK and stream.seekable() and _skip_to_last_start(stream):
        chunk = stream.read(_CHUNK)
    while chunk:
        lines, _, rest = (rest[-MAX_LINE:] + chunk).replace(b"\r", b"\n").rpartition(b"\n")
        yield lines
        chunk = stream.read(_CHUNK)
    yield rest


def _skip_to_last_start(stream: IO[bytes]) -> bool:
    """Seek to the last start.

    The server appends start after start, and a pre-start hook should not pay for them all.
    """
    here, end = stream.tell(), stream.seek(0, os.SEEK_END)
    for begin in reversed(range(here, end, _CHUNK)):
        stream.seek(begin)
        if (at := stream.read(_CHUNK + len(STARTED)).rfind(STARTED.encode())) >= 0:
            stream.seek(begin + at - 40)  # with its date
            return True
    stream.seek(here)
    return False
