"""Carrying a table to another build by its kernels' names, on made-up builds."""

import json
import shlex
import shutil

import pytest

from strata_setup import planning
from strata_setup.catalog.carry import NotCarried, carry, names_in
from strata_setup.catalog.table import parse
from tests.support import builds
from tests.support.builds import kernel
from tests.support.hosts import CHECKOUT, LT, NEW_ENGINE, STATE, FakeHost, table_text
from tests.support.shared import REPOSITORY

ONE_ROW = parse(b"STRATA_HIPBLASLT_TUNING_V1 gfx1100 100600\nf16 640 2560 640 4096 100\n")
OTHERS = [kernel("A1", "MT8x8x8")]


def found(tmp_path, old, new):
    """The place in `new` of the kernel that the first of `old` is carried to, or why there is none."""
    host = FakeHost(tmp_path)
    names = names_in(builds.install(host, "1.6.0", 100, old), ONE_ROW)
    try:
        return carry(ONE_ROW, names, builds.install(host, "1.7.0", 300, new), "100700").rows[0].solution - 300
    except NotCarried as cause:
        return "ambiguous" if "ambiguous" in str(cause) else "lost"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param("A1_B2", "A2_B2 A1_B2", 1, id="renumbered"),
        pytest.param("A1_B2", "A1_C0_B3 A1_C0_B2", 1, id="a new parameter"),
        pytest.param("A1_C0_B2", "A1_B3 A1_B2", 1, id="a parameter that is gone"),
        pytest.param("A1_B2", "A2_TPSN_B2 A1_TPSN_B2", 1, id="a new word without a value"),
        pytest.param("A1_B2", "B1_A2 B2_A1", 1, id="another order"),
        pytest.param("A1_A8", "A8_A1 A1_A8", 1, id="a word twice"),
        pytest.param("WG32_4_1", "WG32_4_2 WG32_4_1_1 WG32_4_1", 2, id="a value in pieces"),
        pytest.param("NTn1_WG2_n1", "NTn2_WG2_n1 NTn1_WG2_n12 NTn1_WG2_n1", 2, id="negative values"),
        pytest.param("A1", "A2 A1 A1", 1, id="twins"),
        pytest.param("A1", "A16", "lost", id="a longer value"),
        pytest.param("A1_GSUAMB A1_GSUASB", "A1_GSUASB A2_GSUAMB", "lost", id="a word that both builds have"),
        pytest.param("A1 A1_TPSN", "A1_TPSN", "lost", id="a word that its own build has elsewhere"),
        pytest.param("A1", "A1_C0 A1_C1", "ambiguous", id="a new parameter that varies"),
    ],
)
def test_two_names_are_one_kernel_if_they_agree_in_all_that_both_builds_spell(tmp_path, old, new, expected):
    assert found(tmp_path, [*map(kernel, old.split())], [*map(kernel, new.split())]) == expected


def test_the_tile_must_be_the_same(tmp_path):
    assert (
        found(tmp_path, [kernel("A1")], [kernel("A1", "MT64x64x64"), kernel("A1", "MT64x64x32_CMS")])
        == "lost"
    )


def test_names_of_an_unknown_form_must_be_equal(tmp_path):
    assert found(tmp_path, ["kernel1"], ["kernel12", "kernel1"]) == 1


def test_a_kernel_is_looked_for_only_among_those_of_its_type(tmp_path):
    host, table = FakeHost(tmp_path), parse(builds.table(100600, 100).encode())
    names = names_in(builds.install(host, "1.6.0", 100), table)
    carried = carry(table, names, builds.install(host, "1.7.0", 300), "100700")
    assert carried.version == "100700"
    assert [row.solution for row in carried.rows] == builds.ids(300)
    without_bf16 = builds.install(host, "1.7.0", 300, bf16=builds.names()[:1])
    assert [row.solution for row in carry(table, names, without_bf16, "100700").rows] == builds.ids(300)[:2]


def test_an_id_without_a_name_stops_it(tmp_path):
    index, table = builds.install(FakeHost(tmp_path), "1.6.0", 100), parse(builds.table(100600, 100).encode())
    with pytest.raises(NotCarried, match="names of its kernels are not known"):
        carry(table, names_in(index, ONE_ROW), index, "100600")
    with pytest.raises(NotCarried, match="does not name all"):
        names_in(index, parse(builds.table(100600, 101).encode()))


