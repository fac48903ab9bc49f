"""Child processes that cannot hang us or flood us. Vendor code runs only in these.

On Linux they end with us even if we are killed. On Windows nothing ends them then.
"""

import contextlib
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

from strata_setup.errors import SetupError

MAX_LINE = 1 << 16  # a longer line arrives in pieces
MAX_OUTPUT = 1 << 26
_DRAIN_SECONDS = 3.0  # for reading what a program wrote before it exited
_ALARMING = re.compile(r"error|fail|fatal|cannot|could not|abort|assert|exception|what\(\)|\bfault", re.I)


class ChildFailed(SetupError):
    """The child could not start, ran out of time, printed too much or ended badly."""


class ChildTimeout(ChildFailed):
    pass


class _LastWords:
    """The few lines that best explain a failure. A library may name the cause, and go on at length."""

    def __init__(self) -> None:
        self._first: list[str] = []
        self._alarming: deque[str] = deque(maxlen=3)
        self._last: deque[str] = deque(maxlen=2)

    def add(self, line: str) -> None:
        line = line.strip()[:300]
        self._first = self._first or [line]
        if len(self._last) == self._last.maxlen and _ALARMING.search(self._last[0]):
            self._alarming.append(self._last[0])
        self._last.append(line)

    def __str__(self) -> str:
        return " | ".join(dict.fromkeys([*self._first, *self._alarming, *self._last]))


class Child:
    """A running program, as a context manager. Leaving it ends the program and all that it started.

    With `terminal`, its output goes through a pseudo-terminal, so that C's stdio sends each line at once.
    """

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        cwd: str | None = None,
        stdin: IO[bytes] | None = None,
        terminal: bool = False,
    ) -> None:
        self._argv, self._env, self._stdin, self._terminal = argv, env, stdin, terminal
        self._cwd = cwd or os.path.dirname(argv[0])  # never our own folder, which may be anyone's
        self._name = os.path.basename(argv[0])
        self._lines: queue.Queue[bytes] = queue.Queue(64)
        self._last_words = _LastWords()
        self._ended = False

    def __enter__(self) -> "Child":
        if sys.platform != "win32" and self._terminal:
            ours, theirs = os.openpty()
        else:
            ours, theirs = os.pipe()
        try:
            self._process = subprocess.Popen(
                self._argv,
                env=self._env,
                cwd=self._cwd,
                stdin=self._stdin or subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            os.close(ours)
            cause = error.strerror if isinstance(error, OSError) else error
            raise ChildFailed(f"cannot start {self._argv[0]}: {cause}") from error
        finally:
            os.close(theirs)
        self._guard = guard(self._process.pid)
        threading.Thread(target=self._pump, args=(ours,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended = True
        self._kill_group()
        for process in filter(None, (self._guard, self._process)):
            process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):  # stuck in the GPU driver
                process.communicate(timeout=5)
        while not self._lines.empty():  # unblock the pump
            self._lines.get()

    def lines(self, seconds: float) -> Iterator[str]:
        """Its stdout and stderr, until it ends. Raises `ChildTimeout` once `seconds` have passed.

        Call it again for a new allowance of time and output: the next line is the first one not yet seen.
        """
        deadline, received = time.monotonic() + seconds, 0
        exited = False
        self._last_words = _LastWords()
        while not self._ended:
            if not exited and self._process.poll() is not None:
                # What it left behind can hold its output open, and write to it, for ever.
                self._kill_group()
                exited, deadline = True, time.monotonic() + _DRAIN_SECONDS
            left = deadline - time.monotonic()
            if left <= 0 and exited:
                return
            if left <= 0:
                raise ChildTimeout(f"{self._name} gave no result within {seconds:g} seconds")
            try:
                data = self._lines.get(timeout=min(left, 0.2))
            except queue.Empty:
                continue
            received += len(data) + 256  # a flood of short lines costs time rather than bytes
            if received > MAX_OUTPUT:
                raise ChildFailed(f"{self._name} floods its output")
            self._ended = not data
            if line := data.decode(errors="replace").rstrip():
                self._last_words.add(line)
                yield line

    def finish(self) -> None:
        """Call when the output has ended. Raises `ChildFailed`, with its last words, unless it exits 0."""
        if failure := self.failure():
            raise ChildFailed(f"{self._name} {failure}")

    def failure(self) -> str | None:
        """Call when the output has ended. How it failed, if it did, and what it said before."""
        try:
            status = self._process.wait(10)
        except subprocess.TimeoutExpired:
            raise ChildTimeout(f"{self._name} closed its output but did not exit") from None
        if not status:
            return None
        how = f"exited with status {status}"
        if status < 0:
            how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        words = str(self._last_words)
        return f"{how}: {words}" if words else how

    def _kill_group(self) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _pump(self, descriptor: int) -> None:
        with open(descriptor, "rb") as stream, contextlib.suppress(OSError):  # a terminal ends with EIO
            while not self._ended and (data := stream.readline(MAX_LINE)):
                self._lines.put(data)
        self._lines.put(b"")


def output_of(argv: Sequence[str], env: Mapping[str, str], seconds: float) -> list[str]:
    """Run a short program to its end, and return the last thousands of its lines."""
    with Child(argv, env) as child:
        lines = deque((line[:1000] for line in child.lines(seconds)), maxlen=20_000)
        child.finish()
    return list(lines)


def guard(group: int) -> "subprocess.Popen[bytes] | None":
    """A shell that kills the child's process group when its input closes, as it does if we are killed."""
    if sys.platform == "win32" or not os.path.exists("/bin/sh"):
        return None
    return subprocess.Popen(
        ["/bin/sh", "-c", f"read _; kill -s KILL -- -{group}"],
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
