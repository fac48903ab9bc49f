"""`bench`."""

import contextlib
import re
from collections.abc import Sequence

from rich.status import Status
from rich.text import Text

from strata_setup.actions import bench as action
from strata_setup.actions.bench import Benched, BenchListener, BenchRequest
from strata_setup.benchmark import remarks, sampling
from strata_setup.benchmark.arms import TITLES
from strata_setup.benchmark.measure import label
from strata_setup.benchmark.own_server import Setup
from strata_setup.cli import views
from strata_setup.cli.session import Session
from strata_setup.errors import BadInput, Exit
from strata_setup.fixes import shell_line
from strata_setup.host.paths import HostPath
from strata_setup.state.benchmarks import Arm, Benchmark, Series, Speed


class _Shown(BenchListener):
    """A terminal gets one line that keeps changing, and a file a line for each stage."""

    def __init__(self, session: Session, stack: contextlib.ExitStack) -> None:
        super().__init__()
        self._session, self._stack = session, stack
        self._status: Status | None = None
        self._stage = ""

    def say(self, text: str) -> None:
        self._session.say(text)

    def confirm(self, question: str) -> bool:
        return self._session.confirm(question)

    def wrote(self, paths: Sequence[HostPath]) -> None:
        super().wrote(paths)
        self._session.wrote(paths)

    def progress(self, stage: str, detail: str) -> None:
        if self._session.stream.isatty():
            self._status = self._status or self._stack.enter_context(self._session.console().status(""))
            self._status.update(Text(f"{stage} {detail}"))
        elif stage != self._stage:
            self._session.say(stage)
        self._stage = stage


def request_of(
    tokens: str | None, runs: int | None, dry_run: bool, url: str | None, arm: str | None
) -> BenchRequest:
    sizes = [] if tokens is None else [_size(word) for word in tokens.split(",")]
    return BenchRequest(sizes, runs, dry_run, url, arm)


def _size(word: str) -> int:
    found = re.fullmatch(r"([0-9]{1,9})([Kk]?)", word.strip())
    if not found:
        raise BadInput(f"--tokens has {word!r}, expected sizes such as 4096,16K")
    return int(found[1]) * (1024 if found[2] else 1)


def bench(session: Session, request: BenchRequest) -> Exit:
    with contextlib.ExitStack() as stack:
        benched = action.bench(session.options, request, _Shown(session, stack))
    if session.json:
        session.emit(benched.outcome)
    else:
        _show(session, benched)
    return benched.outcome.exit_code


def _show(session: Session, benched: Benched) -> None:
    for setup in benched.setups:
        _show_setup(session, setup)
    if benched.result:
        _show_result(session, benched.result)
    else:
        for arm, kept in benched.arms.items():
            _show_arm(session, arm, kept.series)
    slots = [kept.series.expert_slots for _, kept in sorted(benched.arms.items())]
    if benched.result and all(slots):
        session.say(f"Expert cache: {slots[0]} slots without the table, {slots[1]} with it.", label="  ")
    views.show_findings(session, benched.outcome)


def _show_setup(session: Session, setup: Setup) -> None:
    session.heading(f"With {TITLES[setup.arm]}")
    session.say(shell_line(setup.command), label="  run   ", wrap=False)
    session.say(setup.cwd, label="  in    ", wrap=False)
    for path in setup.tables:
        session.say(path, label="  write ", wrap=False)
    for number, change in enumerate(setup.config.changes):
        session.say(change, label="        " if number else "  copy  ", wrap=False)


def _show_result(session: Session, result: Benchmark) -> None:
    rows = [
        (label(row.tokens), _speed(row.plain), _speed(row.table), remarks.change(row), row.verdict)
        for row in result.rows
    ]
    session.say()
    views.grid(session, ("Prompt", "No table", "With it", "Gain", ""), rows)


def _show_arm(session: Session, arm: Arm, series: Series) -> None:
    rows = [
        (label(workload.tokens), _speed(sampling.summary(speeds, series.script.runs)))
        for workload, speeds in zip(series.script.workloads, series.speeds, strict=True)
        if speeds
    ]
    session.say()
    views.grid(session, ("Prompt", f"With {TITLES[arm]}"), rows)


def _speed(speed: Speed) -> str:
    median, least, most = (
        f"{each:,.{0 if speed.median >= 100 else 1}f}"
        for each in (speed.median, min(speed.samples), max(speed.samples))
    )
    return f"{median} tok/s" if least == most else f"{median} tok/s ({least}-{most})"
