"""The options that every command shares. Each is a flag, a variable and a key of the answers file."""

import inspect
import re
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import typer

from strata_setup import __version__
from strata_setup.errors import BadInput
from strata_setup.options import FORMATS, TABLE_MODES, Options

Values = dict[str, Any]  # by the flag's name without its dashes
PREFIX = "STRATA_SETUP_"


class Setting(NamedTuple):
    """A shared option."""

    kind: Literal["flag", "text", "path", "words", "paths"]
    metavar: str | None
    help: str


SETTINGS = {
    "engine": Setting("path", "DIR", "Strata's folder, if it is not found by itself."),
    "config": Setting("path", "FILE", "One run config, instead of all of the engine's."),
    "gpu": Setting("text", "N[,N]|all", "The cards to plan and tune for, by HIP number."),
    "yes": Setting("flag", None, "Never ask."),
    "verbose": Setting("flag", None, "Also show the notes that need no action."),
    "quiet": Setting("flag", None, "Only errors, and untuned or changed cards."),
    "json": Setting("flag", None, "Print one JSON document, also on failure."),
    "strict": Setting("flag", None, "Exit 4 when a card stays untuned."),
    "rocm-path": Setting("path", "DIR", "Use this ROCm install."),
    "tables": Setting("paths", "DIR", "Look for tables here first. Repeatable."),
    "table-mode": Setting("text", "MODE", f"For cards of several kinds: {', '.join(TABLE_MODES)}."),
    "tuner": Setting("text", "PATH", "A program like tune_hipblaslt, or the word builtin."),
    "state-dir": Setting("path", "DIR", "Where your tables and the undo data live."),
    "output": Setting("path", "FILE", "An env file to write, instead of the run configs."),
    "format": Setting("text", "FORMAT", f"Its form: {', '.join(FORMATS)}."),
    "root": Setting("path", "DIR", "Read the host from DIR as if it were /."),
    "arch": Setting("words", "gfxNNNN", "Plan for this, and look at no GPU. Repeatable."),
    "hipblaslt-version": Setting("text", "VERSION", "Instead of detecting it: 1.2.2 or 100202."),
    "rocblas-version": Setting("text", "VERSION", "Instead of detecting it: 5.6.0.8d1ae90e."),
}
# What a command's help lists. It accepts the others too, since scripts give all commands the same ones.
WHERE = ("engine", "config", "state-dir")
PRINTING = ("quiet", "verbose", "json")
PLANNING = ("gpu", "rocm-path", "tables")
ELSEWHERE = ("root", "arch", "hipblaslt-version", "rocblas-version")
_TYPES = {"flag": bool | None, "words": list[str] | None, "paths": list[Path] | None}
_SOURCES = ("DEFAULT", "DEFAULT_MAP", "ENVIRONMENT", "COMMANDLINE")  # each beats those before it


def flag(name: str, meaning: str) -> typer.models.OptionInfo:
    """Declare a command's own flag."""
    option: typer.models.OptionInfo = typer.Option(name, help=meaning)
    return option


def value(metavar: str, meaning: str) -> typer.models.OptionInfo:
    """Declare a command's own option that takes a value."""
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=meaning)
    return option


def _print_version(asked: bool) -> None:
    if asked:
        print(f"strata-setup {__version__}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
]


def variable(name: str) -> str:
    return PREFIX + name.upper().replace("-", "_")


def parameter(name: str, setting: Setting, flag: str | None = None, **more: Any) -> inspect.Parameter:
    """Declare a shared option. typer lets its flag beat its variable, and that the answers file."""
    flag = flag or f"--{name}"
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


def values_in(context: typer.Context) -> Values:
    """Return the shared options that were given, in any of the three ways."""

    def rank(name: str) -> int:
        source = context.get_parameter_source(name.replace("-", "_"))
        return _SOURCES.index(source.name) if source else 0

    given = {name: context.params[name.replace("-", "_")] for name in SETTINGS}
    values = {name: found for name, found in given.items() if found not in (None, (), [])}
    for name, found in values.items():  # as from an unset shell variable: never guess a default
        is_empty = "" in (found if isinstance(found, (list, tuple)) else [found])
        if is_empty and _SOURCES[rank(name)] == "COMMANDLINE":
            raise BadInput(f"--{name} is empty")
    if "arch" in values:
        values["arch"] = re.findall(r"[^\s,]+", " ".join(values["arch"]))
    if "tables" in values:
        values["tables"] = [folder for folder in values["tables"] if folder]
    if rank("gpu") != rank("arch"):  # they are two answers to one question
        values.pop(min("gpu", "arch", key=rank), None)
    return values


def options_of(values: Values) -> Options:
    named = {name.replace("-", "_"): given for name, given in values.items()}
    return Options(**{field.name: named[field.name] for field in fields(Options) if field.name in named})
