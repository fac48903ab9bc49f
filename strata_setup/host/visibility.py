"""What the runtime's variables do to a list of GPUs. Each mask has its own grammar."""

import re
from collections.abc import Mapping, Sequence

from strata_setup.host.hardware import Gpu, arch_name

ROCR, HIP, CUDA = MASKS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


def rocr_mask(value: str | None, gpus: Sequence[Gpu]) -> list[int]:
    """The positions in `gpus` that stay. An invalid or repeated entry ends the list."""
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
    """The positions in `gpus` that stay. An invalid entry ends the list; on Windows it cannot reorder."""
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
    """The variable that overrides this card's architecture, if any."""
    names = () if gpu.node is None else (f"{OVERRIDE}_{gpu.node}", OVERRIDE)
    return next((name for name in names if name in env), None)


def overridden_arch(value: str) -> str | None:
    """`10.3.0` is gfx1030. None for a malformed value, on which the runtime fails to start."""
    match = re.fullmatch(r"([0-9]{1,2})\.([0-9]{1,2})\.([0-9]{1,2})", value)
    return arch_name(*map(int, match.groups())) if match else None


def _c_integer(text: str) -> int | None:
    for pattern, base in ((r"0x[0-9a-f]{1,8}", 16), (r"0[0-7]{0,9}", 8), (r"[1-9][0-9]{0,8}", 10)):
        if re.fullmatch(pattern, text):
            return int(text, base)
    return None
