"""The main job, through the real command line, on AMD's real libraries and a simulated card."""

import json
from pathlib import Path

import pytest

from tests.thin_hip.card import SimulatedCard
from tests.thin_hip.fixtures import each_rocm  # noqa: F401

pytestmark = pytest.mark.real_rocm

LIBRARIES = {"gfx1030": "rocblas", "gfx1100": "hipblaslt", "gfx1201": "hipblaslt"}
# Products are computed on the CPU, so the tokens are few.
TUNE = ("tune-missing", "--force", "--tuner", "builtin", "--tokens", "8", "--budget", "0")


@pytest.fixture(params=list(LIBRARIES))
def card(request, each_rocm):  # noqa: F811
    return SimulatedCard(each_rocm, request.param)


def rows_with_an_id(table):
    lines = [line.partition("#")[0].split() for line in Path(table).read_text().splitlines()]
    _header, *rows = filter(None, lines)
    return [" ".join(row) for row in rows if row[-1] != "default"]


def test_detect_tune_write_and_check(card, tmp_path):
    library = LIBRARIES[card.arch]
    config = tmp_path / "strata-model.json"
    config.write_text('{"exe": "strata", "args": [], "backend": "hip"}')
    flags = ("--json", "--config", config, "--rocm-path", card.rocm, "--state-dir", tmp_path / "state")

    detected = card.run("detect", *flags).json
    assert [(gpu["arch"], gpu["selected"]) for gpu in detected["gpus"]] == [(card.arch, True)]
    assert detected["tables"][0]["library"] == library
    assert detected["libraries"][library]["path"] == card.libraries[library]
    assert detected["libraries"][library]["source"] == "library"

    tuned = card.run(*TUNE, *flags)
    if not (card.has_kernels(library) and card.has_kernels("rocblas")):  # the default kernel is rocBLAS's
        assert tuned.code != 0
        assert [finding for finding in tuned.json["findings"] if finding["level"] == "error"]
        assert not list(tmp_path.glob("state/**/*.txt"))
        return
    assert tuned.code == 0, tuned.out
    [task] = tuned.json["tuning"]
    # Every kernel of the simulated card is correct, so a note would tell of a fault in our calls.
    assert [case for case in task["cases"] if case["note"] or case["verdict"] not in ("won", "lost")] == []

    assert card.run("configure", "--write-env", *flags).code == 0
    table = json.loads(config.read_text())["env"][f"STRATA_{library.upper()}_TUNING"]
    rows = rows_with_an_id(table)
    assert rows == rows_with_an_id(task["table"])
    assert len(rows) > len(task["cases"]) / 2

    checked = card.run("check", "--strict", *flags)
    [verdict] = checked.json["tables"]
    assert checked.code == 0
    assert verdict["state"] == "matched"
    assert verdict["active"] is True
    assert verdict["ids"] == "fit" or library == "rocblas"  # whose ids can be checked only from 5.2 on

    assert {answer.verdict for answer in card.judge(rows)} == {"accepted"}
