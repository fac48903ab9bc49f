"""ROCm installs, in every layout: /opt trees, wheels, distro packages and the Windows HIP SDK."""

import errno
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from strata_setup.blas import BY_NAME
from strata_setup.host import users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

BLAS = tuple(BY_NAME)
LIBRARIES = (*BLAS, "hipblas", "amdhip64")
_MULTIARCH = ("lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu")
SYSTEM_DIRS = tuple(f"{top}/{lib}" for lib in (*_MULTIARCH, "lib64", "lib") for top in ("/usr", ""))
WHEEL = "_rocm_sdk_"
_CONDA = "CONDA_PREFIX"
_PREFIX_VARIABLES = ("VIRTUAL_ENV", _CONDA, "PYTHONUSERBASE")


class Install(NamedTuple):
    """One ROCm."""

    root: HostPath
    lib_dirs: tuple[HostPath, ...]
    origin: str  # how we came by it, such as "ROCM_PATH" or "distro"
    libraries: tuple[HostPath, ...] = ()  # its library files; of each kind, the newest soname is first
    release: str | None = (
        None  # ROCm's own number, such as 7.2.4. It does not predict the libraries' versions
    )

    def has(self, soname: str) -> bool:
        return any(file.name == soname for file in self.libraries)

    def library(self, kind: str) -> HostPath | None:
        return next((file for file in self.libraries if library_kind(file.name) == kind), None)


def library_kind(file_name: str) -> str | None:
    """Name a library by its file: `librocblas.so.5` and `rocblas.dll` are "rocblas"."""
    match = re.fullmatch(r"(?:lib)?([a-z]+(?:64)?)(?:\.so[.0-9]*|(?:_\d+)?\.dll)", file_name.lower())
    return match[1] if match and match[1] in LIBRARIES else None


def library_in(folder: HostPath, kind: str) -> HostPath | None:
    """Find a folder's copy of a library: under its newest soname, if it has one."""
    return next(_libraries(folder, [kind]), None)


def has_library(folder: HostPath, kinds: Collection[str] = LIBRARIES) -> bool:
    return any(_libraries(folder, kinds))


def _libraries(folder: HostPath, kinds: Collection[str]) -> Iterator[HostPath]:
    """Yield a folder's libraries of these kinds, sonames first, and of those the newest."""

    def rank(name: str) -> tuple[bool, list[int], int]:
        numbers = [int(number) for number in re.findall(r"(?<=[._])\d+", name)]
        return len(numbers) == 1, numbers[:1], -len(numbers)

    names = sorted(name for name in folder.names() if library_kind(name) in kinds)
    for file in (folder / name for name in sorted(names, key=rank, reverse=True)):
        if file.is_file():
            yield file
        elif file.exists():  # as the folder that Docker makes for a mount whose source is missing
            file.note_unread(OSError(errno.EISDIR, "not a regular file"))


def is_system_dir(folder: HostPath) -> bool:
    return str(folder) in SYSTEM_DIRS or str(folder.resolve()) in SYSTEM_DIRS


def is_rocm_dir(folder: HostPath) -> bool:
    """Tell whether it is a library folder of a ROCm other than the distro's."""
    return not is_system_dir(folder) and has_library(folder)


def prefix_of(lib_dir: HostPath) -> HostPath:
    return lib_dir.parent.parent if lib_dir.name.endswith("-linux-gnu") else lib_dir.parent


def wheel_siblings(root: HostPath) -> list[HostPath]:
    """List the folders that a wheel install is split over. The one with the headers is first."""
    if not root.name.startswith(WHEEL):
        return [root]
    return [path for part in ("devel", "libraries*", "core") for path in root.parent.glob(WHEEL + part)]


def install_at(host: Host, root: HostPath, origin: str) -> Install | None:
    """Return the install in a prefix or a library folder, else the wheels that pip has put below it."""
    names = ("bin",) if host.windows else ("lib", "lib64", *_MULTIARCH)
    folders = [home / name for home in wheel_siblings(root) for name in names]
    wheels = (install_at(host, wheel, origin) for wheel in _wheels_in(host, root))
    return install_of(folders, origin, root) or install_of([root], origin) or next(filter(None, wheels), None)


