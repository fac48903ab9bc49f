// One library that stands in for all three of AMD's. See adapter.h.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <vector>

#include "adapter.h"

namespace {

std::vector<cublasLtMatmulAlgo_t> algos;
std::map<int32_t, Result> by_solution;  // as last listed

cublasOperation_t operation(int op) { return op == TRANSPOSED ? CUBLAS_OP_T : CUBLAS_OP_N; }

cudaDataType type(int rocblas) {
    return rocblas == ROCBLAS_F16 ? CUDA_R_16F : rocblas == ROCBLAS_BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

uint32_t setting(const cublasLtMatmulAlgo_t& algo, int attribute) {
    const auto name = cublasLtMatmulAlgoConfigAttributes_t(attribute);
    uint32_t value = 0;
    size_t size = 0;
    cublasLtMatmulAlgoConfigGetAttribute(&algo, name, nullptr, 0, &size);
    cublasLtMatmulAlgoConfigGetAttribute(&algo, name, &value, size, nullptr);
    return value;
}

int32_t identify(const cublasLtMatmulAlgo_t& algo) {
    uint32_t hash = 2166136261;
    for (int attribute = CUBLASLT_ALGO_CONFIG_ID; attribute <= CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID; attribute++)
        hash = (hash ^ setting(algo, attribute)) * 16777619;
    return hash >> 1;
}

std::vector<Listed> read_catalogue() {
    std::vector<Listed> catalogue;
    if (const char* path = std::getenv("CATALOGUE")) {
        std::ifstream file(path, std::ios::binary);
        for (Listed entry; file.read(reinterpret_cast<char*>(&entry), sizeof entry);) catalogue.push_back(entry);
    }
    return catalogue;
}

cudaDataType type_of(Layout layout) {
    uint32_t type;
    cublasLtMatrixLayoutGetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_TYPE, &type, sizeof type, nullptr);
    return cudaDataType(type);
}

__global__ void fill(int* to, int word, size_t count) {
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) to[at] = word;
}

// A rocBLAS product by solution index, posed for cuBLASLt.
struct Posed {
    cublasLtMatmulDescOpaque_t desc;
    cublasLtMatrixLayoutOpaque_t a, b, d;

    Posed(int m, int n, int k, int input, int output, int ldd) {
        const int transposed = TRANSPOSED;
        cublasLtMatmulDescInit(&desc, CUBLAS_COMPUTE_32F, CUDA_R_32F);
        hipblasLtMatmulDescSetAttribute(&desc, 0, &transposed, 4);
        cublasLtMatrixLayoutInit(&a, type(input), k, m, k);
        cublasLtMatrixLayoutInit(&b, type(input), k, n, k);
        cublasLtMatrixLayoutInit(&d, type(output), m, n, ldd);
    }
};

}  // namespace

// A name has the tile's size after `_MT`, as AMD's names do.
std::string hipblaslt_ext::getKernelNameFromAlgo(void*, _hipblasLtMatmulAlgo_t& result) {
    static const std::map<uint32_t, std::string> tiles{
#include "tiles.inc"
    };
    const cublasLtMatmulAlgo_t& algo = algos.at(result.slot);
    auto number = [&](int attribute) { return std::to_string(setting(algo, attribute)); };
    const auto tile = tiles.find(setting(algo, CUBLASLT_ALGO_CONFIG_TILE_ID));
    return "algo" + number(CUBLASLT_ALGO_CONFIG_ID) + (tile == tiles.end() ? "" : "_MT" + tile->second) + "_cluster" +
           number(CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID) + "_stages" + number(CUBLASLT_ALGO_CONFIG_STAGES_ID) +
           "_split" + number(CUBLASLT_ALGO_CONFIG_SPLITK_NUM) + "_option" + number(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION);
}

extern "C" {

int hipGetDeviceCount(int* count) { return cudaGetDeviceCount(count); }
const char* hipGetErrorString(cudaError_t error) { return cudaGetErrorString(error); }
int hipGetLastError() { return cudaGetLastError(); }
int hipDeviceSynchronize() { return cudaDeviceSynchronize(); }
int hipMemGetInfo(size_t* free, size_t* total) { return cudaMemGetInfo(free, total); }
int hipMalloc(void** pointer, size_t size) { return cudaMalloc(pointer, size); }
int hipFree(void* pointer) { return cudaFree(pointer); }
int hipHostMalloc(void** pointer, size_t size, unsigned) { return cudaMallocHost(pointer, size); }
int hipMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) { return cudaMemcpy(to, from, size, kind); }
int hipEventCreate(cudaEvent_t* event) { return cudaEventCreate(event); }
int hipEventRecord(cudaEvent_t event, cudaStream_t stream) { return cudaEventRecord(event, stream); }
int hipEventQuery(cudaEvent_t event) { return cudaEventQuery(event); }
int hipEventSynchronize(cudaEvent_t event) { return cudaEventSynchronize(event); }
int hipEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t stop) { return cudaEventElapsedTime(ms, start, stop); }

int hipMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
    return cudaMemcpyAsync(to, from, size, kind, stream);
}

int hipMemsetD32(void* to, int word, size_t count) {
    fill<<<1024, 256>>>(static_cast<int*>(to), word, count);
    return cudaGetLastError();
}

