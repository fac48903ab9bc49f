"""Finding the engine and its run configs: where the user points, else here, else in the app's store."""

from typing import NamedTuple

from strata_setup.engine import installs
from strata_setup.engine.config import RunConfig, configs_in, read_config
from strata_setup.engine.installs import Engine
from strata_setup.errors import BadInput
from strata_setup.host import rocm, users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath


class Setup(NamedTuple):
    """One way that the engine gets started. With no config, it is by hand, from an env file."""

    config: RunConfig | None
    engine: Engine | None


def find_setups(
    host: Host, engine: HostPath | None, config: HostPath | None, cwd: HostPath | None
) -> tuple[list[Setup], list[str]]:
    """At least one setup, and the reason for each config that was passed over."""
    if engine and not engine.is_dir():
        raise BadInput(f"--engine {engine} is not a folder")
    home = engine or (cwd if cwd and not config and _is_engine(_inner(cwd)) else None)
    home = _inner(home) if home else None
    package = home if home and installs.is_package(home) else None
    setups, skipped = [], []
    for found in [_named_config(host, config)] if config else _configs(host, home, package):
        setup = Setup(found, _engine_of(host, found, home, package))
        if package and not config and not (setup.engine and setup.engine.folder.same(package)):
            continue
        if objection := _objection(host, found, setup.engine):
            skipped.append(f"{found.path} {objection}")
        else:
            setups.append(setup)
    if config and skipped:
        raise BadInput(skipped[0])
    if setups:
        return setups, skipped
    folder = package or (home / "engine" if home else installs.current_package(host, _components(host)))
    bare = installs.read_engine(host, installs.executable_in(host, folder), []) if folder else None
    return [Setup(None, bare)], skipped


def _inner(folder: HostPath) -> HostPath:
    """The split layout keeps all that we need in `terminal/`."""
    split = folder / "terminal"
    return split if any(split.glob(name) for name in ("setup.py", "tools", "strata-*.json")) else folder


def _is_engine(folder: HostPath) -> bool:
    if (
        (folder / "tools/hip").is_dir()
        or installs.is_package(folder)
        or installs.is_package(folder / "engine")
    ):
        return True
    return any("exe" in file.peek_json() for file in folder.glob("strata-*.json"))


def _named_config(host: Host, path: HostPath) -> RunConfig:
    if not (config := read_config(host, path)):
        raise BadInput(f'{path} is not a run config: expected an object with "exe" and a list "args"')
    return config


def _configs(host: Host, home: HostPath | None, package: HostPath | None) -> list[RunConfig]:
    if package:  # its configs lie in a checkout around it, or in the store
        folders = [package, package.parent, package.parent.parent.parent / "install", *_store_folders(host)]
    else:
        folders = [home, home / "install"] if home else _store_folders(host)
    found = {config.path.resolve(): config for folder in folders for config in configs_in(host, folder)}
    return list(found.values())


def _store_folders(host: Host) -> list[HostPath]:
    """In the order in which the app itself looks."""
    if only := _moved(host, "STRATA_INSTALL_DIR"):
        return [only]
    data, store = _moved(host, "STRATA_DATA_DIR"), _components(host).parent
    settings = _moved(host, "STRATA_SETTINGS_FILE") or users.config_dir(host, _app(host)) / "settings.json"
    first = [data / "install"] if data else []
    return [*first, *_listed(host, settings), store / "install", *_listed(host, store / "app-settings.json")]


def _listed(host: Host, settings: HostPath) -> list[HostPath]:
    entries = settings.peek_json().get("installs")
    return [_inner(host.path(entry)) for entry in installs.items_of(entries, str)]


def _components(host: Host) -> HostPath:
    return _moved(host, "STRATA_COMPONENTS_DIR") or users.data_dir(host, _app(host)) / "components"


def _app(host: Host) -> str:
    return "Strata" if host.windows else "strata"


def _moved(host: Host, variable: str) -> HostPath | None:
    return host.path_from_env(host.env[variable]) if host.env.get(variable) else None


def _engine_of(
    host: Host, config: RunConfig, home: HostPath | None, package: HostPath | None
) -> Engine | None:
    if not config.is_component:
        homes = [*filter(None, [home]), config.cwd, config.path.parent]
        return installs.read_engine(host, host.path(config.exe or "strata", config.cwd), homes)
    stores = (config.path.parent.parent / "components", _components(host))
    folder = package or next(filter(None, (installs.current_package(host, store) for store in stores)), None)
    return installs.read_engine(host, installs.executable_in(host, folder), []) if folder else None


def _objection(host: Host, config: RunConfig, engine: Engine | None) -> str | None:
    if config.is_foreign(host):
        return "was written for another operating system"
    if backend := config.backend or (engine and engine.backend):
        return None if backend == "hip" else "is not for AMD cards: its backend is not hip"
    for_hip = engine and (engine.folder.name == "build-hip" or any(engine.abilities or ()))
    names_rocm = any(
        "rocm" in entry.lower() or rocm.is_rocm_dir(host.path(entry, config.cwd)) for entry in config.lib_dirs
    )
    return None if for_hip or names_rocm else 'does not look like an AMD config: it has no "backend": "hip"'
