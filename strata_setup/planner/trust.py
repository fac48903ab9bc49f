"""How far a comparison of two starts can be trusted, whether it is new or stored."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from strata_setup.facts.target import TargetFacts
from strata_setup.host import chips
from strata_setup.host.rocm import sortable
from strata_setup.state.results import Benchmark, Comparison

RUNS = 5  # the fewest samples that count
LEAST_GAIN = 0.03
START_NOISE = 1.3  # whole starts have been seen to run up to 23% slower than others
_STEADY_ENGINE = "0.1.46"  # that of Strata 0.2.1


def starts_differ(facts: TargetFacts, archs: Iterable[str], logged_version: str | None) -> bool:
    """Tell whether whole starts of this engine may differ on one of these cards."""
    version = logged_version or (facts.engine.version if facts.engine else None) or ""
    is_unsteady = not facts.windows and sortable(version) < sortable(_STEADY_ENGINE)
    return is_unsteady and any(arch in chips.STARTS_DIFFER for arch in archs)


def doubted(benchmark: Benchmark, reach: float) -> Benchmark:
    """Return a result in which each ratio of speeds up to `reach` is `unclear`."""
    limit = reach * (1 + LEAST_GAIN) if reach else 1

    def judged(row: Comparison) -> Comparison:
        return replace(row, verdict="unclear") if 1 / limit < row.gain < limit else row

    decode = judged(benchmark.decode) if benchmark.decode else None
    return replace(benchmark, prompt=list(map(judged, benchmark.prompt)), decode=decode)


def evidence_in(facts: TargetFacts, stored: Benchmark) -> Benchmark | None:
    """Return what counts of a stored result."""
    reach = START_NOISE if starts_differ(facts, stored.archs, stored.engine_version) else 0
    has_few_runs = any(len(row.table.samples) < RUNS for row in stored.rows)
    trusted = doubted(stored, math.inf if has_few_runs else reach)
    return trusted if trusted.is_evidence else None
