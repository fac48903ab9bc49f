"""The lines of an env file: what each sets, and whether it is spelled as we would write it."""

import contextlib
import json
import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

import yaml

from strata_setup.engine.env_formats import Variables, render
from strata_setup.errors import BadInput

DOCUMENTS = ("json", "yaml")  # these are read and written whole
SERVICE = "[Service]"

# A statement is one line, unless a quoted value holds line ends or a backslash continues it.
_QUOTED_VALUE = r"""(?:[ \t]*(?:export )?\w+=(?:'[^']*'|"(?:\\.|[^"\\])*")+)?"""
_LINE, _CONTINUED_LINE = r"[^\n]*\n?", r"(?:[ \t]*#[^\n]*|(?:\\\r\n|\\.|[^\n])*)\n?"
_STATEMENTS = {
    "sh": _QUOTED_VALUE + _CONTINUED_LINE,
    "dotenv": _QUOTED_VALUE + _LINE,
    "systemd": _CONTINUED_LINE,
    "powershell": _LINE,
    "json": ".*",
    "yaml": ".*",
}
# What the lines of each format begin with, if they are neither blank nor a comment.
_BEGINNINGS = {
    "sh": r"(?![{]\s*(\"|$|[}])|\[[A-Z]\w+\]|\w+: |exec |exit\b)",
    "dotenv": r"(?![{]|\[[A-Z]\w+\]|\w+: )",
    "systemd": r"\[",
    "powershell": r"(?![{]|\[[A-Z]\w+\]$|\w+: |export |\w+=)",
}


class Line(NamedTuple):
    """One statement, or the whole of a JSON or YAML file."""

    text: str  # with its line end
    sets: dict[str, str]
    is_ours: bool = False


def read_lines(text: str, form: str, *, windows: bool) -> list[Line]:
    """Split a file. A line counts as ours if it sets one of our variables just as we would write it."""
    statements = filter(None, re.findall(_STATEMENTS[form], text, re.DOTALL))
    return [_as_ours(line, form, windows) or Line(line, _any_spelling(line)) for line in statements]


def can_stand_beside(form: str, lines: Sequence[Line]) -> bool:
    """Tell whether our variables, in a format, can be added to these lines of the user's."""
    texts = [text for line in lines if (text := line.text.strip())]
    if form in DOCUMENTS:
        return not texts
    starts = [row for text in texts for row in text.splitlines() if not row.startswith(("#", ";"))]
    # The first line shows the format. But a script may end itself anywhere, and never reach our lines.
    return all(re.match(_BEGINNINGS[form], row) for row in (starts if form == "sh" else starts[:1]))


def _as_ours(text: str, form: str, windows: bool) -> Line | None:
    try:
        sets = _OUR_SPELLING[form](text.rstrip("\r\n"))
        written = render(form, Variables.among(sets, windows=windows)).decode(errors="surrogateescape")
    except (BadInput, ValueError, RecursionError, yaml.YAMLError):
        return None
    is_alike = written.removeprefix(SERVICE + "\n").rstrip("\n") == text.replace("\r\n", "\n").rstrip("\n")
    return Line(text, sets, is_ours=True) if is_alike and (sets or form in DOCUMENTS) else None


def _any_spelling(line: str) -> dict[str, str]:
    """Read assignments as people write them, in a shell, a unit or a dotenv file."""
    if powershell := re.match(r"""\s*\$env:(\w+)\s*=\s*["']?(.*?)["']?\s*$""", line):
        return {powershell[1]: powershell[2]}
    line = re.sub(r"^\s*Environment\s*=|(^|;)\s*export\s|\\\r?\n", " ", line)
    line = re.sub(r"^(\s*\w+)\s+=\s*", r"\1=", line)
    words: Sequence[str] = ()
    with contextlib.suppress(ValueError):  # a quote that is never closed
        words = shlex.split(line, comments=True)
    pairs = [re.fullmatch(r"(\w+)=(.*)", word, re.DOTALL) for word in words]
    return {pair[1]: pair[2] for pair in pairs if pair} if all(pairs) else {}


def _read_sh(text: str) -> dict[str, str]:
    # export LD_LIBRARY_PATH='/opt/my rocm/lib'"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    lines = re.findall(r"""(?m)^export (\w+)=((?:'[^']*'|"'"|[^\s'"])+)""", text)
    return {name: "".join(shlex.split(value)) for name, value in lines}


def _read_dotenv(text: str) -> dict[str, str]:
    return {name: _unescaped(value) for name, value in re.findall(r"(?m)^(\w+)='?(.*?)'?$", text)}


def _read_systemd(text: str) -> dict[str, str]:
    lines = re.findall(r'(?m)^Environment="(\w+)=(.*)"$', text)
    return {name: _unescaped(value).replace("%%", "%") for name, value in lines}


def _read_powershell(text: str) -> dict[str, str]:
    def unquoted(value: str) -> str:
        units = re.sub(r"''|' \+ \[char\](\d+) \+ '", lambda part: chr(int(part[1] or ord("'"))), value)
        return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")

    lines = re.findall(r"(?m)^\$env:(\w+) = '(.*?)'(?: \+ \$\(if .*)?$", text)
    return {name: unquoted(value) for name, value in lines}


def _members(document: object) -> dict[str, str]:
    return {name: str(value) for name, value in document.items()} if isinstance(document, dict) else {}


def _unescaped(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value)


_OUR_SPELLING: dict[str, Callable[[str], dict[str, str]]] = {
    "sh": _read_sh,
    "dotenv": _read_dotenv,
    "systemd": _read_systemd,
    "powershell": _read_powershell,
    "json": lambda text: _members(json.loads(text)),
    "yaml": lambda text: _members(yaml.load(text, yaml.BaseLoader)),
}
