"""Our keys in a run config: setting them, and taking them back."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from strata_setup.writer import jsonedit
from strata_setup.writer.jsonedit import Spot


class Edit(NamedTuple):
    keys: Sequence[str]  # ["lib_dirs"], or ["env", NAME]
    before: Spot | None
    after: Any  # None: removed

    @property
    def old(self) -> Any:
        return json.loads(self.before.raw) if self.before else None


def merge(text: str, lib_dirs: Sequence[str], env: Mapping[str, str | None]) -> tuple[str, list[Edit]]:
    """None in `env` removes a variable."""
    document = json.loads(text.removeprefix("\ufeff"))
    present = {name: str(value) for name, value in (document.get("env") or {}).items()}
    wanted: list[tuple[list[str], Any]] = []
    if list(lib_dirs) != (document.get("lib_dirs") or []):
        wanted.append((["lib_dirs"], list(lib_dirs)))
    # An empty value is as good as none, and may be there to silence the shell's.
    changed = {
        name: value
        for name, value in env.items()
        if value != present.get(name) and (value, present.get(name)) != (None, "")
    }
    if changed and not present:
        wanted.append((["env"], {}))
    wanted += [(["env", name], value) for name, value in changed.items()]
    edits = []
    for keys, value in wanted:
        edits.append(Edit(keys, jsonedit.find(text, keys), value))
        text = jsonedit.remove(text, keys) if value is None else jsonedit.assign(text, keys, value)
    return text, edits


def revert(text: str, edits: Sequence[Edit]) -> tuple[str, list[Edit]]:
    """Take back the edits whose values are still ours. Returns those too."""
    reverted = []
    for edit in reversed(edits):
        holder = json.loads(text.removeprefix("\ufeff"))
        for key in edit.keys[:-1]:
            holder = holder.get(key)
        if isinstance(holder, dict) and holder.get(edit.keys[-1]) == edit.after:
            text = (
                jsonedit.put(text, edit.keys, edit.before)
                if edit.before
                else jsonedit.remove(text, edit.keys)
            )
            reverted.append(edit)
    return text, reverted[::-1]
