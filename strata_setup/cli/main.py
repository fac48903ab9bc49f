"""The entry point, and the one place where errors become messages and exit codes."""

import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import typer

from strata_setup.cli.commands import app_for
from strata_setup.cli.session import Session
from strata_setup.cli.settings import TRUTH, variable
from strata_setup.errors import BadInput, Exit, Interrupted, SetupError


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    gc.set_threshold(200_000)  # a short run is mostly imports, whose objects all stay
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except OSError:  # stdout is closed or full, so that not even the failure could be printed
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = Exit.FAILED
    gc.freeze()  # and need no last collection either
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    # A usage error comes before the options are settled, and must be JSON all the same.
    by_variable = TRUTH.get(os.environ.get(variable("json"), "").strip().lower())
    session = Session({"json": "--json" in arguments or (by_variable and "--no-json" not in arguments)})
    try:
        return int(
            app_for(arguments)(args=arguments, prog_name="strata-setup", standalone_mode=False, obj=session)
            or Exit.OK
        )
    except Exception as error:
        return _report(session, _explain(error))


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
    from strata_setup.planner.document import document
    from strata_setup.planner.findings import error

    findings = [error(failure.code, str(failure), failure.fix)]
    session.stdout_taken = True
    session.tell(findings)
    if session.json:
        session.emit(document(None, findings, written=session.written))
    return int(failure.exit_code)
