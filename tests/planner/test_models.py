"""Each config's tables follow its model; and advice follows the card and its ROCm."""

import json

import pytest

from strata_setup import resources
from tests.journeys.test_report import replay
from tests.planner.support import (
    CURRENT_ENGINE,
    START,
    as_chip,
    by_config,
    column,
    enabled,
    gemm,
    kernels,
    with_log,
)
from tests.support.hosts import CHECKOUT, CONFIG, LT, NEW_ENGINE, RB, STATE
from tests.support.terminal import converse

QWEN = f"{CHECKOUT}/strata-qwen.json"
QWEN_SHAPES = {(8192, 2048), (4096, 2048), (2048, 4096), (512, 2048), (2048, 512)}
SUMMARY = gemm("hipBLASLt tuning summary launches=9000 fallbacks=0")
DENSE = "f16 5120 17408 5120"


def own_table(host, *shapes, version="100202", arch="gfx1100"):
    rows = "".join(f"{shape} 4096 7\n" for shape in shapes)
    host.put("/mine/table.txt", f"STRATA_HIPBLASLT_TUNING_V1 {arch} {version}\n{rows}")
    return {LT: "/mine/table.txt"}


def to_tune(host, *flags):
    tunings = host.run("tune-missing", "--dry-run", *flags)["tuning"]
    return [case for tuning in tunings for case in tuning["cases"]]


def shapes_of(cases):
    return {(case["n"], case["k"]) for case in cases}


def test_qwen36_is_not_tuned_by_a_table_without_its_shapes(xtx):
    xtx.checkout(NEW_ENGINE, arch="qwen35moe", args=["--prefill", "32768"])
    assert column(xtx.write(), "status") == ["untuned"]
    assert "Qwen3.6" in xtx.text("check").out
    assert shapes_of(to_tune(xtx)) == QWEN_SHAPES
    assert max(case["t"] for case in to_tune(xtx)) == 4096


def test_a_shipped_table_with_its_shapes_serves_it(host):
    host.cards("halo").rocm(hipblaslt="1.5.0").checkout(NEW_ENGINE, arch="qwen35moe")
    assert column(host.write(), "status") == ["tuned"]
    in_use = host.run("tables list")["files"][0]
    assert (in_use["shapes"], in_use["engine_shapes"]) == (5, 5)


@pytest.fixture
def two_models(untuned):
    untuned.checkout(NEW_ENGINE).put(QWEN, json.dumps(untuned.json() | {"arch": "qwen35moe"}))
    return untuned


def test_two_models_each_get_their_own_table(two_models):
    result = two_models.run("tune-missing", "--write-env", env=two_models.knobs())
    assert by_config(result) == ["tuned", "tuned"]
    usual, qwen = ((two_models / two_models.json(path)["env"][LT]).read_text() for path in (CONFIG, QWEN))
    assert ("f16 8192 2048 8192" in usual, "f16 8192 2048 8192" in qwen) == (False, True)
    assert to_tune(two_models) == []
    two_models.run("tables export", "out", "--config", two_models / QWEN)
    with open("out/PR.md", encoding="utf-8") as text:
        assert "5 of the engine's 5 shapes for Qwen3.6" in text.read()


def test_a_table_from_before_models_were_recorded_serves_by_its_shapes(two_models):
    two_models.run("tune-missing", "--config", two_models / QWEN, env=two_models.knobs())
    (record,) = (two_models / STATE).glob("tables/*/record.json")
    record.write_text(record.read_text().replace('"model"', '"was_model"'))
    assert by_config(two_models.write()) == ["untuned", "tuned"]


def test_tuning_one_model_takes_no_table_from_the_other(two_models):
    two_models.run("tune-missing", "--config", two_models / CONFIG, "--write-env", env=two_models.knobs())
    before = two_models.json()
    own = own_table(two_models, "f16 640 2560 640", version="100301")
    two_models.put(QWEN, json.dumps(two_models.json(QWEN) | {"env": own}))
    assert by_config(two_models.run("tune-missing", "--write-env", env=two_models.knobs())) == 2 * ["tuned"]
    assert two_models.json() == before


def test_finding_nothing_for_one_model_says_nothing_of_the_other(two_models):
    knobs = two_models.knobs(slow=[8192, 4096, 2048, 512])
    two_models.run("tune-missing", "--config", two_models / QWEN, env=knobs)
    assert by_config(two_models.run("detect")) == ["untuned", "fine"]


