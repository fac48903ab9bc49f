"""The last start, held against the plan for each card, and the evidence that it gives."""

import gzip
import lzma
import os
import time

import pytest

from tests.planner.support import (
    CURRENT_ENGINE,
    LIB,
    ODD_ENGINE,
    ROCBLAS,
    START,
    column,
    enabled,
    gemm,
    loads_all,
    shown,
    with_log,
    words,
)
from tests.support.hosts import CHECKOUT, CONFIG, FP16, LT, OLD_ENGINE, STATE, table_text
from tests.support.shared import CORPUS, needs_corpus

VERSION = "100301"
LOG = f"{CHECKOUT}/engine.log"
CANNOT_READ = (
    "rocBLAS error: Cannot read /opt/rocm/lib/rocblas/library/TensileLibrary.dat: "
    "No such file or directory for GPU arch : gfx1031\n"
)
GPU = "strata generate: GPU 0: A card (gfx1100)\n"
GAP = "Lt fallback; no calibration for dtype=bf16 T=4162 N=256 K=2560 ldy=256"
UNAVAILABLE = "Lt fallback; solution 7 unavailable for T=512 N=640 K=2560 ldy=640"


def loaded(rows, arch="gfx1100"):
    return enabled(rows, arch, VERSION)


@pytest.fixture
def tuned(xtx):
    """With a table of one row, for a version that no other is for, and a log to come."""
    xtx.rocm(hipblaslt="1.3.1").table(STATE, version=VERSION)
    xtx.checkout(CURRENT_ENGINE, log="engine.log").write()
    return xtx


def evidence(host):
    return column(host.run("check"), "evidence")


def test_a_log_that_agrees_is_evidence(tuned):
    assert evidence(tuned) == ["predicted"]
    tuned.put(LOG, START + loaded(1))
    assert evidence(tuned) == ["loaded"]
    assert column(tuned.run("detect"), "evidence") == ["loaded"]
    assert shown(tuned.text("check")) == []


def test_it_lapses_with_a_write_and_returns_with_the_next_start(tuned):
    tuned.put(LOG, START + loaded(1))
    tuned.write(
        "--tables",
        tuned.put("new/gfx1100-hipblaslt-100301.txt", table_text(version=VERSION, solution=8)).parent,
    )
    tuned.put(LOG, START + loaded(1) + "strata serve: the old engine runs on\n")
    assert evidence(tuned) == ["predicted"]
    assert "log-outdated" in tuned.run("check").codes
    tuned.put(LOG, (START + loaded(1)) * 2)
    assert evidence(tuned) == ["loaded"]


def test_even_in_a_log_without_dates_that_is_written_anew(tuned):
    tuned.put(LOG, loaded(1))
    fuller = table_text(version=VERSION) + "f16 640 2560 640 512 7\n"
    tuned.write("--tables", tuned.put("new/gfx1100-hipblaslt-100301.txt", fuller).parent)
    tuned.put(LOG, loaded(2))
    assert evidence(tuned) == ["loaded"]


@pytest.mark.parametrize(
    "file",
    [
        CONFIG,
        f"{STATE}/gfx1100-hipblaslt-100301.txt",
        f"{CHECKOUT}/engine/strata",
        "/opt/rocm/lib/libhipblaslt.so.1",
    ],
)
def test_it_lapses_when_a_file_has_changed_since(tuned, file):
    tuned.put(LOG, START + loaded(1))
    os.utime(tuned / file, (time.time() + 60,) * 2)
    assert evidence(tuned) == ["predicted"]


def test_a_log_is_no_evidence_for_a_table_that_is_not_active(tuned):
    tuned.put(LOG, START + loaded(1))
    assert column(tuned.run("check", env={FP16: "1"}), "evidence") == [None]


def test_a_log_settles_what_an_unknown_engine_does(tuned):
    tuned.put(f"{CHECKOUT}/engine/strata", ODD_ENGINE)
    result = with_log(tuned, loaded(1))
    assert column(result, "uncertain") == [None]
    assert "engine-unknown" not in result.codes


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        (enabled(1, version="100401"), "another library"),
        (loaded(1, "gfx1201"), "another card"),
        (loaded(26), "as in a unit"),
        (loaded(1) + loaded(26), "as in a unit"),
    ],
)
def test_another_table_than_the_plans(tuned, log, cure):
    result = with_log(tuned, log)
    assert result.code == 4
    assert column(result, "active") == [False]
    assert cure in result.said("log-differs")
    assert all(column(result, "uncertain"))
    text = tuned.text("check", "--log", "-", stdin=log.encode())
    assert words(text) == ["untuned"]
    assert len(shown(text)) == 1


