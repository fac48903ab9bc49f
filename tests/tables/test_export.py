"""`tables export`."""

import hashlib
import json
import os

import pytest
from msgspec.structs import replace

from strata_setup.catalog.table import parse
from strata_setup.options import Options
from strata_setup.planning import plan_for
from strata_setup.state.folder import dumped
from strata_setup.state.results import Benchmark, Benchmarks, Comparison, Speed
from tests.support import builds
from tests.support.hosts import CHECKOUT, CONFIG, LT, NEW_ENGINE, SECRET, STATE, table_text

NAME = "gfx1100-hipblaslt-100301.txt"
LOG = f"{CHECKOUT}/engine.log"


@pytest.fixture
def tuned(untuned):
    untuned.checkout(log=LOG).run("tune-missing", "--write-env", env=untuned.knobs())
    return untuned


def export(host, *arguments, **keywords):
    result = host.run("tables export", host / "out", *arguments, **keywords)
    return result, (host / "out/PR.md").read_text() if result.code == 0 else None


def enabled(host):
    rows = host.run("detect")["tables"][0]["rows"]
    return f"prefill gemm: hipBLASLt tuning enabled ({rows} rows, gfx1100, version 100301)"


def checks(text):
    """The results, in the order: ids, timings, log, prompts, decoding, and Strata's own tests."""
    lines = text.partition("| Check | Result |")[2].partition("\n\n")[0].splitlines()[2:]
    return [line.split("|")[2].strip() for line in lines]


def bench(host, verdict="faster", **keys):
    options = Options(root=host.root, state_dir=host / STATE, engine=host / CHECKOUT)
    plain, table = (
        Speed(median=857.0, samples=[851.2, 857.0, 857.0, 857.0, 860.3]),
        Speed(median=1524.0, samples=[1524.0] * 5),
    )
    result = Benchmark(
        conditions=plan_for(options).targets[0].conditions,
        measured="2026-12-01T10:00:00+00:00",
        prompt=[Comparison(plain=plain, table=table, gain=1.778, verdict=verdict, tokens=4096)],
        decode=Comparison(plain=plain, table=plain, gain=1.0, verdict="same"),
        proof=[enabled(host)],
        archs=["gfx1100"],
    )
    host.put(f"{STATE}/bench.json", dumped(Benchmarks(results={CONFIG: replace(result, **keys)})))


def test_the_table_has_stratas_layout_and_what_was_not_run_is_said(tuned):
    tuned.put("/proc/cpuinfo", "processor\t: 0\nmodel name\t: AMD Ryzen 9 7950X\n")
    tuned.put("/proc/meminfo", "MemTotal:       67108864 kB\n")
    tuned.put("/etc/os-release", 'NAME=Debian\nPRETTY_NAME="Debian GNU/Linux 13 | <b>"\n')
    result, text = export(tuned)
    assert result["written"] == [f"/out/{NAME}", "/out/gfx1100-hipblaslt-100301.kernels.json", "/out/PR.md"]
    assert result.codes == {"export-incomplete"}
    data = (tuned / "out" / NAME).read_bytes()
    assert [line[:1] for line in data.splitlines()[:2]] == [b"#", b"S"]
    assert data.count(b"#") == 1
    assert parse(data) == parse((tuned / tuned.json()["env"][LT]).read_bytes())
    for fact in ("7900 XTX, 24 GiB", "7950X", "64 GiB", "| Debian GNU/Linux 13 b |", "tuner: tune_hipblaslt"):
        assert fact in text
    assert hashlib.sha256(data).hexdigest() in text
    assert "| f16 640 2560 640 4096 | 77 | 2.0000 | 1.0000 | 2.00x |" in text
    assert checks(text) == ["Not run", "Passed", *["Not run"] * 5]


def test_the_logs_proof_counts_only_for_this_very_table(tuned):
    line = enabled(tuned)
    log = tuned.put(LOG, f"{line}\n")
    _, text = export(tuned)
    assert line in text
    assert checks(text)[2] == "Passed"
    os.utime(log, (0, 0))
    assert line not in export(tuned)[1]
    tuned.put(LOG, f"{line}\nprefill gemm: hipBLASLt tuning summary launches=0 fallbacks=9\n")
    assert line not in export(tuned)[1]


