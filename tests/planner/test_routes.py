"""The FP16 route: rocBLAS tables need it, and it bypasses hipBLASLt on every card."""

import pytest

from tests.planner.support import (
    CURRENT_ENGINE,
    LIB,
    ODD_ENGINE,
    ROCBLAS,
    SWITCH_ENGINE,
    TUNING,
    column,
    shown,
    with_log,
    words,
)
from tests.support.hosts import CHECKOUT, FP16, LT, OLD_ENGINE, RB, STATE, SWITCH, table_text

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


@pytest.fixture
def mixed(host):
    return host.cards("7900xtx", "6900xt").rocm(rocblas=ROCBLAS)


def test_a_current_engine_serves_both_kinds_of_card_without_the_variable(mixed):
    result = mixed.checkout(CURRENT_ENGINE, gpu=[0, 1]).write("--strict")
    assert result.code == 0
    assert column(result, "active") == [True, True]
    assert set(mixed.json()["env"]) == {LT, RB}
    assert shown(mixed.text("check")) == []


@pytest.mark.parametrize("exe", [SWITCH_ENGINE, ODD_ENGINE, None])
def test_an_older_engine_is_told_of_the_trade(mixed, exe):
    result = mixed.checkout(exe, gpu=[0, 1]).write("--strict")
    assert result.code == 4
    assert column(result, "active") == [True, False]
    assert FP16 not in mixed.json()["env"]
    assert "would cost gfx1100 its table" in result.said("fp16-route-shared")


@pytest.mark.parametrize(
    ("flags", "shell"),
    [(["--gpu", "1"], {}), (["--arch", "gfx1030"], {}), ([], {"HIP_VISIBLE_DEVICES": "1"})],
)
@pytest.mark.parametrize("by_switch", [False, True])
def test_no_narrowed_run_sets_it_at_another_cards_cost(mixed, flags, shell, by_switch):
    table = mixed.table(TUNING)
    mixed.checkout(SWITCH_ENGINE, lib_dirs=LIB, env={SWITCH: "on"} if by_switch else {LT: table})
    mixed.write(*flags, env=shell)
    assert FP16 not in mixed.json()["env"]
    assert column(mixed.run("detect"), "active") == [True, False]


def test_nor_at_the_cost_of_a_card_that_only_this_shell_hides(mixed):
    mixed.checkout(SWITCH_ENGINE).write(env={"HIP_VISIBLE_DEVICES": "1"})
    assert FP16 not in mixed.json()["env"]
    mixed.checkout(env={"HIP_VISIBLE_DEVICES": "1"}).write()
    assert FP16 in mixed.json()["env"]


def test_a_card_that_the_config_leaves_out_is_no_reason_against_it(mixed):
    result = mixed.checkout(SWITCH_ENGINE, gpu=1).write()
    assert column(result, "active") == [True]
    assert mixed.json()["env"][FP16] == "1"


def test_our_variable_goes_when_a_card_joins_that_loses_by_it(mixed):
    mixed.checkout(SWITCH_ENGINE, gpu=1).write()
    mixed.checkout(gpu=[0, 1], env=mixed.json()["env"])
    assert "takes gfx1100 off its table" in mixed.run("check").said("table-bypassed")
    assert column(mixed.write(), "active") == [True, False]


@pytest.mark.parametrize("value", ["1", "1x", 1])
def test_the_users_own_variable_is_named_and_left(xtx, value):
    result = xtx.checkout(CURRENT_ENGINE, env={FP16: value}).write("--strict")
    assert result.code == 4
    assert column(result, "active") == [False]
    assert column(result, "evidence") == [None]
    assert f"remove {FP16}" in result.said("table-bypassed")
    assert xtx.json()["env"][FP16] == value
    text = xtx.text("check")
    assert words(text) == ["untuned"]
    assert len(shown(text)) == 1


def test_the_variable_in_the_shell_counts_too(xtx):
    xtx.checkout(CURRENT_ENGINE).write()
    result = xtx.run("check", env={FP16: "1"})
    assert result.code == 4
    assert f"unset {FP16}" in result.said("table-bypassed")


@pytest.mark.parametrize("value", ["0", "", "true", "on", " 1"])
def test_any_other_value_is_off(xtx, value):
    assert column(xtx.checkout(CURRENT_ENGINE, env={FP16: value}).write(), "active") == [True]


