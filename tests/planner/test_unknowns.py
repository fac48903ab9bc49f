"""What cannot be seen is not fine: it never yields `tuned`, and never costs a table that may be working."""

import shutil

import pytest

from strata_setup.catalog.index import zstd
from tests.planner.support import (
    CURRENT_ENGINE,
    LIB,
    ODD_ENGINE,
    ROCBLAS,
    START,
    TUNING,
    column,
    enabled,
    kernels,
    with_log,
)
from tests.support import builds
from tests.support.faults import FAULTS, faulty
from tests.support.hosts import (
    CHECKOUT,
    CONFIG,
    DEBIAN,
    LT,
    NEW_ENGINE,
    NODES,
    RB,
    STATE,
    STORE,
    SWITCH,
    table_text,
)

INDEX = f"/opt/rocm/{builds.LIBRARY}"
MAPPING = f"{INDEX}/TensileLiteLibrary_lazy_Mapping.dat"
MINE = "/mnt/nas/hand.txt"


def status(result):
    return column(result, "status")


@pytest.mark.parametrize("keys", [{"cwd": "/opt/strata"}, {}], ids=["cwd", "no cwd"])
@pytest.mark.parametrize("env", [{LT: "/opt/strata/tools/hip/t.txt"}, None], ids=["table", "none"])
@pytest.mark.parametrize("flags", [[], ["--rocm-path", "opt/rocm"], ["--on"]], ids=str)
def test_a_containers_config_is_left_alone_on_the_host(xtx, keys, env, flags, monkeypatch):
    xtx.config("/data/strata-model.json", exe="/opt/strata/engine/strata", env=env, **keys)
    monkeypatch.chdir(xtx.root)
    before = xtx.snapshot()
    result = xtx.write("--engine", xtx / "data", *flags)
    assert xtx.snapshot() == before
    assert status(result) == ["unknown"]
    assert result.codes == {"engine-elsewhere"}
    assert "where the engine runs" in result.said("engine-elsewhere")


@pytest.mark.parametrize("exe", ["/strata", "/opt/strata/strata", "/usr/bin/strata"])
def test_also_where_the_host_has_some_of_its_folders(xtx, exe):
    xtx.config("/data/strata-model.json", exe=exe, env={LT: "/opt/strata/t.txt"}).put("/usr/bin/sh")
    result = xtx.write("--engine", xtx / "data")
    assert result["written"] == []
    assert result.codes == {"engine-elsewhere"}
    assert "needs to change" not in xtx.text("configure", "--engine", xtx / "data").out


def test_but_a_checkout_that_is_not_built_yet_is_here(xtx):
    xtx.checkout(env={LT: "/gone.txt"}).write()
    assert xtx.json()["env"][LT] != "/gone.txt"


@pytest.mark.parametrize("fault", ["absent", "garbled"])
def test_the_users_table_comes_back_after_a_passing_fault(xtx, fault):
    xtx.checkout(NEW_ENGINE, lib_dirs=LIB, env={LT: MINE}).put(MINE, table_text())
    before = xtx.json()
    with faulty(xtx / MINE, fault):
        assert MINE in xtx.write().said("table-set-aside")
        assert xtx.json()["env"][LT] != MINE
        assert xtx.write()["written"] == []
        assert "warning" not in xtx.text("check").out
    assert xtx.run("check").code == 5
    assert "table-set-aside" not in xtx.write().codes
    assert xtx.json() == before


def test_also_after_off_and_on_and_a_rocm_that_came_and_went(xtx):
    xtx.checkout(NEW_ENGINE, lib_dirs=LIB, env={LT: MINE}).put(MINE, table_text())
    xtx.rocm(hipblaslt="1.4.1").write()
    xtx.write("--off")
    xtx.write("--on")
    xtx.rocm().write()
    assert xtx.json()["env"] == {LT: MINE}


