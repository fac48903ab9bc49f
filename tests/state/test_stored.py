"""What commit 9e08853 stored opens whole, and its writes can be undone. See stored/README.md."""

import json
import tarfile

import msgspec
import pytest

from strata_setup.catalog.files import TableRecord
from strata_setup.state.folder import dumped
from strata_setup.state.ledger import IntentLog, Ledger
from strata_setup.state.migrate import AnyJournal
from strata_setup.state.results import Benchmarks, Checkpoint
from tests.support.hosts import CHECKOUT, CONFIG, LT, STATE
from tests.support.shared import REPOSITORY

STORED = REPOSITORY / "tests/stored/9e08853"
EXPECTED = json.loads((STORED / "expected.json").read_text())
OTHER, ENV_FILE = f"{CHECKOUT}/strata-b.json", "/etc/strata.env"


def unpack(name, folder):
    with tarfile.open(STORED / f"{name}.tar.gz") as tar:
        tar.extractall(folder, filter="data")


@pytest.fixture
def stored(host):
    unpack("host", host.root)
    return host


def tables_of(result):
    keys = EXPECTED["tables"][CONFIG][0]
    return [[{key: table[key] for key in keys} for table in config["tables"]] for config in result["configs"]]


def test_each_card_is_as_that_commit_left_it(stored):
    result = stored.run("check")
    assert result.code == 0, result
    assert tables_of(result) == list(EXPECTED["tables"].values())
    assert stored.write()["written"] == []


def test_the_env_file_is_still_ours(stored):
    result = stored.run("check", "--config", stored / CONFIG, "--output", stored / ENV_FILE)
    assert result["changes"] == []
    assert result["env"][LT].endswith("gfx1100-hipblaslt-100302.txt")


def test_the_library_keeps_each_tables_story(stored):
    files = {file["id"]: file for file in stored.run("tables list")["files"] if file["when"]}
    assert files.keys() == EXPECTED["library"].keys()
    for table_id, expected in EXPECTED["library"].items():
        assert {key: files[table_id][key] for key in expected} == expected
    (added,) = (file for file in files.values() if file["provenance"] == "added")
    assert "it is carried to this build" in added["reason"]


def test_tuning_resumes_from_the_checkpoint(stored, as_live):
    stored.tuner()
    arguments = ("--force", "--tokens", "512", "--config", stored / CONFIG)
    stored.run("tune-missing", *arguments, env=stored.knobs(version="100302"))
    assert len(stored.calls()[0]["cases"]) == 17 - 4


@pytest.mark.parametrize("name", ["host", "killed"])
def test_undo_takes_every_write_back(host, name):
    unpack(name, host.root)
    assert host.run("configure", "--undo", "--output", host / ENV_FILE).code == 0
    for _ in range(9):
        if "nothing-to-undo" in host.run("configure", "--undo").codes:
            break
    assert {path: (host / path).read_text() for path in EXPECTED["before"]} == EXPECTED["before"]
    assert list((host / f"{CHECKOUT}/engine/tuning").iterdir()) == []


def test_the_killed_write_is_finished(host):
    unpack("killed", host.root)
    assert host.run("check").code == 5
    result = host.write()
    assert sorted(result["written"]) == [OTHER, CONFIG]
    assert result.states == ["off", "off"]
    assert not (host / f"{STATE}/unfinished.json").exists()


def test_the_report_replays(cli, tmp_path):
    unpack("report", tmp_path)
    result = cli("detect", "--json", "--root", "strata-setup-report")
    assert tables_of(result) == list(EXPECTED["tables"].values())


def holds(new, old):
    """Whether `new` has all that `old` has. A later release may add keys."""
    if isinstance(old, dict):
        return all(holds(new.get(key), value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize(
    "pattern", ["ledger.json", "undo.json", "bench.json", "unfinished.json", "tuning/*", "tables/*/*.json"]
)
def test_no_key_is_lost_on_the_way_through_our_types(host, pattern):

    kinds = {"ledger": Ledger, "undo": AnyJournal, "bench": Benchmarks, "unfinished": IntentLog}
    kinds |= {"record": TableRecord, "gfx1100-hipblaslt-100302": Checkpoint}
    unpack("killed", host.root)
    files = list((host / STATE).glob(pattern))
    assert files
    for file in files:
        old = json.loads(file.read_text())
        assert holds(json.loads(dumped(msgspec.convert(old, kinds[file.stem]))), old), file
