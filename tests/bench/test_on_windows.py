"""`bench` on Windows Python, with the stand-in DLLs of tests/windows. `.ci/windows` runs these under Wine."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from strata_setup.actions.bench import bench
from strata_setup.benchmark import server
from strata_setup.benchmark.errors import BenchRefused, ServerFailed
from strata_setup.benchmark.request import BenchRequest
from strata_setup.listener import Listener
from strata_setup.options import Options
from tests.bench.rig import STANDIN, Rig, said, verdicts
from tests.support.hosts import NEW_ENGINE

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows Python: see .ci/windows")


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The app's store, with an engine package for an RX 9060 XT, in a folder whose name is hard to quote."""
    store, temporary = Rig(tmp_path / "R&D größe/Strata"), tmp_path / "t&mp"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setattr(server, "SECONDS_APART", 0)
    # Under Wine, Ctrl+Break may reach nobody.
    monkeypatch.setattr(server, "PATIENCE", server.PATIENCE._replace(asked=2, terminated=1))
    monkeypatch.setenv("LOCALAPPDATA", str(store.root.parent))
    monkeypatch.setenv("APPDATA", str(tmp_path / "Roaming"))
    monkeypatch.setenv("STANDIN_HIPBLASLT_VERSION", "100500")
    monkeypatch.setenv("STANDIN_DEVICES", "gfx1200,AMD Radeon RX 9060 XT")
    package = "components/engine/0.1.59-windows-x64-hip"
    shutil.copytree(Path(os.environ["TEST_STANDINS"], "bin"), store / f"{package}/rocm/bin")
    store.put(f"{package}/strata.exe", NEW_ENGINE)
    store.put(f"{package}/BUILD.json", '{"source": "prebuilt", "backend": "hip", "lib_dirs": ["rocm/bin"]}')
    store.config("install/strata-app.json", exe="component:strata-engine", log=str(store / "engine.log"))
    yield store
    assert store.survivors() == []
    assert list(temporary.iterdir()) == []


def packaged(store):
    shutil.copy(STANDIN, store.put("terminal/0.2.13/strata.py"))
    store.put("terminal/0.2.13/bin/strata.cmd", f'@"{sys.executable}" "%~dp0..\\strata.py" %*\r\n')


def checkout(store):
    shutil.copy(STANDIN, store.put("install/serve/server.py"))
    words = f'"{sys.executable}" "{store / "install/serve/server.py"}" "--engine" "strata"'
    store.put("install/run-app.bat", f"@echo off\r\ntitle Strata\r\n{words}\r\npause\r\n")


def run(store, monkeypatch, listener=None, **knobs):
    monkeypatch.setenv("STANDIN", json.dumps({"record": str(store.record), **knobs}))
    return bench(Options(), BenchRequest([512]), listener or Listener())


@pytest.mark.parametrize("install", [packaged, checkout])
def test_a_gain_is_measured(store, monkeypatch, install):
    install(store)
    benched = run(store, monkeypatch, engine="0.1.44", table={"speed": 1500})
    assert verdicts(benched) == ["faster", "same"]
    assert "bench-starts-differ" not in said(benched), "they do so under Linux only"
    assert len(store.recorded("pids")) == 2


def test_a_server_that_dies_leaves_no_engine(store, monkeypatch):
    packaged(store)
    with pytest.raises(ServerFailed, match="out of memory"):
        run(store, monkeypatch, fault="die")


def test_ctrl_c_ends_a_server_that_will_not_stop_and_meanwhile_no_other_starts(store, monkeypatch):
    class Interrupting(Listener):
        def progress(self, stage, detail=""):
            if detail:
                assert len(store.survivors()) == 2
                with pytest.raises(BenchRefused, match="a Strata server"):
                    bench(Options(), BenchRequest(), Listener())
                raise KeyboardInterrupt

    checkout(store)
    with pytest.raises(KeyboardInterrupt):
        run(store, monkeypatch, Interrupting(), deaf=True)
