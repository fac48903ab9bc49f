"""A real pseudo-terminal of 80 columns."""

import io
import os
import signal

import pexpect

from tests.support import transcript
from tests.support.signals import starting_with


def converse(argv, *exchanges, env=None):
    """Answer each expected question, and no other. Returns the exit code and the raw screen."""
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "80", **(env or {})}
    child = pexpect.spawn(
        argv[0],
        argv[1:],
        env=env,
        dimensions=(50, 80),
        encoding="utf-8",
        timeout=60,
        preexec_fn=starting_with(signal.SIGINT),
    )
    child.logfile_read = screen = io.StringIO()
    try:
        for question, answer in exchanges:
            child.expect_exact(question)
            child.sendintr() if answer is KeyboardInterrupt else child.sendline(answer)
        child.expect(pexpect.EOF)
    finally:
        child.close()
        transcript.record(argv, child.exitstatus, screen.getvalue())
    assert "Traceback" not in screen.getvalue()
    return child.exitstatus, screen.getvalue()
