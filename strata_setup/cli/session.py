"""One run's settings and streams. Text is printed as text: nothing in it is taken for markup."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

import typer

from strata_setup.actions.listener import Listener
from strata_setup.cli.settings import Values, options_of
from strata_setup.findings import Finding, counted, some_of
from strata_setup.fixes import PROGRAM, Command, Fix
from strata_setup.options import Options

if TYPE_CHECKING:
    from rich.console import Console

    from strata_setup.actions.outcome import Outcome

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


class Session(Listener):
    def __init__(self) -> None:
        super().__init__()
        self.values: Values = {}
        self.stdout_taken = False  # by the variables of --format

    @property
    def options(self) -> Options:
        return options_of(self.values)

    @property
    def json(self) -> bool:
        return bool(self.values.get("json"))

    @property
    def strict(self) -> bool:
        return bool(self.values.get("strict"))

    @property
    def verbose(self) -> bool:
        return bool(self.values.get("verbose"))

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

    def confirm(self, question: str) -> bool:
        """Where nobody can be asked, whoever gave the command has agreed."""
        return not self.may_ask or typer.confirm(question, default=True, err=self.stdout_taken)

    def heading(self, text: str) -> None:
        self.say()
        self.say(label=plain(text))

    def advise(self, fix: Fix, label: str, colour: str | None = None) -> None:
        """A command stays on one line, to be copied."""
        if isinstance(fix, Command):
            self.say(fix.line(self._program), label=label, colour=colour, wrap=False)
        else:
            self.say(fix, label=label, colour=colour)

    def tell(
        self, findings: Iterable[Finding], *, configs: int = 1, told_later: Collection[Fix] = ()
    ) -> None:
        """Findings that share a fix stand together, above it. Of several `configs`, each names its own."""
        findings = list(findings)
        by_fix: dict[object, list[Finding]] = {}
        for finding in (each for each in findings if self.verbose or not each.minor):
            by_fix.setdefault(finding.fix or finding, []).append(finding)
        for group in by_fix.values():
            for finding in group:
                names = some_of(map(os.path.basename, finding.configs)) + ": "
                prefix = names if 0 < len(finding.configs) < configs else ""
                self.say(
                    prefix + finding.message, label=f"{finding.level:>7}: ", colour=_COLOURS[finding.level]
                )
            if group[0].fix and group[0].fix not in told_later:
                self.advise(group[0].fix, "    fix: ", "green")
        if by_fix and (hidden := len(findings) - sum(map(len, by_fix.values()))):
            self.say(f"(--verbose shows {counted(hidden, 'more note')}.)", label=" " * 9)

    def console(self) -> "Console":
        from rich.console import Console

        width = self.width if self.stream.isatty() else 1000
        return Console(
            file=self.stream,
            width=width,
            markup=False,
            emoji=False,
            highlight=False,
            color_system="auto" if self._colourful else None,
        )

    def emit(self, outcome: "Outcome") -> None:
        from strata_setup.actions.document import document

        print(json.dumps(document(outcome), indent=2), flush=True)

    @property
    def _colourful(self) -> bool:
        return self.stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    @property
    def _program(self) -> Sequence[str]:
        """How someone at this terminal starts us, if that is not by our bare name."""
        if not self.stream.isatty() or shutil.which(PROGRAM):
            return [PROGRAM]
        if os.path.basename(sys.argv[0]).startswith(PROGRAM):
            return [os.path.abspath(sys.argv[0])]
        return [sys.executable, "-m", "strata_setup"]


def plain(text: object) -> str:
    """Control characters from a file or a path would drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(text))
