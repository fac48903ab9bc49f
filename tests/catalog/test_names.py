"""Tables as lists of kernels: the check by name, shipped names, siblings, and names files."""

import json
import shutil

import pytest

from strata_setup import planning
from strata_setup.catalog.files import TableFile, TableRecord, known_names, shipped_tables
from strata_setup.catalog.names import Names, render_names
from strata_setup.catalog.table import Measurement, parse, render
from strata_setup.host.machine import Host
from tests.conftest import TestHost
from tests.support import builds
from tests.support.hosts import CHECKOUT, LT, STATE, STORE, table_text

SHIPPED = {file.name.removesuffix(".txt"): file for file in reversed(shipped_tables(Host()))}
XTX = SHIPPED["gfx1100-hipblaslt-100202"]
STEM = "gfx1100-hipblaslt-100600"
NAMES = f"/share/{STEM}.kernels.json"


def install_kernels_of(host, stem, version, shift=0, arch=None):
    """A build with a shipped table's kernels, `shift` ids further on, and others of their kind around."""
    table, names = SHIPPED[stem].parsed, SHIPPED[stem].names.kernels
    arch, listed, starts = arch or table.arch, {}, {}
    for dtype in ("f16", "bf16"):
        ids = {row.solution for row in table.rows if row.case.dtype == dtype}
        around = range(min(ids) - 3, max(ids) + 4)
        spelled = (names.get(number, builds.kernel("A1", f"MT{number}")) for number in around)
        listed[dtype] = [name.replace(f"ISA{table.arch[3:]}", f"ISA{arch[3:]}") for name in spelled]
        starts[dtype] = around[0] + shift
    builds.install(host, version, starts["f16"], **listed, arch=arch, first_bf16=starts["bf16"])


def in_use(host):
    return parse((host / host.json()["env"][LT]).read_bytes())


def shifted(file, by):
    return tuple(row._replace(solution=row.solution + by) for row in file.rows)


@pytest.fixture
def card(host):
    return host.cards("7900xtx").checkout()


def test_a_shipped_table_whose_ids_name_its_kernels_is_used_as_it_is(card):
    install_kernels_of(card, "gfx1100-hipblaslt-100202", "1.2.2")
    assert card.write()["tables"][0]["id"] == XTX.id
    assert not (card / STATE / "tables").exists()


@pytest.mark.parametrize("place", [None, f"{CHECKOUT}/tools/hip", "/option", "/config"])
def test_ids_that_have_moved_by_one_are_a_misfit_whoever_has_the_table(card, place):
    install_kernels_of(card, "gfx1100-hipblaslt-100202", "1.2.2", shift=1)
    copy = card.put(f"{place or '/tmp'}/{XTX.name}", render(XTX.parsed, "a download"))
    card.checkout(env={LT: f"/config/{XTX.name}"} if place == "/config" else None)
    assert card.run("tables check", copy)["files"][0]["ids"] == "misfit"
    result = card.write(*(["--tables", copy.parent] if place == "/option" else []))
    assert result["tables"][0]["provenance"] == "carried"
    assert in_use(card).rows == shifted(XTX, 1)


def test_tables_list_and_add_check_by_name_too(card):
    install_kernels_of(card, "gfx1100-hipblaslt-100202", "1.2.2", shift=1)
    assert next(file["ids"] for file in card.run("tables list")["files"] if file["id"] == XTX.id) == "misfit"
    assert "name other kernels" in card.run("tables add", card.put("/copy.txt", XTX.data)).said("bad-input")


@pytest.mark.parametrize(("rows", "ids"), [(slice(2, None), "misfit"), (slice(3), "fit")])
def test_a_revision_of_a_named_table_is_checked_and_a_few_like_rows_are_not(card, rows, ids):
    install_kernels_of(card, "gfx1100-hipblaslt-100202", "1.2.2", shift=1)
    copy = card.put("/copy.txt", render(XTX.parsed._replace(rows=XTX.rows[rows]), "a revision"))
    assert card.run("tables check", copy)["files"][0]["ids"] == ids


