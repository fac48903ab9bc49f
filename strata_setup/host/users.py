"""Whose folders we use. Under sudo they are not root's: the engine could not read a table kept there."""

import os
import sys
from typing import NamedTuple

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath


class Owner(NamedTuple):
    uid: int
    gid: int


def owner_of_new_files(host: Host, config: HostPath | None) -> Owner | None:
    """The config's owner, else whoever called sudo. Only root can give files away."""
    if sys.platform == "win32" or os.geteuid() != 0:
        return None
    if config and (status := os.stat(config.local)).st_uid != 0:
        return Owner(status.st_uid, status.st_gid)
    ids = host.env.get("SUDO_UID", ""), host.env.get("SUDO_GID", "")
    return Owner(*map(int, ids)) if host.live and all(map(str.isdecimal, ids)) else None


def data_dir(host: Host, name: str, config: HostPath | None = None) -> HostPath:
    import platformdirs

    default = platformdirs.user_data_dir(name, appauthor=False)
    return _user_dir(host, "XDG_DATA_HOME", f".local/share/{name}", default, config)


def config_dir(host: Host, name: str) -> HostPath:
    import platformdirs

    default = platformdirs.user_config_dir(name, appauthor=False, roaming=True)
    return _user_dir(host, "XDG_CONFIG_HOME", f".config/{name}", default, None)


def _user_dir(host: Host, variable: str, in_home: str, default: str, config: HostPath | None) -> HostPath:
    def find() -> str:
        sudo = "SUDO_UID" in host.env and not host.env.get(variable)
        home = _home(owner_of_new_files(host, config)) if sudo else None
        return str(host.path_from_env(f"{home}/{in_home}" if home else default))

    return host.path(host.observe(f"folder {in_home.lower()}", find))


def _home(owner: Owner | None) -> str | None:
    if sys.platform == "win32" or owner is None:
        return None
    import pwd

    try:
        return pwd.getpwuid(owner.uid).pw_dir
    except KeyError:
        return None
