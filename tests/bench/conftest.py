import sys
import tempfile

import pytest

from strata_setup import SetupError
from tests.bench.rig import Rig, as_running_host, said
from tests.support import finding_codes


class RecordingRig(Rig):
    def bench(self, *arguments, **keywords):
        try:
            benched = super().bench(*arguments, **keywords)
        except SetupError as failure:
            finding_codes.record([failure.code])
            raise
        finding_codes.record(said(benched))
        return benched

    def optimize(self, *arguments, **keywords):
        optimized = super().optimize(*arguments, **keywords)
        finding_codes.record(said(optimized))
        return optimized


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A host with nothing on it yet. However a test ends, no process and no temporary file may be left."""
    if sys.platform == "win32":
        pytest.skip("its programs are shell scripts")
    rig, temporary = RecordingRig(tmp_path / "root"), tmp_path / "tmp"
    temporary.mkdir()
    monkeypatch.setenv("HOME", str(rig / "home/me"))
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    with as_running_host(rig.root):
        yield rig
    survivors = rig.survivors()
    for process in survivors:
        process.kill()
    assert survivors == []
    assert list(temporary.iterdir()) == []


@pytest.fixture
def rig(bare):
    """An RX 7900 XTX that a shipped table fits, and a checkout whose config does not name it yet."""
    return bare.cards("7900xtx").rocm().install()
