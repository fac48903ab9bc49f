// The simulated card: what it says about itself, and its memory, which is the host's.
#pragma once
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

inline std::string setting(const char* name, const char* otherwise) {
    const char* value = std::getenv(name);
    return value && *value ? value : otherwise;
}

[[noreturn]] inline void give_up(const std::string& why) {
    std::fprintf(stderr, "thin HIP: %s\n", why.c_str());
    std::abort();
}

inline size_t total_bytes() { return std::stoull(setting("THIN_MIB", "16384")) << 20; }

inline hipDeviceProp_t properties() {
    const std::string arch = setting("THIN_ARCH", "gfx1100");
    hipDeviceProp_t card{};
    arch.copy(card.gcnArchName, sizeof card.gcnArchName - 1);
    ("Simulated " + arch).copy(card.name, sizeof card.name - 1);
    card.major = std::stoi(arch.substr(3, arch.size() - 5));
    card.minor = std::stoi(arch.substr(arch.size() - 2, 1), nullptr, 16);
    card.warpSize = card.major < 10 ? 64 : 32;
    card.totalGlobalMem = total_bytes();
    card.pciBusID = 3;
    // The rest is roughly an RX 7900 XTX's.
    card.multiProcessorCount = 48;
    card.maxThreadsPerBlock = 1024;
    card.sharedMemPerBlock = card.maxSharedMemoryPerMultiProcessor = 64 << 10;
    card.l2CacheSize = 6 << 20;
    card.clockRate = 2'500'000;
    card.memoryClockRate = 1'250'000;
    card.memoryBusWidth = 384;
    return card;
}

inline std::map<const char*, size_t> allocations;  // sizes, by address

inline size_t free_bytes() {
    size_t free = total_bytes();
    for (auto [address, size] : allocations) free -= size;
    return free;
}

// Any of the host's addresses would work here, so a wrong one would otherwise go unnoticed.
inline void require_on_card(const void* pointer, size_t bytes, const std::string& what) {
    const char* start = static_cast<const char*>(pointer);
    for (auto [address, size] : allocations)
        if (address <= start && start + bytes <= address + size) return;
    give_up(what + " lies outside the card's memory");
}
