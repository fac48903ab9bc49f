"""What `bench` measures on a server that it starts itself."""

import json
import shutil

import pytest

from strata_setup.actions.bench import can_bench
from strata_setup.benchmark.errors import BenchRefused, WrongArm
from strata_setup.errors import Exit
from strata_setup.listener import Listener
from tests.bench.rig import GAIN, LOG, RESULTS, STANDIN, comparison, gains, said, verdicts
from tests.support.hosts import CHECKOUT, CONFIG, FP16, LT, NEW_ENGINE, RB, SECRET, STORE, SWITCH

GFX1030_ROCBLAS = "5.6.0.8d1ae90e"


def test_a_gain_is_measured_past_the_cache_and_the_slow_first_prompts(rig):
    benched = rig.bench({}, table=GAIN)
    info = benched.keys["bench"]
    assert info["prompt"] == [
        {
            "tokens": tokens,
            "plain": {"median": 1000.0, "samples": 5 * [1000.0], "requests": 5},
            "table": {"median": 1500.0, "samples": 5 * [1500.0], "requests": 5},
            "gain": 1.5,
            "verdict": "faster",
        }
        for tokens in (4096, 16384)
    ]
    assert info["decode"]["plain"]["median"] == 80.0
    assert info["decode"]["verdict"] == "same"
    assert benched.exit_code == Exit.OK
    assert list(said(benched)) == ["bench-not-in-use"]
    sent, texts = rig.recorded("tokens"), rig.recorded("text")
    assert sum(0.92 * 16384 < size < 1.04 * 16384 for size in sent) == 12
    assert texts[2:20] == texts[20:], "both arms get the same prompts"
    assert len(rig.recorded("stopped")) == 2


def test_the_result_is_evidence_until_something_changes(rig):
    rig.bench(table=GAIN)
    assert rig.evidence() == [None]
    rig.write()
    assert rig.evidence() == ["measured"]
    stored = rig.json(RESULTS)
    assert stored["version"] == 1
    assert stored["results"][CONFIG]["archs"] == ["gfx1100"]
    assert "tuning enabled (26 rows, gfx1100, version 100202)" in stored["results"][CONFIG]["proof"][0]
    rig.put(f"{CHECKOUT}/engine/strata", NEW_ENGINE + "a newer build")
    assert rig.evidence() == ["predicted"]


def test_it_leaves_no_trace_and_copies_no_secret(rig, monkeypatch):
    profile = f"{CHECKOUT}/profile.bin"
    args = ["--pack", "p", "--expert-profile-save", profile, "--api-key", SECRET, "--kv", "int8"]
    env = {"HF_TOKEN": "hf_private", "STRATA_IO_THREADS": "8", "OTHER": f"Bearer {SECRET}"}
    rig.install(args=args, env=env, expert_profile_save=profile, host="0.0.0.0", before_load="x", cwd=".")
    rig.put(profile, "the user's")
    rig.put(LOG, "the user's")
    monkeypatch.setenv("STRATA_API_KEY", "")
    monkeypatch.setenv("STRATA_KEY", SECRET)
    before = rig.snapshot()
    benched = rig.bench()
    after = rig.snapshot()
    assert {path for path in after if after[path] != before.get(path) and after[path]} == {str(rig / RESULTS)}
    for copy in rig.recorded("config"):
        assert copy["args"] == ["--pack", "p", "--kv", "int8"]
        assert copy["cwd"] == CHECKOUT
        assert copy["env"]["STRATA_IO_THREADS"] == "8"
        assert not {"host", "before_load", "expert_profile_save"} & set(copy)
    everything = rig.record.read_text() + (rig / RESULTS).read_text() + json.dumps(benched.keys)
    assert SECRET not in everything
    assert "hf_private" not in everything
    assert {env["PYTHONDONTWRITEBYTECODE"] + env["STRATA_KEEP_LEFTOVERS"] for env in rig.recorded("env")} == {
        "11"
    }


def test_a_loss_comes_with_the_command_that_turns_the_table_off(rig):
    benched = rig.bench(table={"speed": 1500, "decode": 70})
    assert verdicts(benched) == ["faster", "slower"]
    assert benched.exit_code == Exit.OK
    assert list(said(benched)) == ["bench-slower"]
    assert "slower at decoding (-12%), though faster at 512 (+50%)" in said(benched)["bench-slower"]
    assert "strata-setup configure --write-env --off --root" in said(benched)["bench-slower"]


