"""How often the engine computes a case through the table."""

from collections import Counter

import pytest

from benchmarks.tuner.model import list_products
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.shapes import USUAL_MODEL
from strata_setup.catalog.table import Case, Shape
from strata_setup.tuner.workload import count_calls, find_fast_paths

GATE, UP_MIX = Case("f16", 6144, 2560, 6144, 512), Case("bf16", 10240, 320, 10240, 512)
ROUTER = Case("bf16", 512, 2560, 512, 512)
ON, OFF = "1", "0"


def test_the_calls_are_those_of_the_replay():
    cases = [case for case in USUAL_MODEL.cases[HIPBLASLT] if case.t == 4096]
    assert count_calls(cases, "gfx1201", {}, has_gfx11_defaults=True) == Counter(list_products(4096))


def test_every_default_case_has_a_count():
    cases = USUAL_MODEL.cases[HIPBLASLT]
    assert count_calls(cases, "gfx1201", {}, has_gfx11_defaults=False).keys() == set(cases)


def test_a_case_of_another_model_has_none():
    assert count_calls([Case("f16", 8192, 2048, 8192, 512)], "gfx1100", {}, has_gfx11_defaults=True) == {}


def test_the_fp16_route_computes_the_products_of_both_types():
    case = ROUTER._replace(dtype="f16o")
    assert count_calls([case], "gfx1030", {}, has_gfx11_defaults=False) == {case: 24 + 60}


@pytest.mark.parametrize(
    ("arch", "switches", "has_defaults", "bypassed"),
    [
        ("gfx1100", {}, False, []),
        ("gfx1100", {}, True, [GATE, UP_MIX]),
        ("gfx1100", {"GFX11_DEFAULTS": OFF}, True, []),
        ("gfx1100", {"GFX11_WMMA_DEFAULTS": OFF}, True, []),
        ("gfx1100", {"PF_GEMM": OFF}, True, [UP_MIX]),
        ("gfx1100", {"PF_GEMM": ""}, True, [UP_MIX]),
        ("gfx1100", {"PF_GEMM": ON}, False, [GATE]),
        ("gfx1100", {"PF_GEMM": "true"}, False, []),
        ("gfx1100", {"IGPU_PROMPT_SET": ON}, False, []),
        ("gfx1151", {}, True, []),
        ("gfx1151", {"IGPU_PROMPT_SET": ON}, False, [GATE, UP_MIX]),
        ("gfx1151", {"IGPU_PROMPT_SET": OFF}, False, []),
        ("gfx1151", {"PF_GEMM": ON, "PF_SWITCH_MIN_T": "512"}, False, [GATE]),
        ("gfx1151", {"PF_GEMM": ON, "PF_SWITCH_MIN_T": "4096"}, False, []),
        ("gfx1151", {"PF_GEMM": ON, "PF_SWITCH_MIN_T": "many"}, False, [GATE]),
        ("gfx1030", {"PF_GEMM": ON}, True, []),
    ],
)
def test_the_engines_own_kernels_take_products_from_the_table(arch, switches, has_defaults, bypassed):
    env = {f"STRATA_{name}": value for name, value in switches.items()}
    cases = [GATE, UP_MIX, ROUTER, GATE._replace(t=63)]
    calls = count_calls(cases, arch, env, has_defaults)
    assert [case for case in cases if not calls[case]] == bypassed


def test_a_fast_path_belongs_to_its_chip():
    assert find_fast_paths("gfx1151") == {Shape("bf16", 320, 10240, 320): {1176: 1.018, 1177: 1.018}}
    assert find_fast_paths("gfx1100") == {}
