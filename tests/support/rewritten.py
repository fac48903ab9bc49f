"""Debian's real kernel index, as another build would have it: other ids, and AMD's layout."""

import functools
import zlib

import msgpack

from scripts.record_kernel_names import KERNELS

CWSR = "/sys/module/amdgpu/parameters/cwsr_enable"  # gfx1103 gets no table unless it is 0
GFX11 = ("gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151")


def chips_of(rocm):
    return [arch for arch in GFX11 if (rocm / KERNELS / f"TensileLibrary_lazy_{arch}.dat").exists()]


def write_as_amd(rocm, arch, shift, library):
    """A folder for the chip, with a mapping of its own, and zlib."""
    (library / arch).mkdir(parents=True)
    mapping = {str(start): name for start, name in _mapping(rocm, shift).items() if name.endswith(arch)}
    files = {
        f"TensileLiteLibrary_lazy_{arch}_Mapping.dat": msgpack.packb(mapping),
        **_files(rocm, arch, shift),
    }
    for name, data in files.items():
        (library / arch / f"{name}.zlib").write_bytes(zlib.compress(data))


def write_as_debian(rocm, arch, shift, library):
    """The same index in the only layout that Debian's libraries can read."""
    library.mkdir(parents=True)
    mapping = msgpack.packb(_mapping(rocm, shift))
    for name, data in {"TensileLiteLibrary_lazy_Mapping.dat": mapping, **_files(rocm, arch, shift)}.items():
        (library / name).write_bytes(data)


def _mapping(rocm, shift):
    mapping = _read(rocm / KERNELS / "TensileLiteLibrary_lazy_Mapping.dat")
    return {int(start) + shift: name for start, name in mapping.items()}


@functools.cache
def _files(rocm, arch, shift):
    """The chip's main file, and the shards of the engine's products."""
    main = rocm / KERNELS / f"TensileLibrary_lazy_{arch}.dat"
    shards = (rocm / KERNELS).glob(f"*Type_[BH]S_*Alik_Bljk*{arch}.dat")
    return {main.name: main.read_bytes(), **{file.name: _shifted(_read(file), shift) for file in shards}}


def _shifted(shard, shift):
    choices = [choice for row in shard["library"]["rows"] for choice in row["library"]["table"]]
    for entry in (*shard["solutions"], *choices):
        entry["index"] += shift
    return msgpack.packb(shard)


def _read(file):
    return msgpack.unpackb(file.read_bytes(), strict_map_key=False)
