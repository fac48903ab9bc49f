"""The commands that only look: `detect` and `check`."""

from typing import Annotated

from strata_setup.actions import check as check_job
from strata_setup.actions.configure import preview
from strata_setup.cli.host_view import show_engines, show_host, show_statuses
from strata_setup.cli.options import value
from strata_setup.cli.screen import Screen
from strata_setup.errors import Exit
from strata_setup.findings import counted
from strata_setup.planner.log import LogReview
from strata_setup.planning import plan_for


def detect(screen: Screen) -> Exit:
    """Show the cards, ROCm, and each card's table."""
    result = preview(plan_for(screen.options), strict=screen.strict)
    if screen.json:
        return screen.emit(result)
    show_host(screen, result.plan)
    show_statuses(screen, result.plan, devices_shown=True)
    screen.show_findings(result)
    return result.exit_code


def check(
    screen: Screen,
    log: Annotated[str | None, value("FILE|-", "Judge the engine's last start in this log.")] = None,
) -> Exit:
    """Is each card still tuned? Writes nothing."""
    result = check_job.check(screen.options, log, strict=screen.strict)
    if screen.json:
        return screen.emit(result)
    show_engines(screen, result.plan)
    if not (log and check_job.has_no_setup(result.plan)):
        show_statuses(screen, result.plan)
    for path, review in {read.path: review for read, review in result.items if log or screen.verbose}.items():
        screen.heading(f"The last start in {path or 'standard input'}")
        _show_start(screen, review)
    screen.show_findings(result)
    return result.exit_code


def _show_start(screen: Screen, review: LogReview) -> None:
    start = review.start
    for line in dict.fromkeys(start.enabled):
        text = f"{line.arch}: {counted(line.rows, 'row')} for {line.blas.label(line.version)}"
        screen.say(text, label="  loaded    ", colour="green")
    for refusal in review.refusals:
        screen.say(f"{refusal.blas.title}: {refusal.reason}", label="  refused   ")
    if not start.enabled and not start.refused:
        screen.say("no table was loaded", label="  untuned   ", colour="yellow")
    if start.fallbacks is not None:
        screen.say(f"{start.launches} tuned, {start.fallbacks} fell back", label="  calls     ")
