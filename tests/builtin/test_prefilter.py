"""Which kernels the prefilter launches, with a timer that reads each kernel's time from the kernel."""

import math
from types import SimpleNamespace

import pytest

from strata_setup.catalog.table import Case
from strata_setup.tuner.builtin.hip import GemmKernel, LaunchRefused, Tile
from strata_setup.tuner.builtin.hipblaslt import parse_tile
from strata_setup.tuner.builtin.history import TimeHistory
from strata_setup.tuner.builtin.prefilter import Prefilter, SearchLimits
from strata_setup.tuner.builtin.timing import CandidatePool, TimedKernel

CASE, SHORT = Case("f16", 512, 512, 512, 4096), 256
SQUARE, NEAR_SQUARE, TINY = Tile(128, 128), Tile(128, 160), Tile(16, 16)


class Setting:
    """Holds a pool whose kernels each have a tile, a time, and a time for the short product."""

    def __init__(self, kernels, history=None, case=CASE):
        self.launched, self.history, self.refusing = [], history or TimeHistory(), set()
        operands, sender = SimpleNamespace(workspace=0, case=case), SimpleNamespace(announce=lambda *_: None)
        self.pool = CandidatePool(operands, self._make_kernel(0, None, 10), self, sender)
        self.pool.default_ms = 10
        for solution, fields in kernels.items():
            self.pool.candidates[solution] = TimedKernel(
                solution, self._make_kernel(solution, *fields), case.t, 1
            )

    def _make_kernel(self, solution, tile, ms, short_ms=None):
        return GemmKernel(lambda t: (solution, t, short_ms if t == SHORT else ms), tile=lambda: tile)

    def sample(self, launch, *_):
        solution, t, ms = launch
        if t == self.pool.case.t:
            self.launched.append(solution)
        return ms

    def run(self, launch, _):
        if launch[0] in self.refusing:
            raise LaunchRefused("was refused")

    def filter(self, patience=3, seeds=(1,), **limits):
        """Return the solutions that a run of the prefilter launches at full size."""
        self.launched = []
        Prefilter(self.pool, self.history, SearchLimits(patience, seeds, **limits)).run()
        return self.launched


def many(first, count, *fields):
    return dict.fromkeys(range(first, first + count), fields)


def test_the_search_ends_after_so_many_misses_in_a_row():
    assert Setting({1: (SQUARE, 10), **many(10, 40, TINY, 30)}).filter() == [1, 10, 11, 12]


def test_progress_renews_the_patience_but_a_tie_does_not():
    times = [12, 12, 9, 12, 8.95, 12, 1]
    # The tiles are so unlike that the forecast keeps the order of the list.
    kernels = {10 + number: (Tile(1 << 4 * number, 1), ms) for number, ms in enumerate(times)}
    assert Setting({1: (Tile(1, 1 << 20), 10), **kernels}).filter() == [1, 10, 11, 12, 13, 14, 15]


def test_a_long_list_gets_more_patience():
    assert len(Setting({1: (SQUARE, 10), **many(10, 99, TINY, 30)}).filter(breadth=0.1)) == 1 + 10


def test_tiles_near_a_fast_one_go_before_those_near_a_slow_one():
    kernels = {1: (SQUARE, 10), 2: (TINY, 30), **many(10, 40, Tile(16, 24), 30), 90: (NEAR_SQUARE, 9)}
    assert Setting(kernels).filter(seeds=[1, 2])[2] == 90


def test_a_slow_kernel_turns_the_search_to_other_tiles():
    kernels = {1: (Tile(512, 8), 10), **many(10, 40, TINY, 30), 90: (SQUARE, 9)}
    assert Setting(kernels).filter()[:3] == [1, 10, 90]


def test_a_fast_kernel_draws_the_search_to_its_neighbours():
    kernels = {1: (Tile(512, 8), 10), 10: (SQUARE, 9), 11: (TINY, 30), 12: (NEAR_SQUARE, 9)}
    assert Setting(kernels).filter() == [1, 10, 12, 11]


def test_of_two_equal_forecasts_the_less_certain_goes_first():
    middling = 10 * 2**0.5  # which scores what an unknown kernel is expected to
    kernels = {1: (Tile(512, 8), 10), 2: (SQUARE, middling - 0.1), 10: (SQUARE, 20), 11: (TINY, 20)}
    assert Setting(kernels).filter(seeds=[1, 2])[2] == 11


def test_the_nearest_cases_are_those_most_alike():
    history = TimeHistory()
    for t in 16, 8192, 512:
        history.times[CASE._replace(t=t)][1] = 1
    assert [case.t for case in history.find_nearest(CASE, 2)] == [8192, 512]


def test_a_short_kernel_gets_a_second_sample_unless_it_is_far_behind():
    setting = Setting({1: (SQUARE, 0.01), 2: (SQUARE, 0.02), 3: (SQUARE, 0.03)})
    setting.pool.default_ms = 0.01
    assert setting.filter() == [1, 1, 2, 2, 3]