@pytest.mark.parametrize(("arch", "count"), [(None, 56), ("qwen35moe", 25)])
def test_the_shipped_file_serves_as_shapes(xtx, arch, count):
    assert len(to_tune(xtx.checkout(arch=arch), "--shapes", f"{resources.TABLES}/shapes.yaml")) == count


@pytest.mark.parametrize("text", ["models: 3", "models: {a: {}, b: {}}", "models: {}\nrocblas: []"])
def test_a_bad_list_of_models_is_named(xtx, text):
    result = xtx.checkout().text("tune-missing", "--dry-run", "--shapes", xtx.put("shapes.yaml", text))
    assert (result.code, "line 1" in result.err) == (2, True)


@pytest.mark.parametrize("version", ["100202", "100100"])
def test_an_unknown_models_own_table_is_left_alone(xtx, version):
    env = own_table(xtx, DENSE, version=version)
    result = xtx.checkout(NEW_ENGINE, arch="glm", env=env).write()
    assert column(result, "status") == ["uncertain" if version == "100202" else "untuned"]
    assert xtx.json()["env"] == env
    assert "do not know" in " ".join(xtx.text("check").out.split())
    assert to_tune(xtx) == []


def test_a_verbose_log_teaches_an_unknown_models_shapes(untuned):
    untuned.checkout(NEW_ENGINE, arch="glm")
    log = untuned.put(
        "a.log", gemm("Lt fallback; no calibration for dtype=f16 T=512 N=5120 K=17408 ldy=5120")
    )
    result = untuned.run("tune-missing", "--from-log", log, "--write-env", env=untuned.knobs())
    assert shapes_of(result["tuning"][0]["cases"]) == {(5120, 17408)}
    assert column(result, "status") == ["uncertain"]
    proof = START + enabled(result["tables"][0]["rows"], version="100301") + SUMMARY
    assert column(with_log(untuned, proof), "status") == ["tuned"]


@pytest.mark.parametrize("shapes", [[DENSE], [DENSE, "f16 640 2560 640"]])
def test_the_log_settles_a_forks_own_table(xtx, shapes):
    xtx.checkout(NEW_ENGINE, env=own_table(xtx, *shapes), log="a.log").write()
    xtx.put(f"{CHECKOUT}/a.log", START + enabled(len(shapes)) + SUMMARY)
    result = xtx.run("check", "--strict")
    assert (column(result, "status"), result.code) == (["tuned"], 0)
    assert not result.codes & {"table-incomplete", "table-fuller"}


@pytest.mark.parametrize(
    "log",
    ["", *(SUMMARY.replace("9000 fallbacks=0", counts) for counts in ("3 fallbacks=9000", "0 fallbacks=0"))],
)
def test_without_such_a_log_nothing_advises_replacing_it(xtx, log):
    xtx.checkout(NEW_ENGINE, env=own_table(xtx, DENSE), log="a.log").write()
    xtx.put(f"{CHECKOUT}/a.log", START + enabled(1) + log)
    result = xtx.run("check")
    assert column(result, "status") == ["untuned"]
    assert "may be for another model" in result.said("table-missing")
    assert "VERBOSE" in result.said("table-missing")


def test_the_gaps_of_the_users_table_are_named_and_tuned(untuned):
    env = own_table(untuned, "f16 640 2560 640", "f16 512 2560 512", "bf16 1 2560 1", version="100301")
    assert "3 of the engine's 17" in untuned.checkout(NEW_ENGINE, env=env).write().said("table-incomplete")
    result = untuned.run("tune-missing", "--write-env", env=untuned.knobs())
    assert len(result["tuning"][0]["cases"]) == 56 - 9
    assert "table-incomplete" not in result.codes
    assert "f16 640 2560 640 4096 7" in (untuned / untuned.json()["env"][LT]).read_text()


def test_a_card_with_little_to_gain_is_fine_and_can_still_be_tuned(host, as_live):
    host.cards("r9700").rocm(hipblaslt="1.4.1").checkout(NEW_ENGINE).tuner()
    result = host.write("--strict")
    assert (column(result, "status"), result.code) == (["fine"], 0)
    assert len(to_tune(host)) == 56
    code, screen = converse(host.argv(""), ("Tune now? [y/N]", ""))
    assert (code, "1.2.2" in screen) == (0, False)
    assert column(host.checkout(arch="qwen35moe").run("detect"), "status") == ["untuned"]


