"""What an ELF file asks of the loader, read without running it.

pyelftools can do this, but importing it takes a third of the time that `check` may take in all.
"""

import os
import struct
from functools import partial
from itertools import takewhile
from typing import IO, NamedTuple

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian: ROCm runs on nothing else
_LOAD, _DYNAMIC = 1, 2  # kinds of segment
_NEEDED, _STRINGS, _RPATH, _RUNPATH = 1, 5, 15, 29  # tags of the dynamic segment
_MAX_TAGS = 1000


class Dynamic(NamedTuple):
    needed: list[str]
    rpath: list[str]
    runpath: list[str]


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


def read_dynamic(host: Host, path: HostPath) -> Dynamic | None:
    """None for anything but a readable, dynamically linked ELF file."""

    def read() -> Dynamic | None:
        try:
            with path.open() as file:
                return _parse(file) if file.read(len(_MAGIC)) == _MAGIC else None
        except (OSError, ValueError, OverflowError, LookupError, StopIteration, struct.error):
            return None

    found = host.observe(f"elf {path}", read)
    return Dynamic(*found) if found else None


def end_of_constants(file: IO[bytes]) -> int | None:
    """Where `.rodata` ends, which holds a program's strings. None for anything but an ELF file with one."""
    try:
        if _read_at(file, 0, len(_MAGIC)) != _MAGIC:
            return None
        table_offset, count, names_at = struct.unpack("<40xQ12xHH", _read_at(file, 0, 64))
        sections = list(struct.iter_unpack("<I20xQQ24x", _read_at(file, table_offset, 64 * count)))
        _, names_offset, _ = sections[names_at]
        names = _read_at(file, names_offset, 1 << 16)
    except (OSError, ValueError, OverflowError, LookupError, struct.error):
        return None
    ends = [offset + size for name, offset, size in sections if names.startswith(b".rodata", name)]
    return max(ends, default=None)


def _read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _parse(file: IO[bytes]) -> Dynamic:
    read_at = partial(_read_at, file)
    table_offset, count = struct.unpack("<32xQ16xH6x", read_at(0, 64))
    rows = struct.iter_unpack("<I4xQQ8xQ16x", read_at(table_offset, 56 * count))
    segments = [_Segment(*row) for row in rows]
    dynamic = next(each for each in segments if each.kind == _DYNAMIC)
    pairs = struct.iter_unpack("<qQ", read_at(dynamic.offset, min(dynamic.size, 16 * _MAX_TAGS)))
    tags = list(takewhile(lambda pair: pair[0], pairs))
    address = dict(tags)[_STRINGS]
    holder = next(each for each in segments if each.kind == _LOAD and 0 <= address - each.address < each.size)
    strings = address - holder.address + holder.offset

    def entries(wanted: int) -> list[str]:
        texts = (read_at(strings + at, 1 << 15).partition(b"\0")[0] for tag, at in tags if tag == wanted)
        return [entry for text in texts for entry in os.fsdecode(text).split(":")]

    runpath = entries(_RUNPATH)
    rpath = [] if runpath else entries(_RPATH)  # the loader ignores RPATH beside a RUNPATH
    return Dynamic(entries(_NEEDED), rpath, runpath)
