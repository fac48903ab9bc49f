"""The options that every command shares. Each is a flag, a variable and a key of the answers file."""

from dataclasses import fields
from typing import Any, Literal, NamedTuple

from strata_setup.options import FORMATS, TABLE_MODES, Options

Values = dict[str, Any]  # by the flag's name without its dashes
PREFIX = "STRATA_SETUP_"


class Setting(NamedTuple):
    kind: Literal["flag", "text", "path", "words", "paths"]
    metavar: str | None
    help: str


SETTINGS = {
    "engine": Setting("path", "DIR", "Strata's folder. Default: here, then the app's store."),
    "config": Setting("path", "FILE", "One run config, instead of all of the engine's."),
    "gpu": Setting("text", "N[,N]|all", "The cards to plan and tune for, by HIP number."),
    "yes": Setting("flag", None, "Never ask."),
    "verbose": Setting("flag", None, "Also show the notes that need no action."),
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
TRUE, FALSE = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


def variable(name: str) -> str:
    return PREFIX + name.upper().replace("-", "_")


def options_of(values: Values) -> Options:
    named = {name.replace("-", "_"): value for name, value in values.items()}
    return Options(**{field.name: named[field.name] for field in fields(Options) if field.name in named})
