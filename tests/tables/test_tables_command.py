"""`tables list`, `tables check` and `tables add`."""

import shlex

import pytest

from tests.support import builds, kernels
from tests.support.hosts import CHECKOUT, LT, STATE, table_text

NAME = "gfx1100-hipblaslt-100202.txt"
SAVED_BY_AN_EDITOR = "\ufeff" + table_text().replace(" 7\n", " 7  # fast\r\n\f\n")
ANOTHER_MODELS = table_text().replace("640 2560 640", "111 222 111")


def test_list_says_why_each_table_does_or_does_not_serve(xtx):
    mine = xtx.table(STATE)
    xtx.table(STATE, solution=8, name="mine.txt")
    xtx.put(f"{STATE}/gfx1100-hipblaslt-1.txt", "junk")
    files = xtx.run("tables list")["files"]
    assert [file["path"] for file in files if file["serves"]] == [mine]
    reasons = {file["path"].rpartition("/")[2]: file["reason"] for file in files if file["path"] != mine}
    assert reasons[NAME] == "fits, but another comes first"
    assert reasons["mine.txt"] == f"fits, but is not named {NAME}"
    assert "1.4.1" in reasons["gfx1100-hipblaslt-100401.txt"]
    assert "no selected card" in reasons["gfx1201-hipblaslt-100202.txt"]
    assert "line 1" in reasons["gfx1100-hipblaslt-1.txt"]


def test_list_shows_each_content_once_with_its_story(xtx):
    xtx.checkout().write()
    xtx.run("tables add", xtx / xtx.table("/downloads"))
    files = xtx.run("tables list")["files"]
    assert len({file["id"] for file in files}) == len(files)
    added, shipped = (file for file in files if file["path"].endswith(NAME))
    assert added["provenance"] == "added"
    assert added["shapes"] == 1
    assert added["reason"] == "the one to use"
    assert shipped["provenance"] == "shipped"
    assert shipped["shapes"] == 15
    assert shipped["when"] is None
    assert added["when"].endswith("+00:00")
    lines = xtx.text("tables list").out.splitlines()
    assert max(map(len, lines)) <= 80
    assert next(line for line in lines if added["id"] in line).split()[2:5] == ["1", "1/17", "added"]


def test_list_checks_the_ids_of_tables_that_the_plan_never_looked_at(xtx):
    kernels.install(xtx)
    path = xtx.table(STATE, solution=5, name="mine.txt")
    [listed] = (file for file in xtx.run("tables list")["files"] if file["path"] == path)
    assert listed["ids"] == "misfit"
    assert "another build" in listed["reason"]


def test_check_lints_without_a_gpu(host):
    kernels.install(host.rocm())
    good = host.run("tables check", host / host.table("/a", solution=100))
    assert good.code == 0
    assert good["files"][0]["ids"] == "fit"
    assert good.codes == {"table-gaps"}
    assert "bf16 48 2560 96" in good.said("table-gaps")
    late = host.run("tables check", host.put("/b/mine.txt", "#\n#\n" + table_text(solution=100)))
    assert {"table-misnamed", "table-header-late"} <= late.codes
    other = host.run("tables check", host / host.table("/a", version="100500"))
    assert other.code == 0
    assert "1.5.0" in other.said("ids-unchecked")
    bad = [host / host.table("/c", solution=5), host.put("/d.txt", "\ufeff" + table_text()), host / "absent"]
    bad.append(host.put("/e.txt", "STRATA_HIPBLASLT_TUNING_V1 gfx1100 100202\n"))
    result = host.run("tables check", *bad)
    assert result.code == 2
    assert [file["valid"] for file in result["files"]] == [False] * 4
    assert "id 5 on line 3" in result.said("table-misfit")
    assert "table-empty" in result.codes
    assert "would mend" not in result.said("table-refused")  # mended, it would be a misfit
    assert host.text("tables check", *bad).out.count("invalid: ") == 4


def test_check_says_when_add_would_mend_a_file_and_that_command_works(xtx, cli):
    result = xtx.run("tables check", xtx.put("/my download.txt", SAVED_BY_AN_EDITOR))
    [finding] = result["findings"]
    assert result.code == 2
    assert "`tables add` would mend it" in finding["message"]
    assert cli(*shlex.split(finding["fix"])[1:]).code == 0
    assert xtx.run("detect")["tables"][0]["provenance"] == "added"


