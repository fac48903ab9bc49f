"""The shapes that are tuned by default."""

import pytest

from strata_setup import resources
from strata_setup.blas import BOTH
from strata_setup.catalog.shapes import engine_cases, engine_shapes

GATE_AND_UP, DOWN = "1280 2560 1280", "2560 640 2560"


@pytest.mark.parametrize("shape", [GATE_AND_UP, DOWN])
@pytest.mark.parametrize(("library", "dtype"), [("hipblaslt", "f16"), ("rocblas", "f16o")])
def test_the_experts_products_are_tuned_at_small_counts(library, dtype, shape):
    groups = resources.load(resources.TABLES, "shapes.yaml")[library]
    having = [group for group in groups if f"{dtype} {shape}" in group["geometries"]]
    assert {int(count) for group in having for count in group["tokens"]} >= {16, 64, 256, 1024}


@pytest.mark.parametrize("blas", BOTH, ids=str)
def test_the_quick_reading_of_the_file_agrees_with_yaml(blas):
    assert engine_shapes(blas) == {case.shape for case in engine_cases(blas)}
