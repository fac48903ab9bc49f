"""Where each thing lies in the state folder."""

from typing import NamedTuple

from strata_setup.host.paths import HostPath


class StateFolder(NamedTuple):
    path: HostPath

    @property
    def env_file(self) -> HostPath:
        return self.path / "engine.env"

    @property
    def ledger(self) -> HostPath:
        return self.path / "ledger.json"

    @property
    def journal(self) -> HostPath:
        return self.path / "undo.json"

    @property
    def unfinished(self) -> HostPath:
        """Exists only while files are being replaced, or after a kill in the midst of that."""
        return self.path / "unfinished.json"

    @property
    def benchmarks(self) -> HostPath:
        return self.path / "bench.json"

    @property
    def kept(self) -> HostPath:
        """A folder for each kept table, named by its id."""
        return self.path / "tables"

    @property
    def shipped_copies(self) -> HostPath:
        """So that upgrading or moving this tool breaks no config."""
        return self.path / "shipped"

    @property
    def rocblas_copies(self) -> HostPath:
        """The one folder that rocBLAS's loader takes for several architectures."""
        return self.path / "rocblas"

    @property
    def checkpoints(self) -> HostPath:
        return self.path / "tuning"

    def holds(self, file: HostPath) -> bool:
        file, top = file.resolve(), self.path.resolve()
        return top in (file.parent, file.parent.parent, file.parent.parent.parent)
