"""Replacing files so that each is wholly old or wholly new, whatever happens meanwhile."""

import contextlib
import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from strata_setup.errors import SetupError
from strata_setup.host.paths import HostPath
from strata_setup.host.users import Owner


class Replacement(NamedTuple):
    path: HostPath
    old: bytes | None  # None: there is no such file
    new: bytes | None
    private: bool = False  # a new file that only its owner may read
    trusted: bool = False  # root may act on it, as on a unit file: it is not given away in a system folder
    fix: str | None = None  # what the user can do if it cannot be written


def replacement(path: HostPath, new: bytes | None) -> Replacement:
    try:
        return Replacement(path, path.read() if path.exists() else None, new)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from error


def validate(replacements: Iterable[Replacement]) -> None:
    """Root could replace a read-only file, but its mode says that nobody is meant to."""
    for each in replacements:
        real = os.path.realpath(each.path.local)
        folder = _nearest_folder(real)
        if os.path.islink(real):
            raise SetupError(f"cannot write {each.path}: its links form a loop", each.fix)
        if each.old is not None and not (os.stat(real).st_mode & 0o222 and os.access(real, os.W_OK)):
            raise SetupError(f"cannot write {each.path}: it is read-only", each.fix)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise SetupError(f"cannot write {each.path}: {folder} is no writable folder", each.fix)


def replace_all(replacements: Sequence[Replacement], owner: Owner | None) -> None:
    """Write every new file aside, then rename each in turn. After a failure, all are as they were."""
    done: list[Replacement] = []
    try:
        for current in replacements:
            _stage(current, owner)
        for current in replacements:
            _commit(current)
            done.append(current)
    except BaseException as error:
        for each in reversed(done):
            with contextlib.suppress(OSError):
                _stage(back := each._replace(old=each.new, new=each.old), owner)
                _commit(back)
        if not isinstance(error, OSError):
            raise
        cause = "it is a mount point" if error.errno == errno.EBUSY else error.strerror
        raise SetupError(f"cannot write {current.path}: {cause}. Nothing was changed", current.fix) from error
    finally:
        for each in replacements:
            with contextlib.suppress(OSError):
                os.unlink(_names(each)[1])


def make_folder(folder: str, owner: Owner | None) -> None:
    """The new folder is the owner's. New parents are theirs only inside what is theirs already."""
    if not os.path.isdir(folder):
        if (parent := os.path.dirname(folder)) != folder:
            make_folder(parent, _if_at_home(parent, owner))
        os.makedirs(folder, exist_ok=True)
        if owner and sys.platform != "win32":
            os.chown(folder, *owner)


def _nearest_folder(path: str) -> str:
    while (parent := os.path.dirname(path)) != path and not os.path.exists(parent):
        path = parent
    return parent


def _if_at_home(path: str, owner: Owner | None) -> Owner | None:
    return owner if owner and os.stat(_nearest_folder(path)).st_uid == owner.uid else None


@contextlib.contextmanager
def locked(
    folder: HostPath, owner: Owner | None, others: Iterable[HostPath] = (), wait: float = 60
) -> Iterator[None]:
    """Keep other runs out of one of our folders, and out of the `others` that exist.

    The folders themselves are locked, so that no lock file is left beside a user's config. Windows
    cannot do that, and gets one file in our folder.
    """
    try:
        make_folder(folder.local, owner)
    except OSError as error:
        raise SetupError(f"cannot create {folder}: {error.strerror}", "give --state-dir") from error
    with contextlib.ExitStack() as stack:
        deadline = time.monotonic() + wait
        for real in sorted({os.path.realpath(each.local) for each in (folder, *others) if each.is_dir()}):
            if sys.platform != "win32":
                descriptor = os.open(real, os.O_RDONLY)
            elif real == os.path.realpath(folder.local):
                descriptor = os.open(os.path.join(real, "lock"), os.O_RDWR | os.O_CREAT)
            else:
                continue
            stack.callback(os.close, descriptor)
            while not _try_lock(descriptor):
                if time.monotonic() > deadline:
                    raise SetupError(f"another strata-setup is at work in {real}", "wait for it to end")
                time.sleep(0.05)
        yield


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _names(each: Replacement) -> tuple[str, str]:
    """The file behind any link, and its temporary twin: one name, so that a killed run leaves no heap."""
    real = os.path.realpath(each.path.local)
    folder, name = os.path.split(real)
    return real, os.path.join(folder, f".{name}.strata-setup")


def _stage(each: Replacement, owner: Owner | None) -> None:
    if each.new is None:
        return
    real, temporary = _names(each)
    owner = _if_at_home(real, owner) if each.trusted else owner
    make_folder(os.path.dirname(real), owner)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(temporary)
    mode = 0o600 if each.old is not None or each.private else 0o666
    with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
        file.write(each.new)
        file.flush()
        os.fsync(file.fileno())
    if each.old is not None:
        status = os.stat(real)
        owner = Owner(status.st_uid, status.st_gid)
    if owner and sys.platform != "win32" and owner != os.stat(temporary)[stat.ST_UID : stat.ST_GID + 1]:
        os.chown(temporary, *owner)
    if each.old is not None:
        shutil.copystat(real, temporary)  # the mode, and ACLs and labels with it
        os.utime(temporary)


def _commit(each: Replacement) -> None:
    real, temporary = _names(each)
    if each.new is None:
        os.unlink(real)
    else:
        os.replace(temporary, real)
