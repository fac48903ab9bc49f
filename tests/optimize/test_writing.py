"""What `optimize` writes and remembers. A fake measures, so that no server starts."""

import shutil
from unittest import mock

import pytest

from strata_setup.actions import tune
from strata_setup.actions.optimize import can_optimize
from strata_setup.benchmark import trials as real
from tests.bench.rig import LOG, RESULTS
from tests.optimize.support import (
    CHUNK,
    GDN,
    IGPU,
    NEWEST_ENGINE,
    RING,
    SWITCHES_ENGINE,
    FakeEngine,
    interrupt_at,
    names,
    trials,
)
from tests.support.faults import faulty
from tests.support.hosts import CHECKOUT, CONFIG, FP16, LT, NEW_ENGINE, NODES

EXE = f"{CHECKOUT}/engine/strata"
WINS = {"table": 1.5, "gdn-chunked": 1.5}


@pytest.fixture
def xtx(bare):
    return bare.cards("7900xtx").rocm().install(NEWEST_ENGINE, env={"MINE": "1"})


@pytest.fixture
def run(bare, cli):
    return lambda command, *more: cli(*command.split(), "--json", *bare.flags, *more)


@pytest.fixture
def optimize(run, monkeypatch):
    def with_fake(effects, *arguments, **how):
        engine = FakeEngine(effects, **how)
        monkeypatch.setattr(real, "start_with", engine.start_with)
        result = run("optimize --yes", *arguments)
        result.started = engine.started
        return result

    return with_fake


def test_the_winners_are_one_change_that_later_writes_keep_and_one_undo_takes_back(xtx, optimize, run):
    before = (xtx / CONFIG).read_bytes()
    result = optimize(WINS)
    assert result["optimize"]["gain"] == 2.25
    assert result["optimize"]["trials"] == [
        {"name": "table", "env": {}, "gain": 1.5, "verdict": "faster", "kept": True},
        {"name": "prefill-ring", "env": {RING: "384"}, "gain": 1.0, "verdict": "same", "kept": False},
        {"name": "gdn-chunked", "env": {GDN: "1"}, "gain": 1.5, "verdict": "faster", "kept": True},
    ]
    assert result["tables"][0]["evidence"] == "measured"
    assert set(xtx.json()["env"]) == {"MINE", LT, GDN}
    assert run("configure --write-env")["written"] == []
    assert "optimize-untried" not in run("check").codes
    run("configure --undo")
    assert (xtx / CONFIG).read_bytes() == before
    assert "gdn-chunked" in run("check").said("optimize-untried")


def test_they_outlast_writes_that_change_the_table_and_a_second_search(xtx, optimize, run):
    optimize(WINS)
    run("configure --write-env --off")
    assert names(optimize({"prefill-ring": 1.5})) == ["prefill-ring"]
    run("configure --write-env --on")
    assert set(xtx.json()["env"]) == {"MINE", LT, GDN, RING}
    xtx.put(EXE, NEWEST_ENGINE + "newer")
    run("configure --write-env")
    assert set(xtx.json()["env"]) == {"MINE", LT}


@pytest.mark.parametrize("change", ["executable", "card"])
def test_another_executable_or_card_takes_our_switches_out(xtx, optimize, run, change):
    optimize(WINS)
    xtx.put(EXE, NEWEST_ENGINE + "newer") if change == "executable" else xtx.cards("7800xt")
    checked = run("check")
    assert checked.code == 5
    assert GDN in checked.said("switches-lapsed")
    assert "prefill-ring" in checked.said("optimize-untried")
    assert "strata-setup optimize" in run("configure --write-env").said("switches-lapsed")
    assert GDN not in xtx.json()["env"]
    run("configure --undo")
    assert xtx.json()["env"][GDN] == "1"


def test_what_cannot_be_seen_has_not_changed(xtx, optimize, run, cli):
    xtx.cards("7900xtx", "r9700").install(NEWEST_ENGINE, gpu=0)
    optimize(WINS)
    (xtx / EXE).unlink()
    assert "switches-lapsed" not in run("check").codes
    assert "switches-lapsed" not in run("check", "--arch", "gfx1100").codes
    assert (
        "switches-lapsed" not in cli("check", "--json", *xtx.flags, env={"ROCR_VISIBLE_DEVICES": "1"}).codes
    )


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        (EXE, "folder"),
        (f"{NODES}/2/properties", "unreadable"),
        ("/sys/class/drm/renderD128/device/mem_info_vram_total", "garbled"),
    ],
)
def test_no_switch_is_lost_to_a_passing_fault(xtx, optimize, run, path, fault):
    xtx.cards("7900xtx", "7900xtx")
    optimize(WINS)
    with faulty(xtx / path, fault):
        run("configure --write-env")
    assert xtx.json()["env"][GDN] == "1"


