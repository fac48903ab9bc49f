"""Setting our keys in a run config, and taking them back.

Every other character of its text stays as it is.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from strata_setup.state.ledger import Edit, Member

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_DECODER = json.JSONDecoder()


class _Span(NamedTuple):
    """Where a member of an object stands in the text."""

    key: str
    gap: str  # the white space before the key
    start: int
    colon: str
    value_start: int
    end: int


def merge(text: str, lib_dirs: Sequence[str], env: Mapping[str, str | None]) -> tuple[str, list[Edit]]:
    """Set `lib_dirs` and variables, and return the new text and its edits. None removes a variable."""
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
        edits.append(Edit(keys=keys, before=_find(text, keys), after=value))
        text = _remove(text, keys) if value is None else _assign(text, keys, value)
    return text, edits


def revert(text: str, edits: Sequence[Edit]) -> tuple[str, list[Edit], list[Edit]]:
    """Take back the edits whose values are still ours.

    Return the new text, those edits, and the edits whose keys hold neither our value nor the earlier one.
    """
    undone, changed_since = list[Edit](), list[Edit]()
    for edit in reversed(edits):
        holder = json.loads(text.removeprefix("\ufeff"))
        for key in edit.keys[:-1]:
            holder = holder.get(key)
        value = holder.get(edit.keys[-1]) if isinstance(holder, dict) else None
        if isinstance(holder, dict) and value == edit.after:
            text = _put(text, edit.keys, edit.before) if edit.before else _remove(text, edit.keys)
            undone.insert(0, edit)
        elif value != edit.old:
            changed_since.insert(0, edit)
    return text, undone, changed_since


def _find(text: str, keys: Sequence[str]) -> Member | None:
    members = _members(text, _object_at(text, keys[:-1]))
    at = _position(members, keys[-1])
    return None if at is None else Member(text[members[at].value_start : members[at].end], at)


def _assign(text: str, keys: Sequence[str], value: object) -> str:
    """Set a member, laid out as its neighbours are."""
    top = _members(text, _object_at(text, ()))
    members = _members(text, _object_at(text, keys[:-1]))
    gap = members[-1].gap if members else _deeper(top)
    old = _find(text, keys)
    if "\n" in gap and not (old and "\n" not in old.raw and json.loads(old.raw)):
        newline = "\r\n" if "\r" in gap else "\n"
        raw = json.dumps(value, indent=_indent(top[-1].gap)).replace("\n", newline + _indent(gap))
    else:
        raw = json.dumps(value, separators=(", " if gap else ",", top[-1].colon))
    return _put(text, keys, Member(raw, len(members)))


def _put(text: str, keys: Sequence[str], value: Member) -> str:
    opening = _object_at(text, keys[:-1])
    members, top = _members(text, opening), _members(text, _object_at(text, ()))
    if (at := _position(members, keys[-1])) is not None:
        return text[: members[at].value_start] + value.raw + text[members[at].end :]
    member = json.dumps(keys[-1]) + (members or top)[-1].colon + value.raw
    if not members:
        outer = top[-1].gap if "\n" in top[-1].gap else ""
        return (
            text[: opening + 1] + (outer and _deeper(top)) + member + outer + text[_skip(text, opening + 1) :]
        )
    gap = members[-1].gap or (top[-1].gap if "\n" not in top[-1].gap else " ")
    if value.position < len(members):
        start = members[value.position].start
        return f"{text[:start]}{member},{gap}{text[start:]}"
    return f"{text[: members[-1].end]},{gap}{member}{text[members[-1].end :]}"


def _remove(text: str, keys: Sequence[str]) -> str:
    """Remove a member, and any earlier one of the same name that it was hiding."""
    opening = _object_at(text, keys[:-1])
    while (at := _position(members := _members(text, opening), keys[-1])) is not None:
        if len(members) == 1:
            start, end = opening + 1, _skip(text, members[0].end)
        elif at == 0:
            start, end = members[0].start, members[1].start
        else:
            start, end = members[at - 1].end, members[at].end
        text = text[:start] + text[end:]
    return text


def _object_at(text: str, keys: Sequence[str]) -> int:
    opening = _skip(text, 0)
    for key in keys:
        opening = {member.key: member.value_start for member in _members(text, opening)}[key]
    return opening


def _members(text: str, opening: int) -> list[_Span]:
    members, at = [], opening  # `at` is on the brace, then on each comma
    while text[at] != "}" and text[start := _skip(text, at + 1)] != "}":
        key, key_end = _DECODER.raw_decode(text, start)
        value_start = _skip(text, _skip(text, key_end) + 1)
        _, end = _DECODER.raw_decode(text, value_start)
        members.append(_Span(key, text[at + 1 : start], start, text[key_end:value_start], value_start, end))
        at = _skip(text, end)
    return members


def _position(members: list[_Span], key: str) -> int | None:
    """Find a member. Of two with one name, the last counts."""
    return {member.key: at for at, member in enumerate(members)}.get(key)


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _indent(gap: str) -> str:
    return gap.rpartition("\n")[2]


def _deeper(top: list[_Span]) -> str:
    gap = top[-1].gap
    return gap + _indent(gap) if "\n" in gap else gap
