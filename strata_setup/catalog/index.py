"""The kernels that one build of a library has for one architecture, read from its MessagePack index."""

import contextlib
import os
import re
import sys
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec

from strata_setup.host.paths import HostPath

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZSTD = b"\x28\xb5\x2f\xfd"
MAX_UNPACKED = 96 << 20  # real shards reach about 10 MiB


class IndexUnknown(Exception):
    """The kernel index cannot answer: a file is absent, unreadable or unfamiliar."""


class _Problem(msgspec.Struct, rename="camel", frozen=True):
    """The product that a solution computes."""

    a_type: str
    b_type: str
    c_type: str
    d_type: str
    trans_a: bool | None = None
    trans_b: bool | None = None
    strided_batched: bool = True  # the others take arrays of pointers, and are refused for a plain product
    grouped_gemm: bool = False
    sparse: bool | int = False
    swizzle_tensor_a: bool = False
    swizzle_tensor_b: bool = False


class _Solution(msgspec.Struct, rename="camel", frozen=True):
    index: int
    problem_type: _Problem
    name: str | None = None


class _Shard(msgspec.Struct, frozen=True):
    format_version: Literal[1, 2] = 1
    solutions: list[_Solution] = []
    solutions_index: list[int] = []  # in format 2: flat (index, offset, length) triples, into the blob
    solutions_blob: bytes = b""


def _read_shard(file: HostPath) -> list[_Solution]:
    with _as_unknown(file):
        shard = msgspec.msgpack.decode(_unpacked(file), type=_Shard)
        slices = zip(shard.solutions_index[1::3], shard.solutions_index[2::3], strict=True)
        packed = (shard.solutions_blob[offset : offset + length] for offset, length in slices)
        return shard.solutions + [msgspec.msgpack.decode(data, type=_Solution) for data in packed]


def _unpacked(file: HostPath) -> bytes:
    with file.open() as stream:
        is_zstd = stream.read(len(_ZSTD)) == _ZSTD  # as Nix ships it, under the same name
        stream.seek(0)
        data = (zstd.ZstdFile(stream) if is_zstd else stream).read(MAX_UNPACKED + 1)
    if file.name.endswith(".zlib"):
        data = zlib.decompressobj().decompress(data, MAX_UNPACKED + 1)
    if len(data) > MAX_UNPACKED:
        raise IndexUnknown(f"{file.name} unpacks to more than the limit of {MAX_UNPACKED >> 20} MiB")
    return data


@contextlib.contextmanager
def _as_unknown(file: HostPath) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        ValueError,
        RecursionError,
        EOFError,
        zlib.error,
        zstd.ZstdError,
        msgspec.DecodeError,
    ) as error:
        raise IndexUnknown(f"{file.name} is not a kernel index of a known form") from error


LAYOUT = "Alik_Bljk"  # the engine's transposes
FOREIGN_MAPPING = "the mapping belongs to another build than the kernel files"
# TensileLibrary_BB_SB_HA_Bias_Type_BS_HPA_Contraction_l_Alik_Bljk_Cijk_Dijk_gfx1100
SHARD = re.compile(
    r".*Type_(?P<type>\w+?)_Contraction_l_(?P<layout>A[a-z]+_B[a-z]+)_.*?(?P<arch>gfx\w+|fallback)"
)


class Product(NamedTuple):
    """What a table's dtype stands for in the index."""

    tag: str  # in a shard's name
    input: str
    output: str
    in_fallback: bool = False  # the shards that serve every architecture count too
    states_transposes: bool = True  # in each solution, and not only in the shard's name


PRODUCTS = {
    "bf16": Product("BS", "BFloat16", "Float"),
    "f16": Product("HS", "Half", "Float"),
    "f16o": Product("HH_HPA", "Half", "Half", in_fallback=True, states_transposes=False),
}


class Solution(NamedTuple):
    usable: bool  # it computes the engine's product
    name: str | None


