"""Which kernels the prefilter launches, with a timer whose times come from a list."""

import math
from types import SimpleNamespace

from strata_setup.tuner.builtin.hip import GemmKernel
from strata_setup.tuner.builtin.ranking import Prefilter
from strata_setup.tuner.builtin.timing import CandidatePool, TimedKernel

SHORT, FULL = 256, 4096


def launch_all(kernels, stop_at=math.inf):
    """Return the solutions launched at full size. Each kernel has a family, a short time and a full one."""
    launched = []

    def kernel(solution, family, short_ms, full_ms):
        return GemmKernel(lambda t: (solution, t, short_ms if t == SHORT else full_ms), family=lambda: family)

    def sample(launch, *_):
        solution, t, ms = launch
        if t == FULL:
            launched.append(solution)
        return ms

    operands = SimpleNamespace(workspace=0, case=SimpleNamespace(t=FULL))
    sender = SimpleNamespace(announce=lambda *_: None)
    pool = CandidatePool(operands, kernel(0, None, 1, 10), SimpleNamespace(sample=sample), sender)
    pool.default_ms = 10
    for solution, fields in kernels.items():
        pool.candidates[solution] = TimedKernel(solution, kernel(solution, *fields), FULL, bonus=1)
    Prefilter(pool, times={}, seeds=[1], stop_at=stop_at).run()
    return launched


def test_one_kernel_speaks_for_its_family():
    small_tiles = {solution: ("small", 1 + solution / 1000, 30) for solution in range(10, 50)}
    assert launch_all({1: ("good", 1, 10), **small_tiles}) == [1, 10]


def test_a_family_that_is_slow_only_on_short_products_gets_its_turn():
    hopeless = dict.fromkeys(range(10, 50), ("bad", 9, 90))
    large_tiles = {2: ("large", 2, 9.5), 3: ("large", 2.1, 9)}
    assert launch_all({1: ("good", 1, 10), **hopeless, **large_tiles}) == [1, 2, 3]


def test_at_the_end_of_the_budget_only_the_seeds_are_tried():
    assert launch_all(dict.fromkeys(range(1, 50), ("good", 1, 10)), stop_at=-math.inf) == [1]
