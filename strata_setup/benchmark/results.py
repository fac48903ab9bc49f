"""Adding to `bench.json`."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from strata_setup.benchmark import arms, trials
from strata_setup.benchmark.search import Trial
from strata_setup.host.paths import HostPath
from strata_setup.planner.plan import TargetPlan
from strata_setup.planning import HostPlan
from strata_setup.state.ledger import key
from strata_setup.state.load import read_benchmarks
from strata_setup.state.results import Benchmarks, Search, TrialStart
from strata_setup.writer import files
from strata_setup.writer.transaction import new_files_owner, transaction

T = TypeVar("T")


def require_storable(plan: HostPlan) -> None:
    """Fail now, and not after minutes of work, if a result could not be stored."""
    known = read_benchmarks(plan.state)
    new_files_owner(plan)
    files.validate([files.stored(plan.state.benchmarks, known)])


def store(plan: HostPlan, change: Callable[[Benchmarks], Benchmarks]) -> list[HostPath]:
    """Change the results as they are at this moment, and return the files that changed."""
    with transaction(plan) as opened:
        known = read_benchmarks(plan.state)
        changed = change(known)
        return opened.replace_all([files.stored(plan.state.benchmarks, changed)]) if changed != known else []


def store_search(plan: HostPlan, target: TargetPlan, search: Search) -> list[HostPath]:
    """Keep what `optimize` has tried on a target."""
    return store(
        plan, lambda known: replace(known, searches=with_entry(known.searches, key(target.file), search))
    )


def store_table(
    plan: HostPlan, target: TargetPlan, trial: Trial, starts: Sequence[TrialStart]
) -> list[HostPath]:
    """Keep what the table's trial showed. Against no table at all, that is as good as a result of `bench`."""
    name, benchmark = key(target.file), trials.table_benchmark(target, starts)
    is_evidence = trial.verdict in ("faster", "same") and arms.today_is_plain(target)
    beaten = target.conditions if trials.did_harm(target, trial, starts) else None

    def change(known: Benchmarks) -> Benchmarks:
        if is_evidence and benchmark and benchmark.is_evidence:
            known = replace(known, results=with_entry(known.results, name, benchmark))
        return replace(known, beaten=with_entry(known.beaten, name, beaten))

    return store(plan, change)


def with_entry(entries: Mapping[str, T], name: str, entry: T | None) -> dict[str, T]:
    """Return the entries with a new one for a config. None takes its entry out."""
    return {other: kept for other, kept in {**entries, name: entry}.items() if kept is not None}
