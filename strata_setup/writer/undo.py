"""Taking back the last write, or all of them."""

import contextlib
import json
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from strata_setup.engine.config import read_config
from strata_setup.engine.launch import as_started
from strata_setup.engine.log_reader import read_log
from strata_setup.errors import UNDO, BadInput
from strata_setup.facts.settings import open_env_file
from strata_setup.facts.sharing import users_of
from strata_setup.findings import Finding, counted, note
from strata_setup.host.paths import HostPath, digest, parse_json
from strata_setup.listener import Listener
from strata_setup.planning import HostPlan
from strata_setup.state.ledger import Edit, FileRecord, Journal, JournalEntry, Ledger, Member, key
from strata_setup.state.load import read_journal, read_ledger
from strata_setup.writer.changes import Change, paths_of
from strata_setup.writer.files import Replacement, replacement, stored
from strata_setup.writer.journal import Writes, entry_for, folded
from strata_setup.writer.jsonedit import revert
from strata_setup.writer.transaction import new_files_owner, transaction

_WITHOUT_IT = "repair that, or take back only another config with --config"


def take_back(plan: HostPlan, listener: Listener) -> tuple[list[Change], list[Finding]]:
    """Take back the last write to the files that the options mean. The plan needs no targets."""
    new_files_owner(plan)
    nothing = note("nothing-to-undo", f"{plan.state.path} has no record of such a write.")
    known = [entry.file(plan.host) for write in read_journal(plan.host, plan.state) for entry in write]
    if not known and not plan.unfinished:
        return [], [nothing]
    with transaction(plan, known) as opened:
        listener.wrote(opened.finished)
        if opened.finished_an_undo:
            return [], [note("write-unfinished", "An undo that had been killed is now finished.")]
        writes = read_journal(plan.host, plan.state)
        at = next((at for at in reversed(range(len(writes))) if _is_meant(plan, writes[at])), None)
        findings = list(_later_outputs(plan, writes if at is None else writes[at + 1 :]))
        if at is None:
            return [], [nothing, *findings]
        outcomes, records = _undo_of(plan, writes, at)
        undone = [outcome for outcome in outcomes if isinstance(outcome, Change)]
        opened.replace_all([*(change.file for change in undone), *records], is_undo=True)
        listener.wrote(paths_of(undone))
    findings += [outcome for outcome in outcomes if isinstance(outcome, Finding)]
    if not any(entry.edits or entry.sha256 for entry in writes[at]):
        findings.append(
            note("choice-undone", "That write changed only a remembered choice, which is taken back.")
        )
    if earlier := sum(_is_meant(plan, write) for write in writes[:at]):
        message = f"{counted(earlier, 'earlier write')} can still be taken back."
        findings.append(note("writes-remain", message, UNDO.plus("--all")))
    return undone, findings


def take_all_back(plan: HostPlan, listener: Listener) -> tuple[list[Change], list[Finding]]:
    """Take back all that we wrote to the files that the options mean: by the journal, then by the ledger."""
    new_files_owner(plan)
    known = [entry.file(plan.host) for write in read_journal(plan.host, plan.state) for entry in write]
    known += map(plan.host.path, read_ledger(plan.host, plan.state).files)
    outcomes: list[Change | Finding] = []
    if known or plan.unfinished:
        with transaction(plan, known) as opened:
            listener.wrote(opened.finished)
            for with_all_last in (_with_journal_folded, _with_ledger_as_a_write):
                found, records = _undo_of(plan, writes := with_all_last(plan), len(writes) - 1)
                undone = [outcome for outcome in found if isinstance(outcome, Change)]
                opened.replace_all([*(change.file for change in undone), *records], is_undo=True)
                listener.wrote(paths_of(undone))
                outcomes += found
    if not outcomes and not listener.written:
        outcomes.append(note("nothing-to-undo", f"{plan.state.path} has no record of such a write."))
    return (
        [outcome for outcome in outcomes if isinstance(outcome, Change)],
        [outcome for outcome in outcomes if isinstance(outcome, Finding)],
    )


