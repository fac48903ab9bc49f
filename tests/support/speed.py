"""Hooks and fixtures that save time in every test."""

import compileall
import gc
import os
import sys

import pytest

from tests.support.shared import REPOSITORY

# Here a parameter picks the input that Python or a dependency parses, or the format that it writes.
_EVERY_CASE_EVERYWHERE = (
    "tests/bench/test_parts.py",
    "tests/catalog/",
    "tests/cli/",
    "tests/engine/",
    "tests/host/",
    "tests/journeys/",
    "tests/state/",
    "tests/writer/",
)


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the cases that one Python is enough for, and start the slow tests first."""
    seen = set()
    for item in items:
        test = item.nodeid.partition("[")[0]
        if test in seen and not test.startswith(_EVERY_CASE_EVERYWHERE):
            item.add_marker("further_case")
        seen.add(test)
    items.sort(key=lambda item: not item.get_closest_marker("slow"))