def test_removing_it_is_no_cure_where_the_other_card_needs_it(mixed):
    result = mixed.checkout(SWITCH_ENGINE, env={FP16: "1"}).write()
    assert column(result, "active") == [False, True]
    assert "gfx1030 needs it" in result.said("table-bypassed")


@pytest.mark.parametrize(
    ("exe", "env", "library"),
    [
        (CURRENT_ENGINE, {}, "rocblas"),
        (CURRENT_ENGINE, {FP16: "0"}, "hipblaslt"),
        (SWITCH_ENGINE, {}, "hipblaslt"),
        (SWITCH_ENGINE, {FP16: "1"}, "rocblas"),
    ],
)
def test_the_780ms_library_follows_its_route(host, exe, env, library):
    result = host.cards("780m").rocm(hipblaslt="1.4.1").checkout(exe, env=env).write()
    assert column(result, "library") == [library]
    assert ("cwsr-enabled" in result.codes) == (library == "hipblaslt")


def test_under_windows_it_stays_with_hipblaslt(host):
    host.put("strata-setup-capture.json", '{"version": 1, "windows": true, "env": {}}')
    host.put("C/Strata/engine/strata.exe", CURRENT_ENGINE)
    host.config("C/Strata/strata-a.json", exe="engine/strata.exe")
    result = host.run("detect", "--engine", host / "C/Strata", "--arch", "gfx1103")
    assert column(result, "library") == ["hipblaslt"]
    assert len(result["configs"]) == 1


def test_its_owner_is_told_why_the_old_table_no_longer_counts(host):
    host.cards("780m").rocm().checkout(CURRENT_ENGINE, env={LT: host.table("/mine", "gfx1103")})
    assert "hipBLASLt table is idle" in host.run("detect").said("table-missing")


def test_an_integrated_card_posing_as_gfx1030_lacks_the_default(host):
    host.cards("igpu").rocm(rocblas=ROCBLAS)
    env = {OVERRIDE: "10.3.0", RB: host.table("/mine", "gfx1030", ROCBLAS)}
    assert column(host.checkout(CURRENT_ENGINE, lib_dirs=LIB, env=env).run("check"), "active") == [False]
    assert column(host.write(), "active") == [True]
    assert host.json()["env"][FP16] == "1"


@pytest.mark.parametrize("exe", [SWITCH_ENGINE, OLD_ENGINE + FP16, OLD_ENGINE, None])
def test_the_switch_is_named_even_with_no_table(host, exe):
    host.cards("6700xt").rocm().checkout(exe)
    assert f"{FP16}" in host.text("detect").out


def test_a_current_engine_needs_no_word_of_it(host):
    assert FP16 not in host.cards("6700xt").rocm().checkout(CURRENT_ENGINE).text("detect").out


def test_the_engines_tip_is_passed_on(host):
    log = f"strata prefill: HIP device 0 gfx1030 - tip: {FP16}=1 reads prompts faster\n"
    assert f'"{FP16}": "1"' in with_log(host, log).said("fp16-route-off")


def test_the_opt_out_of_community_tables(host):
    opt_out = {"STRATA_AMD_COMMUNITY_TUNING": "0"}
    host.cards("6900xt").rocm(rocblas="5.4.0.ad84daa81c").checkout(CURRENT_ENGINE).write()
    result = host.run("check", env=opt_out)
    assert result.states == ["off"]
    assert column(result, "active") == [False]
    assert "unset STRATA_AMD_COMMUNITY_TUNING" in result.said("table-off")
    assert column(host.rocm(rocblas=ROCBLAS).write(env=opt_out), "active") == [True]


def test_a_table_of_default_rows_is_no_tuning(host):
    host.put(f"{CHECKOUT}/all.txt", table_text("gfx1031", ROCBLAS, "default"))
    host.cards("6700xt").rocm(rocblas=ROCBLAS).checkout(CURRENT_ENGINE, lib_dirs=LIB, env={RB: "all.txt"})
    result = host.run("detect")
    assert result.states == ["missing"]
    assert "keep the default kernel" in result.said("table-missing")


def test_a_rocblas_table_serves_any_card_on_that_route(xtx):
    table = xtx.rocm(rocblas=ROCBLAS).table(STATE, "gfx1100", ROCBLAS)
    result = xtx.checkout(CURRENT_ENGINE, lib_dirs=LIB, env={RB: table, FP16: "1"}).run("check")
    assert result.code == 0
    assert column(result, "library") == ["rocblas"]
    assert column(result, "active") == [True]
