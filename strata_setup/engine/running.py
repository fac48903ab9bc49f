"""Finding a Strata that is running now."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil

from strata_setup.engine.discovery import Target


class Running(NamedTuple):
    """A running server or engine. Its command is not kept, since that may hold a key."""

    kind: str
    pid: int
    started: float
    config: str | None  # the name of its run config, where its command tells

    def __str__(self) -> str:
        return f"a Strata {self.kind} (process {self.pid})"


def find_running(target: Target) -> Iterator[Running]:
    """Yield each Strata among this machine's processes, whichever config it was started from."""
    for process in psutil.process_iter(["cmdline", "create_time"]):
        command = process.info["cmdline"] or []
        if kind := kind_of(command, target.engine.exe.name if target.engine else None):
            config = re.search(r"[\0=/\\](strata-[^\0/\\]*\.json)\0", "\0".join([*command, ""]))
            yield Running(kind, process.pid, process.info["create_time"] or 0, config[1] if config else None)


def kind_of(command: Sequence[str], engine_name: str | None) -> str | None:
    """Say whether a command line is that of Strata's "server", its "engine", or neither."""
    words = [word.replace("\\", "/").lower() for word in command]
    if words and re.match(r"python|pypy|py\.exe$", words[0].rpartition("/")[2]):
        words = words[1:]
        while words and words[0].startswith("-"):  # the interpreter's own flags, and -m
            words = words[1:]
        if words and re.search(r"(^|/)serve[/.]server(\.py)?$", words[0]):
            return "server"
    if not words:
        return None
    name = words[0].rpartition("/")[2]
    if "--serve" in words and (name.startswith("strata") or name == (engine_name or "").lower()):
        return "engine"
    return "server" if name in ("strata", "strata.py", "server.py") and _serves(words[1:]) else None


def _serves(arguments: Sequence[str]) -> bool:
    return "serve" in arguments[:1] or ("--engine" in arguments and "strata" in arguments)
