"""Which kernels the screen launches, on a track whose times come from a list."""

import math
from types import SimpleNamespace

from strata_setup.tuner.builtin.native import Kernel
from strata_setup.tuner.builtin.screen import Screen
from strata_setup.tuner.builtin.track import Runner, Track

SHORT, FULL = 256, 4096


def screened(kernels, closing=math.inf):
    """The solutions launched at full size. Each kernel has a family, a short time and a full one."""
    launched = []

    def kernel(solution, family, short_ms, full_ms):
        return Kernel(lambda t: (solution, t, short_ms if t == SHORT else full_ms), family=lambda: family)

    def sample(launch, *_):
        solution, t, ms = launch
        if t == FULL:
            launched.append(solution)
        return ms

    problem = SimpleNamespace(workspace=0, case=SimpleNamespace(t=FULL))
    reporter = SimpleNamespace(running=lambda *_: None)
    track = Track(problem, kernel(0, None, 1, 10), SimpleNamespace(sample=sample), reporter)
    track.default_ms = 10
    for solution, fields in kernels.items():
        track.runners[solution] = Runner(solution, kernel(solution, *fields), FULL, bonus=1)
    Screen(track, times={}, seeds=[1], closing=closing).run()
    return launched


def test_one_kernel_speaks_for_its_family():
    small_tiles = {solution: ("small", 1 + solution / 1000, 30) for solution in range(10, 50)}
    assert screened({1: ("good", 1, 10), **small_tiles}) == [1, 10]


def test_a_family_that_is_slow_only_on_short_products_gets_its_turn():
    hopeless = dict.fromkeys(range(10, 50), ("bad", 9, 90))
    large_tiles = {2: ("large", 2, 9.5), 3: ("large", 2.1, 9)}
    assert screened({1: ("good", 1, 10), **hopeless, **large_tiles}) == [1, 2, 3]


def test_at_closing_time_only_the_seeds_are_tried():
    assert screened(dict.fromkeys(range(1, 50), ("good", 1, 10)), closing=-math.inf) == [1]
