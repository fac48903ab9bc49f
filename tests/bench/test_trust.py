"""What the real server does to a measurement, which results count, and what is never stored or printed."""

import errno
import json
import shutil
from pathlib import Path
from unittest import mock

import pytest

from strata_setup.benchmark import run, server
from strata_setup.benchmark.config import Secrets, key_in_config, private_config
from strata_setup.benchmark.errors import BenchRefused, ServerFailed
from strata_setup.benchmark.statistics import compare
from strata_setup.errors import SetupError
from strata_setup.listener import Listener
from strata_setup.state.folder import dumped
from strata_setup.state.results import Benchmark, Benchmarks
from tests.bench.rig import GAIN, RESULTS, gains, said, verdicts
from tests.support.hosts import CONFIG, STATE

PRIVATE = {
    "GITHUB_PAT": "ghp_0123456789abcdef",
    "DB_PASS": "hunter",
    "HOOK": "https://hooks.invalid/in?token=t0k3n-of-mine",
    "STRATA_REPORT_TO": "https://hooks.invalid/T000/B000/s3cretpath",
    "ANYTHING": "correct horse",
    "PIN": 873412,
}


def test_starts_count_from_when_the_server_is_ready(rig):
    assert gains(rig.bench(retries=2, table=GAIN)) == [(512, 1.5)]


def test_arms_are_some_seconds_apart(rig, monkeypatch):
    monkeypatch.setattr(server, "SECONDS_APART", 5)
    with mock.patch.object(run, "time") as clock:
        rig.bench()
    assert [call.args[0] for call in clock.sleep.call_args_list] == [0, 5]


def test_arms_with_different_drafters_do_not_compare(rig):
    rig.install(args=["--mtp", "/models/mtp"])
    benched = rig.bench(table={**GAIN, "drafter_fails": True})
    assert verdicts(benched) == ["unclear", "unclear"]
    assert "bench-drafters-differ" in said(benched)
    assert not (rig / RESULTS).exists()


def test_nor_do_those_where_only_the_engine_tells_of_its_drafter(rig):
    line = "strata generate: DFlash2 drafter on (dflash2.pack, graphs captured in 10 ms)"
    assert verdicts(rig.bench(plain={"log": [line]}, table=GAIN)) == ["unclear", "unclear"]


def test_arms_that_both_fell_back_do(rig):
    rig.install(args=["--mtp", "/models/mtp"])
    assert verdicts(rig.bench(drafter_fails=True, table=GAIN)) == ["faster", "same"]


def test_the_names_in_api_keys_are_the_keys(rig):
    rig.install(args=[], api_key=None, api_keys={"sk-the-key": {"name": "laptop"}}).write()
    with rig.serving() as url:
        rig.bench({"url": url, "arm": "table", "tokens": [512]})
    assert set(rig.recorded("authorization")) == {"Bearer sk-the-key"}
    assert Secrets(rig.json(), {}).hide("no such key: sk-the-key") == "no such key: ***"


@pytest.mark.parametrize(
    "keys", [{"k": {"name": "a"}}, {"k": "a"}, [{"name": "a", "key": "k"}], ["k"], "k,l"]
)
def test_each_form_of_api_keys(keys):
    assert key_in_config({"api_keys": keys}) == "k"


def test_decoding_that_is_not_timed_is_left_out(rig):
    benched = rig.bench(times_decoding=False, table=GAIN)
    assert verdicts(benched) == ["faster"]
    assert "bench-no-decode" in said(benched)


@pytest.mark.parametrize(("speed", "verdict"), [(1210, "unclear"), (790, "unclear"), (1800, "faster")])
def test_where_whole_starts_differ_only_a_large_difference_counts(bare, speed, verdict):
    bare.cards("r9700").rocm().install()
    benched = bare.bench(engine="0.1.44.1", table={"speed": speed})
    assert verdicts(benched)[0] == verdict
    assert "bench-starts-differ" in said(benched)
    assert (bare / RESULTS).exists() == (verdict == "faster")


def test_few_runs_are_no_evidence_and_replace_none(rig):
    rig.write()
    rig.bench(table=GAIN)
    stored = rig.json(RESULTS)
    assert verdicts(rig.bench({"tokens": [512], "runs": 4}, table={"speed": 500})) == ["unclear", "unclear"]
    assert rig.json(RESULTS) == stored


