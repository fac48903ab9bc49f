"""Gives a command the shared options, and a `Session` that holds them, in place of 18 parameters."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any

import typer

from strata_setup.cli.session import Session
from strata_setup.cli.settings import SETTINGS, Setting, convert, from_environment, layered, variable
from strata_setup.errors import BadInput, Exit, Interrupted

_PANEL = "Shared options (also as STRATA_SETUP_* variables and in --answers)"
_ANSWERS = Setting("path", "FILE", "A YAML file of these options.")
_TYPES = {"flag": bool | None, "words": list[str] | None, "paths": list[str] | None}


def shared_options(command: Callable[..., Exit]) -> Callable[..., Exit]:
    """A command's own parameter takes the place of a shared one of the same name."""
    own = list(inspect.signature(command).parameters.values())[1:]
    shared = {
        name: each
        for name, each in {**SETTINGS, "answers": _ANSWERS}.items()
        if name not in (p.name for p in own)
    }

    @functools.wraps(command)
    def run(context: typer.Context, **given: Any) -> Exit:
        values = {name: given.pop(name.replace("-", "_")) for name in shared}
        flags = {name: value for name, value in values.items() if value not in (None, [], ())}
        if context.invoked_subcommand:
            if flags or any(given.values()):
                raise BadInput(
                    "options come after the command", f"strata-setup {context.invoked_subcommand} --help"
                )
            return Exit.OK
        session: Session = context.obj
        _settle(session, flags)
        try:
            return command(session, **given)
        except KeyboardInterrupt:
            raise Interrupted("interrupted") from None

    first = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    parameters = [first, *own, *(_parameter(name, setting) for name, setting in shared.items())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _settle(session: Session, flags: dict[str, Any]) -> None:
    file = flags.pop("answers", None) or os.environ.get(variable("answers"))
    if blank := [
        name for name, value in flags.items() if "" in (value if isinstance(value, list) else [value])
    ]:
        raise BadInput(f"--{blank[0]} is empty")  # as from an unset shell variable: never guess a default
    if "arch" in flags:
        flags["arch"] = convert("arch", flags["arch"], "--arch")
    session.values = above = layered(dict(from_environment(os.environ)), flags)
    if file:
        from strata_setup.cli import answers

        session.values = layered(answers.load(file), above)


@functools.cache
def _parameter(name: str, setting: Setting) -> inspect.Parameter:
    spelling = f"--{name}/--no-{name}" if setting.kind == "flag" else f"--{name}"
    option = typer.Option(
        None, spelling, metavar=setting.metavar, help=setting.help, show_default=False, rich_help_panel=_PANEL
    )
    annotation = _TYPES.get(setting.kind, str | None)
    return inspect.Parameter(
        name.replace("-", "_"), inspect.Parameter.KEYWORD_ONLY, default=option, annotation=annotation
    )
