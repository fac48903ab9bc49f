"""Which cases the wide search takes, in which order, and how far."""

import pytest

from strata_setup.catalog.table import Case, Measurement
from strata_setup.tuner.builtin.ranking import QUICK, THOROUGH, UNDER_LOAD
from strata_setup.tuner.builtin.schedule import plan_wide_search

A, B, C, D = (Case("f16", n, 64, n, 512) for n in (1, 2, 3, 4))


def plan(times, calls=()):
    results = [Measurement(case, "won", 1, default_ms=1000, best_ms=ms) for case, ms in times.items()]
    return {step.case: step for step in plan_wide_search(results, dict(calls))}


def test_a_share_is_time_by_calls_and_the_largest_goes_first():
    steps = plan({A: 10, B: 1}, {A: 1, B: 30})
    assert [(case, step.share) for case, step in steps.items()] == [(B, 0.75), (A, 0.25)]


def test_a_lost_case_counts_with_the_time_of_the_default():
    results = [Measurement(A, "lost", 1, default_ms=1, best_ms=9), Measurement(B, "won", 1, 9, 3)]
    assert [step.share for step in plan_wide_search(results, {})] == [0.75, 0.25]


def test_a_skipped_case_is_left_out():
    results = [Measurement(A, "skipped"), Measurement(B, "none", default_ms=1)]
    assert [step.case for step in plan_wide_search(results, {})] == [B]


def test_a_case_of_an_unknown_model_counts_as_an_average_one():
    assert plan({A: 1, B: 1, C: 1, D: 1}, {A: 10, B: 30, D: 0})[C].share == pytest.approx(1 / 3)


def test_the_smallest_cases_are_left_out_while_together_they_cannot_matter():
    assert list(plan({A: 98.7, B: 0.5, C: 0.45, D: 0.35})) == [A, B]


def test_a_short_chunk_counts_as_much_as_a_long_one_and_goes_first():
    long = A._replace(t=8192)
    assert [(case, step.share) for case, step in plan({long: 1000, A: 1}).items()] == [(A, 1), (long, 1)]


def test_a_chunk_has_every_shape_at_its_nearest_count():
    odd = B._replace(t=256)
    assert plan({A: 3, A._replace(t=8192): 50, odd: 1})[odd].share == 0.25


def test_a_case_that_does_not_reach_the_table_comes_last_and_gets_least():
    steps = plan({A: 100, B: 9, C: 1}, {A: 0, B: 1, C: 1})
    assert list(steps) == [B, C, A]
    assert steps[A].breadth < steps[C].breadth < steps[B].breadth


def test_cases_count_alike_if_none_reaches_the_table():
    assert [step.share for step in plan({A: 3, B: 1}, {A: 0, B: 0}).values()] == [0.75, 0.25]


def test_at_equal_shares_the_shorter_product_tries_more_kernels():
    steps = plan({A: 16, B: 1}, {A: 1, B: 16})
    assert steps[B].breadth > 3 * steps[A].breadth


def test_a_larger_share_is_sampled_with_more_effort():
    assert [step.effort for step in plan({A: 85, B: 10, C: 5}).values()] == [UNDER_LOAD, THOROUGH, QUICK]


def test_the_limits_carry_the_breadth():
    step = plan({A: 1})[A]
    assert step.choose_limits([], stop_at=0).breadth == step.breadth


def test_the_seeds_are_the_solutions_of_the_case_and_of_its_three_nearest_of_that_type():
    results = [Measurement(A._replace(n=n), "won", n) for n in (9, 5, 1, 3, 2)]
    other_type = Measurement(A._replace(dtype="bf16"), "won", 7)
    assert plan({A: 1})[A].choose_limits([other_type, *results], stop_at=0).seeds == [1, 2, 3, 5]
