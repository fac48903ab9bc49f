"""Finding engines and their configs."""

import json

import pytest

from tests.support.compile import compile_c
from tests.support.hosts import CHECKOUT, CONFIG, LT, OLD_ENGINE, STATE, STORE, SWITCH

APP = f"{STORE}/install/strata-app.json"


def paths(result):
    return [config["path"] for config in result["configs"]]


def test_the_current_folder_and_the_split_layout(xtx, monkeypatch):
    table = xtx.checkout(home="/src/terminal").table("/src/terminal/tools/hip")
    assert xtx.run("detect")["engine"] is None
    monkeypatch.chdir(xtx / "src")
    result = xtx.run("detect")
    assert result["engine"] == "/src/terminal"
    assert result["env"] == {LT: table}
    assert "/src/terminal (checkout)" in xtx.text("detect").out


def test_each_amd_config_is_planned_by_itself_and_others_are_left_alone(host):
    host.cards("7900xtx", "r9700").rocm().checkout(gpu=0)
    host.config(
        f"{CHECKOUT}/strata-z.json", exe="engine/strata", gpu=1, backend=None, lib_dirs=["/opt/rocm/lib"]
    )
    host.config(f"{CHECKOUT}/strata-cuda.json", exe="engine/strata", backend=None)
    host.config(f"{CHECKOUT}/strata-win.json", exe="D:\\AI\\strata.exe")
    host.config(f"{CHECKOUT}/strata-model.shared-settings.json", exe="engine/strata")
    host.put(f"{CHECKOUT}/strata-notes.json", "[]")
    result = host.write()
    assert [config["tables"][0]["arch"] for config in result["configs"]] == ["gfx1100", "gfx1201"]
    assert [path for path in result["written"] if path.endswith(".json")] == [
        CONFIG,
        f"{CHECKOUT}/strata-z.json",
    ]
    assert "strata-cuda.json" in result.said("config-skipped")
    assert "strata-win.json" in result.said("config-skipped")
    assert host.write("--config", host / f"{CHECKOUT}/strata-cuda.json").code == 2


def test_a_packages_table_is_switched_on_and_its_own_rocm_decides(host):
    package = host.cards("9060xt").rocm().package()
    files = {path: data for path, data in host.snapshot().items() if package in path}
    off = host.run("check")
    assert off.code == 5
    assert "table-not-switched-on" in off.codes
    result = host.write()
    assert result["libraries"]["hipblaslt"] == {
        "version": 100500,
        "path": f"{package}/libhipblaslt.so.1",
        "source": "manifest",
    }
    assert host.json(APP)["env"] == {SWITCH: "on"}
    assert "lib_dirs" not in host.json(APP)
    assert files.items() <= host.snapshot().items()
    host.package("0.1.60", 100600, env={SWITCH: "on"})
    updated = host.run("check")
    assert updated.code == 0
    assert updated["libraries"]["hipblaslt"]["version"] == 100600


def test_the_config_key_already_switches_it_on(host):
    host.cards("9060xt").package(hipblaslt_table=True)
    assert host.run("check").code == 0


@pytest.mark.parametrize(
    ("keys", "folder"), [({"archs": ()}, f"{STATE}/shipped"), ({"exe": OLD_ENGINE}, "/tuning")]
)
def test_a_package_gets_a_path_without_its_own_table_or_the_switch(host, keys, folder):
    host.cards("9060xt").package(**keys)
    assert host.write()["env"][LT].endswith(f"{folder}/gfx1200-hipblaslt-100500.txt")


def test_the_newest_hip_package_unless_one_is_pinned(host):
    host.cards("9060xt")
    old, new = host.package("0.1.9"), host.package("0.1.44.1")
    host.put(f"{STORE}/components/engine/0.2.0-linux-x64-cuda/engine-component.json", '{"backend": "cuda"}')
    assert host.run("detect")["engine"] == new
    assert paths(host.run("detect", "--engine", host / old)) == [APP]
    host.put(f"{STORE}/components/.updates/state.json", '{"engine": {"pinned": "0.1.9"}}')
    assert host.run("detect")["engine"] == old


def test_a_listed_file_is_never_written(host):
    package = host.cards("9060xt", "7900xtx").package()
    manifest = host.json(f"{package}/engine-component.json")
    manifest["files"].append({"path": "tuning/gfx1100-hipblaslt-100500.txt"})
    host.put(f"{package}/engine-component.json", json.dumps(manifest))
    assert host.write().states == ["matched", "unserved"]
    assert not (host / f"{package}/tuning/gfx1100-hipblaslt-100500.txt").exists()


def test_rocm_path_cannot_move_a_package(host):
    host.cards("9060xt").rocm().package(lib_dirs=["/extra"])
    result = host.run("detect", "--rocm-path", host / "opt/rocm")
    assert result["lib_dirs"] == ["/extra"]
    assert "rocm-path-ignored" in result.codes


def test_the_stores_variables_and_settings(xtx):
    xtx.checkout(home="/a").checkout(home="/b").checkout(home="/c/install")
    xtx.put("/home/me/.config/strata/settings.json", '{"installs": ["/a"]}')
    assert paths(xtx.run("detect", env={"STRATA_DATA_DIR": "/c"})) == [
        "/c/install/strata-model.json",
        "/a/strata-model.json",
    ]
    assert paths(xtx.run("detect", env={"STRATA_INSTALL_DIR": "/b"})) == ["/b/strata-model.json"]


@pytest.mark.parametrize(
    "command", ["detect", "check", "tune-missing", "tables list", "tables check t.txt", "report"]
)
def test_a_config_in_the_current_folder_is_always_named(xtx, as_live, monkeypatch, command):
    monkeypatch.chdir(xtx.config("/downloads/strata-x.json", exe="/elsewhere/strata") / "downloads")
    assert "/downloads/strata-x.json" in xtx.text(command).out


def test_an_executables_strings_are_read_to_the_end_of_its_constants(host):
    """The last of them lies far behind the first, with no other mark in between."""
    source = """const struct { char first[30], gap[1 << 20], last[30]; } strings =
        {"hipBLASLt tuning enabled (", {1}, "rocBLAS tuning enabled ("}; int main() {}"""
    host.cards("6900xt").rocm(rocblas="5.6.0.8d1ae90e").checkout("x")
    compile_c(source, host / f"{CHECKOUT}/engine/strata")
    assert host.run("detect").states == ["matched"]
