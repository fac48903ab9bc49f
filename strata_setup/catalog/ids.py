"""The id check: does each solution id name the right kind of kernel in the installed build?

A build numbers its kernels across all of its architectures, so another list of targets shifts the ids under
the same version number. The engine then falls back in silence. Any doubt gives `unchecked`.
"""

import re
from bisect import bisect_right
from collections.abc import Collection
from functools import cached_property
from typing import Literal, NamedTuple

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.index import FOREIGN_MAPPING, LAYOUT, SHARD, IndexUnknown, KernelIndex, has_type
from strata_setup.catalog.kernels import Kernels
from strata_setup.catalog.table import Row, Table
from strata_setup.findings import counted
from strata_setup.host.machine import Host
from strata_setup.host.paths import digest
from strata_setup.host.versions import Library

Ids = Literal["fit", "misfit", "unchecked"]


class Fit(NamedTuple):
    """The id check's answer on a table."""

    ids: Ids
    detail: str = ""
    is_unread: bool = False  # the kernel index or the table's names file is there, but of no use


class Build:
    """One installed build of a library, as far as one architecture goes."""

    def __init__(self, host: Host, library: Library, arch: str, kernels: Kernels) -> None:
        self.host, self.library, self.arch, self.kernels = host, library, arch, kernels

    @property
    def obstacle(self) -> str | None:
        """Why its kernel index cannot be consulted."""
        if self.library.source == "option" and self.library.header != self.library.version:
            return "the installed library may not be the version given"
        if not self.kernels.folder or self.kernels.lack:
            return "the library's kernel files were not found"
        return None

    @cached_property
    def index(self) -> KernelIndex:
        """Its kernel index. Raises `IndexUnknown` if there is an `obstacle`."""
        if self.obstacle or not self.kernels.folder:
            raise IndexUnknown(self.obstacle)
        return KernelIndex(self.kernels.folder, self.arch)

    def subjects(self, table: Table) -> tuple[object, ...]:
        """Return what a report files an answer about a table under. It hides comments, but not rows."""
        return digest(repr(table.rows).encode())[:16], self.arch, self.kernels.folder

    def check(self, table: Table) -> Fit:
        if self.obstacle:
            return Fit("unchecked", self.obstacle)
        return Fit(*self.host.observe("ids", *self.subjects(table), look=lambda: self._check(table)))

    def _check(self, table: Table) -> Fit:
        try:
            wrong, instead = misfits(self.index, table)
        except _BeyondTheIndex as cause:
            return Fit("unchecked", str(cause))
        except IndexUnknown as cause:
            return Fit("unchecked", str(cause), is_unread=self.index.is_there)
        if wrong:
            return Fit(
                "misfit", f"the ids of {wrong} of its {counted(len(table.rows), 'row')} name {instead}"
            )
        return Fit("fit")


_TYPE_NAMES = {"[FB]8": "FP8", "(4x)?[iI]8": "INT8", "B": "bf16", "H": "f16", "S": "f32", "D": "f64"}
_FIRST_JIT_ID = 2**30
_FIRST_TENSILE_ID = -11  # rocBLAS counts Tensile's solutions down from here; those above are others' kernels


class _BeyondTheIndex(IndexUnknown):
    """The index is in order, but does not list such ids."""


class Use(NamedTuple):
    """An id, and the product that rows use it for."""

    dtype: str
    solution: int


def misfits(index: KernelIndex, table: Table) -> tuple[int, str]:
    """Count the rows that are known to be wrong, and say what their ids name. Raises `IndexUnknown`."""
    wrong = wrong_rows(index, table)
    return len(wrong), " or ".join(sorted(set(wrong.values()))[:4])


def wrong_rows(index: KernelIndex, table: Table) -> dict[Row, str]:
    """Return the wrong rows in the table's order, each with what its id names. Raises `IndexUnknown`."""
    rows = {row: Use(row.case.dtype, row.solution) for row in table.rows if row.solution is not None}
    uses = dict.fromkeys(rows.values())
    wrong = _hipblaslt(index, uses) if table.blas is HIPBLASLT else _rocblas(index, uses, table.version)
    return {row: wrong[use] for row, use in rows.items() if use in wrong}


def _hipblaslt(index: KernelIndex, uses: Collection[Use]) -> dict[Use, str]:
    starts = sorted(index.mapping)
    ours = {dtype: index.mapped(dtype) for dtype in {use.dtype for use in uses}}
    wrong: dict[Use, str] = {}
    doubts, to_read = [], {}
    for use in uses:
        if use.solution < starts[0]:
            wrong[use] = "no kernel"
            continue
        start = starts[bisect_right(starts, use.solution) - 1]
        shard = SHARD.match(index.mapping[start])
        if use.solution >= _FIRST_JIT_ID or not shard or shard["arch"] == "fallback":
            doubts.append(f"id {use.solution} lies outside the ordinary kernel files")
        elif start in ours[use.dtype]:
            to_read[use] = start
        else:
            wrong[use] = _describe(shard, use.dtype, index.arch)
    if wrong:  # the mapping alone refuses the table, and spares us megabytes
        _spot_check(index, ours)
        return wrong
    for use, start in to_read.items():
        solutions = index.solutions(index.mapping[start], use.dtype)
        if min(solutions) != start:
            raise IndexUnknown(FOREIGN_MAPPING)
        if use.solution not in solutions:
            wrong[use] = "no kernel"
        elif not solutions[use.solution].usable:
            wrong[use] = "kernels of another kind"
    if doubts and not wrong:
        raise _BeyondTheIndex(doubts[0])
    return wrong


def _spot_check(index: KernelIndex, ours: dict[str, dict[int, str]]) -> None:
    """Hold the smallest shard against the mapping, which an install laid over another can leave behind."""
    try:
        sized = ((index.size(name), start, dtype) for dtype in ours for start, name in ours[dtype].items())
        _, start, dtype = min(sized)
        lowest = min(index.solutions(index.mapping[start], dtype))
    except IndexUnknown:
        return
    if lowest != start:
        raise IndexUnknown(FOREIGN_MAPPING)


def _describe(shard: re.Match[str], dtype: str, arch: str) -> str:
    if has_type(shard, dtype):
        what = f"{dtype} kernels" + " for other transposes" * (shard["layout"] != LAYOUT)
    else:
        names = (name for pattern, name in _TYPE_NAMES.items() if re.match(pattern, shard["type"]))
        kind = next(names, shard["type"])
        what = f"{kind} kernels" + " with another output type" * (kind == dtype)
    return what + f" of {shard['arch']}" * (shard["arch"] != arch)


def _rocblas(index: KernelIndex, uses: Collection[Use], version: str) -> dict[Use, str]:
    if [int(number) for number in re.findall(r"[0-9]{1,9}", version)[:2]] < [5, 2]:
        raise _BeyondTheIndex("rocBLAS numbered its solutions differently before 5.2")
    names = index.on_disk("f16o")
    if not any(index.arch in name for name in names):
        raise IndexUnknown(f"no FP16 kernel file for {index.arch} was found")
    solutions = (item for name in names for item in index.solutions(name, "f16o").items())
    right = {_FIRST_TENSILE_ID - number for number, solution in solutions if solution.usable}
    tensile = [use for use in uses if use.solution <= _FIRST_TENSILE_ID]
    wrong = {use: "other kernels or none" for use in tensile if use.solution not in right}
    if not wrong and (not tensile or any(use.solution > 0 for use in uses)):
        raise _BeyondTheIndex("its ids are not all Tensile solutions")
    return wrong
