"""Decide whether a kernel is correct, by comparing its whole output with the default kernel's."""

import ctypes
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import LifoQueue
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from strata_setup.tuner.builtin.hip import TO_HOST, GemmKernel, HipDevice, LaunchRefused, queue
from strata_setup.tuner.builtin.operands import DISTINCT_COLUMNS, GUARD, MAX_COLUMN, Operands, Unmeasurable

POISON = 0x7FD57FD5  # not a number, whether read as one FP32 or as two FP16
PIECE = 4 * MAX_COLUMN  # bytes of one copy to the host
_THREADS = min(os.cpu_count() or 1, 8)
_SPOTS = 8  # rows, and columns, of the reference that numpy computes
_EDGE = 16  # columns checked on each side of a shorter product's end

OutputColumns = NDArray[np.floating]  # one row of the array is one column of an output


class Deviation(NamedTuple):
    squares: float
    largest: float  # exact if it is above the limit, and else only known not to be
    strays: int  # elements of the padding that were written


class DeviceReader:
    """Brings the card's memory to the host, for several threads at once."""

    def __init__(self, device: HipDevice) -> None:
        self._device = device
        self.threads = ThreadPoolExecutor(_THREADS)
        self._idle_buffers: LifoQueue[int] = LifoQueue()
        pinned = device.allocate_pinned(_THREADS * PIECE)
        for number in range(_THREADS):
            self._idle_buffers.put(pinned + number * PIECE)

    @contextmanager
    def read(self, address: int, size: int) -> Iterator[NDArray[np.uint8]]:
        buffer = self._idle_buffers.get()
        try:
            self._device.copy(buffer, address, size, TO_HOST)
            yield np.frombuffer(memoryview((ctypes.c_uint8 * PIECE).from_address(buffer)), np.uint8, size)
        finally:
            self._idle_buffers.put(buffer)


class ReferenceOutput:
    """Keeps the output that the default kernel has just left, and compares later outputs with it."""

    def __init__(self, operands: Operands, reader: DeviceReader) -> None:
        self._operands, self._reader = operands, reader
        self._per_piece = PIECE // operands.column_bytes
        t = operands.case.t
        distinct = np.concatenate([self._copy(piece) for piece in self._pieces(0, min(t, DISTINCT_COLUMNS))])
        self._check(distinct)
        # So many times over that the columns of any piece lie side by side in it.
        self._columns = distinct[np.arange(min(t, self._per_piece + DISTINCT_COLUMNS)) % DISTINCT_COLUMNS]
        self._squares = np.einsum("ij,ij->i", distinct, distinct)
        self.l2_limit, self.limit = 1e-4, 1e-2
        if operands.element is np.float16:
            largest = np.float16(np.abs(distinct).max())
            self.l2_limit, self.limit = 2e-3, 4 * float(np.spacing(largest))

    def errors(self, first: int, end: int) -> Deviation:
        """Return the deviation in those columns of the present output. Threads share the pieces."""
        pieces = self._pieces(first, end)
        spread = self._reader.threads.map if len(pieces) > 1 else map
        squares, largest, strays = np.array(list(spread(self._errors, pieces))).T
        return Deviation(squares.sum(), largest.max(), int(strays.sum()))  # numpy's `max` passes a NaN on

    def relative_l2(self, whole: Deviation) -> float:
        squares = self._squares[np.arange(self._operands.case.t) % DISTINCT_COLUMNS].sum(dtype=np.float64)
        return math.sqrt(whole.squares / (squares or 1))

    def _check(self, distinct: OutputColumns) -> None:
        """Raise `Unmeasurable` unless some of the values agree with numpy's in FP64."""
        _, n, k, _, _ = self._operands.case
        a, b = self._operands.inputs
        rows, columns = _spread(n), _spread(len(distinct))
        expected = b.columns(columns, k) @ a.columns(rows, k).T
        typical = math.sqrt(k) / 3  # of a sum of k products of uniform values
        tolerance = 5e-3 if self._operands.element is np.float16 else 1e-3
        if not np.abs(distinct[np.ix_(columns, rows)] - expected).max() <= tolerance * typical:
            raise Unmeasurable("the default kernel's result is wrong, so there is nothing to compare with")
        if not np.isfinite(distinct).all():
            raise Unmeasurable(
                "the default kernel's result is not finite, so there is nothing to compare with"
            )

    def _pieces(self, first: int, end: int) -> list[range]:
        step = self._per_piece
        return [range(start, min(start + step, end)) for start in range(first, end, step)]

    @contextmanager
    def _read(self, piece: range) -> Iterator[OutputColumns]:
        operands = self._operands
        address = operands.output + piece.start * operands.column_bytes
        with self._reader.read(address, len(piece) * operands.column_bytes) as data:
            yield data.view(operands.element).reshape(len(piece), operands.ldc)

    def _copy(self, piece: range) -> OutputColumns:
        with self._read(piece) as found:
            return found[:, : self._operands.case.n].astype(np.float32)

    def _errors(self, piece: range) -> Deviation:
        n, start = self._operands.case.n, piece.start % DISTINCT_COLUMNS
        with self._read(piece) as found, np.errstate(all="ignore"):
            strays = int(np.count_nonzero(found[:, n:].view(np.uint16) != POISON & 0xFFFF))
            # In place where that is possible: a fresh array would cost more than the arithmetic.
            error = found[:, :n].astype(np.float32, copy=False).ravel()
            error -= self._columns[start : start + len(piece)].ravel()
            squares = float(np.dot(error, error))
            if squares <= self.limit**2:
                return Deviation(squares, math.sqrt(squares), strays)
            return Deviation(squares, float(np.maximum(error.max(), -error.min())), strays)


