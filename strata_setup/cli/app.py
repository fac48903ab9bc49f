"""The tree of commands, and the first page of help."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import typer
from typer.core import TyperCommand, TyperGroup

from strata_setup.cli import commands
from strata_setup.cli.shared import with_shared_options
from strata_setup.errors import Exit

WIZARD = "wizard"
_STYLE: dict[str, Any] = {
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}
_HELP = """Strata reads prompts up to twice as fast on an AMD card with a tuning table that fits.
This finds or makes one.

\b
For example, in Strata's folder:
  strata-setup                        the wizard: start here
  strata-setup configure --write-env  the same, for a script
  strata-setup bench                  did it get faster?
"""
_EPILOG = (
    "The wizard and all commands share options such as --engine DIR, --yes and --json. "
    "`strata-setup detect --help` lists them."
)


class _Group(TyperGroup):
    """Builds a command only when it is asked for, since `check` runs before each start of the engine."""

    members: ClassVar[Mapping[str, Callable[..., Exit]]]

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.members)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.members:
            return None
        single = typer.Typer(add_completion=False, **_STYLE)
        # `report --output` names the archive.
        command = with_shared_options(
            self.members[cmd_name], output_flag="--env-file" if cmd_name == "report" else "--output"
        )
        single.command(cmd_name, hidden=cmd_name == WIZARD)(command)
        return typer.main.get_command(single)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        self.format_commands(ctx, formatter)
        TyperCommand.format_options(self, ctx, formatter)  # type: ignore[arg-type]


class _Tables(_Group):
    members: ClassVar = {
        "list": commands.list_tables,
        "check": commands.check_tables,
        "add": commands.add_table,
        "use": commands.use_table,
        "remove": commands.remove_table,
        "export": commands.export_table,
    }


class _Top(_Group):
    members: ClassVar = {
        WIZARD: commands.wizard,
        "detect": commands.detect,
        "configure": commands.configure,
        "tune-missing": commands.tune_missing,
        "bench": commands.bench,
        "check": commands.check,
        "report": commands.report,
    }

    def list_commands(self, ctx: Any) -> list[str]:
        return [*self.members, "tables"]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name != "tables":
            return super().get_command(ctx, cmd_name)
        summary = "List, check, add, choose, remove or export tables."
        return typer.main.get_group(typer.Typer(name=cmd_name, cls=_Tables, help=summary, **_STYLE))


app = typer.Typer(name="strata-setup", cls=_Top, **_STYLE)


@app.callback(help=_HELP, epilog=_EPILOG)
def _top(version: commands.Version = False) -> None:
    pass


def with_command(arguments: list[str]) -> list[str]:
    """Options with no command before them are the wizard's."""
    of_the_top = ("-h", "--help", "--version", "--install-completion", "--show-completion")
    is_wizards = not arguments or (arguments[0].startswith("-") and arguments[0] not in of_the_top)
    return [WIZARD, *arguments] if is_wizards else arguments
