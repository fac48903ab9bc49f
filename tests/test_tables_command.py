import pytest

from tests.support import kernels
from tests.support.hosts import STATE, table_text

NAME = "gfx1100-hipblaslt-100202.txt"


def test_list_says_why_each_table_does_or_does_not_serve(xtx):
    mine = xtx.table(STATE)
    xtx.put(f"{STATE}/gfx1100-hipblaslt-1.txt", "junk")
    files = xtx.run("tables list")["files"]
    assert [file["path"] for file in files if file["serves"]] == [mine]
    reasons = {file["path"].rpartition("/")[2]: file["reason"] for file in files if file["path"] != mine}
    assert reasons[NAME] == "fits, but another comes first"
    assert "1.4.1" in reasons["gfx1100-hipblaslt-100401.txt"]
    assert "no selected card" in reasons["gfx1201-hipblaslt-100202.txt"]
    assert "line 1" in reasons["gfx1100-hipblaslt-1.txt"]


def test_check_lints_without_a_gpu(host):
    kernels.install(host.rocm())
    good = host.run("tables check", host / host.table("/a", solution=100))
    assert (good.code, good["files"][0]["ids"], good.codes) == (0, "fit", {"table-gaps"})
    assert "bf16 48 2560 96" in good.said("table-gaps")
    late = host.run("tables check", host.put("/b/mine.txt", "#\n#\n" + table_text(solution=100)))
    assert {"table-misnamed", "table-header-late"} <= late.codes
    bad = [host / host.table("/c", solution=5), host.put("/d.txt", "\ufeff" + table_text()), host / "absent"]
    result = host.run("tables check", *bad)
    assert (result.code, [file["valid"] for file in result["files"]]) == (2, [False] * 3)
    assert host.text("tables check", *bad).out.count("invalid: ") == 3


def test_add_mends_and_names_a_table(xtx):
    saved = xtx.put("/download.txt", "\ufeff" + table_text().replace(" 7\n", " 7  # fast\r\n"))
    result = xtx.run("tables add", saved)
    assert (result["written"], result.codes) == ([f"{STATE}/{NAME}"], {"table-mended"})
    assert (xtx / f"{STATE}/{NAME}").read_text() == table_text()
    assert xtx.run("tables add", saved)["written"] == []
    xtx.text("tables add", xtx / xtx.table("/other", solution=8))
    assert (xtx / f"{STATE}/{NAME}.previous").read_text() == table_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table_text().replace("STRATA", "CORTEX"), "line 2"),
        (table_text() + "f16 1 1 1 1 # no id\n", "line 4"),
        (table_text("../../gfx1100"), "does not name an architecture"),
        (table_text("gfx1030", "5.2/../../x"), "does not name an architecture"),
        ("STRATA_HIPBLASLT_TUNING_V1 gfx1100 100202\n", "no rows"),
    ],
)
def test_add_refuses(xtx, text, cause):
    result = xtx.run("tables add", xtx.put("/download.txt", text))
    assert (result.code, cause in result.said("bad-input")) == (2, True)
    assert not (xtx / STATE).exists()
