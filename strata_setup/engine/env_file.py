"""Env files: what one sets, and changing our lines in it while every other line stays as it is.

A line is ours if it sets one of our variables just as we would write it.
"""

import codecs
import contextlib
import json
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import yaml

from strata_setup.engine.env_formats import Variables, render
from strata_setup.engine.variables import OURS, ours_in
from strata_setup.errors import BadInput
from strata_setup.host.paths import digest
from strata_setup.options import FORMATS

_DOCUMENTS = ("json", "yaml")  # these are read and written whole
_REPLACE_THE_LOADERS_PATH = ("dotenv", "systemd")  # the shells put our folders in front of it
_SERVICE = "[Service]"
_OTHER_FILE = "give --output a file of its own, and load that too"
# One line; but a quoted value of ours may hold line ends.
_STATEMENT = rf"""(?:export (?:{"|".join(OURS)}|LD_LIBRARY_PATH)=(?:"'"|'[^']*'|[^'\n])*)?[^\n]*\n?"""
# What the lines of each format begin with, if they are neither blank nor a comment.
_BEGINNINGS = {
    "sh": r"(?![{]\s*(\"|$)|\[[A-Z]\w+\]|\w+: |exec |exit\b)",
    "dotenv": r"(?![{]|\[[A-Z]\w+\]|\w+: )",
    "systemd": r"\[",
    "powershell": r"(?![{]|\[[A-Z]\w+\]$|\w+: |export |\w+=)",
}


class _Line(NamedTuple):
    text: str  # with its line end
    sets: dict[str, str]
    is_ours: bool = False


