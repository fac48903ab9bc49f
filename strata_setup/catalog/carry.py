"""Carrying a hipBLASLt table to another build: the same kernels, found by name, under that build's ids.

Each release spells a few more of a kernel's parameters in its name, so no whole name survives an upgrade.
Two names mean one kernel if they agree in all that both builds spell. Ids never come from an offset.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from strata_setup.catalog.index import IndexUnknown, KernelIndex
from strata_setup.catalog.table import Table

_SEPARATOR = "_SN_"  # before it stand the shard's kind and the tile; behind it, the parameters
# WG32_4_1 and WGMXCCGn1 are a word and a value; GSUAMB is a word alone.
_BETWEEN_PARAMETERS = re.compile(r"_(?!n?\d)")
_VALUE = re.compile(r"n?\d.*")


class Names(NamedTuple):
    """What carrying needs to know of the build that a table's ids belong to."""

    kernels: Mapping[int, str]  # of the table's ids
    words: Collection[str]  # that the build's names use; none: those of `kernels` must do


class NotCarried(Exception):
    """A table cannot be carried, for the reason given."""


def names_in(index: KernelIndex, table: Table) -> Names:
    """Read the names of a table's kernels from an index that it fits."""
    known = _all_names(index, table)
    everything = {number: name for names in known.values() for number, name in names.items()}
    ids = sorted({row.solution for row in table.rows if row.solution is not None})
    if not everything.keys() >= set(ids):
        raise NotCarried("the kernel index does not name all of its ids")
    return Names({number: everything[number] for number in ids}, sorted(_words(everything.values())))


def carry(table: Table, names: Names, index: KernelIndex, version: str) -> Table:
    """Give a table the ids that its kernels have in another build.

    One kernel that is lost or ambiguous stops it: without its row, a neighbour would take its calls.
    """
    if any(row.solution not in names.kernels for row in table.rows):
        raise NotCarried("the names of its kernels are not known")
    installed = _all_names(index, table)
    shared = _shared_words(names, installed)
    new_ids: dict[tuple[str, int | None], int] = {}
    for row in table.rows:
        key = row.case.dtype, row.solution
        if key in new_ids or row.solution is None:
            continue
        matches = _matches(names.kernels[row.solution], installed[row.case.dtype], shared)
        if not matches:
            raise NotCarried(f"this build no longer has its kernel for {row.case} (type N K ldy T)")
        if len(set(matches.values())) > 1:
            raise NotCarried(f"its kernel for {row.case} (type N K ldy T) is ambiguous in this build")
        new_ids[key] = min(matches)  # twins differ in nothing but their id
    rows = tuple(
        row._replace(solution=new_ids[row.case.dtype, row.solution], kernel=None) for row in table.rows
    )
    return table._replace(version=version, rows=rows, revision=1)


def has_moved(table: Table, names: Names, index: KernelIndex) -> bool:
    """Tell whether one of a table's ids now names another kernel.

    That may well be of the right kind, and so fit.
    """
    installed = _all_names(index, table)
    shared = _shared_words(names, installed)
    named = {(row.case.dtype, row.solution) for row in table.rows if row.solution in names.kernels}
    return any(
        number not in _matches(names.kernels[number], installed[dtype], shared)
        for dtype, number in named
        if number is not None and installed[dtype].get(number) != names.kernels[number]
    )


def _all_names(index: KernelIndex, table: Table) -> dict[str, dict[int, str]]:
    try:
        return {dtype: index.names(dtype) for dtype in {row.case.dtype for row in table.rows}}
    except IndexUnknown as cause:
        raise NotCarried(str(cause)) from None


def _matches(name: str, kernels: Mapping[int, str], shared: set[str]) -> dict[int, str]:
    if _SEPARATOR not in name:
        return {number: other for number, other in kernels.items() if other == name}
    head, wanted = name.partition(_SEPARATOR)[0] + _SEPARATOR, _spelled_by_both(name, shared)
    alike = [number for number, other in kernels.items() if other.startswith(head)]
    for parameter in wanted:  # looking for them as text spares us taking hundreds of names apart
        alike = [number for number in alike if parameter in kernels[number]]
    return {
        number: kernels[number] for number in alike if _spelled_by_both(kernels[number], shared) == wanted
    }


def _spelled_by_both(name: str, shared: set[str]) -> list[str]:
    """List the parameters that both builds spell.

    A word can stand twice, and then the order of its values counts. No other order does.
    """
    parameters = _BETWEEN_PARAMETERS.split(_tail(name))
    return sorted((parameter for parameter in parameters if _word(parameter) in shared), key=_word)


def _shared_words(names: Names, installed: Mapping[str, Mapping[int, str]]) -> set[str]:
    words_here = _words(name for kernels in installed.values() for name in kernels.values())
    return words_here & set(names.words or _words(names.kernels.values()))


def _words(names: Iterable[str]) -> set[str]:
    pieces: set[str] = set()
    for name in names:
        pieces.update(_tail(name).split("_"))
    return set(map(_word, pieces)) - {""}


def _tail(name: str) -> str:
    return name.partition(_SEPARATOR)[2]


def _word(parameter: str) -> str:
    return _VALUE.sub("", parameter)
