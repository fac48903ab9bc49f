"""Writing a file aside, so that a rename can put it in place whole, and locking its folder."""

import contextlib
import glob
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from strata_setup.errors import SetupError
from strata_setup.host import users
from strata_setup.host.paths import HostPath
from strata_setup.host.users import Owner
from strata_setup.state.folder import dumped

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_IN_USE = ".strata-setup-in-use"
OTHER_STATE_DIR = "give a --state-dir that can be written"


class Replacement(NamedTuple):
    """A file, with its content before and after a write."""

    path: HostPath
    old: bytes | None  # None: there is no such file
    new: bytes | None
    trusted: bool = False  # root may act on it, as on a unit file: it is not given away in a system folder
    fix: str | None = None  # what the user can do if it cannot be written


def replacement(path: HostPath, new: bytes | None) -> Replacement:
    """Read what a file holds now, and pair it with its new content. None removes it."""
    try:
        return Replacement(path, path.read() if path.exists() else None, new)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from error


def stored(path: HostPath, record: msgspec.Struct) -> Replacement:
    """Return the replacement of one of the state folder's versioned files."""
    return replacement(path, dumped(record))._replace(fix=OTHER_STATE_DIR)


def validate(replacements: Iterable[Replacement]) -> None:
    """Raise unless all can be written. Root could replace a read-only file, but nobody is meant to."""
    for file in replacements:
        real = real_name(file.path)
        folder = _nearest_folder(real)
        if os.path.islink(real):
            raise SetupError(f"cannot write {file.path}: its links form a loop", file.fix)
        if file.old is not None and not (os.stat(real).st_mode & 0o222 and os.access(real, os.W_OK)):
            raise SetupError(f"cannot write {file.path}: it is read-only", file.fix)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise SetupError(f"cannot write {file.path}: {folder} is no writable folder", file.fix)


def real_name(path: HostPath) -> str:
    """Return the file behind any link."""
    return os.path.realpath(path.local)


def draft_name(path: HostPath) -> str:
    """Name the draft of a file: always the same, so that killed runs leave no heap."""
    folder, name = os.path.split(real_name(path))
    return os.path.join(folder, f".{name}.strata-setup")


def write_draft(file: Replacement, owner: Owner | None) -> None:
    """Write the new content beside its file.

    An existing file keeps its owner and mode; a new one is `owner`'s.
    """
    if file.new is None:
        return
    real, draft = real_name(file.path), draft_name(file.path)
    if file.trusted:
        owner = _if_at_home(real, owner)
    make_folder(os.path.dirname(real), owner)
    drop_draft(file.path)
    is_open = file.old is None
    with open(
        draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o666 if is_open else 0o600)
    ) as stream:
        stream.write(file.new)
        stream.flush()
        os.fsync(stream.fileno())
    if file.old is not None:
        status = os.stat(real)
        _give(draft, Owner(status.st_uid, status.st_gid))
        shutil.copystat(real, draft)  # the mode, and ACLs and labels with it
        os.utime(draft)
        return
    _give(draft, owner)
    if is_open:
        _let_all_read(draft, 0o644)


def put_in_place(path: HostPath, *, remove: bool) -> None:
    if remove:
        os.unlink(real_name(path))
    else:
        os.replace(draft_name(path), real_name(path))


def drop_draft(path: HostPath) -> None:
    with contextlib.suppress(OSError):
        os.unlink(draft_name(path))


def make_folder(folder: str, owner: Owner | None) -> None:
    """Make a folder for `owner`. New parents are theirs only inside what is theirs already."""
    if os.path.isdir(folder):
        return
    if (parent := os.path.dirname(folder)) != folder:
        make_folder(parent, _if_at_home(parent, owner))
    os.makedirs(folder, exist_ok=True)
    _give(folder, owner)
    _let_all_read(folder, 0o755)


@contextlib.contextmanager
def locked(
    folder: HostPath, owner: Owner | None, others: Iterable[HostPath] = (), wait: float = 60
) -> Iterator[None]:
    """Keep other runs of strata-setup out of one of our folders, and of the `others` that exist.

    The folders themselves are locked, so that no lock file is left beside a user's config. Windows
    cannot do that, and gets one file in our folder.
    """
    try:
        make_folder(folder.local, owner)
    except OSError as error:
        raise SetupError(f"cannot create {folder}: {error.strerror}", "give --state-dir") from error
    if sys.platform == "win32":
        names, flags = [os.path.join(real_name(folder), "lock")], os.O_RDWR | os.O_CREAT
    else:
        names, flags = sorted({real_name(path) for path in (folder, *others) if path.is_dir()}), os.O_RDONLY
    deadline = time.monotonic() + wait
    with contextlib.ExitStack() as stack:
        for name in names:
            descriptor = os.open(name, flags)
            stack.callback(os.close, descriptor)
            while not _try_lock(descriptor):
                if time.monotonic() > deadline:
                    raise SetupError(f"another strata-setup is at work in {name}", "wait for it to end")
                time.sleep(0.05)
        yield


@contextlib.contextmanager
def scratch_folder(prefix: str = "strata-setup-") -> Iterator[str]:
    """Make a temporary folder, after removing those that killed runs have left.

    Its run holds a lock on a file in it, which a kill releases. That file is empty until the lock is held.
    """
    for mark in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), "strata-*", _IN_USE)):
        with contextlib.suppress(OSError):
            with open(mark, "r+b") as file:
                is_left = os.path.getsize(mark) and _try_lock(file.fileno())
            if is_left:
                shutil.rmtree(os.path.dirname(mark))
    with (
        tempfile.TemporaryDirectory(prefix=prefix) as folder,
        open(os.path.join(folder, _IN_USE), "wb", 0) as file,
    ):
        while not _try_lock(file.fileno()):
            time.sleep(0.01)
        file.write(b"\n")
        yield folder


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _give(path: str, owner: Owner | None) -> None:
    if sys.platform != "win32" and owner and owner != os.stat(path)[stat.ST_UID : stat.ST_GID + 1]:
        os.chown(path, *owner)


def _let_all_read(path: str, mode: int) -> None:
    """Open what root has made: its umask must not shut out an engine that runs as someone else."""
    if users.is_root():
        os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) | mode)


def _nearest_folder(path: str) -> str:
    while (parent := os.path.dirname(path)) != path and not os.path.exists(parent):
        path = parent
    return parent


def _if_at_home(path: str, owner: Owner | None) -> Owner | None:
    return owner if owner and os.stat(_nearest_folder(path)).st_uid == owner.uid else None
