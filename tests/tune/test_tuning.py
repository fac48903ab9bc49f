"""`tune-missing` over a stand-in for the engine's tuners."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from strata_setup.catalog.table import parse
from strata_setup.tuner import engine_tuner
from tests.support.hosts import CHECKOUT, LT, STATE
from tests.support.signals import starting_with

UNCOVERED = b"prefill gemm: Lt fallback; no calibration for dtype=bf16 T=4162 N=256 K=2560 ldy=256\n"


def kept(host):
    """The tuned tables, the newest last."""
    return sorted((host / STATE).glob("tables/*/*.txt"), key=lambda path: path.read_text().splitlines()[0])


def newest(host):
    return "/" + str(kept(host)[-1].relative_to(host.root))


def rows(host, which=-1):
    return parse(kept(host)[which].read_bytes()).rows


def tune(host, *flags, **knobs):
    return host.run("tune-missing", *flags, env=host.knobs(**knobs), stdin=UNCOVERED)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True


def test_it_runs_on_the_right_card_and_libraries_heaviest_first(untuned):
    result = untuned.text(
        "tune-missing", "--verbose", env=untuned.knobs() | {"LD_LIBRARY_PATH": ":.:relative"}
    )
    (call,) = untuned.calls()
    assert call["HIP_VISIBLE_DEVICES"] == "1"
    assert call["LD_LIBRARY_PATH"] == str(untuned / "opt/rocm/lib")
    assert call["cases"][0] == "f16,8192,12288,2560,12288"
    assert len(set(call["cases"])) == 56
    assert {"bf16,512,10240,2560,10240", "f16,16,1280,2560,1280"} <= set(call["cases"])
    assert result.code == 0
    assert len(rows(untuned)) == 56
    assert "17 of 17 shapes got faster, by 2.00x." in result.out
    assert any(line.split()[:5] == ["bf16", "48", "2560", "96", "2.00x"] for line in result.out.splitlines())
    record = untuned.json(Path(newest(untuned)).with_name("record.json"))
    assert record["version"] == 1
    assert record["measurements"][0]["kernel"] == "Cijk_test"
    assert record["measurements"][0]["default_ms"] == 2
    assert "env" not in untuned.json()


def test_configure_tunes_only_when_told(untuned):
    assert untuned.write(env=untuned.knobs()).states == ["missing"]
    assert untuned.write("--tune", env=untuned.knobs())["env"] == {LT: newest(untuned)}
    assert "nothing-to-tune" in tune(untuned).codes
    assert len(untuned.calls()) == 1


def test_losers_and_cases_without_a_solution_get_no_row(untuned):
    result = tune(untuned, slow=[48], empty=[4])
    assert {row.case.n for row in rows(untuned)}.isdisjoint({4, 48})
    assert len(rows(untuned)) == 50
    assert "bf16 4 10240 4" in result.said("case-note")


def test_nothing_to_gain_is_remembered_for_this_build_only(untuned):
    result = tune(untuned, slow="all")
    assert result.code == 0
    assert result.states == ["not-needed"]
    assert rows(untuned) == ()
    untuned.put("opt/rocm/lib/libhipblaslt.so.1", "another build")
    assert untuned.run("detect").states == ["missing"]


def replaying(host, printed, table):
    """The flags for a tuner that prints these lines and writes this table."""
    host.put("printed", "\n".join(printed))
    host.put("table", "\n".join(table))
    return "--tuner", host.script("replay", f'cat "{host / "printed"}"; cp "{host / "table"}" "$2"')


def test_rocblas_defaults(host, as_live):
    host.cards("6900xt").rocm(rocblas="5.1.0.")
    printed = [
        "meta device_arch=gfx1030 rocblas_version=5.1.0.",
        "best T=512 N=640 K=2560 ldy=640 solution=-77 ms=1 default_ms=2",
    ]
    winner = ["f16o 640 2560 640 256 default", "f16o 640 2560 640 512 -77"]
    table = ["STRATA_ROCBLAS_TUNING_V1 gfx1030 5.1.0.", *winner, "f16o 128 2560 128 256 default"]
    result = tune(host, *replaying(host, printed, table), "--tokens", "256,512")
    assert (host / result["tuning"][0]["table"]).read_text().splitlines()[2:] == winner


@pytest.mark.parametrize(
    ("knobs", "cause"),
    [
        ({"empty": "all"}, "no valid solution"),
        ({"arch": "gfx1036"}, "ran on a gfx1036"),
        ({"version": "100100"}, "loaded hipblaslt 100100"),
        ({"file_version": "100100"}, "loaded hipblaslt 100100"),
        ({"mute": True, "arch": "gfx1036"}, "ran on a gfx1036"),
        ({"file_version": "1 2"}, "would refuse"),
        ({"flood": True}, "floods"),
        ({"stall_after": 0}, "within"),
    ],
)
def test_a_bad_run_stores_nothing(untuned, monkeypatch, knobs, cause):
    monkeypatch.setattr(engine_tuner, "CASE_TIME_LIMIT", 2 if "stall_after" in knobs else 60)
    result = tune(untuned, "--write-env", **knobs)
    assert result.code == 1
    assert cause in result.said("failed")
    assert not [path for path in (untuned / STATE).rglob("*") if path.is_file()]
    assert is_gone(untuned.calls()[0]["pid"])


def test_a_tuner_that_prints_nothing_is_taken_by_its_table(untuned):
    assert tune(untuned, mute=True).code == 0
    assert len(rows(untuned)) == 56


def test_a_crash_keeps_finished_cases(untuned):
    crashed = tune(untuned, die_after=20)
    assert crashed.code == 1
    assert "out of memory" in crashed.said("failed")
    assert not kept(untuned)
    assert tune(untuned).code == 0
    assert len(rows(untuned)) == 56
    first, second = untuned.calls()
    assert second["cases"] == first["cases"][20:]


def test_finished_cases_stay_out_of_a_run_that_is_for_others(untuned):
    tune(untuned, die_after=20)
    assert (
        len(tune(untuned, "--case", "f16,64,640,2560,640")["tuning"][0]["cases"]) == len(rows(untuned)) == 1
    )


def test_cases_of_another_build_are_not_resumed(untuned):
    tune(untuned, die_after=20)
    untuned.put("opt/rocm/lib/libhipblaslt.so.1", "another build")
    tune(untuned)
    assert len(untuned.calls()[1]["cases"]) == 56


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_table_and_no_child_and_one_run_holds_the_lock(untuned, how, code):
    checkpoint = untuned / f"{STATE}/tuning/gfx1100-hipblaslt-100301.json"
    process = subprocess.Popen(
        untuned.argv("tune-missing"),
        env={**os.environ, **untuned.knobs(stall_after=5)},
        stdout=subprocess.DEVNULL,
        preexec_fn=starting_with(signal.SIGINT),
    )
    wait_for(lambda: checkpoint.exists() and checkpoint.read_text().count("Cijk_test") == 5)
    assert "another strata-setup" in tune(untuned).said("failed")
    process.send_signal(how)
    assert process.wait() == code
    wait_for(lambda: is_gone(untuned.calls()[0]["pid"]))
    assert not kept(untuned)
    assert tune(untuned).code == 0
    assert len(untuned.calls()[1]["cases"]) == 51


@pytest.mark.parametrize("step", range(5))
def test_a_kill_while_the_result_is_stored_is_made_good(untuned, monkeypatch, step):
    real, calls = os.replace, iter(range(99))

    def dying(*arguments):
        if next(calls) >= step:  # and so no rollback either
            raise SystemExit
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "replace", dying)
        tune(untuned, "--case", "f16,8,640,2560,640", "--case", "f16,16,640,2560,640")
    assert tune(untuned, "--case", "f16,8,640,2560,640", "--case", "f16,16,640,2560,640").code == 0
    assert len(rows(untuned)) == 2


def test_the_card_and_the_kernels_are_checked_first(untuned):
    untuned.put("sys/class/drm/renderD129/device/mem_info_vram_used", str((24 << 30) - (300 << 20)))
    assert "stop the Strata server" in tune(untuned).said("failed")
    untuned.put("opt/rocm/lib/hipblaslt/library/TensileLibrary_lazy_gfx1101.dat")
    assert "no kernels for gfx1100" in tune(untuned).said("failed")
    assert "no-kernels" in untuned.run("detect").codes
    assert not (untuned / "calls").exists()


def test_without_a_card_only_a_dry_run_works(host):
    host.cards("7900xtx").rocm(hipblaslt="1.3.1")
    assert host.run("tune-missing").code == host.write("--tune").code == 2
    (task,) = host.run("tune-missing", "--dry-run")["tuning"]
    assert task["tuner"] == "builtin"
    assert len(task["cases"]) == 56
    assert "not yet been run on an AMD card" in host.text("tune-missing", "--dry-run").out.splitlines()[0]


def test_the_tuner_is_found_on_path_or_compiled(untuned):
    built = (untuned / f"{CHECKOUT}/build-hip/tune_hipblaslt").rename(untuned / "tune_hipblaslt")

    def tuner(path):
        return untuned.run("tune-missing", "--dry-run", env={"PATH": path})["tuning"][0]["tuner"]

    assert tuner(str(untuned.root)) == "/tune_hipblaslt"
    os.chdir(untuned.root)
    assert tuner(":.") == "builtin"
    untuned.put(f"{CHECKOUT}/tools/hip/tune_hipblaslt.cpp")
    untuned.script(
        "opt/rocm/llvm/bin/clang++",
        f'echo "$@" >{untuned.root}/argv; while [ "$1" != -o ]; do shift; done; cp {built} "$2"',
    )
    assert tune(untuned).code == 0
    assert {"--offload-arch=gfx1100", "-std=c++20", "-lhipblaslt"} <= set(
        (untuned / "argv").read_text().split()
    )


def test_force_replaces_the_table_that_the_config_names(untuned):
    untuned.checkout(env={LT: untuned.table("/mine", version="100301")})
    untuned.put("opt/rocm/lib/libhipblaslt.so.1", "one build")
    assert tune(untuned, "--force", "--write-env")["env"] == untuned.json()["env"] == {LT: newest(untuned)}
    assert "library-build-changed" not in untuned.run("check").codes
    untuned.put("opt/rocm/lib/libhipblaslt.so.1", "two build")
    assert "--force" in untuned.run("check").said("library-build-changed")


def test_from_log_adds_just_what_was_uncovered_and_only_once(untuned):
    untuned.checkout(env={LT: untuned.table("/mine", version="100301")})
    tune(untuned, "--from-log", "-", "--write-env")
    assert [(row.case.n, row.case.t) for row in rows(untuned)] == [
        (256, 1040),
        (256, 4162),
        (256, 8192),
        (640, 4096),
    ]
    assert untuned.json()["env"] == {LT: newest(untuned)}
    assert "nothing-to-tune" in tune(untuned, "--from-log", "-").codes


def test_a_geometry_without_a_solution_is_not_tried_again(untuned):
    untuned.table(STATE, version="100301")
    tune(untuned, "--from-log", "-", empty="all")
    assert "nothing-to-tune" in tune(untuned, "--from-log", "-").codes


@pytest.mark.parametrize(
    "flags",
    [
        ("--case", "f32,1,1,1,1"),
        ("--case", "f16,8,4,4,3"),
        ("--tokens", "0"),
        ("--case", "8,4,4,4"),
        ("--min-gain", "nan"),
        ("--tuner", "absent"),
        ("--verify", "--force"),
    ],
)
def test_bad_options(untuned, flags):
    assert tune(untuned, *flags).code == 2


def test_a_later_write_takes_the_retuned_table(untuned):
    untuned.checkout(env={LT: untuned.table("/mine", version="100301")})
    tune(untuned, "--force", "--tables", untuned / "mine")
    assert untuned.write()["env"] == {LT: newest(untuned)}
    assert untuned.run("check", "--tables", untuned / "mine").code == 0


def test_a_retune_that_gains_nothing_retires_the_table(untuned):
    untuned.table(f"{CHECKOUT}/tools/hip", version="100301")
    tune(untuned, "--force", "--write-env")
    assert tune(untuned, "--force", "--write-env", slow="all").states == ["not-needed"]
    assert untuned.json()["env"] == {}
    assert len(rows(untuned, 0)) == 56
    assert untuned.run("check").code == 0


def test_a_few_cases_settle_no_card_and_a_failing_row_goes(untuned):
    case = ("--case", "f16,4096,640,2560,640")
    assert tune(untuned, *case, slow="all").states == ["missing"]
    tune(untuned)
    tune(untuned, "--force", *case, empty="all")
    assert len(rows(untuned)) == 55


def test_rows_of_another_build_are_not_built_on(untuned):
    tune(untuned)
    untuned.put("opt/rocm/lib/libhipblaslt.so.1", "another build")
    tune(untuned, "--from-log", "-")
    assert len(untuned.calls()[1]["cases"]) == 59


def test_a_losing_token_count_keeps_its_row_beside_a_winning_one(untuned):
    printed = ["meta device_arch=gfx1100 hipblaslt_version=100301"]
    for tokens, solution, ms in (512, 5, 3), (4096, 6, 1):
        shape = f"dtype=f16 T={tokens} N=640 K=2560 ldy=640"
        printed += [f"case {shape} mean_ms=2", f"lt_best {shape} solution_id={solution} mean_ms={ms}"]
    both = ["f16 640 2560 640 512 5", "f16 640 2560 640 4096 6"]
    result = tune(untuned, *replaying(untuned, printed, ["STRATA_HIPBLASLT_TUNING_V1 gfx1100 100301", *both]))
    assert (untuned / result["tuning"][0]["table"]).read_text().splitlines()[2:] == both


def test_under_a_mask_the_tuner_gets_the_number_that_picks_the_card(untuned):
    untuned.run("tune-missing", env=untuned.knobs() | {"HIP_VISIBLE_DEVICES": "1"})
    assert untuned.calls()[0]["HIP_VISIBLE_DEVICES"] == "1"


def test_a_table_added_after_nothing_to_gain_is_used(untuned):
    assert tune(untuned, slow="all").states == ["not-needed"]
    untuned.run("tables add", untuned / untuned.table("/mine", version="100301"))
    assert untuned.run("detect").states == ["matched"]
