"""Child processes that cannot hang us, flood us or outlive us, and the signals that would end us.

Vendor code runs only in a child. On Linux a child's process group ends with us even if we are killed. On
Windows nothing ends it then.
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
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import psutil

from strata_setup.errors import SetupError

MAX_LINE = 1 << 16  # a longer line arrives in pieces
MAX_OUTPUT = 1 << 26
_MARK = "STRATA_SETUP_CHILD"  # all that a child starts inherits this variable, and is found by it
_ENDING_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
    if hasattr(signal, name)
]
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


class Patience(NamedTuple):
    """The seconds that a child gets to end, after each way of telling it to. 0 skips a way."""

    asked: float = 0  # by Ctrl-C, which lets Strata's server stop its engine cleanly
    terminated: float = 0  # also all that it gets when asked, if we are leaving on a failure
    killed: float = 5  # a process can be stuck in the GPU driver


class Child:
    """A running program, as a context manager. Leaving it ends the program and all that it has started.

    What it prints goes to `output`, or else is read with `lines`. With `terminal`, that goes through a
    pseudo-terminal, so that C's stdio sends each line at once.
    """

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        cwd: str | None = None,
        stdin: IO[bytes] | None = None,
        output: IO[bytes] | None = None,
        terminal: bool = False,
        patience: Patience | None = None,
    ) -> None:
        self._argv, self._stdin, self._output, self._terminal = argv, stdin, output, terminal
        self._env = {**env, _MARK: os.urandom(16).hex()}
        self._cwd = cwd or os.path.dirname(argv[0])  # never our own folder, which may be anyone's
        self._name = os.path.basename(argv[0])
        self._patience = patience or Patience()
        self._lines: queue.Queue[bytes] = queue.Queue(64)
        self._last_words = _LastWords()
        self._family: set[psutil.Process] = set()
        self._ended = False
        self.survivors: list[int] = []  # after leaving: the processes that even a kill did not end

    def __enter__(self) -> "Child":
        # With our handler in place the program also cannot inherit an ignored SIGINT, which is how a shell
        # starts its background jobs.
        with contextlib.ExitStack() as unless_started:
            with uninterrupted():
                self._earlier_pids = set(psutil.pids())
                self._process = self._start()
                self._guard = _start_guard(self._process.pid)
                unless_started.callback(self._end, 0)
            unless_started.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        after_terminate = 0.0  # if another Ctrl-C cuts the asking short
        try:
            self._ask_to_stop(self._patience.terminated if failure else self._patience.asked)
            after_terminate = self._patience.terminated
        finally:
            with uninterrupted():
                self._end(after_terminate)

    def lines(self, seconds: float) -> Iterator[str]:
        """Yield its stdout and stderr, until it ends. Raises `ChildTimeout` once `seconds` have passed.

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

    def ending(self, seconds: float = 0) -> str | None:
        """Say how it ended, if it has within this time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = self._process.wait(seconds)
            if status < 0:
                return f"was ended by signal {-status} ({signal.strsignal(-status)})"
            return f"exited with status {status}"
        return None

    def failure(self) -> str | None:
        """Say how it failed, if it did, and what it said before. Call this when the output has ended."""
        if not (how := self.ending(10)):
            raise ChildTimeout(f"{self._name} closed its output but did not exit")
        if not self._process.returncode:
            return None
        words = str(self._last_words)
        return f"{how}: {words}" if words else how

    def finish(self) -> None:
        """Raise `ChildFailed`, with its last words, unless it exits 0.

        Call this when the output has ended.
        """
        if failure := self.failure():
            raise ChildFailed(f"{self._name} {failure}")

    def _start(self) -> "subprocess.Popen[bytes]":
        if self._output:
            return self._spawn(self._output.fileno())
        if sys.platform != "win32" and self._terminal:
            ours, theirs = os.openpty()
        else:
            ours, theirs = os.pipe()
        threading.Thread(target=self._pump, args=(ours,), daemon=True).start()
        try:
            return self._spawn(theirs)
        finally:
            os.close(theirs)

    def _spawn(self, output: int) -> "subprocess.Popen[bytes]":
        """Start it in a group of its own, so that Ctrl-C reaches us alone."""
        command: Sequence[str] = self._argv
        apart: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
            if command[0].endswith(".cmd"):  # cmd.exe would take a & in a bare path for its own
                line = " ".join(f'"{word}"' for word in command)
                command = f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{line}"'
        stdin = self._stdin or subprocess.DEVNULL
        try:
            return subprocess.Popen(
                command, env=self._env, cwd=self._cwd, stdin=stdin, stdout=output, stderr=output, **apart
            )
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise ChildFailed(f"cannot start {self._argv[0]}: {cause}") from error

    def _pump(self, descriptor: int) -> None:
        with open(descriptor, "rb") as stream, contextlib.suppress(OSError):  # a terminal ends with EIO
            while not self._ended and (data := stream.readline(MAX_LINE)):
                self._lines.put(data)
        self._lines.put(b"")

    def _ask_to_stop(self, seconds: float) -> None:
        self._living_family()  # note its children while they are still its own
        if not seconds or self.ending():
            return
        # Without a console, Windows cannot send this, and Python 3.11 tells so with a SystemError.
        with contextlib.suppress(OSError, SystemError):
            if sys.platform == "win32":
                self._process.send_signal(signal.CTRL_BREAK_EVENT)
            else:
                self._process.send_signal(signal.SIGINT)
            self.ending(seconds)

    def _end(self, after_terminate: float) -> None:
        self._ended = True
        self._signal_family(psutil.Process.terminate, after_terminate)
        self._kill_group()
        self._signal_family(psutil.Process.kill, self._patience.killed)
        if self._guard:
            self._guard.kill()
            self._guard.communicate()
        self.ending()
        self.survivors = [process.pid for process in self._living_family()]
        while not self._lines.empty():  # unblock the pump
            self._lines.get()

    def _kill_group(self) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _signal_family(self, stop: Callable[[psutil.Process], None], seconds: float) -> None:
        """Stop each process once, and wait until none is left or the time is up."""
        deadline, told = time.monotonic() + seconds, set[psutil.Process]()
        while time.monotonic() < deadline and (living := self._living_family()):
            for process in living - told:
                with contextlib.suppress(psutil.Error):
                    stop(process)
            told |= living
            time.sleep(0.01)

    def _living_family(self) -> set[psutil.Process]:
        """Find the program and all that it has started, even in a session of its own or as an orphan."""
        with contextlib.suppress(psutil.Error):
            if self._process.poll() is None:
                head = psutil.Process(self._process.pid)
                self._family |= {head, *head.children(recursive=True)}
        for pid in set(psutil.pids()) - self._earlier_pids:
            with contextlib.suppress(psutil.Error, OSError):
                if (process := psutil.Process(pid)).environ().get(_MARK) == self._env[_MARK]:
                    self._family.add(process)
        return set(filter(_is_alive, self._family))


def output_of(argv: Sequence[str], env: Mapping[str, str], seconds: float) -> list[str]:
    """Run a short program to its end, and return the last thousands of its lines."""
    with Child(argv, env) as child:
        lines = deque((line[:1000] for line in child.lines(seconds)), maxlen=20_000)
        child.finish()
    return list(lines)


def _start_guard(group: int) -> "subprocess.Popen[bytes] | None":
    """Start a shell that kills a process group when its input closes, as it does if we are killed."""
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


def _is_alive(process: psutil.Process) -> bool:
    """Tell whether a process still runs.

    One whose first thread has gone counts as a zombie, while the others still free its memory.
    """
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back the signals that would end us, and let them take effect afterwards."""
    received: list[int] = []
    try:
        with _handled(_ENDING_SIGNALS, lambda number, _: received.append(number)):
            yield
    finally:
        for number in dict.fromkeys(received):
            signal.raise_signal(number)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Make the signals that would end us on the spot raise as Ctrl-C does, so that we clean up."""
    fatal = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    with _handled(fatal, signal.default_int_handler):
        yield


@contextlib.contextmanager
def _handled(numbers: Sequence[int], handler: Callable[..., object]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    ours = [number for number in numbers if is_main and signal.getsignal(number) is not None]
    before = {number: signal.signal(number, handler) for number in ours}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
