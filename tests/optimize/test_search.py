"""The search's verdicts, on made-up starts."""

import pytest
from msgspec.structs import replace

from benchmarks.optimize_errors import run_search, simulate
from tests.optimize.support import FakeEngine


def verdicts(effects, **how):
    return [trial.verdict for trial in run_search(list(effects), FakeEngine(effects, **how))[0]]


@pytest.mark.parametrize(
    ("effect", "verdict", "starts"),
    [
        (1.5, "faster", 4),
        (1.3, "faster", 6),
        (1.06, "faster", 8),
        (1.05, "same", 2),
        (0.8, "slower", 2),
        ((2, 0.9, 2, 1), "slower", 6),
        ((2, 2, 2, 0.9), "slower", 6),
        ((2, 2, 2, 0.5), "slower", 2),
        ((1, 1, 1, 2), "same", 2),
        ((1, 1, 1.5, 1), "faster", 8),
        ("crash", "failed", 2),
        ("garbage", "wrong", 2),
    ],
)
def test_a_verdict_and_the_starts_that_it_takes(effect, verdict, starts):
    (trial,), started = run_search(["a"], FakeEngine({"a": effect}))
    assert (trial.verdict, len(started)) == (verdict, starts)


def test_each_is_tried_on_top_of_the_best_so_far_and_the_winner_and_the_first_settings_once_more():
    engine = FakeEngine({"a": 1.5, "b": "crash", "c": 1.0, "d": 2.0})
    found, _ = run_search("abcd", engine)
    assert [trial.gain for trial in found] == [1.5, None, 1.0, 2.0]
    assert engine.started == [[], ["a"], ["a", "b"], ["a", "c"], ["a", "d"], ["a", "d"], []]


@pytest.mark.parametrize("slow", [{1}, {1, 3}, {1, 3, 5}])
def test_a_lead_that_is_only_the_luck_of_the_starts_is_not_kept(slow):
    assert verdicts({"a": 1.0}, slow=slow) == ["same"]


@pytest.mark.parametrize("slow", [{1}, {2}, {2, 4}, {1, 2, 4, 6, 7}])
def test_slow_starts_do_not_hide_a_gain(slow):
    assert verdicts({"a": 1.3}, slow=slow) == ["faster"]


def test_a_table_is_not_called_slower_for_one_slow_start():
    assert verdicts({"table": 1.0}, slow={2}) == ["same"]


def test_small_losses_do_not_add_up():
    assert verdicts({"a": (2, 2, 2, 0.98), "b": (2, 2, 2, 0.98)}) == ["faster", "slower"]


@pytest.mark.parametrize(("effect", "verdict"), [("crash", "failed"), ("garbage", "wrong"), (1.0, "unclear")])
def test_a_winner_that_fails_its_second_start_is_dropped(effect, verdict):
    engine = FakeEngine({"a": 1.5})
    engine.before_start = lambda number: engine.effects.update({"a": effect} if number == 3 else {})
    assert run_search(["a"], engine)[0][0].verdict == verdict


def test_a_model_that_never_repeats_the_code_makes_no_trial_wrong():
    engine = FakeEngine({"a": 1.5})
    assert run_search(["a"], lambda *how: replace(engine(*how), recalled=False))[0][0].kept


def changing(engine, change):
    def measure(trials, to_beat):
        start = engine(trials)
        return replace(start, result=replace(start.result, series=change(trials, start.result.series)))

    return measure


def test_starts_with_different_drafters_do_not_compare():
    measure = changing(FakeEngine({"a": 1.5}), lambda trials, series: replace(series, drafter=trials))
    assert run_search(["a"], measure)[0][0].verdict == "unclear"


@pytest.mark.parametrize("odd", [1, 2, 3, 4])
def test_but_one_start_that_fell_back_costs_no_winner(odd):
    engine = FakeEngine({"a": 1.5})
    measure = changing(
        engine, lambda _, series: replace(series, drafter=["mtp"] * (len(engine.started) == odd))
    )
    assert run_search(["a"], measure)[0][0].verdict == "faster"


def test_a_lead_whose_further_starts_all_fall_back_is_not_kept():
    engine = FakeEngine({"a": 1.2})
    measure = changing(
        engine, lambda trials, series: replace(series, drafter=trials * (len(engine.started) > 2))
    )
    assert run_search(["a"], measure)[0][0].verdict == "unclear"


def test_fewer_runs_take_more_starts():
    engine = FakeEngine({"a": 1.5})
    run_search(
        ["a"], changing(engine, lambda _, series: replace(series, script=replace(series.script, runs=2)))
    )
    assert engine.started.count(["a"]) == 4


def test_a_lead_that_drowns_in_the_scatter_of_requests_is_not_kept():
    def scattered(_, series):
        return replace(
            series, speeds=[[own[0] * by for by in (0.5, 0.8, 1, 1.2, 2)] for own in series.speeds]
        )

    assert run_search(["a"], changing(FakeEngine({"a": 1.2}), scattered))[0][0].verdict == "unclear"


def test_the_error_rates_where_half_of_all_starts_are_slow():
    assert simulate({"bundle": 1.0}, 60)[0] < 0.02
    assert simulate({"bundle": 1.3}, 25)[0] > 0.95
