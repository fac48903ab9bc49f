"""`optimize` on the stand-in server."""

import itertools
import sys
from types import SimpleNamespace

import pytest

import strata_setup
from strata_setup.benchmark.errors import ServerFailed
from strata_setup.listener import Listener
from tests.bench import rig as script
from tests.bench.rig import GAIN, said
from tests.optimize.support import (
    CHUNK,
    GDN,
    GUARD_LINE,
    IGPU,
    IGPU_LINE,
    NEWEST_ENGINE,
    RING,
    SWITCHES_ENGINE,
    trials,
)
from tests.support.hosts import CHECKOUT, CONFIG, LT
from tests.support.shared import REPOSITORY
from tests.support.terminal import converse

PROMPT_SET = {IGPU: {"gain": 1.5, "log": [IGPU_LINE]}}


@pytest.fixture
def halo(bare):
    bare.cards("halo").rocm().install(SWITCHES_ENGINE).table(f"{CHECKOUT}/tools/hip", "gfx1151")
    return bare


def test_a_table_and_a_bundle_end_on_a_chart(halo, cli):
    knobs = halo.knobs(table=GAIN, switches=PROMPT_SET)
    result = cli("optimize", "--yes", "--tokens", "512", *halo.flags, env=knobs)
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert result.code == 0
    assert result.out.index("change rounding") < result.out.index("loading the model")
    assert "igpu-prompt-set +50% faster kept" in lines
    assert f"512 before {18 * '█'} 1,000 tok/s" in lines
    assert f"after {40 * '█'} 2,250 tok/s +125%" in lines
    assert [IGPU in config["env"] for config in halo.recorded("config")] == [False, False, True, True, False]
    assert set(halo.json()["env"]) == {LT, IGPU}


def test_trials_that_crash_garble_or_do_not_take_effect_are_dropped(bare, monkeypatch):
    bare.cards("7900xtx").rocm().install(NEWEST_ENGINE, env={"MINE": "my own value"}).write()
    switches = {CHUNK: {"gain": 2}, RING: {"fault": "die-loading"}, GDN: {"gain": 2, "garbles": True}}
    monkeypatch.setenv(*bare.knobs(log=[GUARD_LINE], switches=switches, echo=["MINE"]).popitem())
    result = strata_setup.optimize(bare.options(), tokens=[512])
    assert trials(result) == [
        ("large-chunks", "failed"),
        ("prefill-ring", "failed"),
        ("gdn-chunked", "wrong"),
    ]
    assert "still says" in str(result["findings"])
    assert "MINE=***" in str(result["findings"])
    assert "my own value" not in str(result) + (bare / script.RESULTS).read_text()
    assert set(bare.json()["env"]) == {"MINE", LT}


def test_a_slow_first_start_makes_no_winner(halo):
    halo.write()
    result = halo.optimize(slow_starts=[1], switches={IGPU: {"log": [IGPU_LINE]}})
    assert trials(result.keys) == [("igpu-prompt-set", "same")]


def test_a_bundle_without_its_line_in_the_log_has_not_taken_effect(halo):
    halo.write()
    result = halo.optimize(garbles=True, switches={IGPU: {"gain": 2}})
    assert 'lacks "the matrix-core prompt set is on"' in said(result)["optimize-dropped"]
    assert "optimize-unchecked" in said(result)


@pytest.mark.parametrize(("free", "swapping", "cause"), [(20, 0, "1 GiB of RAM"), (40, 31, "to swap")])
def test_a_bundle_that_eats_the_ram_is_given_up(bare, monkeypatch, free, swapping, cause):
    bare.cards("7900xtx").rocm().install(NEWEST_ENGINE, env={RING: "96", GDN: "0"}).write()
    bare.put(script.LOG, f"engine started: strata\n{GUARD_LINE}\n")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1 << free))
    swapped = itertools.count(step=1 << swapping)
    monkeypatch.setattr("psutil.swap_memory", lambda: SimpleNamespace(used=next(swapped)))
    result = bare.optimize(log=[GUARD_LINE], switches={CHUNK: {"log": [], "gain": 2}})
    assert cause in said(result)["optimize-dropped"]


def test_a_line_that_comes_only_late_still_counts(bare):
    bare.cards("7900xtx").rocm().install(NEWEST_ENGINE, env={RING: "96", GDN: "0"}).write()
    bare.put(script.LOG, f"engine started: strata\n{GUARD_LINE}\n")
    result = bare.optimize(summary=[GUARD_LINE], switches={CHUNK: {"gain": 2}})
    assert trials(result.keys) == [("large-chunks", "failed")]


def test_first_settings_that_fail_end_the_run(halo):
    before = (halo / CONFIG).read_bytes()
    with pytest.raises(ServerFailed, match="with today's settings"):
        halo.optimize(fault="die-loading")
    assert (halo / CONFIG).read_bytes() == before


def test_a_lapsed_switch_is_in_no_start_that_does_not_try_it(halo):
    class Interrupting(Listener):
        def progress(self, stage, detail=""):
            if detail:
                raise KeyboardInterrupt

    halo.write()
    halo.optimize(switches=PROMPT_SET)
    halo.put(f"{CHECKOUT}/engine/strata", SWITCHES_ENGINE + "newer")
    with pytest.raises(strata_setup.SetupError, match="interrupted"):
        halo.optimize(listener=Interrupting())
    assert len(halo.recorded("config")) == 5
    assert IGPU not in halo.recorded("config")[-1]["env"]


def test_it_is_the_wizards_last_step(halo):
    env = {"NO_COLOR": "1", "PYTHONPATH": str(REPOSITORY), **halo.knobs(context=1024, switches=PROMPT_SET)}
    argv = [sys.executable, "-m", script.__name__, *halo.flags]
    code, screen = converse(argv, ("Write it?", "y"), ("Optimize now?", "y"), env=env)
    assert code == 0
    assert screen.index("1.50 times as fast") < screen.index("What now")
    assert halo.json()["env"][IGPU] == "1"
