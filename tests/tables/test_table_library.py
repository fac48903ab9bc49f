"""The user's library: nothing is lost, `tables use` chooses, and `tables remove` spares what is in use."""

import json
import shutil

import pytest

from tests.support import builds
from tests.support.hosts import CHECKOUT, CONFIG, LT, NEW_ENGINE, RB, STATE, table_text
from tests.support.shared import REPOSITORY

OTHER = f"{CHECKOUT}/strata-other.json"


def add(host, solution, **header):
    return host.run("tables add", host / host.table("/downloads", solution=solution, **header))["files"][0][
        "id"
    ]


def planned(host, *arguments):
    return [config["tables"][0]["id"] for config in host.run("detect", *arguments)["configs"]]


def listed(host):
    return {file["id"]: file for file in host.run("tables list")["files"]}


def timings(host):
    records = (json.loads(path.read_text()) for path in (host / STATE).glob("tables/*/record.json"))
    return [record["measurements"] for record in records if record["measurements"]]


def refusal(host, *arguments):
    before = host.snapshot()
    result = host.run(*arguments)
    assert result.code == 2
    assert host.snapshot() == before
    return result.said("bad-input")


@pytest.fixture
def two_configs(xtx):
    return xtx.checkout().config(OTHER, exe="engine/strata", cwd=CHECKOUT)


@pytest.fixture
def first_release(host):
    shutil.copytree(REPOSITORY / "tests/stored/v1", host.root, dirs_exist_ok=True)
    host.cards("7900xtx", "9060xt").rocm(hipblaslt="1.3.0").checkout(**host.json())
    host.put("/opt/rocm/lib/libhipblaslt.so.1", "one build")
    return host


def test_adding_never_loses_a_tuned_table_or_its_timings(untuned):
    tuned = untuned.run("tune-missing", "--write-env", env=untuned.knobs())["tables"][0]
    measured = timings(untuned)
    added = [add(untuned, solution, version="100301") for solution in (8, 9)]
    assert planned(untuned) == added[1:]
    again = untuned.run("tables add", untuned / tuned["path"])
    assert again["files"][0]["provenance"] == "tuned"
    assert planned(untuned) == [tuned["id"]]
    assert measured
    assert timings(untuned) == measured
    assert listed(untuned).keys() >= {tuned["id"], *added}


def test_a_table_of_the_config_that_is_added_later_counts_as_added(host):
    builds.install(host.cards("7900xtx"), "1.6.0", 100)
    mine = host.put("/mine.txt", builds.table(100600, 100))
    assert host.checkout(env={LT: "/mine.txt"}).write()["tables"][0]["provenance"] == "config"
    assert host.run("tables add", mine)["files"][0]["provenance"] == "added"


def test_a_choice_holds_for_each_config_from_the_next_write_on(two_configs):
    host = two_configs
    [shipped, _] = planned(host)
    added = add(host, 8)
    host.write()
    config = host.json()
    result = host.text("tables use", shipped.upper())
    assert result.code == 0
    assert "Next: strata-setup configure --write-env" in result.out
    assert host.json() == config
    assert host.run("check").code == 5
    host.write()
    add(host, 9)
    assert planned(host) == [shipped, shipped]
    assert host.run("check").code == 0
    host.run("tables use", added, "--config", host / OTHER)
    assert planned(host) == [shipped, added]


def test_a_choice_holds_for_an_env_file(xtx):
    older, _ = add(xtx, 8), add(xtx, 9)
    xtx.write()
    xtx.run("tables use", older)
    assert xtx.write()["tables"][0]["id"] == older
    assert xtx.run("check").code == 0


def test_choosing_for_one_card_leaves_the_others_choice(host):
    host.cards("7900xtx", "r9700").rocm().checkout(exe=NEW_ENGINE, gpu=[0, 1])
    shipped = [table["id"] for table in host.run("detect")["tables"]]
    add(host, 8), add(host, 9, arch="gfx1201")
    for table_id in shipped:
        host.run("tables use", table_id)
    assert [table["id"] for table in host.write()["tables"]] == shipped


