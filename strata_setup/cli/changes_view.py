"""What a write does to each file, as people read it."""

import json
from collections.abc import Iterator, Sequence

from strata_setup.cli.screen import Screen
from strata_setup.engine.variables import FP16_ROUTE
from strata_setup.writer.changes import Change

_FP16 = (
    f"{FP16_ROUTE}=1 makes the engine multiply prompts in 16-bit floats. rocBLAS tables serve only that "
    "route, which by itself is up to 1.9x as fast on RX 6000 cards."
)


def show_changes(screen: Screen, changes: Sequence[Change], title: str) -> None:
    """Show what changes in each file. Files that change alike stand together."""
    screen.heading(title if changes else "Nothing needs to change.")
    groups: dict[object, list[Change]] = {}
    for change in changes:
        groups.setdefault(tuple(_lines(change)) or change.file.path, []).append(change)
    for group in groups.values():
        for change in group:
            screen.say(str(change.file.path), label=f"  {_verb(change)} ")
        for sign, text in _lines(group[0]):
            name, equals, value = text.partition(" = ")
            is_wide = equals and not screen.fits(f"    {sign} {text}")
            colour = "green" if sign == "+" else "red"
            screen.say(f"{name} =" if is_wide else text, label=f"    {sign} ", colour=colour, wrap=False)
            if is_wide:
                screen.say(value, label=" " * 8, wrap=False)
    if any(sign == "+" and FP16_ROUTE in text for change in changes for sign, text in _lines(change)):
        screen.say(_FP16, label="  ")


def _verb(change: Change) -> str:
    if change.file.old is None:
        return "create"
    return "remove" if change.file.new is None else "change"


def _lines(change: Change) -> Iterator[tuple[str, str]]:
    for edit in change.edits:
        for sign, value in (("-", edit.old), ("+", edit.after)):
            if value not in (None, {}):
                yield sign, f"{'.'.join(edit.keys)} = {json.dumps(value, ensure_ascii=False)}"
    if change.kind != "env" or change.restores:  # someone else's lines may hold a key, and are never shown
        return
    old, new = (
        (data or b"").decode(errors="replace").splitlines() for data in (change.file.old, change.file.new)
    )
    yield from (("-", line) for line in old if line not in new)
    yield from (("+", line) for line in new if line not in old)
