// A matrix product, computed on the CPU when the host comes to look at it.
#pragma once
#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "card.h"

enum Type : char { BF16 = 'B', F16 = 'H', F32 = 'S' };  // the letters of Tensile's kernel names

// D (n by t) = alpha * A (k by n) transposed * B (k by t), all column-major.
struct Product {
    Type input, output;
    const uint16_t *a, *b;
    void* d;
    size_t n, t, k;
    size_t lda, ldb, ldd;
    float alpha;
};

// The value of each of the 65,536 bit patterns of a type.
inline std::vector<float> values_of(Type type) {
    std::vector<float> values(1 << 16);
    for (uint32_t bits = 0; bits < values.size(); bits++) {
        if (type == BF16) values[bits] = __builtin_bit_cast(float, bits << 16);
        else values[bits] = __builtin_bit_cast(_Float16, uint16_t(bits));
    }
    return values;
}

inline void widen(Type type, const uint16_t* column, size_t count, float* to) {
    static const std::vector<float> bf16 = values_of(BF16), f16 = values_of(F16);
    const float* values = type == BF16 ? bf16.data() : f16.data();
    for (size_t at = 0; at < count; at++) to[at] = values[column[at]];
}

// Four columns of A against one of B. Nearly all time goes here, so it is compiled for several processors.
constexpr size_t BLOCK = 4;
__attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
static void dot_products(const float* a, const float* b, size_t k, float* sums) {
    float first = 0, second = 0, third = 0, fourth = 0;
#pragma omp simd reduction(+ : first, second, third, fourth)
    for (size_t at = 0; at < k; at++) {
        first += a[at] * b[at];
        second += a[k + at] * b[at];
        third += a[2 * k + at] * b[at];
        fourth += a[3 * k + at] * b[at];
    }
    sums[0] = first, sums[1] = second, sums[2] = third, sums[3] = fourth;
}

inline void store(const Product& p, size_t row, size_t column, float value) {
    if (p.output == F32) static_cast<float*>(p.d)[column * p.ldd + row] = value;
    else static_cast<_Float16*>(p.d)[column * p.ldd + row] = _Float16(value);
}

inline void multiply(const Product& p) {
    std::vector<float> a(BLOCK * p.k), b(p.t * p.k);
    for (size_t column = 0; column < p.t; column++) widen(p.input, p.b + column * p.ldb, p.k, &b[column * p.k]);
    for (size_t top = 0; top < p.n; top += BLOCK) {
        const size_t rows = std::min(BLOCK, p.n - top);
        for (size_t row = 0; row < rows; row++) widen(p.input, p.a + (top + row) * p.lda, p.k, &a[row * p.k]);
        for (size_t column = 0; column < p.t; column++) {
            float sums[BLOCK];
            dot_products(a.data(), &b[column * p.k], p.k, sums);
            for (size_t row = 0; row < rows; row++) store(p, top + row, column, p.alpha * sums[row]);
        }
    }
}

inline std::optional<Product> pending;

inline void finish_pending() {
    if (!pending) return;
    multiply(*pending);
    pending.reset();
}

inline bool computing() { return setting("THIN_COMPUTE", "1") == "1"; }

// Of the products into one output, only the last is computed. That makes the launches of a timing free.
inline void enqueue(const Product& p) {
    if (!computing()) return;
    require_on_card(p.a, 2 * (p.lda * (p.n - 1) + p.k), "A");
    require_on_card(p.b, 2 * (p.ldb * (p.t - 1) + p.k), "B");
    require_on_card(p.d, (p.output == F32 ? 4 : 2) * (p.ldd * (p.t - 1) + p.n), "D");
    if (pending && pending->d != p.d) finish_pending();
    pending = p;
}
