"""What an engine can do with tables. No manifest says, so we look for strings in its executable."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from strata_setup.blas import BY_NAME, HIPBLASLT, Blas
from strata_setup.engine.switches import TEXTS
from strata_setup.host import rocm
from strata_setup.host.loader import end_of_constants, read_dynamic
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath


class Abilities(NamedTuple):
    """What an engine's executable shows.

    Of one that is not `recognised`, an absent ability proves nothing.
    """

    readable: bool = False
    recognised: bool = False
    loaders: frozenset[Blas] = frozenset()  # the libraries whose tables it reads
    switch: bool = False  # it looks in `tuning/` when told to
    v2: bool = False
    fp16_route: bool = False  # it names that route's variable
    fp16_by_default: bool = False
    gfx11_defaults: bool = False
    built_without_hipblaslt: bool = False
    texts: frozenset[str] = frozenset()  # in it, that tell of speed switches


MARKS = {
    "hipblaslt": "hipBLASLt tuning enabled (",
    "rocblas": "rocBLAS tuning enabled (",
    "switch": "STRATA_HIPBLASLT_TABLE",
    "v2": "STRATA_HIPBLASLT_TUNING_V2",
    "fp16": "STRATA_HIP_PROMPT_F16=0 keeps the old route",
    "gfx11": "STRATA_GFX11_DEFAULTS",
    "route": "STRATA_HIP_PROMPT_F16",
}
_VERSION = re.compile(rb"engine=[0-9]+\.[0-9]+\.[0-9.]+\n")
_CHUNK, _OVERLAP = 1 << 18, 64


def read_abilities(host: Host, exe: HostPath, checkout: HostPath | None) -> Abilities:
    found = host.observe("marks", exe, look=lambda: _scan(exe))
    marks = set(found or ()) - TEXTS
    without_hipblaslt = _built_without_hipblaslt(host, exe, checkout, marks)
    loaders = {blas for name, blas in BY_NAME.items() if name in marks}
    if "switch" in marks:
        loaders.add(HIPBLASLT)
    if without_hipblaslt:
        loaders.discard(HIPBLASLT)
    return Abilities(
        readable=found is not None,
        recognised=bool(marks),
        loaders=frozenset(loaders),
        switch="switch" in marks,
        v2="v2" in marks,
        fp16_route="route" in marks,
        fp16_by_default="fp16" in marks,
        gfx11_defaults="gfx11" in marks,
        built_without_hipblaslt=without_hipblaslt,
        texts=frozenset(TEXTS.intersection(found or ())),
    )


def _built_without_hipblaslt(host: Host, exe: HostPath, checkout: HostPath | None, marks: set[str]) -> bool:
    """Tell whether a source build left the loader out, as it does in silence without hipBLASLt's files."""
    dynamic = read_dynamic(host, exe)
    linked = set(filter(None, map(rocm.library_kind, dynamic.needed))) if dynamic else set()
    if HIPBLASLT.name in linked:
        return False
    cache = (checkout or exe.parent.parent) / "build-hip/CMakeCache.txt"
    not_found = host.observe("cmake", cache, look=lambda: "hipblaslt_DIR-NOTFOUND" in cache.peek())
    if "hipblaslt" in marks:  # a cache may be left over from an earlier build
        return not_found and bool(dynamic)
    return not_found or bool(linked) or "rocblas" in marks


def _scan(exe: HostPath) -> list[str] | None:
    """Return the names of the marks in a file, and its `TEXTS`; None where it is unreadable or empty."""
    found: set[str] | None = None
    try:
        with exe.open() as file:
            end = end_of_constants(file)
        for number, window in enumerate(_windows(exe), 1):
            found = found or set()
            if b"STRATA_" in window or b" tuning enabled (" in window or b" by default" in window:
                found |= {name for name, mark in MARKS.items() if mark.encode() in window}
                found |= {text for text in TEXTS if text.encode() in window}
            elif found and end and number * _CHUNK >= end:  # the rest is code, and far larger
                break
        if found is not None and found <= TEXTS and any(map(_VERSION.search, _windows(exe))):
            found.add("version")
    except OSError:
        return None
    return None if found is None else sorted(found)


def _windows(exe: HostPath) -> Iterator[bytes]:
    with exe.open() as file:
        tail = b""
        while chunk := file.read(_CHUNK):
            yield tail + chunk
            tail = chunk[-_OVERLAP:]
