"""Applying a plan, and taking the last write back."""

import json
from collections.abc import Iterator
from typing import Any

from strata_setup.catalog.store import FORMAT_VERSION, Entry, digest
from strata_setup.errors import BadInput
from strata_setup.host import users
from strata_setup.host.paths import HostPath, parse_json
from strata_setup.host.users import Owner
from strata_setup.planner.context import Survey
from strata_setup.planner.findings import Finding, note
from strata_setup.planner.pipeline import Plan
from strata_setup.writer.atomic import Replacement, locked, replace_all, replacement, validate
from strata_setup.writer.changes import Change, changes
from strata_setup.writer.jsonedit import Spot
from strata_setup.writer.merge import Edit, revert

_WRITES_KEPT = 100


def apply(plan: Plan) -> list[Change]:
    """Returns what was changed. With nothing to change, it touches nothing, so a read-only host is fine."""
    store, owner = plan.survey.store, writing_as(plan.survey)
    if not (pending := changes(plan)):
        return []
    validate(change.file for change in pending)
    with locked(store.folder, owner, [change.file.path.resolve().parent for change in pending]):
        if pending := changes(plan):  # again: another writer may have come first
            entries = [
                change.entry | {"outside_root": change.file.path.tree is not plan.survey.host.tree}
                for change in pending
                if change.entry
            ]
            journal = [_journal(plan.survey, [*store.writes(), entries])] if entries else []
            # The journal goes first: if we are killed, it may tell of too much, which undo can see.
            replace_all([*journal, *(change.file for change in pending)], owner)
    return pending


def undo(survey: Survey) -> tuple[list[Change], list[Finding]]:
    store, owner = survey.store, writing_as(survey)
    while (at := _last_write(survey, writes := store.writes())) is not None:
        with locked(store.folder, owner, [_path(survey, entry).resolve().parent for entry in writes[at]]):
            if store.writes() != writes:
                continue  # another run came first
            outcomes = [each for entry in reversed(writes.pop(at)) for each in _take_back(survey, entry)]
            undone = [each for each in outcomes if isinstance(each, Change)]
            validate(change.file for change in undone)
            replace_all([*(change.file for change in undone), _journal(survey, writes)], owner)
            return undone, [each for each in outcomes if isinstance(each, Finding)]
    return [], [note("nothing-to-undo", f"{store.folder} has no record of such a write.")]


def _last_write(survey: Survey, writes: list[list[Entry]]) -> int | None:
    """Where options name an engine, a config or an output, only writes to its files count."""
    options, named = survey.options, [survey.output] if survey.output else []
    if (options.engine or options.config) and not named:
        named = [setup.config.path if setup.config else survey.store.env_file for setup in survey.setups]
    for at in reversed(range(len(writes))):
        paths = (_path(survey, entry) for entry in writes[at])
        only_copies = all(entry["kind"] == "copy" for entry in writes[at])
        tunings = [setup.engine.tuning for setup in survey.setups if setup.engine and only_copies]
        if not named or any(path.parent in tunings or any(map(path.same, named)) for path in paths):
            return at
    return None


def writing_as(survey: Survey) -> Owner | None:
    """Who gets the new files. Raises `BadInput` if this run may not write."""
    if not survey.host.live and not (
        survey.options.state_dir and survey.store.folder.tree is survey.host.tree
    ):
        raise BadInput(
            "writing under --root needs a --state-dir inside it, where the target will find its tables",
            "add --state-dir ROOT/var/lib/strata-setup",
        )
    config = survey.setups[0].config
    return users.owner_of_new_files(survey.host, config.path if config else None)


def stored(path: HostPath, content: dict[str, Any]) -> Replacement:
    """One of the state folder's versioned files."""
    text = json.dumps({"version": FORMAT_VERSION, **content}, indent=1) + "\n"
    return replacement(path, text.encode())._replace(fix="give --state-dir")


def _journal(survey: Survey, writes: list[list[Entry]]) -> Replacement:
    return stored(survey.store.journal, {"writes": writes[-_WRITES_KEPT:]})


def _path(survey: Survey, entry: Entry) -> HostPath:
    return HostPath(survey.host.here if entry["outside_root"] else survey.host.tree, entry["path"])


def _take_back(survey: Survey, entry: Entry) -> Iterator[Change | Finding]:
    path = _path(survey, entry)
    file = replacement(path, None)
    if file.old is None:
        yield note("undo-skipped", f"{path} is gone.")
    elif entry["kind"] == "config":
        edits = [
            Edit(edit["keys"], edit["before"] and Spot(*edit["before"]), edit["after"])
            for edit in entry["edits"]
        ]
        text = path.read_text()
        text, reverted = revert(text, edits) if isinstance(parse_json(text, path), dict) else (text, [])
        if reverted:
            backwards = [Edit(edit.keys, Spot(json.dumps(edit.after), 0), edit.old) for edit in reverted]
            yield Change(file._replace(new=text.encode()), edits=backwards)
        if left := [".".join(edit.keys) for edit in edits if edit not in reverted and edit.after != {}]:
            yield note(
                "undo-skipped", f"{path}: {', '.join(left)} changed since our write, and stays as it is."
            )
    elif digest(file.old) != entry["sha256"]:
        yield note("undo-skipped", f"{path} changed since our write, and stays as it is.")
    elif "backup" in entry:
        backup = replacement(path.parent / entry["backup"], None)
        yield Change(file._replace(new=backup.old))
        if backup.old is not None:
            yield Change(backup)
    else:
        before = entry["before"]
        yield Change(file._replace(new=None if before is None else before.encode(errors="surrogateescape")))