def test_but_not_once_the_user_has_named_another(xtx):
    xtx.checkout(NEW_ENGINE, lib_dirs=LIB, env={LT: MINE}).write()
    other = xtx.table("/mine", solution=8)
    xtx.checkout(lib_dirs=LIB, env={LT: other}).put(MINE, table_text())
    xtx.write()
    assert xtx.json()["env"] == {LT: other}


@pytest.mark.parametrize(
    "path",
    [
        MINE,
        "/opt/rocm/lib",
        "/opt/rocm/lib/libhipblaslt.so.1",
        f"{CHECKOUT}/engine/strata",
        f"{CHECKOUT}/engine/BUILD.json",
        f"/{NODES}/2/properties",
    ],
)
def test_nothing_changes_while_something_that_counts_cannot_be_read(host, path):
    host.cards("7900xtx", "igpu").rocm().rocm("/usr", "1.4.1").put(MINE, table_text())
    host.checkout(NEW_ENGINE, lib_dirs=LIB, env={LT: MINE}).put(f"{CHECKOUT}/engine/BUILD.json", "{}")
    with faulty(host / path, "unreadable"):
        result = host.write("--strict")
        assert host.run("report", "--output", "r.tar.gz").code == 0
    assert result["written"] == []
    assert status(result) == ["uncertain"]
    assert result.code == 4
    assert path.removesuffix("/properties") in result.said("unreadable")


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        (TUNING, "unreadable"),
        (f"{TUNING}/gfx1201-hipblaslt-100202.txt", "folder"),
        ("/opt/rocm/lib", "unreadable"),
        ("/opt/rocm/lib/libhipblaslt.so.1", "folder"),
        (INDEX, "unreadable"),
        (f"{CHECKOUT}/engine/strata", "folder"),
        (f"{CHECKOUT}/engine/BUILD.json", "folder"),
    ],
)
def test_nor_where_the_engine_finds_its_tables_by_name(host, path, fault):
    host.cards("7900xtx", "r9700").rocm().rocm("/usr", "1.4.1").checkout(NEW_ENGINE)
    kernels(host, INDEX, "gfx1100", "gfx1201")
    host.put(f"{CHECKOUT}/engine/BUILD.json", "{}")
    host.write()
    with faulty(host / path, fault):
        result = host.write()
    assert result["written"] == []
    assert "tuned" not in status(result)
    assert path in result.said("unreadable")


def test_nor_while_a_folder_of_rocblas_tables_cannot_be_read(host):
    host.cards("6900xt").rocm(rocblas=ROCBLAS).table("/mine", "gfx1030", ROCBLAS)
    host.checkout(CURRENT_ENGINE, lib_dirs=LIB, env={RB: "/mine"})
    with faulty(host / "mine", "unreadable"):
        assert host.write()["written"] == []


@pytest.mark.parametrize("name", ["engine", ".updates/state.json"])
def test_nor_while_it_is_unknown_which_package_starts(host, name):
    host.cards("9060xt").rocm().package()
    host.put(f"{STORE}/components/.updates/state.json", "{}")
    host.write()
    with faulty(host / f"{STORE}/components/{name}", "unreadable"):
        result = host.write()
    assert result["written"] == []
    assert name in result.said("unreadable")


def test_nor_while_a_preset_may_lead_to_another_rocm(xtx):
    xtx.checkout(NEW_ENGINE, lib_dirs=LIB).write()
    xtx.rocm(hipblaslt="1.4.1").put("/home/me/.config/strata/presets/active.json", '{"slot": ')
    result = xtx.write()
    assert result["written"] == []
    assert status(result) == ["uncertain"]


def test_a_folder_that_is_named_for_a_table_is_just_a_mistake(xtx):
    xtx.checkout(NEW_ENGINE, lib_dirs=LIB, env={LT: "/mine"}).table("/mine")
    assert status(xtx.write()) == ["tuned"]


