"""The kernels that one build of a library has for one architecture, read from its index files."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from strata_setup.catalog import shards
from strata_setup.catalog.shards import Doubt
from strata_setup.host.paths import HostPath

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
    """Each shard is read at most once. Whatever is unfamiliar raises `Doubt`."""

    def __init__(self, folder: HostPath, arch: str) -> None:
        self._folder, self.arch = folder, arch
        self._shards: dict[str, dict[int, Solution]] = {}

    @cached_property
    def mapping(self) -> dict[int, str]:
        """hipBLASLt's shards, by their first id."""
        own, shared = (f"TensileLiteLibrary_lazy_{part}Mapping" for part in (f"{self.arch}_", ""))
        return shards.read_mapping(self._file(own, shared))

    def mapped(self, dtype: str) -> dict[int, str]:
        """The part of the mapping that is for one of the engine's products."""
        ours = {start: name for start, name in self.mapping.items() if self.holds(name, dtype)}
        if not ours or self.on_disk(dtype) - set(ours.values()):
            raise Doubt(f"the mapping does not list this build's {dtype} kernels for {self.arch}")
        return ours

    def names(self, dtype: str) -> dict[int, str]:
        """The name of each hipBLASLt kernel that the engine could use, by its id."""
        found: dict[int, str] = {}
        for start, shard in self.mapped(dtype).items():
            solutions = self.solutions(shard, dtype)
            if min(solutions) != start:
                raise Doubt(FOREIGN_MAPPING)
            found |= {number: each.name for number, each in solutions.items() if each.usable and each.name}
        return found

    def holds(self, shard_name: str, dtype: str) -> bool:
        """Whether its name allows a shard to hold kernels for this product and architecture."""
        archs = (self.arch, "fallback") if PRODUCTS[dtype].in_fallback else (self.arch,)
        shard = SHARD.match(shard_name) if shard_name.endswith(archs) else None
        return bool(shard and shard["layout"] == LAYOUT and has_type(shard, dtype))

    def on_disk(self, dtype: str) -> set[str]:
        stems = (name.partition(".dat")[0] for name in self._folder.names() if ".dat" in name)
        return {stem for stem in stems if self.holds(stem, dtype)}

    def size(self, shard_name: str) -> int:
        return os.path.getsize(self._file(shard_name).local)

    def solutions(self, shard_name: str, dtype: str) -> dict[int, Solution]:
        if shard_name not in self._shards:
            listed = shards.read_shard(self._file(shard_name))
            found = {
                number: Solution(_computes(problem, PRODUCTS[dtype]), name)
                for number, problem, name in listed
            }
            if not found:
                raise Doubt(f"{shard_name} lists no solution")
            self._shards[shard_name] = found
        return self._shards[shard_name]

    def _file(self, *stems: str) -> HostPath:
        for file in (self._folder / (stem + ending) for stem in stems for ending in (".dat.zlib", ".dat")):
            if file.is_file():
                return file
        raise Doubt(f"{stems[-1]}.dat is absent")


def has_type(shard: re.Match[str], dtype: str) -> bool:
    return f"{shard['type']}_".startswith(f"{PRODUCTS[dtype].tag}_")


def _computes(problem: Mapping[str, Any], product: Product) -> bool:
    wanted: dict[str, object] = {"aType": product.input, "bType": product.input}
    wanted |= {"cType": product.output, "dType": product.output}
    if product.states_transposes:
        wanted |= {"transA": True, "transB": False}
    if absent := wanted.keys() - problem.keys():
        raise Doubt(f"the kernel files lack the field {min(absent)}")
    special = any(problem.get(flag) for flag in ("groupedGemm", "sparse", "swizzleTensorA", "swizzleTensorB"))
    # The others take arrays of pointers to matrices, and are refused for a plain product.
    strided = problem.get("stridedBatched", True)
    return strided and not special and all(problem[field] == value for field, value in wanted.items())
