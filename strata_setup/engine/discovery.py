"""Finding the engine and its run configs: where the user points, else here, else in the app's store."""

from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

from strata_setup.engine import installs, packages, store
from strata_setup.engine.config import RunConfig, config_files, read_config
from strata_setup.engine.installs import Engine
from strata_setup.errors import BadInput
from strata_setup.host import rocm, users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath


class Launcher(NamedTuple):
    """One way that the engine gets started: from a run config, or without one by hand, from an env file."""

    config: RunConfig | None
    engine: Engine | None


class Launchers(NamedTuple):
    found: list[Launcher]  # at least one
    skipped: list[str]  # why each other config was passed over
    broken: list[BadInput]  # files named as run configs that cannot be read


class Places(NamedTuple):
    """Where to look."""

    engine: HostPath | None
    config: HostPath | None
    cwd: HostPath | None


def find_launchers(host: Host, places: Places, cards: Callable[[], Collection[str]]) -> Launchers:
    """`cards` gives the architectures by which the server chooses among packages."""
    home = _home(places)
    package = home if home and installs.is_package(home) else None

    @cache
    def engine_at(exe: HostPath, *homes: HostPath) -> Engine:
        return installs.read_engine(host, exe, list(homes))

    def engine_in(folder: HostPath | None) -> Engine | None:
        return engine_at(installs.executable_in(host, folder)) if folder else None

    def engine_of(config: RunConfig) -> Engine | None:
        if not config.is_component:
            exe = host.path(config.exe or "strata", config.cwd)
            return engine_at(exe, *filter(None, [home]), config.cwd, config.path.parent)
        beside = config.path.parent.parent / "components"
        named = package if config.exe == packages.MAIN else None
        return engine_in(named or _picked(host, [beside, store.components(host)], cards(), config.exe))

    configs, broken = _read_configs(host, places.config, home, package)
    found, skipped = [], []
    for config in configs:
        engine = engine_of(config)
        if package and not places.config and not (engine and engine.folder.same(package)):
            continue
        if objection := _objection(host, config, engine):
            skipped.append(f"{config.path} {objection}")
        else:
            found.append(Launcher(config, engine))
    if places.config and skipped:
        raise BadInput(skipped[0])
    if not found:
        folder = home / "engine" if home else _picked(host, [store.components(host)], cards())
        found = [Launcher(None, engine_in(package or folder))]
    return Launchers(found, skipped, broken)


def checkouts_nearby(host: Host, cwd: HostPath | None) -> list[HostPath]:
    """Where people keep Strata. These are only ever offered, since nobody has pointed at them."""

    def look() -> list[str]:
        parents = [*filter(None, [cwd, users.home_dir(host)]), host.path("/opt"), host.path("/srv")]
        folders = dict.fromkeys(folder for parent in parents for folder in parent.glob("*[Ss]trata*"))
        return [str(folder) for folder in folders if _has_config(_inner(folder))]

    return [host.path(text) for text in host.observe("nearby", look)]


def _home(places: Places) -> HostPath | None:
    if places.engine:
        places.engine.require_folder("--engine")
        if (split := places.engine / "terminal").is_dir():
            split.require_folder("the engine's folder")
        return _inner(places.engine)
    here = _inner(places.cwd) if places.cwd and not places.config else None
    return here if here and _is_engine(here) else None


def _inner(folder: HostPath) -> HostPath:
    """The split layout keeps all that we need in `terminal/`."""
    split = folder / "terminal"
    return split if any(split.glob(name) for name in ("setup.py", "tools", "strata-*.json")) else folder


def _is_engine(folder: HostPath) -> bool:
    is_checkout = (folder / "tools/hip").is_dir() or installs.is_package(folder / "engine")
    return is_checkout or installs.is_package(folder) or _has_config(folder)


def _has_config(folder: HostPath) -> bool:
    return any("exe" in file.peek_json() for file in folder.glob("strata-*.json"))


def _read_configs(
    host: Host, named: HostPath | None, home: HostPath | None, package: HostPath | None
) -> tuple[list[RunConfig], list[BadInput]]:
    configs, broken = [], []
    for file in [named] if named else _config_files(host, home, package):
        try:
            config = read_config(host, file)
        except BadInput as error:  # it may be the very config that the user means
            broken.append(BadInput(str(error), error.fix or "repair it, or name another with --config"))
            continue
        if config:
            configs.append(config)
        elif named:
            raise BadInput(f'{file} is not a run config: expected an object with "exe" and a list "args"')
    return configs, broken


def _config_files(host: Host, home: HostPath | None, package: HostPath | None) -> list[HostPath]:
    if home and not package:
        folders = [home, home / "install"]
    else:
        folders = [_inner(folder) for folder in store.config_folders(host)]
    if package:  # its configs lie in a checkout around it, or in the store
        folders = [package, package.parent, package.parent.parent.parent / "install", *folders]
    files = {file.resolve(): file for folder in folders for file in config_files(folder)}
    return list(files.values())


def _picked(
    host: Host, stores: list[HostPath], cards: Collection[str], reference: str = packages.MAIN
) -> HostPath | None:
    picks = (packages.current_package(host, each, cards, reference) for each in stores)
    return next(filter(None, picks), None)


def _objection(host: Host, config: RunConfig, engine: Engine | None) -> str | None:
    if config.is_foreign(host):
        return "was written for another operating system"
    if backend := config.backend or (engine and engine.backend):
        return None if backend == "hip" else "is not for AMD cards: its backend is not hip"
    for_hip = engine and (engine.folder.name == "build-hip" or engine.abilities.loaders)
    names_rocm = any(
        "rocm" in entry.lower() or rocm.is_rocm_dir(host.path(entry, config.cwd)) for entry in config.lib_dirs
    )
    return None if for_hip or names_rocm else 'does not look like an AMD config: it has no "backend": "hip"'
