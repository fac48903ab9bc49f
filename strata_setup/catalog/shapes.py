"""The products that the engine computes: what a table should cover, and what tuning measures."""

from functools import cache

from strata_setup import resources
from strata_setup.blas import Blas
from strata_setup.catalog.table import Case, Geometry, Table, parse_case


@cache
def engine_cases(blas: Blas) -> tuple[Case, ...]:
    return tuple(
        parse_case([*geometry.split(), tokens])
        for group in resources.load(resources.TABLES, "shapes.yaml")[blas.name]
        for geometry in group["geometries"]
        for tokens in group["tokens"]
    )


@cache
def engine_shapes(blas: Blas) -> frozenset[Geometry]:
    return frozenset(case.geometry for case in engine_cases(blas))


def covered(table: Table) -> frozenset[Geometry]:
    """The engine's shapes that a table has rows for."""
    return engine_shapes(table.blas) & table.shapes
