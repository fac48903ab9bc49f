import io
import tracemalloc

import pytest

from strata_setup.engine.log_reader import last_start
from tests.support.hosts import CHECKOUT, LT, NEW_ENGINE

START = "[strata] 2026-01-01 10:00:00 engine started: strata\n"
ENABLED = "prefill gemm: hipBLASLt tuning enabled (26 rows, gfx1100, version 100202)\n"
REFUSED = "prefill gemm: tuning architecture mismatch: file=gfx1100 runtime=gfx1201; using hipBLASEx\n"
GPU = "strata generate: GPU 0: A card (gfx1100)\n"


def summary(launches, fallbacks):
    return f"prefill gemm: hipBLASLt summary launches={launches} fallbacks={fallbacks}\n"


def test_a_good_config_passes_with_a_verdict_for_each_card(host):
    host.cards("7900xtx", "7900xtx").rocm().checkout(NEW_ENGINE).write()
    result = host.text("check")
    assert result.code == 0
    assert [line.split()[:3] for line in result.out.splitlines() if "uses" in line] == [
        ["tuned", "GPU", "0"],
        ["tuned", "GPU", "1"],
    ]


def test_stratas_setup_dropped_our_keys(xtx):
    xtx.checkout().write()
    result = xtx.checkout(lib_dirs=["/opt/rocm/lib"]).run("check")
    assert result.code == 5
    assert LT in result.said("keys-dropped")


@pytest.mark.parametrize("value", ["/gone.txt", "on", "0", "/opt"])
def test_a_dead_path(xtx, value):
    result = xtx.checkout(env={LT: value}).run("check")
    assert result.code == 5
    assert value in result.said("table-path-dead")


def test_the_config_overrides_the_shell(xtx):
    xtx.checkout().write()
    result = xtx.run("check", env={LT: "/mine.txt"})
    assert result.code == 0
    assert "/mine.txt" in result.said("shell-overridden")


def test_an_env_file_is_checked_in_the_format_it_was_written_in(xtx):
    xtx.write("--format", "dotenv")
    assert xtx.run("check").code == 0
    assert xtx.rocm(hipblaslt="1.4.1").run("check").code == 5


