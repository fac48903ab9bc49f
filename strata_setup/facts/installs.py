"""The ROCm installs that the engine could use, best first, and the `lib_dirs` that put the best in front."""

from collections.abc import Mapping, Sequence

from strata_setup.blas import BOTH
from strata_setup.engine.discovery import Launcher
from strata_setup.errors import BadInput
from strata_setup.facts.common import CommonFacts
from strata_setup.host import rocm, versions
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.rocm import Install

BUNDLE, GIVEN, CONFIG = "bundle", "--rocm-path", "config"  # origins of an install


def ranked_installs(common: CommonFacts, launcher: Launcher, env: Mapping[str, str]) -> list[Install]:
    host, (config, engine) = common.host, launcher
    ranked = [_bundle(launcher)] if bundle_comes_first(launcher) else []
    if common.rocm_path:
        ranked.append(_given(host, common.rocm_path))
    if config:
        variable = host.loader_variable
        on_loader_path = host.search_path(env[variable]) if variable in config.env else []
        for folders in ([host.path(entry, config.cwd) for entry in config.lib_dirs], on_loader_path):
            ranked.append(rocm.install_of(filter(rocm.is_rocm_dir, folders), CONFIG))
    if engine:
        ranked += [
            _bundle(launcher),
            rocm.install_of(filter(rocm.is_rocm_dir, engine.lib_dirs), "BUILD.json"),
        ]
    ranked += rocm.host_installs(host, env, engine.checkout if engine else None)
    unique: dict[HostPath, Install] = {}
    for install in filter(None, ranked):  # /opt/rocm and the tree that it links to are one install
        unique.setdefault((install.lib_dirs[0] if install.lib_dirs else install.root).resolve(), install)
    return list(unique.values())


def bundle_comes_first(launcher: Launcher) -> bool:
    """The server puts a package's own folders first for a `component:` engine, but not for a path."""
    return bool(_bundle(launcher)) and (not launcher.config or launcher.config.is_component)


def reordered(host: Host, entries: Sequence[str], cwd: HostPath | None, best: Install) -> list[str]:
    """Add the best install's folders, and move system folders behind ROCm's. All else keeps its order."""

    def path(entry: str) -> HostPath:
        return host.path(entry, cwd)

    entries = list(entries)
    if best.origin != CONFIG:
        added = [
            _entry_for(host, folder, entries, cwd)
            for folder in best.lib_dirs
            if not rocm.is_system_dir(folder)
        ]
        others = [entry for entry in entries if entry not in added]
        # A wheel that is gone may only be unmounted, and the engine was built with it.
        gone = [entry for entry in others if rocm.WHEEL in entry and not path(entry).is_dir()]
        at = others.index(gone[-1]) + 1 if gone and best.origin != GIVEN else 0
        entries = [*others[:at], *added, *others[at:]]
    last = max((at for at, entry in enumerate(entries) if rocm.is_rocm_dir(path(entry))), default=-1)
    ahead = sorted(entries[: last + 1], key=lambda entry: rocm.is_system_dir(path(entry)))
    return ahead + entries[last + 1 :]


def _entry_for(host: Host, folder: HostPath, entries: Sequence[str], cwd: HostPath | None) -> str:
    """As the config spells it already, if it does."""
    if host.separator in str(folder) or ";" in str(folder):
        raise BadInput(f"the loader would split {folder} at its separator", "link to it from a plain path")
    return next((entry for entry in entries if host.path(entry, cwd).same(folder)), str(folder))


def _bundle(launcher: Launcher) -> Install | None:
    engine = launcher.engine
    if not (engine and engine.packaged):
        return None
    stated = Install(engine.folder, engine.lib_dirs, BUNDLE) if engine.hipblaslt_version else None
    return rocm.install_of(engine.bundle, BUNDLE, engine.folder) or stated


def _given(host: Host, root: HostPath) -> Install | None:
    """A build may have the headers alone."""
    install = rocm.install_at(host, root, GIVEN)
    if not install and not any(versions.header_version(blas, root) for blas in BOTH):
        root.require_folder(GIVEN)
        raise BadInput(f"--rocm-path {root} holds no hipBLASLt or rocBLAS, and no version header of theirs")
    return install
