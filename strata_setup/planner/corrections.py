"""Where the engine's log corrects what we assume: its model's shapes, and what beats its config."""

from collections.abc import Sequence
from dataclasses import replace

from strata_setup.catalog.table import Shape
from strata_setup.engine.log import Start
from strata_setup.engine.model import EngineInputs, expected_line, predict
from strata_setup.facts.devices import archs_of
from strata_setup.facts.target import Log, TargetFacts


def corrected_by(facts: TargetFacts, logs: Sequence[Log]) -> TargetFacts:
    """Return the facts, less each assumption that a start with today's settings refutes."""
    starts = [log.current_start for log in logs if log.current_start]
    if not starts:
        return facts
    before, archs = facts.before, archs_of(facts.devices.used) or facts.options.arch
    overlays = {
        arch: envs for arch, envs in before.overlays.items() if not _ran_without(before, arch, starts)
    }
    before = before._replace(overlays=overlays)
    proven = frozenset(shape for arch in archs for shape in _proven_shapes(before, arch, starts))
    before = before._replace(shapes=proven or before.shapes)
    return replace(
        facts, before=before, reordered=facts.reordered._replace(overlays=overlays, shapes=before.shapes)
    )


def _ran_without(inputs: EngineInputs, arch: str, starts: Sequence[Start]) -> bool:
    """Tell whether a card loaded the config's own table. Strata skips a preset made on other hardware."""
    own = expected_line(inputs._replace(overlays={}), arch)
    return own != expected_line(inputs, arch) and all(own in start.enabled for start in starts)


def _proven_shapes(inputs: EngineInputs, arch: str, starts: Sequence[Start]) -> frozenset[Shape]:
    """Return a table's shapes, if it served nearly every call of a start: then they are the model's."""
    line, file = expected_line(inputs, arch), predict(inputs, arch).file
    is_proven = any(line in start.enabled and start.launches and start.falls_back_rarely for start in starts)
    return file.parsed.shapes if file and is_proven else frozenset()
