"""Lay a case out in device memory, and fill its inputs."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from strata_setup.catalog.table import Case
from strata_setup.tuner.builtin.hip import TO_DEVICE, WITHIN_DEVICE, HipDevice
from strata_setup.tuner.job import HEADROOM, WORKSPACE

MIB = 1 << 20
# For a new rocBLAS row. The library takes it while the engine runs, on a card that is nearly full.
MAX_WORKSPACE = 512 * MIB
GUARD = 1 << 16  # bytes on each side of an output, where no kernel may write
MAX_COLUMN = 1 << 20  # elements; the host works on whole columns
# B's columns repeat, and so do the output's. A few columns of the default's output are then the reference
# for all of a candidate's. The number is a prime that divides no tile, so that a misplaced column shows.
DISTINCT_COLUMNS = 61
# The engine reads each weight once in a chunk, from memory. So launches take turns with copies of the
# weights, which fill twice the largest cache of an RDNA card.
_ROTATION, _MOST_COPIES, _ALIGNMENT = 256 * MIB, 1024, 4096
_PERIOD = 262_139  # a prime, so that no two of that many columns are alike


class Unmeasurable(Exception):
    """A case must be skipped, and the message says why."""


class RandomValues:
    """Gives endless values, uniform in (-1, 1). They repeat, so the card can extend them by copying."""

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

    def upload(self, device: HipDevice, address: int, count: int) -> None:
        first = min(count, _PERIOD)
        device.copy(address, self._bits.ctypes.data, 2 * first, TO_DEVICE)
        _repeat(device, address, first, count)

    def columns(self, numbers: list[int], k: int) -> NDArray[np.float64]:
        """Return those columns of a matrix of `k` rows that was filled with this, as the rows of an array."""
        starts = np.array(numbers, np.int64)[:, None] * k
        return self._values[(starts + np.arange(k)) % _PERIOD].astype(np.float64)


class Operands(NamedTuple):
    """Locates a product's matrices: output (N by T) = A (K by N) transposed, times B (K by T).

    All are column-major, as the engine has them. A holds the weights.
    """

    case: Case
    ldc: int
    element: type[np.floating]  # of the output
    inputs: tuple[RandomValues, RandomValues]
    # Device addresses.
    workspace: int
    b: int
    output: int
    weights: Iterator[int]  # each launch takes the next copy of A, which has left the caches by then

    @property
    def column_bytes(self) -> int:
        return self.ldc * np.dtype(self.element).itemsize


class OperandBuffer:
    """Owns one allocation, which serves case after case."""

    def __init__(self, device: HipDevice) -> None:
        self._device = device
        self._address = self._size = 0
        self._inputs: dict[bool, tuple[RandomValues, RandomValues]] = {}

    def lay_out(self, case: Case) -> Operands:
        dtype, n, k, ldy, t = case
        if max(k, ldy) > MAX_COLUMN:
            raise Unmeasurable(f"the built-in tuner takes a K and an ldy of at most {MAX_COLUMN}")
        # For f16o the engine writes FP16 into the rows of an FP32 buffer.
        ldc, element = (2 * ldy, np.float16) if dtype == "f16o" else (ldy, np.float32)
        stride = _round_up(2 * k * n, _ALIGNMENT)
        offsets, end = [], stride
        for size in WORKSPACE, 2 * k * t, 4 * ldy * t:
            offsets.append(end + GUARD)
            end += GUARD + _round_up(size, GUARD) + GUARD
        wanted_copies = min(_round_up(_ROTATION, stride) // stride, _MOST_COPIES - 1)
        spare = self._reserve(end, wanted_copies * stride) // stride * stride
        if (bf16 := dtype == "bf16") not in self._inputs:
            self._inputs[bf16] = RandomValues(bf16, seed=1), RandomValues(bf16, seed=2)
        a, (workspace, b, output) = self._address, (self._address + spare + at for at in offsets)
        copies = range(a, a + spare + stride, stride)
        operands = Operands(case, ldc, element, self._inputs[bf16], workspace, b, output, cycle(copies))
        operands.inputs[0].upload(self._device, a, k * n)
        _repeat(self._device, a, stride // 2, len(copies) * stride // 2)
        distinct = k * min(t, DISTINCT_COLUMNS)
        operands.inputs[1].upload(self._device, operands.b, distinct)
        _repeat(self._device, operands.b, distinct, k * t)
        return operands

    def _reserve(self, size: int, spare: int) -> int:
        """Make room for `size` bytes and for up to `spare` more. Return how many of those it got."""
        if size + spare > self._size:
            self._device.release(self._address)
            self._address = self._size = 0
            # Ask first: Windows would rather page than refuse, and the timings would be the bus's.
            free = self._device.free_bytes()
            room = free - HEADROOM
            # The spare bytes leave room for the workspace that rocBLAS may take.
            for wanted in size + max(min(spare, room - size - MAX_WORKSPACE), 0), size:
                if wanted <= room and (address := self._device.allocate(wanted)):
                    self._address, self._size = address, wanted
                    break
            else:
                needed = _round_up(size + HEADROOM, MIB) // MIB
                raise Unmeasurable(f"too little VRAM: it needs {needed} MiB, and {free // MIB} MiB are free")
        return min(self._size - size, spare)


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _repeat(device: HipDevice, address: int, done: int, count: int) -> None:
    """Extend the first `done` 16-bit values at an address to `count`."""
    while done < count:
        device.copy(address + 2 * done, address, 2 * min(done, count - done), WITHIN_DEVICE)
        done *= 2
