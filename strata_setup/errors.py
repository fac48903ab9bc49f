"""The failures that users can act on, and their fixes: one of our commands, or a step in words."""

import shlex
import subprocess
import sys
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

PROGRAM = "strata-setup"


class Command(NamedTuple):
    """One of our commands, as a fix."""

    words: tuple[str, ...]  # after the program's name
    writes: bool = True
    needs_card: bool = False  # it runs something on the GPU
    remark: str = ""  # what else to do, or what to expect

    def plus(self, *words: object) -> "Command":
        return self._replace(words=(*self.words, *map(str, words)))

    def line(self, program: Iterable[str] = (PROGRAM,)) -> str:
        """Spell it as a shell takes it. A remark is a comment, so that the whole line can be pasted."""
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
OPTIMIZE = Command(("optimize",), needs_card=True)
RUN = Command(("run",))
LIST = Command(("tables", "list"), writes=False)
ADD = Command(("tables", "add"))
USE = Command(("tables", "use"))


def shell_line(words: Iterable[str]) -> str:
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    NO_GPU = 3
    UNTUNED = 4
    STALE = 5
    INTERRUPTED = 130


class SetupError(Exception):
    """The work failed. `fix` is the command or step that cures it."""

    code = "failed"
    exit_code = Exit.FAILED

    def __init__(self, message: str, fix: Fix | None = None) -> None:
        super().__init__(message)
        self.cure = fix
        self.fix = str(fix) if fix else None


class BadInput(SetupError):
    """Bad usage or a bad input file. Nothing was changed."""

    code = "bad-input"
    exit_code = Exit.BAD_INPUT


class Interrupted(SetupError):
    code = "interrupted"
    exit_code = Exit.INTERRUPTED


class NoGpu(SetupError):
    code = "no-gpu"
    exit_code = Exit.NO_GPU