def test_benchs_figures_count_only_for_this_very_table(tuned):
    bench(tuned)
    result, text = export(tuned)
    assert "| Prompt of 4096 tokens | 5 | 857.0 (851.2 to 860.3) | 1524.0" in text
    assert enabled(tuned) in text
    assert result.codes == set()
    assert checks(text)[2:5] == ["Passed"] * 3
    bench(tuned, archs=["gfx1201"])
    assert "857" not in export(tuned)[1].partition("## What changed")[0]
    bench(tuned)
    tuned.run("tables add", tuned / tuned.table("/downloads", version="100301"))
    assert checks(export(tuned)[1]) == ["Not run"] * 7


def test_a_table_that_gains_nothing_fails_that_check(tuned):
    bench(tuned, "same")
    result, text = export(tuned)
    assert result.codes == {"export-no-gain"}
    assert checks(text)[3] == "Failed"


def test_nothing_personal_is_exported(tuned):
    mine = tuned.put("/home/alice/t.txt", table_text(version="100301").replace("test", f"alice {SECRET}"))
    tuned.run("tables add", mine)
    tuned.write()
    proof = [f"alicebox alice[7]: {enabled(tuned)} from /home/alice/t.txt"]
    bench(tuned, model="/srv/private/alice-qwen.gguf", proof=proof)
    _, text = export(tuned, env={"USER": "alice"})
    exported = text + (tuned / "out" / NAME).read_text()
    assert "user-qwen.gguf" in text
    assert "tuning enabled (1 rows" in text
    for private in ("alice", "private", SECRET, "/home", str(tuned.root), "0000:0", str(0xABC1)):
        assert private not in exported


def test_only_the_timings_of_the_tables_own_kernels_are_given(tuned):
    [path] = (tuned / STATE).glob("tables/*/record.json")
    record = json.loads(path.read_text())
    record["measurements"][0]["solution"] = 78
    path.write_text(json.dumps(record))
    assert f"for {record['rows'] - 1} of its {record['rows']} rows" in export(tuned)[1]


def test_a_rocblas_table_gives_the_defaults_time_where_it_keeps_the_default(host, as_live):
    host.cards("6900xt").rocm(rocblas="5.1.0.").checkout().tuner(f"{CHECKOUT}/build-hip/tune_rocblas")
    host.run("tune-missing", "--write-env", "--case", "256,640,2560,640", env=host.knobs())
    host.run("tune-missing", "--write-env", "--case", "512,640,2560,640", env=host.knobs(slow="all"))
    result, text = export(host)
    assert result["written"][0] == "/out/gfx1030-rocblas-5.1.0.txt"
    assert "| f16o 640 2560 640 512 | default | 2.0000 |" in text
    assert "hip_prefill_hipblaslt" not in text


def test_a_table_of_another_build_is_not_passed_off_as_tuned_here(host):
    builds.install(host.cards("7900xtx").checkout(), "1.6.0", 100)
    host.run("tables add", host.put("/mine.txt", builds.table(100600, 100)))
    builds.install(host, "1.7.0", 300)
    assert "was not tuned on this build" in export(host)[1]
    assert "not tuned on this one" in (host / "out/gfx1100-hipblaslt-100700.txt").read_text()


def test_each_cards_table_is_exported_and_a_shipped_one_keeps_its_credit(host):
    host.cards("7900xtx", "r9700").rocm().checkout(exe=NEW_ENGINE, gpu=[0, 1])
    result, _ = export(host)
    assert len(result["written"]) == 5
    assert "export-published" in result.codes
    assert "Strata contributors" in (host / result["written"][2]).read_text().splitlines()[0]


def test_an_earlier_export_is_replaced(tuned):
    export(tuned)
    assert export(tuned)[0]["written"] == []
    tuned.run("tables add", tuned / tuned.table("/downloads", version="100301"))
    assert "Wrote" in tuned.text("tables export", tuned / "out").out
    assert len(parse((tuned / "out" / NAME).read_bytes()).rows) == 1


