"""Which ROCm the engine should load, the `lib_dirs` that bring that about, and what then really loads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from strata_setup.catalog.table import HIPBLASLT
from strata_setup.errors import BadInput
from strata_setup.host import loader, rocm, versions
from strata_setup.host.loader import Loaded
from strata_setup.host.paths import HostPath
from strata_setup.host.probes import child_env, side_by_side
from strata_setup.host.rocm import Install
from strata_setup.host.versions import Library
from strata_setup.planner.context import Context

BUNDLE = "bundle"


class Runtime(NamedTuple):
    installs: Sequence[Install]  # the winner first
    lib_dirs: Sequence[str]  # as the config should have them
    folders: Sequence[HostPath]  # as the engine will search them
    loaded: Mapping[str, Loaded]
    libraries: Mapping[str, Library]
    env: Mapping[str, str]  # for a child that is to load what the engine loads
    displaced: Mapping[str, HostPath]  # the other copies that load until `lib_dirs` is written


def resolve(context: Context) -> Runtime:
    host, config, engine = context.host, context.config, context.engine
    installs = _ranked_installs(context)
    bundled = bool(installs) and installs[0].origin == BUNDLE
    lib_dirs = list(config.lib_dirs if config else ())
    if installs and not (bundled and config):
        lib_dirs = [
            entry for entry in lib_dirs if context.path(entry).is_dir() or not context.we_added(entry)
        ]
        lib_dirs = _ordered(context, lib_dirs, installs[0])
    folders = [context.path(entry) for entry in lib_dirs if entry]
    if bundled:  # the server puts a package's own folders first
        folders = list(dict.fromkeys([*installs[0].lib_dirs, *folders]))
    loaded = loader.predict(host, engine.exe if engine else None, folders, context.env, alone=bundled)
    env = child_env(host, context.env, folders)
    libraries = side_by_side(host, lambda kind: _library(context, kind, loaded, env), rocm.BLAS)
    displaced = _displaced(context, loaded) if config and tuple(lib_dirs) != config.lib_dirs else {}
    return Runtime(installs, lib_dirs, folders, loaded, libraries, env, displaced)


def _displaced(context: Context, planned: Mapping[str, Loaded]) -> dict[str, HostPath]:
    folders = [context.path(entry) for entry in (context.config.lib_dirs if context.config else ()) if entry]
    today = loader.predict(context.host, context.engine.exe if context.engine else None, folders, context.env)
    pairs = ((kind, today[kind].path, planned[kind].path) for kind in today.keys() & planned.keys())
    return {kind: now for kind, now, then in pairs if now and then and not now.same(then)}


def _ranked_installs(context: Context) -> list[Install]:
    host, config, engine, given = context.host, context.config, context.engine, context.survey.rocm_path
    ranked: list[Install | None] = []
    if engine and engine.packaged:  # nothing beats it: its files are fixed, and it is searched first
        stated = Install(engine.folder, engine.lib_dirs, BUNDLE) if engine.hipblaslt_version else None
        ranked.append(rocm.install_of(engine.bundle, BUNDLE, engine.folder) or stated)
    if given:
        ranked.append(rocm.install_at(host, given, "--rocm-path"))
        if not ranked[-1] and not any(versions.header_version(kind, given) for kind in rocm.BLAS):
            raise BadInput(
                f"--rocm-path {given} holds no hipBLASLt or rocBLAS, and no version header of theirs"
            )
    if config:
        ranked.append(rocm.install_of(filter(rocm.is_rocm_dir, map(context.path, config.lib_dirs)), "config"))
    if engine:
        ranked.append(rocm.install_of(filter(rocm.is_rocm_dir, engine.lib_dirs), "BUILD.json"))
    ranked += rocm.host_installs(host, context.env, engine.checkout if engine else None)
    unique: dict[HostPath, Install] = {}
    for install in filter(None, ranked):  # /opt/rocm and the tree that it links to are one install
        unique.setdefault((install.lib_dirs[0] if install.lib_dirs else install.root).resolve(), install)
    return list(unique.values())


def _ordered(context: Context, entries: list[str], winner: Install) -> list[str]:
    """Add the winner's folders, and move system folders behind ROCm's. All else keeps its order."""
    if winner.origin != "config":
        ours = []
        for folder in (folder for folder in winner.lib_dirs if not rocm.is_system_dir(folder)):
            if context.host.separator in str(folder) or ";" in str(folder):
                raise BadInput(
                    f"the loader would split {folder} at its separator", "link to it from a plain path"
                )
            ours.append(next((entry for entry in entries if context.path(entry).same(folder)), str(folder)))
        others = [entry for entry in entries if entry not in ours]
        # A wheel that is gone may only be unmounted, and the engine was built with it.
        gone = [entry for entry in others if rocm.WHEEL in entry and not context.path(entry).is_dir()]
        at = others.index(gone[-1]) + 1 if gone and winner.origin != "--rocm-path" else 0
        entries = [*others[:at], *ours, *others[at:]]
    last = max((at for at, entry in enumerate(entries) if rocm.is_rocm_dir(context.path(entry))), default=-1)
    ahead = sorted(entries[: last + 1], key=lambda entry: rocm.is_system_dir(context.path(entry)))
    return ahead + entries[last + 1 :]


def _library(context: Context, kind: str, loaded: Mapping[str, Loaded], env: Mapping[str, str]) -> Library:
    options, engine, rocm_path = context.survey.options, context.engine, context.survey.rocm_path
    path = loaded[kind].path if kind in loaded else None
    given, manifest = options.rocblas_version, None
    if kind == HIPBLASLT:
        given = options.hipblaslt_version and versions.hipblaslt_number(options.hipblaslt_version)
        if engine and (not path or any(path.parent.same(folder) for folder in engine.bundle)):
            manifest = engine.hipblaslt_version
    library = versions.read_library(context.host, kind, path, env, given, manifest)
    if not library.version and not path and rocm_path:  # a build has the headers alone, as under Nix
        header = versions.header_version(kind, rocm_path)
        return library._replace(version=header, source="header" if header else None)
    return library
