"""The engine packages in the app's store, and which one the server starts."""

from collections.abc import Collection
from typing import Any

from strata_setup.engine.installs import archs_of, is_package, package_facts
from strata_setup.host import hardware
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.rocm import sortable

MAIN = "component:strata-engine"


def current_package(
    host: Host, components: HostPath, cards: Collection[str], reference: str = MAIN
) -> HostPath | None:
    """The pinned HIP package, else the newest for these architectures, else the newest of all."""
    state = (components / ".updates/state.json").peek_json().get("engine")
    pinned = state.get("pinned") if isinstance(state, dict) and reference == MAIN else None
    ranks = {}
    for folder in filter(is_package, _shelf(components, reference).glob("[!.]*")):
        facts = package_facts(folder)
        if not _is_for_this_host(host, folder, facts):
            continue
        version, archs = str(facts.get("version") or folder.name.partition("-")[0]), archs_of(facts)
        served = [card for card in cards if not archs or any(hardware.serves(each, card) for each in archs)]
        labels = (facts.get("variant"), facts.get("source"), folder.name.rpartition("-")[2])
        is_local = bool(facts.get("local")) or "local" in labels
        rdna2_only = bool(archs) and all(arch.startswith("gfx103") for arch in archs)
        is_pinned = pinned in (version, folder.name)
        ranks[folder] = (is_pinned, not is_local, len(served), sortable(version), not rdna2_only)
    return max(ranks, key=ranks.__getitem__, default=None)


def _shelf(components: HostPath, reference: str) -> HostPath:
    """`component:strata-q4-lite` is another engine, which has its packages in `shapes/q4_lite/engine`."""
    if reference == MAIN:
        return components / "engine"
    name = reference.removeprefix("component:").removeprefix("strata-").replace("-", "_")
    return components / "shapes" / name / "engine"


def _is_for_this_host(host: Host, folder: HostPath, facts: dict[str, Any]) -> bool:
    is_hip = facts["backend"] == "hip" if "backend" in facts else "-hip" in folder.name
    for_windows = str(facts.get("platform") or folder.name.partition("-")[2]).startswith("win")
    return is_hip and for_windows == host.windows
