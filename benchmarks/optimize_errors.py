"""How often `optimize` keeps a useless bundle or misses a gain, in a seeded simulation of its search.

python -m benchmarks.optimize_errors [--trials N]
"""

import argparse
import math
import random
from collections.abc import Callable, Mapping, Sequence
from statistics import mean

from msgspec.structs import replace

from benchmarks.bench_errors import PUBLISHED
from strata_setup.benchmark import search, statistics
from strata_setup.planner.trust import RUNS
from strata_setup.state.results import ArmResult, Conditions, Script, Series, TrialStart, Workload

# Each request's relative standard deviation, by its tokens. The short and middle prompts get that of 4K.
SCATTER = {2048: PUBLISHED["4K"], 6144: PUBLISHED["4K"], 16384: PUBLISHED["16K"], None: PUBLISHED["decode"]}
SLOW_START = 0.85
_SCRIPT = Script(seed=0, runs=RUNS, asked=[], workloads=[Workload(tokens=size, words=1) for size in SCATTER])
_CONDITIONS = Conditions(tables={}, libraries={}, engine=None, cards=[])


def run_search(
    names: Sequence[str], measure: Callable[[list[str], Series | None], TrialStart]
) -> tuple[list[search.Trial], list[TrialStart]]:
    """Run the real search on made-up starts. `measure` gets a start's trials, and the series to beat."""
    starts = [measure([], None)]
    while isinstance(step := search.review(names, starts), search.NextStart):
        start = measure(step.trials, search.timed(step.trials[:-1], starts)[-1])
        starts.append(replace(start, is_recheck=step.is_recheck))
    return step, starts


def start_of(trials: list[str], speeds: list[list[float]]) -> TrialStart:
    """Return a start that has timed these speeds, for each size in `SCATTER`."""
    series = Series(script=_SCRIPT, speeds=speeds)
    result = ArmResult(conditions=_CONDITIONS, measured="", series=series, doubt=None)
    return TrialStart(trials=trials, result=result, recalled=True)


def simulate(gains: Mapping[str, float], runs: int, *, slow_share: float = 0.5) -> tuple[float, float]:
    """Return the share of searches that keep the last of these bundles, and the starts that one takes."""
    chance = random.Random(1)

    def measure(trials: list[str], to_beat: Series | None) -> TrialStart:
        luck = SLOW_START if chance.random() < slow_share else 1
        prompt, decode = 1000 * luck * math.prod(map(gains.__getitem__, trials)), 80 * luck
        timed = []
        for at, (tokens, scatter) in enumerate(SCATTER.items()):
            speeds: list[float] = []
            while statistics.needs_more(speeds, RUNS, to_beat.speeds[at] if to_beat else ()):
                speeds.append((prompt if tokens else decode) * chance.lognormvariate(0, scatter))
            timed.append(speeds)
        return start_of(trials, timed)

    searches = [run_search(list(gains), measure) for _ in range(runs)]
    return mean(trials[-1].kept for trials, _ in searches), mean(len(starts) for _, starts in searches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    runs = parser.parse_args().trials
    cases = {
        "Useless": {"bundle": 1.0},
        "Useless, after a table that gains 50%": {"table": 1.5, "bundle": 1.0},
        "+10%": {"bundle": 1.1},
        "+20%": {"bundle": 1.2},
        "+30%": {"bundle": 1.3},
        "+30%, after a table that gains 50%": {"table": 1.5, "bundle": 1.3},
        "+50%": {"bundle": 1.5},
    }
    print("| The bundle | Kept, if half of all starts are 15% slow | Starts | Kept, if none is | Starts |")
    print("|---|---:|---:|---:|---:|")
    for name, gains in cases.items():
        results = (simulate(gains, runs, slow_share=share) for share in (0.5, 0))
        print(
            f"| {name} | {' | '.join(f'{kept:.1%} | {starts:.1f}' for kept, starts in results)} |", flush=True
        )


if __name__ == "__main__":
    main()
