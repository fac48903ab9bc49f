"""Writing a plan: its files, the ledger and the journal, in one transaction."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.files import TableRecord, load
from strata_setup.engine.variables import OFF, ours_in
from strata_setup.errors import SetupError
from strata_setup.facts.settings import open_env_file
from strata_setup.findings import Finding, warning
from strata_setup.host.paths import HostPath
from strata_setup.listener import Listener
from strata_setup.planner.plan import TargetPlan
from strata_setup.planning import HostPlan
from strata_setup.state.folder import BadState
from strata_setup.state.ledger import FileRecord, Journal, JournalEntry, Ledger, key, link_to
from strata_setup.state.load import read_journal, read_ledger
from strata_setup.writer import files
from strata_setup.writer.changes import Change, changes, paths_of
from strata_setup.writer.files import Replacement, stored
from strata_setup.writer.journal import capped
from strata_setup.writer.library import library_writes, with_kernel_names
from strata_setup.writer.transaction import transaction


def apply(plan: HostPlan, listener: Listener) -> tuple[list[Change], list[Finding]]:
    """Write a plan. With nothing to change it needs no write access, so that a read-only host is fine."""
    pending, findings = changes(plan), list[Finding]()
    if pending or plan.unfinished or _journal_entries(plan, [], _ledger_now(plan)):
        files.validate(change.file for change in pending)
        with transaction(plan, [*paths_of(pending), *(target.file for target in plan.targets)]) as opened:
            ledger = read_ledger(plan.host, plan.state)  # again: another writer may have come first
            _require_same_choices(plan, ledger)
            _require_same_tables(plan)
            pending = changes(plan, ledger)
            entries = _journal_entries(plan, pending, ledger)
            records = [stored(plan.state.ledger, _ledger_after(plan, ledger, entries))] if entries else []
            try:
                if entries and _is_worth_undoing(plan, pending, ledger):
                    writes = capped(plan.host, [*read_journal(plan.host, plan.state), entries])
                    records.append(stored(plan.state.journal, Journal(writes=writes)))
            except BadState as trouble:
                findings.append(
                    warning("state-file-bad", f"{trouble}. This write cannot be undone.", trouble.cure)
                )
            opened.replace_all([*_records_of_carried(plan), *(change.file for change in pending), *records])
            listener.wrote([*opened.finished, *paths_of(pending)])
    with contextlib.suppress(SetupError):  # the settings are right without them
        if named := {file.path: file for file in _kernel_names(plan)}:
            with transaction(plan) as opened:
                opened.replace_all(named.values())
    return pending, findings


def _ledger_now(plan: HostPlan) -> Ledger:
    try:
        return read_ledger(plan.host, plan.state)
    except BadState:
        return plan.ledger


def _require_same_choices(plan: HostPlan, ledger: Ledger) -> None:
    """Refuse a plan that has waited, as for the user's yes, while another run switched the tables off."""
    for target in plan.targets:
        record = ledger.record(target.file)
        if record and record.choices not in (target.record.choices, target.choices):
            raise SetupError(f"the choices for {target.file} changed while we were planning", "run again")


def _require_same_tables(plan: HostPlan) -> None:
    """Refuse a plan that would name a table which has been removed or changed since."""
    for target in plan.targets:
        for placed in filter(target.is_in_place, target.placements):
            if load(placed.place).data != placed.table.data and not placed.is_copy:
                raise SetupError(
                    f"{placed.place} changed while we were planning. Nothing was written", "run again"
                )


def _is_worth_undoing(plan: HostPlan, pending: Sequence[Change], ledger: Ledger) -> bool:
    """Tell whether a write changes a choice, or a file outside the state folder."""
    earlier = {target.file: ledger.record(target.file) or target.record for target in plan.targets}
    has_new_choice = any(
        target.cards and target.choices != earlier[target.file].choices for target in plan.targets
    )
    return has_new_choice or any(change.kind != "kept" for change in pending)


def _ledger_after(plan: HostPlan, ledger: Ledger, entries: Sequence[JournalEntry]) -> Ledger:
    return ledger.updated({key(entry.file(plan.host)): entry.record_after for entry in entries})


def _journal_entries(plan: HostPlan, pending: Sequence[Change], ledger: Ledger) -> list[JournalEntry]:
    """Return an entry for each file that changes, or whose record does."""
    by_path = {change.file.path: change for change in pending}
    entries = list(_entries_of_copies(plan, by_path, ledger))
    with_copies = _ledger_after(plan, ledger, entries)
    for target in (target for target in plan.targets if target.cards):
        if target.is_held and target.file not in by_path:
            continue
        recorded, change = ledger.record(target.file), by_path.get(target.file)
        before = recorded or target.record
        after = _record_after(plan, target, change, before, with_copies)
        needs_other_copies = set(after.copies) - set(recorded.copies if recorded else ())
        uses_changed_copy = any(place in by_path for place in target.copies)
        is_adopted = after.sha256 != (recorded.sha256 if recorded else None)
        has_news = (after.choices, after.winners) != (before.choices, before.winners)
        if change or has_news or needs_other_copies or uses_changed_copy or is_adopted:
            known = (
                target.record if target.written and (target.env_file or target.record.variables) else recorded
            )
            entries.append(_entry(plan, target.file, change, known, after))
    return entries


