"""Folding several writes into one, so that a single step leads back to before the first."""

import json
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from strata_setup.engine.variables import OFF
from strata_setup.host.machine import Host
from strata_setup.host.paths import digest
from strata_setup.state.ledger import WRITES_KEPT, Edit, FileRecord, JournalEntry, Member, key

Writes = list[list[JournalEntry]]


def capped(host: Host, writes: Writes) -> Writes:
    """Fold the oldest writes into one, so that the journal is short and still reaches back to the start."""
    at = len(writes) - WRITES_KEPT + 1
    return [folded(host, writes[:at]), *writes[at:]] if at > 1 else writes


def folded(host: Host, writes: Iterable[Sequence[JournalEntry]]) -> list[JournalEntry]:
    """Return one write that does what these did, with an entry for each file."""
    entries: dict[str, JournalEntry] = {}
    for entry in (entry for write in writes for entry in write):
        name = key(entry.file(host))
        entries[name] = _joined(entries[name], entry) if name in entries else entry
    return list(entries.values())


def entry_for(host: Host, name: str, record: FileRecord) -> JournalEntry:
    """Make up the write that put in a file what the ledger calls ours, for where the journal has lost it."""
    file = host.path(name)
    entry = JournalEntry(
        path=name, kind=record.kind, outside_root=file.tree is not host.tree, record_after=record
    )
    if not (record.variables or record.lib_dirs or record.choices.off or record.winners):
        return entry
    if record.kind == "config":
        return replace(entry, edits=_our_edits(file.peek_json(), record))
    return replace(entry, sha256=record.sha256)


def _joined(first: JournalEntry, then: JournalEntry) -> JournalEntry:
    records = {"record_before": first.record_before, "record_after": then.record_after}
    if then.kind == "config":
        return replace(then, edits=_chained([*first.edits, *then.edits]), **records)
    follows = then.before is not None and digest(then.before.encode(errors="surrogateescape")) == first.sha256
    if follows or not then.sha256:
        return replace(first, sha256=then.sha256 or first.sha256, **records)
    return replace(then, **records)  # someone else wrote in between, and their text is the one to go back to


def _chained(edits: Iterable[Edit]) -> list[Edit]:
    """Join each edit to the last one of its key, if it begins where that one ended."""
    chained: list[Edit] = []
    for edit in edits:
        at = next((at for at in reversed(range(len(chained))) if chained[at].keys == edit.keys), None)
        if at is not None and chained[at].after == edit.old:
            chained[at] = replace(chained[at], after=edit.after)
        elif at is not None and chained[at].before == edit.before:  # it was put back, as by Strata's setup
            chained.append(replace(chained.pop(at), after=edit.after))
        else:
            chained.append(edit)
    ordered = sorted(chained, key=lambda edit: edit.keys != ["env"])  # it goes last, once it is empty
    return [edit for edit in ordered if edit.after != edit.old or edit.keys == ["env"]]


def _our_edits(config: dict[str, object], record: FileRecord) -> list[Edit]:
    env, lib_dirs, edits = config.get("env"), config.get("lib_dirs"), []
    if (
        isinstance(lib_dirs, list)
        and (rest := [one for one in lib_dirs if one not in (record.lib_dirs or ())]) != lib_dirs
    ):
        edits.append(
            Edit(keys=["lib_dirs"], before=Member(json.dumps(rest), 0) if rest else None, after=lib_dirs)
        )
    ours = (
        record.variables
        | (OFF if record.choices.off else {})
        | (record.winners.env if record.winners else {})
    )
    for name, value in ours.items():
        aside = record.choices.set_aside.get(name)
        before = None if aside in (None, record.variables.get(name)) else Member(json.dumps(aside), 0)
        if isinstance(env, dict) and env.get(name) == value:
            edits.append(Edit(keys=["env", name], before=before, after=value))
    return [Edit(keys=["env"], before=None, after={}), *edits] if edits else []
