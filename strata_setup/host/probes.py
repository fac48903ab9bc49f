"""Asking vendor libraries and programs, each in a child process with a time limit."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

K = TypeVar("K")
T = TypeVar("T")
TIME_LIMIT = 10.0


class Answer(NamedTuple):
    value: Any = None
    error: str | None = None


def child_env(host: Host, env: Mapping[str, str], lib_dirs: Iterable[HostPath]) -> dict[str, str]:
    """`env` with `lib_dirs` ahead in the loader's path, and nothing in it that means the current folder."""
    folders = [*lib_dirs, *host.search_path(env.get(host.loader_variable, ""))]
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

    return Answer(*host.probe(f"ask {library} {_overrides(env)}", ask) or ())


def ask_program(host: Host, program: HostPath, arguments: list[str], env: Mapping[str, str]) -> Answer:
    key = f"ask {program} {_overrides(env)}"
    return Answer(*host.probe(key, lambda: _run([program.local, *arguments], env)) or ())


def side_by_side(host: Host, ask: Callable[[K], T], kinds: Sequence[K]) -> dict[K, T]:
    """Probes mostly wait, so on a live host they run at once."""
    if not host.live:
        return {kind: ask(kind) for kind in kinds}
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor() as pool:
        return dict(zip(kinds, pool.map(ask, kinds), strict=True))


def _overrides(env: Mapping[str, str]) -> str:
    """The part of an environment that changes an answer, so that two run configs can get different ones."""
    return " ".join(f"{name}={env[name]}" for name in sorted(env) if name.startswith("HSA_OVERRIDE_"))


def _run(argv: list[str], env: Mapping[str, str]) -> Answer:
    from strata_setup.host.process import ChildFailed, output_of

    try:
        return Answer("\n".join(output_of(argv, env, TIME_LIMIT)))
    except ChildFailed as error:
        return Answer(error=str(error))
