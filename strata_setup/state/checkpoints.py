"""The finished cases of a tuning run that has not ended."""

from strata_setup.catalog.table import Measurement
from strata_setup.host.paths import HostPath
from strata_setup.state.folder import StateFolder
from strata_setup.state.stored import Stored, read_stored


class Terms(Stored, frozen=True):
    """What a later run must share with this one to go on from it."""

    identity: str | None
    min_gain: float


class Checkpoint(Stored, frozen=True):
    terms: Terms
    measurements: list[Measurement]


def checkpoint_file(state: StateFolder, table_name: str) -> HostPath:
    return state.checkpoints / (table_name.removesuffix(".txt") + ".json")


def finished_cases(file: HostPath, terms: Terms) -> list[Measurement]:
    saved = read_stored(file, Checkpoint, "tuning then starts from the first case")
    if not saved or saved.terms != terms:
        return []
    return [each for each in saved.measurements if each.verdict != "skipped"]