def ids_in_use(host):
    return [row.solution for row in parse((host / host.json()["env"][LT]).read_bytes()).rows]


def upgrade(host, version="1.7.0", first=300, **keywords):
    builds.install(host, version, first, builds.names("_MGRIPM1"), builds.names("_MGRIPM1"), **keywords)


def install_with_shipped_kernels(host, version, first):
    """Those of the shipped table for gfx1100 and 1.2.2, behind the three of `builds.table`."""
    shipped = json.loads((REPOSITORY / "tables/kernels/gfx1100-hipblaslt-100202.json").read_text())
    listed = [*builds.names(), *shipped["kernels"].values()]
    builds.install(host, version, first, listed, listed)


@pytest.fixture
def old(host):
    """A host whose build no shipped table is for, and a table for it in /mine.txt."""
    builds.install(host.cards("7900xtx").checkout(), "1.6.0", 100)
    host.put("/mine.txt", builds.table(100600, 100))
    return host


@pytest.mark.parametrize("way", ["added", "chosen", "named by the config", "the engine's"])
@pytest.mark.parametrize("version", ["1.7.0", "1.6.0"], ids=["another version", "another build"])
def test_a_write_heals_an_upgrade(old, way, version):
    if way in ("added", "chosen"):
        old.run("tables add" if way == "added" else "tables use", old / "mine.txt")
    elif way == "the engine's":
        old.put(f"{CHECKOUT}/tools/hip/gfx1100-hipblaslt-100600.txt", builds.table(100600, 100))
    else:
        old.checkout(env={LT: "/mine.txt"})
    old.write()
    upgrade(old, version)
    before = old.snapshot()
    assert old.run("check").code == 5
    assert old.snapshot() == before
    result = old.write()
    [table] = result["tables"]
    assert table["state"] == "matched"
    assert table["provenance"] == "carried"
    assert table["ids"] == "fit"
    assert table["active"] is True
    assert "unmeasured" in result.said("table-carried")
    assert ids_in_use(old) == builds.ids(300)
    assert old.run("check").code == 0
    builds.install(old, "1.6.0", 100)
    assert old.write().states == ["matched"]
    assert ids_in_use(old) == builds.ids(100)


def test_once_written_it_is_not_carried_again(old, monkeypatch):
    old.run("tables add", old / "mine.txt")
    upgrade(old)
    old.write()
    monkeypatch.delattr(planning, "carry_to")
    assert old.run("check").code == 0


def test_where_tuning_found_nothing_faster_nothing_is_carried(old, as_live, monkeypatch):
    old.run("tables add", old / "mine.txt")
    upgrade(old)
    old.tuner()
    assert old.run("tune-missing", env=old.knobs(version="100700", slow="all")).states == ["not-needed"]
    monkeypatch.delattr(planning, "carry_to")
    assert old.run("detect").states == ["not-needed"]


def test_a_carried_table_can_be_carried_on_without_its_source(old):
    source = old.run("tables add", old / "mine.txt")["files"][0]["id"]
    upgrade(old)
    old.write()
    assert old.run("tables remove", source).code == 0
    upgrade(old, "1.8.0", 500)
    assert old.write().states == ["matched"]
    assert ids_in_use(old) == builds.ids(500)


def test_with_every_kernel_lost_there_is_no_table_and_a_note(old):
    old.run("tables add", old / "mine.txt")
    builds.install(old, "1.7.0", 300, OTHERS, OTHERS)
    result = old.write()
    assert result.states == ["missing"]
    assert result["env"] == {}
    assert "no longer has its kernel for f16 640 2560 640 4096" in result.said("table-not-carried")


def test_a_lost_kernel_takes_its_whole_shape_and_no_other(old):
    old.put("/mine.txt", builds.table(100600, 100) + "f16 640 2560 640 512 101\nf16 512 2560 512 512 101\n")
    old.run("tables add", old / "mine.txt")
    builds.install(old, "1.7.0", 300, builds.names()[:2])
    result = old.write()
    assert ids_in_use(old) == [300, 351, 301]
    assert "(type N K ldy): f16 640 2560 640." in result.said("table-incomplete")
    assert "f16 640 2560 640" in old.run("check").said("table-incomplete")


