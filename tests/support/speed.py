"""Hooks and fixtures that save time in every test."""

import compileall
import gc
import os
import sys

import pytest

from tests.support.shared import REPOSITORY


def pytest_configure():
    """Cache bytecode, which container images often forbid. Each child would compile the package anew."""
    if sys.platform != "win32" and os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
        sys.dont_write_bytecode = False
    if not sys.dont_write_bytecode and "PYTEST_XDIST_WORKER" not in os.environ:
        compileall.compile_dir(REPOSITORY / "strata_setup", quiet=2)


def pytest_collection_finish():
    """Keep the garbage collector off the collected tests, which all stay."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """Skip `fsync` in the tests' own process. Subprocesses, and Windows with its stricter one, keep it."""
    if sys.platform != "win32":
        monkeypatch.setattr(os, "fsync", os.fstat)