def test_check_does_not_advise_the_general_name_for_another_models_table(xtx):
    result = xtx.run("tables check", xtx.put("/gfx1100-glm-hipblaslt-100202.txt", ANOTHER_MODELS))
    assert "table-other-shapes" in result.codes
    assert "table-misnamed" not in result.codes


def test_add_mends_and_names_a_table(xtx):
    saved = xtx.put("/download.txt", SAVED_BY_AN_EDITOR)
    result = xtx.run("tables add", saved)
    [path], [file] = result["written"], result["files"]
    assert path == f"{STATE}/tables/{file['id']}/{NAME}"
    assert result.codes == {"table-mended"}
    assert file["serves"] is True
    assert (xtx / path).read_text().rstrip() == table_text().rstrip()
    before = xtx.snapshot()
    assert "Already kept" in xtx.text("tables add", saved).out
    assert xtx.snapshot() == before
    assert xtx.write()["env"] == {LT: path}


@pytest.mark.parametrize("command", ["tables add", "tables use"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table_text().replace("STRATA", "CORTEX"), "line 2"),
        (table_text() + "f16 1 1 1 1 # no id\n", "line 4"),
        (table_text().encode("utf-16"), "UTF-16"),
        (table_text().replace("_V1", "_V3"), "upgrade strata-setup"),
        (table_text().replace("_V1", "_V2").replace(" 7\n", " 7 name\n"), "V2"),
        (table_text("../../gfx1100"), "does not name an architecture"),
        (table_text("gfx1030", "5.2/../../x"), "does not name an architecture"),
        ("STRATA_HIPBLASLT_TUNING_V1 gfx1100 100202\n", "no rows"),
        (table_text(solution=100) + "\n# more\nf16 1 1 1 1 5\n", "FP8 kernels; the first is id 5 on line 6"),
    ],
)
def test_a_refused_table_or_a_misfit_changes_nothing(xtx, command, text, cause):
    kernels.install(xtx)
    result = xtx.run(command, xtx.put("/download.txt", text))
    assert result.code == 2
    assert cause in result.said("bad-input")
    assert not (xtx / STATE).exists()


def test_another_models_table_is_kept_and_the_right_one_stays_in_use(xtx):
    xtx.checkout().write()
    result = xtx.run("tables add", xtx.put("/glm.txt", ANOTHER_MODELS))
    assert result.code == 0
    assert result.codes == {"table-other-shapes", "table-not-chosen"}
    assert result["files"][0]["serves"] is False
    assert xtx.run("check").code == 0


def test_add_says_which_config_will_not_use_it_and_how_to_change_that(xtx, cli):
    xtx.checkout().config(f"{CHECKOUT}/strata-z.json", exe="engine/strata", env={LT: xtx.table("/own")})
    result = xtx.run("tables add", xtx / xtx.table("/downloads", solution=8))
    [finding] = result["findings"]
    assert finding["code"] == "table-not-chosen"
    assert finding["configs"] == [f"{CHECKOUT}/strata-z.json"]
    assert cli(*shlex.split(finding["fix"])[1:]).code == 0
    assert {config["env"][LT] for config in xtx.write()["configs"]} == set(result["written"])


def test_add_says_that_tables_are_off(xtx):
    xtx.checkout().write("--off")
    result = xtx.run("tables add", xtx / xtx.table("/downloads"))
    assert "--on" in result.said("table-not-chosen")
    assert "Next:" not in xtx.text("tables add", xtx / xtx.table("/downloads")).out


def test_a_misfit_for_one_configs_build_is_added_for_the_sake_of_another(host):
    builds.install(host.cards("7900xtx"), "1.6.0", 100)
    builds.install(host, "1.6.0", 300, prefix="/opt/other")
    mine = host.put("/own/mine.txt", builds.table(100600, 300))
    env = {"LD_LIBRARY_PATH": "/opt/other/lib", LT: "/own/mine.txt"}
    host.checkout().config(f"{CHECKOUT}/strata-z.json", exe="engine/strata", env=env)
    assert host.run("tables check", mine)["files"][0]["ids"] == "fit"
    assert host.run("tables add", mine).code == 0
