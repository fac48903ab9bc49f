"""The ledger: for each file that we wrote, what in it is ours and what the user chose. It has no cap."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from strata_setup.engine.variables import OFF
from strata_setup.host.paths import HostPath
from strata_setup.options import FORMATS, TABLE_MODES
from strata_setup.state.kept import Provenance
from strata_setup.state.stored import Stored

Kind = Literal["config", "env", "copy"]
Format = Annotated[str, Meta(pattern=f"^({'|'.join(FORMATS)})$")]
TableMode = Annotated[str, Meta(pattern=f"^({'|'.join(TABLE_MODES)})$")]


class Choices(Stored, frozen=True):
    """What the user asked for once, and holds until they ask for something else."""

    format: Format = "sh"
    table_mode: TableMode = "auto"
    tables: dict[str, str] = {}  # from `tables use`: an id for each architecture
    off: bool = False
    set_aside: dict[str, str] = {}  # the variables as they were before `--off`


class Line(Stored, frozen=True):
    kind: Kind
    sha256: str | None = None  # of a file that is wholly ours, as we left it
    variables: dict[str, str] = {}  # that we set
    lib_dirs: list[str] | None = None  # that we added; None: not recorded
    copies: list[str] = []  # tables that we copied, and that it needs
    choices: Choices = Choices()
    outdated_start: str | None = None  # the engine's last start when we swapped its table for another
    provenance: Provenance | None = None  # of the table in a copy

    @property
    def written(self) -> dict[str, str]:
        """The variables in an env file. While tables are off, `variables` waits for `--on`."""
        return self.variables | OFF if self.choices.off else self.variables


class Ledger(Stored, frozen=True):
    files: dict[str, Line] = {}  # by `key`

    def line(self, file: HostPath) -> Line | None:
        return self.files.get(key(file))

    def updated(self, lines: Mapping[str, Line | None]) -> "Ledger":
        """None takes a file out."""
        merged = {**self.files, **lines}
        return Ledger(files={name: line for name, line in merged.items() if line})


def key(file: HostPath) -> str:
    """One file has one line, through whichever link it is reached."""
    return str(file.resolve())
