"""GPUs from what other programs print: rocminfo, hipInfo and the engine's strata-device."""

import re

from strata_setup.host import chips, hardware
from strata_setup.host.hardware import Gpu
from strata_setup.options import ARCH


def listed_gpu(
    arch: str, name: str | None, vram: int | None, pci: str | None = None, chip: str | None = None
) -> Gpu:
    """A card as HIP names it: `gfx906:sramecc-:xnack-` is gfx906."""
    known = re.match(ARCH + r"\b", arch)
    bare = known[0] if known else None
    return Gpu(bare, name or None, vram, pci, (chip or bare) in chips.INTEGRATED, chip)


def parse_rocminfo(text: str) -> list[Gpu]:
    gpus = []
    for agent in re.split(r"(?m)^Agent \d+", text)[1:]:
        if _field(agent, "Device Type") != "GPU":
            continue
        device_id, location, kilobytes = (_number(agent, label) for label in ("Chip ID", "BDFID", "Size"))
        gpu = listed_gpu(
            _field(agent, "Name"),  # the first one: the later ones are ISAs, such as gfx12-generic
            _field(agent, "Marketing Name"),
            int(kilobytes * 1024) or None,
            hardware.pci_address(0, int(location)) if location else None,
            hardware.arch_of_device(int(device_id)),
        )
        uuid = _field(agent, "Uuid")
        gpus.append(gpu._replace(uuid=None if uuid in ("", "GPU-XX") else uuid))
    return gpus


def parse_hipinfo(text: str) -> list[Gpu]:
    gpus = []
    for device in re.split(r"(?m)^device#\s+\d+", text)[1:]:
        domain, bus, slot = (int(_number(device, f"pci{part}ID")) for part in ("Domain", "Bus", "Device"))
        vram = int(_number(device, "totalGlobalMem") * 2**30) or None  # its GB are GiB
        pci = hardware.pci_address(domain, bus << 8 | slot << 3)
        gpus.append(listed_gpu(_field(device, "gcnArchName"), _field(device, "Name"), vram, pci))
    return gpus


def parse_strata_device(text: str) -> list[Gpu]:
    # device 0: AMD Radeon RX 9060 XT
    #   arch gfx1200, 15.9 GiB, wave32
    gpus = []
    for device in re.split(r"(?m)^device \d+:", text)[1:]:
        if details := re.search(r"arch (\S+?),\s*([0-9]{1,6}(?:\.[0-9]+)?) GiB", device):
            name = device.partition("\n")[0].strip()
            gpus.append(listed_gpu(details[1], name, int(float(details[2]) * 2**30)))
        else:  # one that the runtime cannot describe still takes its number
            gpus.append(Gpu(None))
    return gpus


def _field(block: str, label: str) -> str:
    match = re.search(rf"(?m)^[ \t]*{label}:(.*)", block)
    return match[1].strip() if match else ""


def _number(block: str, label: str) -> float:
    # Chip ID:   29772(0x744c)          totalGlobalMem:   23.98 GB
    match = re.match(r"[0-9]{1,15}(\.[0-9]+)?", _field(block, label))
    return float(match[0]) if match else 0
