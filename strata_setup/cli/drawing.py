"""Columns and progress bars. `check` draws neither, and so does without the 2 MB that rich takes."""

from collections.abc import Sequence
from typing import TextIO

from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table


class Drawing:
    """What rich draws on one stream. Text stays text: nothing in it is taken for markup."""

    def __init__(self, stream: TextIO, width: int, *, colourful: bool) -> None:
        self._bar: Progress | None = None
        self._console = Console(
            file=stream,
            width=width,
            markup=False,
            emoji=False,
            highlight=False,
            color_system="auto" if colourful else None,
        )

    def grid(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        columns = (Column(title, overflow="fold") for title in header)
        table = Table(*columns, box=None, pad_edge=False, header_style="dim")
        for row in rows:
            table.add_row(*row)
        self._console.print(Padding(table, (0, 0, 0, 2), expand=False))

    def progress(self, text: str, done: float | None) -> None:
        """Show a line that keeps changing: with a bar if the share that is `done` is known."""
        if not self._bar:
            label = TextColumn("{task.description}", markup=False)
            bar = (label, BarColumn(), TimeRemainingColumn(), "left")
            columns = (SpinnerColumn(), label) if done is None else bar
            self._bar = Progress(
                *columns,
                console=self._console,
                transient=True,
                speed_estimate_period=120,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(text, total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=text, completed=done)

    def close(self) -> None:
        if self._bar:
            self._bar.live.stop()