@pytest.mark.parametrize("name", [NAME, "PR.md"])
@pytest.mark.parametrize("was_exported", [True, False])
def test_a_file_of_the_users_is_never_replaced(tuned, name, was_exported):
    if was_exported:
        export(tuned)
    tuned.put(f"/out/{name}", b"# mine\n" + ((tuned / "out" / name).read_bytes() if was_exported else b""))
    before = tuned.snapshot()
    result, _ = export(tuned)
    assert result.code == 2
    assert name in result.said("bad-input")
    assert tuned.snapshot() == before


def test_what_cannot_be_exported(xtx):
    xtx.checkout().config(f"{CHECKOUT}/strata-z.json", exe="engine/strata", env={LT: xtx.table("/own")})
    assert "--config" in export(xtx)[0].said("bad-input")
    assert "not a folder" in xtx.run("tables export", xtx / CONFIG, "--config", xtx / CONFIG).said(
        "bad-input"
    )
    result, _ = export(xtx.rocm(hipblaslt="1.3.1"))
    assert result.code == 4
    assert result.codes == {"nothing-to-export"}
    assert not (xtx / "out").exists()


def test_rows_of_a_shipped_table_keep_their_credit_beside_a_tuned_one(xtx, as_live):
    xtx.checkout().tuner()
    xtx.run("tune-missing", "--write-env", "--case", "f16,64,640,2560,640", env=xtx.knobs(version="100202"))
    assert "The others are those of a published table" in export(xtx)[1]
    assert "MIT licence" in (xtx / "out/gfx1100-hipblaslt-100202.txt").read_text()


def test_the_cure_for_a_slower_table_spares_the_other_configs(tuned):
    bench(tuned, "slower")
    tuned.run("tables use", tuned.run("detect")["tables"][0]["id"])  # so that no write takes it out
    tuned.config(f"{CHECKOUT}/strata-z.json", exe="engine/strata")
    assert f"--off --config {tuned / CONFIG}" in tuned.run("check").said("bench-slower")
    assert tuned.write("--off", "--config", tuned / CONFIG).states == ["off"]


def test_a_table_that_is_switched_off_is_not_said_to_be_missing(tuned):
    tuned.write("--off")
    assert "--on" in export(tuned)[0].said("nothing-to-export")


def test_check_repeats_that_a_table_was_measured_slower(tuned):
    bench(tuned)
    assert "bench-slower" not in tuned.run("check").codes
    bench(tuned, "slower")
    assert "configure --write-env" in tuned.run("check").said("bench-slower")
    assert tuned.write()["tables"][0]["status"] == "fine"
    assert "warning" not in tuned.text("check").out


def test_a_log_of_the_table_in_use_is_no_proof_for_the_next(tuned):
    tuned.run("tables add", tuned / tuned.table("/downloads", version="100301"))
    tuned.write()
    tuned.put(LOG, enabled(tuned) + "\n")
    assert checks(export(tuned)[1])[2] == "Passed"
    tuned.run("tables add", tuned / tuned.table("/downloads", version="100301", solution=8))
    assert checks(export(tuned)[1])[2] == "Not run"


def test_timings_from_another_build_are_said_to_be(tuned):
    assert "another build" not in export(tuned)[1]
    tuned.put("/opt/rocm/lib/libhipblaslt.so.1", "rebuilt")
    assert "another build" in export(tuned)[1]


def test_of_several_configs_the_measured_one_speaks(tuned):
    bench(tuned)
    tuned.config(f"{CHECKOUT}/strata-a.json", exe="engine/strata")
    assert checks(export(tuned)[1])[3] == "Passed"


def test_whatever_got_slower_fails_its_check(tuned):
    speed = Speed(median=1.0, samples=5 * [1.0])
    faster, slower = (
        Comparison(plain=speed, table=speed, gain=1.0, verdict=verdict, tokens=512)
        for verdict in ("faster", "slower")
    )
    bench(tuned, prompt=[faster, slower], decode=slower)
    assert checks(export(tuned)[1])[3:5] == ["Failed", "Failed"]