def test_a_table_that_is_set_elsewhere_would_be_overridden(xtx):
    result = with_log(xtx.checkout(CURRENT_ENGINE, lib_dirs=LIB), enabled(40))
    assert "A write would override" in result.said("log-differs")


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        (CANNOT_READ, "HSA_OVERRIDE_GFX_VERSION=10.3.0"),
        ('rocblaslt error: Cannot read "/x/TensileLibrary_lazy_gfx1201.dat": No such file\n', "has kernels"),
        ("rocBLAS error: Could not initialize Tensile host: No devices found\n", "strata-setup detect"),
        (
            "strata: error while loading shared libraries: libhipblas.so.3: cannot open\n",
            "strata-setup detect",
        ),
    ],
)
def test_the_libraries_own_errors(tuned, line, cure):
    result = with_log(tuned, START + loaded(1) + "\n" + line * 3)
    said = result.said("log-library-error")
    assert result.code == 4
    assert column(result, "active") == [False]
    assert said.count(line.strip()[-20:]) == 1
    assert cure in said


@pytest.mark.parametrize(
    "more",
    [
        gemm("hipBLASLt handle creation failed; using hipBLASEx"),  # on the second of two like cards
        gemm("hipBLASLt summary launches=0 fallbacks=150"),
        gemm("refusing a fallback after hipBLASLt failed with nonzero beta"),
        gemm(UNAVAILABLE),
        gemm(UNAVAILABLE, "hipBLASLt summary launches=20 fallbacks=21"),
        gemm(GAP, *[UNAVAILABLE] * 3, "hipBLASLt summary launches=2 fallbacks=50"),
        "strata prefill: HIP device 0 gfx1100 - the products run FP16 in and out\n",
    ],
)
def test_a_table_that_loads_but_does_not_run_is_no_evidence(tuned, more):
    result = with_log(tuned, loaded(1) + more)
    assert result.code == 4
    assert column(result, "active") == [False]


@pytest.mark.parametrize(
    "more",
    [
        gemm(UNAVAILABLE, "hipBLASLt summary launches=20 fallbacks=20"),
        gemm(GAP, UNAVAILABLE, "hipBLASLt summary launches=20 fallbacks=500"),
        gemm("hipBLASLt launch failed with status 6"),
    ],
)
def test_a_table_still_runs_where_a_few_of_its_kernels_are_refused(tuned, more):
    result = with_log(tuned, loaded(1) + more)
    assert result.code == 0
    assert column(result, "evidence") == ["loaded"]
    assert "log-kernels-fail" not in result.codes


@pytest.mark.parametrize("said", ["none for gfx1100 with hipBLASLt 100301", "off (by you)"])
def test_the_servers_word_counts_where_it_gives_no_table(tuned, said):
    assert with_log(tuned, f"[strata] hipBLASLt tuning table: {said}\n").code == 4


def test_the_lines_on_shapes_are_enough_to_tune_from(tuned):
    for name in (tuned.put("shapes.log", gemm(GAP)), "-"):
        result = tuned.run("tune-missing", "--dry-run", "--from-log", name, stdin=gemm(GAP).encode())
        assert {case["n"] for case in result["tuning"][0]["cases"]} == {256}


def test_a_left_over_table_of_the_other_library_is_harmless(tuned):
    result = with_log(tuned, loaded(1) + gemm(CROSS_REFUSALS[0], *BOTH_SUM_UP[:2]))
    assert result.code == 0
    assert result.codes == set()
    assert column(result, "evidence") == ["loaded"]


def test_an_error_alone_is_a_start(host):
    assert with_log(host, CANNOT_READ).codes == {"log-library-error"}


CROSS_REFUSALS = [
    "rocBLAS tuning architecture mismatch: file=gfx1030 runtime=gfx1100 (t); rocBLAS's default kernels run",
    f"cannot open rocBLAS tuning file (/t/gfx1100-rocblas-{ROCBLAS}.txt); rocBLAS's default kernels run",
    "tuning architecture mismatch: file=gfx1100 runtime=gfx1030; using hipBLASEx",
    "hipBLASLt handle creation failed; using hipBLASEx",
]
BOTH_SUM_UP = [
    "hipBLASLt summary launches=900 fallbacks=0",
    "rocBLAS tuning summary tuned_launches=0 fallbacks=0",
    "rocBLAS tuning summary tuned_launches=900 fallbacks=0",
]


def test_each_kind_of_card_refuses_the_others_table_and_is_healthy(host):
    written = (
        host.cards("7900xtx", "6900xt").rocm(rocblas=ROCBLAS).checkout(CURRENT_ENGINE, gpu=[0, 1]).write()
    )
    log = START + gemm(*CROSS_REFUSALS) + loads_all(written) + gemm(*BOTH_SUM_UP)
    result = with_log(host, log)
    assert result.code == 0
    assert result.codes == set()
    assert column(result, "evidence") == ["loaded", "loaded"]


def test_that_holds_for_the_log_alone_but_not_if_one_loads_none(host):
    log = gemm(*CROSS_REFUSALS[::2]) + enabled(26)
    assert with_log(host, log + enabled(9, "gfx1030", ROCBLAS)).code == 0
    result = with_log(host, log)
    assert result.code == 4
    assert "gfx1030" in result.said("log-untuned")


@pytest.mark.parametrize(
    "log",
    [
        loaded(1) + "strata prefill: HIP device 0 gfx1100 - the products run FP16 in and out\n",
        enabled(1, "gfx1030", ROCBLAS) + f"strata prefill: HIP device 0 gfx1030 - tip: {FP16}=1 is faster\n",
    ],
)
def test_a_table_that_loads_off_its_route(host, log):
    assert "log-bypassed" in with_log(host, log).codes
    text = host.text("check", "--log", "-", stdin=log.encode())
    assert text.code == 4
    assert len(shown(text)) == 1