def _wheels_in(host: Host, prefix: HostPath) -> Iterator[HostPath]:
    """Yield one of AMD's wheels for each Python of a venv, a conda environment or another prefix."""
    places = (
        ("Lib/site-packages/", "Python*/site-packages/") if host.windows else ("lib*/python*/*-packages/",)
    )
    found = (wheel for place in (*places, "") for wheel in prefix.glob(f"{place}{WHEEL}*"))
    yield from {wheel.parent: wheel for wheel in reversed([*found])}.values()


def install_of(folders: Iterable[HostPath], origin: str, root: HostPath | None = None) -> Install | None:
    """Return the install that these library folders make up, if they hold a BLAS library."""
    held = list({folder.resolve(): folder for folder in reversed([*folders]) if has_library(folder)}.values())
    if not any(has_library(folder, BLAS) for folder in held):
        return None
    root, lib_dirs = root or prefix_of(held[-1]), tuple(reversed(held))
    homes = [root, *(prefix_of(folder.resolve()) for folder in lib_dirs)]
    releases = ((home / ".info/version").peek()[:40] for home in homes)
    libraries = tuple(file for folder in lib_dirs for file in _libraries(folder, LIBRARIES))
    return Install(root, lib_dirs, origin, libraries, next(filter(None, releases), None))


def host_installs(host: Host, env: Mapping[str, str], checkout: HostPath | None) -> list[Install]:
    """Find the installs that any program could use, in the order of search."""
    variables = ("ROCM_PATH", "HIP_PATH") if host.windows else ("ROCM_PATH",)
    roots = [(host.path_from_env(env[name]), name) for name in variables if env.get(name)]
    if host.windows:
        programs = host.path_from_env(env.get("PROGRAMFILES", r"C:\Program Files"))
        roots += [(root, "HIP SDK") for root in _newest_first(programs.glob("AMD/ROCm/*"))]
    else:
        opt = host.path("/opt")
        versioned = _newest_first(opt.glob("rocm-[0-9]*") + opt.glob("rocm/core-[0-9]*"))
        roots += [(root, "/opt") for root in (opt / "rocm", *versioned)]
        roots += [
            (root, "distro") for root in (host.path("/usr"), *host.path("/usr/lib64").glob("rocm/rocm-*"))
        ]
    prefixes = _python_prefixes(host, env, checkout)
    roots += [(root, "wheel") for prefix in prefixes for root in _wheels_in(host, prefix)]
    roots += [(host.path_from_env(env[_CONDA]), "conda")] if env.get(_CONDA) else []
    roots += [(root, "rocm install") for root in _managed_runtimes(host)]
    return list(filter(None, (install_at(host, root, origin) for root, origin in roots if root.is_dir())))


def _python_prefixes(host: Host, env: Mapping[str, str], checkout: HostPath | None) -> list[HostPath]:
    """List where pip installs: Strata's venv, ours, the active environment, `--user`, the system."""
    prefixes = [checkout / ".venv"] if checkout else []
    prefixes += [host.path(prefix) for prefix in host.probe("python", ask=lambda: [sys.prefix]) or ()]
    prefixes += [host.path_from_env(env[name]) for name in _PREFIX_VARIABLES if env.get(name)]
    if home := users.home_dir(host):
        prefixes.append(home / ("AppData/Roaming/Python" if host.windows else ".local"))
    return prefixes if host.windows else [*prefixes, host.path("/usr/local"), host.path("/usr")]


def _managed_runtimes(host: Host) -> list[HostPath]:
    """List what AMD's `rocm install sdk` has installed: the active runtime, and then the others."""
    if not (home := users.home_dir(host)):
        return []
    runtimes = home / ".rocm/runtimes"
    active = (runtimes / "active.json").peek_json()
    named = [host.path(root) for root in [active.get("install_root")] if isinstance(root, str)]
    others = reversed([*runtimes.glob("tarball/*"), *runtimes.glob("wheel/*")])
    return [*named, *sorted(others, key=lambda root: root.name != active.get("runtime_key"))]


def sortable(version: str) -> Version:
    """Make a version comparable: 10.0 is newer than 7.14, and what is no version is older than any."""
    try:
        return Version(version)
    except InvalidVersion:
        return Version("0")


def _newest_first(roots: list[HostPath]) -> list[HostPath]:
    return sorted(roots, key=lambda root: sortable(re.sub(r"^(rocm|core)-", "", root.name)), reverse=True)
