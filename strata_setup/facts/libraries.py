"""The ROCm installs that a target could use, and the libraries that it loads under one order of folders."""

import re
from collections.abc import Mapping, Sequence

from strata_setup.blas import BOTH, HIPBLASLT, ROCBLAS, Blas
from strata_setup.engine.discovery import Target
from strata_setup.engine.model import EngineInputs
from strata_setup.errors import BadInput
from strata_setup.facts.target import Folder, Setup
from strata_setup.host import loader, rocm, versions
from strata_setup.host.loader import Loaded
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.probes import child_env
from strata_setup.host.rocm import Install
from strata_setup.host.versions import Library

BUNDLE, GIVEN, CONFIG = "bundle", "--rocm-path", "config"  # origins of an install
_ORIGIN = re.compile(r"\$(?:ORIGIN\b|\{ORIGIN\})")
_TOKEN = re.compile(r"^\$|\$\{?(?:ORIGIN|LIB|PLATFORM)\b")  # which the loader or a shell expands


def find_installs(
    host: Host, target: Target, rocm_path: HostPath | None, env: Mapping[str, str]
) -> list[Install]:
    """List the installs in the order of search."""
    config, engine = target.config, target.engine
    found = [_bundle(target)] if brings_own_rocm(target) else []
    if target.lacks_package or target.model.own_engine:  # the host's ROCm is nothing to these
        return list(filter(None, found))
    if rocm_path:
        found.append(_given(host, rocm_path))
    if config:
        on_loader_path = loader_path(host, target, env) if host.loader_variable in config.env else []
        for folders in ([host.path(entry, config.cwd) for entry in config.lib_dirs], on_loader_path):
            found.append(rocm.install_of(filter(rocm.is_rocm_dir, folders), CONFIG))
    if engine:
        found += [_bundle(target), rocm.install_of(filter(rocm.is_rocm_dir, engine.lib_dirs), "BUILD.json")]
    found += rocm.host_installs(host, env, engine.checkout if engine else None)
    unique: dict[HostPath, Install] = {}
    for install in filter(None, found):  # /opt/rocm and the tree that it links to are one install
        unique.setdefault((install.lib_dirs[0] if install.lib_dirs else install.root).resolve(), install)
    return list(unique.values())


def brings_own_rocm(target: Target) -> bool:
    """Tell whether the server puts a package's folders first, as it does unless a config names a path."""
    return bool(_bundle(target)) and (not target.config or target.config.is_component)


def read_folder(path: HostPath) -> Folder:
    return Folder(path, path.resolve(), path.is_dir(), rocm.is_system_dir(path), rocm.is_rocm_dir(path))


def load_libraries(host: Host, setup: Setup, lib_dirs: Sequence[str]) -> EngineInputs:
    """Find the libraries that the engine loads if the target's file has these `lib_dirs`."""
    config, engine, env = setup.config, setup.engine, setup.env_with(setup.written)
    entries = lib_dirs
    if config and setup.env_file:  # the config's own folders come first, and its own loader path beats ours
        entries = [*config.lib_dirs, *([] if host.loader_variable in config.env else lib_dirs)]
    named = [host.path(entry, config.cwd if config else None) for entry in entries if entry]
    folders = list(dict.fromkeys([*(setup.installs[0].lib_dirs if setup.brings_own_rocm else ()), *named]))
    exe, searched = engine.exe if engine else None, loader_path(host, setup, env)
    alone = setup.brings_own_rocm or setup.lacks_package
    found = loader.find_loaded(host, exe, folders, searched, env, alone=alone)
    loaded = {kind: _with_home(setup, library) for kind, library in found.items()}
    inputs = EngineInputs({}, env, lib_dirs=lib_dirs, folders=folders, loaded=loaded)
    for_child = library_env(host, setup, inputs)
    paths = {blas: loaded[blas.name].path if blas.name in loaded else None for blas in BOTH}
    return inputs._replace(
        libraries={blas: _read_library(host, setup, blas, path, for_child) for blas, path in paths.items()}
    )


