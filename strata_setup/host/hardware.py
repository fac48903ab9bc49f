"""A GPU, and what `chips` knows about it."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from strata_setup.host import chips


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
    legacy: bool = False  # older than Vega: ROCm 7 refuses it


class Obstacle(NamedTuple):
    """Something between the user and a card. `kind` is a finding code."""

    kind: str
    path: str = ""
    detail: str = ""


class Inventory(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    source: str | None = None
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def is_blocked(self) -> bool:
        """The runtime gives up on every card without /dev/kfd, or if a file mode denies it just one."""
        return any(each.kind == "no-permission" or each.path == "/dev/kfd" for each in self.obstacles)


def is_main(gpu: Gpu) -> bool:
    """Whether the engine would use it even beside a discrete card."""
    return not gpu.integrated or (gpu.chip or gpu.arch) in chips.ALWAYS_SELECTED


def are_family(one: str, other: str) -> bool:
    return any(one in family and other in family for family in chips.FAMILIES)


def serves(target: str, arch: str) -> bool:
    """Whether code built for a target runs on a chip: `gfx11-generic` and `gfx110X` cover gfx1100."""
    generic = re.fullmatch(r"gfx(\d+)(?:-(\d))?-generic", target)
    if generic:
        return fnmatchcase(arch, f"gfx{generic[1]}{generic[2] or '?'}?")
    number = re.split("[-:]", target)[0].lower().removeprefix("gfx")
    return fnmatchcase(arch, "gfx" + number.replace("x", "?"))


def arch_name(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def arch_of_device(device_id: int) -> str | None:
    return next((arch for arch, ids in chips.PCI_IDS.items() if f"{device_id:04X}" in ids.split()), None)


def marketing_name(device_id: int, revision: int, amdgpu_ids: str) -> str | None:
    # 73BF,<TAB>C1,<TAB>AMD Radeon RX 6800 XT
    line = re.search(rf"^{device_id:04X},\s*{revision:02X},\s*(.+)", amdgpu_ids, re.MULTILINE)
    return line[1].strip() if line else chips.NAMES.get(f"{device_id:04X} {revision:02X}")


def pci_address(domain: int, location: int) -> str:
    return f"{domain:04x}:{location >> 8:02x}:{location >> 3 & 31:02x}.{location & 7}"
