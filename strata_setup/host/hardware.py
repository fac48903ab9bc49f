"""A GPU, and what `data/gpus.yaml` knows about it."""

import re
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from strata_setup import resources


class Gpu(NamedTuple):
    """A card as the driver lists it, before any visibility variable."""

    arch: str | None
    name: str | None = None
    vram_bytes: int | None = None
    pci: str | None = None
    integrated: bool = False
    chip: str | None = None  # the physical architecture, where `arch` comes from HIP and may be overridden
    uuid: str | None = None
    node: int | None = None  # as HSA_OVERRIDE_GFX_VERSION_<n> counts; None if `arch` has the override in it
    render_minor: int | None = None


class Obstacle(NamedTuple):
    """Something between the user and a card. `kind` is a finding code."""

    kind: str
    path: str = ""
    detail: str = ""


class Inventory(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    source: str | None = None
    obstacles: tuple[Obstacle, ...] = ()


def _known(key: str) -> Any:
    return resources.load(resources.DATA, "gpus.yaml")[key]


def is_listed(arch: str | None, trait: str) -> bool:
    """Whether one of the data file's lists, such as "integrated", has this architecture."""
    return any(fnmatchcase(arch or "", pattern) for pattern in _known(trait))


def arch_name(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def arch_of_device(device_id: int) -> str | None:
    return next((arch for arch, ids in _known("pci_ids").items() if f"{device_id:04X}" in ids.split()), None)


def marketing_name(device_id: int, revision: int, amdgpu_ids: str) -> str | None:
    # 73BF,<TAB>C1,<TAB>AMD Radeon RX 6800 XT
    line = re.search(rf"^{device_id:04X},\s*{revision:02X},\s*(.+)", amdgpu_ids, re.MULTILINE)
    return line[1].strip() if line else _known("names").get(f"{device_id:04X} {revision:02X}")


def pci_address(domain: int, location: int) -> str:
    return f"{domain:04x}:{location >> 8:02x}:{location >> 3 & 31:02x}.{location & 7}"
