// A thin libamdhip64, on which AMD's real hipBLASLt and rocBLAS run without a GPU. See ../README.md.
#include "kernels.h"

struct ihipEvent_t { double ms; };
struct ihipModuleSymbol_t { std::string name; };

namespace {

double now_ms;  // each launch advances it

template <class T, class Value>
hipError_t answer(T* to, Value value) {
    *to = value;
    return hipSuccess;
}

}  // namespace

extern "C" {

// The card.

hipError_t hipGetDeviceCount(int* count) { return answer(count, 1); }
hipError_t hipGetDevice(int* number) { return answer(number, 0); }
hipError_t hipSetDevice(int) { return hipSuccess; }
hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_t* card, int) { return answer(card, properties()); }
hipError_t hipRuntimeGetVersion(int* version) { return answer(version, HIP_VERSION); }

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int) {
    switch (attribute) {
        case hipDeviceAttributePhysicalMultiProcessorCount:
        case hipDeviceAttributeMultiprocessorCount: return answer(value, properties().multiProcessorCount);
        case hipDeviceAttributeWarpSize: return answer(value, properties().warpSize);
        case hipDeviceAttributeMemoryPoolsSupported: return answer(value, 1);
        default: return answer(value, 0);
    }
}

hipError_t hipGetLastError() { return hipSuccess; }
hipError_t hipExtGetLastError() { return hipSuccess; }
hipError_t hipPeekAtLastError() { return hipSuccess; }
const char* hipGetErrorName(hipError_t) { return "an error of the thin HIP"; }
const char* hipGetErrorString(hipError_t error) { return hipGetErrorName(error); }

// Memory.

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
    *total = total_bytes();
    return answer(free, free_bytes());
}

hipError_t hipMalloc(void** pointer, size_t size) {
    if (size > free_bytes() || posix_memalign(pointer, 4096, size)) return hipErrorOutOfMemory;
    allocations[static_cast<char*>(*pointer)] = size;
    return hipSuccess;
}

hipError_t hipFree(void* pointer) {
    finish_pending();
    if (pointer && !allocations.erase(static_cast<char*>(pointer))) return hipErrorInvalidValue;
    std::free(pointer);
    return hipSuccess;
}

hipError_t hipMallocAsync(void** pointer, size_t size, hipStream_t) { return hipMalloc(pointer, size); }
hipError_t hipFreeAsync(void* pointer, hipStream_t) { return hipFree(pointer); }
hipError_t hipHostMalloc(void** pointer, size_t size, unsigned) { return answer(pointer, std::malloc(size)); }
hipError_t hipDeviceGetDefaultMemPool(hipMemPool_t*, int) { return hipSuccess; }
hipError_t hipMemPoolTrimTo(hipMemPool_t, size_t) { return hipSuccess; }

hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind) {
    finish_pending();
    std::memmove(to, from, size);
    return hipSuccess;
}

// The tuner uses this copy only as a delay in front of timed launches, and never reads what it brings.
hipError_t hipMemcpyAsync(void* to, const void* from, size_t size, hipMemcpyKind kind, hipStream_t) {
    if (kind != hipMemcpyDeviceToHost) return hipMemcpy(to, from, size, kind);
    require_on_card(from, size, "the source of a copy");
    return hipSuccess;
}

hipError_t hipMemset(void* to, int byte, size_t size) {
    finish_pending();
    std::memset(to, byte, size);
    return hipSuccess;
}

hipError_t hipMemsetAsync(void* to, int byte, size_t size, hipStream_t) { return hipMemset(to, byte, size); }

hipError_t hipMemsetD32(hipDeviceptr_t to, int word, size_t count) {
    finish_pending();
    std::fill_n(static_cast<int*>(to), count, word);
    return hipSuccess;
}

// Streams and events.

hipError_t hipDeviceSynchronize() {
    finish_pending();
    return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t) { return hipDeviceSynchronize(); }
hipError_t hipStreamQuery(hipStream_t) { return hipSuccess; }

hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus* status) {
    return answer(status, hipStreamCaptureStatusNone);
}

hipError_t hipEventCreate(hipEvent_t* event) { return answer(event, new ihipEvent_t{}); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t) { return answer(&event->ms, now_ms); }
hipError_t hipEventQuery(hipEvent_t) { return hipErrorNotReady; }  // the host is always ahead of the card
hipError_t hipEventSynchronize(hipEvent_t) { return hipSuccess; }
hipError_t hipEventElapsedTime(float* ms, hipEvent_t from, hipEvent_t to) { return answer(ms, to->ms - from->ms); }

// Tensile's kernels. No code object is looked into, and every name is found.

hipError_t hipModuleLoad(hipModule_t* module, const char*) { return answer(module, hipModule_t(1)); }
hipError_t hipModuleLoadData(hipModule_t* module, const void*) { return answer(module, hipModule_t(1)); }
hipError_t hipModuleUnload(hipModule_t) { return hipSuccess; }

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t, const char* name) {
    return answer(function, new ihipModuleSymbol_t{name});
}

hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, hipFunction_t, int, size_t) {
    return answer(blocks, 2);
}

hipError_t hipExtModuleLaunchKernel(hipFunction_t function, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t,
                                    size_t, hipStream_t, void**, void** extra, hipEvent_t, hipEvent_t, uint32_t) {
    now_ms += run_tensile(function->name, Block{static_cast<const char*>(extra[1])});
    return hipSuccess;
}

// rocBLAS's own kernels, which it registers as it is loaded. They are launched by the address of a stub.

static std::map<const void*, const char*> kernel_names;

void** __hipRegisterFatBinary(const void*) {
    static void* handle;
    return &handle;
}

void __hipUnregisterFatBinary(void**) {}

void __hipRegisterFunction(void**, const void* stub, char*, const char* name, unsigned, void*, void*, void*, void*,
                           int*) {
    kernel_names[stub] = name;
}

hipError_t __hipPushCallConfiguration(dim3, dim3, size_t, hipStream_t) { return hipSuccess; }
hipError_t __hipPopCallConfiguration(dim3*, dim3*, size_t*, hipStream_t*) { return hipSuccess; }

hipError_t hipLaunchKernel(const void* stub, dim3, dim3, void** arguments, size_t, hipStream_t) {
    now_ms += run_gemv(kernel_names.at(stub), arguments);
    return hipSuccess;
}

}  // extern "C"
