"""What we know about AMD's chips, from `data/chips.yaml`, which says what each trait means."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from strata_setup import resources

_DATA = resources.load(resources.DATA, "chips.yaml")


class Trait:
    """The architectures that share a trait, for use with `in`."""

    def __init__(self, name: str) -> None:
        self._patterns: Sequence[str] = _DATA["traits"][name]["chips"]

    def __contains__(self, arch: object) -> bool:
        return any(fnmatchcase(str(arch), pattern) for pattern in self._patterns)


ROCBLAS_ONLY = Trait("rocblas_only")
INTEGRATED = Trait("integrated")
ALWAYS_SELECTED = Trait("always_selected")
LEGACY = Trait("legacy")
DROPPED_BY_ROCM = Trait("dropped_by_rocm")
TABLE_ON_BY_DEFAULT = Trait("table_on_by_default")
TABLE_ON_IN_NEWEST = Trait("table_on_in_newest")
FP16_BY_DEFAULT = Trait("fp16_by_default")
FP16_BY_DEFAULT_ON_LINUX = Trait("fp16_by_default_on_linux")
STOCK_BUILD_TAKES_NO_TABLE = Trait("stock_build_takes_no_table")
LIKE_GFX1030 = Trait("like_gfx1030")
DEFAULTS_CATCH_UP = Trait("defaults_catch_up")
SHARE_KERNELS = Trait("share_kernels")
STARTS_DIFFER = Trait("starts_differ")
CWSR_UNSAFE = Trait("cwsr_unsafe")

COMMUNITY_BUILDS: dict[str, list[str]] = _DATA["community_builds"]["entries"]
REPORTED_GAINS: dict[str, str] = _DATA["reported_gains"]["entries"]
LITTLE_GAIN: dict[str, dict[str, str]] = _DATA["little_gain"]["entries"]


def reported_gain(arch: str, version: str | None) -> str | None:
    """Say what owners of such a card report of a table: with this version of the library, where we know."""
    return LITTLE_GAIN.get(arch, {}).get(version or "") or REPORTED_GAINS.get(arch)


def are_family(one: str, other: str) -> bool:
    return any(one in family and other in family for family in _DATA["families"]["entries"].values())


def serves(target: str, arch: str) -> bool:
    """Tell whether code built for a target runs on a chip: `gfx11-generic` and `gfx110X` cover gfx1100."""
    generic = re.fullmatch(r"gfx(\d+)(?:-(\d))?-generic", target)
    if generic:
        return fnmatchcase(arch, f"gfx{generic[1]}{generic[2] or '?'}?")
    number = re.split("[-:]", target)[0].lower().removeprefix("gfx")
    return fnmatchcase(arch, "gfx" + number.replace("x", "?"))


def arch_name(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def arch_of_device(device_id: int) -> str | None:
    ids_by_arch: dict[str, list[str]] = _DATA["pci_ids"]["entries"]
    return next((arch for arch, ids in ids_by_arch.items() if f"{device_id:04X}" in ids), None)


def marketing_name(device_id: int, revision: int, amdgpu_ids: str) -> str | None:
    # 73BF,<TAB>C1,<TAB>AMD Radeon RX 6800 XT
    line = re.search(rf"^{device_id:04X},\s*{revision:02X},\s*(.+)", amdgpu_ids, re.MULTILINE)
    our_names: dict[str, str] = _DATA["names"]["entries"]
    return line[1].strip() if line else our_names.get(f"{device_id:04X} {revision:02X}")
