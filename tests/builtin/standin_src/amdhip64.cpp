// The HIP runtime, and the simulated device with its planted kernels.
#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <map>

#include "standin.h"

using namespace standin;

struct ihipEvent_t {
    double ms;
};

namespace {

double now_ms = 0;   // when the card will be through with all that is queued
double host_ms = 0;  // the host's own time: it passes in slow calls, and in waiting for the card
hipError_t device_state = hipSuccess;
std::map<const char*, size_t> allocations;
std::map<int, int> launches;  // by kernel id

std::vector<std::string> split(const std::string& text, char mark) {
    std::vector<std::string> parts;
    if (text == "none") return parts;
    parts.emplace_back();
    for (char c : text) c == mark ? void(parts.emplace_back()) : parts.back().push_back(c);
    return parts;
}

std::vector<hipDeviceProp_t> devices() {
    std::vector<hipDeviceProp_t> found;
    const std::string visible = setting("HIP_VISIBLE_DEVICES", "");
    int number = -1;
    for (const std::string& entry : split(setting("STANDIN_DEVICES", "gfx1100"), ';')) {
        if (++number; !visible.empty() && visible != std::to_string(number)) continue;
        std::vector<std::string> fields = split(entry, ',');
        fields.resize(5);
        auto integer = [&](int at, int otherwise) { return fields[at].empty() ? otherwise : std::stoi(fields[at]); };
        hipDeviceProp_t device{};
        fields[0].copy(device.gcnArchName, 255);
        (fields[1].empty() ? "Stand-in " + fields[0] : fields[1]).copy(device.name, 255);
        device.totalGlobalMem = size_t(integer(2, 16384)) << 20;
        device.integrated = integer(3, 0);
        device.pciBusID = integer(4, 3 + number);
        found.push_back(device);
    }
    return found;
}

float decode(Type type, uint16_t bits) {
    if (type == Type::bf16) {
        const uint32_t wide = uint32_t(bits) << 16;
        float value;
        std::memcpy(&value, &wide, 4);
        return value;
    }
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent ? std::ldexp(1024.f + fraction, exponent - 25) : std::ldexp(float(fraction), -24);
    return bits >> 15 ? -size : size;
}

uint16_t to_f16(float value) {
    if (std::isnan(value)) return 0x7e00;
    const int exponent = std::max(std::ilogb(value), -14);
    return std::signbit(value) << 15 | (((exponent + 14) << 10) + std::lrint(std::ldexp(std::fabs(value), 10 - exponent)));
}

std::vector<float> read(Type type, const void* data, size_t count) {
    std::vector<float> values(count);
    for (size_t i = 0; i < count; i++) values[i] = decode(type, static_cast<const uint16_t*>(data)[i]);
    return values;
}

void multiply(const Kernel& kernel, const Product& p) {
    const size_t width = p.output == Type::f32 ? 4 : 2;
    auto store = [&](int64_t at, float value) {
        if (width == 4) static_cast<float*>(p.d)[at] = value;
        else static_cast<uint16_t*>(p.d)[at] = to_f16(value);
    };
    const std::vector<float> a = read(p.input, p.a, p.k * p.n), b = read(p.input, p.b, p.k * p.t);
    auto dot = [&](int64_t row, int64_t column) {
        float sum = 0;
        for (int64_t step = 0; step < p.k; step++) {
            const int64_t i = kernel.id ? p.k - 1 - step : step;
            sum += a[row * p.k + i] * b[column * p.k + i];
        }
        return sum;
    };
    const std::string& kind = kernel.kind;
    const float scale = kind == "wrong" ? 1.01f : 1, bias = kind == "biased" ? 0.001f : 0;
    for (int64_t column = 0; column < p.t; column++)
        for (int64_t row = 0; row < p.n; row++) store(column * p.ldc + row, scale * dot(row, column) + bias);

    const int64_t row = p.n / 3, column = p.t / 3;
    if (kind == "spike") store(column * p.ldc + row, dot(row, column) + (width == 4 ? 0.012f : 0.1f));
    if (kind == "nan") store(column * p.ldc + row, NAN);
    if (kind == "padding") store(p.ldc > p.n ? column * p.ldc + p.n : p.t * p.ldc, 0);
    if (kind == "before") store(-1, 0);
    if (kind == "after") store(p.t * p.ldc, 0);
    if (kind == "ragged" && p.t % 2) store((p.t - 1) * p.ldc, dot(0, p.t - 1) + 1);
    if (kind == "spill" && p.t % 2) store(p.t * p.ldc, 0);
}

}  // namespace

const std::vector<Kernel>& standin::kernels() {
    static const std::vector<Kernel> all = [] {
        std::vector<Kernel> planted;
        const char* usual = "101:honest:8,102:wrong:1,103:honest:5,104:honest:12";
        for (const std::string& entry : split(setting("STANDIN_KERNELS", usual), ',')) {
            const auto fields = split(entry, ':');
            planted.push_back({std::stoi(fields.at(0)), fields.at(1), std::stod(fields.at(2)),
                               fields.size() > 3 ? "_MT" + fields[3] : ""});
        }
        return planted;
    }();
    return all;
}

const Kernel& standin::default_kernel() {
    static const auto fields = split(setting("STANDIN_DEFAULT", "honest:10"), ':');
    static const Kernel kernel{0, fields.at(0), std::stod(fields.at(1))};
    return kernel;
}

