"""Env files: what one sets, and changing our lines in it while every other line stays as it is."""

import codecs
import re
from collections.abc import Collection, Mapping, Sequence

from strata_setup.blas import BOTH
from strata_setup.engine.env_formats import Variables, render
from strata_setup.engine.env_lines import DOCUMENTS, SERVICE, Line, can_stand_beside, read_lines
from strata_setup.errors import BadInput
from strata_setup.host.paths import digest
from strata_setup.options import FORMATS

_REPLACE_THE_LOADERS_PATH = ("dotenv", "systemd")  # the shells put our folders in front of it
_OTHER_FILE = "give --output a file of its own, and load that too"


class EnvFile:
    """The text of an env file, in a format.

    `our_folders` are those that we last put on the loader's path, by which we know that line from the user's.
    """

    def __init__(self, data: bytes, form: str, our_folders: Collection[str] = (), *, windows: bool) -> None:
        self.form, self._data, self._windows = form, data, windows
        self._lines = self._lines_of(data, form)
        self._added_folders: list[str] = []  # that the user has added to our line
        if form not in DOCUMENTS:
            self._claim_one_loader_line(our_folders)
        if form == "systemd":
            self._claim_our_section()

    @property
    def ours(self) -> Variables:
        """What our lines set, unless a later line of the user's sets it again."""
        env = {name: line.sets[name] for name, line in _last_to_set(self._lines).items() if line.is_ours}
        found = Variables.among(env, windows=self._windows)
        return found._replace(
            lib_dirs=[entry for entry in found.lib_dirs if entry not in self._added_folders]
        )

    @property
    def theirs(self) -> dict[str, str]:
        """What the other lines set. A value with a `$` in it is as they spell it."""
        env = {name: value for line in self._their_lines for name, value in line.sets.items()}
        return env | Variables({}, self._added_folders, self._windows).flat

    @property
    def our_text(self) -> bytes:
        """Our lines alone."""
        lines = (line.text.rstrip("\r\n") + "\n" for line in self._lines if line.is_ours)
        return "".join(lines).encode(errors="surrogateescape")

    @property
    def our_digest(self) -> str:
        """What tells whether our lines have changed. Among other lines, an undo may change their order."""
        return digest(
            b"".join(sorted(self.our_text.splitlines(True))) if self._their_lines else self.our_text
        )

    @property
    def _their_lines(self) -> list[Line]:
        return [line for line in self._lines if not line.is_ours]

    def with_variables(self, form: str, variables: Variables) -> bytes:
        """Return the file with these as our lines.

        Raises `BadInput` if that format cannot keep the others.
        """
        if not can_stand_beside(form, self._their_lines):
            raise BadInput(f"it holds other content, which --format {form} cannot keep", _OTHER_FILE)
        behind = self._added_folders
        if variables.lib_dirs and form in _REPLACE_THE_LOADERS_PATH:
            itself = rf"\$\{{?{variables.loader_variable}\b"
            behind = [entry for entry in self._folders_in(self.theirs) if not re.search(itself, entry)]
        # A copy of their line would beat it once they change it.
        their_tables = [(blas.variable, self.theirs.get(blas.variable)) for blas in BOTH]
        variables = variables._replace(
            env={name: value for name, value in variables.env.items() if (name, value) not in their_tables},
            lib_dirs=[*dict.fromkeys([*variables.lib_dirs, *behind])],
        )
        data = self.with_our_text(render(form, variables), form)
        found = [pair for line in self._lines_of(data, form) if line.is_ours for pair in line.sets.items()]
        if not all(pair in found for pair in variables.flat.items()):
            raise BadInput(
                "a line of it ends in \\ or leaves a quote open, and would swallow ours", "end that line"
            )
        return data

    def with_our_text(self, data: bytes, form: str) -> bytes:
        """Return the file with other lines of ours: each where its variable stood, or else at the end."""
        if not self._their_lines:
            return self._data if data == self.our_text else data
        new = {name: line for line in self._lines_of(data, form) for name in line.sets}
        last, has_places = _last_to_set(self._lines), bool(data) and form == self.form
        texts = []
        for line in self._lines:
            name = next(iter(line.sets), None)  # a line of ours sets one variable, or is our `[Service]`
            if not line.is_ours or (has_places and not name):
                texts.append(line.text)
            elif has_places and name in new and last[name] is line:
                heir = new.pop(name)
                texts.append(line.text if heir.sets == line.sets else heir.text)
        if new and form == "systemd" and _last_section(texts) != SERVICE:
            texts.append(SERVICE + "\n")
        return self._joined([*texts, *(line.text for line in new.values())])

    def _joined(self, texts: Sequence[str]) -> bytes:
        """Join lines, with the file's BOM. One without a last line end stays so: an undo gives it back."""
        text = "".join(text.removesuffix("\n") + "\n" for text in texts)
        text = text if self._data.endswith(b"\n") else text.removesuffix("\n")
        bom = codecs.BOM_UTF8 if self._data.startswith(codecs.BOM_UTF8) else b""
        return bom + text.encode(errors="surrogateescape")

    def _lines_of(self, data: bytes, form: str) -> list[Line]:
        return read_lines(data.decode("utf-8-sig", "surrogateescape"), form, windows=self._windows)

    def _folders_in(self, env: Mapping[str, str]) -> Sequence[str]:
        return Variables.among(env, windows=self._windows).lib_dirs

    def _claim_one_loader_line(self, our_folders: Collection[str]) -> None:
        """Leave ours only the last such line that has our folders: the user's may look just like it."""
        alike = {at: self._folders_in(line.sets) for at, line in enumerate(self._lines) if line.is_ours}
        ours = max((at for at in alike if our_folders and {*our_folders} <= {*alike[at]}), default=None)
        for at, folders in alike.items():
            if at == ours:
                self._added_folders = [entry for entry in folders if entry not in our_folders]
            elif folders:
                self._lines[at] = self._lines[at]._replace(is_ours=False)

    def _claim_our_section(self) -> None:
        """Count as ours a last `[Service]` that only our lines follow."""
        at = max((at for at, line in enumerate(self._lines) if not line.is_ours), default=None)
        if at is not None and self._lines[at].text.strip() == SERVICE:
            self._lines[at] = self._lines[at]._replace(is_ours=True)


def format_of(data: bytes, *, windows: bool) -> str | None:
    """Name the format in which a file has lines of ours."""
    files = (EnvFile(data, form, windows=windows) for form in FORMATS)
    return next((file.form for file in files if file.ours.flat), None)


def _last_to_set(lines: Sequence[Line]) -> dict[str, Line]:
    return {name: line for line in lines for name in line.sets}


def _last_section(texts: Sequence[str]) -> str | None:
    return next((text.strip() for text in reversed(texts) if re.fullmatch(r"\[\w+\]", text.strip())), None)
