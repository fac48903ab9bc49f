// One case on the card, for the baseline, the judge and the replay. They read cases from stdin, as `dtype N K ldy T`.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "adapter.h"

#define MUST(call) \
    if (int status = (call)) std::fprintf(stderr, "%s: status %d\n", #call, status), std::exit(1)

constexpr int POISON = 0x7fd57fd5;  // not a number

struct Case {
    std::string dtype;
    int n, k, ldy, t;

    bool read() { return bool(std::cin >> dtype >> n >> k >> ldy >> t); }
};

static __global__ void spin(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
}

// What lasts for the whole process.
struct Session {
    cublasLtHandle_t lt;
    cublasHandle_t blas;
    cublasLtMatmulDesc_t desc;
    cublasLtMatmulPreference_t preference;
    cudaEvent_t start, stop;
    cudaStream_t stream;
    void* workspace;

    Session() {
        const int transposed = TRANSPOSED;
        MUST(cudaStreamCreate(&stream));
        MUST(hipblasLtCreate(&lt));
        MUST(rocblas_create_handle(&blas));
        MUST(cublasSetStream(blas, stream));
        MUST(hipblasLtMatmulDescCreate(&desc, 2, CUDA_R_32F));
        MUST(hipblasLtMatmulDescSetAttribute(desc, 0, &transposed, 4));
        MUST(hipblasLtMatmulPreferenceCreate(&preference));
        MUST(hipblasLtMatmulPreferenceSetAttribute(preference, 1, &WORKSPACE, 8));
        MUST(cudaEventCreate(&start));
        MUST(cudaEventCreate(&stop));
        MUST(cudaMalloc(&workspace, WORKSPACE));
    }

    // Holds the stream up while the host queues so many launches, so that the host's speed is not timed.
    void delay(int launches) { spin<<<1, 1, 0, stream>>>(30'000LL * (launches + 2)); }

    template <class Work>
    float time(Work work) {
        float ms;
        MUST(cudaEventRecord(start, stream));
        work();
        MUST(cudaEventRecord(stop, stream));
        MUST(cudaEventSynchronize(stop));
        MUST(cudaEventElapsedTime(&ms, start, stop));
        return ms;
    }
};

// Inputs are drawn on the card, so that making them costs the baseline next to nothing.
static __global__ void draw(void* to, size_t count, bool bf16, uint64_t seed) {
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
        uint64_t bits = (at + (seed << 40)) * 0x9e3779b97f4a7c15;
        for (int round = 0; round < 2; round++) bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
        const float value = (bits >> 40) / float(1 << 23) - 1;
        if (bf16) static_cast<__nv_bfloat16*>(to)[at] = value;
        else static_cast<__half*>(to)[at] = value;
    }
}

inline void* random_values(size_t count, bool bf16, uint64_t seed) {
    void* buffer;
    MUST(cudaMalloc(&buffer, 2 * count));
    draw<<<1024, 256>>>(buffer, count, bf16, seed);
    return buffer;
}

struct Product : Case {
    Session& session;
    const size_t elements = size_t(ldy) * t;
    const bool bf16 = dtype == "bf16";
    void *a = random_values(size_t(n) * k, bf16, 1), *b = random_values(size_t(t) * k, bf16, 2), *d;
    // What a launch reads and writes. They start as the product's own buffers.
    void *weights = a, *input = b, *output;
    Layout a_layout, b_layout, d_layout;

    Product(const Case& shape, Session& session) : Case(shape), session(session) {
        MUST(cudaMalloc(&d, 4 * elements));
        output = d;
        MUST(hipblasLtMatrixLayoutCreate(&a_layout, bf16 ? CUDA_R_16BF : CUDA_R_16F, k, n, k));
        MUST(hipblasLtMatrixLayoutCreate(&b_layout, bf16 ? CUDA_R_16BF : CUDA_R_16F, k, t, k));
        MUST(hipblasLtMatrixLayoutCreate(&d_layout, CUDA_R_32F, n, t, ldy));
    }

    ~Product() {
        for (void* buffer : {a, b, d}) cudaFree(buffer);
    }

    std::vector<Result> candidates(int wanted) {
        std::vector<Result> results(wanted);
        MUST(hipblasLtMatmulAlgoGetHeuristic(session.lt, session.desc, a_layout, b_layout, d_layout, d_layout,
                                             session.preference, wanted, results.data(), &wanted));
        results.resize(wanted);
        return results;
    }

    // Queue a candidate, or the default kernel for none.
    void launch(const Result* algo, int times) {
        while (times--) MUST(try_launch(algo));
    }

    int try_launch(const Result* algo) {
        const float one = 1, zero = 0;
        const int type = bf16 ? ROCBLAS_BF16 : ROCBLAS_F16;
        if (!algo)
            return rocblas_gemm_ex(session.blas, TRANSPOSED, PLAIN, n, t, k, &one, weights, type, k, input, type, k, &zero,
                                   output, ROCBLAS_F32, ldy, output, ROCBLAS_F32, ldy, ROCBLAS_F32, 0, 0, 0);
        return hipblasLtMatmul(session.lt, session.desc, &one, weights, a_layout, input, b_layout, &zero, output, d_layout,
                               output, d_layout, algo, session.workspace, WORKSPACE, session.stream);
    }
};