def test_a_switch_that_the_user_has_changed_is_theirs(xtx, optimize, run):
    optimize(WINS)
    xtx.config(CONFIG, **xtx.json() | {"env": xtx.json()["env"] | {GDN: "0"}})
    run("configure --write-env")
    xtx.config(CONFIG, **xtx.json() | {"env": xtx.json()["env"] | {GDN: "1"}})
    xtx.put(EXE, NEWEST_ENGINE + "newer")
    run("configure --write-env")
    assert xtx.json()["env"][GDN] == "1"


@pytest.mark.parametrize("gain", [1.0, 1.5])
def test_a_lapsed_switch_is_tried_anew(xtx, optimize, run, gain):
    optimize(WINS)
    xtx.put(EXE, NEWEST_ENGINE + "newer")
    assert names(optimize({"gdn-chunked": gain})) == ["prefill-ring", "gdn-chunked"]
    assert (GDN in xtx.json()["env"]) == (gain > 1)
    assert run("check").code == 0


def test_the_fp16_route_is_a_switch_where_no_table_needs_it(bare, optimize, run):
    bare.cards("6600").rocm().install(f"hipBLASLt tuning enabled (\0{FP16}\0")
    assert trials(optimize({"fp16-route": 2})) == [("fp16-route", "faster")]
    run("configure --write-env")
    assert bare.json()["env"] == {FP16: "1"}
    bare.put(EXE, f"hipBLASLt tuning enabled (\0{FP16}=0 keeps the old route")
    run("configure --write-env")
    assert bare.json()["env"] == {}


@pytest.mark.parametrize(
    ("effect", "is_withheld"), [(0.7, True), ("garbage", True), ("crash", True), (1, False)]
)
def test_a_table_that_does_not_win_is_not_written(xtx, optimize, run, effect, is_withheld):
    assert "optimize-dropped" in optimize({"table": effect, "gdn-chunked": 1.5}).codes
    assert xtx.json()["env"] == {"MINE": "1", GDN: "1"}
    run("configure --write-env")
    assert (LT not in xtx.json()["env"]) == is_withheld


def test_a_table_that_gave_wrong_answers_is_not_measured_to_be_faster(xtx, optimize):
    effects = {"table": 1.5}
    optimize(effects, before_start=lambda number: effects.update({"table": "garbage"} if number == 5 else {}))
    assert "results" not in xtx.json(RESULTS)


def test_where_whole_starts_differ_a_small_loss_does_not_rule_a_table_out(bare, optimize, run):
    bare.cards("r9700").rocm().install()
    assert trials(optimize({"table": 0.85})) == [("table", "slower")]
    run("configure --write-env")
    assert LT in bare.json()["env"]


def test_a_table_that_lost_gets_another_chance(xtx, optimize, run):
    optimize({"table": "crash"})
    assert run("check")["tables"][0]["status"] == "fine"
    optimize(WINS)
    assert run("check")["tables"][0]["status"] == "tuned"


def test_a_gain_over_another_table_is_not_told_as_one_over_none(xtx, optimize):
    xtx.write()
    xtx.table("/home/me/newer")
    assert optimize(WINS, "--tables", xtx / "home/me/newer")["tables"][0]["evidence"] == "predicted"


def test_with_no_winner_nothing_is_written_and_nothing_is_left_to_undo(xtx, optimize, run):
    before = (xtx / CONFIG).read_bytes()
    result = optimize({})
    assert (result.code, result["optimize"]["gain"]) == (0, 1.0)
    assert (xtx / CONFIG).read_bytes() == before
    assert "nothing-to-undo" in run("configure --undo").codes


def test_the_first_start_shows_what_is_a_default_and_what_the_guard_holds_back(xtx, optimize):
    result = optimize({"large-chunks": 1.5}, phrases=["a 384-slot ring", "prompt chunks stay at"])
    assert names(result) == ["table", "large-chunks", "gdn-chunked"]
    assert xtx.json()["env"][CHUNK] == "1"


def test_ctrl_c_leaves_the_config_and_the_next_run_goes_on(xtx, optimize):
    before = (xtx / CONFIG).read_bytes()
    assert optimize(WINS, before_start=interrupt_at(4)).code == 130
    assert (xtx / CONFIG).read_bytes() == before
    resumed = optimize(WINS)
    assert resumed.started == [["table", "gdn-chunked"], ["table", "gdn-chunked"], []]
    assert resumed["optimize"]["gain"] == 2.25
    assert "starts" not in xtx.json(RESULTS)["searches"][CONFIG]


@pytest.mark.parametrize("change", ["executable", "config", "tokens", "shell"])
def test_but_not_under_other_conditions(xtx, optimize, monkeypatch, change):
    optimize(WINS, before_start=interrupt_at(4))
    if change == "executable":
        xtx.put(EXE, NEWEST_ENGINE + "newer")
    elif change == "config":
        xtx.install(NEWEST_ENGINE, args=["--kv", "int8"])
    elif change == "shell":
        monkeypatch.setenv("STRATA_SH_STREAM", "1")
    assert len(optimize(WINS, *["--tokens", "4K"] * (change == "tokens")).started) == 6


