"""Findings on the engine's speed switches."""

from collections.abc import Iterator

from strata_setup.engine.switches import RAM_GUARD
from strata_setup.errors import OPTIMIZE, WRITE, Command
from strata_setup.findings import Finding, note, some_of, warning
from strata_setup.planner.plan import TargetPlan

_LAPSED = "The engine or the card has changed since `optimize` set"


def on_switches(target: TargetPlan) -> Iterator[Finding]:
    """Word the switches that have lapsed, those yet to be tried, and the engine's RAM guard."""
    if target.lapsed:
        message = f"{_LAPSED} {some_of(target.lapsed)}, which may now override better defaults."
        yield warning("switches-lapsed", message, WRITE._replace(remark="then run optimize again"))
    untried = target.untried_bundles
    for bundle in untried:
        message = f"Not tried yet: {bundle.what} ({bundle.name}). Owners report {bundle.gain}."
        yield note("optimize-untried", message, optimize_command(target))
    if RAM_GUARD in target.logged_phrases:
        message = f'The log says "{RAM_GUARD} ...": to spare RAM, the engine reads long prompts more slowly.'
        can_try = any(bundle.cures == RAM_GUARD for bundle in untried)
        yield note("ram-guard", message, optimize_command(target) if can_try else "free some RAM")


def on_withdrawn(target: TargetPlan) -> Iterator[Finding]:
    """Word the switches that a write of this plan has taken out."""
    if withdrawn := [name for name, value in target.switch_edits.items() if value is None]:
        message = f"{_LAPSED} {some_of(withdrawn)}, so this write went back to the engine's defaults."
        yield warning("switches-lapsed", message, optimize_command(target))


def optimize_command(target: TargetPlan) -> Command:
    """Return the command that optimizes this very config."""
    return OPTIMIZE.plus(*(("--config", target.file.argument) if target.is_one_of_several else ()))
