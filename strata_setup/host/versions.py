"""Library versions, in the spelling of a table's header: `100202` and `5.6.0.8d1ae90e`."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from strata_setup.host import rocm
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.probes import ask_library

TITLES = {"hipblaslt": "hipBLASLt", "rocblas": "rocBLAS"}
_HEADERS = {"hipblaslt": "hipblaslt/hipblaslt-version.h", "rocblas": "rocblas/internal/rocblas-version.h"}
_VERSION = re.compile(r"[\w.+-]{1,100}", re.ASCII)  # it becomes part of file names


class Library(NamedTuple):
    """The copy of hipBLASLt or rocBLAS that the engine will load."""

    kind: str
    path: HostPath | None = None
    version: str | None = None
    source: str | None = None  # "option", "library", "manifest" or "header"
    header: str | None = None  # the version in its header
    load_error: str | None = None

    def __str__(self) -> str:
        return title(self.kind, self.version)


def title(kind: str, version: str | None) -> str:
    if kind == "hipblaslt" and version and version.isdecimal():
        number = int(version)
        return f"hipBLASLt {number // 100000}.{number // 100 % 1000}.{number % 100} ({version})"
    return f"{TITLES[kind]} {version}" if version else TITLES[kind]


def hipblaslt_number(text: str) -> str:
    """`1.2.2` is 100202, and so is `100202`."""
    if "." not in text:
        return str(int(text))
    major, minor, patch = map(int, text.split("."))
    return str(major * 100000 + minor * 100 + patch)


def parse_header(kind: str, text: str) -> str | None:
    # #define ROCBLAS_VERSION_TWEAK       8d1ae90e          (an empty tweak leaves only spaces)
    macros = dict(
        re.findall(rf"(?m)^[ \t]*#[ \t]*define[ \t]+{kind.upper()}_VERSION_(\w+)[ \t]*([^\s/]*)", text)
    )
    numbers = ".".join(macros.get(part, "") for part in ("MAJOR", "MINOR", "PATCH"))
    if not re.fullmatch(r"[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}", numbers):
        return None
    version = hipblaslt_number(numbers) if kind == "hipblaslt" else f"{numbers}.{macros.get('TWEAK', '')}"
    return version if _VERSION.fullmatch(version) else None


def header_version(kind: str, prefix: HostPath) -> str | None:
    headers = (home / "include" / _HEADERS[kind] for home in rocm.wheel_siblings(prefix))
    return next(filter(None, (parse_header(kind, header.peek()) for header in headers)), None)


def read_library(
    host: Host,
    kind: str,
    path: HostPath | None,
    env: Mapping[str, str],
    given: str | None,
    manifest: str | None,
) -> Library:
    """The version that the user gave, else the library's own word, else the manifest's or the header's."""
    header = asked = error = None
    if path:
        prefixes = (rocm.prefix_of(file.parent) for file in (path.resolve(), path))
        header = next(filter(None, (header_version(kind, prefix) for prefix in prefixes)), None)
        if not given:
            asked, error = ask_library(host, kind, path, env)
    sources = {"option": given, "library": asked, "manifest": manifest, "header": header}
    source = next((name for name, version in sources.items() if _VERSION.fullmatch(version or "")), None)
    return Library(kind, path, sources[source] if source else None, source, header, error)


def build_identity(host: Host, library: Library) -> str | None:
    """Tells two builds of one version apart, from the file's size and its ends, where the build id lies."""

    def digest(path: HostPath) -> str | None:
        import hashlib

        try:
            with path.open() as file:
                size, head = os.fstat(file.fileno()).st_size, file.read(1 << 20)
                file.seek(max(0, size - (1 << 20)))
                return f"{size}:{hashlib.sha256(head + file.read()).hexdigest()[:32]}" if size else None
        except OSError:
            return None

    path = library.path
    return host.observe(f"identity {path}", lambda: digest(path)) if path else None
