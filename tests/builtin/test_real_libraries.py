"""Our bindings against AMD's own libraries, as far as those go with no GPU."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.table import Case
from strata_setup.errors import SetupError
from strata_setup.tuner.builtin import measure
from strata_setup.tuner.job import Job
from tests.builtin.standin import LINUX
from tests.support.shared import REAL_ROCM, REPOSITORY

PATHS = {name: str(REAL_ROCM / "usr/lib/x86_64-linux-gnu" / file) for name, file in LINUX.items()}
PYTHON = [str(REAL_ROCM / "run"), sys.executable]

pytestmark = pytest.mark.skipif(
    not all(map(os.path.exists, PATHS.values())), reason="TEST_ROCM names no unpacked ROCm libraries"
)


def test_every_symbol_resolves_and_the_calls_without_a_gpu_work():
    command = [*PYTHON, "-m", "tests.builtin.real_calls", json.dumps(PATHS)]
    facts = json.loads(subprocess.check_output(command, cwd=REPOSITORY).splitlines()[-1])
    assert facts.pop("rocblas").startswith("5.")
    assert facts.pop("hipblaslt") // 100_000 == 1
    assert facts == {
        "error": "status 100: no ROCm-capable device is detected",
        "operations": [112, 111],
        "workspace": 32 << 20,
        "layouts": 3,
        "index": 541,
        "name": None,
        "gemm": 1,  # an invalid handle
        "solutions": 1,
    }


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this host has an AMD GPU")
def test_with_no_card_the_tuner_says_so(tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.join(PYTHON)} "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    job = Job(HIPBLASLT, "gfx1100", "100202", (Case("f16", 8, 8, 8, 8),), dict(os.environ), PATHS)
    with pytest.raises(SetupError, match="HIP finds no card"):
        list(measure(job))