@pytest.mark.parametrize("way", ["added", "named by the config"])
def test_a_lost_shape_comes_back_with_its_kernel(old, way):
    if way == "added":
        old.run("tables add", old / "mine.txt")
    else:
        old.checkout(env={LT: "/mine.txt"}).write()
    builds.install(old, "1.7.0", 300, builds.names()[:2])
    old.write()
    upgrade(old, "1.8.0", 500)
    assert "carried without" not in old.write().said("table-incomplete")
    assert ids_in_use(old) == builds.ids(500)


def test_a_lost_shape_is_still_named_after_the_next_upgrade(old):
    source = old.run("tables add", old / "mine.txt")["files"][0]["id"]
    builds.install(old, "1.7.0", 300, builds.names()[:2])
    old.write()
    old.run("tables remove", source)
    upgrade(old, "1.8.0", 500)
    assert "f16 640 2560 640" in old.write().said("table-incomplete")


def test_a_table_that_has_lost_most_shapes_gives_way_to_a_whole_one(old):
    whole = (
        "STRATA_HIPBLASLT_TUNING_V1 gfx1100 100600\nf16 640 2560 640 4096 101\nf16 512 2560 512 4096 101\n"
    )
    old.run("tables add", old.put("/whole.txt", whole))
    old.run("tables add", old / "mine.txt")
    builds.install(old, "1.7.0", 300, builds.names()[1:2])
    old.write()
    assert ids_in_use(old) == [300, 300]


def test_the_users_own_table_comes_before_a_nearer_shipped_one_and_their_choice_before_both(old):
    first = old.run("tables add", old / "mine.txt")["files"][0]["id"]
    second = old.run("tables add", old.put("/b.txt", builds.table(100600, 100, comment="b")))["files"][0][
        "id"
    ]
    install_with_shipped_kernels(old, "1.2.3", 300)
    assert second in old.run("detect").said("table-carried")
    builds.install(old, "1.6.0", 100)
    old.run("tables use", first)
    install_with_shipped_kernels(old, "1.2.3", 300)
    assert first in old.run("detect").said("table-carried")


def test_on_gfx12_another_versions_table_is_carried_only_on_request(host, cli):
    builds.install(host.cards("r9700").checkout(), "1.6.0", 100, arch="gfx1201")
    host.run("tables add", host.put("/mine.txt", builds.table(100600, 100, "gfx1201")))
    upgrade(host, "1.6.0", 200, arch="gfx1201")
    assert host.run("detect").states == ["matched"]
    upgrade(host, arch="gfx1201")
    result = host.write()
    offer = next(finding for finding in result["findings"] if finding["code"] == "table-not-carried")
    assert result.states == ["missing"]
    assert cli(*shlex.split(offer["fix"], comments=True)[1:]).code == 0
    assert host.write()["tables"][0]["provenance"] == "carried"
    assert ids_in_use(host) == builds.ids(300)


def test_on_request_the_users_table_is_carried_past_one_that_fits(old):
    mine = old.run("tables add", old / "mine.txt")["files"][0]["id"]
    upgrade(old, "1.6.0")
    old.put(f"{CHECKOUT}/tools/hip/gfx1100-hipblaslt-100600.txt", table_text(version="100600", solution=300))
    assert old.write()["tables"][0]["provenance"] == "engine"
    assert old.run("tables use", old / "mine.txt").code == 2
    assert "table-carried" in old.run("tables use", mine).codes
    old.write()
    assert ids_in_use(old) == builds.ids(300)


def test_a_download_of_a_shipped_table_is_known_by_its_rows(host):
    install_with_shipped_kernels(host.cards("7900xtx").checkout(), "1.6.0", 100)
    rows = (REPOSITORY / "tables/gfx1100-hipblaslt-100202.txt").read_text().splitlines()
    download = host.put("/download.txt", "\r\n".join([rows[1], *reversed(rows[3:])]))
    assert host.run("tables use", download)["files"][0]["provenance"] == "carried"


