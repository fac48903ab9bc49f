"""Whose folders we use. For root they are the config's owner's: the engine cannot read in root's."""

import os
import sys
from typing import NamedTuple

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

_DATA = ".local/share", "XDG_DATA_HOME", "LOCALAPPDATA"
_SETTINGS = ".config", "XDG_CONFIG_HOME", "APPDATA"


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


def can_enter(owner: Owner, folder: HostPath) -> bool:
    """By the modes of the folder and its parents, as far as they exist."""
    while folder != folder.parent:
        if folder.is_dir():
            status = os.stat(folder.local)
            shift = 6 if status.st_uid == owner.uid else 3 if status.st_gid == owner.gid else 0
            if not status.st_mode >> shift & 1:
                return False
        folder = folder.parent
    return True


def data_dir(host: Host, name: str, config: HostPath | None = None) -> HostPath:
    return _user_dir(host, name, roaming=False, config=config)


def config_dir(host: Host, name: str) -> HostPath:
    return _user_dir(host, name, roaming=True, config=None)


def _user_dir(host: Host, name: str, *, roaming: bool, config: HostPath | None) -> HostPath:
    in_home, xdg, windows = _SETTINGS if roaming else _DATA

    def find() -> str:
        import platformdirs

        if host.windows and host.env.get(windows):  # Strata goes by the variable; platformdirs does not
            return f"{host.env[windows]}/{name}"
        if host.live and not host.env.get(xdg) and (home := _home(owner_of_new_files(host, config))):
            return f"{home}/{in_home}/{name}"
        dirs = platformdirs.PlatformDirs(name, appauthor=False, roaming=roaming)
        try:
            return str(host.path_from_env(dirs.user_config_dir if roaming else dirs.user_data_dir))
        except RuntimeError:  # a container's user may have no home at all, and reading needs none
            return f"/nonexistent/{name}"

    return host.path(host.observe(f"folder {in_home}/{name.lower()}", find))


def _home(owner: Owner | None) -> str | None:
    if sys.platform == "win32" or owner is None:
        return None
    import pwd

    try:
        return pwd.getpwuid(owner.uid).pw_dir
    except KeyError:
        return None
