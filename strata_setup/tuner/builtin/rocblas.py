"""rocBLAS: the default kernel of every case, and the candidates of the `f16o` ones."""

import ctypes
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_void_p
from functools import partial

from strata_setup.tuner.builtin.native import Functions, Kernel, Launch, Signatures
from strata_setup.tuner.builtin.problem import Problem

_MATRIX = [c_void_p, c_int, c_int]  # address, type, leading dimension
_GEMM = [c_void_p, *[c_int] * 5, c_void_p, *_MATRIX * 2, c_void_p, *_MATRIX * 2, c_int, c_int]
SIGNATURES: Signatures = {
    "rocblas_get_version_string_size": [c_void_p],
    "rocblas_get_version_string": [c_void_p, c_size_t],
    "rocblas_create_handle": [c_void_p],
    "rocblas_gemm_ex": [*_GEMM, c_int, c_uint],
    "rocblas_gemm_ex_get_solutions": [*_GEMM, c_uint, c_void_p, c_void_p],
}
_F16, _F32, _BF16 = 150, 151, 168
_TYPES = {"f16": (_F16, _F32), "bf16": (_BF16, _F32), "f16o": (_F16, _F16)}  # in, out
_PLAIN, _TRANSPOSED = 111, 112
_STANDARD, _BY_INDEX = 0, 1
_MEANS_DEFAULT = (0, -1)
_ALPHA, _BETA = byref(c_float(1)), byref(c_float(0))


def version_of(functions: Functions) -> str:
    size = c_size_t()
    functions.call("rocblas_get_version_string_size", byref(size))
    text = ctypes.create_string_buffer(size.value)
    functions.call("rocblas_get_version_string", text, size)
    return text.value.decode(errors="replace")


class Rocblas:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._rocblas = Functions(library, SIGNATURES)
        self._handle = self._rocblas.create("rocblas_create_handle")
        self.version = version_of(self._rocblas)

    def default(self, problem: Problem, output: int) -> Kernel:
        """What the engine runs without a table: `hipblasGemmEx` comes down to this call."""
        return Kernel(partial(self._launcher, problem, output, _STANDARD, 0))

    def candidates(self, problem: Problem) -> dict[int, Kernel]:
        """Call after a default product: before one, the library can refuse a valid index."""
        arguments = self._arguments(problem, problem.output, _BY_INDEX, problem.case.t)
        list_solutions = partial(self._rocblas["rocblas_gemm_ex_get_solutions"], *arguments, 0)
        count = c_int()
        if list_solutions(None, byref(count)) or count.value < 1:
            return {}
        ids = (c_int * count.value)()
        if list_solutions(ids, byref(count)):
            return {}
        return {id_: self._kernel(problem, id_) for id_ in ids if id_ not in _MEANS_DEFAULT}

    def by_id(self, problem: Problem, solution: int) -> Kernel | str:
        """The kernel that the engine would run for a table's row, or why there is none."""
        kernel = self._kernel(problem, solution)
        if solution not in self.candidates(problem) and kernel.launcher(problem.case.t)():
            return "is an unknown id, or one for other shapes"
        return kernel

    def _kernel(self, problem: Problem, solution: int) -> Kernel:
        return Kernel(partial(self._launcher, problem, problem.output, _BY_INDEX, solution))

    def _launcher(self, problem: Problem, output: int, algo: int, index: int, t: int) -> Launch:
        return partial(self._rocblas["rocblas_gemm_ex"], *self._arguments(problem, output, algo, t), index, 0)

    def _arguments(self, problem: Problem, output: int, algo: int, t: int) -> tuple[object, ...]:
        dtype, n, k, _, _ = problem.case
        given, made = _TYPES[dtype]
        a, b, c = (problem.a, given, k), (problem.b, given, k), (output, made, problem.ldc)
        return self._handle, _TRANSPOSED, _PLAIN, n, t, k, _ALPHA, *a, *b, _BETA, *c, *c, _F32, algo