@pytest.mark.parametrize("text", ["{", None])
def test_a_config_that_changes_meanwhile_is_not_written_and_the_figures_are_shown(xtx, optimize, text):
    def meddle(number):
        xtx.put(CONFIG, text) if text else xtx.install(NEWEST_ENGINE, env={GDN: "0"})

    result = optimize(WINS, before_start=meddle)
    assert (result.code, result["optimize"]["gain"]) == (1, 2.25)
    assert LT not in (xtx / CONFIG).read_text()


def test_a_table_that_only_a_unit_sets_must_be_set_for_our_starts_too(xtx, optimize, run, monkeypatch):
    enabled = "prefill gemm: hipBLASLt tuning enabled (1 rows, gfx1100, version 100202)"
    xtx.put(LOG, f"engine started: strata\n{enabled}\n")
    refused = optimize(WINS)
    assert (refused.code, refused.started) == (1, [])
    assert LT in str(run("optimize --dry-run")["findings"])
    assert not can_optimize(xtx.plan())
    monkeypatch.setenv(LT, xtx.table("/srv/tables"))
    assert ("gdn-chunked", "faster") in trials(optimize(WINS))


def test_a_dry_run_lists_the_trials_even_without_a_server(xtx, run):
    (xtx / f"{CHECKOUT}/serve/server.py").unlink()
    result = run("optimize --dry-run")
    assert names(result) == ["table", "prefill-ring", "gdn-chunked"]
    assert [finding["level"] for finding in result["findings"]] == ["warning"]


def test_taking_everything_back_takes_the_switches_too(xtx, optimize, run):
    before = (xtx / CONFIG).read_bytes()
    optimize(WINS)
    run("configure --write-env --off")
    run("configure --undo --all")
    assert (xtx / CONFIG).read_bytes() == before


def test_only_one_of_several_configs_is_written_and_the_next_run_takes_another(xtx, optimize):
    other = f"{CHECKOUT}/strata-other.json"
    shutil.copy(xtx / CONFIG, xtx / other)
    optimize(WINS)
    assert xtx.json(other)["env"] == {"MINE": "1"}
    assert optimize(WINS)["optimize"]["config"] == other


def test_where_the_defaults_are_right_nothing_starts(bare, optimize):
    bare.cards("r9700").rocm().install(NEWEST_ENGINE).write()
    result = optimize({})
    assert (result.code, result.started, result["optimize"]["trials"]) == (0, [], [])
    assert "defaults are right" in result.said("optimize-nothing")


def test_a_card_without_a_table_is_tuned_first(untuned, optimize, monkeypatch):
    untuned.put(f"{CHECKOUT}/serve/server.py"), untuned.script(f"{CHECKOUT}/.venv/bin/python", "")
    monkeypatch.setenv(*untuned.knobs().popitem())
    with mock.patch.object(tune, "find_tasks", wraps=tune.find_tasks) as find_tasks:
        assert trials(optimize(WINS, "--budget", "0")) == [("table", "faster")]
    assert find_tasks.call_args.args[1].budget == 0
    assert LT in untuned.json()["env"]


@pytest.mark.parametrize(("exe", "code"), [(SWITCHES_ENGINE, 0), (NEW_ENGINE, 4)], ids=["switches", "none"])
def test_where_that_fails_the_switches_are_still_tried(bare, optimize, exe, code):
    bare.cards("halo").rocm(hipblaslt="1.3.1").install(exe)
    result = optimize({"igpu-prompt-set": 1.5})
    assert result.code == code
    assert "No table could be tuned" in result.said("optimize-dropped")
    assert (IGPU in bare.json().get("env", {})) == (code == 0)


@pytest.mark.parametrize(
    "arguments",
    [["--budget", "-1"], ["--budget", "nan"], ["--runs", "0"], ["--tokens", "9"], ["--output", "x"]],
)
def test_bad_input(xtx, optimize, arguments):
    result = optimize({}, *arguments)
    assert (result.code, result.started) == (2, [])


def test_off_a_terminal_it_needs_yes_and_a_dry_run_changes_nothing(xtx, run):
    before = xtx.snapshot()
    assert run("optimize").code == 2
    assert run("optimize --dry-run")["optimize"]["trials"][0] == {"name": "table", "env": {}}
    assert xtx.snapshot() == before


def test_a_read_only_config_or_no_card_is_found_first(xtx, optimize):
    (xtx / CONFIG).chmod(0o444)
    result = optimize(WINS)
    assert (result.code, result.started) == (1, [])
    shutil.rmtree(xtx / "sys")
    assert optimize(WINS).code == 3
