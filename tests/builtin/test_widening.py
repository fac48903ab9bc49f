"""The wide search. hipBLASLt's first pass takes 32 kernels, so those planted behind them wait for it."""

import contextlib
import os
import signal
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from strata_setup.catalog.table import Measurement, Row
from strata_setup.tuner.builtin import measure, worker
from strata_setup.tuner.builtin.protocol import Assignment

AMPLE = 300  # seconds: the search ends by itself long before
FIRST = ",".join(["1:honest:8", *(f"{number}:honest:30" for number in range(2, 33))])


@pytest.fixture
def library():
    return "hipblaslt"


def known(case, solution=1, ms=8):
    return Measurement(case, "won", solution, default_ms=10, best_ms=ms)


def children():
    found = set()
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):  # it has just ended
            if f"\nPPid:\t{os.getpid()}\n".encode() in Path("/proc", process, "status").read_bytes():
                found.add(process)
    return found


def test_every_case_has_a_result_before_any_is_widened(make_job, case):
    short = case._replace(t=40)
    results = measure(make_job(f"{FIRST},40:honest:6,41:honest:4", cases=(short, case), budget=AMPLE))
    assert [(result.case, result.solution) for result in results] == [
        (short, 1),
        (case, 1),
        (case, 41),
        (short, 41),
    ]


def test_without_a_budget_there_is_only_the_first_pass(make_job, launches):
    [result] = measure(make_job(f"{FIRST},40:honest:4"))
    assert result.solution == 1
    assert 40 not in {id_ for id_, *_ in launches()}


@pytest.mark.parametrize(("in_use", "winner"), [(40, 40), (41, 1), (99, 1)])
def test_the_row_in_use_runs_in_the_first_pass(make_job, case, in_use, winner):
    [result] = measure(make_job(f"{FIRST},40:honest:4,41:honest:20", in_use=(Row(case, in_use),)))
    assert (result.solution, result.note) == (winner, None)


def test_verifying_never_widens(make_job, case):
    [result] = measure(make_job(f"{FIRST},40:honest:4", verify=(Row(case, 1),), budget=AMPLE))
    assert result.solution == 1


def test_a_winner_of_the_wide_search_passes_every_gate(make_job, case):
    kinds = "wrong", "nan", "padding", "before", "idle", "odd", "ragged", "spill", "refuse", "abort", "fault"
    planted = [f"{number}:{kind}:1" for number, kind in enumerate(kinds, 40)]
    first, wide = measure(make_job(",".join([FIRST, *planted, "90:honest:6"]), budget=AMPLE))
    assert (first.solution, wide.solution, wide.best_ms) == (1, 90, pytest.approx(6))


def test_a_result_stays_unless_another_kernel_is_really_faster(make_job):
    [result] = measure(make_job(f"{FIRST},40:honest:7.99,41:wrong:1", budget=AMPLE))
    assert result.solution == 1


@pytest.mark.parametrize("kernel", ["honest:11", "wrong:5"])
def test_a_case_that_was_not_won_is_widened_too(make_job, kernel):
    first = ",".join(f"{number}:{kernel}" for number in range(1, 33))
    results = list(measure(make_job(f"{first},40:honest:5", budget=AMPLE)))
    assert [result.verdict == "won" for result in results] == [False, True]


def test_a_solution_that_cannot_be_timed_again_is_not_replaced(make_job, case):
    job = make_job("1:unlisted:2,2:honest:5", cases=(), known=(known(case, 1, ms=2),), budget=AMPLE)
    assert list(measure(job)) == []


@pytest.mark.parametrize("library", ["rocblas"])
def test_a_default_that_stays_is_no_news(make_job):
    [result] = measure(make_job("1:honest:9.9", budget=AMPLE))
    assert (result.verdict, result.solution) == ("lost", None)


def test_a_solution_that_now_crashes_is_withdrawn(make_job, case):
    [result] = measure(make_job("1:abort:8", cases=(), known=(known(case),), budget=AMPLE))
    assert (result.case, result.verdict, result.solution) == (case, "none", None)
    assert "solution 1 crashed" in result.note


def test_a_library_that_fails_in_the_wide_search_costs_no_result(make_job, case, launches):
    earlier = tuple(known(case._replace(t=t)) for t in range(1, 9))
    job = make_job(FIRST, {"STANDIN_DEFAULT": "abort:1"}, cases=(), known=earlier, budget=AMPLE)
    assert list(measure(job)) == []
    assert len(launches()) == 3  # and then it gives up