class EnvFile:
    """The text of an env file, in a format.

    `our_folders` are those that we last put on the loader's path, by which we know that line from the user's.
    """

    def __init__(self, data: bytes, form: str, our_folders: Collection[str] = (), *, windows: bool) -> None:
        self.form, self._windows = form, windows
        self._loader = Variables({}, (), windows)
        self._bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        text = data.removeprefix(self._bom).decode(errors="surrogateescape")
        pieces = [text] if form in _DOCUMENTS else re.findall(_STATEMENT, text)
        self._lines = [self._read_line(piece) for piece in pieces if piece]
        self._users_folders: list[str] = []  # that the user has added to our line
        if form not in _DOCUMENTS:
            self._tell_loader_lines_apart(our_folders)
        if form == "systemd":
            self._claim_our_sections()

    @property
    def ours(self) -> Variables:
        """What our lines set, unless a later line of the user's sets it again."""
        last = {name: line for line in self._lines for name in line.sets}
        env = {name: line.sets[name] for name, line in last.items() if line.is_ours}
        folders = [entry for entry in self._folders_in(env) if entry not in self._users_folders]
        return Variables(ours_in(env), folders, self._windows)

    @property
    def theirs(self) -> dict[str, str]:
        """What the other lines set. A value with a `$` in it is as they spell it."""
        env = {name: value for line in self._lines if not line.is_ours for name, value in line.sets.items()}
        if self._users_folders:
            env[self._loader.loader_variable] = self._loader.separator.join(self._users_folders)
        return env

    @property
    def our_text(self) -> bytes:
        """Our lines alone."""
        lines = (line.text.rstrip("\r\n") + "\n" for line in self._lines if line.is_ours)
        return "".join(lines).encode(errors="surrogateescape")

    @property
    def our_digest(self) -> str:
        """What tells whether our lines have changed. Among other lines, an undo may change their order."""
        is_all_ours = all(line.is_ours for line in self._lines)
        return digest(self.our_text if is_all_ours else b"".join(sorted(self.our_text.splitlines(True))))

    def with_variables(self, form: str, variables: Variables) -> bytes:
        """Return the file with these as our lines.

        Raises `BadInput` if that format cannot keep the others.
        """
        self._require_room_for(form)
        if variables.lib_dirs and form in _REPLACE_THE_LOADERS_PATH:
            variables = variables._replace(
                lib_dirs=[*dict.fromkeys([*variables.lib_dirs, *self._folders_in(self.theirs)])]
            )
        elif self._users_folders:
            variables = variables._replace(lib_dirs=[*variables.lib_dirs, *self._users_folders])
        return self.with_our_text(render(form, variables), form)

    def with_our_text(self, data: bytes, form: str) -> bytes:
        """Return the file with other lines of ours: each where its variable stood, or else at the end."""
        if all(line.is_ours for line in self._lines):
            return self._as_it_is() if data == self.our_text else data
        wanted = [line for line in EnvFile(data, form, windows=self._windows)._lines if line.sets]
        last = {name: line for line in self._lines for name in line.sets}
        texts = []
        for line in self._lines:
            heirs = [new for new in wanted if new.sets.keys() == line.sets.keys()]
            is_last = all(last[name] is line for name in line.sets)
            if not line.is_ours or (not line.sets and data and form == self.form):
                texts.append(line.text)
            elif heirs and is_last and form == self.form:
                wanted.remove(heirs[0])
                texts.append(line.text if heirs[0].sets == line.sets else heirs[0].text)
        sections = [text.strip() for text in texts if re.fullmatch(r"\[\w+\]", text.strip())]
        if wanted and form == "systemd" and sections[-1:] != [_SERVICE]:
            texts.append(_SERVICE + "\n")
        *first, end = [*texts, *(line.text for line in wanted)]
        # A file without a last line end stays so, and is as it was once our lines are gone.
        end = end.rstrip("\n") + "\n" * self._lines[-1].text.endswith("\n") if end.strip("\n") else end
        text = "".join(text if text.endswith("\n") else text + "\n" for text in first) + end
        return self._bom + text.encode(errors="surrogateescape")

    def _as_it_is(self) -> bytes:
        return self._bom + "".join(line.text for line in self._lines).encode(errors="surrogateescape")

    def _read_line(self, text: str) -> _Line:
        with contextlib.suppress(BadInput, ValueError, RecursionError, yaml.YAMLError):
            sets = _OUR_SPELLING[self.form](text.rstrip("\r\n"))
            written = render(self.form, Variables(ours_in(sets), self._folders_in(sets), self._windows))
            ours = written.decode(errors="surrogateescape").removeprefix(_SERVICE + "\n")
            if (sets or self.form in _DOCUMENTS) and ours.rstrip("\n") == text.replace("\r\n", "\n").rstrip(
                "\n"
            ):
                return _Line(text, sets, is_ours=True)
        return _Line(text, _any_spelling(text))

    def _folders_in(self, env: dict[str, str]) -> list[str]:
        return list(filter(None, env.get(self._loader.loader_variable, "").split(self._loader.separator)))

    def _tell_loader_lines_apart(self, our_folders: Collection[str]) -> None:
        """Leave only one such line ours: the user's may look just like it."""
        places = [at for at, line in enumerate(self._lines) if line.is_ours and self._folders_in(line.sets)]
        by_record = [
            at for at in places if our_folders and {*our_folders} <= {*self._folders_in(self._lines[at].sets)}
        ]
        others = [
            line
            for at, line in enumerate(self._lines)
            if at not in places[-1:] and line.text.strip() != _SERVICE
        ]
        is_all_ours = others and all(line.is_ours and ours_in(line.sets) for line in others)
        ours = by_record[-1:] or (places[-1:] if is_all_ours else [])
        for at in places:
            self._lines[at] = self._lines[at]._replace(is_ours=at in ours)
        for at in by_record[-1:]:
            self._users_folders = [
                entry for entry in self._folders_in(self._lines[at].sets) if entry not in our_folders
            ]

    def _claim_our_sections(self) -> None:
        """Count as ours a last `[Service]` that only our lines follow."""
        foreign = [at for at, line in enumerate(self._lines) if not line.is_ours]
        if foreign and self._lines[foreign[-1]].text.strip() == _SERVICE:
            self._lines[foreign[-1]] = self._lines[foreign[-1]]._replace(is_ours=True)

    def _require_room_for(self, form: str) -> None:
        others = [line.text.strip() for line in self._lines if not line.is_ours and line.text.strip()]
        code = [line for text in others for line in text.splitlines() if not line.startswith(("#", ";"))]
        must_suit = (
            code if form == "sh" else code[:1]
        )  # a script that ends itself would never reach our lines
        if others and (
            form in _DOCUMENTS or not all(re.match(_BEGINNINGS[form], line) for line in must_suit)
        ):
            raise BadInput(
                f"it has lines of its own, beside which the {form} format cannot stand", _OTHER_FILE
            )


def format_of(data: bytes, *, windows: bool) -> str | None:
    """Name the format in which a file has lines of ours."""
    files = (EnvFile(data, form, windows=windows) for form in FORMATS)
    return next((file.form for file in files if file.ours.flat), None)


def _any_spelling(line: str) -> dict[str, str]:
    """Read an assignment as people write one, in a shell, a unit or a dotenv file."""
    if powershell := re.match(r"""\s*\$env:(\w+)\s*=\s*["']?(.*?)["']?\s*$""", line):
        return {powershell[1]: powershell[2]}
    words: Sequence[str] = ()
    with contextlib.suppress(ValueError):  # a quote that a later line closes
        words = shlex.split(
            re.sub(r"^\s*(export\s|Environment\s*=)|(?<=\w)\s+(?==)|(?<=\s=)\s+", "", line), comments=True
        )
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
