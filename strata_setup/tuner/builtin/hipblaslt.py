"""Bind hipBLASLt, which offers the candidates of the `f16` and `bf16` cases."""

import ctypes
import re
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import partial

from strata_setup.catalog.table import Case
from strata_setup.tuner.builtin.hip import GemmKernel, LaunchCall, NativeLibrary, Signatures, Tile
from strata_setup.tuner.builtin.operands import Operands
from strata_setup.tuner.job import WORKSPACE

SIGNATURES: Signatures = {
    "hipblasLtCreate": [c_void_p],
    "hipblasLtGetVersion": [c_void_p, c_void_p],
    "hipblasLtMatmulDescCreate": [c_void_p, c_int, c_int],
    "hipblasLtMatmulDescSetAttribute": [c_void_p, c_int, c_void_p, c_size_t],
    "hipblasLtMatrixLayoutCreate": [c_void_p, c_int, c_uint64, c_uint64, c_int64],
    "hipblasLtMatmulPreferenceCreate": [c_void_p],
    "hipblasLtMatmulPreferenceSetAttribute": [c_void_p, c_int, c_void_p, c_size_t],
    "hipblasLtMatmulAlgoGetHeuristic": [*[c_void_p] * 7, c_int, c_void_p, c_void_p],
    "hipblasLtMatmul": [*[c_void_p] * 14, c_size_t, c_void_p],
}
# C++ functions. These names exist only in a build for libstdc++, whose vector and string we then know.
FROM_INDEX = (
    "_ZN13hipblaslt_ext17getAlgosFromIndexEPvRSt6vectorIiSaIiEE"
    "RS1_I33_hipblasLtMatmulHeuristicResult_tSaIS5_EE"
)
IS_SUPPORTED = (
    "_ZN13hipblaslt_ext21matmulIsAlgoSupportedEPvP27hipblasLtMatmulDescOpaque_tPKv"
    "P29hipblasLtMatrixLayoutOpaque_tS6_S4_S6_S6_R22_hipblasLtMatmulAlgo_tRm"
)
KERNEL_NAME = "_ZN13hipblaslt_ext21getKernelNameFromAlgoB5cxx11EPvR22_hipblasLtMatmulAlgo_t"
EXTENSIONS: Signatures = {
    FROM_INDEX: [c_void_p] * 3,
    IS_SUPPORTED: [c_void_p] * 10,
    KERNEL_NAME: [c_void_p] * 3,  # the first receives the string that it returns
}
_SHORT_LIST = 32  # the engine's tuner asks for 16; a slow one costs us a single launch
_WHOLE_LIST = 4096  # for so many, the heuristic lists every kernel that supports the product
_MOST_SLICES = 16  # a workspace that holds more outputs than these is padded
_TILE = re.compile(r"_MT([1-9]\d*)x([1-9]\d*)")  # Cijk_Alik_Bljk_HSS_BH_UserArgs_MT128x128x32_MI16x16x1_...
_F32, _TYPES, _COMPUTE_F32 = 0, {"f16": 2, "bf16": 14}, 2
_OPERATION_A, _OPERATION_B, _PLAIN, _TRANSPOSED = 0, 1, 111, 112
_MAX_WORKSPACE = 1
_NOT_SUPPORTED = 7
_ALPHA, _BETA = byref(c_float(1)), byref(c_float(0))


class HeuristicResult(ctypes.Structure):
    """Mirrors `hipblasLtMatmulHeuristicResult_t`, which starts with the algo, and that with its id."""

    _fields_ = (
        ("solution", c_int),
        ("rest_of_algo", ctypes.c_byte * 20),
        ("workspace", c_size_t),
        ("state", c_int),
        ("reserved", ctypes.c_byte * 20),
    )


class MatmulDescriptors:
    """Describes products as the engine does. Descriptors are small, and live as long as the process."""

    def __init__(self, lt: NativeLibrary) -> None:
        self._lt = lt
        self.product = lt.create("hipblasLtMatmulDescCreate", _COMPUTE_F32, _F32)
        for attribute, operation in (_OPERATION_A, _TRANSPOSED), (_OPERATION_B, _PLAIN):
            lt.call("hipblasLtMatmulDescSetAttribute", self.product, attribute, byref(c_int(operation)), 4)
        self.preference = lt.create("hipblasLtMatmulPreferenceCreate")
        limit = byref(c_uint64(WORKSPACE))
        lt.call("hipblasLtMatmulPreferenceSetAttribute", self.preference, _MAX_WORKSPACE, limit, 8)
        self._layouts: dict[Case, tuple[int, int, int]] = {}

    def layouts(self, case: Case) -> tuple[int, int, int]:
        """Return the layouts of A, of B and of the output."""
        if case not in self._layouts:
            dtype, n, k, ldy, t = case
            layout = partial(self._lt.create, "hipblasLtMatrixLayoutCreate")
            a, b = layout(_TYPES[dtype], k, n, k), layout(_TYPES[dtype], k, t, k)
            self._layouts[case] = a, b, layout(_F32, n, t, ldy)
        return self._layouts[case]


