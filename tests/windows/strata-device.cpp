// A stand-in for the engine's device probe: it prints FAKE_DEVICES, or hangs.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <windows.h>

int main(int count, char **arguments) {
    const char *devices = std::getenv("FAKE_DEVICES");
    if (count != 2 || std::strcmp(arguments[1], "--list-devices") || !devices) return 2;
    if (!std::strcmp(devices, "hang")) Sleep(INFINITE);
    std::puts(devices);
}