def test_add_carries_from_another_rocm(old):
    builds.install(old, "1.6.0", 100, prefix="/mnt/old/usr")
    upgrade(old)
    old.put(f"{CHECKOUT}/tools/hip/gfx1100-hipblaslt-100700.txt", table_text(version="100700", solution=300))
    result = old.run("tables add", old / "mine.txt", "--from-rocm", old / "mnt/old")
    assert result.codes == {"table-carried"}
    assert result["files"][0]["provenance"] == "carried"
    old.write()
    assert ids_in_use(old) == builds.ids(300)
    install_with_shipped_kernels(old, "1.2.3", 500)  # it is still the user's own, and so comes first
    old.write()
    assert ids_in_use(old) == builds.ids(500)


def test_from_the_same_rocm_a_table_is_just_added(old):
    result = old.run("tables add", old / "mine.txt", "--from-rocm", old / "opt/rocm")
    assert result.codes == set()
    assert result["files"][0]["provenance"] == "added"


def test_from_a_rocm_of_another_version_than_the_header_there_is_a_warning(old):
    builds.install(old, "1.5.0", 100, prefix="/mnt/old")
    upgrade(old)
    result = old.run("tables add", old / "mine.txt", "--from-rocm", old / "mnt/old")
    assert result.code == 0
    assert "1.5.0" in result.said("from-rocm-other-version")


def test_another_models_table_is_not_picked_for_having_been_carried(old):
    builds.install(old, "1.6.0", 100, prefix="/mnt/old")
    upgrade(old)
    glm = old.put("/glm.txt", table_text(version="100600", solution=100).replace("640", "111"))
    assert old.run("tables add", glm, "--from-rocm", old / "mnt/old").states == ["missing"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda host: builds.install(host, "1.6.0", 200, prefix="/mnt/old"), "id 102 on line 3"),
        (lambda host: builds.install(host, "1.7.0", 300, OTHERS, OTHERS), "no longer has its kernel"),
        (lambda host: shutil.rmtree(host / "mnt/old"), "is not a folder"),
        (lambda host: shutil.rmtree(host / "mnt/old/lib"), "holds no hipBLASLt"),
        (lambda host: shutil.rmtree(host / "mnt/old" / builds.LIBRARY), "cannot be named"),
        (lambda host: shutil.rmtree(host / "opt/rocm"), "it was not found"),
        (lambda host: host.put("/mine.txt", table_text("gfx1030", "5.2.0.")), "rocBLAS"),
    ],
)
def test_what_cannot_be_carried_from_another_rocm_changes_nothing(old, spoil, cause):
    builds.install(old, "1.6.0", 100, prefix="/mnt/old")
    spoil(old)
    result = old.run("tables add", old / "mine.txt", "--from-rocm", old / "mnt/old")
    assert result.code == 2
    assert cause in result.said("bad-input")
    assert not (old / STATE).exists()


def test_add_says_what_becomes_of_a_table_for_another_version(old):
    def added(name):
        return old.run("tables add", old / name).said("table-not-chosen")

    old.run("tables add", old / "mine.txt")
    upgrade(old)
    assert "it is carried to this build as" in added("mine.txt")
    old.put("/unknown.txt", table_text(version="100600"))
    assert "--from-rocm" in added("unknown.txt")
    old.run("tables add", old.put("/new.txt", builds.table(100700, 300)))
    assert "tables use" in added("mine.txt")


@pytest.mark.parametrize(("order", "ids"), [(1, [102, 100, 151]), (-1, [100, 102, 151])])
def test_ids_that_still_fit_a_rebuilt_library_follow_their_kernels(old, order, ids):
    builds.install(old, "1.5.9", 100, prefix="/mnt/old")
    old.put("/mine.txt", builds.table(100509, 100))
    old.run("tables add", old / "mine.txt", "--from-rocm", old / "mnt/old")
    old.write()
    builds.install(old, "1.6.0", 100, builds.names("_MGRIPM1")[::order])
    old.put("/opt/rocm/lib/libhipblaslt.so.1", "another build")
    assert (old.run("check").code == 5) == (order < 0)
    assert old.write().states == ["matched"]
    assert ids_in_use(old) == ids