def _with_journal_folded(plan: HostPlan) -> Writes:
    """Return the journal with all that is meant moved into one last write."""
    meant, others = [], []
    for write in read_journal(plan.host, plan.state):
        staying = [entry for entry in write if entry.kind == "copy" or not _is_named(plan, entry)]
        if _is_meant(plan, write) and all(entry.kind == "copy" for entry in staying):
            staying = []
        meant.append([entry for entry in write if entry not in staying])
        others.append(staying)
    return [*others, folded(plan.host, meant)]


def _with_ledger_as_a_write(plan: HostPlan) -> Writes:
    """Return the journal, and as a last write what is ours beyond it. Earlier releases dropped old writes."""
    records = read_ledger(plan.host, plan.state).files.items()
    entries = (entry_for(plan.host, name, record) for name, record in records if record.kind != "copy")
    return [*read_journal(plan.host, plan.state), [entry for entry in entries if _is_named(plan, entry)]]


def _named_files(plan: HostPlan) -> list[HostPath] | None:
    """Return the files of the engine, config or output that the options name; None if they name none."""
    if plan.output:
        return [plan.output]
    if not (plan.options.engine or plan.options.config):
        return None
    return [target.config.path if target.config else plan.state.env_file for target in plan.discovered]


def _is_named(plan: HostPlan, entry: JournalEntry) -> bool:
    named = _named_files(plan)
    return named is None or any(map(entry.file(plan.host).same, named))


def _is_meant(plan: HostPlan, write: Sequence[JournalEntry]) -> bool:
    if settings := [entry for entry in write if entry.kind != "copy"]:
        return any(_is_named(plan, entry) for entry in settings)
    tunings = [target.engine.tuning for target in plan.discovered if target.engine]  # it wrote copies alone
    return _named_files(plan) is None or any(entry.file(plan.host).parent in tunings for entry in write)


def _later_outputs(plan: HostPlan, writes: Writes) -> Iterator[Finding]:
    """Tell of a later write to an env file: the journal does not say which engine that was for."""
    env_files = [entry.file(plan.host) for write in writes for entry in write if entry.kind == "env"]
    for file in env_files[-1:] if not plan.output else ():
        message = f"A later write went to {file}, which stays as it is."
        yield note("undo-skipped", message, UNDO.plus("--output", file.argument))


def _undo_of(plan: HostPlan, writes: Writes, at: int) -> tuple[list[Change | Finding], list[Replacement]]:
    """Work out the undo of one write. Settings go back first, so that none ever names a copy that is gone."""
    host, ledger = plan.host, read_ledger(plan.host, plan.state)
    chosen = [entry for entry in writes[at] if entry.kind != "copy" and _is_named(plan, entry)]
    staying = [entry for entry in writes[at] if entry not in chosen]
    if all(entry.kind == "copy" for entry in staying):
        copies, staying = staying, []
    else:  # the copies of this write serve another of its configs too
        copies = []
    remaining = [write for write in (*writes[:at], staying, *writes[at + 1 :]) if write]
    ledger = ledger.updated({key(entry.file(host)): _record_before(plan, entry, ledger) for entry in chosen})
    outcomes = [outcome for entry in reversed(chosen) for outcome in _revert(plan, entry)]
    needed = _needed_copies(ledger, remaining)
    for entry in (*copies, *_left_over(plan, ledger, [*remaining, copies])):
        name = key(entry.file(host))
        # An earlier copy that comes back serves the journal's files as it did before.
        brings_back = entry.before is not None or not chosen
        content = [entry for write in writes for entry in write] if brings_back else chosen
        others = users_of(host, plan, ledger, entry.file(host), but=[known.file(host) for known in content])
        if not others and (brings_back or name not in needed):
            outcomes += _revert(plan, entry)
            ledger = ledger.updated({name: _record_before(plan, entry, ledger)})
    return outcomes, [
        stored(plan.state.ledger, ledger),
        stored(plan.state.journal, Journal(writes=remaining)),
    ]


def _needed_copies(ledger: Ledger, writes: Writes) -> set[str]:
    """Return the copies that any file needs now, or after a further undo."""
    records = [*ledger.files.values(), *(entry.record_before for write in writes for entry in write)]
    return {name for record in records if record for name in record.copies}


