"""The id check: does each solution id name the right kind of kernel in the installed build?

A build numbers its kernels across all of its architectures, so another list of targets shifts the ids under
the same version number. The engine then falls back in silence. Any doubt gives `unchecked`.
"""

import os
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from strata_setup.catalog import shards
from strata_setup.catalog.shards import Doubt
from strata_setup.catalog.table import DTYPES, HIPBLASLT, Table
from strata_setup.host.paths import HostPath

# Our products, by a table's dtype: the tag in a shard's name, then the input and the output type.
_KINDS = {
    "bf16": ("BS", "BFloat16", "Float"),
    "f16": ("HS", "Half", "Float"),
    "f16o": ("HH_HPA", "Half", "Half"),
}
_TYPE_NAMES = (
    ("[FB]8", "FP8"),
    ("(4x)?[iI]8", "INT8"),
    ("B", "bf16"),
    ("H", "f16"),
    ("S", "f32"),
    ("D", "f64"),
)
# TensileLibrary_BB_SB_HA_Bias_Type_BS_HPA_Contraction_l_Alik_Bljk_Cijk_Dijk_gfx1100
_SHARD = re.compile(
    r".*Type_(?P<type>\w+?)_Contraction_l_(?P<layout>A[a-z]+_B[a-z]+)_.*?(?P<arch>gfx\w+|fallback)"
)
_LAYOUT = "Alik_Bljk"
_FIRST_JIT_ID = 2**30
_FOREIGN_MAPPING = "the mapping belongs to another build than the kernel files"