@pytest.mark.parametrize(
    ("card", "runs", "gain", "counts"),
    [
        ("7900xtx", 5, 1.21, True),
        ("7900xtx", 3, 1.8, False),
        ("r9700", 5, 1.21, False),
        ("r9700", 5, 1.8, True),
    ],
)
def test_a_stored_result_is_held_to_the_same_rules(bare, card, runs, gain, counts):
    bare.cards(card).rocm().install().write()
    (target,) = bare.plan().targets
    row = compare(runs * [1000], runs * [1000 * gain], runs, 512)
    when, archs = "2026-01-01T10:00:00+00:00", list(target.served)
    stored = Benchmark(target.conditions, when, [row], None, engine_version="0.1.44.1", archs=archs)
    bare.put(RESULTS, dumped(Benchmarks(results={CONFIG: stored})))
    assert (bare.evidence() == ["measured"]) == counts


def test_a_state_folder_that_cannot_be_written_is_found_first(rig):
    rig.put(STATE, "a file in its place")
    with pytest.raises(SetupError, match=f"cannot write {RESULTS}"):
        rig.bench()
    assert rig.recorded("argv") == []


def test_a_full_temporary_folder_is_named(rig, tmp_path):
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    with mock.patch("shutil.disk_usage", return_value=full), pytest.raises(BenchRefused) as failure:
        rig.bench()
    assert str(tmp_path / "tmp") in str(failure.value)
    no_space = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch.object(Path, "write_bytes", side_effect=no_space), pytest.raises(BenchRefused) as failure:
        rig.bench()
    assert str(tmp_path / "tmp") in str(failure.value)


def test_the_figures_outlast_a_config_that_is_broken_meanwhile(rig):
    class Meddling(Listener):
        def progress(self, stage, detail=""):
            rig.put(CONFIG, "{")

    benched = rig.bench(listener=Meddling(), table=GAIN)
    assert gains(benched) == [(512, 1.5)]
    assert CONFIG in said(benched)["bad-input"]


def test_no_value_of_env_is_stored_or_printed_unless_it_is_known_to_be_harmless(rig):
    rig.install(env={**PRIVATE, "STRATA_IO_THREADS": "128"})
    with pytest.raises(ServerFailed, match="STRATA_IO_THREADS=128") as failure:
        rig.bench(fault="die-loading", echo=[*PRIVATE, "STRATA_IO_THREADS"])
    shown = str(failure.value) + json.dumps([rig.recorded("config"), rig.bench({"dry_run": True}).keys])
    assert [name for name, value in PRIVATE.items() if str(value) in shown] == []
    assert rig.recorded("env")[0]["ANYTHING"] == "correct horse", "the engine may need it"


def test_nor_is_a_part_of_one_or_one_deeper_in_the_config():
    original = {"env": PRIVATE, "vision": {"env": {"X": "private"}}, "args": ["--pull", PRIVATE["HOOK"]]}
    secrets = Secrets(original, {})
    assert private_config(original, secrets, {}, {})[0] == {"env": {}, "vision": {"env": {}}, "args": []}
    assert secrets.hide("refused: t0k3n-of-mine") == "refused: ***"


@pytest.mark.parametrize(
    ("is_written", "advice"), [(True, "configure --write-env --root"), (False, "tables use")]
)
def test_the_advice_after_a_loss_is_the_planners(rig, is_written, advice):
    if is_written:
        rig.write()
    benched = rig.bench(table={"speed": 800})
    assert advice in said(benched)["bench-slower"]
    assert "A write gives it none" in said(benched)["bench-slower"]


@pytest.fixture
def newer(rig):
    """A folder with a table of one row, which a write would put in place of the 26 rows that run today."""
    rig.write()
    rig.table("/home/me/newer")
    return {"tables": [rig / "home/me/newer"]}


def test_the_table_is_also_measured_against_another_that_runs_today(rig, newer, cli):
    knobs = rig.knobs(table=GAIN, rows={26: {"speed": 1200}})
    result = cli("bench", "--json", "--tokens", "512", "--tables", *newer["tables"], *rig.flags, env=knobs)
    assert result["bench"]["prompt"][0]["gain"] == 1.5
    assert result["bench"]["today"]["prompt"][0]["gain"] == 1.25
    assert result["tables"][0]["status"] == "outdated"


def test_todays_table_stays_if_it_is_the_faster(rig, newer):
    assert "bench-beaten" in said(rig.bench(options=newer, table=GAIN, rows={26: {"speed": 1800}}))
    assert rig.write(**newer).done == []
    assert rig.plan(**newer).cards[0].status == "tuned"
    rig.bench(options=newer, table=GAIN, rows={26: {"speed": 1000}})
    assert rig.plan(**newer).cards[0].status == "outdated"
