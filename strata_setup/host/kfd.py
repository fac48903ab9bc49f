"""Linux GPUs from the kernel's KFD topology, which needs no ROCm."""

import errno
import os
import re
from functools import partial

from strata_setup.host import chips, hardware
from strata_setup.host.hardware import Gpu, Inventory, Obstacle
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

NODES = "/sys/class/kfd/kfd/topology/nodes"
_NAME_FILES = ("/opt/amdgpu/share/libdrm/amdgpu.ids", "/usr/share/libdrm/amdgpu.ids")


def read_topology(host: Host) -> Inventory:
    nodes = [node for node in host.path(NODES).glob("*") if node.name.isdecimal()]
    if not nodes:
        has_driver = host.path("/sys/module/amdgpu").exists()
        return Inventory() if has_driver else Inventory(obstacles=(Obstacle("no-driver"),))
    names = "\n".join(host.path(file).peek() for file in _NAME_FILES)
    gpus: list[Gpu] = []
    obstacles: list[Obstacle | None] = []
    counted = 0  # the runtime's node number: CPUs count, nodes that it cannot reach do not
    for node in sorted(nodes, key=lambda node: int(node.name)):
        if cause := host.observe("unreadable", node, look=partial(_unreadable, node)):
            obstacles.append(Obstacle("node-unreadable", str(node), cause))
            continue
        properties = parse_properties((node / "properties").peek())
        if properties.get("simd_count"):
            gpu = _gpu(host, node, properties, names)._replace(node=counted)
            obstacles.append(denied := _access(host, f"/dev/dri/renderD{gpu.render_minor}"))
            if denied and denied.kind == "device-not-passed":
                continue
            gpus.append(gpu)
        counted += 1
    if gpus:
        obstacles.insert(0, _access(host, "/dev/kfd"))
    return Inventory(tuple(gpus), "kfd", tuple(filter(None, obstacles)))


def is_kept_from_us(obstacle: Obstacle) -> bool:
    """Tell whether a device cgroup hides a card, as it then does from the engine too."""
    return obstacle.detail == os.strerror(errno.EPERM)


def parse_properties(text: str) -> dict[str, int]:
    # gfx_target_version 110000
    return {key: int(value) for key, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]+([0-9]{1,20})\s*?$", text)}


def memory(host: Host, gpu: Gpu) -> tuple[int, int] | None:
    """Return the total and free bytes, where the driver tells.

    An integrated card also draws on shared memory.
    """
    device = _device(host, gpu.render_minor)
    total = used = 0
    for pool in ("vram", "gtt") if gpu.integrated else ("vram",):
        size, taken = (_number(device / f"mem_info_{pool}_{figure}") for figure in ("total", "used"))
        if size is None or taken is None:
            return None
        total, used = total + size, used + taken
    return total, total - used


def default_gtt_limit(host: Host, gpu: Gpu) -> tuple[int, int] | None:
    """Return an integrated card's limit of shared memory, and the RAM, if the limit is Linux's own half."""
    limit = _number(_device(host, gpu.render_minor) / "mem_info_gtt_total") if gpu.integrated else None
    ram = re.search(r"MemTotal:\s*([0-9]{1,15}) kB", host.path("/proc/meminfo").peek()) if limit else None
    if not (limit and ram) or re.search(r"ttm\.pages_limit=|amdgpu\.gttsize=", _boot_line(host)):
        return None
    ram_bytes = int(ram[1]) << 10
    return (limit, ram_bytes) if 0.45 < limit / ram_bytes < 0.55 else None


def cwsr_is_on(host: Host, *, has_card: bool) -> bool | None:
    """Tell whether the driver may suspend a running kernel, which is its default.

    None: there is no driver.
    """
    if not (has_card or host.windows or host.path("/sys/module/amdgpu").exists()):
        return None
    parameter = host.path("/sys/module/amdgpu/parameters/cwsr_enable").peek()
    return not host.windows and parameter != "0" and "amdgpu.cwsr_enable=0" not in _boot_line(host).split()


def _boot_line(host: Host) -> str:
    """Return the kernel's parameters that concern the driver.

    The others name disks, and stay out of a report.
    """

    def read() -> str:
        words = host.path("/proc/cmdline").peek().split()
        return " ".join(word for word in words if word.startswith(("amdgpu.", "ttm.", "amdttm.")))

    return host.observe("boot line", look=read)


def _gpu(host: Host, node: HostPath, properties: dict[str, int], names: str) -> Gpu:
    device_id, target = properties.get("device_id", 0), properties.get("gfx_target_version")
    if target:
        arch: str | None = chips.arch_name(target // 10000, target // 100 % 100, target % 100)
    else:
        arch = chips.arch_of_device(device_id)
    minor = properties.get("drm_render_minor")
    device = _device(host, minor)
    revision = _number(device / "revision", 16)
    name = None if revision is None else chips.marketing_name(device_id, revision, names)
    location, unique = properties.get("location_id"), properties.get("unique_id")
    if location and (device / "current_compute_partition").exists():
        location &= ~7  # a partition's number stands where the PCI function would
    return Gpu(
        arch=arch,
        name=name or (device / "product_name").peek() or None,
        vram_bytes=_number(device / "mem_info_vram_total") or _bank_bytes(node) or None,
        pci=hardware.pci_address(properties.get("domain", 0), location) if location else None,
        integrated=arch in chips.INTEGRATED,
        uuid=f"GPU-{unique:016x}" if unique else None,
        render_minor=minor,
        legacy=_is_legacy(arch, properties.get("capability")),
    )


def _is_legacy(arch: str | None, capability: int | None) -> bool:
    """Tell whether ROCm 7 refuses a card. It goes by the doorbell type, in bits 12 and 13."""
    if not capability:
        return arch in chips.LEGACY
    return capability >> 12 & 3 != 2


def _device(host: Host, minor: int | None) -> HostPath:
    return host.path(f"/sys/class/drm/renderD{minor}/device")


def _number(file: HostPath, base: int = 10) -> int | None:
    try:
        return int(file.peek(), base)
    except ValueError:
        return None


def _bank_bytes(node: HostPath) -> int:
    banks = (parse_properties(bank.peek()) for bank in node.glob("mem_banks/*/properties"))
    return sum(bank.get("size_in_bytes", 0) for bank in banks if bank.get("heap_type") in (1, 2))


def _unreadable(node: HostPath) -> str | None:
    try:
        text = (node / "properties").read().decode(errors="replace")
    except OSError as error:
        return error.strerror
    return None if "simd_count" in parse_properties(text) else "it is cut short"


def _access(host: Host, device: str) -> Obstacle | None:
    """Try to open a device.

    Like the runtime, we do without one that is absent or denied (EPERM), but not one with EACCES.
    """

    def attempt() -> Obstacle | None:
        local = host.path(device).local
        try:
            os.close(os.open(local, os.O_RDWR))
        except OSError as error:
            if error.errno == errno.EACCES and os.path.exists(local):
                return Obstacle("no-permission", device, str(os.stat(local).st_gid))
            return Obstacle("device-not-passed", device, error.strerror or "")
        return None

    found = host.probe("access", device, ask=attempt)
    return Obstacle(*found) if found else None