def test_a_chosen_file_is_copied(xtx):
    xtx.checkout(env={LT: xtx.table("/own")})
    download = xtx / xtx.table("/downloads", solution=8)
    [kept] = xtx.run("tables use", download)["written"]
    download.unlink()
    assert xtx.write()["env"] == {LT: kept}


def test_a_table_chosen_from_a_given_folder_outlives_that_option(xtx):
    xtx.checkout().table("/given", solution=8)
    [given] = planned(xtx, "--tables", xtx / "given")
    xtx.run("tables use", given, "--tables", xtx / "given")
    assert planned(xtx) == [given]
    result = xtx.run("tables use", add(xtx, 9), "--tables", xtx / "given")
    assert "leave out --tables" in result.said("table-not-chosen")


def test_the_user_may_choose_another_models_table(xtx):
    glm = xtx.checkout().put("/glm.txt", table_text().replace("640", "111"))
    result = xtx.run("tables use", glm)
    assert result.codes == {"table-other-shapes"}
    assert planned(xtx) == [result["files"][0]["id"]]


def test_what_cannot_be_chosen(xtx):
    ids = {file["path"].rpartition("/")[2]: table_id for table_id, file in listed(xtx).items()}
    assert "tables list" in refusal(xtx, "tables use", "0123abcd")
    assert "cannot read" in refusal(xtx, "tables use", "absent.txt")
    assert "selected cards are gfx1100" in refusal(xtx, "tables use", ids["gfx1101-hipblaslt-100202.txt"])
    unnamed = xtx.put("/unnamed.txt", table_text(version="100500"))
    assert "names are not known" in refusal(xtx, "tables use", unnamed)
    assert "cannot be carried" in refusal(xtx, "tables use", ids["gfx1100-hipblaslt-100100.txt"])
    shutil.rmtree(xtx / "sys")
    assert xtx.run("tables use", ids["gfx1100-hipblaslt-100202.txt"]).code == 3


def test_remove_drops_a_table_with_its_record_and_its_choice(xtx):
    xtx.checkout()
    staying, going = add(xtx, 8), add(xtx, 9)
    xtx.run("tables use", going)
    assert "Removed" in xtx.text("tables remove", going).out
    assert [path.name for path in (xtx / STATE / "tables").iterdir()] == [staying]
    assert going not in (xtx / STATE / "ledger.json").read_text()
    assert "no table has the id" in refusal(xtx, "tables remove", going)


def test_only_a_kept_table_is_removed(xtx):
    xtx.checkout().table(f"{CHECKOUT}/tools/hip")
    for file in (
        file for file in listed(xtx).values() if file["path"].endswith("gfx1100-hipblaslt-100202.txt")
    ):
        assert "not a kept table" in refusal(xtx, "tables remove", file["id"])


def test_remove_never_follows_a_link_to_the_users_own_file(xtx):
    xtx.link(f"{STATE}/gfx1100-hipblaslt-100202.txt", xtx.table("/own"))
    assert "is a link" in refusal(xtx, "tables remove", xtx.run("detect")["tables"][0]["id"])


def test_a_table_is_removed_only_once_no_config_uses_it(two_configs):
    host = two_configs
    first = add(host, 8)
    host.write()
    add(host, 9)
    host.write("--config", host / CONFIG)
    assert f"used by {OTHER} " in refusal(host, "tables remove", first, "--config", host / CONFIG)
    host.write()
    assert host.run("tables remove", first).code == 0


@pytest.mark.parametrize("switched_off", [False, True])
def test_a_config_that_only_the_ledger_knows_keeps_its_table(xtx, switched_off):
    far = ("--config", xtx.checkout().config("/srv/far.json", exe="strata") / "srv/far.json")
    table_id = add(xtx, 8)
    xtx.write(*far)
    if switched_off:
        xtx.write("--off", *far)
    assert "/srv/far.json" in refusal(xtx, "tables remove", table_id)
    far[1].write_text("{ half saved")
    assert "/srv/far.json" in refusal(xtx, "tables remove", table_id)
    far[1].unlink()
    assert xtx.run("tables remove", table_id).code == 0


