"""Library versions, in the spelling of a table's header: `100202` and `5.6.0.8d1ae90e`."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from strata_setup.blas import Blas
from strata_setup.host import rocm
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.probes import ask_library

Source = Literal["option", "library", "manifest", "header", "log"]
_VERSION = re.compile(r"[\w.+-]{1,100}", re.ASCII)  # it becomes part of file names


class Library(NamedTuple):
    """The copy of hipBLASLt or rocBLAS that the engine will load."""

    blas: Blas
    path: HostPath | None = None
    version: str | None = None
    source: Source | None = None  # of the version
    header: str | None = None  # the version in its header
    load_error: str | None = None
    identity: str | None = None  # tells its build from others of the same version

    def __str__(self) -> str:
        return self.blas.label(self.version)

    @property
    def stored_name(self) -> str:
        """Its name in a stored benchmark, where rocBLAS's version keeps an empty last part."""
        return str(self) if self.blas.numbered or not self.version else f"{self.blas.title} {self.version}"


def parse_header(blas: Blas, text: str) -> str | None:
    # #define ROCBLAS_VERSION_TWEAK       8d1ae90e          (an empty tweak leaves only spaces)
    pattern = rf"(?m)^[ \t]*#[ \t]*define[ \t]+{blas.name.upper()}_VERSION_(\w+)[ \t]*([^\s/]*)"
    macros = dict(re.findall(pattern, text))
    numbers = ".".join(macros.get(part, "") for part in ("MAJOR", "MINOR", "PATCH"))
    if not re.fullmatch(r"[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}", numbers):
        return None
    version = blas.spell(numbers) if blas.numbered else f"{numbers}.{macros.get('TWEAK', '')}"
    return version if _VERSION.fullmatch(version) else None


def header_version(blas: Blas, *prefixes: HostPath) -> str | None:
    homes = (home for prefix in dict.fromkeys(prefixes) for home in rocm.wheel_siblings(prefix))
    versions = (parse_header(blas, (home / "include" / blas.header).peek()) for home in homes)
    return next(filter(None, versions), None)


def read_library(
    host: Host,
    blas: Blas,
    path: HostPath | None,
    env: Mapping[str, str],
    *,
    given: str | None = None,
    manifest: str | None = None,
) -> Library:
    """Find a library's version: the user's word, else its own, else the manifest's or the header's."""
    header = asked = error = None
    if path:
        header = header_version(blas, rocm.prefix_of(path.resolve().parent), rocm.prefix_of(path.parent))
    if path and not given:
        asked, error = ask_library(host, blas.name, path, env)
    sources: dict[Source, str | None] = {
        "option": given,
        "library": asked,
        "manifest": manifest,
        "header": header,
    }
    source = next((name for name, version in sources.items() if _VERSION.fullmatch(version or "")), None)
    return Library(
        blas, path, sources[source] if source else None, source, header, error, build_identity(host, path)
    )


def build_identity(host: Host, path: HostPath | None) -> str | None:
    """Digest a binary's size and its ends, where the build id lies, to tell two builds apart."""

    def read(binary: HostPath) -> str | None:
        try:
            with binary.open() as file:
                size, ends = os.fstat(file.fileno()).st_size, hashlib.sha256(file.read(1 << 20))
                file.seek(max(0, size - (1 << 20)))
                ends.update(file.read())
                return f"{size}:{ends.hexdigest()[:32]}" if size else None
        except OSError:
            return None

    return host.observe("identity", path, look=lambda: read(path)) if path else None
