"""`configure --off` and `--on`."""

import pytest

from tests.planner.support import (
    CURRENT_ENGINE,
    LIB,
    NEWEST_ENGINE,
    ROCBLAS,
    SWITCH_ENGINE,
    TUNING,
    column,
    shown,
    words,
)
from tests.support.hosts import CONFIG, FP16, LT, RB, STATE, SWITCH

OFF = {LT: "", SWITCH: "off", RB: ""}


@pytest.mark.parametrize("cards", [["7900xtx"], ["6900xt"], ["7900xtx", "r9700"]])
def test_off_is_remembered_and_on_brings_back_what_was_there(host, cards):
    host.cards(*cards).rocm(rocblas=ROCBLAS).checkout(SWITCH_ENGINE, env={"OTHER": "1"}).write()
    before = host.json()
    result = host.write("--off", "--strict")
    assert result.code == 0
    assert set(result.states) == {"off"}
    assert not any(column(result, "active"))
    assert host.json() == before | {"env": before["env"] | OFF}
    assert host.write()["written"] == []
    assert host.write("--off")["written"] == []
    assert host.run("check").code == 0
    assert all(column(host.write("--on"), "active"))
    assert host.json() == before
    assert host.write()["written"] == []
    assert host.write("--on")["written"] == []


@pytest.mark.parametrize("more", [{}, {SWITCH: "auto"}, {RB: "/for/another/card"}])
def test_the_users_own_values_come_back(xtx, more):
    xtx.checkout(CURRENT_ENGINE, lib_dirs=LIB, env={LT: f"../../..{xtx.table('/mine')}", **more})
    before = (xtx / CONFIG).read_bytes()
    xtx.write("--off")
    xtx.write()
    xtx.write("--on")
    assert (xtx / CONFIG).read_bytes() == before


def test_off_changes_nothing_else(xtx):
    xtx.checkout(CURRENT_ENGINE).write("--off")
    assert "lib_dirs" not in xtx.json()
    assert not (xtx / STATE / "shipped").exists()
    assert column(xtx.write("--on"), "active") == [True]


def test_off_silences_the_shell_and_the_engines_own_default(xtx):
    xtx.checkout(NEWEST_ENGINE, lib_dirs=LIB).table(TUNING)
    xtx.write("--off")
    text = xtx.text("check", env={LT: xtx.table("/mine")})
    assert text.code == 0
    assert words(text) == ["off"]
    assert len(shown(text)) == 1
    assert "runs without a table" in text.out
    assert "--on" in text.out


def test_off_outlasts_stratas_own_setup(xtx):
    mine = xtx.table("/mine")
    xtx.checkout(CURRENT_ENGINE, lib_dirs=LIB, env={LT: mine}).write("--off")
    assert xtx.checkout(lib_dirs=LIB, env={LT: xtx.table(TUNING)}).run("check").code == 5
    assert xtx.write().states == ["off"]
    assert xtx.json()["env"] == OFF


def test_on_after_an_upgrade_gives_the_table_that_fits_now(xtx):
    xtx.checkout(CURRENT_ENGINE).write()
    xtx.write("--off")
    xtx.rocm(hipblaslt="1.4.1").write("--on")
    assert xtx.json()["env"] == {LT: f"{STATE}/shipped/gfx1100-hipblaslt-100401.txt"}


@pytest.mark.parametrize("form", ["sh", "systemd", "json"])
def test_an_env_file(xtx, form):
    output = ["--output", xtx / "etc/strata.env"]
    xtx.write(*output, "--format", form, "--tables", (xtx / xtx.table("/mine")).parent)
    before = output[1].read_bytes()
    assert xtx.write(*output, "--off").states == ["off"]
    assert b"/mine" not in output[1].read_bytes()
    assert b"/opt/rocm/lib" in output[1].read_bytes()
    assert xtx.run("check", *output).code == 0
    assert xtx.write(*output)["written"] == []
    xtx.write(*output, "--on")
    assert output[1].read_bytes() == before


@pytest.mark.parametrize(
    ("card", "keys", "shell"),
    [
        ("7900xtx", {"env": {SWITCH: "off"}}, {}),
        ("7900xtx", {"hipblaslt_table": False}, {}),
        ("7900xtx", {}, {SWITCH: "0"}),
        ("6900xt", {"env": {FP16: "0"}}, {}),
        ("6900xt", {}, {FP16: "0"}),
    ],
)
def test_on_lifts_the_users_own_off(host, card, keys, shell):
    host.cards(card).rocm(rocblas=ROCBLAS).checkout(CURRENT_ENGINE, **keys)
    assert "--on" in host.run("detect", env=shell).said("table-off")
    assert column(host.write("--on", env=shell), "active") == [True]


def test_off_that_the_config_beats_is_not_called_off(xtx):
    xtx.checkout(CURRENT_ENGINE, lib_dirs=LIB, env={LT: xtx.table("/mine")})
    result = xtx.write("--off", "--output", xtx / "etc/strata.env")
    assert column(result, "active") == [True]
    assert "config-beats-output" in result.codes
    assert "table-off-ignored" not in result.codes


def test_off_is_for_one_config_and_can_be_undone(xtx):
    other = CONFIG.replace("model", "other")
    xtx.checkout(CURRENT_ENGINE).config(other, exe="engine/strata").write()
    result = xtx.write("--off", "--config", xtx / other)
    assert result["written"] == [other]
    assert [column(config, "state") for config in xtx.run("check")["configs"]] == [["matched"], ["off"]]
    xtx.run("configure", "--undo")
    assert [column(config, "active") for config in xtx.run("check")["configs"]] == [[True], [True]]


def test_a_run_with_another_state_folder_leaves_a_rocblas_table_off(host):
    host.cards("6900xt").rocm(rocblas=ROCBLAS).checkout(CURRENT_ENGINE).write()
    host.write("--off", "--state-dir", host / "home/me/state")
    result = host.write()
    assert result.states == ["off"]
    assert result["written"] == []
    assert "--on" in result.said("table-off")
    assert column(host.write("--on"), "active") == [True]


def test_off_is_remembered_when_the_env_file_is_edited_by_hand(xtx):
    file = xtx / "/etc/strata.env"
    xtx.write("--off", "--output", file)
    file.write_text(f"export {LT}=/mine/table.txt\n")
    result = xtx.write("--output", file)
    assert result.code == 0
    assert result.states == ["off"]
