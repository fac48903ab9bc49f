"""Finding a Strata that runs already, and running a program so that nothing of it is left afterwards."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any

import psutil

from strata_setup.benchmark.failures import ServerFailed
from strata_setup.host.process import guard

# Seconds to wait. The server gives its engine 20 to quit, and an engine can take 120 to give its memory back.
ASKED_SECONDS, HURRIED_SECONDS, KILLED_SECONDS = 30.0, 5.0, 150.0
_MARK = "STRATA_BENCH_RUN"  # all that the program starts inherits it, and so is found even as an orphan
_ENDING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]


def running_strata(engine_name: str | None) -> str | None:
    """A server or an engine, in words. The rest of its command may hold a key."""
    for process in psutil.process_iter(["cmdline"]):
        if kind := kind_of(process.info["cmdline"] or [], engine_name):
            return f"a Strata {kind} (process {process.pid})"
    return None


def kind_of(command: Sequence[str], engine_name: str | None) -> str | None:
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


class Program:
    """A context manager. Leaving it asks the program to stop, and then ends whatever is left of it."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: str, output: IO[bytes]) -> None:
        self._command, self._cwd, self._output = command, cwd, output
        self._env = {**env, _MARK: uuid.uuid4().hex}
        self._family: set[psutil.Process] = set()

    def __enter__(self) -> "Program":
        # A signal waits until we know the process. With a handler in place, the program also cannot inherit
        # an ignored SIGINT, which is how a shell starts its background jobs.
        signals: list[object] = []
        with _handled(_ENDING, lambda number, _: signals.append(number)):
            self._earlier = set(psutil.pids())
            self._process = self._started()
            self._guard = guard(self._process.pid)
        if signals:
            self._end(0)
            raise KeyboardInterrupt
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        patience = 0.0  # if another Ctrl-C cuts the asking short
        try:
            self._ask_to_stop(HURRIED_SECONDS if failure else ASKED_SECONDS)
            patience = HURRIED_SECONDS
        finally:
            with _handled(_ENDING, lambda *_: None):
                self._end(patience)

    def ending(self, seconds: float = 0) -> str | None:
        """How it ended, if it has within this time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = self._process.wait(seconds)
            return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        return None

    def _started(self) -> "subprocess.Popen[bytes]":
        """In a group of its own, so that Ctrl-C reaches us alone."""
        command: Sequence[str] = self._command
        apart: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
            if command[0].endswith(".cmd"):  # cmd.exe would take a & in a bare path for its own
                line = " ".join(f'"{word}"' for word in command)
                command = f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{line}"'
        streams: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stdout": self._output,
            "stderr": self._output,
        }
        try:
            return subprocess.Popen(command, env=self._env, cwd=self._cwd, **streams, **apart)
        except OSError as error:
            raise ServerFailed(f"cannot start {self._command[0]}: {error.strerror}") from None

    def _ask_to_stop(self, seconds: float) -> None:
        """Only an engine that is asked logs its summary. Early servers know no other signal for it."""
        self._alive()  # note its children while they are still its own
        if self.ending():
            return
        # Without a console, Windows cannot send this, and Python 3.11 tells so with a SystemError.
        with contextlib.suppress(OSError, SystemError):
            if sys.platform == "win32":
                self._process.send_signal(signal.CTRL_BREAK_EVENT)
            else:
                self._process.send_signal(signal.SIGINT)
            self.ending(seconds)

    def _end(self, patience: float) -> None:
        for stop, seconds in ((psutil.Process.terminate, patience), (psutil.Process.kill, KILLED_SECONDS)):
            deadline, told = time.monotonic() + seconds, set[psutil.Process]()
            while (alive := self._alive()) and time.monotonic() < deadline:
                for process in alive - told:
                    with contextlib.suppress(psutil.Error):
                        stop(process)
                told |= alive
                time.sleep(0.02)
        if self._guard:
            self._guard.kill()
            self._guard.communicate()
        self.ending()
        if alive := self._alive():
            stuck = ", ".join(str(process.pid) for process in alive)
            raise ServerFailed(
                f"process {stuck} does not end, though it was killed", "the driver may hang: reboot"
            )

    def _alive(self) -> set[psutil.Process]:
        """The program and all that it has started."""
        with contextlib.suppress(psutil.Error):
            if self._process.poll() is None:
                head = psutil.Process(self._process.pid)
                self._family |= {head, *head.children(recursive=True)}
        for pid in set(psutil.pids()) - self._earlier:
            with contextlib.suppress(psutil.Error, OSError):
                if (process := psutil.Process(pid)).environ().get(_MARK) == self._env[_MARK]:
                    self._family.add(process)
        return set(filter(_is_alive, self._family))


def _is_alive(process: psutil.Process) -> bool:
    """A process whose first thread has gone counts as a zombie, while the others still free its memory."""
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Signals that would end us on the spot raise as Ctrl-C does, so that we clean up."""
    fatal = [number for number in _ENDING if signal.getsignal(number) == signal.SIG_DFL]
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
