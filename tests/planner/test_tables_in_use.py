"""Tables that are there, but are no tuning; and tables that we must leave or restore."""

import shutil

import pytest

from tests.planner.support import CURRENT_ENGINE, LIB, ROCBLAS, TUNING, column, shown, words
from tests.support import kernels
from tests.support.hosts import CHECKOUT, LT, STATE, SWITCH, table_text
from tests.support.shared import REPOSITORY

MADE_UP = "STRATA_HIPBLASLT_TUNING_V1 gfx1100 100301\nf16 8 8 8 16 7\n"
NAME = "gfx1100-hipblaslt-100202.txt"


def test_a_table_of_a_made_up_case_is_no_tuning(untuned):
    untuned.checkout(CURRENT_ENGINE)
    untuned.run("tune-missing", "--write-env", "--case", "f16,16,8,8,8", env=untuned.knobs())
    result = untuned.run("check")
    assert result.code == 4
    assert result.states == ["missing"]
    assert column(result, "active") == [False]
    assert "covers none of the shapes" in result.said("table-other-shapes")
    assert len(shown(untuned.text("check"))) == 1
    assert column(untuned.run("tune-missing", "--write-env", env=untuned.knobs()), "active") == [True]


def test_nor_is_such_a_table_that_the_config_names(untuned):
    untuned.put("/made-up.txt", MADE_UP)
    result = untuned.checkout(CURRENT_ENGINE, env={LT: "/made-up.txt"}).write()
    assert result.states == ["missing"]
    assert untuned.json()["env"] == {LT: "/made-up.txt"}
    assert column(untuned.run("tune-missing", "--write-env", env=untuned.knobs()), "active") == [True]


def test_tuning_cures_a_siblings_table_that_we_leave_in_place(untuned):
    untuned.checkout(CURRENT_ENGINE, env={LT: untuned.table("/mine", "gfx1101", "100301")})
    assert "tune-missing" in untuned.write().said("table-missing")
    assert column(untuned.run("tune-missing", "--write-env", env=untuned.knobs()), "active") == [True]


def test_a_siblings_table_whose_ids_fit_is_still_uncertain(xtx):
    kernels.install(xtx)
    xtx.checkout(CURRENT_ENGINE, lib_dirs=LIB, env={LT: xtx.table("/mine", "gfx1101", solution=100)})
    assert "older engines refuse" in xtx.run("check").said("table-sibling")
    assert words(xtx.text("check")) == ["uncertain"]


@pytest.mark.parametrize("cards", [["7900xtx"], ["6900xt", "6700xt"]])
def test_a_write_restores_a_state_folder_that_is_gone(host, cards):
    host.cards(*cards).rocm(rocblas="5.4.0.ad84daa81c").checkout(CURRENT_ENGINE).write()
    shutil.rmtree(host / STATE)
    result = host.run("check")
    assert result.code == 5
    assert not any(column(result, "active"))
    assert "configure --write-env" in result.said("table-path-dead")
    assert all(column(host.write(), "active"))


@pytest.mark.parametrize("folder", [TUNING, f"{CHECKOUT}/tools/hip"])
def test_the_engines_fuller_table_replaces_our_copy(xtx, folder):
    xtx.checkout(CURRENT_ENGINE).write()
    xtx.put(f"{folder}/{NAME}", (REPOSITORY / "tables" / NAME).read_text() + "f16 1280 2560 1280 64 7\n")
    assert xtx.run("check").code == 5
    assert words(xtx.text("check")) == ["outdated"]
    assert column(xtx.write(), "provenance") == ["engine"]
    assert xtx.run("check").code == 0


def test_the_users_rocblas_table_stays_theirs_once_it_is_gathered_with_another(host):
    version = "5.4.0.ad84daa81c"
    mine = host.cards("6900xt", "6700xt").rocm(rocblas=version).table("/mine", "gfx1030", version)
    result = host.checkout(CURRENT_ENGINE, env={"STRATA_ROCBLAS_TUNING": mine}).write()
    assert column(result, "active") == [True, True]
    assert result["tables"][0]["rows"] == 1
    assert host.write()["written"] == []


@pytest.mark.parametrize("other", ["r9700", "halo"])
def test_an_unknown_engine_keeps_the_tables_that_it_may_find_by_itself(host, other):
    host.cards("7900xtx", other).rocm().checkout(lib_dirs=LIB).table(TUNING)
    host.table(TUNING, "gfx1151")
    host.write()
    assert host.json().get("env") == ({LT: f"{TUNING}/{NAME}"} if other == "r9700" else None)


