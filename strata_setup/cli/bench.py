"""`bench`."""

import re
from typing import Annotated

from strata_setup.actions import bench as action
from strata_setup.benchmark import statistics
from strata_setup.benchmark.arms import TITLES
from strata_setup.benchmark.messages import change, label
from strata_setup.benchmark.request import BenchRequest
from strata_setup.benchmark.run import PreparedArm
from strata_setup.cli.options import flag, value
from strata_setup.cli.screen import Screen
from strata_setup.errors import BadInput, Exit, shell_line
from strata_setup.state.results import Arm, ArmResult, Benchmark, Series, Speed


def bench(
    screen: Screen,
    dry_run: Annotated[bool, flag("--dry-run", "Only show what would be run.")] = False,
    tokens: Annotated[str | None, value("T,T", "The sizes of the prompts, such as 4K,16K.")] = None,
    runs: Annotated[int | None, value("N", "How many samples of each size to take (5).")] = None,
    url: Annotated[str | None, value("URL", "Measure a server that is running already.")] = None,
    arm: Annotated[str | None, value("plain|table", "With --url: whether that server has a table.")] = None,
) -> Exit:
    """Measure Strata's speed without and with the table."""
    return measure(screen, BenchRequest(parse_sizes(tokens), runs, dry_run, url, arm))


def measure(screen: Screen, request: BenchRequest) -> Exit:
    """Run a benchmark, and show its result."""
    result = action.bench(screen.options, request, screen)
    if screen.json:
        return screen.emit(result)
    series = [item.series for item in result.items if isinstance(item, ArmResult)]
    for item in result.items:
        if isinstance(item, PreparedArm):
            _show_start(screen, item)
        elif isinstance(item, ArmResult) and len(series) == 1:
            _show_arm(screen, "plain" if request.arm == "plain" else "table", item.series)
    comparisons = (item for item in result.items if isinstance(item, Benchmark))
    for title, benchmark in zip(("No table", "Today's table"), comparisons, strict=False):
        _show_comparison(screen, title, benchmark)
    if len(series) > 1 and all(arm.expert_slots for arm in series):
        slots = f"{series[0].expert_slots} slots without the table, {series[1].expert_slots} with it"
        screen.say(f"Expert cache: {slots}.", label="  ")
    screen.show_findings(result)
    return result.exit_code


def parse_sizes(tokens: str | None) -> list[int]:
    """Parse the value of `--tokens`."""
    return [] if tokens is None else [_parse_size(word) for word in tokens.split(",")]


def _parse_size(word: str) -> int:
    found = re.fullmatch(r"([0-9]{1,9})([Kk]?)", word.strip())
    if not found:
        raise BadInput(f"--tokens has {word!r}, expected sizes such as 4096,16K")
    return int(found[1]) * (1024 if found[2] else 1)


def _show_start(screen: Screen, prepared: PreparedArm) -> None:
    screen.heading(f"With {prepared.settings.title}")
    screen.say(shell_line(prepared.command), label="  run   ", wrap=False)
    screen.say(prepared.cwd, label="  in    ", wrap=False)
    for path in prepared.settings.tables:
        screen.say(path, label="  write ", wrap=False)
    for number, words in enumerate(prepared.changes):
        screen.say(words, label="        " if number else "  copy  ", wrap=False)


def _show_comparison(screen: Screen, baseline: str, benchmark: Benchmark) -> None:
    rows = [
        (label(row.tokens), _speed(row.plain), _speed(row.table), change(row), row.verdict)
        for row in benchmark.rows
    ]
    screen.say()
    screen.grid(("Prompt", baseline, "With it", "Gain", ""), rows)


def _show_arm(screen: Screen, arm: Arm, series: Series) -> None:
    rows = [(label(tokens), _speed(speed)) for tokens, speed in statistics.summaries(series)]
    screen.say()
    screen.grid(("Prompt", f"With {TITLES[arm]}"), rows)


def _speed(speed: Speed) -> str:
    median, least, most = (
        f"{figure:,.{0 if speed.median >= 100 else 1}f}"
        for figure in (speed.median, min(speed.samples), max(speed.samples))
    )
    return f"{median} tok/s" if least == most else f"{median} tok/s ({least}-{most})"
