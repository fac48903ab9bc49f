// Times every candidate with care, by another method than either tuner's: CUDA graphs, in shuffled rounds.
// Each case on stdin is followed by a count and so many ids, which go to the final whatever their time.
// Prints a line of JSON for each case, with the default kernel under -1.
#include <sys/resource.h>

#include <algorithm>
#include <random>
#include <set>

#include "product.h"

constexpr float GRAPH_MS = 1;
constexpr int HEATS = 3, FINALISTS = 12, FINAL_ROUNDS = 24;

struct Entry {
    const Result* algo;  // null for the default kernel
    bool fit;            // it is correct, and takes one token less too
    float rough_ms;
    int launches;
    cudaGraphExec_t graph;
    std::vector<float> final_ms;

    int solution() const { return algo ? algo->solution : -1; }
};
using Entries = std::vector<Entry*>;

static float median(std::vector<float> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

static __global__ void compare(const float* found, const float* wanted, size_t count, int* differs) {
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
        const bool same_bits = __float_as_int(found[at]) == __float_as_int(wanted[at]);  // as in the padding
        if (!same_bits && !(fabsf(found[at] - wanted[at]) <= 1e-2f)) *differs = 1;
    }
}

static bool is_correct(Product& product, Product& reference) {
    static int* differs;
    if (!differs) MUST(cudaMallocHost(&differs, sizeof *differs));
    *differs = 0;
    compare<<<1024, 256>>>(static_cast<float*>(product.d), static_cast<float*>(reference.d), product.elements, differs);
    MUST(cudaDeviceSynchronize());
    return !*differs;
}

// One launch that is checked, and one that is timed. Candidates that the library refuses to launch are left out.
static std::vector<Entry> try_all(Product& product, const std::vector<Result>& candidates) {
    Case odd = product;
    odd.t--;
    Product reference(product, product.session), shorter(odd, product.session);
    MUST(hipMemsetD32(reference.d, POISON, reference.elements));
    reference.launch(nullptr, 1);
    std::vector<Entry> entries{{nullptr, true}};
    for (const Result& algo : candidates) {
        MUST(hipMemsetD32(product.d, POISON, product.elements));
        if (product.try_launch(&algo)) continue;
        const bool fit = is_correct(product, reference) && !shorter.try_launch(&algo);
        entries.push_back({&algo, fit, product.session.time([&] { product.launch(&algo, 1); })});
    }
    entries[0].rough_ms = product.session.time([&] { product.launch(nullptr, 2); }) / 2;
    return entries;
}

static void capture(Product& product, Entry& entry, float total_ms) {
    const cudaStream_t stream = product.session.stream;
    entry.launches = std::clamp(int(total_ms / entry.rough_ms), 2, 100);
    cudaGraph_t graph;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    product.launch(entry.algo, entry.launches);
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphInstantiate(&entry.graph, graph));
    MUST(cudaGraphDestroy(graph));
}

// Each entry's times, one for each round.
static std::vector<std::vector<float>> race(Product& product, const Entries& entries, int rounds, float total_ms) {
    static std::mt19937 random;
    Session& session = product.session;
    std::vector<std::vector<float>> times(entries.size());
    std::vector<size_t> order;
    for (Entry* entry : entries) {
        capture(product, *entry, total_ms);
        order.push_back(order.size());
    }
    while (rounds--) {
        std::shuffle(order.begin(), order.end(), random);
        for (size_t at : order) {
            const float ms = session.time([&] { MUST(cudaGraphLaunch(entries[at]->graph, session.stream)); });
            times[at].push_back(ms / entries[at]->launches);
        }
    }
    for (Entry* entry : entries) MUST(cudaGraphExecDestroy(entry->graph));
    return times;
}

static void sort_by_time(std::vector<Entry>& entries) {
    std::sort(entries.begin(), entries.end(), [](auto& one, auto& other) { return one.rough_ms < other.rough_ms; });
}

// All that are anywhere near the best fit one get a better time.
static void run_heats(Product& product, std::vector<Entry>& entries) {
    sort_by_time(entries);
    const float best_ms = std::find_if(entries.begin(), entries.end(), [](auto& each) { return each.fit; })->rough_ms;
    Entries near;
    for (Entry& entry : entries)
        if (entry.rough_ms < 1.5 * best_ms + 0.005) near.push_back(&entry);
    const auto times = race(product, near, HEATS, GRAPH_MS / 4);
    for (size_t at = 0; at < near.size(); at++) near[at]->rough_ms = median(times[at]);
}

static void run_final(Product& product, std::vector<Entry>& entries, const std::set<int>& named) {
    sort_by_time(entries);
    Entries finalists;
    int places = FINALISTS;
    for (Entry& entry : entries)
        if ((entry.fit && places-- > 0) || named.count(entry.solution())) finalists.push_back(&entry);
    const auto times = race(product, finalists, FINAL_ROUNDS, GRAPH_MS);
    for (size_t at = 0; at < finalists.size(); at++) finalists[at]->final_ms = times[at];
}

static void print(const Entry& entry) {
    std::string name = "default";
    if (entry.algo) {
        _hipblasLtMatmulAlgo_t algo{*entry.algo};
        name = hipblaslt_ext::getKernelNameFromAlgo(nullptr, algo);
    }
    std::printf(R"({"solution": %d, "name": "%s", "fit": %s, "rough": %g, "final": [)", entry.solution(), name.c_str(),
                entry.fit ? "true" : "false", entry.rough_ms);
    for (size_t at = 0; at < entry.final_ms.size(); at++) std::printf("%s%g", at ? ", " : "", entry.final_ms[at]);
    std::printf("]}");
}

int main() {
    Session session;
    for (Case shape; shape.read();) {
        std::set<int> named{-1};
        int count, solution;
        for (std::cin >> count; count-- && std::cin >> solution;) named.insert(solution);
        Product product(shape, session);
        const std::vector<Result> candidates = product.candidates(WHOLE_LIST);
        std::vector<Entry> entries = try_all(product, candidates);
        run_heats(product, entries);
        run_final(product, entries, named);
        for (const Entry& entry : entries) {
            std::printf(&entry == &entries[0] ? "[" : ", ");
            print(entry);
        }
        std::puts("]");
    }
    // It has launched every kernel and keeps no output on the host, so this is what the libraries take.
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    std::fprintf(stderr, "the judge had %ld MiB resident\n", usage.ru_maxrss >> 10);
}