def test_a_stale_path_goes_without_baring_the_shells(xtx):
    shell = {LT: "/older.txt"}
    xtx.rocm(hipblaslt="1.3.1").checkout(CURRENT_ENGINE, env={LT: "/gone.txt"}).write(env=shell)
    assert xtx.json()["env"] == {LT: ""}
    assert xtx.write(env=shell)["written"] == []


def test_the_shells_table_stays_once_it_is_in_the_config(xtx):
    shell = {LT: xtx.checkout(CURRENT_ENGINE).table(TUNING)}
    xtx.table(STATE, solution=8)
    assert xtx.write(env=shell)["env"] == shell
    assert xtx.write(env=shell)["written"] == []


def test_no_config_replaces_the_copy_that_another_counts_on(host):
    host.cards("7900xtx", "r9700").rocm().checkout(CURRENT_ENGINE)
    host.config(f"{CHECKOUT}/strata-z.json", exe="engine/strata", env={LT: host.table("/mine")}).write()
    assert host.write()["written"] == []


def test_a_poorer_one_does_not(xtx):
    xtx.checkout(CURRENT_ENGINE).write()
    xtx.table(TUNING)
    assert xtx.write()["written"] == []


def test_the_users_table_stays_and_a_fuller_one_is_offered(xtx):
    mine = xtx.table("/mine")
    result = xtx.checkout(CURRENT_ENGINE, env={LT: mine}).write()
    assert result["env"] == {LT: mine}
    assert "tables use" in result.said("table-fuller")


def test_an_added_table_counts_after_tuning_found_nothing(untuned):
    untuned.checkout(CURRENT_ENGINE).run("tune-missing", env=untuned.knobs(slow="all"))
    assert untuned.run("detect").states == ["not-needed"]
    untuned.run("tables add", untuned / untuned.table("/new", version="100301"))
    assert column(untuned.write(), "active") == [True]


@pytest.mark.parametrize("line", ["\f", "\v", " \f ", "\f# a comment"])
def test_the_engine_refuses_a_line_of_odd_white_space(xtx, line):
    xtx.put("/mine.txt", f"{table_text()}{line}\n")
    result = xtx.checkout(CURRENT_ENGINE, lib_dirs=LIB, env={LT: "/mine.txt"}).run("check")
    assert column(result, "active") == [False]
    assert "line 4: a form feed" in result.said("table-refused")


@pytest.mark.parametrize(
    ("card", "variable", "header"),
    [
        ("7900xtx", LT, "STRATA_HIPBLASLT_TUNING_V3 gfx1100 100202 more"),
        ("6900xt", "STRATA_ROCBLAS_TUNING", f"STRATA_ROCBLAS_TUNING_V2 gfx1030 {ROCBLAS}"),
    ],
)
def test_a_table_that_is_newer_than_we_are_is_left_alone(host, card, variable, header):
    host.cards(card).rocm(rocblas=ROCBLAS).put("/new.txt", f"{header}\nanything\n")
    result = host.checkout(CURRENT_ENGINE, lib_dirs=LIB, env={variable: "/new.txt"}).write()
    assert result["written"] == []
    assert result.states == ["unknown"]
    assert column(result, "active") == [False]
    assert "upgrade strata-setup" in result.said("table-newer")


def test_the_engines_own_file_is_never_replaced(host):
    host.cards("7900xtx", "r9700").rocm().checkout(CURRENT_ENGINE).table(TUNING, solution=1)
    host.table(STATE, solution=2)
    assert "never replace" in host.write().said("table-not-replaced")
    assert (host / f"{TUNING}/{NAME}").read_text() == table_text(solution=1)


def test_a_table_that_the_engine_has_but_is_not_told_to_use(xtx):
    xtx.checkout(CURRENT_ENGINE).table(TUNING)
    assert "table-not-switched-on" in xtx.run("check").codes


def test_planning_for_one_architecture_costs_no_other_its_table(host):
    host.cards("7900xtx", "r9700").rocm().checkout(CURRENT_ENGINE, lib_dirs=LIB, env={SWITCH: "on"})
    host.table(TUNING)
    assert column(host.write("--arch", "gfx1201"), "active") == [True]
    assert column(host.run("check"), "active") == [True, True]
