// The method of the engine's tuner: each of up to 16 candidates gets 2 warm-ups, 3 timed runs, and a full
// comparison with the default's output on the host. Prints each case's pick, or -1.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "product.h"

static float run(Product& product, const Result* algo, std::vector<float>& output) {
    MUST(hipMemsetD32(product.d, POISON, product.elements));
    product.launch(algo, 2);
    const float ms = product.session.time([&] { product.launch(algo, 3); }) / 3;
    output.resize(std::max(output.size(), product.elements));
    MUST(cudaMemcpy(output.data(), product.d, 4 * product.elements, cudaMemcpyDeviceToHost));
    return ms;
}

static bool passes(const Case& shape, const float* output, const float* reference) {
    double error_squares = 0, reference_squares = 0, largest = 0;
    for (int column = 0; column < shape.t; column++, output += shape.ldy, reference += shape.ldy) {
        for (int row = 0; row < shape.n; row++) {
            const double wanted = reference[row], error = output[row] - wanted;
            error_squares += error * error;
            reference_squares += wanted * wanted;
            largest = std::max(largest, std::fabs(error));
        }
        for (int row = shape.n; row < shape.ldy; row++)
            if (std::memcmp(output + row, &POISON, 4)) return false;
    }
    return std::sqrt(error_squares / reference_squares) <= 1e-4 && largest <= 1e-2;  // false for a NaN
}

int main() {
    Session session;
    std::vector<float> reference, output;
    for (Case shape; shape.read();) {
        Product product(shape, session);
        run(product, nullptr, reference);
        float best_ms = INFINITY;
        int best = -1;
        for (const Result& algo : product.candidates(16)) {
            const float ms = run(product, &algo, output);
            if (passes(shape, output.data(), reference.data()) && ms < best_ms) best_ms = ms, best = algo.solution;
        }
        std::printf("%d\n", best);
    }
}
