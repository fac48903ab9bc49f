"""What taking back one entry of the journal does to its file."""

import json
from collections.abc import Iterator, Sequence

from strata_setup.errors import BadInput
from strata_setup.findings import Finding, note
from strata_setup.host.machine import Host
from strata_setup.host.paths import digest, parse_json
from strata_setup.state.journal import Edit, Entry, Spot
from strata_setup.writer.changes import Change
from strata_setup.writer.files import Replacement, replacement
from strata_setup.writer.merge import revert

_WITHOUT_IT = "repair that, or take back only another config with --config"


def reverted(host: Host, entry: Entry) -> Iterator[Change | Finding]:
    if not entry.edits and not entry.sha256:
        return
    file = replacement(entry.file(host), None)._replace(fix=_WITHOUT_IT)
    if file.old is None:
        yield note("undo-skipped", f"{file.path} is gone.")
    elif entry.kind == "config":
        yield from _reverted_config(file, entry.edits)
    elif digest(file.old) != entry.sha256:
        yield note("undo-skipped", f"{file.path} changed since our write, and stays as it is.")
    elif not entry.backup:
        text = None if entry.before is None else entry.before.encode(errors="surrogateescape")
        yield Change(file._replace(new=text), entry.kind)
    elif (backup := replacement(file.path.parent / entry.backup, None)).old is None:
        yield note(
            "undo-skipped",
            f"{file.path} stays as it is: its earlier text was in {backup.path}, which is gone.",
        )
    else:
        yield Change(file._replace(new=backup.old), entry.kind, restores=True)
        yield Change(backup, "backup")


def _reverted_config(file: Replacement, edits: Sequence[Edit]) -> Iterator[Change | Finding]:
    try:
        text = file.path.read_text()
        is_object = isinstance(parse_json(text, file.path), dict)
    except BadInput as error:
        raise BadInput(str(error), _WITHOUT_IT) from None
    new_text, undone, changed = revert(text, edits) if is_object else (text, [], list(edits))
    if undone:
        backwards = [
            Edit(keys=edit.keys, before=Spot(json.dumps(edit.after), 0), after=edit.old) for edit in undone
        ]
        yield Change(file._replace(old=text.encode(), new=new_text.encode()), "config", backwards)
    if left := [".".join(edit.keys) for edit in changed if edit.after != {}]:
        yield note(
            "undo-skipped", f"{file.path}: {', '.join(left)} changed since our write, and stays as it is."
        )
