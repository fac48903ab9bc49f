"""Becoming another program, so that its signals, streams and exit code are its own."""

import contextlib
import errno
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence

import psutil

if sys.platform == "win32":
    import ctypes

    _EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000

    def become(command: Sequence[str], variables: Mapping[str, str]) -> int:
        """Run a command in our console, and return its exit code: Windows cannot replace a process."""
        env = {**os.environ, **{name.upper(): value for name, value in variables.items()}}
        program = shutil.which(command[0], path=env.get("PATH")) or _with_extension(command[0])
        line = subprocess.list2cmdline([program, *command[1:]])
        if program.lower().endswith((".bat", ".cmd")):  # cmd.exe would take a bare & for its own
            words = (os.path.normpath(program), *command[1:])
            quoted = (f'"{word}"' if re.search(r"^$|[\s&|<>^(),;=]", word) else word for word in words)
            line = f'"{env.get("COMSPEC", "cmd.exe")}" /d /s /c "{" ".join(quoted)}"'
        for number in (signal.SIGINT, signal.SIGBREAK):  # the console sends them to the command too
            signal.signal(number, lambda *_: None)
        with _children_ending_with_us():
            code = subprocess.call(line, env=env, close_fds=False)
        return ctypes.c_int32(code).value

    def _with_extension(path: str) -> str:
        """Complete a path as cmd.exe does, which `which` leaves out before Python 3.12."""
        found = (path + extension for extension in (".exe", ".bat", ".cmd"))
        return next(filter(os.path.isfile, found), path)

    @contextlib.contextmanager
    def _children_ending_with_us() -> Iterator[None]:
        """Join a job that ends its processes if we are killed, as a service manager does to stop us."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))

        def set_limits(flags: int) -> None:
            limits = (ctypes.c_uint32 * 36)(0, 0, 0, 0, flags)  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
            kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))

        set_limits(_KILL_ON_JOB_CLOSE)
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))  # this process
        yield
        set_limits(0)  # what the command has left running is meant to run on

else:

    def become(command: Sequence[str], variables: Mapping[str, str]) -> int:
        """Replace this process with a command. Only a failure returns, as an `OSError`."""
        env = {**_inherited_env(), **variables}
        with _default_signals():
            try:
                os.execvpe(command[0], list(command), env)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                script = shutil.which(command[0]) or command[0]  # without a #! line, which a shell takes too
                os.execve("/bin/sh", ["sh", script, *command[1:]], env)

    def _inherited_env() -> Mapping[str, str]:
        """Return our environment without the LC_CTYPE that Python sets for itself in the C locale."""
        env = dict(os.environ)
        with contextlib.suppress(psutil.Error, OSError):
            given = psutil.Process().environ()
            env.pop("LC_CTYPE", None)
            env |= {name: value for name, value in given.items() if name == "LC_CTYPE"}
        return env

    @contextlib.contextmanager
    def _default_signals() -> Iterator[None]:
        """Stop ignoring what Python ignores, since a program would inherit that."""
        before = {
            number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGPIPE, signal.SIGXFSZ)
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
