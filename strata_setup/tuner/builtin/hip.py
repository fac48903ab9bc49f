"""Load the vendor's libraries through ctypes, and drive HIP device 0."""

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from typing import Any, NamedTuple

from strata_setup.errors import SetupError

Signatures = Mapping[str, Sequence[Any]]
LaunchCall = Callable[[], int]  # queues one product, and returns the library's status

# Windows' LOAD_WITH_ALTERED_SEARCH_PATH: seek a DLL's dependencies beside it, then in System32 and on PATH.
_BESIDE_THE_DLL = 8
_FIX = "see `strata-setup detect`, and name a complete ROCm install with --rocm-path"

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


class CallFailed(Exception):
    """A call that had to work did not."""


class LaunchRefused(Exception):
    """The library would not launch a kernel. The device is still fine."""


class Tile(NamedTuple):
    """Gives the part of the output that one workgroup computes, and into how many slices K is split."""

    rows: int
    columns: int
    slices: int = 1


class GemmKernel(NamedTuple):
    """A kernel is one way to compute the product of given operands."""

    launcher: Callable[[int], LaunchCall]  # for a token count
    name: Callable[[], str | None] = lambda: None
    tile: Callable[[], Tile | None] = lambda: None


class NativeLibrary:
    """Binds a library's functions, each of which returns a status with 0 for success."""

    def __init__(
        self, library: ctypes.CDLL, required: Signatures, optional: Signatures | None = None
    ) -> None:
        self._found: dict[str, Any] = {}
        for name, types in {**required, **(optional or {})}.items():
            if function := getattr(library, name, None):
                function.argtypes = types
                self._found[name] = function
            elif name in required:
                raise SetupError(f"{library._name} has no function {name}; ROCm 6 or later is needed", _FIX)

    def __contains__(self, name: str) -> bool:
        return name in self._found

    def __getitem__(self, name: str) -> Callable[..., int]:
        function: Callable[..., int] = self._found[name]
        return function

    def call(self, name: str, *arguments: object) -> None:
        if status := self._found[name](*arguments):
            raise CallFailed(f"{name} failed with {self.describe(status)}")

    def create(self, name: str, *arguments: object) -> int:
        """Call a function whose first argument receives a handle or an address, and return that."""
        made = ctypes.c_void_p()
        self.call(name, ctypes.byref(made), *arguments)
        return made.value or 0

    def describe(self, status: int) -> str:
        return f"status {status}"


def load(name: str, paths: Mapping[str, str]) -> ctypes.CDLL:
    if name not in paths:
        raise SetupError(f"the built-in tuner needs the {name} library, and none was found", _FIX)
    try:
        return ctypes.CDLL(os.path.abspath(paths[name]), winmode=_BESIDE_THE_DLL)
    except OSError as error:
        raise SetupError(f"cannot load {paths[name]}: {error}", _FIX) from None


def queue(launch: LaunchCall, times: int = 1) -> None:
    for _ in range(times):
        if status := launch():
            raise LaunchRefused(f"was refused (status {status})")


class ElapsedTime(NamedTuple):
    ms: float
    late: bool  # the card began before all was queued, so `ms` can include a wait for the host


class HipRuntime(NativeLibrary):
    def __init__(self, library: ctypes.CDLL) -> None:
        super().__init__(library, SIGNATURES)
        self._error_string = library.hipGetErrorString
        self._error_string.restype = c_char_p

    def describe(self, status: int) -> str:
        return f"status {status}: {self._error_string(status).decode(errors='replace')}"


class HipDevice:
    """Drives HIP device 0. All work goes to the null stream, and so runs in order."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._hip = hip = HipRuntime(library)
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
        """Return host memory that the card can copy to directly."""
        return self._hip.create("hipHostMalloc", size, 0)

    def copy(self, to: int, source: int, size: int, direction: int) -> None:
        self._hip.call("hipMemcpy", to, source, size, direction)

    def start_download(self, to: int, source: int, size: int) -> None:
        self._hip.call("hipMemcpyAsync", to, source, size, TO_HOST, None)

    def fill(self, address: int, size: int, word: int) -> None:
        self._hip.call("hipMemsetD32", address, word, size // 4)

    def wait(self) -> None:
        self._hip.call("hipDeviceSynchronize")

    def time(self, work: Callable[[], None]) -> ElapsedTime:
        """Return the time that the card spends on what `work` queues."""
        ms = c_float()
        self._hip.call("hipEventRecord", self._start, None)
        work()
        self._hip.call("hipEventRecord", self._stop, None)
        late = not self._hip["hipEventQuery"](self._start)
        self._hip["hipGetLastError"]()  # some releases keep "not ready" as an error
        self._hip.call("hipEventSynchronize", self._stop)
        self._hip.call("hipEventElapsedTime", byref(ms), self._start, self._stop)
        return ElapsedTime(ms.value, late)