int hipGetDevicePropertiesR0600(char* properties, int) {
    std::strcpy(properties + 1160, "cuda");
    return 0;
}

int hipblasLtCreate(cublasLtHandle_t* handle) { return cublasLtCreate(handle); }

int hipblasLtGetVersion(void*, int* version) {
    *version = cublasLtGetVersion();
    return 0;
}

int hipblasLtMatmulDescCreate(cublasLtMatmulDesc_t* desc, int, int scale) {
    return cublasLtMatmulDescCreate(desc, CUBLAS_COMPUTE_32F, cudaDataType(scale));
}

int hipblasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t desc, int attribute, const int* op, size_t size) {
    const cublasOperation_t value = operation(*op);
    const auto name = attribute ? CUBLASLT_MATMUL_DESC_TRANSB : CUBLASLT_MATMUL_DESC_TRANSA;
    return cublasLtMatmulDescSetAttribute(desc, name, &value, size);
}

int hipblasLtMatrixLayoutCreate(Layout* layout, int type, uint64_t rows, uint64_t columns, int64_t leading) {
    return cublasLtMatrixLayoutCreate(layout, cudaDataType(type), rows, columns, leading);  // the same numbers
}

int hipblasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
    return cublasLtMatmulPreferenceCreate(preference);
}

int hipblasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference, int, const void* value, size_t size) {
    return cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, value, size);
}

int hipblasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc, Layout a, Layout b, Layout c,
                                    Layout d, cublasLtMatmulPreference_t preference, int wanted, Result* results,
                                    int* count) {
    static const std::vector<Listed> catalogue = read_catalogue();
    std::set<int32_t> listed;
    auto list = [&](const cublasLtMatmulAlgo_t& algo, size_t workspace) {
        const int32_t solution = identify(algo);
        if (int(listed.size()) == wanted || workspace > WORKSPACE || !listed.insert(solution).second) return;
        const Result result{solution, int32_t(algos.size()), {}, workspace, 0, {}};
        results[listed.size() - 1] = by_solution[solution] = result;
        algos.push_back(algo);
    };
    cublasLtMatmulHeuristicResult_t ranked[32], checked;
    const int status = cublasLtMatmulAlgoGetHeuristic(handle, desc, a, b, c, d, preference, std::min(wanted, 32), ranked,
                                                      count);
    if (status) return status;
    for (int at = 0; at < *count; at++) list(ranked[at].algo, ranked[at].workspaceSize);
    const cudaDataType input = type_of(a), output = type_of(d);
    for (const Listed& entry : catalogue) {
        if (int(listed.size()) == wanted || entry.input != input || entry.output != output) continue;
        if (!cublasLtMatmulAlgoCheck(handle, desc, a, b, c, d, &entry.algo, &checked))
            list(entry.algo, checked.workspaceSize);
    }
    *count = listed.size();
    return 0;
}

int hipblasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc, const void* alpha, const void* a,
                    Layout a_layout, const void* b, Layout b_layout, const void* beta, const void* c, Layout c_layout,
                    void* d, Layout d_layout, const Result* algo, void* workspace, size_t size, cudaStream_t stream) {
    return cublasLtMatmul(handle, desc, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout,
                          &algos.at(algo->slot), workspace, size, stream);
}

int rocblas_create_handle(cublasHandle_t* handle) { return cublasCreate(handle); }

int rocblas_get_version_string_size(size_t* size) {
    *size = 32;
    return 0;
}

int rocblas_get_version_string(char* text, size_t size) {
    std::snprintf(text, size, "%zu", cublasLtGetVersion());
    return 0;
}

int rocblas_gemm_ex(GEMM_PARAMETERS, int32_t solution, uint32_t) {
    static void* workspace;  // the default's too, so that it is the same kernel in and out of a graph
    if (!workspace && (cudaMalloc(&workspace, WORKSPACE) || cublasSetWorkspace(handle, workspace, WORKSPACE))) return 5;
    if (!algo)
        return cublasGemmEx(handle, operation(op_a), operation(op_b), m, n, k, alpha, a, type(a_type), lda, b,
                            type(b_type), ldb, beta, d, type(d_type), ldd, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    if (!by_solution.count(solution)) return 11;
    Posed p(m, n, k, a_type, d_type, ldd);
    return hipblasLtMatmul(cublasLtHandle_t(handle), &p.desc, alpha, a, &p.a, b, &p.b, beta, c, &p.d, d, &p.d,
                           &by_solution[solution], workspace, WORKSPACE, nullptr);
}

int rocblas_gemm_ex_get_solutions(GEMM_PARAMETERS, uint32_t, int* list, int* count) {
    Posed p(m, n, k, a_type, d_type, ldd);
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulPreferenceInit(&preference);
    hipblasLtMatmulPreferenceSetAttribute(&preference, 1, &WORKSPACE, sizeof WORKSPACE);
    std::vector<Result> results(WHOLE_LIST);
    const int room = list ? *count : 0;
    const int status = hipblasLtMatmulAlgoGetHeuristic(cublasLtHandle_t(handle), &p.desc, &p.a, &p.b, &p.d, &p.d,
                                                       &preference, WHOLE_LIST, results.data(), count);
    for (int i = 0; i < room && i < *count; i++) list[i] = results[i].solution;
    return status;
}
}
