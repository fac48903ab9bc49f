"""Which table is picked, and how it reaches the engine."""

import pytest

from tests.support.hosts import CHECKOUT, FP16, LT, NEW_ENGINE, OLD_ENGINE, RB, STATE, SWITCH, table_text

TUNING = f"{CHECKOUT}/engine/tuning"


def test_search_order(xtx):
    xtx.checkout()
    for folder in (f"{CHECKOUT}/tools/hip", TUNING, STATE):
        table = xtx.table(folder)
        assert xtx.run("configure")["env"] == {LT: table}
    mine = xtx.table("/mine", name="anything.txt")
    assert xtx.checkout(env={LT: mine}).run("configure")["env"] == {LT: mine}
    given = xtx.table("/given")
    assert xtx.run("configure", "--tables", xtx / "given")["env"] == {LT: given}


def test_a_new_local_table_replaces_our_copy_of_a_shipped_one(xtx):
    xtx.checkout().write()
    local = xtx.table(STATE)
    assert xtx.write()["env"] == {LT: local}


def test_every_near_miss_has_its_reason(host):
    host.cards("7900xtx").rocm(hipblaslt="1.3.1").checkout()
    folder, name = f"{CHECKOUT}/tools/hip", "gfx1100-hipblaslt-100301.txt"
    host.table(folder, version="100301", name="gfx1100-qwen-hipblaslt-100301.txt")
    host.table(folder, "gfx1101", "100301")
    host.table(folder, version="100202", name=name)
    host.put(f"{TUNING}/{name}", "\ufeff" + table_text(version="100301"))
    host.put(f"{STATE}/{name}", "STRATA_HIPBLASLT_TUNING_V1 gfx1100 100301\n")
    host.put(f"{folder}/gfx1100-shapes.txt", "{}")
    result = host.run("detect")
    assert result.states == ["missing"]
    assert name in result.said("table-missing")
    assert "tune-missing" in result.said("table-missing")
    assert f"{TUNING}/{name}" in result.said("table-refused")
    assert "BOM" in result.said("table-refused")
    for reason in (
        "not named",
        "shares no solution ids",
        "it is for hipBLASLt 1.2.2",
        "no rows",
        "100401.txt",
    ):
        assert reason in result.said("table-near-miss")
    assert "shapes" not in result.out


@pytest.mark.parametrize(
    ("version", "expected"), [("1.4.1", "gfx1100-hipblaslt-100401.txt"), ("1.3.1", None)]
)
def test_a_stale_path_is_replaced_or_removed(xtx, version, expected):
    xtx.checkout(env={"OTHER": "1"}).write()
    stale = xtx.rocm(hipblaslt=version).run("check")
    assert stale.code == 5
    assert "table-stale" in stale.codes
    xtx.write()
    assert xtx.json()["env"] == {"OTHER": "1"} | ({LT: f"{STATE}/shipped/{expected}"} if expected else {})
    assert xtx.run("check").code == (0 if expected else 4)


def test_a_relative_path_is_taken_from_cwd_and_left_as_it_is(xtx):
    table = xtx.table(f"{CHECKOUT}/tools/hip")
    result = xtx.checkout(lib_dirs=["/opt/rocm/lib"], env={LT: table.removeprefix(CHECKOUT + "/")}).write()
    assert result["written"] == []
    assert result["env"] == {LT: table}


def test_a_configured_sibling_or_v2_table_is_kept_with_a_warning(xtx):
    sibling = xtx.table("/mine", "gfx1101")
    result = xtx.checkout(env={LT: sibling}).write()
    assert xtx.json()["env"] == {LT: sibling}
    assert "table-sibling" in result.codes
    xtx.rocm(hipblaslt="1.6.0").put(
        "/v2.txt", "STRATA_HIPBLASLT_TUNING_V2 gfx1100 100500\nf16 1 1 1 1 1 Cijk\n"
    )
    result = xtx.checkout(env={LT: "/v2.txt"}).write()
    assert xtx.json()["env"] == {LT: "/v2.txt"}
    assert "table-v2" in result.codes


@pytest.mark.parametrize(
    ("card", "keys", "shell"),
    [
        ("7900xtx", {"env": {SWITCH: " Off "}}, {}),
        ("7900xtx", {"env": {SWITCH: False}}, {}),
        ("7900xtx", {}, {SWITCH: "0"}),
        ("7900xtx", {"hipblaslt_table": False}, {}),
        ("6900xt", {"env": {FP16: "0"}}, {}),
        ("6900xt", {"env": {FP16: True}}, {}),
        ("6900xt", {}, {FP16: ""}),
    ],
)
def test_the_users_off_stands(host, card, keys, shell):
    host.cards(card).rocm(rocblas="5.6.0.8d1ae90e").checkout(lib_dirs=["/opt/rocm/lib"], **keys)
    result = host.write("--strict", env=shell)
    assert result.code == 0
    assert result.states == ["off"]
    assert result["written"] == []
    assert "lies unused" in result.said("table-off")


