"""Following the engine's own tuners, which shell scripts stand in for."""

import os
import shlex
import signal
import time

import pytest
from msgspec.structs import astuple

from strata_setup.blas import HIPBLASLT, ROCBLAS
from strata_setup.catalog.table import Case, Measurement
from strata_setup.errors import SetupError
from strata_setup.tuner import engine_tuner
from strata_setup.tuner.job import Job, WrongTarget
from strata_setup.tuner.workload import find_fast_paths

CASE = Case("bf16", 320, 10240, 320, 512)
SHAPE = "dtype=bf16 T=512 N=320 K=10240 ldy=320"
JOB = Job(
    HIPBLASLT, "gfx1151", "100401", (CASE,), {"PATH": os.defpath}, {}, fast_paths=find_fast_paths("gfx1151")
)
START = [
    "meta device_arch=gfx1151 hipblaslt_version=100401",
    f"case {SHAPE} baseline=hipblasGemmEx mean_ms=2",
]


@pytest.fixture
def measure(tmp_path):
    """Runs a tuner that prints those lines, and then runs a command. `$2` is its table."""

    def run(lines, command, job=JOB):
        program = tmp_path / "tuner"
        program.write_text(f"#!/bin/sh\nprintf '%s\\n' {shlex.join(lines)}\n{command}\n")
        program.chmod(0o755)
        return engine_tuner.measure(str(program), job)

    return run


def timed(word, solution, ms):
    names = f"solution=Cijk_S{solution} kernel=Cijk_K{solution}"
    return f"{word} {SHAPE} solution_id={solution} {names} mean_ms={ms}"


def table(solution):
    return f"printf 'STRATA_HIPBLASLT_TUNING_V1 gfx1151 100401\\n{CASE} {solution}\\n' > \"$2\""


def test_a_case_is_kept_from_its_lt_best_line_on(measure):
    results = measure([*START, timed("lt_best", 1034, 1)], "exit 2")
    assert next(results) == Measurement(CASE, "won", 1034, 2, 1, "Cijk_K1034")
    with pytest.raises(SetupError, match="exited with status 2"):
        next(results)


def test_what_is_said_twice_is_one_measurement(measure):
    fields = '"dtype": "bf16", "T": 512, "N": 320, "K": 10240, "ldy": 320'
    again = f'best_json={{{fields}, "solution_id": 7, "mean_ms": 1, "kernel_name": "Cijk_K7"}}'
    [result] = measure([*START, timed("lt_best", 7, 1), again], table(7))
    assert result.solution == 7


def test_the_table_has_the_last_word(measure):
    said, written = measure([*START, timed("lt", 8, 1.5), timed("lt_best", 7, 1)], table(8))
    assert said.solution == 7
    assert written.solution == 8
    assert written.best_ms == 1.5


def test_a_winner_that_the_table_lacks_is_withdrawn(measure):
    header_only = 'echo STRATA_HIPBLASLT_TUNING_V1 gfx1151 100401 > "$2"'
    results = measure([*START, timed("lt_best", 7, 1)], header_only)
    assert [(result.verdict, result.solution) for result in results] == [("won", 7), ("none", None)]


def test_nothing_counts_until_the_tuner_has_named_its_card(measure):
    with pytest.raises(SetupError, match="exited with status 2"):
        next(measure([timed("lt_best", 7, 1)], "exit 2"))


@pytest.mark.parametrize("ms", [2.5, 1.99])
def test_a_loss_or_a_gain_within_the_noise_is_lost_and_keeps_its_solution(measure, ms):
    [result] = measure([*START, timed("lt_best", 7, ms)], table(7))
    assert result.verdict == "lost"
    assert result.solution == 7


@pytest.mark.parametrize(
    ("lines", "winner"),
    [
        ([timed("lt", 1176, 1.01), timed("lt", 8, 1.005)], 1176),
        ([timed("lt", 1176, 1.03)], 7),
        ([timed("lt", 1176, 1.01), f"lt_reject {SHAPE} reason=accuracy_gate"], 7),
        ([timed("lt", 1176, 1.01), timed("lt", 8, 3), f"lt_reject {SHAPE} solution_id=1176"], 7),
    ],
)
def test_an_id_with_a_fast_path_stays_unless_another_wins_by_more(measure, lines, winner):
    [result] = measure([*START, *lines, timed("lt", 7, 1), timed("lt_best", 7, 1)], table(7))
    assert result.verdict == "won"
    assert result.solution == winner
    assert result.kernel == f"Cijk_K{winner}"


def test_the_lines_of_rocblas(measure):
    won, lost, empty = (Case("f16o", 8, 8, 8, t) for t in (1, 2, 3))
    lines = [
        "meta device_arch=gfx1030 rocblas_version=5.2.0.",
        "case T=1 N=8 K=8 ldy=8 default_ms=2",
        "  solution=-12 ms=1 gain=2 ok",
        "best T=1 N=8 K=8 ldy=8 solution=-12 ms=1 default_ms=2 gain=2",
        "case T=2 N=8 K=8 ldy=8 default_ms=3",
        "keep_default T=2 N=8 K=8 ldy=8 (9 solutions; best 2.9 ms vs default 3)",
        "no_solutions T=3 N=8 K=8 ldy=8",
    ]
    write = f"printf 'STRATA_ROCBLAS_TUNING_V1 gfx1030 5.2.0.\\n{won} -12\\n{lost} default\\n' > \"$2\""
    job = JOB._replace(library=ROCBLAS, arch="gfx1030", version="5.2.0.", cases=(won, lost, empty))
    assert [astuple(result)[:5] for result in measure(lines, write, job)] == [
        (won, "won", -12, 2, 1),
        (lost, "lost", None, 3, 2.9),
        (empty, "none", None, None, None),
    ]


@pytest.mark.parametrize("starter", ["", "setsid"])
def test_a_tuner_has_ended_even_if_its_child_lives_on(measure, tmp_path, starter):
    left = tmp_path / "pid"
    leave = f"{starter} sh -c 'trap \"\" HUP; echo $$ > {left}; exec sleep 100' &"
    start = time.monotonic()
    try:
        [result] = measure(START, f"{table(7)}\n{leave}\nuntil [ -s {left} ]; do sleep 0.01; done")
    finally:
        if starter:  # in a session of its own, it is out of the tool's reach
            os.kill(int(left.read_text()), signal.SIGKILL)
    assert result.solution == 7
    assert time.monotonic() - start < 50


@pytest.mark.parametrize("command", ['mkfifo "$2"', 'mkdir "$2"', "true"])
def test_only_a_file_is_a_table(measure, command):
    with pytest.raises(WrongTarget, match="without writing a table"):
        list(measure(START, command))


def test_the_cause_of_an_abort_and_its_signal_are_kept(measure):
    cause = "rocBLAS error: Cannot read TensileLibrary.dat for GPU arch : gfx1151"
    listing = [f"TensileLibrary_lazy_gfx{number}.dat" for number in range(900, 950)]
    with pytest.raises(SetupError) as raised:
        list(measure([*START, cause, *listing], "ulimit -c 0; kill -s ABRT $$"))
    assert cause in str(raised.value)
    assert "signal 6" in str(raised.value)
    assert "gfx920" not in str(raised.value)
