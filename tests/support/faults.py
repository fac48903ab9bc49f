"""Passing faults of one file or folder."""

import contextlib
import os
import shutil

FAULTS = ("unreadable", "cut", "garbled", "absent")


@contextlib.contextmanager
def faulty(path, fault):
    """Spoil a path for a while, and then put it back as it was.

    A mode keeps nothing from root, so what is unreadable is a link to itself.
    """
    data = b"" if path.is_dir() else path.read_bytes()
    aside = next(parent for parent in path.parents if parent.name == "root").parent / "aside"
    os.rename(path, aside)
    if fault == "unreadable":
        os.symlink(path.name, path)
    elif fault == "folder":
        path.mkdir()
    elif fault != "absent":
        path.write_bytes(data[: len(data) // 2] if fault == "cut" else b"\xc1 garbage\n")
    try:
        yield
    finally:
        shutil.rmtree(path, ignore_errors=True)
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        os.rename(aside, path)
