"""Our keys in a run config: setting them, and taking them back."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from strata_setup.state.journal import Edit
from strata_setup.writer import jsonedit


def merge(text: str, lib_dirs: Sequence[str], env: Mapping[str, str | None]) -> tuple[str, list[Edit]]:
    """None in `env` removes a variable."""
    document = json.loads(text.removeprefix("\ufeff"))
    present = {name: str(value) for name, value in (document.get("env") or {}).items()}
    wanted: list[tuple[list[str], Any]] = []
    if list(lib_dirs) != (document.get("lib_dirs") or []):
        wanted.append((["lib_dirs"], list(lib_dirs)))
    changed = {name: value for name, value in env.items() if value != present.get(name)}
    if changed and not present:
        wanted.append((["env"], {}))
    wanted += [(["env", name], value) for name, value in changed.items()]
    edits = []
    for keys, value in wanted:
        edits.append(Edit(keys=keys, before=jsonedit.find(text, keys), after=value))
        text = jsonedit.remove(text, keys) if value is None else jsonedit.assign(text, keys, value)
    return text, edits


class Reverted(NamedTuple):
    text: str
    undone: list[Edit]
    changed_since: list[Edit]  # their keys hold neither our value nor the earlier one


def revert(text: str, edits: Sequence[Edit]) -> Reverted:
    """Take back the edits whose values are still ours."""
    undone, changed_since = list[Edit](), list[Edit]()
    for edit in reversed(edits):
        holder = json.loads(text.removeprefix("\ufeff"))
        for key in edit.keys[:-1]:
            holder = holder.get(key)
        value = holder.get(edit.keys[-1]) if isinstance(holder, dict) else None
        if isinstance(holder, dict) and value == edit.after:
            text = (
                jsonedit.put(text, edit.keys, edit.before)
                if edit.before
                else jsonedit.remove(text, edit.keys)
            )
            undone.insert(0, edit)
        elif value != edit.old:
            changed_since.insert(0, edit)
    return Reverted(text, undone, changed_since)