class HipblasLt:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._lt = NativeLibrary(library, SIGNATURES, EXTENSIONS)
        self._handle = self._lt.create("hipblasLtCreate")
        self._descriptors = MatmulDescriptors(self._lt)
        self._names: dict[int, str] = {}
        self._tiles: dict[int, Tile | None] = {}
        version = c_int()
        self._lt.call("hipblasLtGetVersion", self._handle, byref(version))
        self.version = str(version.value)

    def candidates(self, operands: Operands) -> dict[int, GemmKernel]:
        """Return the likeliest kernels. Call it first: the heuristic ranks only its first answer."""
        return self._list(operands, _SHORT_LIST)

    def all_candidates(self, operands: Operands) -> dict[int, GemmKernel]:
        return self._list(operands, _WHOLE_LIST)

    def by_id(self, operands: Operands, solution: int) -> GemmKernel | str:
        """Return the kernel that the engine would find for a table's row, or why there is none."""
        if FROM_INDEX not in self._lt:
            listed = self.all_candidates(operands)
            return listed.get(solution, "is an unknown id to the heuristic, the only look-up in this build")
        index = c_int(solution)
        start = ctypes.addressof(index)
        wanted, found = (c_size_t * 3)(start, start + 4, start + 4), (c_size_t * 3)()  # std::vector
        if self._lt[FROM_INDEX](self._handle, wanted, found) or found[0] == found[1]:
            return "is an unknown id"
        return self._kernel(operands, HeuristicResult.from_address(found[0]))

    def _list(self, operands: Operands, wanted: int) -> dict[int, GemmKernel]:
        a, b, c = self._descriptors.layouts(operands.case)
        algos, count = (HeuristicResult * wanted)(), c_int()
        arguments = self._handle, self._descriptors.product, a, b, c, c, self._descriptors.preference
        if self._lt["hipblasLtMatmulAlgoGetHeuristic"](*arguments, wanted, algos, byref(count)):
            return {}
        return {
            algo.solution: self._kernel(operands, algo)
            for algo in algos[: count.value]
            if not algo.state and algo.solution >= 0 and algo.workspace <= WORKSPACE
        }

    def _kernel(self, operands: Operands, algo: HeuristicResult) -> GemmKernel:
        launcher = partial(self._launcher, operands, algo)
        return GemmKernel(launcher, partial(self._name, algo), partial(self._tile, operands.case, algo))

    def _name(self, algo: HeuristicResult) -> str | None:
        if KERNEL_NAME not in self._lt:
            return None
        if algo.solution not in self._names:
            string = (c_size_t * 4)()  # std::string: address, length, and room for a short text
            self._lt[KERNEL_NAME](string, self._handle, byref(algo))
            text = ctypes.string_at(string[0], min(string[1], 4096))
            self._names[algo.solution] = text.decode(errors="replace")
        return self._names[algo.solution] or None

    def _tile(self, case: Case, algo: HeuristicResult) -> Tile | None:
        if algo.solution not in self._tiles:
            self._tiles[algo.solution] = parse_tile(self._name(algo) or "", algo.workspace, case)
        return self._tiles[algo.solution]

    def _launcher(self, operands: Operands, listed: HeuristicResult, t: int) -> LaunchCall:
        a, b, c = self._descriptors.layouts(operands.case._replace(t=t))
        algo = byref(HeuristicResult.from_buffer_copy(listed))  # the library may write to it
        head = self._handle, self._descriptors.product, _ALPHA
        if IS_SUPPORTED in self._lt:  # the engine asks this before it launches
            workspace = c_size_t()
            status = self._lt[IS_SUPPORTED](*head, a, b, _BETA, c, c, algo, byref(workspace))
            if status or workspace.value > WORKSPACE:
                return lambda: status or _NOT_SUPPORTED
        matmul, output = self._lt["hipblasLtMatmul"], (operands.output, c)
        tail = a, operands.b, b, _BETA, *output, *output, algo, operands.workspace, WORKSPACE, None
        return lambda: matmul(*head, next(operands.weights), *tail)


def parse_tile(name: str, workspace: int, case: Case) -> Tile | None:
    """Return the tile in a kernel's name. A split of K shows in the workspace, as an output for each part."""
    if not (named := _TILE.search(name)):
        return None
    slices = min(max(workspace // (4 * case.n * case.t), 1), _MOST_SLICES)
    return Tile(int(named[1]), int(named[2]), slices)
