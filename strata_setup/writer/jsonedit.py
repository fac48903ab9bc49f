"""Changing one member of a JSON object in place. Every other character of the text stays as it is."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from strata_setup.state.journal import Spot

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str
    gap: str  # the white space before the key
    start: int
    colon: str
    value_start: int
    end: int


def find(text: str, keys: Sequence[str]) -> Spot | None:
    members = _members(text, _object_at(text, keys[:-1]))
    at = _position(members, keys[-1])
    return None if at is None else Spot(text[members[at].value_start : members[at].end], at)


def assign(text: str, keys: Sequence[str], value: object) -> str:
    """Set a member, laid out as its neighbours are."""
    top = _members(text, _object_at(text, ()))
    members = _members(text, _object_at(text, keys[:-1]))
    gap = members[-1].gap if members else _deeper(top)
    old = find(text, keys)
    if "\n" in gap and not (old and "\n" not in old.raw and json.loads(old.raw)):
        newline = "\r\n" if "\r" in gap else "\n"
        raw = json.dumps(value, indent=_indent(top[-1].gap)).replace("\n", newline + _indent(gap))
    else:
        raw = json.dumps(value, separators=(", " if gap else ",", top[-1].colon))
    return put(text, keys, Spot(raw, len(members)))


def put(text: str, keys: Sequence[str], spot: Spot) -> str:
    opening = _object_at(text, keys[:-1])
    members, top = _members(text, opening), _members(text, _object_at(text, ()))
    if (at := _position(members, keys[-1])) is not None:
        return text[: members[at].value_start] + spot.raw + text[members[at].end :]
    member = json.dumps(keys[-1]) + (members or top)[-1].colon + spot.raw
    if not members:
        outer = top[-1].gap if "\n" in top[-1].gap else ""
        return (
            text[: opening + 1] + (outer and _deeper(top)) + member + outer + text[_skip(text, opening + 1) :]
        )
    gap = members[-1].gap or (top[-1].gap if "\n" not in top[-1].gap else " ")
    if spot.position < len(members):
        start = members[spot.position].start
        return f"{text[:start]}{member},{gap}{text[start:]}"
    return f"{text[: members[-1].end]},{gap}{member}{text[members[-1].end :]}"


def remove(text: str, keys: Sequence[str]) -> str:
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


def _members(text: str, opening: int) -> list[_Member]:
    members, at = [], opening  # `at` is on the brace, then on each comma
    while text[at] != "}" and text[start := _skip(text, at + 1)] != "}":
        key, key_end = _DECODER.raw_decode(text, start)
        value_start = _skip(text, _skip(text, key_end) + 1)
        _, end = _DECODER.raw_decode(text, value_start)
        members.append(_Member(key, text[at + 1 : start], start, text[key_end:value_start], value_start, end))
        at = _skip(text, end)
    return members


def _position(members: list[_Member], key: str) -> int | None:
    """Of two members with one name, the last counts."""
    return {member.key: at for at, member in enumerate(members)}.get(key)


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _indent(gap: str) -> str:
    return gap.rpartition("\n")[2]


def _deeper(top: list[_Member]) -> str:
    gap = top[-1].gap
    return gap + _indent(gap) if "\n" in gap else gap
