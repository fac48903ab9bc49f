"""The cases that the tool exists for, end to end."""

import hashlib
import os

from strata_setup import resources
from tests.support.hosts import CHECKOUT, DEBIAN, FP16, LT, RB, STATE


def test_without_an_engine_the_shipped_table_goes_into_the_env_file(xtx):
    result = xtx.write()
    table = f"{STATE}/shipped/gfx1100-hipblaslt-100202.txt"
    assert result.code == 0
    assert result["written"] == [table, f"{STATE}/engine.env"]
    assert result["tables"] == [
        {
            "arch": "gfx1100",
            "library": "hipblaslt",
            "status": "ready",
            "state": "matched",
            "path": table,
            "rows": 26,
            "ids": "unchecked",
            "active": True,
            "evidence": "predicted",
            "provenance": "shipped",
            "id": hashlib.sha256((xtx / table).read_bytes()).hexdigest()[:8],
            "uncertain": None,
        }
    ]
    assert (xtx / f"{STATE}/engine.env").read_text() == (
        f"export {LT}={table}\n"
        'export LD_LIBRARY_PATH=/opt/rocm/lib"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"\n'
    )
    assert xtx.run("check").code == 0


def test_a_checkouts_table_beats_the_shipped_one(host):
    table = (
        host.cards("7900xtx")
        .rocm(hipblaslt="1.4.1")
        .checkout()
        .table(f"{CHECKOUT}/tools/hip", version="100401")
    )
    host.write()
    assert host.json()["env"] == {LT: table}
    assert host.json()["lib_dirs"] == ["/opt/rocm/lib"]


def test_opt_rocm_goes_ahead_of_the_distros_rocblas(host):
    host.cards("6900xt", "6900xt").rocm(rocblas="5.6.0.8d1ae90e").rocm("/usr", None, "5.1.0.", DEBIAN)
    host.checkout(lib_dirs=[f"/usr/{DEBIAN}"], gpu=[1, 0])
    assert "/usr/lib/x86_64-linux-gnu/librocblas.so.5" in host.run("check").said("library-order")
    result = host.write()
    assert host.json()["lib_dirs"] == ["/opt/rocm/lib", f"/usr/{DEBIAN}"]
    assert host.json()["env"] == {RB: f"{STATE}/shipped/gfx1030-rocblas-5.6.0.8d1ae90e.txt", FP16: "1"}
    assert result.states == ["matched"]
    assert "distro-library-shadowed" in result.codes


def test_the_distros_rocblas_alone_is_cured_by_tuning(host, as_live):
    host.cards("6900xt", "6900xt").rocm("/usr", None, "5.1.0.", DEBIAN).checkout()
    host.tuner(f"{CHECKOUT}/build-hip/tune_rocblas")
    before = host.run("detect")
    assert before.code == 0
    assert before.states == ["missing"]
    assert before["lib_dirs"] == []
    assert host.run("detect", "--strict").code == 4
    after = host.run("tune-missing", "--write-env", env=host.knobs())
    assert after.code == 0
    assert after.states == ["matched"]
    assert after["tables"][0]["rows"] == 126
    assert host.json()["env"] == {RB: after["tuning"][0]["table"], FP16: "1"}


def test_two_architectures_get_both_tables_in_card_order(host):
    host.cards("7900xtx", "r9700").rocm().checkout(gpu=[1, 0])
    result = host.write("--table-mode", "list")
    assert host.json()["env"][LT].split(":") == [
        f"{STATE}/shipped/{arch}-hipblaslt-100202.txt" for arch in ("gfx1201", "gfx1100")
    ]
    assert host.json()["gpu"] == [1, 0]
    assert "2513" in result.said("table-list")


def test_reading_commands_write_nothing_and_print_only_paths_that_exist(xtx):
    before = xtx.checkout().snapshot()
    for command in ("detect", "configure", "check", "tune-missing --dry-run", "tables list"):
        assert xtx.run(command)["env"] == {LT: os.path.join(resources.TABLES, "gfx1100-hipblaslt-100202.txt")}
        assert xtx.text(command).out
    assert xtx.snapshot() == before
    assert not (xtx / STATE).exists()


def test_the_preview_shows_the_change(xtx):
    preview = xtx.checkout(env={LT: "/old.txt"}).text("configure").out
    assert f'- env.{LT} = "/old.txt"' in preview
    assert '+ lib_dirs = ["/opt/rocm/lib"]' in preview
    assert f"strata-setup configure --write-env --root {xtx.root}" in preview


def test_a_second_write_changes_nothing(xtx):
    xtx.checkout().write()
    before = xtx.snapshot()
    assert xtx.write()["written"] == []
    assert xtx.snapshot() == before