def _entries_of_copies(
    plan: HostPlan, by_path: Mapping[HostPath, Change], ledger: Ledger
) -> Iterator[JournalEntry]:
    copies = {place: table for target in plan.targets for place, table in target.copies.items()}
    for place, table in copies.items():
        if (change := by_path.get(place)) and change.kind == "copy":
            record = FileRecord(kind="copy", sha256=table.sha256, provenance=table.provenance)
            yield _entry(plan, place, change, ledger.record(place), record)


def _record_after(
    plan: HostPlan, target: TargetPlan, change: Change | None, before: FileRecord, ledger: Ledger
) -> FileRecord:
    record = _env_file_record(plan, target, change) if target.env_file else _config_record(target, before)
    places = [key(placed.place) for placed in target.placements]
    marks = "\n".join(log.start.mark for log in target.logs if log.start)
    launches = [overlay.env for overlay in target.overlays if overlay.kind == "launch"]
    # The next line about a table in that log could pass for the new table's, while the engine runs on.
    is_swap = target.changes_tables and any(card.today.loads for card in target.cards)
    return replace(
        record,
        choices=target.choices,
        copies=before.copies if target.choices.off else [name for name in places if name in ledger.files],
        outdated_start=marks if marks and is_swap else before.outdated_start,
        overridden=ours_in(launches[0]) if launches else {},
    )


def _env_file_record(plan: HostPlan, target: TargetPlan, change: Change | None) -> FileRecord:
    choices = target.choices
    waiting = {name: value for name, value in target.variables.items() if name not in OFF} | choices.set_aside
    record = FileRecord(
        kind="env",
        variables=waiting if choices.off else _our_variables(target, target.record),
        lib_dirs=[*map(str, target.after.folders)],
        choices=choices,
    )
    text = change.file.new if change else files.replacement(target.file, None).old
    return replace(record, sha256=open_env_file(plan.host, text or b"", record).our_digest)


def _our_variables(target: TargetPlan, before: FileRecord) -> dict[str, str]:
    """Return the variables that we set, now or earlier, and not the user."""
    return {
        name: value
        for name, value in target.variables.items()
        if value == before.variables.get(name) or value != target.base_settings.get(name)
    }


def _config_record(target: TargetPlan, before: FileRecord) -> FileRecord:
    users_own = set(target.before.lib_dirs) - set(before.lib_dirs or ())
    return FileRecord(
        kind="config",
        variables=before.variables if target.choices.off else _our_variables(target, before),
        link=link_to(target.file),
        lib_dirs=[entry for entry in target.after.lib_dirs if entry not in users_own],
        winners=target.winners,
    )


def _entry(
    plan: HostPlan, path: HostPath, change: Change | None, before: FileRecord | None, after: FileRecord
) -> JournalEntry:
    is_outside = path.tree is not plan.host.tree
    entry = JournalEntry(
        path=str(path), kind=after.kind, outside_root=is_outside, record_before=before, record_after=after
    )
    if not change:
        return entry
    if change.kind == "config":
        return replace(entry, edits=list(change.edits))
    old = change.file.old
    if old and change.kind == "env":  # the other lines may hold secrets, and stay out of the journal
        old = open_env_file(plan.host, old, before, plan.options.format).our_text
    text = None if old is None else old.decode(errors="surrogateescape")
    return replace(entry, sha256=after.sha256, before=text)


def _records_of_carried(plan: HostPlan) -> list[Replacement]:
    tables = (placed.table for target in plan.targets for placed in target.placements)
    carried = {table.path: table for table in tables if table.is_new}
    return [library_writes(plan.state, table, table.record)[0] for table in carried.values() if table.record]


def _source_of(plan: HostPlan, target: TargetPlan, carried: TableRecord) -> Iterator[Replacement]:
    """Keep the table that a copy was carried from, if that has its names only in a file beside it."""
    for file in (*target.tables, *target.before.files.values()):
        if (
            file.id == carried.source_id
            and file.listed_names
            and not file.is_kept
            and file.provenance != "shipped"
        ):
            record = TableRecord(rows=len(file.rows), sha256=file.sha256, provenance=file.provenance)
            yield from library_writes(plan.state, file, record.with_names(file.listed_names))


def _kernel_names(plan: HostPlan) -> Iterator[Replacement]:
    """Keep each table in use with its kernels' names, so that an upgrade cannot change them in silence."""
    for target in plan.targets:
        in_use = [(placed.arch, placed.table) for placed in target.placements]
        in_use += [(card.arch, card.best) for card in target.cards if card.best and card.logged]
        lasting = [file for file in target.tables if file.origin in ("state", "shipped")]
        for arch, file in in_use:
            table = file.parsed
            if table.blas is not HIPBLASLT or target.after.fit(file, arch).ids != "fit" or table.arch != arch:
                continue
            if file.record and file.record.lost:  # a later build may have those kernels again
                yield from _source_of(plan, target, file.record)
            known = (twin.names for twin in lasting if twin.data == file.data)
            if file.is_new or any(names and not names.inferred for names in known):
                continue
            record = file.record or TableRecord(
                rows=len(file.rows), sha256=file.sha256, provenance=file.provenance
            )
            named = with_kernel_names(record, file, plan.build(target, table.blas, arch))
            if named.kernels and not named.inferred:
                yield from library_writes(plan.state, file, named)
