"""One run's options and streams. Text is printed as text: nothing in it is taken for markup."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TextIO

import typer

from strata_setup.actions.document import Document, document
from strata_setup.actions.result import Result
from strata_setup.cli.options import Values, options_of
from strata_setup.errors import PROGRAM, Command, Exit, Fix
from strata_setup.findings import Finding, counted, some_of
from strata_setup.listener import Listener
from strata_setup.options import Options

if TYPE_CHECKING:
    from strata_setup.cli.drawing import Drawing

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


class Screen(Listener):
    """The listener of the command line."""

    def __init__(self) -> None:
        super().__init__()
        self.values: Values = {}
        self.stdout_taken = False  # by the variables of --format
        self.result: Result[object] | None = None  # the last one that was shown
        self._bar: Drawing | None = None
        self._stage: str | None = None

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
    def quiet(self) -> bool:
        return bool(self.values.get("quiet"))

    @property
    def on_terminal(self) -> bool:
        return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)) and not self.json

    @property
    def may_ask(self) -> bool:
        return self.on_terminal and not self.values.get("yes")

    @property
    def stream(self) -> TextIO:
        return sys.stderr if self.json or self.stdout_taken else sys.stdout

    def say(self, text: str = "", *, label: str = "", colour: str | None = None, wrap: bool = True) -> None:
        if not self.quiet:
            self.show(text, label=label, colour=colour, wrap=wrap)

    def show(self, text: str = "", *, label: str = "", colour: str | None = None, wrap: bool = True) -> None:
        """Print a paragraph, indented under its label, even with `--quiet`.

        Only a terminal gets it wrapped, never inside a word.
        """
        self._stop_bar()
        lines = [plain(text)]
        if wrap and self.stream.isatty():
            room = max(self._width - len(label), 20)
            lines = textwrap.wrap(lines[0], room, break_long_words=False, break_on_hyphens=False) or [""]
        shown = typer.style(label, fg=colour, bold=True) if label.strip() and self._colourful else label
        typer.echo("\n".join(self._laid_out(lines, shown, len(label), wrap)), file=self.stream)

    def fits(self, line: str) -> bool:
        """Tell whether a line is shown unbroken."""
        return not self.stream.isatty() or len(line) <= self._width

    def heading(self, text: str) -> None:
        self.say()
        self.say(label=plain(text))

    def grid(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        self._stop_bar()
        if not self.quiet:
            self._draw().grid(
                header, [["-" if cell is None else plain(cell) for cell in row] for row in rows]
            )

    def progress(self, stage: str | None, detail: str = "", done: float | None = None) -> None:
        is_new, self._stage = stage != self._stage, stage
        if stage is None or self.quiet:
            self._stop_bar()
        elif self.stream.isatty():
            self._bar = self._bar or self._draw()
            self._bar.progress(plain(f"{stage} {detail}"), done)
        elif is_new:
            self.say(stage)

    def confirm(self, question: str, *, default: bool = True) -> bool:
        """Ask. Where nobody can be asked, whoever gave the command has agreed."""
        self._stop_bar()
        return not self.may_ask or typer.confirm(question, default=default, err=self.stdout_taken)

    def advise(self, fix: Fix, label: str, colour: str | None = None) -> None:
        if not self.quiet:
            self._show_fix(fix, label, colour)

    def tell(
        self, findings: Iterable[Finding], *, configs: int = 1, told_later: Collection[Fix] = ()
    ) -> None:
        """Print findings. Those that share a fix stand together. Of several `configs`, each names its own."""
        findings = list(findings)
        by_fix: dict[object, list[Finding]] = {}
        for finding in findings:
            if finding.level == "error" if self.quiet else self.verbose or not finding.minor:
                by_fix.setdefault(finding.fix or finding, []).append(finding)
        for group in by_fix.values():
            for finding in group:
                names = some_of(map(os.path.basename, finding.configs)) + ": "
                prefix = names if 0 < len(finding.configs) < configs else ""
                self.show(
                    prefix + finding.message, label=f"{finding.level:>7}: ", colour=_COLOURS[finding.level]
                )
            if group[0].fix and group[0].fix not in told_later:
                self._show_fix(group[0].fix, "    fix: ", "green")
        if by_fix and (hidden := len(findings) - sum(map(len, by_fix.values()))):
            self.say(f"(--verbose shows {counted(hidden, 'more note')}.)", label=" " * 9)

    def show_findings(self, result: Result[object], told_later: Collection[Fix] = ()) -> None:
        self.result = result
        if any(self.verbose or not finding.minor for finding in result.findings):
            self.say()
        self.tell(result.findings, configs=len(result.plan.targets), told_later=told_later)

    def emit(self, result: Result[object]) -> Exit:
        """Print a result as JSON, and return its exit code."""
        self.result = result
        self.print_json(document(result))
        return result.exit_code

    def print_json(self, shown: Document) -> None:
        self._stop_bar()
        print(json.dumps(shown, indent=2), flush=True)

    def _laid_out(self, lines: Sequence[str], label: str, indent: int, wrap: bool) -> Iterator[str]:
        """Indent lines under their label. A long path moves left, or down, so as to stay in one piece."""
        for at, line in enumerate(lines):
            spare = (
                self._width - len(line) if self.stream.isatty() and (wrap or not label.strip()) else indent
            )
            margin = " " * (spare if 0 <= spare < indent else indent)
            if at or not label.strip():
                yield margin + line
            elif len(margin) < indent:
                yield from (label, margin + line)
            else:
                yield label + line

    def _show_fix(self, fix: Fix, label: str, colour: str | None) -> None:
        """Print a fix. A command stays on one line, to be copied."""
        if isinstance(fix, Command):
            self.show(fix.line(self._program), label=label, colour=colour, wrap=False)
        else:
            self.show(fix, label=label, colour=colour)

    def _draw(self) -> "Drawing":
        from strata_setup.cli.drawing import Drawing

        width = self._width if self.stream.isatty() else 1000
        return Drawing(self.stream, width, colourful=self._colourful)

    def _stop_bar(self) -> None:
        bar, self._bar = self._bar, None
        if bar:
            bar.close()

    @property
    def _width(self) -> int:
        return min(shutil.get_terminal_size().columns, 100)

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
    """Escape control characters, which from a file or a path would drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(text))
