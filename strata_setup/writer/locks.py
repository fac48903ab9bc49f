"""Keeping other runs of strata-setup out of a folder."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Iterator

from strata_setup.errors import SetupError
from strata_setup.host.paths import HostPath
from strata_setup.host.users import Owner
from strata_setup.writer.files import make_folder, real_name


@contextlib.contextmanager
def locked(
    folder: HostPath, owner: Owner | None, others: Iterable[HostPath] = (), wait: float = 60
) -> Iterator[None]:
    """One of our folders, and the `others` that exist.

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
        names, flags = sorted({real_name(each) for each in (folder, *others) if each.is_dir()}), os.O_RDONLY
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