def _spread(count: int) -> list[int]:
    """Return a few numbers below `count`, with the first and the last among them."""
    return sorted({(count - 1) * step // (_SPOTS - 1) for step in range(_SPOTS)})


class GateFailure(NamedTuple):
    text: str
    refused_t: int | None = None  # the token count at which it would not launch, if that is the fault


class Gates:
    """Checks the kernels of one case. The default kernel makes the reference."""

    def __init__(
        self, device: HipDevice, reader: DeviceReader, operands: Operands, default: GemmKernel
    ) -> None:
        self._device, self._reader, self._operands = device, reader, operands
        self._run(default, operands.case.t)
        self._reference = ReferenceOutput(operands, reader)

    def check(self, kernel: GemmKernel) -> GateFailure | None:
        """Return what is wrong with a kernel, if anything."""
        t = self._operands.case.t
        self._run(kernel, t)
        whole = self._reference.errors(0, t)
        if fault := self._fault(whole, t):
            return GateFailure(fault)
        l2 = self._reference.relative_l2(whole)
        if l2 > self._reference.l2_limit:
            return GateFailure(f"gave a wrong result (relative L2 error {l2:.2g})")
        # A row serves other token counts too, and the partial tile at their end is where kernels go wrong.
        for shorter in [count for count in (t - 1, t - 37, t - 63, t // 2 + 1) if 0 < count < t]:
            try:
                self._run(kernel, shorter)
            except LaunchRefused as refusal:
                return GateFailure(f"{refusal} at T={shorter}", shorter)
            edge = self._reference.errors(max(shorter - _EDGE, 0), shorter)
            if fault := self._fault(edge, shorter):
                return GateFailure(f"{fault} at T={shorter}")
        return None

    def _run(self, kernel: GemmKernel, t: int) -> None:
        operands = self._operands
        self._device.fill(
            operands.output - GUARD, GUARD + operands.case.t * operands.column_bytes + GUARD, POISON
        )
        queue(kernel.launcher(t))
        self._device.wait()

    def _fault(self, errors: Deviation, t: int) -> str | None:
        if not math.isfinite(errors.largest):
            return "left values unwritten or not finite"
        if errors.strays or self._wrote_around(t):
            return "wrote outside its result"
        if errors.largest > self._reference.limit:
            return f"gave a wrong result (largest error {errors.largest:.2g})"
        return None

    def _wrote_around(self, t: int) -> bool:
        operands = self._operands
        unused_columns = min(operands.case.t - t, _EDGE)
        behind = min(unused_columns * operands.column_bytes + GUARD, PIECE)
        end = operands.output + t * operands.column_bytes
        return self._is_written(operands.output - GUARD, GUARD) or self._is_written(end, behind)

    def _is_written(self, address: int, size: int) -> bool:
        with self._reader.read(address, size) as data:
            return bool((data.view(np.uint32) != POISON).any())
