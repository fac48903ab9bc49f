"""The install command for this host's distro."""

import os

from strata_setup import resources
from strata_setup.host.machine import Host


def install_hint(host: Host, what: str) -> str:
    """`what` is "rocm" or "driver"."""
    hints: dict[str, dict[str, str]] = resources.load(resources.DATA, "distros.yaml")
    names = ["windows"] if host.windows else host.observe("distro", lambda: _names(host))
    return next(hints[name][what] for name in [*names, "other"] if name in hints)


def _names(host: Host) -> list[str]:
    import distro

    for release in map(host.path, ("/etc/os-release", "/usr/lib/os-release")):
        if release.is_file():
            found = distro.LinuxDistribution(
                include_lsb=False,
                include_uname=False,
                include_oslevel=False,
                os_release_file=release.local,
                distro_release_file=os.devnull,
            )
            try:
                return [found.id(), *found.like().split()]
            except (OSError, ValueError):
                break
    return []
