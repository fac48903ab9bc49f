"""Which libraries the engine loads, under one order of its library folders."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from strata_setup.blas import BOTH, HIPBLASLT, ROCBLAS, Blas
from strata_setup.engine.discovery import Launcher
from strata_setup.facts.common import CommonFacts
from strata_setup.facts.installs import bundle_comes_first
from strata_setup.host import loader, versions
from strata_setup.host.loader import Loaded
from strata_setup.host.paths import HostPath
from strata_setup.host.probes import child_env, side_by_side
from strata_setup.host.rocm import Install
from strata_setup.host.versions import Library


class LibraryOrder(NamedTuple):
    lib_dirs: Sequence[str]  # as the file that we write has them
    folders: Sequence[HostPath]  # as the engine searches them
    loaded: Mapping[str, Loaded]  # every ROCm library, by its short name
    libraries: Mapping[Blas, Library]
    env: Mapping[str, str]  # for a child that is to load what the engine loads

    @property
    def is_complete(self) -> bool:
        """Whether the loader finds every ROCm library that the executable asks for."""
        return all(each.path for each in self.loaded.values())

    @property
    def is_rocm7(self) -> bool | None:
        """Whether it is ROCm 7 or newer, which began with hipBLASLt 1 and rocBLAS 5. None: unknown."""
        hipblaslt, rocblas = (re.match(r"\d+", self.libraries[blas].version or "") for blas in BOTH)
        if hipblaslt:
            return int(hipblaslt[0]) >= 100000
        return int(rocblas[0]) >= 5 if rocblas else None


def load_order(
    common: CommonFacts,
    launcher: Launcher,
    best: Install | None,
    lib_dirs: Sequence[str],
    env: Mapping[str, str],
) -> LibraryOrder:
    host, (config, engine) = common.host, launcher
    entries = lib_dirs
    if config and common.env_file:  # the config's own folders come first, and its own loader path beats ours
        entries = [*config.lib_dirs, *([] if host.loader_variable in config.env else lib_dirs)]
    folders = [host.path(entry, config.cwd if config else None) for entry in entries if entry]
    bundled = bundle_comes_first(launcher)
    folders = list(dict.fromkeys([*(best.lib_dirs if best and bundled else ()), *folders]))
    loaded = loader.predict(host, engine.exe if engine else None, folders, env, alone=bundled)
    for_children = child_env(host, env, folders)

    def read(blas: Blas) -> Library:
        found = loaded.get(blas.name)
        return _library(common, launcher, blas, found.path if found else None, for_children)

    return LibraryOrder(lib_dirs, folders, loaded, side_by_side(host, read, BOTH), for_children)


def _library(
    common: CommonFacts, launcher: Launcher, blas: Blas, path: HostPath | None, env: Mapping[str, str]
) -> Library:
    engine, options = launcher.engine, common.options
    stated = {HIPBLASLT: options.hipblaslt_version, ROCBLAS: options.rocblas_version}[blas]
    given = blas.spell(str(stated)) if stated else None
    is_bundled = engine and (not path or any(path.parent.same(folder) for folder in engine.bundle))
    manifest = engine.hipblaslt_version if engine and is_bundled and blas is HIPBLASLT else None
    library = versions.read_library(common.host, blas, path, env, given=given, manifest=manifest)
    if not library.version and not path and common.rocm_path:  # a build has the headers alone, as under Nix
        header = versions.header_version(blas, common.rocm_path)
        return library._replace(version=header, source="header" if header else None)
    return library