def test_a_table_of_a_build_that_moved_one_type_alone_takes_no_names_from_ours():
    f16 = [row for row in XTX.rows if row.case.dtype == "f16"]
    bf16 = next(row for row in XTX.rows if row.case.dtype == "bf16" and row.solution + 1 in XTX.names.kernels)
    rows = (*f16, bf16._replace(solution=bf16.solution + 1))
    assert not known_names(TableFile(XTX.path, XTX.name, table=XTX.parsed._replace(rows=rows)), [XTX])


def test_a_revision_with_an_id_that_has_no_name_is_unnamed():
    rows = (*XTX.rows[1:], XTX.rows[0]._replace(solution=539))
    assert not known_names(TableFile(XTX.path, XTX.name, table=XTX.parsed._replace(rows=rows)), [XTX])


def test_names_of_an_unknown_form_refute_nothing(card):
    unknown = [f"kernel{number}" for number in range(9)]
    builds.install(card, "1.2.2", 1145, unknown, unknown, first_bf16=539)
    assert card.write()["tables"][0]["id"] == XTX.id


def test_inferred_names_refute_nothing(card):
    install_kernels_of(card, "gfx1100-hipblaslt-100401", "1.4.1", shift=1)
    assert card.write()["tables"][0]["provenance"] == "shipped"


@pytest.mark.parametrize("is_library_new", [True, False], ids=["a new library", "only new kernel files"])
def test_names_that_were_read_at_first_use_follow_a_rebuild(card, is_library_new):
    install_kernels_of(card, "gfx1100-hipblaslt-100401", "1.4.1")
    card.write()
    library = (card / "opt/rocm/lib/libhipblaslt.so.1").read_bytes()
    install_kernels_of(card, "gfx1100-hipblaslt-100401", "1.4.1", shift=2)
    card.put("/opt/rocm/lib/libhipblaslt.so.1", "new" if is_library_new else library)
    assert card.run("check").code == 5
    card.write()
    assert in_use(card).rows == shifted(SHIPPED["gfx1100-hipblaslt-100401"], 2)
    assert card.run("check").code == 0


def test_so_do_those_of_a_table_that_the_engine_finds_by_itself(host):
    folder = host.cards("7900xtx").package(hipblaslt=100600, archs=["gfx1100"], log="engine.log")
    builds.install(host, "1.6.0", 7, prefix="/build")
    shutil.copytree(host / "build/lib/hipblaslt", host / folder / "hipblaslt")
    log = "prefill gemm: hipBLASLt tuning enabled (1 rows, gfx1100, version 100600)\n"
    host.put(f"{STORE}/install/engine.log", log)
    assert host.write()["tables"][0]["evidence"] == "loaded"
    (host / STORE / "install/engine.log").unlink()
    builds.install(host, "1.6.0", 6, prefix="/build")
    shutil.copytree(host / "build/lib/hipblaslt", host / folder / "hipblaslt", dirs_exist_ok=True)
    assert host.run("detect")["tables"][0]["provenance"] == "carried"


def test_the_names_that_a_tuner_was_told_refute_nothing():
    measured = Measurement(XTX.rows[0].case, "won", 7, kernel=builds.kernel("GSU0"))
    assert TableRecord(rows=1, sha256=None, measurements=[measured]).names.inferred


def test_so_do_those_of_a_shipped_table_that_has_none(host):
    published = SHIPPED["gfx1201-hipblaslt-100500"]
    lowest = {
        dtype: min(row.solution for row in published.rows if row.case.dtype == dtype)
        for dtype in ("f16", "bf16")
    }
    listed = [builds.kernel("A1", f"MT{number}") for number in range(2000)]
    for shift in (0, 100):
        f16, bf16 = (number - 200 + shift for number in lowest.values())
        builds.install(host, "1.5.0", f16, listed, listed, arch="gfx1201", first_bf16=bf16)
        assert host.cards("r9700").checkout().write()["tables"][0]["ids"] == "fit"
        assert in_use(host).rows == shifted(published, shift)


