"""One file's new content, and how it is written aside, so that a rename can put it in place whole."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Iterable
from typing import NamedTuple

from strata_setup.errors import SetupError
from strata_setup.host import users
from strata_setup.host.paths import HostPath
from strata_setup.host.users import Owner
from strata_setup.state.stored import Stored, dumped

OTHER_STATE_DIR = "give a --state-dir that can be written"


class Replacement(NamedTuple):
    path: HostPath
    old: bytes | None  # None: there is no such file
    new: bytes | None
    private: bool = False  # a new file that only its owner may read
    trusted: bool = False  # root may act on it, as on a unit file: it is not given away in a system folder
    fix: str | None = None  # what the user can do if it cannot be written


def replacement(path: HostPath, new: bytes | None) -> Replacement:
    try:
        return Replacement(path, content(path), new)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from error


def stored(path: HostPath, record: Stored) -> Replacement:
    """One of the state folder's versioned files."""
    return replacement(path, dumped(record))._replace(fix=OTHER_STATE_DIR)


def content(path: HostPath) -> bytes | None:
    return path.read() if path.exists() else None


def validate(replacements: Iterable[Replacement]) -> None:
    """Root could replace a read-only file, but its mode says that nobody is meant to."""
    for each in replacements:
        real = real_name(each.path)
        folder = _nearest_folder(real)
        if os.path.islink(real):
            raise SetupError(f"cannot write {each.path}: its links form a loop", each.fix)
        if each.old is not None and not (os.stat(real).st_mode & 0o222 and os.access(real, os.W_OK)):
            raise SetupError(f"cannot write {each.path}: it is read-only", each.fix)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise SetupError(f"cannot write {each.path}: {folder} is no writable folder", each.fix)


def real_name(path: HostPath) -> str:
    """The file behind any link."""
    return os.path.realpath(path.local)


def draft_name(path: HostPath) -> str:
    """Always the same for one file, so that killed runs leave no heap."""
    folder, name = os.path.split(real_name(path))
    return os.path.join(folder, f".{name}.strata-setup")


def write_draft(each: Replacement, owner: Owner | None) -> None:
    """An existing file keeps its owner and mode. A new one is `owner`'s."""
    if each.new is None:
        return
    real, draft = real_name(each.path), draft_name(each.path)
    if each.trusted:
        owner = _if_at_home(real, owner)
    make_folder(os.path.dirname(real), owner)
    drop_draft(each.path)
    is_open = each.old is None and not each.private
    with open(
        draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o666 if is_open else 0o600)
    ) as file:
        file.write(each.new)
        file.flush()
        os.fsync(file.fileno())
    if each.old is not None:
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
    """The new folder is the owner's. New parents are theirs only inside what is theirs already."""
    if os.path.isdir(folder):
        return
    if (parent := os.path.dirname(folder)) != folder:
        make_folder(parent, _if_at_home(parent, owner))
    os.makedirs(folder, exist_ok=True)
    _give(folder, owner)
    _let_all_read(folder, 0o755)


def _give(path: str, owner: Owner | None) -> None:
    if sys.platform != "win32" and owner and owner != os.stat(path)[stat.ST_UID : stat.ST_GID + 1]:
        os.chown(path, *owner)


def _let_all_read(path: str, mode: int) -> None:
    """Root writes for an engine that runs as someone else, whom root's umask must not shut out."""
    if users.is_root():
        os.chmod(path, stat.S_IMODE(os.stat(path).st_mode) | mode)


def _nearest_folder(path: str) -> str:
    while (parent := os.path.dirname(path)) != path and not os.path.exists(parent):
        path = parent
    return parent


def _if_at_home(path: str, owner: Owner | None) -> Owner | None:
    return owner if owner and os.stat(_nearest_folder(path)).st_uid == owner.uid else None
