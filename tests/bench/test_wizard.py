"""The wizard's last step: it offers to measure."""

import re
import sys

from tests.bench import rig as script
from tests.support.terminal import converse


def wizard(rig, answer, **knobs):
    argv = [sys.executable, "-m", script.__name__, *rig.flags]
    env = {
        "NO_COLOR": "1",
        "PYTHONPATH": script.__file__.removesuffix("tests/bench/rig.py"),
        **rig.knobs(**knobs),
    }
    return converse(argv, ("Write it?", "y"), ("Measure now?", answer), env=env)


def test_it_ends_on_a_measured_gain_which_it_shows_from_then_on(rig, cli):
    code, screen = wizard(rig, "y")
    assert code == 0
    assert screen.index("faster") < screen.index("What now")
    assert rig.evidence() == ["measured"]
    assert "To measure the gain" not in screen
    assert "Measured" in cli("check", *rig.flags).out


def test_a_measured_loss_ends_on_the_way_to_switch_it_off(rig):
    _, screen = wizard(rig, "y", table={"speed": 500})
    figures, _, what_now = screen.partition("What now")
    assert "A write gives it none" in " ".join(figures.split())
    assert re.search("To do without: .* configure --write-env", what_now)


def test_no_leaves_the_command_for_later(rig):
    code, screen = wizard(rig, "n")
    assert code == 0
    assert "To measure the gain: " in screen
    assert rig.recorded("pids") == []
