"""Loads a vendor library by its path, and calls its functions with declared argument types."""

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from strata_setup.errors import SetupError

Signatures = Mapping[str, Sequence[Any]]
Launch = Callable[[], int]  # queues one product, and returns the library's status

# Windows' LOAD_WITH_ALTERED_SEARCH_PATH: seek a DLL's dependencies beside it, then in System32 and on PATH.
_BESIDE_THE_DLL = 8
_FIX = "see `strata-setup detect`, and name a complete ROCm install with --rocm-path"


class CallFailed(Exception):
    """A call that had to work did not."""


class Refused(Exception):
    """The library would not launch a kernel. The device is still fine."""


class Kernel(NamedTuple):
    """One way to compute a problem's product."""

    launcher: Callable[[int], Launch]  # for a token count
    name: Callable[[], str | None] = lambda: None
    family: Callable[[], str | None] = lambda: None  # kernels of one family gain alike from more tokens


class Functions:
    """A library's functions, each of which returns a status with 0 for success."""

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


def queue(launch: Launch, times: int = 1) -> None:
    for _ in range(times):
        if status := launch():
            raise Refused(f"was refused (status {status})")
