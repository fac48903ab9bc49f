"""Import the fixtures that a test file needs; each ROCm is still built only once in a process."""

import functools
import shutil

import pytest

from tests.support.shared import OLDER_ROCM, REAL_ROCM
from tests.thin_hip.build import build

_DEBIAN = {"TEST_ROCM": REAL_ROCM, "TEST_OLDER_ROCM": OLDER_ROCM}


@pytest.fixture(scope="session", params=list(_DEBIAN), ids=["newer", "older"])
def each_rocm(request, tmp_path_factory):
    """Each of Debian's builds in turn, for `SimulatedCard`."""
    return _built(request.param, tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def newer_rocm(tmp_path_factory):
    return _built("TEST_ROCM", tmp_path_factory.getbasetemp())


@functools.cache
def _built(variable, scratch):
    debian = _DEBIAN[variable]
    if not (debian / "run").exists():
        pytest.skip(f"{variable} names no unpacked ROCm libraries")
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    prefix = scratch / variable.lower()
    shutil.rmtree(prefix, ignore_errors=True)  # left by a build that failed
    build(debian, prefix)
    return prefix
