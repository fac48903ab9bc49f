"""The built-in tuner's search, on AMD's real libraries. The simulated card invents its times."""

import subprocess
import sys
import time

import pytest
from msgspec.structs import replace

from strata_setup.blas import HIPBLASLT, ROCBLAS
from strata_setup.catalog.table import Case, Row
from strata_setup.tuner.builtin import measure
from strata_setup.tuner.job import Job
from tests.thin_hip.card import SimulatedCard
from tests.thin_hip.fixtures import newer_rocm  # noqa: F401

pytestmark = pytest.mark.real_rocm

AMPLE = 300  # seconds: the search ends by itself long before
FIRST_PASS = 32  # of the heuristic's list
WIDE_OUTPUT = Case("f16o", 10240, 1024, 10240, 256)  # four slices of it outgrow rocBLAS's first workspace


@pytest.fixture
def make_job(monkeypatch, tmp_path):
    def make(card, library, cases, variables=(), **fields):
        monkeypatch.setattr(sys, "executable", card.python)
        env = card.environment(THIN_LOG=str(tmp_path / "launches"), **dict(variables))
        return Job(
            library, card.arch, card.version(library.name), tuple(cases), env, card.libraries, **fields
        )

    return make


@pytest.fixture
def launches(tmp_path):
    """Reads the kernels that were launched at a case's size, with the time that the card gave each."""

    def read(case):
        lines = [line.split() for line in (tmp_path / "launches").read_text().splitlines()]
        size = [str(case.n), str(case.k), str(case.t)]
        return {kernel: float(ms) for kernel, *sizes, ms in lines if sizes == size}

    return read


@pytest.fixture
def rdna4(newer_rocm):  # noqa: F811
    return SimulatedCard(newer_rocm, "gfx1201")


@pytest.fixture
def rdna2(newer_rocm):  # noqa: F811
    return SimulatedCard(newer_rocm, "gfx1030")


def test_the_winners_come_from_the_whole_list_and_the_library_accepts_them(make_job, rdna4, launches):
    cases = Case("bf16", 128, 256, 160, 1024), Case("f16", 640, 256, 640, 72)
    results = list(measure(make_job(rdna4, HIPBLASLT, cases, budget=AMPLE)))
    first_pass, last = results[: len(cases)], {result.case: result for result in results}
    for first, offered in zip(first_pass, rdna4.offered(cases), strict=True):
        winner = last[first.case]
        assert (winner.verdict, winner.note) == ("won", None)
        assert winner.solution in offered[FIRST_PASS:]
        assert winner.best_ms < first.best_ms
        assert len(offered) > 700
        assert len(launches(first.case)) < 0.75 * len(offered)  # the tiles in their names spare it the others
        assert winner.best_ms == pytest.approx(min(launches(first.case).values()), rel=0.01)

    answers = rdna4.judge(f"{winner.case} {winner.solution}" for winner in last.values())
    assert answers == [("accepted", winner.kernel) for winner in last.values()]


def test_the_budget_is_kept(make_job, rdna4):
    [first] = measure(make_job(rdna4, HIPBLASLT, [Case("bf16", 16, 64, 16, 8)]))
    minutes_of_work = tuple(replace(first, case=first.case._replace(k=8 * step)) for step in range(1, 2000))
    start = time.monotonic()
    list(measure(make_job(rdna4, HIPBLASLT, [], known=minutes_of_work, budget=2)))
    assert 1.5 < time.monotonic() - start < 20


@pytest.mark.parametrize(("mib", "fits"), [("16384", True), ("380", False)])
def test_kernels_that_split_k_are_candidates_where_their_memory_fits(make_job, rdna2, launches, mib, fits):
    *_, result = measure(make_job(rdna2, ROCBLAS, [WIDE_OUTPUT], {"THIN_MIB": mib}, budget=AMPLE))
    assert (result.verdict, result.note) == ("won", None)
    assert any("_GSU4_" in kernel for kernel in launches(WIDE_OUTPUT)) == fits
    assert rdna2.judge([f"{result.case} {result.solution}"])[0].verdict == "accepted"


def test_no_candidate_makes_the_engine_take_a_huge_workspace(rdna2):
    """At T = 8192, four slices take 1.25 GiB. Nothing is computed here, as that would take minutes."""
    script = f"""
from strata_setup.catalog.table import Case
from strata_setup.tuner.builtin import hip, operands, rocblas
device = hip.HipDevice(hip.load("amdhip64", {rdna2.libraries}))
library = rocblas.Rocblas(hip.load("rocblas", {rdna2.libraries}), device)
for t in 256, 8192:
    laid_out = operands.OperandBuffer(device).lay_out(Case("f16o", 10240, 1024, 10240, t))
    hip.queue(library.default(laid_out).launcher(t))
    print(len(library.all_candidates(laid_out)) > len(library.candidates(laid_out)))
"""
    said = subprocess.check_output([rdna2.python, "-c", script], env=rdna2.environment(THIN_COMPUTE="0"))
    assert said.split() == [b"True", b"False"]


@pytest.mark.parametrize(("mib", "fits"), [("16384", True), ("380", False)])
def test_a_row_that_needs_a_larger_workspace_can_be_verified(make_job, rdna2, mib, fits):
    listed_if_short, listed = rdna2.offered([WIDE_OUTPUT._replace(t=8), WIDE_OUTPUT])
    row = Row(WIDE_OUTPUT, min(set(listed_if_short) - set(listed)))
    [result] = measure(make_job(rdna2, ROCBLAS, [row.case], {"THIN_MIB": mib}, verify=(row,)))
    if fits:
        assert (result.solution, result.note) == (row.solution, None)
    else:
        assert result.verdict == "skipped"
        assert "MiB of workspace" in result.note