def test_what_lies_in_a_folder_that_cannot_be_read_is_not_named_too(carried):
    with faulty(carried / f"{STATE}/tables", "unreadable"):
        assert carried.write().said("unreadable").count("Cannot read") == 1


@pytest.mark.parametrize(
    "line", [f'export {LT}="{MINE}"  # mine', f"export A=1; export {LT}={MINE}", f"export {LT}={MINE}"]
)
def test_the_table_on_a_users_line_of_an_env_file_comes_back(xtx, line):
    file = xtx.put("/etc/strata.env", f"{line}\nexport KEY=1\n")
    assert MINE in xtx.write("--output", file).said("table-set-aside")
    xtx.put(MINE, table_text())
    assert column(xtx.write("--output", file), "path") == [MINE]


def test_off_is_no_guess_and_works_all_the_same(xtx):
    xtx.checkout(NEW_ENGINE, lib_dirs=LIB).write()
    with faulty(xtx / "opt/rocm/lib/librocblas.so.5", "unreadable"):
        assert xtx.write("--off").states == ["off"]


def test_a_start_that_loaded_no_table_settles_the_doubt(xtx):
    xtx.checkout(NEW_ENGINE, lib_dirs=LIB, env={LT: MINE}).put(MINE, table_text())
    with faulty(xtx / MINE, "unreadable"):
        assert status(with_log(xtx, START + enabled(1))) == ["uncertain"]
        assert status(with_log(xtx, START)) == ["untuned"]


def test_what_has_no_bearing_may_be_unreadable(xtx):
    xtx.checkout(NEW_ENGINE, lib_dirs=LIB).rocm("/opt/rocm-5.0").table(STATE, "gfx1201")
    paths = ["/opt/rocm-5.0/lib", f"{STATE}/gfx1201-hipblaslt-100202.txt", "/etc/os-release", "/root/lib"]
    for path in paths:
        shutil.rmtree(xtx / path, ignore_errors=True)
        (xtx / path).unlink(missing_ok=True)
        xtx.link(path, path)
    assert status(xtx.write(env={"LD_LIBRARY_PATH": "/root/lib"})) == ["tuned"]


def test_a_card_with_no_table_may_still_get_one_but_no_library_moves(xtx):
    xtx.checkout(NEW_ENGINE).put(f"{CHECKOUT}/engine/BUILD.json", '{"lib_dirs": [')
    assert status(xtx.write()) == ["uncertain"]
    assert LT in xtx.json()["env"]
    assert "lib_dirs" not in xtx.json()


@pytest.fixture
def carried(host):
    """A host on a table that was carried, since the published one for its version is another build's."""
    host.cards("7900xtx").checkout(NEW_ENGINE, lib_dirs=LIB)
    builds.install(host, "1.6.0", 100)
    host.run("tables add", host.put("/mine.txt", builds.table(100600, 100)))
    builds.install(host, "1.7.0", 300)
    host.put(f"{CHECKOUT}/tools/hip/gfx1100-hipblaslt-100700.txt", builds.table(100700, 2))
    assert column(host.write(), "provenance") == ["carried"]
    return host


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("pattern", ["*Mapping.dat", "*_HS_*"])
def test_a_carried_table_stays_while_the_index_is_at_fault(carried, pattern, fault):
    with faulty(next((carried / INDEX).glob(pattern)), fault):
        result = carried.write()
    assert result["written"] == []
    assert status(result) == ["uncertain"]
    assert status(carried.run("check")) == ["tuned"]


def test_and_while_the_kernel_folder_is_gone(carried):
    with faulty(carried / INDEX, "absent"):
        assert carried.write()["written"] == []


@pytest.mark.parametrize("fault", ["unreadable", "garbled"])
def test_and_while_the_library_of_tables_cannot_be_read(carried, fault):
    with faulty(carried / f"{STATE}/tables", fault):
        result = carried.write()
    assert result["written"] == []
    assert status(result) == ["uncertain"]