def test_a_restart_goes_on_where_the_search_was(make_job, case, launches):
    odd = case._replace(n=8, t=41)
    kernels = f"{FIRST},40:honest:4"
    job = make_job(kernels, {"STANDIN_FATAL_T": "41"}, cases=(), budget=AMPLE)
    earlier = known(case._replace(t=200), ms=100), known(odd, ms=8), known(case._replace(n=4, t=10), ms=1)
    results = list(measure(job._replace(known=earlier)))
    assert [result.case.t for result in results] == [200, 10]
    counts = [t for *_, t in launches()]
    assert counts.count(41) == 1
    assert 200 not in counts[counts.index(41) :]


def test_the_costliest_shape_comes_first_and_skipped_cases_never(make_job, case):
    cheap, costly = case._replace(n=8), case._replace(t=20)
    skipped = Measurement(case._replace(n=4), "skipped")
    earlier = known(cheap, ms=8), skipped, known(costly, ms=4)  # for each token, that is twice as much
    results = measure(make_job(f"{FIRST},40:honest:2", cases=(), known=earlier, budget=AMPLE))
    assert [result.case for result in results] == [costly, cheap]


def test_the_winners_of_neighbours_are_tried_first(make_job, case, launches):
    earlier = known(case, 5), known(case._replace(n=1, ldy=1), 20, ms=1), known(case._replace(t=70), 30)
    other_type = known(case._replace(dtype="f16"), 9, ms=1)
    list(measure(make_job(FIRST, cases=(), known=(*earlier, other_type), budget=AMPLE)))
    assert list(dict.fromkeys(id_ for id_, *_ in launches()))[:4] == [0, 5, 30, 20]


def test_a_new_winner_is_tried_first_in_the_next_case(make_job, case, launches):
    earlier = known(case), known(case._replace(n=4), ms=1)
    list(measure(make_job(f"{FIRST},40:honest:6,41:honest:4", cases=(), known=earlier, budget=AMPLE)))
    assert list(dict.fromkeys(id_ for id_, _, _, n, *_ in launches() if n == 4))[:3] == [0, 1, 41]


def test_the_end_of_the_budget_is_left_for_the_case_at_hand(make_job, case, monkeypatch):
    clock, started = SimpleNamespace(now=0), []

    def widen(present, seeds, stop_at):
        started.append((clock.now, stop_at))
        clock.now += 58

    monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=lambda: clock.now))
    results = {case._replace(t=t): known(case._replace(t=t)) for t in range(1, 9)}
    assignment = Assignment(make_job(FIRST, budget=120), banned={}, widened=set(), deadline=None)
    worker._widen(SimpleNamespace(widen=widen), assignment, results, SimpleNamespace(send=lambda *_: None))
    assert started == [(0, 115), (58, 115)]


def test_hopeless_kernels_get_only_a_short_product(make_job, case, launches):
    long = case._replace(n=4, ldy=4, k=8, t=4096)
    hopeless = ",".join(f"{number}:honest:40" for number in range(40, 80))
    job = make_job(f"{FIRST},{hopeless},90:honest:5", {"STANDIN_TOKENS": "4096"}, cases=(), budget=AMPLE)
    [result] = measure(job._replace(known=(known(long),)))
    assert result.solution == 90
    assert {t for id_, *_, t in launches() if 40 <= id_ < 80} == {256}


def test_kernels_that_refuse_what_the_leader_refused_are_not_ranked(make_job, launches):
    odd = ",".join(f"{number}:odd:{number / 100}" for number in range(100, 200))
    *_, result = measure(make_job(f"{FIRST},{odd},90:honest:5", budget=AMPLE))
    assert result.solution == 90
    assert "was refused" in result.note
    assert sum(id_ >= 100 for id_, *_ in launches()) < 3 * 100


def test_the_budget_ends_even_a_kernel_that_hangs(make_job):
    before = children()
    results = measure(make_job(f"{FIRST},40:hang:1", {"STRATA_SETUP_KERNEL_TIMEOUT": "100"}, budget=0.5))
    assert next(results).solution == 1
    start = time.monotonic()
    assert list(results) == []
    assert time.monotonic() - start < 30
    assert children() == before


def test_the_budget_holds_without_a_first_pass(make_job, case):
    job = make_job("1:hang:1", {"STRATA_SETUP_KERNEL_TIMEOUT": "100"}, cases=(), budget=1)
    start = time.monotonic()
    assert list(measure(job._replace(known=(known(case),)))) == []
    assert time.monotonic() - start < 30


def test_closing_the_search_leaves_no_process(make_job):
    before = children()
    results = measure(make_job(f"{FIRST},40:hang:1", budget=AMPLE))
    next(results)
    assert children() != before
    results.close()
    assert children() == before


def test_an_interrupt_leaves_no_process(make_job):
    before = children()
    results = measure(make_job(f"{FIRST},40:hang:1", budget=AMPLE))
    next(results)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            next(results)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert children() == before
