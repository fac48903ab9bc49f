"""The tuner outlives its libraries, and says why when it cannot start."""

import subprocess
import sys

import pytest

from strata_setup.errors import BadInput, SetupError
from strata_setup.tuner.builtin import measure, supervisor
from strata_setup.tuner.job import WrongTarget
from tests.support.shared import REPOSITORY

only_hipblaslt = pytest.mark.parametrize("library", ["hipblaslt"])


def test_a_crash_a_fault_and_a_hang_cost_one_candidate_each(make_job, case, launches):
    kernels = "1:honest:8,2:abort:1,3:fault:1,4:hang:1,5:honest:5"
    job = make_job(kernels, {"STRATA_SETUP_KERNEL_TIMEOUT": "1"}, cases=(case, case._replace(t=64)))
    results = list(measure(job))
    assert [(result.case, result.verdict, result.solution) for result in results] == [
        (case, "won", 5) for case in job.cases
    ]
    for result in results:
        crash, fault, hang = result.note.split("; ")
        assert crash.startswith("solution 2 crashed")
        assert "planted abort" in crash
        assert fault.startswith("solution 3 crashed")
        assert "illegal memory access" in fault
        assert hang.startswith("solution 4 hung")
    assert [id_ for id_, *_ in launches() if id_ in (2, 3, 4)] == [2, 3, 4]


@only_hipblaslt
def test_a_library_that_always_crashes_ends_the_run(make_job, case):
    cases = tuple(case._replace(t=t) for t in range(1, 9))
    results = measure(make_job("1:honest:5", {"STANDIN_DEFAULT": "abort:1"}, cases=cases))
    assert [next(results).verdict, next(results).verdict] == ["skipped"] * 2
    with pytest.raises(SetupError, match=r"3 cases in a row.*planted abort"):
        next(results)


@only_hipblaslt
def test_a_case_gets_only_so_many_restarts(make_job, monkeypatch, launches):
    monkeypatch.setattr(supervisor, "MAX_FAILURES", 2)
    [result] = measure(make_job("1:abort:1,2:abort:1,3:abort:1"))
    assert result.verdict == "skipped"
    assert [id_ for id_, *_ in launches() if id_] == [1, 2]


@only_hipblaslt
def test_the_cause_of_an_abort_is_kept_however_much_follows_it(make_job):
    [result] = measure(make_job("1:abort:1,2:honest:5", {"STANDIN_LAST_WORDS": "50"}))
    assert "signal 6" in result.note
    assert "planted abort" in result.note
    assert "line 20" not in result.note


@pytest.mark.parametrize(
    "env",
    [
        {"STANDIN_DEVICES": "gfx1100;gfx1030", "HIP_VISIBLE_DEVICES": "1"},
        {"STANDIN_HIPBLASLT_VERSION": "100100", "STANDIN_ROCBLAS_VERSION": "4.4.1."},
    ],
)
def test_nothing_runs_on_the_wrong_card_or_library(make_job, launches, env):
    with pytest.raises(WrongTarget, match=r"gfx1030|100100|4\.4\.1"):
        list(measure(make_job("1:honest:5", env)))
    assert launches() == []


@only_hipblaslt
def test_what_is_missing_is_named(make_job, libraries, tmp_path):
    (tmp_path / "empty.so").touch()
    for changed, message in [
        ({"rocblas": None}, "needs the rocblas library"),
        ({"hipblaslt": str(tmp_path / "empty.so")}, "cannot load .*empty.so"),
        ({"hipblaslt": libraries["rocblas"]}, "has no function hipblasLtCreate"),
    ]:
        paths = {name: path for name, path in (libraries | changed).items() if path}
        with pytest.raises(SetupError, match=message):
            list(measure(make_job("none", libraries=paths)))
    with pytest.raises(SetupError, match=r"no card.*no ROCm-capable device"):
        list(measure(make_job("none", {"STANDIN_DEVICES": "none"})))
    with pytest.raises(BadInput, match="KERNEL_TIMEOUT is 'soon'"):
        list(measure(make_job("none", {"STRATA_SETUP_KERNEL_TIMEOUT": "soon"})))


@pytest.mark.parametrize("library", ["rocblas"])
def test_it_needs_no_hipblaslt_for_rocblas_and_nothing_from_the_users_folder(
    make_job, libraries, tmp_path, monkeypatch
):
    (tmp_path / "numpy.py").write_text("raise SystemExit('the wrong numpy')")
    monkeypatch.chdir(tmp_path)
    paths = {name: libraries[name] for name in ("amdhip64", "rocblas")}
    [result] = measure(
        make_job("1:honest:5", {"STANDIN_DEVICES": "gfx1100:sramecc+:xnack-"}, libraries=paths)
    )
    assert result.verdict == "won"


def test_only_the_worker_imports_numpy():
    code = "import sys, strata_setup.tuner.builtin; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY, check=True)
