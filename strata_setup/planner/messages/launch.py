"""Findings on what Strata lays over a run config at a start: a launch's choices, presets and replicas."""

from collections.abc import Iterator

from strata_setup.engine import model, variables
from strata_setup.engine.config import Overlay
from strata_setup.engine.launch import NO_PRESET
from strata_setup.findings import Finding, note, warning
from strata_setup.planner.messages.wording import why_not
from strata_setup.planner.plan import TargetPlan

_SOURCES = {  # how to name each kind, and how to take a variable out of it
    "launch": (
        "The last `strata launch` ({path}), by its preset {name} or by --set,",
        "run `strata launch` again without {variable} in --set, STRATA_SET or its preset",
    ),
    "launch preset": (
        "The launch preset {name} ({path})",
        'remove {variable} from its "extra", and from STRATA_SET in a container; run `strata launch` again',
    ),
    "preset": (
        "The active preset {name} ({path})",
        f'remove {{variable}} from its "env", or start Strata with {NO_PRESET}=1',
    ),
    "replica": ("Replica {name}", 'remove {variable} from the "env" of that entry of "replicas"'),
}


def on_launch(target: TargetPlan) -> Iterator[Finding]:
    for problem in target.config.unread if target.config else ():
        message = f"{problem}. So we cannot tell what it lays over the config."
        yield warning("launch-unreadable", message, "repair that file or delete it, and start Strata again")
    told = set()
    for overlay in reversed(target.overlays if target.after.overlays else ()):
        for name, value in variables.ours_in(overlay.env).items():
            if value != target.after.env.get(name, "") and (name, value) not in told:
                told.add((name, value))
                yield _beaten(target, overlay, name, value)


def _beaten(target: TargetPlan, overlay: Overlay, name: str, value: str) -> Finding:
    source, fix = (text.format(**overlay._asdict(), variable=name) for text in _SOURCES[overlay.kind])
    message = f"{source} sets {name}={value}, and that beats {target.file.name}."
    alone = target.after._replace(overlays={})
    losers = [
        card
        for card in target.cards
        if card.planned.cause and card.planned != model.predict(alone, card.arch)
    ]
    if not losers:
        return note("table-overridden", message, fix, minor=overlay.kind == "replica")
    card = losers[0]
    file, cause = card.planned.file, card.planned.cause
    if file and cause and card.planned.has_bad_file:
        message += (
            f" That table does nothing for {card.arch}: {why_not(file, cause, card.arch, card.library)}."
        )
    return warning("table-overridden", message, fix)
