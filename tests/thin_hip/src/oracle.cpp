// Asks the real libraries about table rows, in the way that the engine does. It shares no code with the package.
//
//     oracle judge    reads rows,  `dtype N K ldy T id`, and answers each with a verdict and any kernel name
//     oracle list     reads cases, `dtype N K ldy T`,    and answers each with the library's ids, in its order
//     oracle version  reads `hipblaslt` or `rocblas`,    and answers with that library's version
//
// Answers start with `answer`, since the libraries print too. Run it with THIN_COMPUTE=0.
#define ROCBLAS_BETA_FEATURES_API
#include <hipblaslt/hipblaslt.h>
#include <rocblas/rocblas.h>

#include <hipblaslt/hipblaslt-ext.hpp>
#include <iostream>

constexpr uint64_t WORKSPACE = 32 << 20;  // the engine's
constexpr int LONGEST_LIST = 4096;
const float one = 1, zero = 0;
void* const nowhere = reinterpret_cast<void*>(1 << 20);  // stands for each buffer

struct Case {
    std::string dtype;
    int n, k, ldy, t;
};

class Rocblas {
  public:
    explicit Rocblas(const Case& shape) : shape(shape) {
        if (!handle) rocblas_create_handle(&handle);
        call(rocblas_gemm_ex, rocblas_gemm_algo_standard, 0, 0);  // before this, a valid id can be refused
    }

    std::string judge(int id) {
        // The engine gives up at the third refusal. A kernel that splits K is refused until the workspace has grown.
        for (int attempt = 0; attempt < 3; attempt++)
            if (!call(rocblas_gemm_ex, BY_ID, id, 0)) return "accepted";
        return "refused";
    }

    std::vector<int> list() {
        int count = 0;
        call(rocblas_gemm_ex_get_solutions, BY_ID, 0, nullptr, &count);
        std::vector<int> ids(count);
        call(rocblas_gemm_ex_get_solutions, BY_ID, 0, ids.data(), &count);
        return ids;
    }

  private:
    static constexpr auto BY_ID = rocblas_gemm_algo_solution_index;
    static inline rocblas_handle handle;
    const Case shape;

    template <class Function, class... Rest>
    rocblas_status call(Function function, Rest... rest) {
        const auto f16 = rocblas_datatype_f16_r;
        const int ldc = 2 * shape.ldy;  // the engine writes FP16 into the rows of an FP32 buffer
        return function(handle, rocblas_operation_transpose, rocblas_operation_none, shape.n, shape.t, shape.k, &one,
                        nowhere, f16, shape.k, nowhere, f16, shape.k, &zero, nowhere, f16, ldc, nowhere, f16, ldc,
                        rocblas_datatype_f32_r, rest...);
    }
};

class HipblasLt {
  public:
    explicit HipblasLt(const Case& shape) {
        const hipDataType input = shape.dtype == "f16" ? HIP_R_16F : HIP_R_16BF;
        const hipblasOperation_t transposed = HIPBLAS_OP_T, plain = HIPBLAS_OP_N;
        if (!handle) hipblasLtCreate(&handle);
        hipblasLtMatmulDescCreate(&product, HIPBLAS_COMPUTE_32F, HIP_R_32F);
        hipblasLtMatmulDescSetAttribute(product, HIPBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed);
        hipblasLtMatmulDescSetAttribute(product, HIPBLASLT_MATMUL_DESC_TRANSB, &plain, sizeof plain);
        hipblasLtMatrixLayoutCreate(&a, input, shape.k, shape.n, shape.k);
        hipblasLtMatrixLayoutCreate(&b, input, shape.k, shape.t, shape.k);
        hipblasLtMatrixLayoutCreate(&d, HIP_R_32F, shape.n, shape.t, shape.ldy);
    }

    std::string judge(int id) {
        std::vector<int> wanted{id};
        std::vector<hipblasLtMatmulHeuristicResult_t> found;
        if (hipblaslt_ext::getAlgosFromIndex(handle, wanted, found) || found.empty()) return "unknown";
        hipblasLtMatmulAlgo_t& algo = found[0].algo;
        size_t needed = 0;
        if (hipblaslt_ext::matmulIsAlgoSupported(handle, product, &one, a, b, &zero, d, d, algo, needed))
            return "unsupported";
        if (needed > WORKSPACE) return "workspace";
        if (hipblasLtMatmul(handle, product, &one, nowhere, a, nowhere, b, &zero, nowhere, d, nowhere, d, &algo,
                            nowhere, WORKSPACE, nullptr))
            return "refused";
        return "accepted " + hipblaslt_ext::getKernelNameFromAlgo(handle, algo);
    }

    std::vector<int> list() {
        hipblasLtMatmulPreference_t preference;
        hipblasLtMatmulPreferenceCreate(&preference);
        hipblasLtMatmulPreferenceSetAttribute(preference, HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &WORKSPACE, 8);
        std::vector<hipblasLtMatmulHeuristicResult_t> found(LONGEST_LIST);
        int count = 0;
        hipblasLtMatmulAlgoGetHeuristic(handle, product, a, b, d, d, preference, LONGEST_LIST, found.data(), &count);
        std::vector<int> ids;
        for (int at = 0; at < count; at++) ids.push_back(hipblaslt_ext::getIndexFromAlgo(found[at].algo));
        return ids;
    }

  private:
    static inline hipblasLtHandle_t handle;
    hipblasLtMatmulDesc_t product;
    hipblasLtMatrixLayout_t a, b, d;
};

template <class Library>
std::string answer(const std::string& question, Library library) {
    if (question == "judge") {
        int id;
        std::cin >> id;
        return library.judge(id);
    }
    std::string ids;
    for (int id : library.list()) ids += std::to_string(id) + " ";
    return ids;
}

std::string version(const std::string& library) {
    if (library == "rocblas") {
        char text[256];
        rocblas_get_version_string(text, sizeof text);
        return text;
    }
    hipblasLtHandle_t handle;
    int number = 0;
    hipblasLtCreate(&handle);
    hipblasLtGetVersion(handle, &number);
    return std::to_string(number);
}

int main(int, char** arguments) {
    const std::string question = arguments[1];
    if (question == "version") {
        for (std::string library; std::cin >> library;) std::cout << "\nanswer " << version(library) << std::endl;
        return 0;
    }
    for (Case shape; std::cin >> shape.dtype >> shape.n >> shape.k >> shape.ldy >> shape.t;) {
        const bool rocblas = shape.dtype == "f16o";
        const std::string said = rocblas ? answer(question, Rocblas(shape)) : answer(question, HipblasLt(shape));
        std::cout << "\nanswer " << said << std::endl;
    }
}
