"""The built-in tuner behind `tune-missing`, on the stand-in libraries."""

import shutil

import pytest

from strata_setup.catalog.table import parse
from tests.builtin import standin
from tests.support.hosts import CHECKOUT, LT
from tests.support.shared import needs_rocm

pytestmark = needs_rocm
ENV = {"STANDIN_HIPBLASLT_VERSION": "100301", "STANDIN_DEVICES": "gfx1036;gfx1100"}
SHAPES = """hipblaslt: [{tokens: [32], geometries: [f16 16 64 16, bf16 16 64 24]}]
rocblas: [{tokens: [128], geometries: [f16o 16 64 16]}]"""
CASES = ("--shapes", "shapes.yaml", "--budget", "0")


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    standin.build_once(folder := tmp_path_factory.getbasetemp() / "standin")
    return folder


@pytest.fixture
def card(host, libraries, as_live, tmp_path):
    (tmp_path / "shapes.yaml").write_text(SHAPES)
    shutil.copytree(libraries, host / "opt/rocm", symlinks=True)
    return host.cards("igpu", "7900xtx").checkout()


def solutions(file):
    return [row.solution for row in parse(file.read_bytes()).rows]


def test_with_no_engine_tuner_ours_makes_the_table_and_verifies_it(card):
    result = card.text("tune-missing", "--write-env", *CASES, env=ENV)
    assert "not yet been run on an AMD card" in result.out.splitlines()[0]
    assert result.code == 0, result.err
    assert solutions(card / card.json()["env"][LT]) == [103, 103]
    before = card.snapshot()
    verified = card.run("tune-missing", "--verify", env=ENV)
    assert verified.code == 0, verified.out
    assert [round(case["gain"], 1) for case in verified["tuning"][0]["cases"]] == [2, 2]
    broken = card.run("tune-missing", "--verify", env=ENV | {"STANDIN_KERNELS": "103:wrong:1"})
    assert broken.code == 1, broken.out
    assert "row-failed" in broken.codes
    slow = card.text("tune-missing", "--verify", env=ENV | {"STANDIN_KERNELS": "103:honest:20"})
    assert slow.code == 0, slow.err
    assert "0.50x" in slow.out
    assert "no faster" in slow.out
    assert (
        "row-slower"
        in card.run("tune-missing", "--verify", env=ENV | {"STANDIN_KERNELS": "103:honest:20"}).codes
    )
    assert card.snapshot() == before


def test_it_takes_over_when_the_engines_tuner_does_not_compile(card):
    card.put(f"{CHECKOUT}/tools/hip/tune_hipblaslt.cpp")
    card.script("opt/rocm/llvm/bin/clang++", "echo no such header; exit 1")
    result = card.run("tune-missing", *CASES, env=ENV)
    assert result.states == ["matched"]
    assert "no such header" in result.err


def test_rocblas_and_min_gain(card):
    card.cards("igpu", "6900xt")
    env, flags = {"STANDIN_DEVICES": "gfx1036;gfx1030"}, (*CASES, "--tuner", "builtin")
    assert card.run("tune-missing", *flags, "--min-gain", "3", env=env).states == ["missing"]
    result = card.run("tune-missing", *flags, env=env)
    assert result.states == ["matched"]
    assert solutions(card / result["tables"][0]["path"]) == [103]


def test_wsl_asks_hip_itself(host, libraries, as_live):
    shutil.copytree(libraries, host / "opt/rocm", symlinks=True)
    host.put("dev/dxg")
    result = host.run("detect", env=ENV)
    assert [(gpu["index"], gpu["arch"], gpu["selected"]) for gpu in result["gpus"]] == [
        (0, "gfx1036", False),
        (1, "gfx1100", True),
    ]


def test_a_skipped_case_is_told_of_and_tried_again(card):
    small = ENV | {"STANDIN_DEVICES": "gfx1036;gfx1100,small,292"}
    result = card.run("tune-missing", *CASES, "--case", "f16,16,1,1,65536", env=small)
    assert {"case-skipped", "table-incomplete"} <= result.codes
    result = card.run("tune-missing", "--budget", "0", env=ENV)
    assert result["tables"][0]["rows"] == 3
    assert "table-incomplete" not in result.codes


def test_a_product_that_does_not_reach_the_table_is_tuned_last(card, tmp_path):
    routed_experts, scalar_gate = "f16,1,1280,2560,1280", "bf16,1,1,2560,1"
    env = ENV | {"STANDIN_KERNELS": "1:honest:5", "STANDIN_LOG": str(log := tmp_path / "launches")}
    card.run("tune-missing", *CASES, "--case", routed_experts, "--case", scalar_gate, env=env)
    assert log.read_text().splitlines()[-1].split()[3] == "1280"


def test_strix_halo_keeps_the_id_of_its_fast_path(card):
    card.cards("igpu", "halo")
    env = ENV | {"STANDIN_DEVICES": "gfx1036;gfx1151", "STANDIN_KERNELS": "1:honest:4.95,1177:honest:5"}
    result = card.run("tune-missing", *CASES, "--case", "bf16,1,320,10240,320", env=env)
    assert result.code == 0, result.out
    assert sorted(solutions(card / result["tables"][0]["path"])) == [1, 1, 1177]
