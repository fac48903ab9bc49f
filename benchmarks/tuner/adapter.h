// The HIP, hipBLASLt and rocBLAS entry points that the tuner uses, offered over CUDA and cuBLAS.
// For benchmarks only. Types, operations and kinds of copy have AMD's numbers; handles are NVIDIA's.
#pragma once
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <string>

constexpr size_t WORKSPACE = 32 << 20;
constexpr int WHOLE_LIST = 4096;
enum { PLAIN = 111, TRANSPOSED = 112, ROCBLAS_F16 = 150, ROCBLAS_F32 = 151, ROCBLAS_BF16 = 168 };

// hipblasLtMatmulHeuristicResult_t, whose first 24 bytes are the algo.
struct Result {
    int32_t solution;  // a hash of cuBLASLt's configuration, so it is the same in every case and process
    int32_t slot;      // where the adapter keeps cuBLASLt's own algo
    char unused[16];
    size_t workspace;
    int32_t state;
    char reserved[20];
};
static_assert(sizeof(Result) == 56);

// An entry of the file that `catalogue` writes. Where CATALOGUE names one, the adapter lists its kernels too.
struct Listed {
    cudaDataType input, output;
    cublasLtMatmulAlgo_t algo;
};

using Layout = cublasLtMatrixLayout_t;

#define GEMM_PARAMETERS                                                                                     \
    cublasHandle_t handle, int op_a, int op_b, int m, int n, int k, const void *alpha, const void *a,       \
        int a_type, int lda, const void *b, int b_type, int ldb, const void *beta, const void *c,           \
        int c_type, int ldc, void *d, int d_type, int ldd, int compute_type, int algo

struct _hipblasLtMatmulAlgo_t : Result {};

namespace hipblaslt_ext {
std::string getKernelNameFromAlgo(void* handle, _hipblasLtMatmulAlgo_t& algo);
}

// What the baseline and the judge share with the tuner.
extern "C" {
int hipMemsetD32(void* to, int word, size_t count);
int hipblasLtCreate(cublasLtHandle_t* handle);
int hipblasLtMatmulDescCreate(cublasLtMatmulDesc_t* desc, int compute, int scale);
int hipblasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t desc, int attribute, const int* operation, size_t size);
int hipblasLtMatrixLayoutCreate(Layout* layout, int type, uint64_t rows, uint64_t columns, int64_t leading);
int hipblasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference);
int hipblasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference, int, const void* value, size_t size);
int hipblasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc, Layout a, Layout b, Layout c,
                                    Layout d, cublasLtMatmulPreference_t preference, int wanted, Result* results,
                                    int* count);
int hipblasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc, const void* alpha, const void* a,
                    Layout a_layout, const void* b, Layout b_layout, const void* beta, const void* c, Layout c_layout,
                    void* d, Layout d_layout, const Result* algo, void* workspace, size_t size, cudaStream_t stream);
int rocblas_create_handle(cublasHandle_t* handle);
int rocblas_gemm_ex(GEMM_PARAMETERS, int32_t solution, uint32_t flags);
}
