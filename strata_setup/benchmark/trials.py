"""What `optimize` can try on a target, and one start of the server with some of it."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import msgspec
import psutil

from strata_setup.benchmark import arms, search, statistics
from strata_setup.benchmark.config import Secrets, private_config
from strata_setup.benchmark.errors import ServerFailed, WrongArm
from strata_setup.benchmark.request import BenchRequest
from strata_setup.benchmark.run import Launcher
from strata_setup.benchmark.search import TABLE, NextStart, Trial
from strata_setup.engine import model, variables
from strata_setup.engine.log import Start
from strata_setup.engine.switches import Bundle
from strata_setup.host.paths import digest
from strata_setup.planner.plan import TargetPlan
from strata_setup.state.results import Benchmark, TrialStart

SIZES = (2048, 6144, 16384)  # away from 3072 and 4096, where the engine changes its ways
_LEAST_FREE_RAM = _MOST_SWAPPED = 1 << 30


def changes_kernels(target: TargetPlan) -> bool:
    """Tell whether a write would give the engine other tables, libraries or routes than it has."""
    env = {name: value for name, value in target.before.env.items() if name not in target.lapsed}
    before = target.before._replace(env=env)
    pairs = ((model.predict(before, card.arch), card.planned) for card in target.cards)
    return before.libraries != target.after.libraries or not all(arms.runs_the_same(*pair) for pair in pairs)


def has_table_to_try(target: TargetPlan) -> bool:
    """Tell whether the plan has a table, and today's settings do not run it as planned."""
    return bool(arms.tuned_cards(target)) and changes_kernels(target)


def terms_of(target: TargetPlan, original: Mapping[str, Any], request: BenchRequest) -> str:
    """Digest all that two runs must share for their starts to compare. No secret goes into it."""
    config, _ = private_config(original, Secrets(original, target.shell), {}, {})
    today = [(card.today.file and card.today.file.sha256, card.today.tuned) for card in target.cards]
    libraries = [library.identity for library in target.before.libraries.values()]
    engine_env = {name: value for name, value in target.before.env.items() if variables.is_engines(name)}
    shared, _ = private_config({"env": engine_env}, Secrets({"env": engine_env}, {}), {}, {})
    terms = [
        config,
        shared,
        today,
        libraries,
        target.conditions,
        target.bundles,
        request.tokens,
        request.samples,
    ]
    return digest(json.dumps(msgspec.to_builtins(terms), sort_keys=True).encode())


def start_with(
    launcher: Launcher,
    target: TargetPlan,
    wanted: NextStart,
    bundles: Sequence[Bundle],
    request: BenchRequest,
    earlier: Sequence[TrialStart],
) -> TrialStart:
    """Start the server with some trials, time it, and check its answer.

    Only the first settings may not fail.
    """
    own = [bundle for bundle in bundles if bundle.name in wanted.trials]
    settings = launcher.planned_settings()[1] if TABLE in wanted.trials else arms.todays_settings(target)
    planned = target.variables if TABLE in wanted.trials else {}
    withdrawn = dict.fromkeys(name for name in target.lapsed if name not in planned)
    settings = settings._replace(
        title=" + ".join(wanted.trials) or settings.title,
        switches={**withdrawn, **{name: value for bundle in own for name, value in bundle.env.items()}},
    )
    to_beat = search.timed(wanted.trials[:-1], earlier)
    start = partial(TrialStart, trials=wanted.trials, is_recheck=wanted.is_recheck)
    try:
        with launcher.serving(settings, _memory_watch(own)) as meter:
            series = meter.measure(
                request,
                to_beat[-1] if to_beat else None,
                lambda: _require_effect(own, launcher.check(settings)[0]),
            )
            recalled = meter.recalls_a_code(series.script)
        result, logged = launcher.result(settings, series)
        _require_effect(own, logged)
    except (ServerFailed, WrongArm) as failure:
        if not wanted.trials:
            raise
        return start(failure=str(failure.for_user(launcher.secrets.hide)))
    return start(result=result, recalled=recalled, phrases=sorted(logged.phrases))


def table_benchmark(target: TargetPlan, starts: Sequence[TrialStart]) -> Benchmark | None:
    """Compare the fastest starts without and with the table's trial, as `bench` would."""
    fastest = (start for settings in ([], [TABLE]) for start in search.starts_of(settings, starts)[-1:])
    if len(measured := [start.result for start in fastest if start.result]) < 2:
        return None
    before, after = measured
    return statistics.compare_arms(before, after, arms.doubts(target, before.series, after.series))


def did_harm(target: TargetPlan, table: Trial, starts: Sequence[TrialStart]) -> bool:
    """Tell whether the table did so badly that no later write is to give it to the engine."""
    benchmark = table_benchmark(target, starts) if table.verdict == "slower" else None
    is_surely_slower = bool(benchmark and any(row.verdict == "slower" for row in benchmark.rows))
    return is_surely_slower or table.verdict in ("failed", "wrong")


def _require_effect(bundles: Sequence[Bundle], start: Start) -> None:
    for bundle in bundles:
        if not bundle.took_effect(start.phrases):
            lacking = " or ".join(f'"{proof}"' for proof in bundle.proofs.values())
            sign = f'still says "{bundle.cures}"' if bundle.cures in start.phrases else f"lacks {lacking}"
            raise WrongArm(f"{bundle.name} did not take effect: the engine's log {sign}")


def _memory_watch(bundles: Sequence[Bundle]) -> Callable[[], None]:
    """Return a function that gives a start up before it runs the machine out of RAM, if a bundle could."""
    if not any(bundle.takes_ram for bundle in bundles):
        return lambda: None
    swap_once_loaded = cache(psutil.swap_memory)

    def watch() -> None:
        if psutil.virtual_memory().available < _LEAST_FREE_RAM:
            raise ServerFailed("less than 1 GiB of RAM was left")
        if swap_once_loaded().used + _MOST_SWAPPED < psutil.swap_memory().used:
            raise ServerFailed("the machine began to swap")

    return watch
