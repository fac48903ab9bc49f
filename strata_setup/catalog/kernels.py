"""Where a library keeps its kernels, and whether it has any for a card."""

from collections.abc import Mapping

from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library


def kernel_folder(library: Library, arch: str, env: Mapping[str, str]) -> HostPath | None:
    if not library.path:
        return None
    if given := env.get(f"{library.kind.upper()}_TENSILE_LIBPATH"):
        folder = library.path / given
        return folder if folder.tree.syntax.isabs(given) and folder.is_dir() else None
    for file in (library.path, library.path.resolve()):
        home = file.parent / library.kind
        # Debian puts the soname's number, or the whole version, in between: rocblas/5/library.
        versioned = home.glob(f"{library.path.name.partition('.so.')[2].partition('.')[0]}*/library")
        for folder in (home / "library", *versioned[-1:]):
            if folder.is_dir():
                return folder / arch if (folder / arch).is_dir() else folder
    return None


def has_kernels(folder: HostPath | None, arch: str) -> bool | None:
    """None where the folder is unknown or empty, as in a capture."""
    if not folder:
        return None
    if any(folder.glob(f"*_{arch}{end}") for end in (".dat*", "-*.dat*", ".co", ".yaml")):
        return True
    return False if folder.glob("TensileLibrary_lazy_*") or folder.glob("gfx*") else None
