"""Bind rocBLAS, which offers the default kernel of every case and the candidates of the `f16o` ones."""

import ctypes
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_void_p
from functools import partial

from strata_setup.tuner.builtin.hip import GemmKernel, HipDevice, LaunchCall, NativeLibrary, Signatures
from strata_setup.tuner.builtin.operands import MAX_WORKSPACE, MIB, Operands, Unmeasurable
from strata_setup.tuner.job import HEADROOM

_MATRIX = [c_void_p, c_int, c_int]  # address, type, leading dimension
_GEMM = [c_void_p, *[c_int] * 5, c_void_p, *_MATRIX * 2, c_void_p, *_MATRIX * 2, c_int, c_int]
SIGNATURES: Signatures = {
    "rocblas_get_version_string_size": [c_void_p],
    "rocblas_get_version_string": [c_void_p, c_size_t],
    "rocblas_create_handle": [c_void_p],
    "rocblas_gemm_ex": [*_GEMM, c_int, c_uint],
    "rocblas_gemm_ex_get_solutions": [*_GEMM, c_uint, c_void_p, c_void_p],
}
SIZE_QUERY: Signatures = {
    "rocblas_start_device_memory_size_query": [c_void_p],
    "rocblas_stop_device_memory_size_query": [c_void_p, c_void_p],
}
_F16, _F32, _BF16 = 150, 151, 168
_TYPES = {"f16": (_F16, _F32), "bf16": (_BF16, _F32), "f16o": (_F16, _F16)}  # in, out
_PLAIN, _TRANSPOSED = 111, 112
_STANDARD, _BY_INDEX = 0, 1
_MEANS_DEFAULT = (0, -1)
_ALPHA, _BETA = byref(c_float(1)), byref(c_float(0))


class Rocblas:
    def __init__(self, library: ctypes.CDLL, device: HipDevice) -> None:
        self._rocblas, self._device = NativeLibrary(library, SIGNATURES, SIZE_QUERY), device
        self._handle = self._rocblas.create("rocblas_create_handle")
        size = c_size_t()
        self._rocblas.call("rocblas_get_version_string_size", byref(size))
        text = ctypes.create_string_buffer(size.value)
        self._rocblas.call("rocblas_get_version_string", text, size)
        self.version = text.value.decode(errors="replace")

    def default(self, operands: Operands) -> GemmKernel:
        """Return what the engine runs without a table: `hipblasGemmEx` comes down to this call."""
        return GemmKernel(partial(self._call, operands, _STANDARD, 0))

    def candidates(self, operands: Operands) -> dict[int, GemmKernel]:
        """Return the kernels that the present workspace serves.

        Call it after a default product, or valid ids are refused.
        """
        return {solution: self._kernel(operands, solution) for solution in self._list(operands)}

    def all_candidates(self, operands: Operands) -> dict[int, GemmKernel]:
        """Return also the kernels that split K over a larger workspace, where there is room for it."""
        kernels = self.candidates(operands)
        room = min(self._room(), MAX_WORKSPACE)
        for solution, needed in self._find_workspace_needs(operands, kernels).items():
            if needed <= room:
                kernels[solution] = self._kernel(operands, solution)
        return kernels

    def by_id(self, operands: Operands, solution: int) -> GemmKernel | str:
        """Return the kernel that the engine would run for a table's row, or why there is none."""
        kernel, listed = self._kernel(operands, solution), self._list(operands)
        if solution in listed:
            return kernel
        needed = self._find_workspace_needs(operands, listed).get(solution, 0)
        if needed and needed > self._room():
            raise Unmeasurable(f"too little VRAM: solution {solution} needs {needed // MIB} MiB of workspace")
        if kernel.launcher(operands.case.t)():
            return "is an unknown id, or one for other shapes"
        return kernel

    def _list(self, operands: Operands) -> list[int]:
        head, tail = self._arguments(operands, _BY_INDEX, operands.case.t)
        arguments = *head, next(operands.weights), *tail
        list_solutions = partial(self._rocblas["rocblas_gemm_ex_get_solutions"], *arguments, 0)
        count = c_int()
        if list_solutions(None, byref(count)) or count.value < 1:
            return []
        ids = (c_int * count.value)()
        if list_solutions(ids, byref(count)):
            return []
        return [solution for solution in ids if solution not in _MEANS_DEFAULT]

    def _find_workspace_needs(self, operands: Operands, listed: Container[int]) -> dict[int, int]:
        """Return the solutions that are unlisted for want of workspace, and the bytes that each needs."""
        if any(name not in self._rocblas for name in SIZE_QUERY):
            return {}
        with self._size_query():
            unlisted = [solution for solution in self._list(operands) if solution not in listed]
        sizes = {}
        for solution in unlisted:
            with self._size_query() as size:
                self._call(operands, _BY_INDEX, solution, operands.case.t)()
            sizes[solution] = size.value
        return sizes

    @contextmanager
    def _size_query(self) -> Iterator[c_size_t]:
        """Launch nothing, and let the workspace count as endless. The size that it needs is set on exit."""
        size = c_size_t()
        self._rocblas.call("rocblas_start_device_memory_size_query", self._handle)
        yield size
        self._rocblas.call("rocblas_stop_device_memory_size_query", self._handle, byref(size))

    def _room(self) -> int:
        return self._device.free_bytes() - HEADROOM

    def _kernel(self, operands: Operands, solution: int) -> GemmKernel:
        return GemmKernel(partial(self._launcher, operands, solution))

    def _launcher(self, operands: Operands, solution: int, t: int) -> LaunchCall:
        """Return a call that tries twice, as the engine does: a launch that grows the workspace fails."""
        launch = self._call(operands, _BY_INDEX, solution, t)
        return lambda: launch() and launch()

    def _call(self, operands: Operands, algo: int, solution: int, t: int) -> LaunchCall:
        gemm, (head, tail) = self._rocblas["rocblas_gemm_ex"], self._arguments(operands, algo, t)
        return lambda: gemm(*head, next(operands.weights), *tail, solution, 0)

    def _arguments(self, operands: Operands, algo: int, t: int) -> tuple[Sequence[object], Sequence[object]]:
        """Return a product's arguments before the address of the weights, and those after it."""
        dtype, n, k, _, _ = operands.case
        given, made = _TYPES[dtype]
        b, c = (operands.b, given, k), (operands.output, made, operands.ldc)
        head = self._handle, _TRANSPOSED, _PLAIN, n, t, k, _ALPHA
        return head, (given, k, *b, _BETA, *c, *c, _F32, algo)
