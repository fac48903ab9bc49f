import os

import pytest

from strata_setup.blas import BY_NAME
from strata_setup.catalog.table import Case
from strata_setup.tuner.job import Job
from tests.builtin import standin

VERSIONS = {"hipblaslt": "100202", "rocblas": "5.2.0.dabb6df2b9"}


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    return standin.build_once(tmp_path_factory.getbasetemp() / "standin")


@pytest.fixture(params=["hipblaslt", "rocblas"])
def library(request):
    return request.param


@pytest.fixture
def case(library):
    return Case("bf16" if library == "hipblaslt" else "f16o", 24, 32, 28, 80)


@pytest.fixture
def make_job(libraries, library, case, tmp_path):
    """Return a maker of jobs on the stand-in. `env` adds variables; other keywords replace fields."""

    def make(kernels, env=(), **fields):
        variables = {key: value for key, value in os.environ.items() if key != "HIP_VISIBLE_DEVICES"}
        variables |= {"STANDIN_KERNELS": kernels, "STANDIN_LOG": str(tmp_path / "launches"), **dict(env)}
        return Job(BY_NAME[library], "gfx1100", VERSIONS[library], (case,), variables, libraries)._replace(
            **fields
        )

    return make


@pytest.fixture
def launches(tmp_path):
    """Return a reader of what the stand-in has launched, as `(id, input, output, n, k, ldc, t)`."""

    def read():
        log = tmp_path / "launches"
        lines = log.read_text().splitlines() if log.exists() else []
        return [tuple(word if "f" in word else int(word) for word in line.split()) for line in lines]

    return read
