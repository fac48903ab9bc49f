"""A pytest plugin that notes the finding codes that the tests' runs really give.

With EVERY_FINDING=1, a session fails unless each code of docs/findings.md was among them. That holds only
for the whole suite with all its tools, so `.ci/run` and `.ci/windows` set it.

PYTEST_DONT_REWRITE
"""

import os
import re
import sys

import pytest

from tests.support.shared import REPOSITORY

_ONLY_ON_WINDOWS = {"hip-order-unknown", "system32-dll"}
_given = set()


def documented():
    return re.findall(r"(?m)^\| `([\w-]+)`", (REPOSITORY / "docs/findings.md").read_text("utf-8"))


def _expected():
    return _ONLY_ON_WINDOWS if sys.platform == "win32" else set(documented()) - _ONLY_ON_WINDOWS


def record(codes):
    _given.update(codes)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    record(getattr(node, "workeroutput", {}).get("finding_codes", ()))


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workeroutput"):
        config.workeroutput["finding_codes"] = sorted(_given)
    elif os.environ.get("EVERY_FINDING") and (missing := sorted(_expected() - _given)):
        config.get_terminal_writer().line(
            f"\nNo test's run gave these findings: {', '.join(missing)}", red=True
        )
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