class KernelIndex:
    """The kernels of one library for one architecture. Each shard is read at most once."""

    def __init__(self, folder: HostPath, arch: str) -> None:
        self._folder, self._arch = folder, arch
        self._shards: dict[str, dict[int, bool]] = {}
        self.names: dict[int, str | None] = {}  # of the kernels read so far

    def misfits(self, table: Table) -> tuple[int, str]:
        """How many rows are known to be wrong, and what their ids name instead. Raises `Doubt`."""
        ids = Counter((row.case.dtype, row.solution) for row in table.rows if row.solution is not None)
        wrong = self._hipblaslt(ids) if table.library == HIPBLASLT else self._rocblas(ids, table.version)
        return sum(ids[key] for key in wrong), " or ".join(sorted(set(wrong.values()))[:4])

    def _hipblaslt(self, ids: Iterable[tuple[str, int]]) -> dict[tuple[str, int], str]:
        own, shared = (f"TensileLiteLibrary_lazy_{part}Mapping" for part in (f"{self._arch}_", ""))
        mapping = shards.read_mapping(self._file(own, shared))
        starts = sorted(mapping)
        homes = {key: starts[at - 1] if (at := bisect_right(starts, key[1])) else None for key in ids}
        for dtype in {dtype for dtype, _ in ids}:
            listed = {name for name in mapping.values() if self._is_ours(name, dtype)}
            if not listed or self._on_disk(dtype) - listed:
                raise Doubt(f"the mapping does not list this build's {dtype} kernels for {self._arch}")
        wrong: dict[tuple[str, int], str] = {}
        doubts, to_read = [], {}
        for (dtype, solution), start in homes.items():
            shard = _SHARD.match(mapping[start]) if start is not None else None
            if start is None:
                wrong[dtype, solution] = "no kernel"
            elif solution >= _FIRST_JIT_ID or not shard or shard["arch"] == "fallback":
                doubts.append(f"id {solution} lies outside the ordinary kernel files")
            elif self._is_ours(mapping[start], dtype):
                to_read[dtype, solution] = start
            else:
                wrong[dtype, solution] = self._describe(shard, dtype)
        if wrong:  # the mapping alone refuses the table, and spares us megabytes
            self._spot_check(mapping)
            return wrong
        for (dtype, solution), start in to_read.items():
            kernels = self._kernels(mapping[start], dtype)
            if min(kernels) != start:
                raise Doubt(_FOREIGN_MAPPING)
            if not kernels.get(solution):
                wrong[dtype, solution] = "kernels of another kind" if solution in kernels else "no kernel"
        if doubts and not wrong:
            raise Doubt(doubts[0])
        return wrong

    def _spot_check(self, mapping: dict[int, str]) -> None:
        """An install laid over another can leave its own mapping behind. The smallest shard shows it."""
        ours = [
            (start, dtype)
            for dtype in DTYPES[HIPBLASLT]
            for start in mapping
            if self._is_ours(mapping[start], dtype)
        ]
        try:
            start, dtype = min(ours, key=lambda shard: os.path.getsize(self._file(mapping[shard[0]]).local))
            lowest = min(self._kernels(mapping[start], dtype))
        except Doubt:
            return
        if lowest != start:
            raise Doubt(_FOREIGN_MAPPING)

    def _rocblas(self, ids: Iterable[tuple[str, int]], version: str) -> dict[tuple[str, int], str]:
        if [int(number) for number in re.findall(r"[0-9]{1,9}", version)[:2]] < [5, 2]:
            raise Doubt("rocBLAS numbered its solutions differently before 5.2")
        names = self._on_disk("f16o")
        if not any(self._arch in name for name in names):
            raise Doubt(f"no FP16 kernel file for {self._arch} was found")
        right = {index for name in names for index, fits in self._kernels(name, "f16o").items() if fits}
        # Ids from -11 down count Tensile's solutions; those above are rocBLAS's own kernels, or hipBLASLt's.
        indices = {key: -key[1] - 11 for key in ids if key[1] <= -11}
        wrong = {key: "other kernels or none" for key, index in indices.items() if index not in right}
        if not wrong and (not indices or any(solution > 0 for _, solution in ids)):
            raise Doubt("its ids are not all Tensile solutions")
        return wrong

    def _is_ours(self, name: str, dtype: str) -> bool:
        archs = (self._arch, "fallback") if dtype == "f16o" else (self._arch,)
        shard = _SHARD.match(name) if name.endswith(archs) else None
        return bool(shard and shard["layout"] == _LAYOUT and _has_type(shard, dtype))

    def _on_disk(self, dtype: str) -> set[str]:
        files = self._folder.glob(f"*Type_{_KINDS[dtype][0]}_*{_LAYOUT}*.dat*")
        return {name for file in files if self._is_ours(name := file.name.partition(".dat")[0], dtype)}

    def _describe(self, shard: re.Match[str], dtype: str) -> str:
        if not _has_type(shard, dtype):
            names = (name for pattern, name in _TYPE_NAMES if re.match(pattern, shard["type"]))
            kind = next(names, shard["type"])
            what = f"{kind} kernels" + " with another output type" * (kind == dtype)
        else:
            what = f"{dtype} kernels" + " for other transposes" * (shard["layout"] != _LAYOUT)
        return what + f" of {shard['arch']}" * (shard["arch"] != self._arch)

    def _kernels(self, name: str, dtype: str) -> dict[int, bool]:
        """Whether each solution in a shard computes the engine's product."""
        if name not in self._shards:
            kernels = {}
            for index, problem, kernel in shards.read_shard(self._file(name)):
                kernels[index], self.names[index] = _is_engine_product(problem, dtype), kernel
            if not kernels:
                raise Doubt(f"{name} lists no solution")
            self._shards[name] = kernels
        return self._shards[name]

    def _file(self, *stems: str) -> HostPath:
        for file in (self._folder / (stem + ending) for stem in stems for ending in (".dat.zlib", ".dat")):
            if file.is_file():
                return file
        raise Doubt(f"{stems[-1]}.dat is absent")


def _has_type(shard: re.Match[str], dtype: str) -> bool:
    return f"{shard['type']}_".startswith(f"{_KINDS[dtype][0]}_")


def _is_engine_product(problem: Mapping[str, Any], dtype: str) -> bool:
    _, into, out = _KINDS[dtype]
    wanted: dict[str, object] = {"aType": into, "bType": into, "cType": out, "dType": out}
    if dtype != "f16o":  # rocBLAS has the transposes only in the shard's name
        wanted |= {"transA": True, "transB": False}
    if absent := wanted.keys() - problem.keys():
        raise Doubt(f"the kernel files lack the field {min(absent)}")
    special = any(problem.get(flag) for flag in ("groupedGemm", "sparse", "swizzleTensorA", "swizzleTensorB"))
    return not special and all(problem[field] == value for field, value in wanted.items())
