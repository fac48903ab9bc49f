// usage: catalogue FILE COUNT SEED
// cuBLASLt's heuristic offers 8 kernels at most. This enumerates its configurations, and writes a seeded draw of
// COUNT for each type to FILE. They play the part of hipBLASLt's kernel files.
#include <algorithm>
#include <fstream>
#include <random>

#include "product.h"

using Algo = cublasLtMatmulAlgo_t;
using Algos = std::vector<Algo>;

template <class Value>
static Algos vary(const Algos& algos, cublasLtMatmulAlgoConfigAttributes_t setting, const std::vector<Value>& values) {
    if (values.empty()) return algos;
    Algos varied;
    for (Algo algo : algos)
        for (Value value : values)
            if (!cublasLtMatmulAlgoConfigSetAttribute(&algo, setting, &value, sizeof value)) varied.push_back(algo);
    return varied;
}

static std::vector<uint32_t> capability(const Algo& algo, cublasLtMatmulAlgoCapAttributes_t name) {
    size_t size = 0;
    cublasLtMatmulAlgoCapGetAttribute(&algo, name, nullptr, 0, &size);
    std::vector<uint32_t> values(size / 4);
    if (size) MUST(cublasLtMatmulAlgoCapGetAttribute(&algo, name, values.data(), size, &size));
    return values;
}

struct Enumerator {
    Session& session;
    cudaDataType input, output;

    // Those that take a product small enough for K to be split within the workspace.
    Algos valid(const Algos& algos) {
        constexpr int N = 1024, K = 4096, T = 512;
        cublasLtMatrixLayoutOpaque_t a, b, d;
        MUST(cublasLtMatrixLayoutInit(&a, input, K, N, K));
        MUST(cublasLtMatrixLayoutInit(&b, input, K, T, K));
        MUST(cublasLtMatrixLayoutInit(&d, output, N, T, N));
        Algos kept;
        cublasLtMatmulHeuristicResult_t result;
        for (const Algo& algo : algos)
            if (!cublasLtMatmulAlgoCheck(session.lt, session.desc, &a, &b, &d, &d, &algo, &result)) kept.push_back(algo);
        return kept;
    }

    Algos configurations(int id) {
        Algo plain;
        if (cublasLtMatmulAlgoInit(session.lt, CUBLAS_COMPUTE_32F, CUDA_R_32F, input, input, output, output, id, &plain))
            return {};
        std::vector<uint32_t> options{0};
        while (options.size() <= std::min(capability(plain, CUBLASLT_ALGO_CAP_CUSTOM_OPTION_MAX).at(0), 3u))
            options.push_back(options.size());
        Algos algos = vary({plain}, CUBLASLT_ALGO_CONFIG_TILE_ID, capability(plain, CUBLASLT_ALGO_CAP_TILE_IDS));
        algos = vary(algos, CUBLASLT_ALGO_CONFIG_STAGES_ID, capability(plain, CUBLASLT_ALGO_CAP_STAGES_IDS));
        algos = vary(algos, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, options);
        const std::vector<uint16_t> clusters{CUBLASLT_CLUSTER_SHAPE_1x1x1, CUBLASLT_CLUSTER_SHAPE_2x1x1,
                                             CUBLASLT_CLUSTER_SHAPE_1x2x1, CUBLASLT_CLUSTER_SHAPE_2x2x1};
        const Algos clustered = valid(vary(algos, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, clusters));
        return clustered.empty() ? valid(algos) : clustered;
    }

    // A fifth of them split K.
    Algos draw(size_t count, unsigned seed) {
        int ids[256], found;
        MUST(cublasLtMatmulAlgoGetIds(session.lt, CUBLAS_COMPUTE_32F, CUDA_R_32F, input, input, output, output, 256, ids,
                                      &found));
        Algos whole;
        for (int at = 0; at < found; at++)
            for (const Algo& algo : configurations(ids[at])) whole.push_back(algo);
        const std::vector<uint32_t> summed{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE};
        Algos split = vary(whole, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, std::vector<int32_t>{2, 4, 8});
        split = valid(vary(split, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, summed));
        std::printf("types %d to %d: %zu configurations, and %zu that split K\n", input, output, whole.size(),
                    split.size());
        std::mt19937 random(seed);
        Algos drawn;
        std::sample(split.begin(), split.end(), std::back_inserter(drawn), count / 5, random);
        std::sample(whole.begin(), whole.end(), std::back_inserter(drawn), count - drawn.size(), random);
        std::shuffle(drawn.begin(), drawn.end(), random);
        return drawn;
    }
};

int main(int, char** arguments) {
    Session session;
    std::ofstream file(arguments[1], std::ios::binary);
    for (Enumerator types : {Enumerator{session, CUDA_R_16F, CUDA_R_32F}, Enumerator{session, CUDA_R_16BF, CUDA_R_32F},
                             Enumerator{session, CUDA_R_16F, CUDA_R_16F}}) {
        for (const Algo& algo : types.draw(std::stoi(arguments[2]), std::stoul(arguments[3]))) {
            const Listed entry{types.input, types.output, algo};
            file.write(reinterpret_cast<const char*>(&entry), sizeof entry);
        }
    }
}
