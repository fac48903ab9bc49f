"""Write docs/findings.md from the calls that make findings, and their meanings in docs/findings.yaml.

A finding's levels come from those calls. So does its cure, wherever that is the same on every host.
"""

import ast
import importlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from strata_setup.errors import Command
from strata_setup.findings import LEVELS

REPOSITORY = Path(__file__).parents[1]
MEANINGS, PAGE = REPOSITORY / "docs/findings.yaml", REPOSITORY / "docs/findings.md"
_TOP = """<!-- Written by scripts/write_findings.py, from the code and findings.yaml. Edit those. -->

# Findings

Every error, warning and note, by its stable `code` in `--json`. One that needs no action shows on the screen
only with `--verbose`. The commands below follow `strata-setup`. We print install commands, and
never run them.
"""


class Use(NamedTuple):
    """A place in the code that makes a finding."""

    code: str
    level: str
    cures: list[str] | None  # None: they depend on the host


def uses() -> Iterator[Use]:
    for file in sorted(REPOSITORY.glob("strata_setup/**/*.py")):
        module = ".".join(file.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Call(func=ast.Name(level), args=[ast.Constant(str(code)), _, *fix]) if (
                    level in LEVELS
                ):
                    fix += [keyword.value for keyword in node.keywords if keyword.arg == "fix"]
                    cures = _cures(fix[0], vars(importlib.import_module(module))) if fix else []
                    yield Use(code, level, cures)
                case ast.ClassDef(body=body) if codes := _codes_of_failure(body):
                    yield Use(codes[0], "error", None)


def page() -> str:
    """Return the page. Raises `SystemExit` where the code and the meanings disagree."""
    by_code: dict[str, list[Use]] = defaultdict(list)
    for use in uses():
        by_code[use.code].append(use)
    lines = [_TOP]
    for title, entries in yaml.safe_load(MEANINGS.read_bytes()).items():
        lines += [f"## {title}\n", *([entries.pop("about") + "\n"] if "about" in entries else [])]
        lines += ["| Code | Level | Meaning | Cure |", "|---|---|---|---|"]
        lines += [*(_row(code, entry, by_code.pop(code, [])) for code, entry in entries.items()), ""]
    if by_code:
        raise SystemExit(f"{MEANINGS.name} lacks the meaning of {', '.join(by_code)}")
    return "\n".join(lines)


def _codes_of_failure(body: list[ast.stmt]) -> list[str]:
    """Return the `code` that a kind of `SetupError` sets."""
    fields = (line for line in body if isinstance(line, ast.Assign))
    return [ast.literal_eval(line.value) for line in fields if ast.unparse(line.targets[0]) == "code"]


def _cures(fix: ast.expr, names: Mapping[str, Any]) -> list[str] | None:
    """Work out a fix from its module's constants."""
    if isinstance(fix, ast.IfExp):
        first, second = _cures(fix.body, names), _cures(fix.orelse, names)
        return None if first is None or second is None else first + second
    try:
        found = eval(ast.unparse(fix), dict(names))
    except NameError:
        return None
    if isinstance(found, Command):
        return [f"`{' '.join(found.words)}`" + (f" ({found.remark})" if found.remark else "")]
    return [found.replace("<", "&lt;")] if isinstance(found, str) else [] if found is None else None


def _row(code: str, entry: str | dict[str, str], found: list[Use]) -> str:
    meaning, cure = (entry, None) if isinstance(entry, str) else (entry["meaning"], entry["cure"])
    if not found:
        raise SystemExit(f"{MEANINGS.name} has {code} twice, or the code no longer gives it")
    if not cure and any(use.cures is None for use in found):
        raise SystemExit(f"the fix of {code} depends on the host: give it a `meaning` and a `cure`")
    cure = cure or "; or ".join(dict.fromkeys(cure for use in found for cure in use.cures or ())) or "-"
    levels = ", ".join(level for level in LEVELS if any(use.level == level for use in found))
    return f"| `{code}` | {levels} | {meaning} | {cure[0].upper()}{cure[1:]} |"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
