"""On Windows Python, with stand-in DLLs in TEST_STANDINS. `.ci/windows` runs these under Wine."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import psutil
import pytest

from strata_setup.host import probes
from tests.support.hosts import LT, NEW_ENGINE, SECRET, SWITCH, FakeHost, table_text

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows Python: see .ci/windows")
STANDINS = Path(os.environ.get("TEST_STANDINS", ""))
DEVICES = "device 0: AMD Radeon(TM) Graphics\n  arch gfx1036, 12.2 GiB, wave32\n  cannot run: too small\n"
DEVICES += "device 1: AMD Radeon RX 9060 XT\n  arch gfx1200, 15.9 GiB, wave32"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The app's store, with a package that bundles hipBLASLt 1.5.0."""
    store = FakeHost(tmp_path / "Local größe/Strata")
    monkeypatch.setenv("LOCALAPPDATA", str(store.root.parent))
    monkeypatch.setenv("APPDATA", str(tmp_path / "Roaming"))
    monkeypatch.setenv("STANDIN_HIPBLASLT_VERSION", "100500")
    monkeypatch.setenv("STANDIN_DEVICES", "gfx1036,Radeon Graphics,2048,1;gfx1200,AMD Radeon RX 9060 XT")
    folder = FakeHost(store / "components/engine/0.1.59-windows-x64-hip")
    shutil.copytree(STANDINS / "bin", folder / "rocm/bin")
    folder.put("strata.exe", NEW_ENGINE)
    folder.put("BUILD.json", '{"source": "prebuilt", "backend": "hip", "lib_dirs": ["rocm/bin"]}')
    store.config("install/strata-app.json", exe="component:strata-engine")
    folder.config_file = store / "install/strata-app.json"
    return folder


def cards(result):
    return [(gpu["index"], gpu["arch"], gpu["selected"]) for gpu in result["gpus"]]


def test_an_rx_9060_xt_ends_on_its_table_and_undo_takes_it_back(package, cli, tmp_path):
    before = package.config_file.read_bytes().replace(b"\n", b"\r\n")
    package.config_file.write_bytes(before)
    result = cli("configure", "--write-env", "--json")
    table = tmp_path / "Local größe/strata-setup/shipped/gfx1200-hipblaslt-100500.txt"
    assert cards(result) == [(0, "gfx1036", False), (1, "gfx1200", True)]
    assert result["libraries"]["hipblaslt"] == {
        "version": 100500,
        "path": str(package / "rocm/bin/libhipblaslt.dll"),
        "source": "library",
    }
    assert json.loads(package.config_file.read_bytes())["env"] == {LT: str(table)}
    assert b"\r" not in table.read_bytes()
    assert cli("check").code == 0
    cli("configure", "--undo")
    assert package.config_file.read_bytes() == before


def test_the_packages_own_table_is_switched_on(package, cli):
    package.table("tuning", "gfx1200", "100500")
    assert cli("configure", "--write-env", "--json")["env"] == {SWITCH: "on"}


def test_strata_device_comes_first_and_may_hang(package, cli, monkeypatch):
    shutil.copy(STANDINS / "strata-device.exe", package.root)
    env = {"FAKE_DEVICES": DEVICES, "STANDIN_DEVICES": "gfx1100"}
    assert cards(cli("detect", "--json", env=env)) == [(0, "gfx1036", False), (1, "gfx1200", True)]
    masked = cli("detect", "--json", env=env | {"HIP_VISIBLE_DEVICES": "1,0", "ROCR_VISIBLE_DEVICES": "7"})
    assert cards(masked) == [(0, "gfx1036", False), (1, "gfx1200", True)]
    monkeypatch.setattr(probes, "TIME_LIMIT", 5)
    assert cards(cli("detect", "--json", env=env | {"FAKE_DEVICES": "hang"})) == [(0, "gfx1100", True)]


def test_without_hip_only_present_adapters_count(package, cli, monkeypatch):
    env, real = {"STANDIN_DEVICES": "none"}, ctypes.WinDLL
    assert cli("detect", "--json", env=env).code in (0, 3)  # the system's own configuration manager
    fake = real(str(STANDINS / "fake-cfgmgr32.dll"))
    monkeypatch.setattr(
        ctypes, "WinDLL", lambda name, **rest: fake if name == "cfgmgr32" else real(name, **rest)
    )
    result = cli("detect", "--json", env=env)
    assert cards(result) == [(0, "gfx1036", False), (1, "gfx1200", True)]
    assert result["gpus"][1]["name"] == "AMD Radeon RX 9060 XT"
    assert "hip-order-unknown" in result.codes


