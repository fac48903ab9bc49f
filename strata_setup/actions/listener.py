"""How a job tells of its progress, and asks."""

from collections.abc import Sequence

from strata_setup.host.paths import HostPath


class Listener:
    """This one is silent and agrees, as suits a program that has called the job."""

    def __init__(self) -> None:
        self.written: list[HostPath] = []  # so far: a job that fails may have written some files

    def say(self, text: str) -> None:
        pass

    def confirm(self, question: str) -> bool:
        return True

    def wrote(self, paths: Sequence[HostPath]) -> None:
        self.written += [path for path in paths if path not in self.written]
