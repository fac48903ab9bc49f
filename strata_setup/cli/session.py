"""One run's settings and streams. Text is printed as text: nothing in it is taken for markup."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TextIO

import typer

from strata_setup.cli.settings import Values, options_of
from strata_setup.options import Options

if TYPE_CHECKING:
    from rich.console import Console

    from strata_setup.planner.findings import Finding

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


class Session:
    def __init__(self, values: Values) -> None:
        self.values = values
        self.stdout_taken = False  # by the variables of --format
        self.written: list[Any] = []  # so far: a failure reports them too

    @property
    def options(self) -> Options:
        return options_of(self.values)

    @property
    def json(self) -> bool:
        return bool(self.values.get("json"))

    @property
    def on_terminal(self) -> bool:
        return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)) and not self.json

    @property
    def may_ask(self) -> bool:
        return self.on_terminal and not self.values.get("yes")

    @property
    def stream(self) -> TextIO:
        return sys.stderr if self.json or self.stdout_taken else sys.stdout

    @property
    def width(self) -> int:
        return min(shutil.get_terminal_size().columns, 100)

    def say(self, text: str = "", *, label: str = "", colour: str | None = None, wrap: bool = True) -> None:
        """A paragraph, indented under its label. Only a terminal gets it wrapped, and never inside a word."""
        lines = [plain(text)]
        if wrap and self.stream.isatty():
            room = max(self.width - len(label), 20)
            lines = textwrap.wrap(lines[0], room, break_long_words=False, break_on_hyphens=False) or [""]
        shown = typer.style(label, fg=colour, bold=True) if label.strip() and self._colourful else label
        typer.echo(shown + ("\n" + " " * len(label)).join(lines), file=self.stream)

    def heading(self, text: str) -> None:
        self.say()
        self.say(label=plain(text))

    def tell(self, findings: Iterable["Finding"]) -> None:
        for _, level, message, fix in findings:
            self.say(message, label=f"{level:>7}: ", colour=_COLOURS[level])
            if fix:  # a command stays on one line, to be copied
                self.say(fix, label="    fix: ", colour="green", wrap=not fix.startswith("strata-setup "))

    def console(self) -> "Console":
        from rich.console import Console

        width = self.width if self.stream.isatty() else 1000
        colours: Any = "auto" if self._colourful else None
        return Console(
            file=self.stream, width=width, markup=False, emoji=False, highlight=False, color_system=colours
        )

    def emit(self, document: Mapping[str, Any]) -> None:
        print(json.dumps(document, indent=2), flush=True)

    @property
    def _colourful(self) -> bool:
        return self.stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def plain(text: object) -> str:
    """Control characters from a file or a path would drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(text))