const Kernel* standin::find(int id) {
    for (const Kernel& kernel : kernels())
        if (kernel.id == id) return &kernel;
    return nullptr;
}

bool standin::accepts(const Kernel& kernel, int64_t t) {
    if (kernel.kind == "quitting" && launches[kernel.id] >= 3) return false;
    return kernel.kind != "refuse" && !(kernel.kind == "odd" && t % 2);
}

void standin::launch(const Kernel& kernel, const Product& p) {
    if (FILE* log = std::fopen(setting("STANDIN_LOG", ""), "a")) {
        const char* names[] = {"f16", "bf16", "f32"};
        std::fprintf(log, "%d %s %s %d %d %d %d\n", kernel.id, names[int(p.input)], names[int(p.output)], int(p.n),
                     int(p.k), int(p.ldc), int(p.t));
        std::fclose(log);
    }
    if (kernel.kind == "abort" || p.t == std::atoi(setting("STANDIN_FATAL_T", "0"))) {
        std::fprintf(stderr, "stand-in: planted abort\n");
        for (int line = 0; line < std::atoi(setting("STANDIN_LAST_WORDS", "0")); line++)
            std::fprintf(stderr, "and more, line %d\n", line);
        std::abort();
    }
    while (kernel.kind == "hang") sleep(1);
    if (kernel.kind == "fault") device_state = hipErrorIllegalAddress;
    if (kernel.kind != "idle") multiply(kernel, p);
    const int nth = ++launches[kernel.id];
    double ms = kernel.ms * (now_ms < 50 ? 2 : 1);
    if (kernel.kind == "fading" && nth > 3) ms *= 10;
    if (kernel.kind == "jittery" && nth % 2) ms *= 1.2;
    if (kernel.kind == "stumbling" && nth == 1) ms *= 2;
    static double load_ms = -1e9;  // the warm-up at the start does not count
    static bool is_throttled = false;
    load_ms = kernel.id ? 0 : load_ms + ms;
    is_throttled |= load_ms > 70;
    if (kernel.kind == "thrifty" && is_throttled) ms /= 1.2;
    static const void* last_weights;
    if (kernel.kind == "cached" && p.a == last_weights) ms /= 4;
    last_weights = p.a;
    if (const int tokens = std::atoi(setting("STANDIN_TOKENS", "0"))) ms *= double(p.t) / tokens;
    if (kernel.kind == "laborious") host_ms += 0.05;
    now_ms = std::max(now_ms, host_ms) + ms;
}

hipError_t hipGetDeviceCount(int* count) {
    *count = devices().size();
    return *count ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600* properties, int device) {
    if (size_t(device) >= devices().size()) return hipErrorInvalidDevice;
    *properties = devices()[device];
    return hipSuccess;
}

hipError_t hipRuntimeGetVersion(int* version) {
    *version = HIP_VERSION;
    return hipSuccess;
}

const char* hipGetErrorString(hipError_t error) {
    if (error == hipErrorNoDevice) return "no ROCm-capable device is detected";
    return error == hipErrorIllegalAddress ? "an illegal memory access was encountered" : "stand-in error";
}

hipError_t hipGetLastError() { return device_state; }
hipError_t hipDeviceSynchronize() { return device_state; }

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
    *free = *total = devices().at(0).totalGlobalMem;
    for (auto [base, length] : allocations) *free -= length;
    return hipSuccess;
}

hipError_t hipMalloc(void** pointer, size_t size) {
    size_t free, total;
    if (hipMemGetInfo(&free, &total) || size > free || !(*pointer = std::malloc(size))) return hipErrorOutOfMemory;
    allocations[static_cast<char*>(*pointer)] = size;
    return hipSuccess;
}

hipError_t hipFree(void* pointer) {
    if (pointer && !allocations.erase(static_cast<char*>(pointer))) return hipErrorInvalidValue;
    std::free(pointer);
    return hipSuccess;
}

hipError_t hipHostMalloc(void** pointer, size_t size, unsigned int) {
    return (*pointer = std::malloc(size)) ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind) {
    std::memcpy(to, from, size);
    return device_state;
}

// The tuner uses this copy only as a delay.
hipError_t hipMemcpyAsync(void*, const void*, size_t size, hipMemcpyKind, hipStream_t) {
    constexpr double BYTES_PER_MS = 25e6;
    now_ms = std::max(now_ms, host_ms) + size / BYTES_PER_MS;
    return device_state;
}

hipError_t hipMemsetD32(hipDeviceptr_t to, int value, size_t count) {
    std::fill_n(static_cast<int*>(to), count, value);
    return device_state;
}

hipError_t hipEventCreate(hipEvent_t* event) {
    *event = new ihipEvent_t{};
    return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t) {
    event->ms = now_ms = std::max(now_ms, host_ms);
    return hipSuccess;
}

hipError_t hipEventQuery(hipEvent_t event) { return event->ms <= host_ms ? hipSuccess : hipErrorNotReady; }

hipError_t hipEventSynchronize(hipEvent_t event) {
    host_ms = std::max(host_ms, event->ms);
    return device_state;
}

hipError_t hipEventElapsedTime(float* ms, hipEvent_t start, hipEvent_t stop) {
    *ms = stop->ms - start->ms;
    return hipSuccess;
}