@pytest.fixture
def moved(host):
    """The user's table and its names, on a rebuild whose ids have moved onto kernels of the same kind."""
    five = [builds.kernel(f"AFEM1_GSUAMB_WG32_4_1_WGM{number}") for number in (1, 4, 8, 16, 32)]
    builds.install(host.cards("7900xtx").checkout(NEW_ENGINE, lib_dirs=LIB), "1.6.0", 100, five, five)
    host.run("tables add", host.put("/mine.txt", builds.table(100600, 100)))
    host.write()
    host.run("tables export", host / "mine")
    builds.install(host, "1.6.0", 99, five, five)
    return host


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("pattern", ["mine/*.kernels.json", MAPPING[1:]])
def test_a_misfit_of_the_users_does_not_come_back_while_it_cannot_be_seen_as_one(moved, pattern, fault):
    shutil.rmtree(moved / STATE)
    moved.checkout(lib_dirs=LIB, env={LT: "/mine/gfx1100-hipblaslt-100600.txt"})
    assert column(moved.write(), "provenance") == ["carried"]
    with faulty(next(moved.root.glob(pattern)), fault):
        assert moved.write()["written"] == []


def test_but_it_serves_on_its_own_build_again(moved):
    shutil.rmtree(moved / STATE)
    moved.checkout(lib_dirs=LIB, env={LT: "/mine/gfx1100-hipblaslt-100600.txt"}).write()
    next(moved.root.glob("mine/*.kernels.json")).unlink()
    builds.install(moved, "1.6.0", 100)
    moved.write()
    assert moved.json()["env"][LT] == "/mine/gfx1100-hipblaslt-100600.txt"
    assert status(moved.run("check")) == ["tuned"]


def test_a_kept_misfit_does_not_come_back_while_its_record_is_damaged(moved):
    record = next((moved / STATE).glob("tables/*/record.json"))
    assert column(moved.write(), "provenance") == ["carried"]
    with faulty(record, "cut"):
        assert moved.write()["written"] == []


def test_a_table_that_was_set_aside_waits_while_the_library_cannot_be_read(xtx):
    xtx.checkout(NEW_ENGINE, lib_dirs=LIB, env={LT: MINE}).write()
    xtx.put(MINE, table_text())
    with faulty(xtx / "opt/rocm/lib/librocblas.so.5", "unreadable"):
        assert xtx.write()["written"] == []


def test_an_index_compressed_with_zstd_is_read(carried):
    carried.run("configure --undo")
    for file in (carried / INDEX).glob("*.dat"):
        file.write_bytes(zstd.compress(file.read_bytes()))
    result = carried.write()
    assert column(result, "ids") == ["fit"]
    assert column(result, "provenance") == ["carried"]


def test_an_index_that_cannot_be_read_is_settled_by_tuning(xtx, as_live):
    builds.install(xtx.checkout(NEW_ENGINE), "1.2.2", 100)
    xtx.tuner()
    xtx.put(MAPPING, b"\x28\xb5\x2f\xfd cut short")
    result = xtx.write("--strict")
    assert status(result) == ["uncertain"]
    assert result.code == 4
    assert "tune-missing" in result.said("unreadable")
    assert status(xtx.run("tune-missing", "--write-env", env=xtx.knobs(version="100202"))) == ["tuned"]


@pytest.mark.parametrize(
    ("folder", "more"),
    [
        ("/opt/rocm/lib/rocblas/library", None),
        ("/copy", "TensileLibrary_Type_HH_HPA_Contraction_gfx1100.dat"),
    ],
)
def test_hipblaslt_finds_no_kernels_in_rocblas_folder(xtx, folder, more):
    kernels(xtx, folder, "gfx1100")
    xtx.put(f"{folder}/{more}")
    result = xtx.checkout(NEW_ENGINE, env={"HIPBLASLT_TENSILE_LIBPATH": folder}).write()
    assert status(result) == ["untuned"]
    assert "remove HIPBLASLT_TENSILE_LIBPATH" in result.said("no-kernels")


