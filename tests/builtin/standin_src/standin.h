// What the three stand-in libraries share. They plant the faults that AMD's own, in tests/thin_hip, cannot show.
// standin.py documents the variables and the kinds of kernel.
//
// They are compiled with -Wmissing-declarations, so each entry point must match the real header's.
#pragma once
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

namespace standin {

enum class Type { f16, bf16, f32 };

struct Kernel {
    int id;  // 0 is the default kernel
    std::string kind;
    double ms;
    std::string tile;  // for its name, if any
};

// D (n by t) = A (k by n) transposed, times B (k by t), all column-major.
struct Product {
    Type input, output;
    int64_t n, k, t, ldc;
    const void *a, *b;
    void* d;
};

inline const char* setting(const char* name, const char* otherwise) {
    const char* value = std::getenv(name);
    return value && *value ? value : otherwise;
}

const std::vector<Kernel>& kernels();
const Kernel& default_kernel();
const Kernel* find(int id);
bool accepts(const Kernel& kernel, int64_t t);
void launch(const Kernel& kernel, const Product& product);

}  // namespace standin