@pytest.mark.parametrize("way", ["added", "named by the config", "the engine's"])
def test_so_do_those_of_the_users_own_table(old, way):
    if way == "added":
        old.run("tables add", old / "mine.txt")
    elif way == "the engine's":
        old.put(f"{CHECKOUT}/tools/hip/gfx1100-hipblaslt-100600.txt", builds.table(100600, 100))
    else:
        old.checkout(env={LT: "/mine.txt"})
    old.write()
    builds.install(old, "1.6.0", 100, builds.names()[::-1])
    old.put("/opt/rocm/lib/libhipblaslt.so.1", "another build")
    old.write()
    assert ids_in_use(old) == [100, 102, 151]
    assert old.run("check").code == 0


def test_the_table_in_use_is_carried_and_not_one_that_lies_unused(old):
    old.checkout(env={LT: "/mine.txt"}).write()
    old.run("tables add", old.put("/short.txt", table_text(version="100600", solution=101)))
    for version, first in (("1.7.0", 300), ("1.8.0", 500)):
        upgrade(old, version, first)
        old.write()
        assert ids_in_use(old) == builds.ids(first)


def test_a_chosen_table_for_another_model_is_carried(old):
    glm = old.put("/glm.txt", table_text(version="100600", solution=100).replace("640", "111"))
    old.run("tables use", glm)
    old.write()
    upgrade(old)
    assert old.write()["tables"][0]["active"] is True
    assert ids_in_use(old) == [300]
    assert old.run("check").code == 0


def test_configure_does_not_tune_a_card_whose_table_can_be_carried(old, as_live):
    old.run("tables add", old / "mine.txt")
    upgrade(old)
    old.put(f"/opt/rocm/{builds.LIBRARY}/TensileLibrary_lazy_gfx1201.dat")
    old.cards("7900xtx", "r9700").checkout(NEW_ENGINE).tuner()
    result = old.write("--tune", env=old.knobs(arch="gfx1201", version="100700"))
    assert [table["provenance"] for table in result["tables"]] == ["carried", "tuned"]
    assert len(old.calls()) == 1


def test_one_tuned_case_does_not_make_carried_rows_measured(old, as_live):
    old.run("tables add", old / "mine.txt")
    upgrade(old, first=77)  # the id that the stand-in tuner finds
    old.tuner()
    knobs = old.knobs(version="100700")
    for count in (64, 128):
        old.run("tune-missing", "--write-env", "--case", f"f16,{count},640,2560,640", env=knobs)
    assert "unmeasured" in " ".join(old.text("check").out.split())
    old.run("tables export", old / "out")
    assert "The others are those of a table that was carried" in (old / "out/PR.md").read_text()
    assert len(old.run("tune-missing", "--dry-run")["tuning"][0]["cases"]) > 50


def test_another_models_table_does_not_stand_in_the_way_of_carrying_the_right_one(old):
    old.run("tables add", old / "mine.txt")
    old.run(
        "tables add", old.put("/glm.txt", table_text(version="100600", solution=100).replace("640", "111"))
    )
    upgrade(old)
    assert old.write().states == ["matched"]
    assert ids_in_use(old) == builds.ids(300)


def test_adding_a_table_again_on_another_build_keeps_its_first_names(old):
    old.run("tables add", old / "mine.txt")
    builds.install(old, "1.6.0", 100, builds.names()[::-1])
    old.run("tables add", old / "mine.txt")
    upgrade(old)
    old.write()
    assert ids_in_use(old) == builds.ids(300)


def test_a_carried_table_remembers_that_it_is_for_another_model(old):
    table = old.run("tables use", old / "mine.txt")["files"][0]
    record = (old / table["path"]).with_name("record.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"own_shapes": True}))
    upgrade(old)
    assert old.write().states == ["matched"]
    other = f"{CHECKOUT}/strata-other.json"
    old.config(other, exe="engine/strata", cwd=CHECKOUT)
    assert old.run("detect", "--config", old / other).states == ["missing"]


def test_the_table_tuned_for_an_unknown_model_is_carried_for_it(old):
    old.put("mine.txt", (old / "mine.txt").read_text().replace(" 2560 ", " 17408 "))
    table = old.checkout(arch="glm").run("tables add", old / "mine.txt")["files"][0]
    record = (old / table["path"]).with_name("record.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"provenance": "tuned", "model": "glm"}))
    upgrade(old)
    assert old.write()["tables"][0]["provenance"] == "carried"