def test_a_path_beats_the_off_switch(xtx):
    assert xtx.checkout(env={SWITCH: "off", LT: xtx.table("/mine")}).run("detect").states == ["matched"]
    assert "table-off-ignored" in xtx.run("detect").codes


def test_an_engine_without_the_loader_needs_no_table(host):
    result = host.cards("6900xt").rocm().checkout(exe=OLD_ENGINE).run("detect", "--strict")
    assert result.code == 0
    assert result.states == ["not-needed"]


def test_cwsr(host):
    host.cards("780m").rocm().table(STATE, "gfx1103")
    assert "cwsr-enabled" in host.run("detect").codes
    host.put("sys/module/amdgpu/parameters/cwsr_enable", "0\n")
    assert "cwsr-enabled" not in host.run("detect").codes


@pytest.fixture
def two(host):
    return host.cards("r9700", "7900xtx").rocm()


def test_auto_takes_the_folder_where_the_engine_has_the_switch(two):
    two.checkout(exe=NEW_ENGINE, env={LT: two.table("/mine")})
    before = (two / f"{CHECKOUT}/strata-model.json").read_bytes()
    assert two.write().states == ["matched", "matched"]
    assert two.json()["env"] == {SWITCH: "on"}
    assert (two / f"{TUNING}/gfx1100-hipblaslt-100202.txt").read_text() == table_text()
    assert two.run("check").code == 0
    two.run("configure", "--undo")
    assert (two / f"{CHECKOUT}/strata-model.json").read_bytes() == before
    assert not list((two / TUNING).iterdir())


def test_the_folder_silences_a_path_in_the_shell(two):
    two.checkout(exe=NEW_ENGINE).write(env={LT: "/from/the/shell.txt"})
    assert two.json()["env"] == {LT: "", SWITCH: "on"}
    assert two.run("check").code == 0


def test_our_copy_in_the_folder_is_replaced_but_never_anothers_file(two):
    two.checkout(exe=NEW_ENGINE).write()
    copy = two / f"{TUNING}/gfx1100-hipblaslt-100202.txt"
    two.table(STATE, solution=8)
    two.write()
    assert copy.read_text() == table_text(solution=8)
    copy.write_text("someone's")
    assert two.write("--table-mode", "folder").code == 2
    assert two.write().states == ["matched", "unserved"]
    assert copy.read_text() == "someone's"


def test_an_old_engine_serves_the_first_card(two):
    result = two.checkout(exe=OLD_ENGINE).write("--strict")
    assert result.code == 4
    assert result.states == ["matched", "unserved"]
    assert "--table-mode list" in result.said("table-unserved")
    assert two.write("--table-mode", "list").states == ["matched", "matched"]
    assert two.write()["written"] == []  # auto keeps the list


@pytest.mark.parametrize("flags", [("--gpu", "1"), ("--arch", "gfx1100")])
def test_narrowing_never_drops_the_table_of_a_card_in_use(two, flags):
    two.checkout(gpu=[0, 1]).write()
    result = two.write(*flags)
    assert [table["arch"] for table in result["tables"]] == ["gfx1100"]
    assert result["written"] == []


def test_a_single_table_stays_with_the_card_in_use(two):
    mine = two.table("/mine", "gfx1201")
    result = two.checkout(exe=OLD_ENGINE, gpu=0, env={LT: mine}).write("--gpu", "1")
    assert result.states == ["unserved"]
    assert two.json()["env"] == {LT: mine}


def test_rocblas_takes_a_folder_for_several(host):
    host.cards("6900xt", "6700xt").rocm(rocblas="5.6.0.8d1ae90e").checkout()
    host.table(f"{CHECKOUT}/tools/hip", "gfx1031", "5.6.0.8d1ae90e")
    host.write()
    assert host.json()["env"] == {RB: f"{STATE}/rocblas", FP16: "1"}
    assert len(list((host / f"{STATE}/rocblas").glob("gfx103[01]-rocblas-5.6.0.8d1ae90e.txt"))) == 2
    assert host.run("check").code == 0


def test_a_rocblas_folder_is_kept_and_woken(host):
    host.cards("6900xt").rocm(rocblas="5.2.0.").checkout(env={RB: "/mine"}).table(
        "/mine", "gfx1030", "5.2.0."
    )
    idle = host.run("check")
    assert idle.code == 5
    assert "table-idle" in idle.codes
    assert idle["tables"][0]["active"] is False
    host.write()
    assert host.json()["env"] == {RB: "/mine", FP16: "1"}


