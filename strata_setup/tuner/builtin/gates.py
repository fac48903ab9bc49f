"""Decides whether a kernel is correct. Outputs reach the host in pieces, which threads compare."""

import ctypes
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from strata_setup.tuner.builtin.hip import TO_HOST, Gpu
from strata_setup.tuner.builtin.native import Kernel, Refused, queue
from strata_setup.tuner.builtin.problem import GUARD, MIB, Problem, Unmeasurable

POISON = 0x7FD57FD5  # not a number, whether read as one FP32 or as two FP16
_PIECE = 32 * MIB  # of one copy to the host
_SLICE = 1 << 20  # elements that a thread takes at a time; with fewer, the threads queue for the GIL
_EDGE = 16  # columns checked on each side of a shorter product's end
_SPOTS = 8  # rows, and columns, of the reference that numpy computes

Columns = NDArray[np.floating]  # one row of the array is one column of an output, with its padding


class _Tally(NamedTuple):
    error_squares: float
    reference_squares: float
    largest_error: float
    largest_reference: float  # FP16 only
    strays: int  # elements of the padding that were written


class Gates:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._pinned = [gpu.allocate_pinned(_PIECE) for _ in range(2)]
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))

    def make_reference(self, problem: Problem, default: Kernel) -> None:
        """Run the default kernel into `problem.reference`, and check some of its values in FP64."""
        _, n, k, _, t = problem.case
        self._run(problem, default, problem.reference, t)
        rows, columns = _spread(n), _spread(t)
        expected = problem.inputs[1].columns(columns, k) @ problem.inputs[0].columns(rows, k).T
        found = np.array([self._fetch(problem, problem.reference, at, 1)[0, rows] for at in columns])
        typical = math.sqrt(k) / 3  # of a sum of k products of uniform values
        if not np.abs(found - expected).max() <= typical * (5e-3 if problem.element is np.float16 else 1e-3):
            raise Unmeasurable("the default kernel's result is wrong, so there is nothing to compare with")

    def check(self, problem: Problem, kernel: Kernel) -> str | None:
        """What is wrong with a kernel, if anything."""
        t = problem.case.t
        self._run(problem, kernel, problem.output, t)
        whole = self._compare(problem, 0, t)
        if not math.isfinite(whole.reference_squares):
            raise Unmeasurable(
                "the default kernel's result is not finite, so there is nothing to compare with"
            )
        if problem.element is np.float16:
            l2_limit, limit = 2e-3, 4 * float(np.spacing(np.float16(whole.largest_reference)))
        else:
            l2_limit, limit = 1e-4, 1e-2
        if fault := self._fault(problem, whole, limit, t):
            return fault
        if whole.error_squares > l2_limit**2 * whole.reference_squares:
            l2 = math.sqrt(whole.error_squares / (whole.reference_squares or 1))
            return f"gave a wrong result (relative L2 error {l2:.2g})"
        # A row serves other token counts too, and the partial tile at their end is where kernels go wrong.
        for shorter in [count for count in (t - 1, t - 37, t - 63, t // 2 + 1) if 0 < count < t]:
            try:
                self._run(problem, kernel, problem.output, shorter)
            except Refused as refusal:
                return f"{refusal} at T={shorter}"
            edge = self._compare(problem, max(shorter - _EDGE, 0), shorter)
            if fault := self._fault(problem, edge, limit, shorter):
                return f"{fault} at T={shorter}"
        return None

    def _run(self, problem: Problem, kernel: Kernel, output: int, t: int) -> None:
        self._gpu.fill(output - GUARD, GUARD + problem.case.t * problem.column_bytes + GUARD, POISON)
        queue(kernel.launcher(t))
        self._gpu.wait()

    def _fault(self, problem: Problem, tally: _Tally, limit: float, t: int) -> str | None:
        if not math.isfinite(tally.largest_error):
            return "left values unwritten or not finite"
        behind = min(min(problem.case.t - t, _EDGE) * problem.column_bytes + GUARD, _PIECE)
        guards = (problem.output - GUARD, GUARD), (problem.output + t * problem.column_bytes, behind)
        if tally.strays or any((self._download(*guard).view(np.uint32) != POISON).any() for guard in guards):
            return "wrote outside its result"
        if tally.largest_error > limit:
            return f"gave a wrong result (largest error {tally.largest_error:.2g})"
        return None

    def _compare(self, problem: Problem, first: int, end: int) -> _Tally:
        tallies = np.array(list(self._tallies(problem, first, end)))
        total, largest = tallies.sum(axis=0), tallies.max(axis=0)  # numpy's `max` passes a NaN on
        return _Tally(total[0], total[1], largest[2], largest[3], int(total[4]))

    def _tallies(self, problem: Problem, first: int, end: int) -> Iterator[_Tally]:
        per_piece, per_slice = _PIECE // problem.column_bytes, -(-_SLICE // problem.ldc)
        for start in range(first, end, per_piece):
            count = min(per_piece, end - start)
            found = self._fetch(problem, problem.output, start, count)
            reference = self._fetch(problem, problem.reference, start, count, buffer=1)
            slices = [slice(at, at + per_slice) for at in range(0, count, per_slice)]
            spread = self._threads.map if len(slices) > 1 else map
            yield from spread(partial(_tally, found, reference, problem.case.n), slices)

    def _fetch(self, problem: Problem, output: int, first: int, count: int, buffer: int = 0) -> Columns:
        data = self._download(output + first * problem.column_bytes, count * problem.column_bytes, buffer)
        return data.view(problem.element).reshape(count, problem.ldc)

    def _download(self, address: int, size: int, buffer: int = 0) -> NDArray[np.uint8]:
        """Valid until the next download to that buffer."""
        self._gpu.copy(self._pinned[buffer], address, size, TO_HOST)
        memory = (ctypes.c_uint8 * _PIECE).from_address(self._pinned[buffer])
        return np.frombuffer(memoryview(memory), np.uint8, size)


def _tally(found: Columns, reference: Columns, n: int, part: slice) -> _Tally:
    """Overwrites `found`: a fresh array for each slice would cost more than the arithmetic."""
    strays = int(np.count_nonzero(found[part, n:].view(np.uint16) != POISON & 0xFFFF))
    wanted = reference[part, :n].astype(np.float32, copy=False).ravel()
    error = found[part, :n].astype(np.float32, copy=False).ravel()
    with np.errstate(all="ignore"):
        error -= wanted
        squares = float(np.dot(error, error)), float(np.dot(wanted, wanted))
        return _Tally(*squares, _largest(error), _largest(wanted) if found.itemsize == 2 else 0, strays)


def _largest(values: NDArray[np.float32]) -> float:
    return float(np.maximum(values.max(), -values.min()))


def _spread(count: int) -> list[int]:
    """A few numbers below `count`, with the first and the last among them."""
    return sorted({(count - 1) * step // (_SPOTS - 1) for step in range(_SPOTS)})
