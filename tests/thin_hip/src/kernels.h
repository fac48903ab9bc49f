// What a launch means: the product in a kernel's arguments, and an invented time for it.
#pragma once
#include <cstring>

#include "product.h"

inline bool contains(const std::string& name, const char* part) { return name.find(part) != name.npos; }

// Whole tiles at 50 TFLOPS, times a factor from 1 to 2 that a hash of the name gives.
inline double invented_ms(const std::string& name, const Product& p) {
    constexpr double LAUNCH_MS = 0.01, MULTIPLICATION_MS = 4e-11;
    size_t tile_rows = 1, tile_columns = 1, hash = 0;
    if (contains(name, "_MT")) std::sscanf(&name[name.find("_MT")], "_MT%zux%zu", &tile_rows, &tile_columns);
    for (char letter : name) hash = (hash * 31 + letter) % 1'000'003;
    auto whole = [](size_t size, size_t tile) { return double((size + tile - 1) / tile * tile); };
    const double multiplications = whole(p.n, tile_rows) * whole(p.t, tile_columns) * p.k;
    return (LAUNCH_MS + multiplications * MULTIPLICATION_MS) * (1 + hash % 1000 / 1000.0);
}

inline double launched(const std::string& name, const Product& p) {
    static FILE* const log = std::fopen(setting("THIN_LOG", "").c_str(), "a");
    const double ms = invented_ms(name, p);
    if (log) {
        std::fprintf(log, "%s %zu %zu %zu %g\n", name.c_str(), p.n, p.k, p.t, ms);
        std::fflush(log);
    }
    return ms;
}

// Tensile's kernels get their arguments as one block of bytes.
struct Block {
    const char* bytes;

    template <class T>
    T at(int offset) const {
        T value;
        std::memcpy(&value, bytes + offset, sizeof value);
        return value;
    }
    size_t word(int offset, int index = 0) const { return at<uint32_t>(offset + 4 * index); }
    uint16_t* address(int offset, int index = 0) const { return at<uint16_t*>(offset + 8 * index); }
};

// Where each group of arguments starts in the block, and the order within the groups.
struct Layout { int addresses, sizes, strides, scalars; };
constexpr Layout HIPBLASLT{32, 16, 64, 96}, ROCBLAS_ASSEMBLY{16, 88, 56, 48}, ROCBLAS_SOURCE{0, 72, 40, 32};
enum { D, C, A, B };
enum { SIZE_N, SIZE_T, SIZE_BATCH, SIZE_K };
enum { STRIDE_D = 0, STRIDE_A = 4, STRIDE_B = 6 };

inline Product decode(const std::string& name, Block block, Layout layout) {
    const float beta = block.at<float>(layout.scalars + 4);
    if (beta != 0 || block.word(layout.sizes, SIZE_BATCH) != 1) give_up("a beta or a batch was given to " + name);
    return {
        .input = Type(name[15]),
        .output = Type(name[16]),
        .a = block.address(layout.addresses, A),
        .b = block.address(layout.addresses, B),
        .d = block.address(layout.addresses, D),
        .n = block.word(layout.sizes, SIZE_N),
        .t = block.word(layout.sizes, SIZE_T),
        .k = block.word(layout.sizes, SIZE_K),
        .lda = block.word(layout.strides, STRIDE_A),
        .ldb = block.word(layout.strides, STRIDE_B),
        .ldd = block.word(layout.strides, STRIDE_D),
        .alpha = block.at<float>(layout.scalars),
    };
}

// A kernel that splits K writes slices to a workspace. The output is named only to the kernel that sums them.
inline Product sliced;

inline double run_sum_of_slices(Block block) {
    constexpr int OUTPUT = 0, ALPHA = 24, STRIDE = 32, SLICES = 68;
    if (computing()) require_on_card(sliced.d, 4 * sliced.n * sliced.t * block.word(SLICES), "the workspace");
    sliced.d = block.address(OUTPUT);
    sliced.ldd = block.word(STRIDE);
    sliced.alpha = block.at<float>(ALPHA);
    enqueue(sliced);
    return 0.005;
}

inline double run_tensile(const std::string& name, Block block) {
    if (contains(name, "_PostGSU") && !contains(name, "_Bias")) return run_sum_of_slices(block);
    if (!name.starts_with("Cijk_Alik_Bljk_") || contains(name, "_SK3_")) give_up("cannot run " + name);
    Product product;
    bool splits_k;
    if (contains(name, "_UserArgs_")) {
        product = decode(name, block, HIPBLASLT);
        splits_k = (block.word(4) & 0x3fff) > 1;
    } else {
        product = decode(name, block, contains(name, "_KLA_") ? ROCBLAS_ASSEMBLY : ROCBLAS_SOURCE);
        splits_k = !contains(name, "_GSU1_");
    }
    if (splits_k) sliced = product;
    else enqueue(product);
    return launched(name, product);
}

// Of rocBLAS's own kernels, only solution -9 is met: a matrix times a vector, for N = 1.
inline double run_gemv(const std::string& name, void** arguments) {
    if (!contains(name, "rocblas_gemvt_kernelILb0ELi256EDF16_fDF16_E")) give_up("cannot run " + name);
    enum { ROWS = 0, COLUMNS = 1, ALPHA = 2, MATRIX = 4, MATRIX_STRIDE = 6, X = 8, Y = 14, Y_STRIDE = 16 };
    auto number = [&](int at) { return size_t(*static_cast<int*>(arguments[at])); };
    auto address = [&](int at) {  // each is followed by an offset
        return *static_cast<uint16_t**>(arguments[at]) + *static_cast<int64_t*>(arguments[at + 1]);
    };
    const Product product{
        .input = F16,
        .output = F16,
        .a = address(X),
        .b = address(MATRIX),
        .d = address(Y),
        .n = 1,
        .t = number(COLUMNS),
        .k = number(ROWS),
        .lda = number(ROWS),
        .ldb = number(MATRIX_STRIDE),
        .ldd = number(Y_STRIDE),
        .alpha = *static_cast<float*>(arguments[ALPHA]),
    };
    enqueue(product);
    return launched(name, product);
}
