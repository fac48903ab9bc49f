"""Gives a command the shared options, and a `Session` that holds them, in place of 19 parameters."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from strata_setup.cli.session import Session
from strata_setup.cli.settings import SETTINGS, Setting, Values, variable
from strata_setup.errors import BadInput, Exit, Interrupted

_TYPES = {"flag": bool | None, "words": list[str] | None, "paths": list[Path] | None}
_SOURCES = ("DEFAULT", "DEFAULT_MAP", "ENVIRONMENT", "COMMANDLINE")  # each beats those before it


def with_shared_options(
    command: Callable[..., Exit], *, output_flag: str = "--output"
) -> Callable[..., Exit]:
    """typer lets a flag beat its variable, and that the answers file."""
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def run(context: typer.Context, **given: Any) -> Exit:
        session: Session = context.obj
        session.values = _values(context)
        try:
            return command(session, **{parameter.name: given[parameter.name] for parameter in own})
        except KeyboardInterrupt:
            raise Interrupted("interrupted") from None

    first = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    flags = {name: f"--{name}" for name in SETTINGS} | {"output": output_flag}
    shared = [_parameter(name, setting, flags[name]) for name, setting in SETTINGS.items()]
    answers = Setting("path", "FILE", "A YAML file of the options from --engine on.")
    parameters = [
        first,
        *own,
        *shared,
        _parameter("answers", answers, "--answers", is_eager=True, callback=_load),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _load(context: typer.Context, file: str | None) -> None:
    if file and not context.resilient_parsing:
        from strata_setup.cli import answers

        context.default_map = {name.replace("-", "_"): value for name, value in answers.load(file).items()}


def _values(context: typer.Context) -> Values:
    def rank(name: str) -> int:
        source = context.get_parameter_source(name.replace("-", "_"))
        return _SOURCES.index(source.name) if source else 0

    given = {name: context.params[name.replace("-", "_")] for name in SETTINGS}
    values = {name: value for name, value in given.items() if value not in (None, (), [])}
    for name, value in values.items():  # as from an unset shell variable: never guess a default
        if (
            "" in (value if isinstance(value, (list, tuple)) else [value])
            and _SOURCES[rank(name)] == "COMMANDLINE"
        ):
            raise BadInput(f"--{name} is empty")
    if "arch" in values:
        values["arch"] = re.findall(r"[^\s,]+", " ".join(values["arch"]))
    if "tables" in values:
        values["tables"] = [folder for folder in values["tables"] if folder]
    if rank("gpu") != rank("arch"):  # they are two answers to one question
        values.pop(min("gpu", "arch", key=rank), None)
    return values


def _parameter(name: str, setting: Setting, flag: str, **more: Any) -> inspect.Parameter:
    option = typer.Option(
        None,
        f"{flag}/--no-{name}" if setting.kind == "flag" else flag,
        metavar=setting.metavar,
        help=setting.help,
        envvar=variable(name),
        show_envvar=False,
        show_default=False,
        readable=False,  # we say ourselves what is wrong with a path
        path_type=str,
        **more,
    )
    annotation = _TYPES.get(setting.kind, str | None)
    return inspect.Parameter(
        name.replace("-", "_"), inspect.Parameter.KEYWORD_ONLY, default=option, annotation=annotation
    )
