"""Carrying a hipBLASLt table to another build: the same kernels, found by name, under that build's ids.

Each release spells a few more of a kernel's parameters in its name, so no whole name survives an upgrade.
Two names mean one kernel if they agree in all that both builds spell. Ids never come from an offset.
"""

import re
from collections.abc import Iterable, Mapping

from strata_setup.catalog.index import IndexUnknown, KernelIndex
from strata_setup.catalog.names import Names
from strata_setup.catalog.table import Row, Table

_SEPARATOR = "_SN_"  # before it stand the shard's kind and the tile; behind it, the parameters
# WG32_4_1 and WGMXCCGn1 are a word and a value; GSUAMB is a word alone.
_BETWEEN_PARAMETERS = re.compile(r"_(?!n?\d)")
_VALUE = re.compile(r"n?\d.*")
_CHIP_WORD = "ISA"  # as in ISA1100: all that tells a kernel from its like on a sibling chip


class NotCarried(Exception):
    """A table cannot be carried, for the reason given."""


def names_in(index: KernelIndex, table: Table) -> Names:
    """Read the names of a table's kernels from an index that it fits."""
    known = _all_names(index, table)
    everything = {number: name for names in known.values() for number, name in names.items()}
    ids = sorted({row.solution for row in table.rows if row.solution is not None})
    if not everything.keys() >= set(ids):
        raise NotCarried("the kernel index does not name all of its ids")
    return Names({number: everything[number] for number in ids}, sorted(words_in(everything.values())))


def carry(table: Table, names: Names, index: KernelIndex, version: str) -> Table:
    """Give a table the ids that its kernels have in another build, or on a sibling chip.

    A shape goes whole if one of its kernels is lost or ambiguous: the engine takes the nearest token count
    at any distance, so a neighbour would get that row's calls.
    """
    if any(row.solution not in names.kernels for row in table.rows):
        raise NotCarried("the names of its kernels are not known")
    installed = _all_names(index, table)
    shared = _shared_words(names, (name for kernels in installed.values() for name in kernels.values()))
    found = {
        (dtype, number): _matches(names.kernels[number], installed[dtype], shared)
        for dtype, number in _uses(table)
    }
    matches = {
        row.case: found[row.case.dtype, row.solution] for row in table.rows if row.solution is not None
    }
    lost = {case.shape: case for case, alike in matches.items() if len(set(alike.values())) != 1}
    # Twins differ in nothing but their id.
    rows = tuple(Row(case, min(alike)) for case, alike in matches.items() if case.shape not in lost)
    if lost and not rows:
        case = next(iter(lost.values()))
        if matches[case]:
            raise NotCarried(f"its kernel for {case} (type N K ldy T) is ambiguous in this build")
        raise NotCarried(f"this build no longer has its kernel for {case} (type N K ldy T)")
    return Table(table.blas, index.arch, version, rows)


def has_moved(table: Table, names: Names, index: KernelIndex) -> bool:
    """Tell whether one of a table's ids, which are all of the right kind, now names another kernel.

    It reads no shard that the id check has not.
    """
    for dtype, number in _uses(table):
        shard = index.solutions(
            index.mapping[max(start for start in index.mapping if start <= number)], dtype
        )
        then, now = names.kernels.get(number), shard[number].name
        if not (then and now) or then == now or (_SEPARATOR in then) != (_SEPARATOR in now):
            continue  # a name of another form proves nothing
        shared = _shared_words(names, (solution.name or "" for solution in shard.values()))
        if not _matches(then, {number: now}, shared):
            return True
    return False


def _uses(table: Table) -> set[tuple[str, int]]:
    return {(row.case.dtype, row.solution) for row in table.rows if row.solution is not None}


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


def _shared_words(names: Names, installed: Iterable[str]) -> set[str]:
    return (words_in(installed) & set(names.words or words_in(names.kernels.values()))) - {_CHIP_WORD}


def words_in(names: Iterable[str]) -> set[str]:
    """Return the words by which these names spell their parameters."""
    pieces: set[str] = set()
    for name in names:
        pieces.update(_tail(name).split("_"))
    return set(map(_word, pieces)) - {""}


def _tail(name: str) -> str:
    return name.partition(_SEPARATOR)[2]


def _word(parameter: str) -> str:
    return _VALUE.sub("", parameter)
