"""Infer the kernels of gfx11 tables that were made on builds which we lack. `record_kernel_names` runs it.

gfx11 has 9 bf16 kernels and 7 f16 ones, and a build numbers each type's from one place on. So a table's ids
of one type are those of a known build plus one offset. An offset is taken only if both of these hold:

1. It puts each id on a kernel.
2. With it, and with no other, the table makes the choices that the named tables make for the same cases.

A table is named only if that settles each of its types. Nothing is guessed.
"""

from collections.abc import Mapping, Sequence
from statistics import mean
from typing import NamedTuple

from strata_setup.catalog.table import Case, Table

MIN_CASES = 8  # that a table shares with the named ones
MIN_LEAD = 1 / 2  # in agreement, over the next offset. With a third, the blind test finds wrong answers

Kernels = Mapping[str, Sequence[int]]  # the ids that a known build has of each type, in order


class Choices(NamedTuple):
    """What a named table chose for each case, as a kernel's place among those of its type."""

    arch: str
    places: Mapping[Case, int]


class Evidence(NamedTuple):
    """What speaks for each offset of one type's ids."""

    dtype: str
    cases: int  # that could be compared
    agreements: Mapping[int, float]  # by offset, for each that puts every id on a kernel

    @property
    def offset(self) -> int | None:
        """The one offset that the evidence leaves."""
        best, second = [*sorted(self.agreements.values(), reverse=True), 0, 0][:2]
        if self.cases < MIN_CASES or best - second < MIN_LEAD:
            return None
        return max(self.agreements, key=self.agreements.__getitem__)

    def __str__(self) -> str:
        ranked = sorted(self.agreements.items(), key=lambda entry: -entry[1])
        offsets = ", ".join(f"{offset:+} ({share:.0%})" for offset, share in ranked) or "none"
        verdict = "no single answer" if self.offset is None else f"{self.offset:+}"
        return f"{self.dtype}: {verdict}. Offsets that fit, and agreement on {self.cases} cases: {offsets}"


def choices_of(table: Table, kernels: Kernels, offset: int = 0) -> Choices:
    ids = {row.case: row.solution - offset for row in table.rows if row.solution is not None}
    return Choices(table.arch, {case: kernels[case.dtype].index(number) for case, number in ids.items()})


def weigh(table: Table, kernels: Kernels, named: Sequence[Choices]) -> list[Evidence]:
    """Gather the evidence on each of a table's types."""
    dtypes = sorted({row.case.dtype for row in table.rows})
    return [_weigh_type(table, dtype, kernels[dtype], named) for dtype in dtypes]


def offsets_from(evidence: Sequence[Evidence]) -> dict[str, int] | None:
    """Return each type's offset, unless one is in doubt."""
    offsets = {one.dtype: one.offset for one in evidence if one.offset is not None}
    return offsets if len(offsets) == len(evidence) else None


def _weigh_type(table: Table, dtype: str, known_ids: Sequence[int], named: Sequence[Choices]) -> Evidence:
    ids = {
        row.case: row.solution for row in table.rows if row.case.dtype == dtype and row.solution is not None
    }
    offsets = (min(ids.values()) - known for known in known_ids)
    fitting = [offset for offset in offsets if all(number - offset in known_ids for number in ids.values())]
    votes = {case: places for case in ids if (places := _votes(case, table.arch, named))}

    def agreement(offset: int) -> float:
        shares = [
            places.count(known_ids.index(ids[case] - offset)) / len(places) for case, places in votes.items()
        ]
        return mean(shares or [0])

    return Evidence(dtype, len(votes), {offset: agreement(offset) for offset in fitting})


def _votes(case: Case, arch: str, named: Sequence[Choices]) -> list[int]:
    """List what was chosen for a case: on the same chip, or else on any."""
    voters = [choices for choices in named if case in choices.places]
    return [choices.places[case] for choices in [own for own in voters if own.arch == arch] or voters]
