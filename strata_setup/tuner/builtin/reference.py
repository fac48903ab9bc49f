"""The right output of a problem, and how far a kernel's is from it. Threads compare it piece by piece."""

import ctypes
import math
import os
import queue
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from strata_setup.tuner.builtin.hip import TO_HOST, Gpu
from strata_setup.tuner.builtin.problem import DISTINCT_COLUMNS, MAX_COLUMN, Problem, Unmeasurable

POISON = 0x7FD57FD5  # not a number, whether read as one FP32 or as two FP16
PIECE = 4 * MAX_COLUMN  # bytes of one copy to the host
_THREADS = min(os.cpu_count() or 1, 8)
_SPOTS = 8  # rows, and columns, of the reference that numpy computes

Columns = NDArray[np.floating]  # one row of the array is one column of an output


class Errors(NamedTuple):
    squares: float
    largest: float  # exact if it is above the limit, and else only known not to be
    strays: int  # elements of the padding that were written


class Reader:
    """Brings the card's memory to the host, for several threads at once."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.threads = ThreadPoolExecutor(_THREADS)
        self._idle_buffers: queue.LifoQueue[int] = queue.LifoQueue()
        pinned = gpu.allocate_pinned(_THREADS * PIECE)
        for number in range(_THREADS):
            self._idle_buffers.put(pinned + number * PIECE)

    @contextmanager
    def read(self, address: int, size: int) -> Iterator[NDArray[np.uint8]]:
        buffer = self._idle_buffers.get()
        try:
            self._gpu.copy(buffer, address, size, TO_HOST)
            yield np.frombuffer(memoryview((ctypes.c_uint8 * PIECE).from_address(buffer)), np.uint8, size)
        finally:
            self._idle_buffers.put(buffer)


class Reference:
    """Made from the output that the default kernel has just left."""

    def __init__(self, problem: Problem, reader: Reader) -> None:
        self._problem, self._reader = problem, reader
        self._per_piece = PIECE // problem.column_bytes
        t = problem.case.t
        distinct = np.concatenate([self._copy(piece) for piece in self._pieces(0, min(t, DISTINCT_COLUMNS))])
        self._check(distinct)
        # So many times over that the columns of any piece lie side by side in it.
        self._columns = distinct[np.arange(min(t, self._per_piece + DISTINCT_COLUMNS)) % DISTINCT_COLUMNS]
        self._squares = np.einsum("ij,ij->i", distinct, distinct)
        self.l2_limit, self.limit = 1e-4, 1e-2
        if problem.element is np.float16:
            largest = np.float16(np.abs(distinct).max())
            self.l2_limit, self.limit = 2e-3, 4 * float(np.spacing(largest))

    def errors(self, first: int, end: int) -> Errors:
        """In those columns of the present output."""
        pieces = self._pieces(first, end)
        spread = self._reader.threads.map if len(pieces) > 1 else map
        squares, largest, strays = np.array(list(spread(self._errors, pieces))).T
        return Errors(squares.sum(), largest.max(), int(strays.sum()))  # numpy's `max` passes a NaN on

    def relative_l2(self, whole: Errors) -> float:
        squares = self._squares[np.arange(self._problem.case.t) % DISTINCT_COLUMNS].sum(dtype=np.float64)
        return math.sqrt(whole.squares / (squares or 1))

    def _check(self, distinct: Columns) -> None:
        """Some of its values are computed anew in FP64."""
        _, n, k, _, _ = self._problem.case
        a, b = self._problem.inputs
        rows, columns = _spread(n), _spread(len(distinct))
        expected = b.columns(columns, k) @ a.columns(rows, k).T
        typical = math.sqrt(k) / 3  # of a sum of k products of uniform values
        tolerance = 5e-3 if self._problem.element is np.float16 else 1e-3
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
    def _read(self, piece: range) -> Iterator[Columns]:
        problem = self._problem
        address = problem.output + piece.start * problem.column_bytes
        with self._reader.read(address, len(piece) * problem.column_bytes) as data:
            yield data.view(problem.element).reshape(len(piece), problem.ldc)

    def _copy(self, piece: range) -> Columns:
        with self._read(piece) as found:
            return found[:, : self._problem.case.n].astype(np.float32)

    def _errors(self, piece: range) -> Errors:
        n, start = self._problem.case.n, piece.start % DISTINCT_COLUMNS
        with self._read(piece) as found, np.errstate(all="ignore"):
            strays = int(np.count_nonzero(found[:, n:].view(np.uint16) != POISON & 0xFFFF))
            # In place where that is possible: a fresh array would cost more than the arithmetic.
            error = found[:, :n].astype(np.float32, copy=False).ravel()
            error -= self._columns[start : start + len(piece)].ravel()
            squares = float(np.dot(error, error))
            if squares <= self.limit**2:
                return Errors(squares, math.sqrt(squares), strays)
            return Errors(squares, float(np.maximum(error.max(), -error.min())), strays)


def _spread(count: int) -> list[int]:
    """A few numbers below `count`, with the first and the last among them."""
    return sorted({(count - 1) * step // (_SPOTS - 1) for step in range(_SPOTS)})
