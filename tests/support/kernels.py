"""Small kernel indexes of our own, in each layout."""

import zlib

import msgpack

LIBRARY = "/opt/rocm/lib/hipblaslt/library"
F16 = {"aType": "Half", "bType": "Half", "cType": "Float", "dType": "Float", "transA": True, "transB": False}
BF16 = F16 | {"aType": "BFloat16", "bType": "BFloat16"}


def shard_name(tag, arch="gfx1100", layout="Alik_Bljk"):
    return f"TensileLibrary_X_Type_{tag}_HPA_Contraction_l_{layout}_Cijk_Dijk_{arch}"


def shard(indices, problem=F16, version=1):
    solutions = [{"name": f"kernel{index}", "index": index, "problemType": problem} for index in indices]
    if version == 1:
        return msgpack.packb({"solutions": solutions, "library": {"rows": []}})
    blob, triples = b"", []
    for solution in solutions:
        triples += [solution["index"], len(blob), len(packed := msgpack.packb(solution))]
        blob += packed
    return msgpack.packb({"format_version": version, "solutions_index": triples, "solutions_blob": blob})


def install(host, *, per_arch=False, compressed=False, version=1, problem=F16, first=100):
    """For gfx1100: ids 0-99 are FP8, 100-102 the engine's f16, 200 on transposed and 500-501 its bf16.

    gfx1101 has 300 on.
    """
    folder = LIBRARY + "/gfx1100" * per_arch
    mapping = {0: shard_name("F8H"), 100: shard_name("HS"), 200: shard_name("HS", layout="Ailk_Bjlk")}
    mapping |= {300: shard_name("HS", "gfx1101"), 400: shard_name("HS", "fallback"), 500: shard_name("BS")}
    keys = {str(start) if per_arch else start: name for start, name in mapping.items()}
    files = {
        f"TensileLiteLibrary_lazy_{'gfx1100_' * per_arch}Mapping": msgpack.packb(keys),
        "TensileLibrary_lazy_gfx1100": b"",
        mapping[100]: shard(range(first, 103), problem, version),
        mapping[500]: shard([500, 501], BF16, version),
    }
    for name, data in files.items():
        host.put(f"{folder}/{name}.dat{'.zlib' * compressed}", zlib.compress(data) if compressed else data)