@pytest.mark.parametrize("version", ["1.4.1", "1.5.0", "1.9.0"])
def test_the_chips_fullest_table_is_carried(card, version):
    install_kernels_of(card, "gfx1100-hipblaslt-100401", version, shift=5000)
    card.write()
    assert in_use(card).rows == shifted(SHIPPED["gfx1100-hipblaslt-100401"], 5000)


def test_this_versions_table_is_carried_if_none_has_more_rows(host):
    install_kernels_of(host, "gfx1151-hipblaslt-100500", "1.2.2", shift=5000)
    assert "from gfx1151-hipblaslt-100202" in host.write("--arch", "gfx1151").said("table-carried")


@pytest.mark.parametrize(("version", "is_inferred"), [("1.2.2", False), ("1.4.1", True)])
def test_carrying_by_inferred_names_says_so_also_after_the_next_upgrade(card, version, is_inferred):
    for installed in (version, "1.9.0"):
        install_kernels_of(card, "gfx1100-hipblaslt-100401", installed, shift=5000)
        assert ("inferred" in card.write().said("table-carried")) == is_inferred
    card.run("tables export", card / "out")
    assert ("inferred" in (card / "out/PR.md").read_text()) == is_inferred


def test_a_chip_with_a_table_of_its_own_takes_no_fuller_one_from_a_sibling(host):
    install_kernels_of(host, "gfx1150-hipblaslt-100401", "1.9.0", arch="gfx1102")
    assert "from gfx1102-hipblaslt-100401" in host.write("--arch", "gfx1102").said("table-carried")


def test_a_chip_without_a_table_gets_a_siblings_and_is_told_whose(host):
    install_kernels_of(host, "gfx1150-hipblaslt-100401", "1.9.0", arch="gfx1152")
    result = host.write("--arch", "gfx1152")
    assert parse((host / result["env"][LT]).read_bytes()).name == "gfx1152-hipblaslt-100900.txt"
    assert result["tables"][0]["ids"] == "fit"
    shown = " ".join(host.text("detect", "--arch", "gfx1152").out.split())
    assert "carried from its sibling gfx115" in shown
    assert "unmeasured" in shown


def test_of_two_siblings_that_of_the_same_family_comes_first(host):
    for arch in ("gfx1151", "gfx1100"):
        builds.install(host, "1.6.0", 100, arch=arch)
        host.run("tables add", host.put("/mine.txt", builds.table(100600, 100, arch)), "--arch", arch)
    builds.install(host, "1.6.0", 300, arch="gfx1152")
    assert "from gfx1151-" in host.write("--arch", "gfx1152").said("table-carried")


def test_adding_a_siblings_table_says_that_it_will_serve(host):
    builds.install(host.cards("7900xtx").checkout(), "1.6.0", 100)
    host.run("tables add", host.put("/mine.txt", builds.table(100600, 100)))
    builds.install(host.cards("7800xt"), "1.6.0", 300, arch="gfx1101")
    shown = " ".join(host.text("tables add", host / "mine.txt").out.split())
    assert "For this host: it is carried to its sibling gfx1101." in shown
    assert "Next: " in shown


def test_no_table_goes_to_another_generation(host):
    install_kernels_of(host, "gfx1150-hipblaslt-100401", "1.9.0", arch="gfx1250")
    assert host.write("--arch", "gfx1250").states == ["missing"]


@pytest.fixture
def other(card, tmp_path):
    """A host with another build, and in /share the export of a first one's table."""
    builds.install(card, "1.6.0", 100)
    card.run("tables add", card.put("/mine.txt", builds.table(100600, 100)))
    card.run("tables export", card / "out")
    second = TestHost(tmp_path / "second").cards("7900xtx").checkout()
    shutil.copytree(card / "out", second / "share")
    builds.install(second, "1.7.0", 300, builds.names("_MGRIPM1"), builds.names("_MGRIPM1"))
    return second