def test_a_shape_that_tuning_dropped_is_no_gap(untuned):
    knobs = untuned.knobs(slow=[128], empty=[4])
    log = loads_all(untuned.checkout(CURRENT_ENGINE).run("tune-missing", "--write-env", env=knobs))
    gap = "Lt fallback; no calibration for dtype=bf16 T=4162 N={0} K={1} ldy={0}"
    log += gemm(gap.format(128, 2560), gap.format(4, 10240), "hipBLASLt summary launches=9 fallbacks=9")
    assert shown(untuned.text("check", "--log", untuned.put("log", log))) == []
    result = untuned.run("check", "--log", untuned.put("log", log + gemm(gap.format(256, 2560))))
    assert "1 matrix shape that the engine met: bf16 256 2560 256." in result.said("log-uncovered")
    untuned.run("tune-missing", "--write-env", "--from-log", untuned / "log", env=knobs)
    assert "log-uncovered" not in untuned.run("check", "--log", untuned / "log").codes


@pytest.mark.parametrize(
    ("log", "why"),
    [
        (b"", "it is empty"),
        (b"\xef\xbb\xbf\r\n", "it is empty"),
        (b"-- No entries --\n", "no entries"),
        (gzip.compress(loaded(1).encode()), "compressed"),
        (lzma.compress(loaded(1).encode() * 9), "compressed"),
        (loaded(1).encode("utf-16-le"), "UTF-16"),
        (loaded(1).encode("utf-16-be"), "UTF-16"),
        (b"Dec 25 10:00:00 box python[7]: prefill gemm: hipBLASLt tuning enabled (1 ro>\n", "cut short"),
        (b"Dec 25 10:00:00 box python[7]: prefill ge>\n", "cut short"),
        (b"[strata] 2026-01-01 10:00:00 engine started: /home>\nbox python[7]: prefill g>\n", "cut short"),
        (GPU.encode() + b"prefill gemm: hipBLASLt tuning ena\n", "cut short"),
        (GPU.encode() + b"prefill gemm: hipBLASLt t...version 100202)\n", "cut short"),
        (b"strata serve: prompt 75 tokens = 0 reused + 75 read in 711 ms\n", "begins after the start"),
        (b"prefill gemm: hipBLASLt summary launches=900 fallbacks=0\n", "begins after the start"),
        (gemm(GAP).encode(), "begins after the start"),
        (b"[strata] hipBLASLt tuning table: gfx1100.txt (faster prompts; more)\n", "only predicts"),
        (b"Started Strata.\n", "none of the engine's lines"),
    ],
    ids=range(17),
)
def test_a_log_that_shows_no_start(tuned, log, why):
    result = with_log(tuned, log)
    assert result.code == 2
    assert "no start" in result.out
    assert why in result.said("bad-input")
    tuned.put(LOG, log)
    own = tuned.run("check")
    assert own.code == 0
    assert why in own.said("log-no-start")
    assert column(own, "evidence") == ["predicted"]


def test_a_log_confirms_a_list(host):
    written = (
        host.cards("7900xtx", "r9700").rocm().checkout(OLD_ENGINE, gpu=[0, 1]).write("--table-mode", "list")
    )
    assert "table-list" in written.codes
    assert all(column(written, "uncertain"))
    result = with_log(host, loads_all(written))
    assert result.code == 0
    assert "table-list" not in result.codes
    assert column(result, "evidence") == ["loaded"] * 2


def test_the_fix_for_an_untuned_start_changes_something(xtx):
    def fix():
        return with_log(xtx, START + GPU).said("log-untuned")

    xtx.checkout(CURRENT_ENGINE)
    assert "configure --write-env" in fix()
    xtx.write()
    assert "restart Strata" in fix()
    assert "--write-env" not in fix()
    xtx.rocm(hipblaslt="1.3.1").write()
    assert "tune-missing" in fix()


def test_a_refusal_that_the_settings_explain_is_not_told_twice(xtx):
    xtx.checkout(
        CURRENT_ENGINE, lib_dirs=LIB, env={LT: xtx.table("/mine", version="100401")}, log="engine.log"
    )
    xtx.put(LOG, gemm("hipBLASLt version mismatch: file=100401 runtime=100202; using hipBLASEx"))
    assert {"log-refused", "table-stale"} <= xtx.run("check").codes
    assert "refused" not in xtx.text("check").out


def test_ids_that_the_library_lacks_are_told_without_a_summary(tuned):
    log = loaded(1) + gemm(UNAVAILABLE) * 9
    (finding,) = shown(tuned.text("check", "--log", "-", stdin=log.encode()))
    assert "(9x)" in finding


@needs_corpus
def test_a_real_healthy_log_has_nothing_to_say(host):
    result = host.text("check", "--log", CORPUS / "server/engine-gfx1151-engine-0.1.60.log")
    assert result.code == 0
    assert shown(result) == []
