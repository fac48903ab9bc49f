"""The entry point, and the one place where errors become messages and exit codes."""

import contextlib
import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import typer

from strata_setup.cli.app import app, with_command
from strata_setup.cli.session import Session
from strata_setup.cli.settings import PREFIX, TRUE, variable
from strata_setup.errors import BadInput, Exit, Interrupted, SetupError
from strata_setup.findings import of_failure
from strata_setup.options import completed


def main() -> NoReturn:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed: the exit code still counts
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for name in ("SIGTERM", "SIGHUP"):  # clean up as after Ctrl-C, unless nohup says to ignore it
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    gc.set_threshold(200_000)  # a short run is mostly imports, whose objects all stay
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = Exit.INTERRUPTED
    except OSError:  # stdout is full or its reader has gone, so that not even the failure could be printed
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = Exit.FAILED
    gc.freeze()  # and need no last collection either
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    for name in (name for name in os.environ if name.startswith(PREFIX)):  # a blank one counts as unset
        os.environ[name] = os.environ[name].strip()
    session = Session()
    try:
        code = app(
            args=with_command([*arguments]), prog_name="strata-setup", standalone_mode=False, obj=session
        )
        return int(code or Exit.OK)
    except Exception as error:
        session.values.setdefault("json", _asks_for_json(arguments))
        return _report(session, _explain(error))


def _asks_for_json(arguments: Sequence[str]) -> bool:
    """A usage error comes before the options are settled, and must be JSON all the same."""
    words = [word for argument in arguments for word in argument.split("=", 1)]
    if flags := [word for word in words if word in ("--json", "--no-json")]:
        return flags[-1] == "--json"
    if value := os.environ.get(variable("json")):
        return value.lower() in TRUE
    file = (
        words[words.index("--answers") + 1]
        if "--answers" in words[:-1]
        else os.environ.get(variable("answers"))
    )
    if not file:
        return False
    from strata_setup.cli import answers

    return answers.asks_for_json(file)


def _explain(error: Exception) -> SetupError:
    if isinstance(error, SetupError):
        return error
    if isinstance(error, typer.TyperException):
        command = getattr(getattr(error, "ctx", None), "command_path", "strata-setup")
        return BadInput(error.format_message(), f"{command} --help")
    if isinstance(error, typer.Abort):
        return Interrupted("interrupted")
    if isinstance(error, OSError) and error.strerror:
        return SetupError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
    place = traceback.extract_tb(error.__traceback__)[-1]
    fault = f"{type(error).__name__} in {os.path.basename(place.filename)}, line {place.lineno}"
    return SetupError(f"internal error: {fault}", "please report it, with the command that you ran")


def _report(session: Session, failure: SetupError) -> int:
    from strata_setup.actions.outcome import Outcome

    finding = of_failure(failure)
    with contextlib.suppress(BadInput):  # the options themselves may be what is wrong
        if finding.fix:
            options = session.options
            finding = finding._replace(
                fix=completed(finding.fix, options, has_card=not (options.root or options.arch))
            )
    session.stdout_taken = True
    session.tell([finding])
    if session.json:
        session.emit(Outcome(findings=[finding], written=session.written, exit_code=failure.exit_code))
    return int(failure.exit_code)
