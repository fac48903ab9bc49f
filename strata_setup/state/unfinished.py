"""What a run is about to do to several files, so that the next one can finish it after a kill."""

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.state.folder import StateFolder
from strata_setup.state.stored import Stored, read_stored


class Step(Stored, frozen=True):
    """It holds no content, which may be secret: that waits in a draft beside the file."""

    path: str
    outside_root: bool = False
    old_sha256: str | None = None  # None: there was no such file
    remove: bool = False

    def file(self, host: Host) -> HostPath:
        return HostPath(host.here if self.outside_root else host.tree, self.path)


class Unfinished(Stored, frozen=True):
    steps: list[Step]
    is_undo: bool = False
    committed: bool = False  # every draft is whole; until then, no file has been touched


def read_unfinished(state: StateFolder) -> Unfinished | None:
    return read_stored(state.unfinished, Unfinished, "the next write then completes the settings")