def test_the_system32_trap(package, cli, monkeypatch):
    driver = Path(os.environ["SYSTEMROOT"], "System32/amdhip64_7.dll")
    if driver.exists() or "WINEPREFIX" not in os.environ:
        pytest.skip("only a scratch Wine prefix may have its System32 changed")
    shutil.copy(STANDINS / "bin/amdhip64_7.dll", driver)
    try:
        assert "beside the engine" in cli("detect", "--json").said("system32-dll")
        shutil.copy(driver, package.root)
        assert "system32-dll" not in cli("detect", "--json").codes
    finally:
        driver.unlink()


def test_the_hip_sdk_a_list_and_powershell(package, cli, tmp_path):
    package.config_file.unlink()
    for version in ("7.2", "10.0"):
        shutil.copytree(STANDINS / "bin", tmp_path / f"Program Files/AMD/ROCm/{version}/bin")
    env = {"PROGRAMFILES": str(tmp_path / "Program Files"), "STANDIN_DEVICES": "gfx1201;gfx1100"}
    mine = FakeHost(tmp_path / "mine")
    tables = [str(mine / mine.table("/", arch, "100500")) for arch in ("gfx1201", "gfx1100")]
    flags = ("--format", "powershell", "--table-mode", "list", "--engine", mine.root, "--tables", mine.root)
    printed = cli("configure", *flags, env=env).out
    assert printed.splitlines() == [
        f"$env:{LT} = '{';'.join(tables)}'",
        f"$env:PATH = '{tmp_path}\\Program Files\\AMD\\ROCm\\10.0\\bin'"
        " + $(if ($env:PATH) { ';' + $env:PATH })",
    ]


def test_the_built_in_tuner_survives_a_crash(package, cli):
    env = {"STANDIN_HIPBLASLT_VERSION": "100600", "STANDIN_KERNELS": "5:abort:1,6:wrong:1,7:honest:5"}
    result = cli("tune-missing", "--write-env", "--json", "--case", "f16,8,512,2560,512", env=env)
    assert result.code == 0
    assert Path(result["env"][LT]).read_text().endswith("f16 512 2560 512 8 7\n")


def test_a_drive_that_does_not_exist(package, cli):
    assert cli("configure", "--write-env", "--json", "--output", "Q:\\x").codes == {"failed"}
    assert cli("configure", "--write-env", "--json", "--state-dir", "Q:\\x").codes == {"failed"}


def test_writers_take_turns(package):
    argv = [sys.executable, "-m", "strata_setup", "configure", "--write-env", "--json"]
    writers = [subprocess.Popen(argv, stdout=subprocess.PIPE) for _ in range(3)]
    written = [len(json.loads(writer.communicate()[0])["written"]) for writer in writers]
    assert sorted(written) == [0, 0, 2]
    assert [writer.returncode for writer in writers] == [0, 0, 0]


def test_a_report_gives_the_same_plan(package, cli):
    package.put("tuning/gfx1200-hipblaslt-100500.txt", table_text("gfx1200", "100500"))
    original = cli("report", "--json")
    with tarfile.open(original["written"][0]) as tar:
        tar.extractall(filter="data")
        assert not any(SECRET.encode() in tar.extractfile(member).read() for member in tar if member.isfile())
    replayed = cli("detect", "--json", "--root", "strata-setup-report")
    assert replayed["gpus"] == original["gpus"]
    assert replayed["env"] == {SWITCH: "on"}
    assert replayed.states == ["matched"]


def run(*words, **keywords):
    argv = [sys.executable, "-m", "strata_setup", "run", *map(str, words)]
    return subprocess.run(argv, capture_output=True, text=True, input="typed", timeout=120, **keywords)


def test_run_repairs_and_then_the_streams_and_the_code_are_the_commands(package):
    script = "import sys; print(sys.stdin.read(), *sys.argv[1:]); sys.exit(7)"
    ended = run("--", sys.executable, "-c", script, 'a "b" & c')
    assert (ended.returncode, ended.stdout) == (7, 'typed a "b" & c\n')
    assert "gfx1200-hipblaslt-100500.txt" in ended.stderr
    assert LT in json.loads(package.config_file.read_bytes())["env"]


def test_run_starts_a_batch_file_with_the_env_files_variables(package, tmp_path):
    script = FakeHost(tmp_path / "R&D one").put("run-model.bat", f"@echo %1 %{LT}%\r\n@exit /b 3\r\n")
    ended = run("--output", tmp_path / "my.ps1", "--state-dir", tmp_path / "state", "--", script, "--port")
    assert ended.returncode == 3
    assert ended.stdout.startswith(f"--port {tmp_path / 'state'}")
    assert run("--", tmp_path / "gone.exe").returncode == 127


def test_the_command_ends_when_run_is_killed(package):
    script = "import os, time; print(os.getpid(), flush=True); time.sleep(100)"
    argv = [sys.executable, "-m", "strata_setup", "run", "--", sys.executable, "-c", script]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as wrapper:
        command = psutil.Process(int(wrapper.stdout.readline()))
        wrapper.kill()
        command.wait(30)
