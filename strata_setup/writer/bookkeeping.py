"""What a write adds to the ledger and to the journal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from strata_setup.engine.variables import OFF
from strata_setup.host.paths import HostPath, digest
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.plan import Plan
from strata_setup.state.journal import Entry
from strata_setup.state.ledger import Choices, Ledger, Line, key
from strata_setup.writer.changes import Change, rendered


class Books(NamedTuple):
    lines: Mapping[str, Line]  # that change in the ledger
    entries: Sequence[Entry]  # none where there is nothing that a user would want to take back


def books_for(plan: Plan, pending: Sequence[Change], ledger: Ledger) -> Books:
    by_path = {change.file.path: change for change in pending}
    copies = list(_copy_entries(plan, by_path, ledger))
    ledger_with_copies = ledger.updated(
        {key(entry.file(plan.common.host)): entry.line_after for entry in copies}
    )
    entries, has_new_choice = list(copies), False
    for each in (config.plan for config in plan.configs if config.plan.verdicts):
        path, change = each.facts.file, by_path.get(each.facts.file)
        before = ledger.line(path)
        after = _line(each, before or each.facts.line, ledger_with_copies)
        is_new_choice = after.choices != (before or each.facts.line).choices
        needs_other_copies = set(after.copies) - set(before.copies if before else ())
        uses_changed_copy = any(place in by_path for place in each.delivery.copies)
        is_adopted = after.sha256 != (before.sha256 if before else None)
        if change or is_new_choice or needs_other_copies or uses_changed_copy or is_adopted:
            known = each.facts.line if each.facts.common.is_as_we_left_it(path) and is_adopted else before
            entries.append(_entry(plan, path, change, known, after))
        has_new_choice = has_new_choice or is_new_choice
    lines = {key(entry.file(plan.common.host)): entry.line_after for entry in entries if entry.line_after}
    can_be_undone = has_new_choice or any(change.kind != "kept" for change in pending)
    return Books(lines, entries if can_be_undone else [])


def env_line(plan: ConfigPlan, choices: Choices) -> Line:
    """For an env file that holds this plan."""
    settings = plan.delivery.settings
    waiting = {name: value for name, value in settings.items() if name not in OFF} | choices.set_aside
    return Line(
        kind="env",
        sha256=digest(rendered(plan, choices.format, settings)),
        variables=waiting if choices.off else dict(settings),
        lib_dirs=list(plan.scenario.order.lib_dirs),
        choices=choices,
    )


def _copy_entries(plan: Plan, by_path: Mapping[HostPath, Change], ledger: Ledger) -> Iterator[Entry]:
    offers = {place: offer for config in plan.configs for place, offer in config.plan.delivery.copies.items()}
    for place, offer in offers.items():
        if (change := by_path.get(place)) and change.kind == "copy":
            line = Line(kind="copy", sha256=offer.file.sha256, provenance=offer.provenance)
            yield _entry(plan, place, change, ledger.line(place), line)


def _line(plan: ConfigPlan, before: Line, ledger: Ledger) -> Line:
    choices = plan.wishes.choices
    line = env_line(plan, choices) if plan.facts.common.env_file else _config_line(plan, before, choices)
    places = [key(parcel.place) for parcel in plan.delivery.parcels]
    copies = [name for name in places if name in ledger.files]
    start = plan.facts.log.start if plan.facts.log else None
    # The next line about a table in that log could pass for the new table's, while the engine runs on.
    is_swap = plan.changes_tables and any(verdict.today.loads for verdict in plan.verdicts)
    return replace(
        line,
        copies=before.copies if choices.off else copies,
        outdated_start=start.mark if start and is_swap else before.outdated_start,
    )


def _config_line(plan: ConfigPlan, before: Line, choices: Choices) -> Line:
    started_from, theirs = plan.wishes.settings, plan.facts.today.order.lib_dirs
    ours = {
        name: value
        for name, value in plan.delivery.settings.items()
        if value == before.variables.get(name) or value != started_from.get(name)
    }
    lib_dirs = [
        each for each in plan.scenario.order.lib_dirs if each in (before.lib_dirs or ()) or each not in theirs
    ]
    return Line(
        kind="config", variables=before.variables if choices.off else ours, lib_dirs=lib_dirs, choices=choices
    )


def _entry(plan: Plan, path: HostPath, change: Change | None, before: Line | None, after: Line) -> Entry:
    entry = Entry(
        path=str(path),
        kind=after.kind,
        outside_root=path.tree is not plan.common.host.tree,
        line_before=before,
        line_after=after,
    )
    if not change:
        return entry
    if change.kind == "config":
        return replace(entry, edits=list(change.edits))
    if change.backup:
        return replace(entry, sha256=after.sha256, backup=change.backup.name)
    text = None if change.file.old is None else change.file.old.decode(errors="surrogateescape")
    return replace(entry, sha256=after.sha256, before=text)
