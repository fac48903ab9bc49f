"""Starts the tool once and forks each run from it, for sweeps that kill one run at each of its steps.

As a script: forking.py ARGUMENTS..., which are the tool's. Each line of input forks a run, which prints its
pid and waits for one more byte. Its exit code is printed when it has ended.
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

# What a write does not need. The tuner's numpy would start threads, and a fork does not take those along.
_NOT_PRELOADED = ("__main__", "bench", "tune")


class ForkingRunner:
    """Runs one command line again and again. Close it, or use it with `contextlib.closing`."""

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
        """Fork a run that waits for `release`, and return its pid."""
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


def _kill_after(changes):
    def hook(event, arguments):
        nonlocal changes
        if event in ("os.mkdir", "os.rename", "os.chmod") or (event == "open" and arguments[1] == "x"):
            changes -= 1
            if changes < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def _run_when_released(line):
    print(os.getpid(), flush=True)
    os.read(0, 1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(1, 2)
    if line.strip().isdigit():
        _kill_after(int(line))
    main()


def _serve():
    _preload(strata_setup)
    gc.freeze()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    while line := sys.stdin.readline():
        if not (pid := os.fork()):
            _run_when_released(line)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