@pytest.mark.parametrize("entry", ["$ORIGIN/../rocm/lib", "/nowhere:${ORIGIN}/../rocm/lib"])
def test_origin_on_the_loaders_path_is_the_executables_folder(xtx, entry):
    table = xtx.rocm(f"{CHECKOUT}/rocm", "1.3.1").table("/mine", version="100301")
    result = xtx.checkout(NEW_ENGINE, env={"LD_LIBRARY_PATH": entry, LT: table}).write()
    assert result["written"] == []
    assert status(result) == ["tuned"]


@pytest.mark.parametrize("entry", ["/srv/rocm/$LIB", "/srv/${PLATFORM}/lib", "$ROCM_HOME/lib"])
def test_an_entry_that_cannot_be_resolved_changes_no_order(xtx, entry):
    table = xtx.table("/mine", version="100301")
    result = xtx.checkout(NEW_ENGINE, env={"LD_LIBRARY_PATH": entry, LT: table}).write()
    assert result["written"] == []
    assert status(result) == ["uncertain"]
    assert f"cannot tell where {entry} leads" in result.said("unreadable")


@pytest.mark.parametrize("exe", [None, ODD_ENGINE], ids=["absent", "odd"])
def test_with_no_executable_to_read_only_the_main_card_gets_a_table(host, exe):
    result = host.cards("7900xtx", "r9700").rocm().checkout(exe).write()
    assert result.states == ["matched", "unserved"]
    assert ":" not in host.json()["env"][LT]
    assert "--engine" in result.said("table-unserved")
    assert "--table-mode list" in result.said("table-unserved")


def test_but_a_list_that_is_there_stays(host):
    tables = ":".join(host.table("/mine", arch) for arch in ("gfx1100", "gfx1201"))
    host.cards("7900xtx", "r9700").rocm().checkout(lib_dirs=LIB, env={LT: tables})
    assert host.write()["written"] == []


@pytest.fixture
def radeon_780m(host):
    host.put("/sys/module/amdgpu/parameters/cwsr_enable", "1\n")
    return host.cards("780m").rocm(hipblaslt="1.4.1").checkout(NEW_ENGINE, lib_dirs=LIB)


def test_no_table_that_can_reset_the_gpu_is_written_or_tuned(radeon_780m, as_live):
    result = radeon_780m.write()
    assert result["written"] == []
    assert status(result) == ["untuned"]
    assert "cwsr_enable=0" in result.said("cwsr-enabled")
    radeon_780m.tuner()
    assert "can reset" in radeon_780m.run("tune-missing", "--force").said("failed")


@pytest.mark.parametrize("mode", ["auto", "folder"])
def test_and_ours_is_withdrawn(radeon_780m, mode):
    radeon_780m.put("/sys/module/amdgpu/parameters/cwsr_enable", "0\n")
    assert status(radeon_780m.write("--table-mode", mode)) == ["tuned"]
    radeon_780m.put("/sys/module/amdgpu/parameters/cwsr_enable", "1\n")
    radeon_780m.write()
    assert radeon_780m.json()["env"] == {}


def test_a_build_machine_gets_the_table_with_a_warning_but_the_cards_own_does_not(host):
    flags = ("--arch", "gfx1103", "--hipblaslt-version", "1.4.1")
    result = host.run("configure", *flags)
    assert LT in result["env"]
    assert "cwsr-enabled" in result.codes
    host.put("/sys/module/amdgpu/parameters/cwsr_enable", "1\n")
    assert LT not in host.run("configure", *flags)["env"]


def test_only_tables_use_forces_it(radeon_780m):
    table = radeon_780m / radeon_780m.table("/mine", "gfx1103", "100401")
    radeon_780m.run("tables add", table)
    assert radeon_780m.write("--tables", table.parent, "--on")["changes"] == []
    assert LT not in radeon_780m.json().get("env", {})
    radeon_780m.run("tables use", table)
    assert "cwsr-enabled" in radeon_780m.write().codes
    assert LT in radeon_780m.json()["env"]


