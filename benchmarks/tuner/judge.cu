// Times every candidate of a case by itself, in shuffled rounds on a stream. Each is timed cold, with other weights
// for every launch, and warm, with the same ones. It shares no timing code with the tuner.
// Each case on stdin is followed by a count and so many ids, which go to the final whatever their time.
// Prints a line of JSON for each case, with the default kernel under -1.
#include <algorithm>
#include <random>
#include <set>

#include "product.h"

constexpr float HEAT_MS = 0.1, FINAL_MS = 0.4;  // of one sample
constexpr int HEATS = 3, FINALISTS = 8, FINAL_ROUNDS = 15;
constexpr size_t ALL_WEIGHTS = size_t(1) << 30;  // bytes that cold launches go through
enum Cache { COLD, WARM };

struct Entry {
    const Result* algo;  // null for the default kernel
    float rough_ms[2];   // by `Cache`
    std::vector<float> final_ms[2];
    bool fit;  // of a finalist: it is correct, and takes one token less too

    int solution() const { return algo ? algo->solution : -1; }
};
using Entries = std::vector<Entry*>;

static float median(std::vector<float> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

static void* cold_weights(const Product& product) {
    static void* const all[] = {random_values(ALL_WEIGHTS / 2, false, 3), random_values(ALL_WEIGHTS / 2, true, 3)};
    static size_t next;
    const size_t size = (2 * size_t(product.n) * product.k + 4095) / 4096 * 4096;
    if (next + size > ALL_WEIGHTS) next = 0;
    next += size;
    return static_cast<char*>(all[product.bf16]) + next - size;
}

static float sample(Product& product, const Result* algo, Cache cache, int launches) {
    product.session.delay(launches);
    if (cache == WARM) product.launch(algo, 1);
    const float ms = product.session.time([&] {
        for (int launch = 0; launch < launches; launch++) {
            if (cache == COLD) product.weights = cold_weights(product);
            product.launch(algo, 1);
        }
    });
    product.weights = product.a;
    return ms / launches;
}

static __global__ void compare(const float* found, const float* wanted, size_t count, int* differs) {
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
        const bool same_bits = __float_as_int(found[at]) == __float_as_int(wanted[at]);  // as in the padding
        if (!same_bits && !(fabsf(found[at] - wanted[at]) <= 1e-2f)) *differs = 1;
    }
}

static bool is_fit(const Result* algo, Product& product, Product& reference, Product& shorter) {
    static int* differs;
    if (!differs) MUST(cudaMallocHost(&differs, sizeof *differs));
    *differs = 0;
    MUST(hipMemsetD32(product.d, POISON, product.elements));
    product.launch(algo, 1);
    compare<<<1024, 256>>>(static_cast<float*>(product.d), static_cast<float*>(reference.d), product.elements, differs);
    MUST(cudaDeviceSynchronize());
    return !*differs && !shorter.try_launch(algo);
}

// A first time for each candidate that the library launches. A short product loads the kernel, and is not timed.
static std::vector<Entry> try_all(Product& product, const std::vector<Result>& candidates) {
    Case few_tokens = product;
    few_tokens.t = std::min(product.t, 256);
    Product loader(few_tokens, product.session);
    std::vector<Entry> entries{{nullptr}};
    product.launch(nullptr, 1);
    entries[0].rough_ms[COLD] = entries[0].rough_ms[WARM] = sample(product, nullptr, COLD, 2);
    for (const Result& algo : candidates) {
        if (loader.try_launch(&algo) && product.try_launch(&algo)) continue;
        int refused;
        product.weights = cold_weights(product);
        product.session.delay(1);
        const float ms = product.session.time([&] { refused = product.try_launch(&algo); });
        if (!refused) entries.push_back({&algo, {ms, ms}});
    }
    product.weights = product.a;
    return entries;
}

// Each entry's times, one for each round.
static std::vector<std::vector<float>> time_rounds(Product& product, const Entries& entries, Cache cache, int rounds,
                                                   float sample_ms) {
    static std::mt19937 random;
    std::vector<std::vector<float>> times(entries.size());
    std::vector<size_t> order;
    float least_ms = INFINITY;
    for (Entry* entry : entries) {
        least_ms = std::min(least_ms, entry->rough_ms[COLD]);
        order.push_back(order.size());
    }
    const int launches = std::clamp(int(sample_ms / least_ms), 1, 24);
    while (rounds--) {
        std::shuffle(order.begin(), order.end(), random);
        for (size_t at : order) times[at].push_back(sample(product, entries[at]->algo, cache, launches));
    }
    return times;
}

// All that are anywhere near the best get better times.
static void run_heats(Product& product, std::vector<Entry>& entries) {
    float best_ms = INFINITY;
    for (Entry& entry : entries) best_ms = std::min(best_ms, entry.rough_ms[COLD]);
    Entries near;
    for (Entry& entry : entries)
        if (entry.rough_ms[COLD] < 1.35 * best_ms + 0.003) near.push_back(&entry);
    for (Cache cache : {WARM, COLD}) {
        const auto times = time_rounds(product, near, cache, HEATS, HEAT_MS);
        for (size_t at = 0; at < near.size(); at++) near[at]->rough_ms[cache] = median(times[at]);
    }
}

// The best fit ones, cold and warm, and those that are named.
static void run_final(Product& product, std::vector<Entry>& entries, const std::set<int>& named) {
    Case odd = product;
    odd.t--;
    Product reference(product, product.session), shorter(odd, product.session);
    MUST(hipMemsetD32(reference.d, POISON, reference.elements));
    reference.launch(nullptr, 1);
    Entries ranked;
    for (Entry& entry : entries) ranked.push_back(&entry);
    std::set<Entry*> chosen;
    for (Cache cache : {COLD, WARM}) {
        std::sort(ranked.begin(), ranked.end(), [&](auto* a, auto* b) { return a->rough_ms[cache] < b->rough_ms[cache]; });
        int places = FINALISTS;
        for (Entry* entry : ranked) {
            const bool is_named = named.count(entry->solution());
            if (places <= 0 && !is_named) continue;
            entry->fit = is_fit(entry->algo, product, reference, shorter);
            if (entry->fit || is_named) chosen.insert(entry);
            places -= entry->fit;
        }
    }
    const Entries finalists(chosen.begin(), chosen.end());
    for (Cache cache : {COLD, WARM}) {
        const auto times = time_rounds(product, finalists, cache, FINAL_ROUNDS, FINAL_MS);
        for (size_t at = 0; at < finalists.size(); at++) finalists[at]->final_ms[cache] = times[at];
    }
}

static void print_list(const std::vector<float>& values) {
    std::printf("[");
    for (size_t at = 0; at < values.size(); at++) std::printf("%s%g", at ? ", " : "", values[at]);
    std::printf("]");
}

static void print(const Entry& entry) {
    std::string name = "default";
    if (entry.algo) {
        _hipblasLtMatmulAlgo_t algo{*entry.algo};
        name = hipblaslt_ext::getKernelNameFromAlgo(nullptr, algo);
    }
    std::printf(R"({"solution": %d, "name": "%s", "fit": %s, "rough": [%g, %g], "cold": )", entry.solution(),
                name.c_str(), entry.fit ? "true" : "false", entry.rough_ms[COLD], entry.rough_ms[WARM]);
    print_list(entry.final_ms[COLD]);
    std::printf(R"(, "warm": )");
    print_list(entry.final_ms[WARM]);
    std::printf("}");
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
}
