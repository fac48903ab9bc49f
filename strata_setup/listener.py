"""How a job tells of its progress, and asks."""

from collections.abc import Sequence

from strata_setup.host.paths import HostPath


class Listener:
    """A listener that is silent and agrees, as suits a program that has called the job."""

    def __init__(self) -> None:
        self.written: list[HostPath] = []  # so far: a job that fails may have written some files

    @property
    def verbose(self) -> bool:
        """Whether the user wants the details too."""
        return False

    def heading(self, text: str) -> None:
        """Begin a new part of the job."""

    def say(self, text: str = "", *, label: str = "") -> None:
        """Tell the user something, indented under its label."""

    def grid(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Show figures in columns."""

    def progress(self, stage: str | None, detail: str = "", done: float | None = None) -> None:
        """Say what is going on right now, and what share of it is `done`, if that is known.

        A terminal shows one line that keeps changing, and a file gets a line for each stage. None ends it.
        """

    def confirm(self, question: str, *, default: bool = True) -> bool:
        """Ask before something that takes long, or changes the user's files."""
        return True

    def wrote(self, paths: Sequence[HostPath]) -> None:
        self.written += [path for path in paths if path not in self.written]
