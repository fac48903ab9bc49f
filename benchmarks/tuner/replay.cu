// Replays the products of a prompt chunk on a stream, each with weights of its own.
//
// stdin holds requests: `MODE PRODUCTS PASSES`, then so many products, then for each pass an id for each product,
// with -1 for the default kernel. Each pass prints its milliseconds. MODE is one of:
//   plain    each product reads its weights from memory
//   staged   f16 weights are first copied to one scratch buffer, as if they were dequantised there
#include <map>
#include <memory>
#include <set>
#include <tuple>

#include "product.h"

constexpr size_t SCRATCH = 64 << 20;
constexpr int HEAD_START = 100;  // launches that the host may queue before the card begins

struct Posed {
    Product product;
    std::map<int, Result> algos;

    Posed(const Case& shape, Session& session) : product(shape, session) {
        for (const Result& algo : product.candidates(WHOLE_LIST)) algos[algo.solution] = algo;
    }
};

struct Step {
    Posed* posed;
    void* weights;
};

struct Chunk {
    Session& session;
    const std::string mode;
    std::map<std::tuple<std::string, int, int, int>, std::unique_ptr<Posed>> shapes;
    std::vector<Step> steps;
    void* scratch;

    Chunk(Session& session, const std::string& mode, int count) : session(session), mode(mode) {
        MUST(cudaMalloc(&scratch, SCRATCH));
        std::map<std::pair<bool, int>, void*> inputs;  // products of one type and K read the same activations
        for (Case shape; count-- && shape.read();) {
            auto& posed = shapes[{shape.dtype, shape.n, shape.k, shape.ldy}];
            if (!posed) posed = std::make_unique<Posed>(shape, session);
            Product& product = posed->product;
            product.input = inputs.try_emplace({product.bf16, shape.k}, product.b).first->second;
            steps.push_back({posed.get(), random_values(size_t(shape.n) * shape.k, product.bf16, 3 + steps.size())});
        }
    }

    ~Chunk() {
        cudaFree(scratch);
        for (Step& step : steps) cudaFree(step.weights);
    }

    void launch(const Step& step, int solution) {
        Product& product = step.posed->product;
        product.weights = step.weights;
        if (mode == "staged" && !product.bf16) {
            const size_t size = 2 * size_t(product.n) * product.k;
            MUST(cudaMemcpyAsync(scratch, step.weights, size, cudaMemcpyDeviceToDevice, session.stream));
            product.weights = scratch;
        }
        product.launch(solution < 0 ? nullptr : &step.posed->algos.at(solution), 1);
    }

    float run(const std::vector<int>& solutions) {
        session.delay(HEAD_START);
        return session.time([&] {
            for (size_t at = 0; at < steps.size(); at++) launch(steps[at], solutions[at]);
        });
    }
};

int main() {
    Session session;
    std::string mode;
    for (int products, count; std::cin >> mode >> products >> count;) {
        Chunk chunk(session, mode, products);
        std::vector<std::vector<int>> passes(count, std::vector<int>(products));
        std::set<std::pair<Posed*, int>> loaded;
        for (auto& solutions : passes)
            for (int at = 0; at < products && std::cin >> solutions[at]; at++)
                if (loaded.insert({chunk.steps[at].posed, solutions[at]}).second)
                    chunk.launch(chunk.steps[at], solutions[at]);
        for (float warming_ms = 0; warming_ms < 500;) warming_ms += chunk.run(passes[0]);
        for (const auto& solutions : passes) std::printf("%g\n", chunk.run(solutions));
    }
}