def take(host, way):
    """Give a host the export, and return the first command's result."""
    if way == "--tables":
        return host.write("--tables", host / "share")
    command, _, what = way.rpartition(" ")
    result = host.run(command, host / ("share" if what == "DIR" else f"share/{STEM}.txt"))
    if result.code == 0:
        host.write()
    return result


WAYS = ["tables add FILE", "tables add DIR", "tables use FILE", "--tables"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("version", "first"), [("1.7.0", 300), ("1.6.0", 300), ("1.6.0", 99), ("1.6.0", 100)]
)
def test_an_export_serves_any_build_and_comes_before_a_published_table(other, way, version, first):
    listed = [*builds.names(), builds.kernel("A1")]
    builds.install(other, version, first, listed, listed)
    other.table(f"{CHECKOUT}/tools/hip", version=f"100{version[2]}00", solution=first)
    assert ("table-carried" in take(other, way).codes) == (first != 100)
    assert [row.solution for row in in_use(other).rows] == builds.ids(first)
    assert other.run("check").code == 0


def test_an_export_comes_before_the_table_in_use(other):
    other.run("tables add", other.put("/own.txt", table_text(version="100700", solution=301)))
    other.write()
    builds.install(other, "1.8.0", 500)
    take(other, "--tables")
    assert [row.solution for row in in_use(other).rows] == builds.ids(500)


def test_inferred_names_in_a_file_refute_nothing_when_it_is_added_or_later(other):
    other.put(NAMES, edited(names="inferred")((other / NAMES).read_text()))
    other.run("tables add", other / "share")
    builds.install(other, "1.6.0", 100, builds.names()[::-1])
    assert other.write()["tables"][0]["provenance"] == "added"
    shutil.rmtree(other / STATE)
    assert take(other, "tables add DIR")["files"][0]["provenance"] == "added"


def test_a_names_file_must_name_each_id(other):
    other.put(NAMES, render_names(parse(builds.table(100600, 100).encode()), Names({100: "a"}, ["A"])))
    assert "does not name each" in take(other, "tables add DIR").said("bad-input")


def test_it_is_carried_once(other, monkeypatch):
    take(other, "--tables")
    monkeypatch.delattr(planning, "carry_to")
    assert other.run("check", "--tables", other / "share").code == 0


@pytest.mark.parametrize("way", WAYS)
def test_it_outlasts_the_folder_and_the_next_upgrade(other, way):
    builds.install(other, "1.6.0", 100)
    take(other, way)
    shutil.rmtree(other / "share")
    builds.install(other, "1.8.0", 500)
    other.write()
    assert [row.solution for row in in_use(other).rows] == builds.ids(500)


def test_names_beside_a_table_that_the_config_names_are_read(other):
    other.checkout(env={LT: f"/share/{STEM}.txt"}).write()
    assert [row.solution for row in in_use(other).rows] == builds.ids(300)


def test_an_export_that_was_saved_on_windows_serves(other):
    for file in (other / "share").iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert take(other, "tables add DIR")["files"][0]["provenance"] == "carried"


def edited(**keys):
    return lambda text: json.dumps(json.loads(text) | keys)


@pytest.mark.parametrize("way", [*WAYS, "tables check FILE"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:200], "are damaged: it is not valid JSON"),
        (lambda text: "[]", "are damaged"),
        (lambda text: text.replace("WGM8", "WGM4"), "do not match their checksum"),
        (edited(table="gfx1101-hipblaslt-100600.txt"), "is for another table: gfx1101"),
        (edited(rows_sha256="0"), "with other rows"),
        (edited(version=2), "upgrade strata-setup"),
    ],
)
def test_a_bad_names_file_is_named_and_changes_nothing(other, way, spoil, cause):
    other.put(NAMES, spoil((other / NAMES).read_text()))
    before, result = other.snapshot(), take(other, way)
    assert result.code == 2
    assert NAMES in result.said("bad-input")
    assert cause in result.said("bad-input")
    assert other.snapshot() == before


