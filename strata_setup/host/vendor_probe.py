"""A script: load one vendor library and print its answer as JSON. It imports nothing of ours.

Usage: vendor_probe.py hipblaslt|rocblas|amdhip64 LIBRARY
"""

import ctypes
import json
import os
import struct
import sys


def hipblaslt(library: ctypes.CDLL) -> str:
    # Creating a real handle exits the process where there is no GPU. The call only compares it with null.
    handle, version = ctypes.create_string_buffer(4096), ctypes.c_int()
    check(library.hipblasLtGetVersion(handle, ctypes.byref(version)))
    return str(version.value)


def rocblas(library: ctypes.CDLL) -> str:
    text = ctypes.create_string_buffer(256)
    check(library.rocblas_get_version_string(text, ctypes.c_size_t(len(text))))
    return text.value.decode()


def amdhip64(library: ctypes.CDLL) -> list[tuple[str, str, int, int, int]]:
    """List the architecture, name, memory, PCI domain and PCI location of each device."""
    count, devices = ctypes.c_int(), []
    if (status := library.hipGetDeviceCount(ctypes.byref(count))) != 100:  # 100: no device
        check(status)
    for index in range(count.value):
        properties = ctypes.create_string_buffer(4096)  # a hipDeviceProp_tR0600, and room to spare
        check(library.hipGetDevicePropertiesR0600(properties, index))
        arch, name = (properties.raw[at:].partition(b"\0")[0].decode(errors="replace") for at in (1160, 0))
        (memory,) = struct.unpack_from("<Q", properties, 288)
        bus, slot, domain = struct.unpack_from("<iii", properties, 584)
        devices.append((arch, name, memory, domain, bus << 8 | slot << 3))
    return devices


def check(status: int) -> None:
    if status:
        raise OSError(f"the call returned status {status}")


def main(kind: str, path: str) -> None:
    if sys.platform == "win32":  # a DLL's own folder is searched anyway; Python ignores PATH for the rest
        for folder in filter(os.path.isdir, filter(os.path.isabs, os.environ.get("PATH", "").split(";"))):
            os.add_dll_directory(folder)
    ask = {"hipblaslt": hipblaslt, "rocblas": rocblas, "amdhip64": amdhip64}[kind]
    try:
        answer = {"value": ask(ctypes.CDLL(path))}
    except (OSError, AttributeError) as error:
        answer = {"error": str(error)}
    print("\nanswer", json.dumps(answer), flush=True)
    os._exit(0)  # the library's own teardown may crash or hang


if __name__ == "__main__":
    main(*sys.argv[1:])
