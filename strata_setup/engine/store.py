"""The folders of the Strata app and the packaged Terminal."""

from strata_setup.engine.installs import items_of
from strata_setup.host import users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath


def components(host: Host) -> HostPath:
    return _moved(host, "STRATA_COMPONENTS_DIR") or users.data_dir(host, _app(host)) / "components"


def config_folders(host: Host) -> list[HostPath]:
    """In the order in which the app itself looks."""
    if only := _moved(host, "STRATA_INSTALL_DIR"):
        return [only]
    data, store = _moved(host, "STRATA_DATA_DIR"), components(host).parent
    settings = _moved(host, "STRATA_SETTINGS_FILE") or users.config_dir(host, _app(host)) / "settings.json"
    first = [data / "install"] if data else []
    return [*first, *_listed(host, settings), store / "install", *_listed(host, store / "app-settings.json")]


def _listed(host: Host, settings: HostPath) -> list[HostPath]:
    return [host.path(entry) for entry in items_of(settings.peek_json().get("installs"), str)]


def _app(host: Host) -> str:
    return "Strata" if host.windows else "strata"


def _moved(host: Host, variable: str) -> HostPath | None:
    return host.path_from_env(host.env[variable]) if host.env.get(variable) else None