class KernelIndex:
    """One build's index. Each shard is read at most once. Whatever is unfamiliar raises `IndexUnknown`."""

    def __init__(self, folder: HostPath, arch: str) -> None:
        self._folder, self.arch = folder, arch
        self._shards: dict[str, dict[int, Solution]] = {}

    @cached_property
    def mapping(self) -> dict[int, str]:
        """hipBLASLt's shards, by their first id."""
        own, shared = (f"TensileLiteLibrary_lazy_{part}Mapping" for part in (f"{self.arch}_", ""))
        file = self._file(own, shared)
        with _as_unknown(file):
            packed = msgspec.msgpack.decode(_unpacked(file), type=dict[int | str, str])
            return {int(start): name for start, name in packed.items()}

    def mapped(self, dtype: str) -> dict[int, str]:
        """Return the part of the mapping that is for one of the engine's products."""
        ours = {start: name for start, name in self.mapping.items() if self.holds(name, dtype)}
        if not ours or self.on_disk(dtype) - set(ours.values()):
            raise IndexUnknown(f"the mapping does not list this build's {dtype} kernels for {self.arch}")
        return ours

    def names(self, dtype: str) -> dict[int, str]:
        """Return the name of each hipBLASLt kernel that the engine could use, by its id."""
        found: dict[int, str] = {}
        for start, shard in self.mapped(dtype).items():
            solutions = self.solutions(shard, dtype)
            if min(solutions) != start:
                raise IndexUnknown(FOREIGN_MAPPING)
            found |= {number: name for number, (usable, name) in solutions.items() if usable and name}
        return found

    def holds(self, shard_name: str, dtype: str) -> bool:
        """Tell whether its name allows a shard to hold kernels for this product and architecture."""
        archs = (self.arch, "fallback") if PRODUCTS[dtype].in_fallback else (self.arch,)
        shard = SHARD.match(shard_name) if shard_name.endswith(archs) else None
        return bool(shard and shard["layout"] == LAYOUT and has_type(shard, dtype))

    def on_disk(self, dtype: str) -> set[str]:
        stems = (name.partition(".dat")[0] for name in self._folder.names() if ".dat" in name)
        return {stem for stem in stems if self.holds(stem, dtype)}

    @property
    def is_there(self) -> bool:
        """Whether the folder has a mapping, or files of the engine's kernels for this architecture."""
        has_mapping = any("Mapping.dat" in name for name in self._folder.names())
        return has_mapping or any(map(self.on_disk, PRODUCTS))

    def size(self, shard_name: str) -> int:
        return os.path.getsize(self._file(shard_name).local)

    def solutions(self, shard_name: str, dtype: str) -> dict[int, Solution]:
        if shard_name not in self._shards:
            found = {
                solution.index: Solution(_computes(solution.problem_type, PRODUCTS[dtype]), solution.name)
                for solution in _read_shard(self._file(shard_name))
            }
            if not found:
                raise IndexUnknown(f"{shard_name} lists no solution")
            self._shards[shard_name] = found
        return self._shards[shard_name]

    def _file(self, *stems: str) -> HostPath:
        for file in (self._folder / (stem + ending) for stem in stems for ending in (".dat.zlib", ".dat")):
            if file.is_file():
                return file
        raise IndexUnknown(f"{stems[-1]}.dat is absent")


def has_type(shard: re.Match[str], dtype: str) -> bool:
    return f"{shard['type']}_".startswith(f"{PRODUCTS[dtype].tag}_")


def _computes(problem: _Problem, product: Product) -> bool:
    transposes = (problem.trans_a, problem.trans_b) if product.states_transposes else (True, False)
    if None in transposes:
        raise IndexUnknown("the kernel files lack the field transA or transB")
    types = problem.a_type, problem.b_type, problem.c_type, problem.d_type
    is_special = (
        problem.grouped_gemm or problem.sparse or problem.swizzle_tensor_a or problem.swizzle_tensor_b
    )
    is_plain = problem.strided_batched and not is_special and transposes == (True, False)
    return is_plain and types == (product.input, product.input, product.output, product.output)
