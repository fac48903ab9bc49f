"""How often `bench` gives a wrong verdict, in a seeded simulation of its sampling.

python -m benchmarks.bench_errors [--trials N]
"""

import argparse
import random
from collections.abc import Sequence
from statistics import mean

from strata_setup.benchmark import statistics
from strata_setup.planner.trust import RUNS
from strata_setup.state.results import Comparison

# Relative standard deviations. Three published requests span 1.7 of them on average, so the widest published
# range at 4K (591 to 707) gives 10%, that at 16K (1156 to 1217) 3%, and that of decoding (34.0 to 40.7) 8%.
PUBLISHED = {"4K": 0.10, "16K": 0.03, "decode": 0.08}
HOSTS = {
    "Steady": dict.fromkeys(PUBLISHED, 0.01),
    "As published": PUBLISHED,
    "Half as wide again": {name: 1.5 * scatter for name, scatter in PUBLISHED.items()},
}


def trial(chance: random.Random, scatter: float, gain: float, runs: int = RUNS) -> Comparison:
    def arm(speed: float, other: Sequence[float] = ()) -> list[float]:
        speeds: list[float] = []
        while statistics.needs_more(speeds, runs, other):
            speeds.append(speed * chance.lognormvariate(0, scatter))
        return speeds

    plain = arm(1000)
    return statistics.compare(plain, arm(1000 * gain, plain), runs)


def false_alarms(host: dict[str, float], trials: int, runs: int = RUNS) -> float:
    """Return the share of runs on identical arms in which any row says `faster` or `slower`."""
    chance = random.Random(1)
    rows = ([trial(chance, scatter, 1, runs) for scatter in host.values()] for _ in range(trials))
    return mean(any(row.verdict in ("faster", "slower") for row in run) for run in rows)


def found(host: dict[str, float], gain: float, trials: int, runs: int = RUNS) -> float:
    """Return the share of runs in which both sizes of prompt get the true verdict."""
    chance, truth = random.Random(2), "faster" if gain > 1 else "slower"
    rows = ([trial(chance, host[size], gain, runs) for size in ("4K", "16K")] for _ in range(trials))
    return mean(all(row.verdict == truth for row in run) for run in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    trials = parser.parse_args().trials
    print("| Scatter | Runs | False alarms | +30% found | -23% found | +10% found | Requests at 4K |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, runs in [*((name, RUNS) for name in HOSTS), ("As published", 3)]:
        host, chance = HOSTS[name], random.Random(3)
        rates = [
            false_alarms(host, trials, runs),
            *(found(host, gain, trials, runs) for gain in (1.3, 0.77, 1.1)),
        ]
        requests = mean(trial(chance, host["4K"], 1.3, runs).table.requests or 0 for _ in range(trials))
        print(f"| {name} | {runs} | {' | '.join(f'{rate:.1%}' for rate in rates)} | {requests:.0f} |")


if __name__ == "__main__":
    main()
