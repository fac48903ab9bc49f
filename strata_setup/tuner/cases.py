"""Which products a tuning run measures."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from strata_setup.blas import BOTH, ROCBLAS
from strata_setup.catalog.table import BadTable, Case, Shape, parse_case
from strata_setup.errors import BadInput
from strata_setup.tuner.job import HEADROOM, WORKSPACE

USUAL_CHUNK = 8192  # the most tokens that the engine multiplies at once, unless `--prefill` says more
_LOG_BUCKETS = 4


def at_counts(cases: Sequence[Case], tokens: Sequence[int], chunk: int | None) -> list[Case]:
    """Return cases at the counts of `--tokens`; else as they are, and up to a chunk larger than the usual."""
    if tokens:
        return [case._replace(t=count) for case in cases for count in tokens]
    larger, count = [], USUAL_CHUNK
    while chunk and count < chunk:
        count = min(2 * count, chunk)
        larger.append(count)
    return [*cases, *(case._replace(t=count) for case in cases if case.t == USUAL_CHUNK for count in larger)]


def given_case(text: str) -> Case:
    """Read a `--case`, as the engine's tuners spell it: `dtype,T,N,K,ldy`, or `T,N,K,ldy` for rocBLAS."""
    fields = [field.strip() for field in text.split(",")]
    if len(fields) == 4:
        fields.insert(0, ROCBLAS.dtypes[0])
    if len(fields) != 5 or not any(fields[0] in blas.dtypes for blas in BOTH):
        raise BadInput(f"--case is {text!r}, expected f16|bf16,T,N,K,ldy, or T,N,K,ldy for rocBLAS")
    dtype, t, n, k, ldy = fields
    try:
        return parse_case([dtype, n, k, ldy, t])
    except BadTable as cause:
        raise BadInput(f"--case {text}: {cause}") from None


def given_tokens(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9][0-9]{0,6}( *, *[1-9][0-9]{0,6})*", text):
        raise BadInput(f"--tokens is {text!r}, expected token counts such as 512,4096")
    return tuple(map(int, text.split(",")))


def case_argument(case: Case) -> str:
    return f"{case.dtype},{case.t},{case.n},{case.k},{case.ldy}".removeprefix("f16o,")


def logged_cases(uncovered: Mapping[Shape, Collection[int]], tokens: Sequence[int] = ()) -> list[Case]:
    """Return a few token counts for each shape, spread over what the engine met, and their neighbours."""
    cases = []
    for shape, met in uncovered.items():
        counts = sorted({*met, max(1, min(met) // 4), max(*met, min(2 * max(met), USUAL_CHUNK))})
        spread = {
            counts[round(step * (len(counts) - 1) / (_LOG_BUCKETS - 1))] for step in range(_LOG_BUCKETS)
        }
        cases += [Case(*shape, count) for count in tokens or spread]
    return cases


def heaviest_first(cases: Iterable[Case]) -> tuple[Case, ...]:
    """Order cases by their work.

    The first is timed while the clocks ramp up, which harms a heavy one least.
    """
    return tuple(sorted(set(cases), key=lambda case: (-case.n * case.k * case.t, case)))


def vram_needed(case: Case) -> int:
    """Count the bytes of two 16-bit inputs, and of the result twice: the default's and a candidate's."""
    return 2 * case.k * (case.n + case.t) + 8 * case.ldy * case.t + WORKSPACE + HEADROOM
