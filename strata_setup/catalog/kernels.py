"""Where a library keeps its kernels, and whether it has any for a card."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from strata_setup.blas import BOTH, HIPBLASLT, Blas
from strata_setup.host import chips, rocm
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library

Lack = Literal[
    "variable",  # the variable that moves the kernel folder names one without them
    "folder",  # there is no kernel folder, though the other library has its own
    "arch",  # the folder has kernels for other architectures only
    "wheel-device",  # the wheel with this card's kernels is not installed
    "wheel-link",  # it is, but the development tree that the engine loads from does not link to it
]
# TensileLibrary_lazy_gfx1100.dat.zlib, Kernels.so-000-gfx90a-xnack-.hsaco, ..._gfx11-generic.dat, gfx1100/
_TARGET = re.compile(r"gfx\d+(?:-\d)?-generic|gfx[0-9]{1,2}[0-9a-f]{2}")
_LAST_KNOWN_HIPBLASLT = 100202  # of which we know that it looks in no folder below its variable's


class Kernels(NamedTuple):
    """Where a library keeps its kernels for a card. With neither a folder nor a lack, nothing is known."""

    folder: HostPath | None = None
    lack: Lack | None = None
    targets: tuple[str, ...] = ()  # what the folder has kernels for

    @property
    def surely_lacks(self) -> bool:
        """Whether the lack is proven.

        A folder that is simply absent proves too little of a library whose tables are not in question.
        """
        return self.lack == "variable" or bool(self.lack and self.targets)


def find_kernels(host: Host, library: Library, arch: str, env: Mapping[str, str]) -> Kernels:
    if not library.path:
        return Kernels()
    moved = env.get(library.blas.kernel_variable)
    if moved and not host.tree.syntax.isabs(moved):  # with no config, the engine may be started anywhere
        return Kernels()
    top = host.path_from_env(moved) if moved else _own_folder(library.path, library.blas.name)
    folder = top
    below = _arch_folder(top, arch) if top else None
    if below and (not moved or library.blas.variable_takes_arch_folders):
        folder = below
    elif below and int(library.version or 0) > _LAST_KNOWN_HIPBLASLT:
        return Kernels()

    def look() -> tuple[Lack | None, list[str]]:
        if folder and folder.why_unlisted():  # which proves no lack
            return None, []
        if moved and folder and _is_the_other_librarys(folder, library.blas):
            return "variable", []
        targets = _targets(folder, folders_too=not moved) if folder else []
        if any(chips.serves(target, arch) for target in targets):
            return None, targets
        return _lack(library, arch, folder, bool(moved)), targets

    lack, targets = host.observe("kernels", library.path, arch, moved, look=look)
    return Kernels(folder, lack, tuple(targets))


def _is_the_other_librarys(folder: HostPath, blas: Blas) -> bool:
    """Tell whether a folder holds the other library's kernels, whose files are named much alike."""
    owner = re.search(r"(hipblaslt|rocblas)[/\\]([0-9.]+[/\\])?library\b", str(folder.resolve()))
    if owner:
        return owner[1] != blas.name
    names = folder.names()
    has_mapping = any(name.startswith("TensileLiteLibrary_") for name in names)
    has_rocblas_files = any(name.startswith("TensileLibrary_Type_") for name in names)
    return has_rocblas_files and not has_mapping if blas is HIPBLASLT else has_mapping


def _own_folder(library: HostPath, name: str) -> HostPath | None:
    # Debian puts the soname's number, or the whole version, in between: rocblas/5/library.
    number = library.name.partition(".so.")[2].partition(".")[0]
    for file in (library, library.resolve()):
        home = file.parent / name
        for folder in (home / "library", *home.glob(f"{number}*/library")[-1:]):
            if folder.is_dir() or folder.why_unlisted():
                return folder
    return None


def _arch_folder(top: HostPath, arch: str) -> HostPath | None:
    """Find a card's own folder in a newer build, such as `gfx1100`, `gfx90a-xnack-` or `gfx11-generic`."""
    folders = [path for path in top.glob("gfx*") if chips.serves(path.name, arch) and path.is_dir()]
    return min(folders, key=lambda path: not path.name.startswith(arch), default=None)


def _targets(folder: HostPath, *, folders_too: bool) -> list[str]:
    """List what a folder has kernels for.

    Links count only if they lead somewhere: a wheel that is uninstalled leaves them behind.
    """
    found: set[str] = set()
    for name in _indexes(folder, folders_too=folders_too):
        targets = set(_TARGET.findall(name))
        if not targets <= found and (folder / name).exists():
            found |= targets
    return sorted(found)


def _indexes(folder: HostPath, *, folders_too: bool) -> list[str]:
    names = [name for name in folder.names() if folders_too or not name.startswith("gfx")]
    return [name for name in names if name.startswith("gfx") or re.search(r"\.(dat|co|yaml)\b", name)]


def _lack(library: Library, arch: str, folder: HostPath | None, moved: bool) -> Lack | None:
    names = folder.names() if folder else []
    indexes = _indexes(folder, folders_too=True) if folder else []
    names_no_target = names and not any("gfx" in name for name in indexes)
    if names_no_target:  # one index serves all targets
        return None
    if moved:
        return "variable"
    assert library.path
    if wheel_lack := _wheel_lack(library, library.path, arch, has_folder=bool(folder)):
        return wheel_lack
    if folder:
        return "arch"
    has_others = any(_own_folder(library.path, other.name) for other in BOTH)
    return "folder" if has_others else None


def _wheel_lack(library: Library, path: HostPath, arch: str, *, has_folder: bool) -> Lack | None:
    """Say what a wheel install lacks.

    Multi-architecture wheels keep each card's kernels in a package of its own.
    """
    wheel = path.parent.parent
    if not wheel.name.startswith(rocm.WHEEL):
        return None
    elsewhere = (
        _own_folder(home / path.parent.name / path.name, library.blas.name)
        for home in rocm.wheel_siblings(wheel)
        if home != wheel
    )
    targets = [target for folder in elsewhere if folder for target in _targets(folder, folders_too=True)]
    if wheel.parent.glob(f"rocm_sdk_device_{arch}*") or any(chips.serves(target, arch) for target in targets):
        return "wheel-link" if wheel.name.endswith("devel") else "wheel-device"
    multi_arch = wheel.parent.glob(f"{rocm.WHEEL}libraries") or wheel.parent.glob("rocm_sdk_libraries-*")
    per_family = wheel.parent.glob(f"{rocm.WHEEL}libraries_*")
    return "wheel-device" if multi_arch or (has_folder and not per_family) else None
