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
    results = measure(make_job(f"{FIRST},40:honest:6,41:honest:4", cases=(case, short), budget=AMPLE))
    assert [(result.case, result.solution) for result in results] == [
        (case, 1),
        (short, 1),
        (short, 41),
        (case, 41),
    ]


def test_cases_that_do_not_reach_the_table_come_last_in_both_passes(make_job, case):
    bypassed = case._replace(t=40)
    job = make_job(f"{FIRST},40:honest:4", cases=(bypassed, case), calls={bypassed: 0, case: 1}, budget=AMPLE)
    assert [result.case for result in measure(job)] == [case, bypassed, case, bypassed]


def test_without_a_budget_there_is_only_the_first_pass(make_job, launches):
    [result] = measure(make_job(f"{FIRST},40:honest:4"))
    assert result.solution == 1
    assert 40 not in {id_ for id_, *_ in launches()}


@pytest.mark.parametrize(("in_use", "winner"), [(40, 40), (41, 1), (99, 1)])
def test_the_row_in_use_runs_in_the_first_pass(make_job, case, in_use, winner):
    [result] = measure(make_job(f"{FIRST},40:honest:4,41:honest:20", in_use=(Row(case, in_use),)))
    assert (result.solution, result.note) == (winner, None)


@pytest.mark.parametrize(("budget", "timed"), [(0, range(1, 21)), (AMPLE, [*range(1, 9), 20])])
def test_the_first_pass_leaves_unlikely_kernels_only_to_a_wide_search(
    make_job, case, launches, budget, timed
):
    kernels = ",".join(["1:honest:5:128x128", *(f"{number}:honest:30:8x8" for number in range(2, 21))])
    job = make_job(kernels, {"STANDIN_FATAL_T": "1"}, in_use=(Row(case, 20),), budget=budget)
    # A second case stops the worker before any wide search.
    with contextlib.closing(measure(job._replace(cases=(case, case._replace(t=1))))) as results:
        next(results)
    assert {id_ for id_, *_ in launches()} == {0, *timed}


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


@pytest.mark.parametrize(
    ("kernels", "results"),
    [("1:honest:8,2:thrifty:8.5", [("won", 1), ("won", 2)]), ("1:thrifty:10", [("lost", 1), ("won", 1)])],
)
def test_a_case_that_dominates_the_chunk_is_decided_under_load(make_job, kernels, results):
    assert [
        (result.verdict, result.solution) for result in measure(make_job(kernels, budget=AMPLE))
    ] == results


def test_a_loss_that_stays_under_load_is_no_news(make_job):
    [result] = measure(make_job("1:honest:10", budget=AMPLE))
    assert result.verdict == "lost"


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
    earlier = known(case._replace(t=200)), known(odd), known(case._replace(n=4, t=10))
    results = list(measure(job._replace(known=earlier)))
    assert [result.case.t for result in results] == [10, 200]
    counts = [t for *_, t in launches()]
    assert counts.count(41) == 1
    assert 10 not in counts[counts.index(41) :]


def test_a_new_winner_is_tried_first_in_the_next_case(make_job, case, launches):
    earlier = known(case), known(case._replace(n=4), ms=1)
    list(measure(make_job(f"{FIRST},40:honest:6,41:honest:4", cases=(), known=earlier, budget=AMPLE)))
    assert list(dict.fromkeys(id_ for id_, _, _, n, *_ in launches() if n == 4))[:3] == [0, 1, 41]


def record_widening(job, results, seconds_each, monkeypatch):
    """Return when each case starts and when it must stop, by a clock that only the cases advance."""
    clock, started = SimpleNamespace(now=0), []

    def widen(present, limits, effort):
        started.append((clock.now, pytest.approx(limits.stop_at)))
        clock.now += seconds_each

    monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=lambda: clock.now))
    assignment = Assignment(job, banned={}, widened=set(), deadline=None)
    by_case = {result.case: result for result in results}
    worker._widen(SimpleNamespace(widen=widen), assignment, by_case, SimpleNamespace(send=lambda *_: None))
    return started


def test_each_case_gets_its_share_of_the_time_that_is_left(make_job, case, monkeypatch):
    results = [known(case._replace(n=n), ms=ms) for n, ms in [(1, 6), (2, 3), (3, 1)]]
    started = record_widening(make_job(FIRST, budget=105), results, 20, monkeypatch)
    assert started == [(0, 60), (20, 80), (40, 100)]  # the last 5 seconds are kept for finishing


def test_no_case_starts_at_the_end_of_the_budget(make_job, case, monkeypatch):
    results = [known(case._replace(n=n)) for n in range(1, 9)]
    started = record_widening(make_job(FIRST, budget=120), results, 58, monkeypatch)
    assert [start for start, _ in started] == [0, 58]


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
