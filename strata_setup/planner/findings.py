"""What we have to tell the user. Codes are stable, and each has a line in docs/findings.md."""

from typing import Literal, NamedTuple

Level = Literal["error", "warning", "note"]
WRITE = "strata-setup configure --write-env"
TUNE = "strata-setup tune-missing --write-env"
RETUNE = "strata-setup tune-missing --force --write-env"


class Finding(NamedTuple):
    code: str
    level: Level
    message: str
    fix: str | None = None  # the command or step that cures it


def error(code: str, message: str, fix: str | None = None) -> Finding:
    return Finding(code, "error", message, fix)


def warning(code: str, message: str, fix: str | None = None) -> Finding:
    return Finding(code, "warning", message, fix)


def note(code: str, message: str, fix: str | None = None) -> Finding:
    return Finding(code, "note", message, fix)
