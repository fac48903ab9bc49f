"""`run`: repair the config, and then become the command that starts Strata.

The repair runs in a child, so that neither a crash nor a dead disk can keep Strata from starting.
"""

import contextlib
import json
import os
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import typer

from strata_setup.actions import configure as job
from strata_setup.cli.host_view import show_briefly
from strata_setup.cli.options import value
from strata_setup.cli.screen import Screen
from strata_setup.errors import BadInput, SetupError
from strata_setup.findings import some_of
from strata_setup.host.handover import become
from strata_setup.host.process import Child, ChildTimeout, Patience

_SECONDS = 30.0  # a library that hangs is given up on after 10
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126  # as a shell has them
# The child takes our own path, since `python -c` would search the current folder first.
_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as us; us.repair(sys.argv[1])"
_LINE, _ENV, _FAILURE = "line ", "env ", "failure "  # what the child sends, each before some JSON


def run(
    screen: Screen,
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", hidden=True)],
    timeout: Annotated[float, value("SECONDS", "How long the repair may take.")] = _SECONDS,
) -> int:
    """Repair the config quietly, then start your command.

    For example: strata-setup run -- ./run-model.sh --port 8080

    It never asks and never tunes. If the repair fails or hangs, the command starts all the same.
    """
    if not timeout > 0:
        raise BadInput(f"--timeout is {timeout:g}, expected a number of seconds above 0")
    values = json.dumps(screen.values, default=str)
    screen.stdout_taken, screen.values = True, {}
    variables: dict[str, str | None] = {}
    try:
        _watch_repair(screen, values, timeout, variables)
    except ChildTimeout:
        _warn(screen, SetupError(f"it took more than {timeout:g} seconds", "give --timeout more"))
    except (SetupError, OSError) as failure:
        _warn(screen, failure)
    if left_out := [name for name, value in variables.items() if value is None and name not in os.environ]:
        message = f"Only a shell can work out {some_of(left_out)} in the env file. Load it before `run`."
        with contextlib.suppress(OSError):
            screen.show(message, label="warning: ", colour="yellow")
    return _start(screen, command, {name: value for name, value in variables.items() if value is not None})


def command_in(arguments: Sequence[str]) -> Sequence[str]:
    """Return the command of a `run` line, even if its options cannot be read."""
    if "--" not in arguments or arguments[0] != "run":
        return ()
    at = arguments.index("--")
    is_commands_own = any(not (a.startswith("-") or b.startswith("-")) for a, b in pairwise(arguments[:at]))
    return () if is_commands_own else arguments[at + 1 :]


def start_unrepaired(screen: Screen, command: Sequence[str], failure: SetupError) -> int:
    screen.stdout_taken, screen.values = True, {}
    _warn(screen, failure)
    return _start(screen, command, {})


def repair(values: str) -> None:
    """Do the child's part: write as `configure --write-env --yes --quiet` does, and send what came of it."""
    screen = _Relay()
    screen.values = json.loads(values) | {"quiet": True, "yes": True, "json": False}
    try:
        _send(_ENV, job.env_file_variables(screen.options))  # they count even if the write fails
        result = job.write(job.plan_to_write(screen.options, screen), screen)
        _send(_ENV, job.env_file_variables(screen.options))
    except SetupError as failure:
        _send(_FAILURE, [str(failure), failure.fix])
    except Exception as error:
        _send(_FAILURE, [f"{type(error).__name__}, which `strata-setup configure --write-env` explains"])
    else:
        screen.show_findings(result)
        show_briefly(screen, result)


class _Relay(Screen):
    """The child's screen, whose lines the parent prints."""

    def show(self, text: str = "", *, label: str = "", colour: str | None = None, wrap: bool = True) -> None:
        _send(_LINE, [text, label, colour])


def _send(kind: str, content: object) -> None:
    print(kind + json.dumps(content), flush=True)


def _watch_repair(screen: Screen, values: str, seconds: float, variables: dict[str, str | None]) -> None:
    """Run the repair, print its lines, and keep `variables` as it last sent them."""
    argv = [sys.executable, "-c", _CHILD, values, *sys.path]
    with Child(argv, os.environ, cwd=os.curdir, patience=Patience(terminated=2, killed=2)) as child:
        for line in child.lines(seconds):
            if line.startswith(_FAILURE):
                raise SetupError(*json.loads(line.removeprefix(_FAILURE)))
            if line.startswith(_ENV):
                variables.clear()
                variables |= json.loads(line.removeprefix(_ENV))
            elif line.startswith(_LINE):
                text, label, colour = json.loads(line.removeprefix(_LINE))
                with contextlib.suppress(OSError):  # a full log must not stop the start
                    screen.show(text, label=label, colour=colour, wrap=False)
        if child.failure():
            raise SetupError(f"its process {child.ending()}")


def _warn(screen: Screen, failure: Exception) -> None:
    message = f"strata-setup could not repair the config: {str(failure).rstrip('.')}. Starting all the same."
    fix = failure.cure if isinstance(failure, SetupError) else None
    with contextlib.suppress(OSError):
        screen.show(message, label="warning: ", colour="yellow")
        if fix:
            screen.advise(fix, "    fix: ", "green")


def _start(screen: Screen, command: Sequence[str], variables: dict[str, str]) -> int:
    try:
        return become(command, variables)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        screen.show(f"cannot start {command[0]}: {cause}", label="  error: ", colour="red")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
