// hipBLASLt.
#include <hipblaslt/hipblaslt.h>
#ifdef EXTENSIONS
#include <hipblaslt/hipblaslt-ext.hpp>
#endif

#include <cstring>

#include "standin.h"

using namespace standin;

namespace {

constexpr size_t WORKSPACE = 32 << 20;
constexpr auto OK = HIPBLAS_STATUS_SUCCESS, INVALID = HIPBLAS_STATUS_INVALID_VALUE;

// The words of a layout.
enum { TYPE, ROWS, COLUMNS, LEADING };

size_t workspace_of(const Kernel& kernel) { return WORKSPACE + (kernel.kind == "greedy"); }

hipblasLtMatmulHeuristicResult_t result_of(const Kernel& kernel) {
    hipblasLtMatmulHeuristicResult_t result{};
    std::memcpy(result.algo.data, &kernel.id, 4);
    result.workspaceSize = workspace_of(kernel);
    result.state = OK;
    return result;
}

const Kernel* kernel_of(const hipblasLtMatmulAlgo_t& algo) {
    int id;
    std::memcpy(&id, algo.data, 4);
    return find(id);
}

}  // namespace

hipblasStatus_t hipblasLtCreate(hipblasLtHandle_t* handle) {
    int count;
    if (hipGetDeviceCount(&count)) std::exit(1);  // as the real one does
    *handle = new char;
    return OK;
}

hipblasStatus_t hipblasLtGetVersion(hipblasLtHandle_t handle, int* version) {
    if (!handle) return HIPBLAS_STATUS_NOT_INITIALIZED;
    *version = std::atoi(setting("STANDIN_HIPBLASLT_VERSION", "100202"));
    return OK;
}

hipblasStatus_t hipblasLtMatmulDescCreate(hipblasLtMatmulDesc_t*, hipblasComputeType_t, hipDataType) { return OK; }

hipblasStatus_t hipblasLtMatmulDescSetAttribute(hipblasLtMatmulDesc_t, hipblasLtMatmulDescAttributes_t, const void*,
                                                size_t) {
    return OK;
}

hipblasStatus_t hipblasLtMatrixLayoutCreate(hipblasLtMatrixLayout_t* layout, hipDataType type, uint64_t rows,
                                            uint64_t columns, int64_t leading) {
    *layout = new hipblasLtMatrixLayoutOpaque_t{{uint64_t(type), rows, columns, uint64_t(leading)}};
    return columns && leading >= int64_t(rows) ? OK : INVALID;
}

hipblasStatus_t hipblasLtMatmulPreferenceCreate(hipblasLtMatmulPreference_t*) { return OK; }

hipblasStatus_t hipblasLtMatmulPreferenceSetAttribute(hipblasLtMatmulPreference_t,
                                                      hipblasLtMatmulPreferenceAttributes_t, const void*, size_t) {
    return OK;
}

hipblasStatus_t hipblasLtMatmulAlgoGetHeuristic(hipblasLtHandle_t handle, hipblasLtMatmulDesc_t desc,
                                                hipblasLtMatrixLayout_t a, hipblasLtMatrixLayout_t b,
                                                hipblasLtMatrixLayout_t c, hipblasLtMatrixLayout_t d,
                                                hipblasLtMatmulPreference_t preference, int wanted,
                                                hipblasLtMatmulHeuristicResult_t results[], int* count) {
    *count = 0;
    for (const Kernel& kernel : kernels())
        if (*count < wanted && kernel.kind != "unlisted") results[(*count)++] = result_of(kernel);
    return OK;
}

hipblasStatus_t hipblasLtMatmul(hipblasLtHandle_t handle, hipblasLtMatmulDesc_t desc, const void* alpha, const void* a,
                                hipblasLtMatrixLayout_t a_layout, const void* b, hipblasLtMatrixLayout_t b_layout,
                                const void* beta, const void* c, hipblasLtMatrixLayout_t c_layout, void* d,
                                hipblasLtMatrixLayout_t d_layout, const hipblasLtMatmulAlgo_t* algo, void* workspace,
                                size_t workspace_size, hipStream_t) {
    const int64_t n = d_layout->data[ROWS], t = d_layout->data[COLUMNS], ldc = d_layout->data[LEADING];
    const Kernel* kernel = kernel_of(*algo);
    if (!kernel || !accepts(*kernel, t)) return HIPBLAS_STATUS_NOT_SUPPORTED;
    if (workspace_of(*kernel) > workspace_size) std::abort();  // as before ROCm 7.1
    const Type input = a_layout->data[TYPE] == HIP_R_16F ? Type::f16 : Type::bf16;
    launch(*kernel, {input, Type::f32, n, int64_t(a_layout->data[ROWS]), t, ldc, a, b, d});
    return OK;
}

#ifdef EXTENSIONS
hipblasStatus_t hipblaslt_ext::getAlgosFromIndex(hipblasLtHandle_t, std::vector<int>& ids,
                                                 std::vector<hipblasLtMatmulHeuristicResult_t>& results) {
    for (int id : ids)
        if (const Kernel* kernel = find(id)) results.push_back(result_of(*kernel));
    return OK;
}

hipblasStatus_t hipblaslt_ext::matmulIsAlgoSupported(hipblasLtHandle_t, hipblasLtMatmulDesc_t desc, const void*,
                                                     hipblasLtMatrixLayout_t a, hipblasLtMatrixLayout_t b, const void*,
                                                     hipblasLtMatrixLayout_t c, hipblasLtMatrixLayout_t d,
                                                     hipblasLtMatmulAlgo_t& algo, size_t& workspace) {
    const Kernel* kernel = kernel_of(algo);
    if (!kernel || !accepts(*kernel, d->data[COLUMNS])) return INVALID;
    workspace = workspace_of(*kernel);
    return OK;
}

std::string hipblaslt_ext::getKernelNameFromAlgo(hipblasLtHandle_t, hipblasLtMatmulAlgo_t& algo) {
    const Kernel* kernel = kernel_of(algo);
    return kernel ? "Standin_" + kernel->kind + "_" + std::to_string(kernel->id) + kernel->tile : "";
}
#endif