def test_a_value_of_the_users_that_is_set_aside_keeps_its_table(xtx):
    table_id = add(xtx, 8)
    xtx.checkout(env={LT: listed(xtx)[table_id]["path"]}).write("--off")
    assert CONFIG in refusal(xtx, "tables remove", table_id)


def test_a_config_that_we_never_wrote_keeps_its_table(two_configs):
    table_id = add(two_configs, 8)
    two_configs.config(OTHER, exe="engine/strata", env={LT: listed(two_configs)[table_id]["path"]})
    assert OTHER in refusal(two_configs, "tables remove", table_id, "--config", two_configs / CONFIG)


def test_an_env_file_and_the_shell_keep_their_table(xtx):
    table_id = add(xtx, 8)
    in_shell = xtx.run("tables remove", table_id, env={LT: listed(xtx)[table_id]["path"]})
    assert in_shell.code == 2
    xtx.write("--output", xtx / "etc/strata.env")
    assert "/etc/strata.env" in refusal(xtx, "tables remove", table_id)


@pytest.mark.parametrize("switched_off", [False, True])
def test_a_copy_in_the_engines_folder_counts_as_use(host, switched_off):
    host.cards("7900xtx", "r9700").rocm().checkout(exe=NEW_ENGINE, gpu=[0, 1])
    table_id = add(host, 8)
    assert LT not in host.write()["env"]
    if switched_off:
        host.write("--off")
    assert CONFIG in refusal(host, "tables remove", table_id)


def test_a_copy_in_the_rocblas_folder_counts_as_use(host):
    host.cards("6900xt", "6700xt").rocm(rocblas="5.4.0.ad84daa81c").checkout(exe=NEW_ENGINE, gpu=[0, 1])
    table_id = add(host, -77, arch="gfx1030", version="5.4.0.ad84daa81c")
    assert host.write()["env"][RB] == f"{STATE}/rocblas"
    host.write("--off")
    assert CONFIG in refusal(host, "tables remove", table_id)


def test_the_first_releases_tables_are_part_of_the_library(first_release):
    host = first_release
    tuned, found_nothing = (file for file in listed(host).values() if file["provenance"] == "tuned")
    assert tuned["reason"] == "in use"
    assert tuned["when"] == "2026-12-25T13:23:42+00:00"
    assert CONFIG in refusal(host, "tables remove", tuned["id"])
    add(host, 8, version="100300")
    host.write()
    host.run("tables use", tuned["id"])
    assert host.write()["tables"][0]["path"] == f"{STATE}/gfx1100-hipblaslt-100300.txt"
    assert host.run("tables remove", found_nothing["id"])["written"] == [
        f"{STATE}/gfx1200-hipblaslt-100300.json"
    ]


def test_adding_the_first_releases_tuned_table_again_keeps_its_timings(first_release):
    host = first_release
    add(host, 8, version="100300")
    [again] = host.run("tables add", host / STATE / "gfx1100-hipblaslt-100300.txt")["files"]
    assert again["provenance"] == "tuned"
    assert again["serves"] is True
    assert len(timings(host)) == 1


def test_a_relative_path_in_a_list_counts_as_use(two_configs):
    host = two_configs
    table_id = add(host, 8)
    relative = listed(host)[table_id]["path"].removeprefix("/var/")
    host.config(OTHER, exe="/bin/strata", cwd="/var", env={LT: f"/first.txt:{relative}"})
    assert OTHER in refusal(host, "tables remove", table_id, "--config", host / CONFIG)


def test_removing_another_table_leaves_the_choice(xtx):
    xtx.checkout()
    chosen, going, _ = (add(xtx, solution) for solution in (7, 8, 9))
    xtx.run("tables use", chosen)
    assert xtx.run("tables remove", going).code == 0
    assert planned(xtx) == [chosen]
