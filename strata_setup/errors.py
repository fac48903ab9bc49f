"""The failures that users can act on. `cli.main` turns them into messages and exit codes."""

from enum import IntEnum

from strata_setup.fixes import Fix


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