def test_nor_does_another_cards_switch_give_it_one(host):
    host.cards("7900xtx", "r9700", "780m").rocm().table(TUNING, "gfx1103")
    host.checkout(NEW_ENGINE, lib_dirs=LIB, gpu=[0, 1, 2]).write()
    assert SWITCH not in host.json()["env"]
    assert LT in host.json()["env"]


@pytest.mark.parametrize("has_other", [True, False])
def test_a_kept_table_that_is_cut_in_half_is_said_to_be_damaged(xtx, has_other):
    version = "100202" if has_other else "100301"
    xtx.rocm(hipblaslt="1.2.2" if has_other else "1.3.1").checkout(CURRENT_ENGINE)
    xtx.run("tables add", xtx.put("/mine.txt", table_text(version=version) + "f16 640 2560 640 512 7\n"))
    kept = xtx / xtx.write()["tables"][0]["path"]
    kept.write_text(table_text(version=version))
    assert "sha256" in xtx.run("check").said("table-damaged")
    assert "damaged" in xtx.text("tables list").out
    xtx.run("tables export", xtx / "out")
    assert all("640 2560 640 4096 7" not in file.read_text() for file in (xtx / "out").glob("*.txt"))
    assert status(xtx.write()) == ["tuned" if has_other else "untuned"]
    assert kept.parent.name not in (xtx / CONFIG).read_text()
    xtx.run("tables add", xtx / "mine.txt")
    assert xtx / xtx.write()["tables"][0]["path"] == kept


@pytest.mark.parametrize("fault", ["absent", "garbled"])
def test_the_engines_table_comes_back_after_a_passing_fault(xtx, fault):
    table = xtx.checkout().table(f"{CHECKOUT}/tools/hip")
    assert xtx.write()["env"][LT] == table
    with faulty(xtx / table, fault):
        assert xtx.write()["env"][LT] != table
        assert xtx.write()["written"] == []
    assert xtx.write()["env"][LT] == table
    assert xtx.write()["written"] == []


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_executable_does_not_force_a_route_on_it(host, fault):
    host.cards("6900xt").rocm(rocblas="5.6.0.8d1ae90e").checkout(CURRENT_ENGINE).write()
    before = host.json()
    assert len(before["env"]) == 1
    with faulty(host / f"{CHECKOUT}/engine/strata", fault):
        host.write()
    host.write()
    assert host.json() == before


@pytest.mark.parametrize("mode", ["folder", "list"])
def test_an_unreadable_library_leaves_a_table_uncertain_wherever_it_lies(xtx, mode):
    xtx.rocm("/usr", hipblaslt="1.1.0", lib=DEBIAN).checkout(NEW_ENGINE).write("--table-mode", mode)
    with faulty(xtx / "/opt/rocm/lib/libhipblaslt.so.1", "unreadable"):
        result = xtx.write()
        assert (status(result), result["written"]) == (["uncertain"], [])
        assert "gfx1100-hipblaslt-100202.txt" in xtx.text("check").out


@pytest.mark.parametrize(("cards", "stays"), [(["780m"], False), (["780m", "7900xtx"], True)])
@pytest.mark.parametrize("mode", ["folder", "list"])
def test_a_table_that_can_reset_the_gpu_goes_whatever_is_unknown(host, mode, cards, stays):
    cwsr = "/sys/module/amdgpu/parameters/cwsr_enable"
    host.cards(*cards).rocm(hipblaslt="1.4.1").checkout(NEW_ENGINE, gpu=[*range(len(cards))]).put(cwsr, "0")
    before = host.write("--table-mode", mode) and host.json()["env"]
    host.put(cwsr, "1")
    host.put("/home/me/.config/strata/presets/active.json", "{")
    host.write()
    assert host.json().get("env", {}) == (before if stays else {})