@pytest.mark.parametrize(
    ("knobs", "cause"),
    [
        ({}, "The log shows no cause"),
        ({"log": ["strata generate: PCIe probe: 3.2 GB/s host->device"]}, "3.2 GB/s"),
        ({"summary": ["prefill gemm: hipBLASLt summary launches=10 fallbacks=900"]}, "gave way"),
        ({"log": ["prefill gemm: Lt fallback; no calibration for dtype=f16 T=9 N=8 K=8 ldy=8"]}, "no row"),
    ],
)
def test_no_gain_comes_with_its_cause(rig, knobs, cause):
    benched = rig.bench(table={"speed": 1020, **knobs})
    assert verdicts(benched) == ["same", "same"]
    assert cause in said(benched)["bench-same"]


def test_scatter_brings_more_requests_but_no_more_samples(rig):
    row = comparison(rig.bench(scatter=0.1, table={"speed": 1300})).prompt[0]
    assert row.verdict == "faster"
    assert len(row.plain.samples) == 5
    assert len(row.table.samples) == 5
    assert row.table.requests >= row.plain.requests > 10


def test_a_gain_that_drowns_in_scatter_is_said_to_be_unclear(rig):
    benched = rig.bench(scatter=0.6, table={"speed": 1250})
    assert verdicts(benched)[0] == "unclear"
    assert "bench-unclear" in said(benched)
    assert "bench-same" not in said(benched)


@pytest.mark.parametrize("knobs", [{}, {"pause_first": False}])
def test_a_request_that_the_driver_paused_is_replaced(rig, knobs):
    benched = rig.bench(plain={"pause_at": [7, 14], **knobs}, table=GAIN)
    assert comparison(benched).prompt[0].plain.samples == 5 * [1000.0]
    assert comparison(benched).decode.plain.samples == 5 * [80.0]
    assert comparison(benched).prompt[0].plain.requests == comparison(benched).decode.plain.requests == 5
    assert "bench-discarded" in said(benched)


def test_pauses_too_short_to_matter_spoil_nothing(rig):
    benched = rig.bench(pause_at=list(range(99)), pause=1, table=GAIN)
    assert verdicts(benched) == ["faster", "same"]
    assert "bench-discarded" not in said(benched)


def test_sizes_fit_the_context(rig):
    benched = rig.bench({}, context=8192)
    assert [row.tokens for row in comparison(benched).prompt] == [4096, 7680]
    assert "16384 tokens do not fit the context of 8192" in said(benched)["bench-context"]


def test_a_model_that_writes_nothing_still_has_its_prompts_compared(rig):
    benched = rig.bench({"tokens": [512], "runs": 2}, writes=1, table=GAIN)
    assert verdicts(benched) == ["unclear"]
    assert comparison(benched).decode is None
    assert {"bench-no-decode", "bench-few-runs"} <= set(said(benched))


def test_rocblas_gets_short_prompts_and_both_arms_the_fp16_route(bare):
    bare.cards("6900xt").rocm(hipblaslt=None, rocblas=GFX1030_ROCBLAS).install()
    benched = bare.bench({}, table={"speed": 1100})
    assert gains(benched) == [(500, 1.1), (800, 1.1)]
    assert [config["env"][FP16] for config in bare.recorded("config")] == ["1", "1"]


def test_two_rocblas_tables_that_are_not_written_yet_share_a_folder(bare):
    bare.cards("6900xt", "6700xt").rocm(hipblaslt=None, rocblas=GFX1030_ROCBLAS).install(gpu=[0, 1])
    bare.table(f"{CHECKOUT}/tools/hip", "gfx1031", GFX1030_ROCBLAS)
    assert comparison(bare.bench(table=GAIN)).archs == ["gfx1030", "gfx1031"]
    assert bare.recorded("config")[1]["env"][RB].endswith("tables")


def test_two_hipblaslt_tables_must_be_written_first(bare):
    bare.cards("7900xtx", "r9700").rocm().install(gpu=[0, 1])
    with pytest.raises(BenchRefused, match="only once they are written") as failure:
        bare.bench()
    assert failure.value.fix == "strata-setup configure --write-env"


def test_the_result_is_for_the_cards_that_the_engine_used(bare):
    bare.cards("7900xtx", "r9700").rocm().install().write()
    table = f"{CHECKOUT}/engine/tuning/gfx1100-hipblaslt-100202.txt"
    benched = bare.bench(packaged=table, log=["strata generate: GPU 0: AMD Radeon (gfx1100)"])
    assert comparison(benched).archs == ["gfx1100"]


def test_an_engine_that_used_only_a_card_without_a_table_has_compared_nothing(bare):
    bare.cards("7900xtx", "6600").rocm().install()
    with pytest.raises(WrongArm, match="it ran on gfx1032"):
        bare.bench(log=["strata generate: GPU 0: AMD Radeon (gfx1032)"])


def test_a_copy_that_a_write_would_replace_is_not_the_one_measured(rig):
    rig.write(table_mode="folder")
    rig.table("/home/me/better")
    benched = rig.bench(options={"tables": [rig / "home/me/better"]})
    assert "(1 rows" in comparison(benched).proof[0]


