"""Lays a case out in device memory, and fills its inputs. One allocation serves case after case."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from strata_setup.catalog.table import Case
from strata_setup.tuner.builtin.hip import TO_DEVICE, WITHIN_DEVICE, Gpu
from strata_setup.tuner.job import HEADROOM, WORKSPACE

MIB = 1 << 20
GUARD = 1 << 16  # bytes on each side of an output, where no kernel may write
MAX_COLUMN = 1 << 20  # elements; the host works on whole columns
# B's columns repeat, and so do the output's. A few columns of the default's output are then the reference
# for all of a candidate's. The number is a prime that divides no tile, so that a misplaced column shows.
DISTINCT_COLUMNS = 61
_PERIOD = 262_139  # a prime, so that no two of that many columns are alike


class Unmeasurable(Exception):
    """Why a case is skipped."""


class Noise:
    """An endless run of values, uniform in (-1, 1). It repeats, so the card can extend it by copying."""

    def __init__(self, bf16: bool, seed: int) -> None:
        drawn = np.random.default_rng(seed).uniform(-1, 1, _PERIOD).astype(np.float32)
        self._bits: NDArray[np.uint16]
        self._values: NDArray[np.floating]
        if bf16:
            self._bits = (drawn.view(np.uint32) >> 16).astype(np.uint16)
            self._values = (self._bits.astype(np.uint32) << 16).view(np.float32)
        else:
            self._values = drawn.astype(np.float16)
            self._bits = self._values.view(np.uint16)

    def upload(self, gpu: Gpu, address: int, count: int) -> None:
        first = min(count, _PERIOD)
        gpu.copy(address, self._bits.ctypes.data, 2 * first, TO_DEVICE)
        _repeat(gpu, address, first, count)

    def columns(self, numbers: list[int], k: int) -> NDArray[np.float64]:
        """Those columns of a matrix of `k` rows that was filled with this, as the rows of an array."""
        starts = np.array(numbers, np.int64)[:, None] * k
        return self._values[(starts + np.arange(k)) % _PERIOD].astype(np.float64)


class Problem(NamedTuple):
    """Column-major, as the engine has it: output (N by T) = A (K by N) transposed, times B (K by T)."""

    case: Case
    ldc: int
    element: type[np.floating]  # of the output
    inputs: tuple[Noise, Noise]
    # Device addresses.
    workspace: int
    a: int
    b: int
    output: int

    @property
    def column_bytes(self) -> int:
        return self.ldc * np.dtype(self.element).itemsize


class Arena:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._address = self._size = 0
        self._inputs: dict[bool, tuple[Noise, Noise]] = {}

    def pose(self, case: Case) -> Problem:
        dtype, n, k, ldy, t = case
        if max(k, ldy) > MAX_COLUMN:
            raise Unmeasurable(f"the built-in tuner takes a K and an ldy of at most {MAX_COLUMN}")
        # For f16o the engine writes FP16 into the rows of an FP32 buffer.
        ldc, element = (2 * ldy, np.float16) if dtype == "f16o" else (ldy, np.float32)
        sizes = WORKSPACE, 2 * k * n, 2 * k * t, 4 * ldy * t
        offsets, end = [], 0
        for size in sizes:
            offsets.append(end + GUARD)
            end += GUARD + -(-size // GUARD) * GUARD + GUARD
        self._reserve(end)
        if (bf16 := dtype == "bf16") not in self._inputs:
            self._inputs[bf16] = Noise(bf16, seed=1), Noise(bf16, seed=2)
        problem = Problem(case, ldc, element, self._inputs[bf16], *(self._address + at for at in offsets))
        problem.inputs[0].upload(self._gpu, problem.a, k * n)
        distinct = k * min(t, DISTINCT_COLUMNS)
        problem.inputs[1].upload(self._gpu, problem.b, distinct)
        _repeat(self._gpu, problem.b, distinct, k * t)
        return problem

    def _reserve(self, size: int) -> None:
        if size <= self._size:
            return
        self._gpu.release(self._address)
        self._address = self._size = 0
        # Ask first: Windows would rather page than refuse, and the timings would be the bus's.
        free = self._gpu.free_bytes()
        if size + HEADROOM > free or not (address := self._gpu.allocate(size)):
            needed = -(-(size + HEADROOM) // MIB)
            raise Unmeasurable(f"too little VRAM: it needs {needed} MiB, and {free // MIB} MiB are free")
        self._address, self._size = address, size


def _repeat(gpu: Gpu, address: int, done: int, count: int) -> None:
    """Extend the first `done` 16-bit values at an address to `count`."""
    while done < count:
        gpu.copy(address + 2 * done, address, 2 * min(done, count - done), WITHIN_DEVICE)
        done *= 2
