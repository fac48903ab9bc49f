"""Asking vendor libraries and programs, each in a child process with a time limit."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.process import ChildFailed, output_of

TIME_LIMIT = 10.0


class Answer(NamedTuple):
    value: Any = None
    error: str | None = None


def child_env(host: Host, env: Mapping[str, str], folders: Sequence[HostPath]) -> dict[str, str]:
    """Return `env` with just these folders as the loader's path."""
    child = {name: value for name, value in env.items() if name != host.loader_variable}
    if folders:
        child[host.loader_variable] = os.pathsep.join(folder.local for folder in folders if folder.is_dir())
    return child


def ask_library(host: Host, kind: str, library: HostPath, env: Mapping[str, str]) -> Answer:
    script = os.path.join(os.path.dirname(__file__), "vendor_probe.py")

    def ask() -> Answer:
        printed = _run([sys.executable, "-I", "-S", script, kind, library.local], env)
        answers = [line for line in (printed.value or "").splitlines() if line.startswith("answer {")]
        if answers:
            return Answer(**json.loads(answers[-1].partition(" ")[2]))
        return Answer(error=printed.error or "it ended the process that loaded it")

    return Answer(*host.probe("ask", library, _overrides(env), ask=ask) or ())


def ask_program(host: Host, program: HostPath, arguments: list[str], env: Mapping[str, str]) -> Answer:
    argv = [program.local, *arguments]
    return Answer(*host.probe("ask", program, _overrides(env), ask=lambda: _run(argv, env)) or ())


def _overrides(env: Mapping[str, str]) -> str:
    """Spell the part of an environment that changes an answer, so that two configs can get different ones."""
    return " ".join(f"{name}={env[name]}" for name in sorted(env) if name.startswith("HSA_OVERRIDE_"))


def _run(argv: list[str], env: Mapping[str, str]) -> Answer:
    try:
        return Answer("\n".join(output_of(argv, env, TIME_LIMIT)))
    except ChildFailed as error:
        return Answer(error=str(error))
