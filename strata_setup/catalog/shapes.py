"""The products that the engine computes: what a table should cover, and what tuning measures."""

import os
import re
from collections.abc import Set
from functools import cache

from strata_setup import resources
from strata_setup.blas import Blas
from strata_setup.catalog.table import Case, Shape, Table, parse_case

_FILE = "shapes.yaml"


@cache
def engine_cases(blas: Blas) -> tuple[Case, ...]:
    return tuple(
        parse_case([*geometry.split(), tokens])
        for group in resources.load(resources.TABLES, _FILE)[blas.name]
        for geometry in group["geometries"]
        for tokens in group["tokens"]
    )


@cache
def engine_shapes(blas: Blas) -> frozenset[Shape]:
    """Those of `engine_cases`. `check` needs them, and should not pay for importing a YAML parser."""
    with open(os.path.join(resources.TABLES, _FILE), encoding="utf-8") as file:
        listed = re.findall(r"(?m)^ +- (\w+) (\d+) (\d+) (\d+)", file.read())
    return frozenset(Shape(dtype, *map(int, sizes)) for dtype, *sizes in listed if dtype in blas.dtypes)


def are_few(geometries: Set[Shape], blas: Blas) -> bool:
    """Whether they make up less than half of the engine's shapes."""
    return 2 * len(geometries & engine_shapes(blas)) < len(engine_shapes(blas))


def covered(table: Table) -> frozenset[Shape]:
    """The engine's shapes that a table has rows for."""
    return engine_shapes(table.blas) & table.shapes
