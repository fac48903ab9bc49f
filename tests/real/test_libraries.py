"""Debian's real ROCm libraries, which load without a GPU."""

import json
import os
import subprocess
import sys

import pytest

from strata_setup.blas import BY_NAME
from strata_setup.catalog.ids import misfits
from strata_setup.catalog.index import KernelIndex
from strata_setup.catalog.table import parse
from strata_setup.host import versions
from strata_setup.host.machine import Host
from tests.support.hosts import DEBIAN, LT
from tests.support.shared import CORPUS, OLDER_ROCM, REAL_ROCM, REPOSITORY, needs_corpus

pytestmark = pytest.mark.real_rocm
FITTING = {
    "gfx1100-hipblaslt-100100",
    "gfx1100-hipblaslt-100200",
    "gfx1100-hipblaslt-100202",
    "gfx1101-hipblaslt-100202",
}


@pytest.fixture(params=[REAL_ROCM, OLDER_ROCM], ids=["newer", "older"])
def rocm(request):
    return request.param if request.param.is_dir() else pytest.skip("no unpacked ROCm is named: see .ci/run")


def header(rocm, kind):
    return versions.header_version(BY_NAME[kind], Host().locate(rocm / "usr"))


def only(rocm, kind, *known):
    if header(rocm, kind) not in known:
        pytest.skip(f"the expected result is for {kind} {' or '.join(known)}")


def index(rocm, folder, arch):
    return KernelIndex(Host().locate(rocm / "usr" / DEBIAN / folder), arch)


def test_the_libraries_own_versions_and_a_config_for_gfx1100(rocm, tmp_path):
    # These libraries need the C library that lies beside them, so Python and its children start through it.
    os.mkdir(tmp_path / "bin")
    (tmp_path / "pyvenv.cfg").write_text(f"home = {os.path.dirname(os.path.realpath(sys.executable))}\n")
    (python := tmp_path / "bin/python").write_text(
        f'#!/bin/sh\nexec "{rocm}/run" --argv0 "$0" "{sys.executable}" "$@"\n'
    )
    python.chmod(0o755)
    (config := tmp_path / "strata-a.json").write_text('{"exe": "strata", "args": [], "backend": "hip"}')
    argv = [
        python,
        "-m",
        "strata_setup",
        "configure",
        "--write-env",
        "--json",
        "--arch",
        "gfx1100",
        "--rocm-path",
        rocm / "usr",
    ]
    result = json.loads(
        subprocess.check_output(argv, env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)})
    )
    assert {
        kind: (str(library["version"]), library["source"]) for kind, library in result["libraries"].items()
    } == {kind: (header(rocm, kind), "library") for kind in ("hipblaslt", "rocblas")}
    only(rocm, "hipblaslt", "100100", "100202")
    assert result["tables"][0]["state"] == "matched"
    assert result["tables"][0]["ids"] == "fit"
    assert json.loads(config.read_text())["env"][LT].endswith(
        f"gfx1100-hipblaslt-{header(rocm, 'hipblaslt')}.txt"
    )


@pytest.mark.parametrize("arch", ["gfx1151", "gfx1200", "gfx1201"])
def test_a_shipped_table_that_matches_by_name_and_header_is_not_active(rocm, cli, arch):
    only(rocm, "hipblaslt", "100202")
    table = REPOSITORY / f"tables/{arch}-hipblaslt-100202.txt"
    result = cli(
        "detect", "--json", "--root", rocm, "--arch", arch, "--tables", table.parent, env={LT: str(table)}
    )
    assert result["tables"][0]["active"] is False
    assert result["tables"][0]["provenance"] == "carried"
    assert "another build" in result.said("table-misfit")


@needs_corpus
def test_every_published_hipblaslt_table(rocm):
    only(rocm, "hipblaslt", "100100", "100202")
    fitting = FITTING | ({"gfx1151-hipblaslt-100202"} if header(rocm, "hipblaslt") == "100100" else set())
    files, indexes = list(CORPUS.glob("tables/**/*-hipblaslt-*.txt")), {}
    assert len(files) == 20
    for file in files:
        table = parse(file.read_bytes().replace(b"CORTEX_", b"STRATA_"))
        kernels = indexes.setdefault(table.arch, index(rocm, "hipblaslt/library", table.arch))
        one_of_each = {(row.case.dtype, row.solution): row for row in table.rows}.values()
        wrong = {misfits(kernels, table._replace(rows=(row,)))[0] for row in one_of_each}
        assert wrong == {int(file.stem not in fitting)}, file


@needs_corpus
@pytest.mark.parametrize("arch", ["gfx1151", "gfx1200", "gfx1201"])
def test_the_same_tables_fit_once_the_absent_architectures_are_taken_off(rocm, arch):
    only(rocm, "hipblaslt", "100202")
    table = parse((CORPUS / f"tables/{arch}-hipblaslt-100202.txt").read_bytes())
    shifted = table._replace(rows=tuple(row._replace(solution=row.solution - 2446) for row in table.rows))
    assert misfits(index(rocm, "hipblaslt/library", arch), shifted) == (0, "")


@needs_corpus
def test_the_published_rocblas_table(rocm):
    only(rocm, "rocblas", "5.2.0.")
    table = parse((CORPUS / "tables/gfx1030-rocblas-5.6.0.8d1ae90e.txt").read_bytes())
    assert misfits(index(rocm, "rocblas/5/library", "gfx1030"), table)[0] == 68
