"""The install command for this host's distro and release."""

import os
from collections import ChainMap

import distro

from strata_setup import resources
from strata_setup.host.machine import Host

_HINTS: dict[str, dict[str, str]] = resources.load(resources.DATA, "distros.yaml")


def install_hints(host: Host) -> dict[str, str]:
    """Return how to install the "rocm" and the "driver" on this host."""
    names = ["windows"] if host.windows else host.observe("distro", look=lambda: _names(host))
    return dict(ChainMap(*(_HINTS.get(name, {}) for name in [*names, "other"])))


def _names(host: Host) -> list[str]:
    """Return the keys of `distros.yaml` to try, the most exact first."""
    releases = map(host.path, ("/etc/os-release", "/usr/lib/os-release"))
    release = next((file for file in releases if file.is_file()), None)
    if not release:
        return []
    found = distro.LinuxDistribution(
        include_lsb=False,
        include_uname=False,
        include_oslevel=False,
        os_release_file=release.local,
        distro_release_file=os.devnull,
    )
    try:
        family = [found.id(), *found.like().split()]
    except (OSError, ValueError):
        return []
    if host.path("/run/ostree-booted").exists():  # the system is an image, which dnf cannot change
        return [f"{name} ostree" for name in family]
    rolling = not found.os_release_attr("version_id")
    return [f"{found.id()} unnumbered", *family] if rolling else family