def test_a_table_that_is_left_in_place_does_not_make_such_a_card_fine(host):
    env = own_table(host, DENSE, version="100401", arch="gfx1201")
    host.cards("r9700").rocm(hipblaslt="1.4.1").checkout(NEW_ENGINE, env=env)
    assert column(host.write(), "status") == ["untuned"]


@pytest.fixture
def mi50(host):
    as_chip(host.cards("6900xt"), 0, 90006)
    return host


def test_gfx906_is_not_sent_to_rocm_7(mi50):
    assert "6.3.3" in mi50.checkout(CURRENT_ENGINE).run("detect").said("no-rocm")
    env = {RB: mi50.rocm(hipblaslt=None, rocblas="4.3.0.abc").table("/mine", "gfx906", "4.3.0.abc")}
    result = mi50.checkout(env=env).write("--strict")
    assert (column(result, "status"), result.code) == (["tuned"], 0)
    assert "rocm-too-old" not in result.codes


def test_a_start_in_the_log_ends_the_advice_to_upgrade(host):
    host.cards("7900xtx").rocm(hipblaslt="0.10.0", rocblas="4.3.0.abc").checkout(NEW_ENGINE, log="a.log")
    assert "rocm-too-old" in host.run("detect").codes
    host.put(f"{CHECKOUT}/a.log", START)
    assert "rocm-too-old" not in host.run("detect").codes


def test_a_tuner_that_cannot_load_is_not_offered(mi50):
    mi50.rocm(hipblaslt=None, rocblas="2.47.0.abc").checkout(CURRENT_ENGINE)
    assert "tune-missing" not in mi50.run("check").said("table-missing")
    assert to_tune(mi50) == []


WHEEL = "lib/python3.12/site-packages/_rocm_sdk_libraries"
RUNTIMES = "/home/me/.rocm/runtimes"


@pytest.mark.parametrize(
    ("place", "env"),
    [
        (f"/conda/{WHEEL}", {"CONDA_PREFIX": "/conda"}),
        ("/conda", {"CONDA_PREFIX": "/conda"}),
        (f"/home/me/.local/{WHEEL}", {}),
        (f"/base/{WHEEL}", {"PYTHONUSERBASE": "/base"}),
        ("/usr/local/lib/python3.12/dist-packages/_rocm_sdk_libraries", {}),
        ("/usr/local/lib64/python3.13/site-packages/_rocm_sdk_libraries", {}),
        (f"{RUNTIMES}/wheel/key/{WHEEL}", {}),
    ],
)
def test_rocm_is_found_wherever_it_is_installed_and_in_a_report(host, cli, place, env):
    kernels(host, f"{place}/lib/hipblaslt/library", "gfx1100")
    original, replayed = replay(host.cards("7900xtx").rocm(place).checkout(NEW_ENGINE), cli, env=env)
    assert column(original, "state") == ["matched"]
    assert replayed == original


@pytest.mark.parametrize("active", [{"runtime_key": "b"}, {"install_root": f"{RUNTIMES}/wheel/b"}])
def test_amds_active_runtime_comes_first(host, active):
    for key, version in (("a", "1.1.0"), ("b", "1.2.2"), ("c", "1.5.0")):
        host.rocm(f"{RUNTIMES}/wheel/{key}/{WHEEL}", version)
    host.cards("7900xtx").put(f"{RUNTIMES}/active.json", json.dumps(active))
    assert host.run("detect")["libraries"]["hipblaslt"]["version"] == 100202


@pytest.mark.parametrize("folder", ["/venv", "/venv/lib/python3.12/site-packages"])
def test_rocm_path_takes_a_venv(host, folder):
    host.cards("7900xtx").rocm(f"/venv/{WHEEL}")
    kernels(host, f"/venv/{WHEEL}/lib/hipblaslt/library", "gfx1100")
    assert host.run("detect", "--rocm-path", host / folder).states == ["matched"]


def test_the_rx_6600_has_a_table_for_rocblas_5_8(host):
    host.cards("6600").rocm(rocblas="5.8.0.efafc1c1").checkout(CURRENT_ENGINE)
    assert column(host.write(), "rows") == [126]
