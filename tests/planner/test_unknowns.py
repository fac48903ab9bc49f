"""What cannot be seen is not fine: it never yields `tuned`, and never costs a table that may be working."""

import shutil

import pytest

from strata_setup.catalog.index import zstd
from tests.planner.support import CURRENT_ENGINE, LIB, ODD_ENGINE, TUNING, column, kernels
from tests.support import builds
from tests.support.faults import FAULTS, faulty
from tests.support.hosts import CHECKOUT, CONFIG, LT, NEW_ENGINE, NODES, STATE, SWITCH, table_text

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
