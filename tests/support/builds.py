"""Made-up builds of hipBLASLt whose kernels have names in the real form, so that tables can be carried."""

import shutil

import msgpack

from strata_setup.catalog.index import KernelIndex
from strata_setup.host.machine import Host

LIBRARY = "lib/hipblaslt/library"
TYPES = {"bf16": ("BS", "BFloat16"), "f16": ("HS", "Half")}
SHAPES = ("f16 640 2560 640 4096", "f16 512 2560 512 4096", "bf16 48 2560 96 4096")


def kernel(parameters, tile="MT64x64x32"):
    return f"Cijk_Alik_Bljk_UserArgs_{tile}_MI16x16x1_SN_{parameters}"


def names(more=""):
    """Three kernels. A later release spells `more` of their parameters."""
    return [kernel(f"AFEM1_GSUAMB{more}_WG32_4_1_WGM{number}") for number in (1, 4, 8)]


def install(
    host, version, first, f16=None, bf16=None, *, arch="gfx1100", prefix="/opt/rocm", first_bf16=None
):
    """Takes the place of the build that is there. Its f16 ids count from `first`, and bf16's from 50 more."""
    shutil.rmtree(host / prefix, ignore_errors=True)
    host.rocm(prefix, hipblaslt=version)
    host.put(f"{prefix}/lib/libhipblaslt.so.1", f"build {version} {first}")
    folder, mapping = f"{prefix}/{LIBRARY}", {0: _shard_name("F8H", arch)}
    for dtype, start, listed in (("f16", first, f16), ("bf16", first_bf16 or first + 50, bf16)):
        tag, element = TYPES[dtype]
        problem = {"aType": element, "bType": element, "cType": "Float", "dType": "Float"}
        problem |= {"transA": True, "transB": False}
        solutions = [
            {"name": name, "index": number, "problemType": problem}
            for number, name in enumerate(listed or names(), start)
        ]
        mapping[start] = _shard_name(tag, arch)
        host.put(f"{folder}/{mapping[start]}.dat", msgpack.packb({"solutions": solutions}))
    host.put(f"{folder}/TensileLiteLibrary_lazy_Mapping.dat", msgpack.packb(mapping))
    host.put(f"{folder}/TensileLibrary_lazy_{arch}.dat")
    return KernelIndex(Host().locate(host / folder), arch)


def table(version, first, arch="gfx1100", comment="mine"):
    """For the build whose ids count from `first`."""
    rows = "".join(f"{shape} {number}\n" for shape, number in zip(SHAPES, ids(first), strict=True))
    return f"# {comment}\nSTRATA_HIPBLASLT_TUNING_V1 {arch} {version}\n{rows}"


def ids(first):
    return [first + 2, first, first + 51]


def _shard_name(tag, arch):
    return f"TensileLibrary_X_Type_{tag}_HPA_Contraction_l_Alik_Bljk_Cijk_Dijk_{arch}"