@pytest.mark.parametrize(
    ("log", "code", "finding"),
    [
        (START + REFUSED + START + ENABLED, 0, "log-no-summary"),
        (START + ENABLED + START + GPU, 4, "log-untuned"),
        (GPU + ENABLED + GPU, 4, "log-untuned"),
        (REFUSED + ENABLED, 4, "log-refused"),
        (ENABLED + summary(0, 0), 4, "log-no-launches"),
        (ENABLED + summary(100, 1), 0, "log-fallbacks"),
        (ENABLED + "prefill gemm: hipBLASLt launch failed with status 6\n" * 4160, 0, "log-kernel-refused"),
        (START, 4, "log-untuned"),
        (ENABLED.replace("26", "0") + summary(1, 0), 4, "log-untuned"),
        (ENABLED * 2 + summary(4000, 0) + summary(0, 150), 4, "log-no-launches"),
        (ENABLED + "prefill gemm: refusing a fallback after hipBLASLt failed\n", 4, "log-engine-stopped"),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n")])
def test_the_last_start_is_judged_with_no_gpu_and_no_config(host, log, code, finding, saved):
    result = host.run("check", "--log", "-", stdin=saved(log).encode())
    assert result.code == code
    assert finding in result.codes
    assert len(result["findings"]) <= 2
    assert "The last start" in host.text("check", "--log", "-", stdin=log.encode()).out


def test_summaries_add_up_over_cards(host):
    log = host.run("check", "--log", host.put("log", ENABLED * 2 + summary(5, 1) + summary(7, 2)))["log"]
    assert len(log["enabled"]) == 2
    assert log["launches"] == 12
    assert log["fallbacks"] == 3


def test_a_refused_list_points_to_table_mode(host):
    host.cards("7900xtx", "r9700").rocm().checkout().write("--table-mode", "list")
    result = host.run(
        "check", "--log", "-", stdin=b"prefill gemm: cannot open tuning file; using hipBLASEx\n"
    )
    assert result.code == 4
    assert "--table-mode" in result.said("log-refused")


def test_the_configs_own_log_is_read_but_cannot_block_a_start(xtx):
    xtx.checkout(log="engine.log").write()
    assert "log" not in xtx.run("check")
    log = xtx.put(f"{CHECKOUT}/engine.log", START)
    result = xtx.run("check")
    assert result.code == 0
    assert "log-untuned" in result.codes
    assert xtx.run("check", "--log", log).code == 4


def test_a_log_that_cannot_be_read(host):
    assert host.run("check", "--log", host / "absent").code == 2
    assert "UTF-16" in host.run("check", "--log", "-", stdin=ENABLED.encode("utf-16")).said("bad-input")


def test_a_long_log_and_an_endless_line_take_little_memory():
    shapes = (
        f"prefill gemm: Lt fallback; no calibration for dtype=f16 T={t} N=4 K=8 ldy=4\n"
        for t in range(1, 3000)
    )
    stream = io.BytesIO(b"x" * (40 << 20) + ("\n" + ENABLED + "".join(shapes)).encode())
    tracemalloc.start()
    start = last_start(stream, "log")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20
    assert [(min(counts), max(counts)) for counts in start.uncovered.values()] == [(1, 2999)]


def test_one_silent_card_fails_the_log(host):
    host.cards("7900xtx", "r9700").rocm().checkout(gpu=[0, 1]).write()
    result = host.run("check", "--log", "-", stdin=ENABLED.encode())
    assert result.code == 4
    assert "gfx1201" in result.said("log-untuned")


def test_a_default_row_is_no_gap(host):
    host.cards("6900xt").rocm(rocblas="5.6.0.8d1ae90e").checkout().write()
    log = "prefill gemm: rocBLAS tuning enabled (9 rows, 7 with a solution, "
    log += "gfx1030, rocBLAS 5.6.0.8d1ae90e)\n"
    log += "prefill gemm: rocBLAS default kernel; no row for T=4096 N=640 K=2560 ldy=640\n"
    assert "log-uncovered" not in host.run("check", "--log", "-", stdin=log.encode()).codes


def test_no_fix_names_a_write_that_would_not_cure(xtx):
    xtx.checkout().write()
    off = xtx.checkout(lib_dirs=["/opt/rocm/lib"], hipblaslt_table=False).run(
        "check", "--log", "-", stdin=START.encode()
    )
    assert off.code == 0
    assert off.codes == {"table-off"}
    stale = xtx.rocm(hipblaslt="1.3.1").checkout().run("check", env={LT: xtx.table("/mine")})
    assert f"unset {LT}" in stale.said("table-stale")
    assert "on the machine with the card" in stale.said("table-missing")


@pytest.mark.parametrize("command", ["detect", "configure", "check", "tune-missing --dry-run"])
def test_a_fix_is_completed_once(xtx, command):
    findings = xtx.rocm(hipblaslt="1.3.1").run(command)["findings"]
    assert [finding["fix"] for finding in findings if finding["code"] == "table-missing"] == [
        "on the machine with the card, and without --root or --arch, "
        "run `strata-setup tune-missing --write-env`"
    ]


@pytest.mark.parametrize("shift", [-40, 5, 400])
def test_earlier_starts_of_a_long_log_are_not_read(shift):
    class Counted(io.BytesIO):
        taken = 0

        def read(self, size):
            self.taken += len(data := super().read(size))
            return data

    earlier = (START + REFUSED).ljust((20 << 20) - START.index("engine") - shift - 1) + "\n"
    stream = Counted((earlier + START + ENABLED).encode())
    start = last_start(stream, "log")
    assert len(start.enabled) == 1
    assert start.refused == []
    assert stream.taken < 4 << 20


@pytest.mark.parametrize(("fallbacks", "level"), [(5, "note"), (6, "warning")])
def test_more_than_one_fallback_in_twenty_launches_is_a_warning(host, fallbacks, level):
    result = host.run("check", "--log", "-", stdin=(ENABLED + summary(100, fallbacks)).encode())
    assert [(finding["code"], finding["level"]) for finding in result["findings"]] == [
        ("log-fallbacks", level)
    ]


def test_a_refusal_is_laid_to_the_library_that_made_it(host):
    log = REFUSED + "prefill gemm: rocBLAS handle creation failed; its default kernels run\n"
    refused = host.run("check", "--log", "-", stdin=log.encode())["log"]["refused"]
    assert [refusal["library"] for refusal in refused] == ["hipblaslt", "rocblas"]
