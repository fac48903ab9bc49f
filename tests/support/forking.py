"""Starts the tool once and forks each run from it, for sweeps that kill one run at each of its steps.

As a script: forking.py ARGUMENTS..., which are the tool's. Each line of input forks a run. Before its first
change to a file, the run prints its pid and waits for one more byte, so that a tracer need not follow the
planning. Its exit code is printed when it has ended.
"""

import gc
import importlib
import os
import pkgutil
import signal
import subprocess
import sys

import strata_setup
from strata_setup.cli.main import main

# A write needs none of these, and the tuner's numpy would start threads, which a fork leaves behind.
_NOT_PRELOADED = ("__main__", "bench", "tune")
_CHANGES = ("os.mkdir", "os.rename", "os.chmod")  # audit events


class ForkingRunner:
    """Runs one command line, which must change a file, again and again."""

    def __init__(self, *arguments, **popen_options):
        self._process = subprocess.Popen(
            [sys.executable, "-B", "-m", __name__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            **popen_options,
        )

    def fork(self, changes_before_kill=None):
        """Fork a run that waits for `release` before its first change to a file, and return its pid."""
        self._process.stdin.write(f"{changes_before_kill}\n".encode())
        return int(self._process.stdout.readline())

    def release(self):
        self._process.stdin.write(b"x")

    def wait(self):
        return int(self._process.stdout.readline())

    def run(self, changes_before_kill):
        """Return the exit code of a run that is killed once it has made this many changes to files."""
        self.fork(changes_before_kill)
        self.release()
        return self.wait()

    def close(self):
        self._process.communicate()


def _preload(package):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if not any(word in module.name for word in _NOT_PRELOADED):
            imported = importlib.import_module(module.name)
            if module.ispkg:
                _preload(imported)


def _run(changes_before_kill):
    pipe, changes, is_released = os.dup(1), 0, False

    def before_each_change(event, arguments):
        nonlocal changes, is_released
        is_change = event in _CHANGES or (event == "open" and arguments[2] & os.O_EXCL)
        if not is_released and (is_change or event in ("os.remove", "fcntl.flock")):
            os.write(pipe, b"%d\n" % os.getpid())
            os.read(0, 1)
            is_released = True
        if is_change:
            if changes == changes_before_kill:
                os.kill(os.getpid(), signal.SIGKILL)
            changes += 1

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(1, 2)
    sys.addaudithook(before_each_change)
    try:
        main()
    except SystemExit as ended:
        if is_released:
            os._exit(ended.code)  # the interpreter's own clean-up would take as long as the write
    finally:
        if not is_released:
            os.write(pipe, b"the run ended before it changed any file\n")
            os._exit(1)


def _serve():
    _preload(strata_setup)
    gc.freeze()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    while line := sys.stdin.readline():
        if not (pid := os.fork()):
            _run(int(line) if line.strip().isdigit() else None)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
