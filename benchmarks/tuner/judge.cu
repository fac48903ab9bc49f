// Times every candidate with care, by another method than either tuner's: CUDA graphs of about 2 ms, in 25
// shuffled rounds. Prints each case's medians as a JSON object, with the default kernel under -1.
#include <algorithm>
#include <random>

#include "product.h"

struct Entry {
    int solution, launches;
    cudaGraphExec_t graph;
    std::vector<float> ms;
};

static Entry capture(Product& product, const Result* algo) {
    Session& session = product.session;
    product.launch(algo, 2);
    const float ms = session.time([&] { product.launch(algo, 2); }) / 2;
    Entry entry{algo ? algo->solution : -1, std::clamp(int(2 / ms), 2, 100)};
    cudaGraph_t graph;
    MUST(cudaStreamBeginCapture(session.stream, cudaStreamCaptureModeRelaxed));
    product.launch(algo, entry.launches);
    MUST(cudaStreamEndCapture(session.stream, &graph));
    MUST(cudaGraphInstantiate(&entry.graph, graph));
    MUST(cudaGraphDestroy(graph));
    return entry;
}

int main() {
    Session session;
    std::mt19937 random;
    for (Case shape; shape.read();) {
        Product product(shape, session);
        std::vector<Entry> entries{capture(product, nullptr)};
        for (const Result& algo : product.candidates(32)) entries.push_back(capture(product, &algo));
        for (int round = 0; round < 25; round++) {
            std::shuffle(entries.begin(), entries.end(), random);
            for (Entry& entry : entries) {
                const float ms = session.time([&] { MUST(cudaGraphLaunch(entry.graph, session.stream)); });
                entry.ms.push_back(ms / entry.launches);
            }
        }
        const char* separator = "{";
        for (Entry& entry : entries) {
            std::sort(entry.ms.begin(), entry.ms.end());
            std::printf("%s\"%d\": %g", separator, entry.solution, entry.ms[entry.ms.size() / 2]);
            separator = ", ";
            MUST(cudaGraphExecDestroy(entry.graph));
        }
        std::puts("}");
    }
}