def _left_over(plan: HostPlan, ledger: Ledger, writes: Writes) -> Iterator[JournalEntry]:
    """Yield the copies whose own write has been taken back, and which stayed for another config."""
    journaled = {key(entry.file(plan.host)) for write in writes for entry in write}
    for name, record in ledger.files.items():
        if record.kind == "copy" and name not in journaled:
            is_outside = plan.host.path(name).tree is not plan.host.tree
            yield JournalEntry(path=name, kind="copy", outside_root=is_outside, sha256=record.sha256)


def _record_before(plan: HostPlan, entry: JournalEntry, ledger: Ledger) -> FileRecord | None:
    """Return a file's record after the undo. What `tables use` chose stays chosen: no write chose it."""
    now = ledger.record(entry.file(plan.host))
    pins = now.choices.tables if now else {}
    running = _start_with_a_table(plan, entry)
    if not (entry.record_before or pins or running):
        return None
    record = entry.record_before or FileRecord(kind=entry.kind)
    choices = replace(record.choices, tables=pins)
    return replace(record, choices=choices, outdated_start=running or record.outdated_start)


def _start_with_a_table(plan: HostPlan, entry: JournalEntry) -> str | None:
    """Mark a config's last start if it loaded a table: while that engine runs on, its log looks current."""
    with contextlib.suppress(BadInput):
        config = read_config(plan.host, entry.file(plan.host)) if entry.edits else None
        starts = map(read_log, as_started(plan.host, config).logs if config else ())
        return "\n".join(start.mark for start in starts if start.enabled) or None
    return None


def _revert(plan: HostPlan, entry: JournalEntry) -> Iterator[Change | Finding]:
    """Yield what taking back one entry does to its file."""
    if not entry.edits and not entry.sha256:
        return
    file = replacement(entry.file(plan.host), None)._replace(fix=_WITHOUT_IT)
    if file.old is None:
        yield note("undo-skipped", f"{file.path} is gone.")
    elif entry.kind == "config":
        yield from _revert_config(file, entry.edits)
    elif (reverted := _with_earlier_lines(plan, entry, file.old)) is not None:
        yield Change(file._replace(new=reverted), entry.kind)
    elif digest(file.old) != entry.sha256:
        yield note("undo-skipped", f"{file.path} changed since our write, and stays as it is.")
    elif not entry.backup:
        text = None if entry.before is None else entry.before.encode(errors="surrogateescape")
        yield Change(file._replace(new=text), entry.kind)
    elif (backup := replacement(file.path.parent / entry.backup, None)).old is None:
        message = f"{file.path} stays as it is: its earlier text was in {backup.path}, which is gone."
        yield note("undo-skipped", message)
    else:
        yield Change(file._replace(new=backup.old), entry.kind, restores=True)
        yield Change(backup, "backup")


def _with_earlier_lines(plan: HostPlan, entry: JournalEntry, data: bytes) -> bytes | None:
    """Return an env file that has lines of the user's, with our earlier lines in place of our last ones."""
    if entry.kind != "env" or entry.backup or digest(data) == entry.sha256:
        return None
    now = open_env_file(plan.host, data, entry.record_after)
    earlier = (entry.before or "").encode(errors="surrogateescape")
    if entry.sha256 not in (now.our_digest, digest(now.our_text)):
        return None
    return now.with_our_text(earlier, open_env_file(plan.host, earlier, entry.record_before, now.form).form)


def _revert_config(file: Replacement, edits: Sequence[Edit]) -> Iterator[Change | Finding]:
    try:
        text = file.path.read_text()
        is_object = isinstance(parse_json(text, file.path), dict)
    except BadInput as error:
        raise BadInput(str(error), _WITHOUT_IT) from None
    new_text, undone, changed = revert(text, edits) if is_object else (text, [], list(edits))
    if undone:
        backwards = [
            Edit(keys=edit.keys, before=Member(json.dumps(edit.after), 0), after=edit.old) for edit in undone
        ]
        yield Change(file._replace(old=text.encode(), new=new_text.encode()), "config", backwards)
    if left := [".".join(edit.keys) for edit in changed if edit.after != {}]:
        yield note(
            "undo-skipped", f"{file.path}: {', '.join(left)} changed since our write, and stays as it is."
        )
