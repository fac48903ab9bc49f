"""The options that every command shares: flag beats variable beats answers file."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any, Literal, NamedTuple

from strata_setup.errors import BadInput
from strata_setup.options import FORMATS, TABLE_MODES, Options

Values = dict[str, Any]  # by the flag's name without its dashes


class Setting(NamedTuple):
    kind: Literal["flag", "text", "path", "words", "paths"]
    metavar: str | None
    help: str


SETTINGS = {
    "json": Setting("flag", None, "Print one JSON document on stdout, also on failure."),
    "root": Setting("path", "DIR", "Read the host from DIR as if it were /."),
    "engine": Setting("path", "DIR", "A Strata checkout or package. Default: here, then the app's store."),
    "config": Setting("path", "FILE", "One run config, instead of all of the engine's."),
    "gpu": Setting("text", "N[,N]|all", "The cards to plan and tune for, by HIP number."),
    "arch": Setting("words", "gfxNNNN", "Plan for this architecture and look at no GPU. Repeatable."),
    "rocm-path": Setting("path", "DIR", "Use this ROCm install."),
    "hipblaslt-version": Setting("text", "VERSION", "Instead of detecting it: 1.2.2 or 100202."),
    "rocblas-version": Setting("text", "VERSION", "Instead of detecting it: 5.6.0.8d1ae90e."),
    "tables": Setting("paths", "DIR", "Look for tables here first. Repeatable."),
    "state-dir": Setting("path", "DIR", "Where tuned tables, engine.env and undo data live."),
    "format": Setting("text", "FORMAT", f"The form of the variables: {', '.join(FORMATS)}."),
    "output": Setting("path", "FILE", "The env file to write, instead of the run configs."),
    "table-mode": Setting("text", "MODE", f"How several architectures get tables: {', '.join(TABLE_MODES)}."),
    "tuner": Setting("text", "PATH", "A program like tune_hipblaslt or tune_rocblas, or the word builtin."),
    "strict": Setting("flag", None, "Exit 4 when a card stays untuned."),
    "yes": Setting("flag", None, "Never ask."),
}
TRUTH = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}


def variable(name: str) -> str:
    return "STRATA_SETUP_" + name.upper().replace("-", "_")


def from_environment(env: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    """A blank variable counts as unset."""
    for name in SETTINGS:
        if text := env.get(variable(name), "").strip():
            yield name, convert(name, text.split(os.pathsep) if name == "tables" else text, variable(name))


def convert(name: str, value: str | list[str], source: str) -> Any:
    """The value of a setting, from the text of a variable or an answer."""
    kind, items = SETTINGS[name].kind, [value] if isinstance(value, str) else value
    if any("\0" in item for item in items):
        raise BadInput(f"{source} holds a NUL character")
    if kind == "words":
        return [word for item in items for word in re.findall(r"[^\s,]+", item)]
    if kind == "paths":
        return [item for item in items if item]
    if name == "gpu":
        return ",".join(items)
    if not isinstance(value, str):
        raise BadInput(f"{source} takes one value, not a list")
    if kind == "flag" and value.lower() not in TRUTH:
        raise BadInput(f"{source} is {value!r}, expected true or false")
    return TRUTH[value.lower()] if kind == "flag" else value


def layered(*layers: Values) -> Values:
    """Later layers win. `gpu` and `arch` are two answers to one question."""
    values: Values = {}
    for layer in layers:
        if layer.keys() & {"gpu", "arch"}:
            values = {name: value for name, value in values.items() if name not in ("gpu", "arch")}
        values |= layer
    return values


def options_of(values: Values) -> Options:
    named = {name.replace("-", "_"): value for name, value in values.items()}
    return Options(**{field.name: named[field.name] for field in fields(Options) if field.name in named})
