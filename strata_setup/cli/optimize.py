"""`optimize`."""

from collections.abc import Sequence
from typing import Annotated

from strata_setup.actions import optimize as action
from strata_setup.actions.optimize import OptimizeRequest, Outcome
from strata_setup.actions.result import Result
from strata_setup.benchmark.messages import change, label, percent
from strata_setup.cli.bench import parse_sizes
from strata_setup.cli.changes_view import show_changes
from strata_setup.cli.configure import show_next_step
from strata_setup.cli.options import flag, value
from strata_setup.cli.screen import Screen
from strata_setup.errors import BadInput, Exit
from strata_setup.state.results import Comparison
from strata_setup.tuner.tasks import BUDGET

_BAR_WIDTH = 40


def optimize(
    screen: Screen,
    dry_run: Annotated[bool, flag("--dry-run", "Only show what would be tried.")] = False,
    tokens: Annotated[str | None, value("T,T", "The sizes of the prompts (2K,6K,16K).")] = None,
    runs: Annotated[int | None, value("N", "How many samples of each size to take (5).")] = None,
    budget: Annotated[float, value("SECONDS", "How long the built-in tuner may search further.")] = BUDGET,
) -> Exit:
    """Measure the best table and speed switches; write what wins."""
    if not (dry_run or screen.on_terminal or screen.values.get("yes")):
        raise BadInput("optimize takes long and writes the config, and here nobody can be asked", "add --yes")
    request = OptimizeRequest(parse_sizes(tokens), runs, budget, dry_run, screen.values.get("tuner"))
    if screen.may_ask:  # the question needs what stands above it
        screen.values.pop("quiet", None)
    result = action.optimize(screen.options, request, screen)
    if screen.json:
        return screen.emit(result)
    show_outcome(screen, result)
    if result.done:
        screen.say()
        show_next_step(screen, result.plan)
    return result.exit_code


def show_outcome(screen: Screen, result: Result[Outcome]) -> None:
    """Show the trials, what was written, and the speeds before and after."""
    for outcome in (outcome for outcome in result.items if outcome.trials):
        rows = [
            (
                trial.name,
                trial.gain and percent(trial.gain),
                trial.verdict,
                "kept" if trial.kept else "dropped",
            )
            for trial in outcome.trials
        ]
        screen.say()
        screen.grid(("Trial", "Gain", "", ""), rows)
    screen.show_findings(result)
    if result.done:
        show_changes(screen, result.done, "Written")
    for outcome in result.items:
        if outcome.rows:
            screen.heading(f"The winner reads prompts {outcome.gain:.2f} times as fast")
            _show_chart(screen, outcome.rows)
        elif not result.done:
            screen.say()
            screen.say("Nothing was clearly faster, so the config stays as it is.")


def _show_chart(screen: Screen, rows: Sequence[Comparison]) -> None:
    """Draw two bars for each kind of request. Prompts share one scale, and decoding has its own."""
    block = "█" if "█".encode(screen.stream.encoding or "ascii", "replace") != b"?" else "#"
    for row in rows:
        alike = [other for other in rows if bool(other.tokens) == bool(row.tokens)]
        top = max(speed.median for other in alike for speed in (other.plain, other.table))
        for title, speed, gain, colour in (
            (f"{label(row.tokens):<7}before", row.plain, "", None),
            (f"{'':<7}after", row.table, f"  {change(row)}", "green"),
        ):
            bar = block * max(1, round(_BAR_WIDTH * speed.median / top))
            text = f"{speed.median:,.0f} tok/s{gain}"
            screen.say(text, label=f"  {title:<14}{bar} ", colour=colour, wrap=False)
