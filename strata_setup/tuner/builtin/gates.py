"""Decides whether a kernel is correct."""

import math
from typing import NamedTuple

import numpy as np

from strata_setup.tuner.builtin.hip import Gpu
from strata_setup.tuner.builtin.native import Kernel, Refused, queue
from strata_setup.tuner.builtin.problem import GUARD, Problem
from strata_setup.tuner.builtin.reference import PIECE, POISON, Errors, Reader, Reference

_EDGE = 16  # columns checked on each side of a shorter product's end


class Fault(NamedTuple):
    text: str
    refused_t: int | None = None  # the token count at which it would not launch, if that is the fault


class Gates:
    """For one problem. The default kernel makes the reference."""

    def __init__(self, gpu: Gpu, reader: Reader, problem: Problem, default: Kernel) -> None:
        self._gpu, self._reader, self._problem = gpu, reader, problem
        self._run(default, problem.case.t)
        self._reference = Reference(problem, reader)

    def fault(self, kernel: Kernel) -> Fault | None:
        """What is wrong with a kernel, if anything."""
        t = self._problem.case.t
        self._run(kernel, t)
        whole = self._reference.errors(0, t)
        if fault := self._fault(whole, t):
            return Fault(fault)
        l2 = self._reference.relative_l2(whole)
        if l2 > self._reference.l2_limit:
            return Fault(f"gave a wrong result (relative L2 error {l2:.2g})")
        # A row serves other token counts too, and the partial tile at their end is where kernels go wrong.
        for shorter in [count for count in (t - 1, t - 37, t - 63, t // 2 + 1) if 0 < count < t]:
            try:
                self._run(kernel, shorter)
            except Refused as refusal:
                return Fault(f"{refusal} at T={shorter}", shorter)
            edge = self._reference.errors(max(shorter - _EDGE, 0), shorter)
            if fault := self._fault(edge, shorter):
                return Fault(f"{fault} at T={shorter}")
        return None

    def _run(self, kernel: Kernel, t: int) -> None:
        problem = self._problem
        self._gpu.fill(problem.output - GUARD, GUARD + problem.case.t * problem.column_bytes + GUARD, POISON)
        queue(kernel.launcher(t))
        self._gpu.wait()

    def _fault(self, errors: Errors, t: int) -> str | None:
        if not math.isfinite(errors.largest):
            return "left values unwritten or not finite"
        if errors.strays or self._wrote_around(t):
            return "wrote outside its result"
        if errors.largest > self._reference.limit:
            return f"gave a wrong result (largest error {errors.largest:.2g})"
        return None

    def _wrote_around(self, t: int) -> bool:
        problem = self._problem
        unused_columns = min(problem.case.t - t, _EDGE)
        behind = min(unused_columns * problem.column_bytes + GUARD, PIECE)
        end = problem.output + t * problem.column_bytes
        return self._is_written(problem.output - GUARD, GUARD) or self._is_written(end, behind)

    def _is_written(self, address: int, size: int) -> bool:
        with self._reader.read(address, size) as data:
            return bool((data.view(np.uint32) != POISON).any())
