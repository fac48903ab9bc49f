"""What an ELF file asks of the loader, read without running it."""

import os
from functools import cache
from itertools import takewhile
from typing import IO, Any, NamedTuple

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

_MAX_TAGS = 1000


class Dynamic(NamedTuple):
    needed: list[str]
    rpath: list[str]
    runpath: list[str]


def read_dynamic(host: Host, path: HostPath) -> Dynamic | None:
    """None for anything but a readable, dynamically linked ELF file."""

    def read() -> Dynamic | None:
        try:
            with path.open() as file:
                return _parse(file) if file.read(4) == b"\x7fELF" else None
        except OSError:
            return None

    found = host.observe(f"elf {path}", read)
    return Dynamic(*found) if found else None


def _parse(file: IO[bytes]) -> Dynamic | None:
    try:
        file.seek(4)
        structs = _structs(*file.read(2))
        file.seek(0)
        header = structs.Elf_Ehdr.parse_stream(file)
        file.seek(header.e_phoff)
        segments = [structs.Elf_Phdr.parse_stream(file) for _ in range(header.e_phnum)]
        file.seek(next(each.p_offset for each in segments if each.p_type == "PT_DYNAMIC"))
        entries = (structs.Elf_Dyn.parse_stream(file) for _ in range(_MAX_TAGS))
        tags = list(takewhile(lambda tag: tag.d_tag != "DT_NULL", entries))
        address = next(tag.d_val for tag in tags if tag.d_tag == "DT_STRTAB")
        holders = (each for each in segments if each.p_type == "PT_LOAD")
        holder = next(each for each in holders if 0 <= address - each.p_vaddr < each.p_filesz)
        strings = address - holder.p_vaddr + holder.p_offset
        needed, rpath, runpath = (
            [
                entry
                for tag in tags
                if tag.d_tag == kind
                for entry in _string(file, strings + tag.d_val).split(":")
            ]
            for kind in ("DT_NEEDED", "DT_RPATH", "DT_RUNPATH")
        )
    except Exception:  # a static program has no such segment, and a damaged file can raise nearly anything
        return None
    return Dynamic(needed, [] if runpath else rpath, runpath)  # the loader ignores RPATH beside a RUNPATH


@cache
def _structs(elf_class: int, byte_order: int) -> Any:
    """pyelftools' record layouts. Its `ELFFile` imports all of DWARF, which is slow at every start."""
    from elftools.elf.structs import ELFStructs

    structs = ELFStructs(little_endian=byte_order == 1, elfclass=32 * elf_class)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs


def _string(file: IO[bytes], offset: int) -> str:
    file.seek(offset)
    return os.fsdecode(file.read(1 << 15).partition(b"\0")[0])
