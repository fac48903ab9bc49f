"""The shapes that are tuned by default."""

import pytest

from strata_setup import resources

GATE_AND_UP, DOWN = "1280 2560 1280", "2560 640 2560"


@pytest.mark.parametrize("shape", [GATE_AND_UP, DOWN])
@pytest.mark.parametrize(("library", "dtype"), [("hipblaslt", "f16"), ("rocblas", "f16o")])
def test_the_experts_products_are_tuned_at_small_counts(library, dtype, shape):
    groups = resources.load(resources.TABLES, "shapes.yaml")["models"]["qwen4exp"][library]
    having = [group for group in groups if f"{dtype} {shape}" in group["geometries"]]
    assert {int(count) for group in having for count in group["tokens"]} >= {16, 64, 256, 1024}
