"""What cures a finding or a failure: one of our commands, or a step in words."""

import shlex
import sys
from collections.abc import Iterable
from typing import NamedTuple

PROGRAM = "strata-setup"


class Command(NamedTuple):
    words: tuple[str, ...]  # after the program's name
    writes: bool = True
    needs_card: bool = False  # it runs something on the GPU
    remark: str = ""  # what else to do, or what to expect

    def plus(self, *words: object) -> "Command":
        return self._replace(words=(*self.words, *map(str, words)))

    def line(self, program: Iterable[str] = (PROGRAM,)) -> str:
        """As a shell takes it. A remark is a comment, so that the whole line can be pasted."""
        line = shell_line([*program, *self.words])
        return f"{line}  # {self.remark}" if self.remark and sys.platform != "win32" else line

    def __str__(self) -> str:
        return self.line()


Fix = Command | str

WRITE = Command(("configure", "--write-env"))
UNDO = Command(("configure", "--undo"))
TUNE = Command(("tune-missing", "--write-env"), needs_card=True)
RETUNE = TUNE.plus("--force")
BENCH = Command(("bench",), needs_card=True)
LIST = Command(("tables", "list"), writes=False)
ADD = Command(("tables", "add"))
USE = Command(("tables", "use"))


def shell_line(words: Iterable[str]) -> str:
    if sys.platform != "win32":
        return shlex.join(words)
    import subprocess

    return subprocess.list2cmdline(words)