def test_a_table_that_is_switched_off_is_measured_and_stays_off(rig):
    rig.write()
    rig.write(off=True)
    assert can_bench(rig.plan())
    benched = rig.bench(table=GAIN)
    assert gains(benched) == [(512, 1.5)]
    assert benched.plan.cards[0].state == "off"
    assert "--write-env --on" in said(benched)["bench-not-in-use"]
    rig.write(on=True)
    assert rig.evidence() == ["measured"]


def test_both_arms_get_the_planned_libraries_and_none_a_table_from_the_shell(rig, monkeypatch):
    rig.rocm("/opt/rocm-new", hipblaslt="1.5.0")
    monkeypatch.setenv(LT, rig.table("/home/me/stale"))
    benched = rig.bench(options={"rocm_path": rig / "opt/rocm-new"}, version="100500", table=GAIN)
    assert gains(benched) == [(512, 1.5)]
    assert [config["lib_dirs"][0] for config in rig.recorded("config")] == 2 * ["/opt/rocm-new/lib"]
    assert not any(LT in env for env in rig.recorded("env"))


@pytest.mark.parametrize("version", ["current", "0.2.13"])
def test_the_packaged_terminal_whose_engine_finds_a_table_by_itself(bare, version):
    package = bare.cards("halo").package(archs=["gfx1151"], hipblaslt=100999)
    bare.program(f"{STORE}/terminal/{version}/bin/strata", STANDIN)
    bare.put(f"{STORE}/terminal/0.2.9/bin/strata", "an older one")
    benched = bare.bench(packaged=f"{package}/tuning/gfx1151-hipblaslt-100999.txt", table=GAIN)
    assert gains(benched) == [(512, 1.5)]
    assert [argv[:2] for argv in bare.recorded("argv")] == 2 * [["serve", "--config"]]
    assert bare.recorded("config")[0]["env"][SWITCH] == "off"


def test_the_script_that_setup_wrote_names_the_interpreter(rig):
    shutil.rmtree(rig / f"{CHECKOUT}/.venv")
    assert not can_bench(rig.plan())
    with pytest.raises(BenchRefused, match="neither a checkout's server") as failure:
        rig.bench()
    assert "--url" in failure.value.fix
    rig.program("/opt/my python/bin/python")
    words = f'"/opt/my python/bin/python" "{CHECKOUT}/serve/server.py" "--config" "{CONFIG}" "--open"'
    rig.put(f"{CHECKOUT}/run-model.sh", f'#!/bin/sh\r\ncd "{CHECKOUT}"\r\nexec {words}\r\n')
    rig.put(f"{CHECKOUT}/run-another.sh", f'exec "{CHECKOUT}/engine/strata" "{CHECKOUT}/serve/server.py"')
    assert gains(rig.bench(table=GAIN)) == [(512, 1.5)]
    assert rig.recorded("cwd")[0] == str(rig / CHECKOUT)
    assert "--open" not in rig.recorded("argv")[0]


def test_of_several_configs_it_names_the_one_that_it_measures(rig):
    other = f"{CHECKOUT}/strata-other.json"
    shutil.copy(rig / CONFIG, rig / other)
    rig.rocm("/opt/odd", hipblaslt="1.3.1")
    rig.config(f"{CHECKOUT}/strata-a-untuned.json", **rig.json() | {"lib_dirs": ["/opt/odd/lib"]})

    class Told(Listener):
        def say(self, text):
            told.append(text)

    told = []
    assert rig.bench(listener=Told()).keys["bench"]["config"] == CONFIG
    assert told[0] == f"Measuring {CONFIG}. For another run config, give --config."
    rig.bench(options={"config": rig / other})
    assert list(rig.json(RESULTS)["results"]) == [CONFIG, other]


@pytest.mark.parametrize(
    ("engine", "slots", "codes"),
    [("0.1.44.1", 5377, {"bench-starts-differ"}), ("0.1.46", 4000, {"bench-caches-differ"})],
)
def test_starts_that_differ_by_themselves_are_told(bare, engine, slots, codes):
    bare.cards("r9700").rocm().install()
    assert set(said(bare.bench(engine=engine, table={"slots": slots}))) == {"bench-unclear", *codes}


def test_our_table_is_measured_where_the_log_shows_one_from_elsewhere(rig):
    with rig.serving(preset={LT: rig.table("/home/me/in-a-unit")}):
        (card,) = rig.plan().cards
    assert card.logged
    assert not card.table
    benched = rig.bench(table=GAIN)
    assert "(26 rows" in comparison(benched).proof[0]
    assert "--write-env --on" in said(benched)["bench-not-in-use"]
