"""Listing the GPUs: from KFD on Linux, and from HIP or its programs on Windows and under WSL2."""

import ctypes
import re
import sys
from collections.abc import Iterator, Mapping, Sequence

from strata_setup.host import chips, hardware, kfd
from strata_setup.host.hardware import MASKS, Gpu, Inventory, Obstacle
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.probes import ask_library, ask_program
from strata_setup.options import ARCH


def list_gpus(
    host: Host, env: Mapping[str, str], hip: HostPath | None, folders: Sequence[HostPath]
) -> Inventory:
    """List the GPUs.

    `hip` is the runtime that the engine loads, and `folders` may hold a program that lists them.
    """
    if not host.windows and (host.path(kfd.NODES).is_dir() or not host.path("/dev/dxg").exists()):
        return kfd.read_topology(host)
    unmasked = {name: value for name, value in env.items() if name not in MASKS}
    failures = []
    for source, gpus, error in _listings(host, unmasked, hip, folders):
        if gpus:
            return Inventory(tuple(gpus), source)
        failures.append(f"{source}: {error or 'no device'}")
    tried = "; ".join(failures) or "there is no HIP runtime to ask"
    if not host.windows:
        return Inventory(obstacles=(Obstacle("wsl-no-gpu", detail=tried),))
    present = sorted(_adapters(host), key=lambda gpu: not gpu.integrated)  # as HIP usually has them
    obstacle = Obstacle("hip-order-unknown" if present else "no-driver", detail=tried)
    return Inventory(tuple(present), "adapters", (obstacle,))


def known_gpus(host: Host) -> Sequence[Gpu]:
    """Return the cards, as far as they are known with no HIP to ask."""
    return _adapters(host) if host.windows else kfd.read_topology(host).gpus


def _adapters(host: Host) -> list[Gpu]:
    present = host.probe("adapters", ask=present_adapters) or ()
    return list(filter(None, (adapter_gpu(*adapter) for adapter in present)))


def _listings(
    host: Host, env: Mapping[str, str], hip: HostPath | None, folders: Sequence[HostPath]
) -> Iterator[tuple[str, list[Gpu], str | None]]:
    """Ask HIP in each way, best first. A later one runs only if the caller goes on."""
    if program := host.program("strata-device", folders):
        answer = ask_program(host, program, ["--list-devices"], env)
        yield "strata-device", parse_strata_device(answer.value or ""), answer.error
    if hip:
        answer = ask_library(host, "amdhip64", hip, env)
        gpus = [
            listed_gpu(arch, name, memory, hardware.pci_address(domain, location))
            for arch, name, memory, domain, location in answer.value or ()
        ]
        yield "hip", gpus, answer.error
    name = "hipInfo" if host.windows else "rocminfo"
    if program := host.program(name, [*folders, *host.search_path(env.get("PATH", ""))]):
        answer = ask_program(host, program, [], env)
        parse = parse_hipinfo if host.windows else parse_rocminfo
        yield name, parse(answer.value or ""), answer.error


def listed_gpu(
    arch: str, name: str | None, vram: int | None, pci: str | None = None, chip: str | None = None
) -> Gpu:
    """Make a GPU of what HIP says: `gfx906:sramecc-:xnack-` is gfx906."""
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
            chips.arch_of_device(int(device_id)),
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


_DISPLAY_CLASS = "{4d36e968-e325-11ce-bfc1-08002be10318}"
_PRESENT_OF_CLASS = 0x300
_DESCRIPTION = 1


def adapter_gpu(instance_id: str, name: str | None) -> Gpu | None:
    # PCI\VEN_1002&DEV_73FF&SUBSYS_05181043&REV_C1\6&2A1B3C4D&0&00000009
    match = re.match(r"PCI\\VEN_1002&DEV_([0-9A-F]{4})", instance_id, re.IGNORECASE)
    if not match:
        return None
    arch = chips.arch_of_device(int(match[1], 16))
    return Gpu(arch, name or None, integrated=arch in chips.INTEGRATED)


def present_adapters() -> list[tuple[str, str]]:
    """Ask Windows for the instance id and description of each display adapter.

    The registry would also list cards that were removed years ago.
    """
    if sys.platform != "win32":
        return []
    manager = ctypes.WinDLL("cfgmgr32", winmode=0x800)  # from System32 only
    size = ctypes.c_ulong()
    if manager.CM_Get_Device_ID_List_SizeW(ctypes.byref(size), _DISPLAY_CLASS, _PRESENT_OF_CLASS):
        return []
    ids = ctypes.create_unicode_buffer(size.value + 1)
    if manager.CM_Get_Device_ID_ListW(_DISPLAY_CLASS, ids, size, _PRESENT_OF_CLASS):
        return []
    adapters = []
    for instance_id in filter(None, "".join(ids[:]).split("\0")):
        node, name = ctypes.c_ulong(), ctypes.create_unicode_buffer(256)
        room = ctypes.c_ulong(ctypes.sizeof(name))
        if not manager.CM_Locate_DevNodeW(ctypes.byref(node), instance_id, 0):
            manager.CM_Get_DevNode_Registry_PropertyW(node, _DESCRIPTION, None, name, ctypes.byref(room), 0)
        adapters.append((instance_id, name.value))
    return adapters
