"""The products that the engine computes: what a table should cover, and what tuning measures."""

from collections.abc import Set

from strata_setup import resources
from strata_setup.blas import BOTH, Blas
from strata_setup.catalog.table import Case, Shape, Table, parse_case

_CASES = {
    blas: tuple(
        parse_case([*shape.split(), tokens])
        for group in resources.load(resources.TABLES, "shapes.yaml")[blas.name]
        for shape in group["geometries"]
        for tokens in group["tokens"]
    )
    for blas in BOTH
}
_SHAPES = {blas: frozenset(case.shape for case in cases) for blas, cases in _CASES.items()}


def engine_cases(blas: Blas) -> tuple[Case, ...]:
    return _CASES[blas]


def engine_shapes(blas: Blas) -> frozenset[Shape]:
    return _SHAPES[blas]


def are_few(shapes: Set[Shape], blas: Blas) -> bool:
    """Tell whether these make up less than half of the engine's shapes."""
    return 2 * len(shapes & engine_shapes(blas)) < len(engine_shapes(blas))


def covered(table: Table) -> frozenset[Shape]:
    """Return the engine's shapes that a table has rows for."""
    return engine_shapes(table.blas) & table.shapes
