"""Which copy of each ROCm library the engine's executable will load, worked out without running it."""

import re
import struct
from collections import deque
from collections.abc import Mapping, Sequence
from typing import IO, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from strata_setup.host import rocm
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

_UNREADABLE = (
    ELFError,
    OSError,
    ValueError,
    OverflowError,
    LookupError,
    TypeError,
    AssertionError,
    MemoryError,
)


class Dynamic(NamedTuple):
    """The dynamic segment of an ELF file."""

    needed: list[str]
    rpath: list[str]
    runpath: list[str]


def read_dynamic(host: Host, path: HostPath) -> Dynamic | None:
    """Read a file's dynamic segment. Return None for anything but a readable, dynamically linked ELF file."""

    def read() -> Dynamic | None:
        try:
            with path.open() as file:
                parts = ELFFile(file).iter_segments()
                tags = [tag for part in parts if isinstance(part, DynamicSegment) for tag in part.iter_tags()]
        except _UNREADABLE:
            return None
        needed, rpath, runpath = (
            [entry for tag in tags if hasattr(tag, name) for entry in getattr(tag, name).split(":")]
            for name in Dynamic._fields
        )
        # The loader ignores RPATH beside a RUNPATH.
        return Dynamic(needed, [] if runpath else rpath, runpath) if tags else None

    found = host.observe("elf", path, look=read)
    return Dynamic(*found) if found else None


def end_of_constants(file: IO[bytes]) -> int | None:
    """Return where `.rodata`, which holds a program's strings, ends in an ELF file that has one."""
    try:
        constants = ELFFile(file).get_section_by_name(".rodata")
    except _UNREADABLE:
        return None
    return int(constants["sh_offset"] + constants["sh_size"]) if constants else None


# These never lead to ROCm, and reading them would only cost time.
_C_RUNTIME = re.compile(r"ld-linux|lib(c|m|dl|rt|z|pthread|gcc_s|stdc\+\+|gomp)\.so")
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"


class Loaded(NamedTuple):
    """The copy of one library that the loader finds."""

    name: str  # the soname asked for
    path: HostPath | None  # None: the engine needs it and will not start
    via: str  # "rpath", "path", "runpath", "cache", "system" or, on Windows, "beside"
    real: HostPath | None = None  # the file behind any link
    home: HostPath | None = None  # the root of the install that holds it, else its folder


Search = list[tuple[str, HostPath]]


def find_loaded(
    host: Host,
    exe: HostPath | None,
    lib_dirs: Sequence[HostPath],
    loader_path: Sequence[HostPath],
    env: Mapping[str, str],
    alone: bool = False,
) -> dict[str, Loaded]:
    """Find the copy of each library, by its kind.

    Where the executable does not tell, the first folder with any version counts. An engine that stands
    `alone` on its own ROCm gets a copy of the host's only if its executable shows so.
    """
    path: Search = [("path", folder) for folder in (*lib_dirs, *loader_path)]
    if host.windows:
        system32 = host.path_from_env(env.get("SYSTEMROOT", r"C:\Windows")) / "System32"
        beside: Search = [("beside", exe.parent)] if exe else []
        loaded = _by_name([*beside, *path[: len(lib_dirs) if alone else None]])
        for kind, (name, _, via, *_) in loaded.items():  # System32 comes before PATH
            if via == "path" and (system32 / name).is_file():
                loaded[kind] = Loaded(name, system32 / name, "system")
        return _by_name([("system", system32)]) | loaded
    cache = [host.path(file) for file in host.observe("ld.so.cache", look=lambda: _cached_libraries(host))]
    system: Search = [("system", host.path(folder)) for folder in rocm.SYSTEM_DIRS]
    everywhere = [*path, *dict.fromkeys(("cache", file.parent) for file in cache), *system]
    loaded = _by_name(path[: len(lib_dirs)] if alone else everywhere)
    return loaded | (_follow(host, exe.resolve(), path, cache, system) if exe else {})


def _by_name(search: Search) -> dict[str, Loaded]:
    loaded = {}
    for kind in rocm.LIBRARIES:
        for via, folder in search:
            if file := rocm.library_in(folder, kind):
                loaded[kind] = Loaded(file.name, file, via)
                break
    return loaded


def _follow(
    host: Host, exe: HostPath, path: Search, cache: list[HostPath], system: Search
) -> dict[str, Loaded]:
    """Search as glibc does, breadth first.

    RPATH passes down to what a file loads; RUNPATH serves only itself.
    """
    loaded: dict[str, Loaded] = {}
    seen: set[str] = set()
    queue: deque[tuple[HostPath, Search]] = deque([(exe, [])])
    while queue:
        file, inherited = queue.popleft()
        if not (dynamic := read_dynamic(host, file)):
            continue
        rpath = _expand(host, "rpath", dynamic.rpath, file) + inherited
        runpath = _expand(host, "runpath", dynamic.runpath, file)
        for name in dynamic.needed:
            if name in seen or _C_RUNTIME.match(name):
                continue
            seen.add(name)
            cached = [("cache", library.parent) for library in cache if library.name == name]
            search = [*([] if dynamic.runpath else rpath), *path, *runpath, *cached, *system]
            found = (Loaded(name, folder / name, via) for via, folder in search if (folder / name).is_file())
            library = next(found, Loaded(name, None, "system"))
            if kind := rocm.library_kind(name.rpartition("/")[2]):
                loaded.setdefault(kind, library)
            if library.path and (kind or library.via not in ("cache", "system")):
                queue.append((library.path, rpath))
    return loaded


def _expand(host: Host, via: str, entries: list[str], file: HostPath) -> Search:
    """Expand `$ORIGIN`. Relative entries, which depend on where the engine is started, are left out."""
    search = []
    for entry in entries:
        if origin := re.match(r"\$(?:ORIGIN\b|\{ORIGIN\})", entry):
            search.append((via, file.parent / ("." + entry[origin.end() :])))
        elif entry.startswith("/"):
            search.append((via, host.path(entry)))
    return search


def _cached_libraries(host: Host) -> list[str]:
    """List the ROCm libraries in ldconfig's cache: a 48-byte header, then 24 bytes for each entry."""
    try:
        with host.path("/etc/ld.so.cache").open() as file:
            data = file.read(1 << 24)
        data = data[data.index(_CACHE_MAGIC) :]
        (count,) = struct.unpack_from("<I", data, 20)
        starts = [start for (start,) in struct.iter_unpack("<8xI12x", data[48 : 48 + 24 * count])]
        files = [data[start : data.index(b"\0", start)].decode(errors="replace") for start in starts]
    except (OSError, ValueError, struct.error):
        return []
    return [file for file in files if rocm.library_kind(file.rpartition("/")[2])]
