"""The supervisor sends the worker an assignment, and the worker answers with lines of JSON."""

import json
import os
from typing import Any, Literal, NamedTuple

from strata_setup.catalog.table import Case
from strata_setup.tuner.job import Job

_MARK = "@strata-setup "  # the libraries print to the same pipe

MessageKind = Literal[
    "target",  # arch, version: the card and the library that the worker found
    "running",  # solution, seconds: the one to blame for what happens next, and how long it should take
    "measured",  # the fields of a `Measurement`
    "widening",  # the fields of a `Case`: the wide search turns to it
    "done",  # nothing is left to try, or no time
    "fatal",  # message, fix: no case can be measured
]


class Assignment(NamedTuple):
    job: Job  # `cases` are those left for the first pass, and `known` holds every result so far
    banned: dict[int, str]  # the solutions that ended an earlier worker, and how
    widened: set[Case]  # the wide search is through with these
    deadline: float | None  # by `time.monotonic`, which all processes share. None before the first pass ends


class MessageSender:
    """Writes the worker's messages. Nothing is buffered, since the next call may be the worker's last."""

    def send(self, kind: MessageKind, *values: object) -> None:
        os.write(1, f"{_MARK}{json.dumps([kind, *values])}\n".encode())

    def announce(self, solution: int | None, seconds: float = 0) -> None:
        """Name the solution to blame for a crash or a hang from now on, and how long it should take."""
        self.send("running", solution, round(seconds, 1))


def parse(line: str) -> list[Any] | None:
    """Return the kind and the values in a line of the worker's output, or None for a library's own line."""
    _, mark, message = line.partition(_MARK)
    return list(json.loads(message)) if mark else None