def beside(host, whose):
    """Put the export where the engine or the config has its table, on the build that it is for."""
    builds.install(host, "1.6.0", 100)
    if whose == "the config":
        host.checkout(env={LT: f"/share/{STEM}.txt"})
        return host / NAMES
    shutil.copytree(host / "share", host / CHECKOUT / "tools/hip", dirs_exist_ok=True)
    return host / CHECKOUT / f"tools/hip/{STEM}.kernels.json"


@pytest.mark.parametrize("whose", ["the engine", "the config"])
@pytest.mark.parametrize("spoil", [lambda text: text[:200], lambda text: "null", edited(rows_sha256="0")])
def test_a_bad_names_file_beside_any_other_table_is_a_doubt_until_it_is_removed(other, whose, spoil):
    names = beside(other, whose)
    names.write_text(spoil(names.read_text()))
    other.write()
    result = other.run("check", "--strict")
    assert result.code == 4
    assert "names file" in result["tables"][0]["uncertain"]
    assert names.name in result.said("table-names-damaged")
    assert "table-names-damaged" not in other.run("check", "--arch", "gfx1201").codes
    names.unlink()
    assert other.run("check", "--strict").code == 0


def test_it_is_no_doubt_once_the_names_have_been_read(other):
    names = beside(other, "the config")
    other.write()
    names.write_text("cut")
    assert other.run("check", "--strict").code == 0
    assert "table-names-damaged" in other.run("check").codes


def test_a_table_in_doubt_is_not_exported_with_this_builds_names(other):
    beside(other, "the config").write_text("cut")
    other.run("tables export", other / "out")
    assert sorted(path.name for path in (other / "out").iterdir()) == ["PR.md", f"{STEM}.txt"]


def test_names_beside_the_configs_table_count_for_the_engines_copy_too(other):
    beside(other, "the config")
    other.put(f"{CHECKOUT}/tools/hip/{STEM}.txt", (other / f"share/{STEM}.txt").read_bytes())
    builds.install(other, "1.6.0", 100, builds.names()[::-1])
    other.write()
    assert [row.solution for row in in_use(other).rows] == [100, 102, 151]


def test_two_tables_with_the_same_rows_are_each_checked_by_their_own_names(other):
    builds.install(other, "1.6.0", 100, builds.names()[::-1])
    other.run("tables add", other.put("/own.txt", builds.table(100600, 100)))
    assert other.run("tables check", other / f"share/{STEM}.txt")["files"][0]["ids"] == "misfit"


def test_an_export_that_fits_is_not_carried_to_a_twin_of_its_kernel(card):
    builds.install(card, "1.6.0", 100, [*builds.names()[:2], builds.names()[1]])
    card.run("tables add", card.put("/mine.txt", builds.table(100600, 100)))
    card.run("tables export", card / "out")
    shutil.rmtree(card / STATE)
    assert card.run("tables add", card / "out")["files"][0]["provenance"] == "added"


@pytest.mark.parametrize("way", WAYS)
def test_a_shape_that_an_export_lost_comes_back_with_its_kernel(other, way):
    builds.install(other, "1.7.0", 300, builds.names()[:2])
    take(other, way)
    shutil.rmtree(other / "share")
    builds.install(other, "1.8.0", 500)
    other.write()
    assert [row.solution for row in in_use(other).rows] == builds.ids(500)


def test_an_export_that_gives_way_to_a_published_table_says_why(other):
    builds.install(other, "1.7.0", 300, [builds.kernel("A1", "MT8")], [builds.kernel("A1", "MT8")])
    other.table(f"{CHECKOUT}/tools/hip", version="100700", solution=300)
    assert "no longer has its kernel" in other.text("detect", "--tables", other / "share").out.replace(
        "\n", " "
    )


