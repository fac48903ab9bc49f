"""What an ELF file asks of the loader, read without running it."""

from typing import IO, NamedTuple

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath


class Dynamic(NamedTuple):
    needed: list[str]
    rpath: list[str]
    runpath: list[str]


def read_dynamic(host: Host, path: HostPath) -> Dynamic | None:
    """None for anything but a readable ELF file."""

    def read() -> Dynamic | None:
        try:
            with path.open() as file:
                return _parse(file) if file.read(4) == b"\x7fELF" else None
        except OSError:
            return None

    found = host.observe(f"elf {path}", read)
    return Dynamic(*found) if found else None


def _parse(file: IO[bytes]) -> Dynamic | None:
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    dynamic = Dynamic([], [], [])
    try:
        for segment in ELFFile(file).iter_segments():
            for tag in segment.iter_tags() if isinstance(segment, DynamicSegment) else ():
                for field, values in dynamic._asdict().items():
                    if hasattr(tag, field):
                        values.extend(getattr(tag, field).split(":"))
    except Exception:  # a damaged file can raise nearly anything in the parser
        return None
    # The loader ignores RPATH where there is a RUNPATH.
    return dynamic._replace(rpath=[]) if dynamic.runpath else dynamic
