"""The `report` command."""

from typing import Annotated

import typer

from strata_setup.actions import report as report_job
from strata_setup.cli.screen import Screen
from strata_setup.errors import Exit
from strata_setup.writer.archive import TOP


def report(
    screen: Screen,
    file: Annotated[str | None, typer.Option("--output", metavar="FILE", help="The archive's name.")] = None,
) -> Exit:
    """Pack a redacted copy of what was read, for a bug report."""
    shown = report_job.report(screen.options, screen, file)
    if screen.json:
        screen.print_json(shown)
        return Exit.OK
    for engine in dict.fromkeys(
        target["engine"] for target in (shown, *shown["configs"]) if target["engine"]
    ):
        screen.say(str(engine), label="Engine  ")
    for config in shown["configs"]:
        screen.say(config["path"], label="Config  ")
    for finding in (finding for finding in shown["findings"] if finding["level"] == "error"):
        screen.say(finding["message"], label="  error: ", colour="red")
    screen.say(shown["written"][0], label="Report  ")
    screen.say("It holds what was read here, less secrets and user names. Look inside before you share it.")
    screen.say(f"Unpacked, `strata-setup detect --root {TOP}` shows the same plan on any machine.")
    return Exit.OK
