"""A GPU as the driver lists it, and what the runtime's variables do to a list of them."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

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

    @property
    def is_main(self) -> bool:
        """Whether the engine would use it even beside a discrete card."""
        return not self.integrated or (self.chip or self.arch) in chips.ALWAYS_SELECTED


class Obstacle(NamedTuple):
    """Something between the user and a card."""

    kind: Literal[
        "no-driver",
        "no-permission",
        "device-not-passed",
        "node-unreadable",
        "wsl-no-gpu",
        "hip-order-unknown",
    ]
    path: str = ""
    detail: str = ""


class Inventory(NamedTuple):
    """The GPUs that one source lists, and what is in their way."""

    gpus: tuple[Gpu, ...] = ()
    source: str | None = None
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def is_blocked(self) -> bool:
        """Whether the runtime gives up on every card: without /dev/kfd, or if a mode denies it just one."""
        return any(
            obstacle.kind == "no-permission" or obstacle.path == "/dev/kfd" for obstacle in self.obstacles
        )


def pci_address(domain: int, location: int) -> str:
    return f"{domain:04x}:{location >> 8:02x}:{location >> 3 & 31:02x}.{location & 7}"


ROCR, HIP, CUDA = MASKS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


def rocr_mask(value: str | None, gpus: Sequence[Gpu]) -> list[int]:
    """Return the positions in `gpus` that ROCR's mask keeps. An invalid or repeated entry ends the list."""
    if value is None:
        return list(range(len(gpus)))
    kept: list[int] = []
    for entry in (entry.strip().lower() for entry in value.split(",")):
        if entry.startswith("gpu-"):
            matches = [at for at, gpu in enumerate(gpus) if (gpu.uuid or "").lower().startswith(entry)]
            position = matches[0] if len(matches) == 1 and len(entry) > 4 else None
        else:
            position = _c_integer(entry)
        if position is None or position >= len(gpus) or position in kept:
            break
        kept.append(position)
    return kept


def hip_mask(value: str | None, gpus: Sequence[Gpu], windows: bool = False) -> list[int]:
    """Return the positions in `gpus` that HIP's mask keeps.

    An invalid entry ends the list. On Windows it cannot reorder.
    """
    if value is None:
        return list(range(len(gpus)))
    entries = value.replace('"', "").split(",")
    number = r"\d{1,9}" if windows else r"0|[1-9]\d{0,8}"
    if windows:
        entries = [entry for entry in entries if entry]
    kept: list[int] = []
    for entry in entries:
        if entry.startswith("GPU-"):
            position = next((at for at, gpu in enumerate(gpus) if entry in (gpu.uuid or "")), None)
        else:
            position = int(entry) if re.fullmatch(number, entry) else None
        if position is None or position >= len(gpus):
            break
        if position not in kept:
            kept.append(position)
    return sorted(kept) if windows else kept


def override_variable(gpu: Gpu, env: Mapping[str, str]) -> str | None:
    """Name the variable that overrides this card's architecture, if any."""
    names = () if gpu.node is None else (f"{OVERRIDE}_{gpu.node}", OVERRIDE)
    return next((name for name in names if name in env), None)


def overridden_arch(value: str) -> str | None:
    """Turn `10.3.0` into gfx1030. Return None for a malformed value, on which the runtime fails to start."""
    match = re.fullmatch(r"([0-9]{1,2})\.([0-9]{1,2})\.([0-9]{1,2})", value)
    return chips.arch_name(*map(int, match.groups())) if match else None


def _c_integer(text: str) -> int | None:
    for pattern, base in ((r"0x[0-9a-f]{1,8}", 16), (r"0[0-7]{0,9}", 8), (r"[1-9][0-9]{0,8}", 10)):
        if re.fullmatch(pattern, text):
            return int(text, base)
    return None