def test_a_newer_engine_takes_the_fp16_route_by_itself(host):
    exe = "x" * ((1 << 18) - 9) + f"{FP16}=0 keeps the old route{NEW_ENGINE}"  # across two reads
    host.cards("6900xt").rocm(rocblas="5.2.0.").checkout(
        exe, env={RB: host.table("/mine", "gfx1030", "5.2.0.")}
    )
    result = host.run("check")
    assert result["tables"][0]["active"] is True
    assert "table-idle" not in result.codes


def test_a_siblings_table_that_we_wrote_is_no_choice_of_the_users(host):
    host.cards("7800xt", "7900xtx").rocm().checkout(gpu=[0, 1]).write()
    host.checkout(gpu=1, env=host.json()["env"]).write()
    assert host.json()["env"] == {LT: f"{STATE}/shipped/gfx1100-hipblaslt-100202.txt"}
    host.checkout(gpu=0, env=host.json()["env"]).write()
    assert host.json()["env"] == {LT: f"{STATE}/shipped/gfx1101-hipblaslt-100202.txt"}


@pytest.mark.parametrize("exe", [OLD_ENGINE, NEW_ENGINE])
def test_auto_never_takes_the_users_working_table_away(two, exe):
    two.table(TUNING, solution=9)
    mine = two.table("/mine")
    assert two.checkout(exe, env={LT: mine}).write().states == ["unserved", "matched"]
    assert two.json()["env"] == {LT: mine}


def test_single_is_remembered(two):
    two.checkout().write("--table-mode", "single")
    assert two.run("check").code == 4
    assert two.write()["written"] == []
    assert two.write("--table-mode", "list").states == two.run("check").states == ["matched", "matched"]


def test_gpu_leaves_a_config_for_another_card_alone(two):
    assert "gpu-not-used" in two.checkout(gpu=0).run("detect", "--gpu", "1").codes
    result = two.config(f"{CHECKOUT}/strata-z.json", exe="engine/strata", gpu=1).write("--gpu", "1")
    assert result["written"][1:] == [f"{CHECKOUT}/strata-z.json"]
    assert "env" not in two.json()


def test_a_mask_in_the_admins_shell_costs_no_card_its_table(two):
    two.checkout().write()
    assert two.write(env={"HIP_VISIBLE_DEVICES": "0"})["written"] == []


def test_variables_that_need_a_copy_first_say_so(two):
    result = two.checkout(NEW_ENGINE).text("configure", "--format", "sh", "--strict")
    assert result.code == 4
    assert "--write-env" in result.err


def test_what_we_added_goes_when_it_is_of_no_use_but_the_fp16_route_pays_by_itself(host):
    host.cards("6900xt").rocm("/opt/rocm-10.0", rocblas="5.6.0.8d1ae90e").checkout(lib_dirs=["/users"])
    assert "rounding" in host.write().codes
    (host / "opt/rocm-10.0").rename(host / "removed")
    host.rocm("/opt/rocm-10.1", rocblas="5.7.0.abc").write()
    assert host.json()["lib_dirs"] == ["/opt/rocm-10.1/lib", "/users"]
    assert host.json()["env"] == {FP16: "1"}


def test_a_path_that_a_list_cannot_hold_is_named(two):
    table = two.table("/a:b")
    result = two.run("configure", "--tables", two / "a:b", "--table-mode", "list")
    assert result.code == 2
    assert f"cannot hold {table}, " in result.said("bad-input")


def v2_table(version):
    return f"STRATA_HIPBLASLT_TUNING_V2 gfx1100 {version}\nf16 640 2560 640 4096 7 Cijk\n"


def test_a_v2_table_is_used_only_where_the_config_names_it(xtx):
    xtx.rocm(hipblaslt="1.6.0").put(f"{STATE}/gfx1100-hipblaslt-100600.txt", v2_table(100600))
    assert xtx.run("detect").states == ["missing"]


@pytest.mark.parametrize(("installed", "made_for"), [("1.6.0", 100401), ("1.3.1", 100500)])
def test_a_v2_table_spans_versions_only_if_both_are_new_enough(xtx, installed, made_for):
    xtx.rocm(hipblaslt=installed).checkout(env={LT: "/v2.txt"}).put("/v2.txt", v2_table(made_for))
    assert xtx.run("detect").states == ["missing"]


def test_another_generation_is_no_sibling(xtx):
    result = xtx.checkout(env={LT: xtx.table("/mine", "gfx1201")}).run("check")
    assert result["tables"][0]["active"] is False
    assert "table-stale" in result.codes