def test_an_export_with_a_bom_is_not_passed_over_in_silence(other):
    other.put(f"/share/{STEM}.txt", b"\xef\xbb\xbf" + (other / f"share/{STEM}.txt").read_bytes())
    assert "tables add" in take(other, "--tables").said("table-refused")


def test_a_table_that_was_edited_no_longer_goes_with_its_names(other):
    other.put(f"/share/{STEM}.txt", builds.table(100600, 100).replace("4096 102", "4096 100"))
    assert "is for another table" in take(other, "tables add DIR").said("bad-input")


def test_a_folder_is_added_whole_or_not_at_all(other):
    other.put("/share/notes.txt", "no table")
    other.table("/share", "gfx1030", "5.2.0.")
    assert [file["arch"] for file in take(other, "tables add DIR")["files"]] == ["gfx1030", "gfx1100"]
    other.table("/share", "gfx1101")
    other.put("/share/gfx1200-hipblaslt-100202.txt", "cut")
    before = other.snapshot()
    assert take(other, "tables add DIR").code == 2
    assert other.snapshot() == before


def test_a_folder_without_tables_is_refused(other):
    assert "holds no table" in other.run("tables add", other / "opt").said("bad-input")


def test_an_export_whose_kernels_are_gone_is_kept_and_says_so(other):
    builds.install(other, "1.7.0", 300, [builds.kernel("A1", "MT8")], [builds.kernel("A1", "MT8")])
    assert "no longer has its kernel" in take(other, "tables add DIR").said("table-not-carried")


def test_on_gfx12_an_export_is_carried_across_versions(host):
    builds.install(host.cards("r9700").checkout(), "1.6.0", 100, arch="gfx1201")
    host.run("tables add", host.put("/mine.txt", builds.table(100600, 100, "gfx1201")))
    host.run("tables export", host / "share")
    shutil.rmtree(host / STATE)
    builds.install(host, "1.7.0", 300, arch="gfx1201")
    assert take(host, "--tables")["tables"][0]["provenance"] == "carried"


def test_on_gfx12_only_the_best_table_is_offered_for_another_version(host):
    builds.install(host.cards("r9700").checkout(), "1.6.0", 100, arch="gfx1201")
    host.run("tables add", host.put("/mine.txt", builds.table(100600, 100, "gfx1201")))
    builds.install(host, "1.6.0", 300, arch="gfx1201")
    host.write()
    builds.install(host, "1.7.0", 500, arch="gfx1201")
    assert host.run("check").said("table-not-carried").count("tables use") == 1


def test_a_new_export_leaves_no_names_of_the_last_one(card, other):
    shutil.rmtree(card / "opt/rocm" / builds.LIBRARY)
    card.run("tables add", card.put("/new.txt", table_text(version="100600")))
    assert "serves this build alone" in card.run("tables export", card / "out").said("export-incomplete")
    assert sorted(path.name for path in (card / "out").iterdir()) == ["PR.md", f"{STEM}.txt"]


def test_an_export_of_a_carried_table_does_not_replace_the_published_one(card):
    install_kernels_of(card, "gfx1100-hipblaslt-100202", "1.2.2", shift=100)
    assert "another build" in card.run("tables export", card / "out").said("export-name-taken")
    text = (card / "out/PR.md").read_text()
    assert "for gfx1100 with another build of hipBLASLt 1.2.2" in text
    assert f"`terminal/tools/hip/other-builds/{XTX.name}`" in text
    assert f"`terminal/tools/hip/{XTX.name}`" not in text


def test_an_export_for_the_published_tables_build_is_offered_as_its_update(card):
    install_kernels_of(card, "gfx1100-hipblaslt-100202", "1.2.2")
    assert "export-name-taken" not in card.run("tables export", card / "out").codes
    card.run("tables add", card.put("/mine.txt", table_text(solution=1146)))
    assert "offers to replace it" in card.run("tables export", card / "out").said("export-name-taken")
    assert "[Engine] Update the GEMM tuning table" in (card / "out/PR.md").read_text()
