// rocBLAS.
#define ROCBLAS_BETA_FEATURES_API
#define ROCBLAS_NO_DEPRECATED_WARNINGS
#include <rocblas/rocblas.h>

#include <cstring>

#include "standin.h"

#undef rocblas_gemm_ex
#undef rocblas_gemm_ex_get_solutions

using namespace standin;

struct _rocblas_handle {
    bool primed;  // the real library was seen to refuse a valid index before its first default product
};

static const char* version() { return setting("STANDIN_ROCBLAS_VERSION", "5.2.0.dabb6df2b9"); }

rocblas_status rocblas_get_version_string_size(size_t* size) {
    *size = std::strlen(version()) + 1;
    return rocblas_status_success;
}

rocblas_status rocblas_get_version_string(char* text, size_t size) {
    if (size <= std::strlen(version())) return rocblas_status_invalid_size;
    std::strcpy(text, version());
    return rocblas_status_success;
}

rocblas_status rocblas_create_handle(rocblas_handle* handle) {
    *handle = new _rocblas_handle{};
    return rocblas_status_success;
}

#define GEMM_PARAMETERS                                                                                      \
    rocblas_handle handle, rocblas_operation op_a, rocblas_operation op_b, rocblas_int m, rocblas_int n,     \
        rocblas_int k, const void *alpha, const void *a, rocblas_datatype a_type, rocblas_int lda,           \
        const void *b, rocblas_datatype b_type, rocblas_int ldb, const void *beta, const void *c,            \
        rocblas_datatype c_type, rocblas_int ldc, void *d, rocblas_datatype d_type, rocblas_int ldd,         \
        rocblas_datatype compute_type, rocblas_gemm_algo algo

rocblas_status rocblas_gemm_ex(GEMM_PARAMETERS, int32_t index, uint32_t flags) {
    const bool chosen = algo == rocblas_gemm_algo_solution_index && index;
    if (chosen && !handle->primed) return rocblas_status_internal_error;
    const Kernel* kernel = chosen ? find(index) : &default_kernel();
    if (!kernel || !accepts(*kernel, n) || kernel->kind == "greedy") return rocblas_status_invalid_value;
    handle->primed = true;
    launch(*kernel, {a_type == rocblas_datatype_f16_r ? Type::f16 : Type::bf16,
                     d_type == rocblas_datatype_f16_r ? Type::f16 : Type::f32, m, k, n, ldd, a, b, d});
    return rocblas_status_success;
}

rocblas_status rocblas_gemm_ex_get_solutions(GEMM_PARAMETERS, uint32_t flags, rocblas_int* list, rocblas_int* size) {
    std::vector<int> ids;
    for (const Kernel& kernel : kernels())
        if (kernel.kind != "unlisted") ids.push_back(kernel.id);
    if (!list) *size = ids.size();
    for (int i = 0; list && i < *size; i++) list[i] = size_t(i) < ids.size() ? ids[i] : 0;
    return rocblas_status_success;
}
