"""Replacing several files so that all are old or all are new, whatever happens meanwhile.

A failure puts back what was replaced. A signal waits until the end. A kill leaves a note of what was under
way, from which the next run finishes it.
"""

import contextlib
import errno
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from strata_setup.errors import SetupError
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath, digest
from strata_setup.host.users import Owner
from strata_setup.state.unfinished import Step, Unfinished
from strata_setup.writer import files
from strata_setup.writer.files import Replacement

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


class Note(NamedTuple):
    """Where and how a transaction says that it is under way."""

    file: HostPath
    host: Host
    is_undo: bool = False


class Finished(NamedTuple):
    paths: list[HostPath]
    is_complete: bool


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Signals that would end us take effect only afterwards."""
    if threading.current_thread() is not threading.main_thread():  # which alone is interrupted
        yield
        return
    received: list[int] = []
    numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    handlers = {number: handler for number in numbers if (handler := signal.getsignal(number)) is not None}
    try:
        for number in handlers:
            signal.signal(number, lambda number, _: received.append(number))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in dict.fromkeys(received):
            signal.raise_signal(number)


def replace_all(replacements: Sequence[Replacement], owner: Owner | None, note: Note | None = None) -> None:
    """In their order. One file alone needs no note."""
    files.validate(replacements)
    done: list[Replacement] = []
    with uninterrupted():
        try:
            _leave_note(note, replacements, owner, committed=False)
            for each in replacements:
                with _explained(each):
                    files.write_draft(each, owner)
            _leave_note(note, replacements, owner, committed=True)
            for each in replacements:  # first all, so that hardly ever anything needs to be put back
                _require_unchanged(each)
            for each in replacements:
                _require_unchanged(each)
                with _explained(each):
                    files.put_in_place(each.path, remove=each.new is None)
                done.append(each)
        except BaseException:
            _put_back(done, owner)
            raise
        finally:
            _clear([each.path for each in replacements], note.file if note else None)


def finish(unfinished: Unfinished, note: Note) -> Finished:
    """Complete what a killed run had committed to, but for files that have changed since.

    An undo stops at such a file. Its records come last, so that they then still tell what to take back.
    """
    done, is_complete = [], unfinished.committed
    for step in unfinished.steps if unfinished.committed else ():
        file = files.replacement(step.file(note.host), None)
        is_waiting = file.old is not None if step.remove else os.path.exists(files.draft_name(file.path))
        if is_waiting and _digest(file.old) == step.old_sha256:
            with _explained(file):
                files.put_in_place(file.path, remove=step.remove)
            done.append(file.path)
        elif is_waiting and unfinished.is_undo:
            is_complete = False
            break
    _clear([step.file(note.host) for step in unfinished.steps], note.file)
    return Finished(done, is_complete)


def _leave_note(
    note: Note | None, replacements: Sequence[Replacement], owner: Owner | None, *, committed: bool
) -> None:
    if not note:
        return
    steps = [
        Step(
            path=str(each.path),
            outside_root=each.path.tree is not note.host.tree,
            old_sha256=_digest(each.old),
            remove=each.new is None,
        )
        for each in replacements
    ]
    file = files.stored(note.file, Unfinished(steps=steps, is_undo=note.is_undo, committed=committed))
    with _explained(file):
        files.write_draft(file, owner)
        files.put_in_place(file.path, remove=False)


def _put_back(done: Sequence[Replacement], owner: Owner | None) -> None:
    for each in (each._replace(old=each.new, new=each.old) for each in reversed(done)):
        with contextlib.suppress(OSError):
            files.write_draft(each, owner)
            files.put_in_place(each.path, remove=each.new is None)


def _clear(paths: Sequence[HostPath], note_file: HostPath | None) -> None:
    """The note goes last: while a draft is left, something must say where."""
    for path in paths:
        files.drop_draft(path)
    if note_file:
        files.drop_draft(note_file)
        with contextlib.suppress(OSError):
            os.unlink(note_file.local)


def _require_unchanged(each: Replacement) -> None:
    if files.replacement(each.path, None).old != each.old:
        raise SetupError(f"{each.path} was saved by someone else just now. Nothing was changed", "run again")


@contextlib.contextmanager
def _explained(each: Replacement) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is a mount point" if error.errno == errno.EBUSY else error.strerror
        raise SetupError(f"cannot write {each.path}: {cause}. Nothing was changed", each.fix) from error


def _digest(data: bytes | None) -> str | None:
    return None if data is None else digest(data)
