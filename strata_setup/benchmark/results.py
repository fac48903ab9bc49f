"""Adding to `bench.json`."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from strata_setup.host.paths import HostPath
from strata_setup.planning import Plan
from strata_setup.state.load import read_benchmarks
from strata_setup.state.results import Benchmarks
from strata_setup.writer import files
from strata_setup.writer.transaction import new_files_owner, transaction

T = TypeVar("T")


def require_storable(plan: Plan) -> None:
    """Fail now, and not after minutes of work, if a result could not be stored."""
    known = read_benchmarks(plan.state)
    new_files_owner(plan)
    files.validate([files.stored(plan.state.benchmarks, known)])


def store(plan: Plan, change: Callable[[Benchmarks], Benchmarks]) -> list[HostPath]:
    """Change the results as they are at this moment, and return the files that changed."""
    with transaction(plan) as opened:
        known = read_benchmarks(plan.state)
        changed = change(known)
        return opened.replace_all([files.stored(plan.state.benchmarks, changed)]) if changed != known else []


def with_entry(entries: Mapping[str, T], name: str, entry: T | None) -> dict[str, T]:
    """Return the entries with a new one for a config. None takes its entry out."""
    return {other: kept for other, kept in {**entries, name: entry}.items() if kept is not None}
