"""HIP device 0: memory, copies and events. All work goes to the null stream, and so runs in order."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from typing import NamedTuple

from strata_setup.errors import SetupError
from strata_setup.tuner.builtin.native import Functions, Signatures

SIGNATURES: Signatures = {
    "hipGetDeviceCount": [c_void_p],
    "hipGetDevicePropertiesR0600": [c_void_p, c_int],
    "hipGetErrorString": [c_int],
    "hipGetLastError": [],
    "hipDeviceSynchronize": [],
    "hipMemGetInfo": [c_void_p, c_void_p],
    "hipMalloc": [c_void_p, c_size_t],
    "hipFree": [c_void_p],
    "hipHostMalloc": [c_void_p, c_size_t, c_uint],
    "hipMemcpy": [c_void_p, c_void_p, c_size_t, c_int],
    "hipMemcpyAsync": [c_void_p, c_void_p, c_size_t, c_int, c_void_p],
    "hipMemsetD32": [c_void_p, c_int, c_size_t],
    "hipEventCreate": [c_void_p],
    "hipEventRecord": [c_void_p, c_void_p],
    "hipEventQuery": [c_void_p],
    "hipEventSynchronize": [c_void_p],
    "hipEventElapsedTime": [c_void_p, c_void_p, c_void_p],
}
TO_DEVICE, TO_HOST, WITHIN_DEVICE = 1, 2, 3
_PROPERTIES_SIZE, _ARCH_OFFSET = 1472, 1160  # of hipDeviceProp_tR0600


class Timing(NamedTuple):
    ms: float
    late: bool  # the card began before all was queued, so `ms` can include a wait for the host


class Runtime(Functions):
    def __init__(self, library: ctypes.CDLL) -> None:
        super().__init__(library, SIGNATURES)
        self._error_string = library.hipGetErrorString
        self._error_string.restype = c_char_p

    def describe(self, status: int) -> str:
        return f"status {status}: {self._error_string(status).decode(errors='replace')}"


class Gpu:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._hip = hip = Runtime(library)
        count = c_int()
        if (status := hip["hipGetDeviceCount"](byref(count))) or not count.value:
            raise SetupError(
                f"HIP finds no card to tune on ({hip.describe(status)})",
                "run `strata-setup detect`, which checks the driver and the access to the card",
            )
        properties = ctypes.create_string_buffer(_PROPERTIES_SIZE)
        hip.call("hipGetDevicePropertiesR0600", properties, 0)
        self.arch = ctypes.string_at(byref(properties, _ARCH_OFFSET)).decode(errors="replace").split(":")[0]
        self._start, self._stop = hip.create("hipEventCreate"), hip.create("hipEventCreate")

    def free_bytes(self) -> int:
        free, total = c_size_t(), c_size_t()
        self._hip.call("hipMemGetInfo", byref(free), byref(total))
        return free.value

    def allocate(self, size: int) -> int | None:
        address = c_void_p()
        if self._hip["hipMalloc"](byref(address), size):
            self._hip["hipGetLastError"]()  # clear it, or a library takes it for its own
            return None
        return address.value

    def release(self, address: int) -> None:
        self._hip.call("hipFree", address)

    def allocate_pinned(self, size: int) -> int:
        """Host memory that the card can copy to directly."""
        return self._hip.create("hipHostMalloc", size, 0)

    def copy(self, to: int, source: int, size: int, direction: int) -> None:
        self._hip.call("hipMemcpy", to, source, size, direction)

    def start_download(self, to: int, source: int, size: int) -> None:
        self._hip.call("hipMemcpyAsync", to, source, size, TO_HOST, None)

    def fill(self, address: int, size: int, word: int) -> None:
        self._hip.call("hipMemsetD32", address, word, size // 4)

    def wait(self) -> None:
        self._hip.call("hipDeviceSynchronize")

    def time(self, work: Callable[[], None]) -> Timing:
        """The time that the card spends on what `work` queues."""
        ms = c_float()
        self._hip.call("hipEventRecord", self._start, None)
        work()
        self._hip.call("hipEventRecord", self._stop, None)
        late = not self._hip["hipEventQuery"](self._start)
        self._hip["hipGetLastError"]()  # some releases keep "not ready" as an error
        self._hip.call("hipEventSynchronize", self._stop)
        self._hip.call("hipEventElapsedTime", byref(ms), self._start, self._stop)
        return Timing(ms.value, late)
