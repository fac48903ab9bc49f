"""Whose folders we use. For root they are the config's owner's: the engine cannot read in root's."""

import contextlib
import os
import stat
import sys
from typing import NamedTuple

import platformdirs

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.options import SYSTEM_STATE

if sys.platform != "win32":
    import pwd


class Owner(NamedTuple):
    uid: int
    gid: int


class _UserFolder(NamedTuple):
    below_home: str
    xdg_variable: str
    windows_variable: str
    in_platformdirs: str


_DATA = _UserFolder(".local/share", "XDG_DATA_HOME", "LOCALAPPDATA", "user_data_dir")
_RUN_STATE = _UserFolder(".local/state", "XDG_STATE_HOME", "LOCALAPPDATA", "user_state_dir")
_SETTINGS = _UserFolder(".config", "XDG_CONFIG_HOME", "APPDATA", "user_config_dir")


def owner_of_new_files(host: Host, config: HostPath | None = None) -> Owner | None:
    """Return the config's owner, else whoever called sudo. Only root can give files away."""
    if not is_root():
        return None
    if config and (status := os.stat(config.local)).st_uid != 0:
        return Owner(status.st_uid, status.st_gid)
    ids = host.env.get("SUDO_UID", ""), host.env.get("SUDO_GID", "")
    return Owner(*map(int, ids)) if host.live and all(map(str.isdecimal, ids)) else None


def is_root() -> bool:
    return sys.platform != "win32" and os.geteuid() == 0


def barrier(owner: Owner, file: HostPath) -> HostPath | None:
    """Find the file or folder whose mode keeps a user from reading a file, as far as they exist yet."""
    groups = _groups(owner)
    path = file.resolve()
    while path != path.parent:
        if path.exists():
            status = os.stat(path.local)
            needed = stat.S_IXOTH if path.is_dir() else stat.S_IROTH
            if status.st_uid == owner.uid:
                needed <<= 6
            elif status.st_gid in groups:
                needed <<= 3
            if not status.st_mode & needed:
                return path
        path = path.parent
    return None


def state_dir(host: Host, config: HostPath | None) -> HostPath:
    """Return our state folder.

    An account without a home of its own, as services have, gets a system folder.
    """
    owner = owner_of_new_files(host, config)
    usual = _user_dir(host, "strata-setup", _DATA, owner)
    homeless = host.probe("homeless", ask=lambda: not usual.exists() and _is_homeless(host, owner))
    return host.path("/" + SYSTEM_STATE) if homeless else usual


def data_dir(host: Host, name: str) -> HostPath:
    return _user_dir(host, name, _DATA, owner_of_new_files(host))


def config_dir(host: Host, name: str) -> HostPath:
    return _user_dir(host, name, _SETTINGS, owner_of_new_files(host))


def run_state_dir(host: Host, name: str) -> HostPath:
    return _user_dir(host, name, _RUN_STATE, owner_of_new_files(host))


def home_dir(host: Host) -> HostPath | None:
    def find() -> str | None:
        home = _home(owner_of_new_files(host)) or host.env.get("USERPROFILE" if host.windows else "HOME")
        return str(host.path_from_env(home)) if home else None

    return host.path(home) if (home := host.observe("folder", ".", look=find)) else None


def _user_dir(host: Host, name: str, folder: _UserFolder, owner: Owner | None) -> HostPath:
    def find() -> str:
        if host.windows and host.env.get(folder.windows_variable):  # Strata goes by it; platformdirs does not
            return f"{host.env[folder.windows_variable]}/{name}"
        if host.live and not host.env.get(folder.xdg_variable) and (home := _home(owner)):
            return f"{home}/{folder.below_home}/{name}"
        dirs = platformdirs.PlatformDirs(name, appauthor=False, roaming=folder is _SETTINGS)
        try:
            return str(host.path_from_env(getattr(dirs, folder.in_platformdirs)))
        except RuntimeError:  # a container's user may have no home at all, and reading needs none
            return f"/nonexistent/{name}"

    return host.path(host.observe("folder", f"{folder.below_home}/{name.lower()}", look=find))


def _is_homeless(host: Host, owner: Owner | None) -> bool:
    if sys.platform == "win32" or host.env.get(_DATA.xdg_variable):
        return False
    home = _home(owner or Owner(os.geteuid(), os.getegid()))
    if not owner and host.env.get("HOME", home) != home:  # the user has named another
        return False
    folder = host.path(home or "/nonexistent")
    if not folder.is_dir():
        return True
    return os.stat(folder.local).st_uid != owner.uid if owner else not os.access(folder.local, os.W_OK)


def _home(owner: Owner | None) -> str | None:
    if sys.platform != "win32" and owner:
        with contextlib.suppress(KeyError):
            return pwd.getpwuid(owner.uid).pw_dir
    return None


def _groups(owner: Owner) -> list[int]:
    if sys.platform != "win32":
        with contextlib.suppress(KeyError):
            return os.getgrouplist(pwd.getpwuid(owner.uid).pw_name, owner.gid)
    return [owner.gid]
