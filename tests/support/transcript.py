"""Adds a test's last commands, with all that they printed, to the report of its failure.

PYTEST_DONT_REWRITE
"""

import os
import shlex
import subprocess
from collections import deque

import pytest

_LONGEST = 20_000  # characters of one stream
_runs = deque(maxlen=4)


def record(argv, code, out, err=""):
    _runs.append((argv, code, out, err))


def _command_line(argv):
    if isinstance(argv, (str, os.PathLike)):
        return str(argv)
    return shlex.join(os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in argv)


def _stream(name, text):
    if not text:
        return ""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]}\n[...]\n{text[-_LONGEST // 2 :]}"
    return f"[{name}]\n{text.rstrip()}\n"


@pytest.fixture(autouse=True)
def record_subprocesses(monkeypatch):
    """Start each test with no runs, and record those of `subprocess.run` and `check_output` too."""
    real_run = subprocess.run

    def run(argv, *arguments, check=False, **keywords):
        ended = real_run(argv, *arguments, **keywords)
        if ended.stdout or ended.stderr:
            record(argv, ended.returncode, ended.stdout, ended.stderr)
        if check:
            ended.check_returncode()
        return ended

    _runs.clear()
    monkeypatch.setattr(subprocess, "run", run)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for number, (argv, code, out, err) in enumerate(_runs, 1 - len(_runs)):
            text = f"$ {_command_line(argv)}\n{_stream('stdout', out)}{_stream('stderr', err)}[exit {code}]"
            report.sections.append((f"Run {-number} before the last" if number else "The last run", text))
    return report
