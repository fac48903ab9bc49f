"""Run by test_real_libraries.py: makes each of the tuner's calls that works with no GPU, and prints JSON."""

import ctypes
import json
import sys

from strata_setup.catalog.table import Case
from strata_setup.tuner.builtin import hip, hipblaslt, rocblas
from strata_setup.tuner.builtin.native import Functions, load

paths = json.loads(sys.argv[1])
runtime = hip.Runtime(load("amdhip64", paths))
library = load("hipblaslt", paths)
lt = Functions(library, {**hipblaslt.SIGNATURES, **hipblaslt.EXTENSIONS})
blas = Functions(load("rocblas", paths), rocblas.SIGNATURES)


def attribute(kind, descriptor, number, value):
    read = getattr(library, f"hipblasLt{kind}GetAttribute")
    size, written = ctypes.c_size_t(ctypes.sizeof(value)), ctypes.c_size_t()
    assert read(ctypes.c_void_p(descriptor), number, ctypes.byref(value), size, ctypes.byref(written)) == 0
    return value.value


posed = hipblaslt.Descriptors(lt)
version = ctypes.c_int()
lt.call("hipblasLtGetVersion", ctypes.create_string_buffer(4096), ctypes.byref(version))
index_of = library["_ZN13hipblaslt_ext16getIndexFromAlgoER22_hipblasLtMatmulAlgo_t"]
facts = {
    "error": runtime.describe(100),
    "hipblaslt": version.value,
    "rocblas": rocblas.version_of(blas),
    "operations": [attribute("MatmulDesc", posed.product, number, ctypes.c_int()) for number in (0, 1)],
    "workspace": attribute("MatmulPreference", posed.preference, 1, ctypes.c_uint64()),
    "layouts": len(set(posed.layouts(Case("bf16", 48, 2560, 96, 4096)))),
    "index": index_of(ctypes.byref(hipblaslt.Algo(solution=541))),
    "name": hipblaslt.kernel_name(lt, None, hipblaslt.Algo(solution=-1)),
    "gemm": blas["rocblas_gemm_ex"](*[0] * 24),
    "solutions": blas["rocblas_gemm_ex_get_solutions"](*[0] * 25),
}
print(json.dumps(facts))