@pytest.mark.parametrize(
    ("name", "outputs", "tile"),
    [
        ("Cijk_Alik_Bljk_HSS_BH_UserArgs_MT128x64x32_MI16x16x1", 0, Tile(128, 64, 1)),
        ("Cijk_Alik_Bljk_HSS_BH_MT16x32x8_SE", 4, Tile(16, 32, 4)),
        ("Cijk_Alik_Bljk_HSS_BH_MT16x32x8_SE", 1000, Tile(16, 32, 16)),
        ("Custom_Cijk_MT0x0", 0, None),
        ("", 0, None),
    ],
)
def test_a_tile_comes_from_the_name_and_the_workspace(name, outputs, tile):
    assert parse_tile(name, outputs * 4 * CASE.n * CASE.t, CASE) == tile


def test_a_split_of_k_makes_another_tile():
    kernels = {1: (Tile(512, 8), 10), **many(10, 40, TINY, 30), 90: (TINY._replace(slices=8), 9)}
    assert Setting(kernels).filter()[:3] == [1, 10, 90]


def test_every_variant_of_the_best_tile_is_timed():
    assert len(Setting({1: (SQUARE, 10), **many(10, 40, SQUARE, 30)}).filter()) == 41


def test_the_winner_of_the_most_like_case_goes_first():
    history = TimeHistory()
    for t, winner in (16, 10), (8192, 11), (64, 12):
        earlier = {**many(10, 3, SQUARE, 20), winner: (SQUARE, 10)}
        Setting(earlier, history, CASE._replace(t=t)).filter(math.inf)
    assert Setting(many(10, 3, SQUARE, 10), history).filter()[0] == 11


def test_a_fast_tile_of_the_other_type_is_a_hint():
    earlier = Setting({1: (SQUARE, 10), 2: (TINY, 30)}, case=CASE._replace(dtype="bf16"))
    earlier.filter()
    assert Setting({10: (TINY, 30), 11: (SQUARE, 10)}, earlier.history).filter()[0] == 11


def test_of_two_like_kernels_the_one_that_is_loaded_goes_first():
    earlier = Setting({11: (SQUARE, 10)}, case=Case("f16", 1, 1, 1, 1))
    earlier.filter()
    assert Setting(many(10, 2, SQUARE, 10), earlier.history).filter()[0] == 11


def test_the_wide_search_takes_over_the_times_of_the_first_pass_at_the_present_clocks():
    first_pass = Setting({1: (SQUARE, 10), 2: (TINY, 30)})
    first_pass.filter()
    wide = Setting({1: (SQUARE, 20), 2: (TINY, 60), 3: (NEAR_SQUARE, 40)}, first_pass.history)
    assert wide.filter() == [1, 3]
    assert [candidate.ms for candidate in wide.pool.ranked()] == [20, 40, 60]


def test_a_disqualified_leader_is_forgotten_and_rules_nothing_out():
    setting = Setting({1: (None, 1, 0.1), **many(10, 40, None, 10, 1)})
    assert setting.filter() == [1]
    setting.pool.disqualify(1, "gave a wrong result")
    assert len(setting.filter()) == 40
    assert 1 not in setting.history.times[CASE]


@pytest.mark.parametrize(("runner_up_ms", "more"), [(10.5, 0), (12, 3)])
def test_the_search_goes_on_only_if_no_kernel_is_near_a_lost_leader(runner_up_ms, more):
    setting = Setting({1: (SQUARE, 10), 2: (SQUARE, runner_up_ms), **many(10, 40, TINY, 30)})
    prefilter = Prefilter(setting.pool, setting.history, SearchLimits(patience=3, seeds=[1, 2]))
    prefilter.run()
    setting.pool.disqualify(1, "gave a wrong result")
    prefilter.run()
    assert len(setting.launched) == 5 + more


def test_kernels_that_refuse_a_count_are_neither_timed_nor_misses():
    setting = Setting({1: (SQUARE, 10), **many(10, 40, TINY, 1), 90: (TINY, 20)})
    setting.refusing, setting.pool.refused_counts = set(range(10, 50)), {CASE.t - 1}
    assert setting.filter() == [1, 90]


def test_an_id_with_a_bonus_is_timed_whatever_its_forecast():
    setting = Setting({1: (SQUARE, 10), **many(10, 40, TINY, 30)})
    setting.pool.candidates[49].bonus = 1.018
    assert 49 in setting.filter()


def test_without_tiles_every_kernel_with_a_chance_is_timed_whatever_the_patience():
    hopeless, slow_only_when_short = many(10, 40, None, 90, 9), many(60, 10, None, 11, 2)
    launched = Setting({1: (None, 10, 1), **hopeless, **slow_only_when_short}).filter()
    assert launched == [1, *slow_only_when_short]


def test_at_the_end_of_the_budget_only_the_seeds_are_tried():
    kernels = {**many(1, 40, SQUARE, 10), **many(50, 40, None, 10, 1)}
    assert Setting(kernels).filter(stop_at=-math.inf) == [1]


def test_the_times_of_a_shape_start_with_the_nearest_count():
    history = TimeHistory()
    for case in CASE._replace(t=16), CASE._replace(n=8), CASE._replace(t=8192):
        history.times[case][1] = 1
    assert list(history.find_shape_times(CASE)) == [8192, 16]