def library_env(host: Host, target: Target, inputs: EngineInputs) -> dict[str, str]:
    """Return the environment in which a child loads what the engine loads, from whichever folder it runs."""
    env = with_whole_kernel_paths(host, target, inputs.env)
    return child_env(host, env, [*inputs.folders, *loader_path(host, target, env)])


def with_whole_kernel_paths(host: Host, target: Target, env: Mapping[str, str]) -> dict[str, str]:
    """Spell the kernel folders in full. The engine finds them from its config's `cwd`."""
    moved = {name: env[name] for blas in BOTH if env.get(name := blas.kernel_variable)}
    relative = {name: value for name, value in moved.items() if not host.tree.syntax.isabs(value)}
    config = target.config
    return {**env, **{name: str(config.cwd / value) for name, value in relative.items() if config}}


def loader_path(host: Host, target: Target, env: Mapping[str, str]) -> list[HostPath]:
    """Return the folders of the loader's variable, as far as they can be resolved."""
    entries = [entry for entry in _loader_entries(host, target, env) if not _TOKEN.search(entry)]
    return host.search_path(host.separator.join(entries), target.config.cwd if target.config else None)


def unresolved_entries(host: Host, target: Target, env: Mapping[str, str]) -> list[str]:
    """List the entries of the loader's variable that depend on what we do not know, such as `$PLATFORM`."""
    return [entry for entry in _loader_entries(host, target, env) if _TOKEN.search(entry)]


def _loader_entries(host: Host, target: Target, env: Mapping[str, str]) -> list[str]:
    """Split the loader's variable, and put the executable's folder for `$ORIGIN`, as glibc does."""
    entries = env.get(host.loader_variable, "").split(host.separator)
    if not target.engine or host.windows:
        return entries
    origin = target.engine.exe.resolve().parent
    return [_ORIGIN.sub(lambda _: str(origin), entry) for entry in entries]


def _with_home(setup: Setup, library: Loaded) -> Loaded:
    if not library.path:
        return library
    real, folder = library.path.resolve(), library.path.parent
    holders = [install.root for install in setup.installs if any(map(folder.same, install.lib_dirs))]
    return library._replace(real=real, home=holders[0] if holders else folder.resolve())


def _read_library(
    host: Host, setup: Setup, blas: Blas, path: HostPath | None, env: Mapping[str, str]
) -> Library:
    engine, options = setup.engine, setup.options
    stated = {HIPBLASLT: options.hipblaslt_version, ROCBLAS: options.rocblas_version}[blas]
    given = blas.spell(str(stated)) if stated else None
    is_bundled = engine and (not path or any(path.parent.same(folder) for folder in engine.bundle))
    manifest = engine.hipblaslt_version if engine and is_bundled and blas is HIPBLASLT else None
    library = versions.read_library(host, blas, path, env, given=given, manifest=manifest)
    if not library.version and not path and setup.rocm_path:  # a build has the headers alone, as under Nix
        header = versions.header_version(blas, setup.rocm_path)
        return library._replace(version=header, source="header" if header else None)
    return library


def _bundle(target: Target) -> Install | None:
    engine = target.engine
    if not (engine and engine.packaged):
        return None
    stated = Install(engine.folder, engine.lib_dirs, BUNDLE) if engine.hipblaslt_version else None
    return rocm.install_of(engine.bundle, BUNDLE, engine.folder) or stated


def _given(host: Host, root: HostPath) -> Install | None:
    """Return the install that `--rocm-path` names. A build root may have the headers alone."""
    install = rocm.install_at(host, root, GIVEN)
    if not install and not any(versions.header_version(blas, root) for blas in BOTH):
        root.require_folder(GIVEN)
        message = f"--rocm-path {root} holds no hipBLASLt or rocBLAS, and no version header of theirs"
        raise BadInput(message, "name ROCm's own folder, or a venv or conda environment with AMD's wheels")
    return install
