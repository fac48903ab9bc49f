"""What a logged start of the engine shows of a card."""

from strata_setup.engine.log import Start
from strata_setup.engine.model import (
    Enabled,
    EngineInputs,
    expected_lines,
)
from strata_setup.planner.draft import Draft


def confirms(draft: Draft, start: Start, inputs: EngineInputs, arch: str) -> bool:
    """Tell whether a start ran a table that the model expects of these inputs."""
    return any(line and _ran(draft, start, line) for line in expected_lines(inputs, arch))


def _ran(draft: Draft, start: Start, expected: Enabled) -> bool:
    lines = {line for line in start.enabled if (line.arch, line.blas) == (expected.arch, expected.blas)}
    # Of two like cards, one may load the table while the other fails to.
    refused = {line.blas for line in start.refused if not is_on_a_helper(draft, line.arch)}
    is_refused = len(draft.affected) == 1 and expected.blas in refused
    return lines == {expected} and start.shows_working(expected) and not is_refused


def is_on_a_helper(draft: Draft, arch: str | None) -> bool:
    """Tell whether a line of the log is about an architecture that only helper cards have."""
    helpers = draft.config.helpers if draft.config else ()
    archs = {device.arch for device in draft.devices.all if device.number in helpers}
    return arch in archs and arch not in draft.affected


def tells_of(draft: Draft, start: Start, arch: str) -> bool:
    """Tell whether a start was on this card.

    Where a config names no card, the engine may leave some unused.
    """
    devices = draft.devices
    is_split = len(devices.named) > 1 and not (draft.config and draft.config.replicas)
    is_required = is_split and any(device.arch == arch for device in devices.used)
    return arch in start.archs or is_required or not start.archs & set(draft.affected)
