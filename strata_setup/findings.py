"""What we have to tell the user. Codes are stable, and each has its meaning in docs/findings.yaml."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from strata_setup.errors import Fix, SetupError

Level = Literal["error", "warning", "note"]
LEVELS: tuple[Level, ...] = ("error", "warning", "note")


class Finding(NamedTuple):
    code: str
    level: Level
    message: str
    fix: Fix | None = None
    minor: bool = False  # it needs no action, or another finding tells its cause: only --verbose shows it
    configs: tuple[str, ...] = ()  # the run configs that it holds for


def error(code: str, message: str, fix: Fix | None = None) -> Finding:
    return Finding(code, "error", message, fix)


def warning(code: str, message: str, fix: Fix | None = None, *, minor: bool = False) -> Finding:
    return Finding(code, "warning", message, fix, minor)


def note(code: str, message: str, fix: Fix | None = None, *, minor: bool = False) -> Finding:
    return Finding(code, "note", message, fix, minor)


def of_failure(failure: SetupError) -> Finding:
    return error(failure.code, str(failure), failure.cure)


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Return each finding once, with all the configs that it holds for, and the gravest first."""
    configs: dict[Finding, list[str]] = {}
    for finding in findings:
        configs.setdefault(finding._replace(configs=()), []).extend(finding.configs)
    once = (finding._replace(configs=tuple(dict.fromkeys(paths))) for finding, paths in configs.items())
    return sorted(once, key=lambda finding: LEVELS.index(finding.level))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def some_of(items: Iterable[object], most: int = 4) -> str:
    names = list(map(str, items))
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
