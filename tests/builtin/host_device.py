"""A stand-in for `HipDevice`, whose memory is the host's."""

import ctypes

import numpy as np


class HostDevice:
    def __init__(self, capacity=1 << 40, largest=1 << 40):
        self._capacity, self._largest = capacity, largest
        self._allocations = {}

    def allocate(self, size):
        if size > self._largest:
            return None
        memory = np.empty(size, np.uint8)
        self._allocations[memory.ctypes.data] = memory
        return memory.ctypes.data

    allocate_pinned = allocate

    def free_bytes(self):
        return self._capacity - sum(map(len, self._allocations.values()))

    def copy(self, to, source, size, direction):
        ctypes.memmove(to, source, size)

    def fill(self, address, size, word):
        view(address, np.uint32, size // 4)[:] = word

    def release(self, address):
        self._allocations.pop(address, None)

    def wait(self):
        pass


def view(address, element, *shape):
    size = int(np.prod(shape)) * np.dtype(element).itemsize
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), element).reshape(shape)
