"""Windows display adapters that are present now. The registry also keeps cards removed years ago."""

import re
import sys

from strata_setup.host import chips, hardware
from strata_setup.host.hardware import Gpu

_DISPLAY_CLASS = "{4d36e968-e325-11ce-bfc1-08002be10318}"
_PRESENT_OF_CLASS = 0x300
_DESCRIPTION = 1


def adapter_gpu(instance_id: str, name: str | None) -> Gpu | None:
    # PCI\VEN_1002&DEV_73FF&SUBSYS_05181043&REV_C1\6&2A1B3C4D&0&00000009
    match = re.match(r"PCI\\VEN_1002&DEV_([0-9A-F]{4})", instance_id, re.IGNORECASE)
    if not match:
        return None
    arch = hardware.arch_of_device(int(match[1], 16))
    return Gpu(arch, name or None, integrated=arch in chips.INTEGRATED)


def present_adapters() -> list[tuple[str, str]]:
    """The instance id and description of each, from the configuration manager."""
    if sys.platform != "win32":
        return []
    import ctypes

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
