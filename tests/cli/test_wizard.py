"""The wizard, through a real pseudo-terminal of 80 columns."""

import re

import yaml

from tests.support.hosts import CHECKOUT, LT, NEW_ENGINE
from tests.support.terminal import converse


def test_it_shows_previews_writes_and_gives_the_verdict(xtx):
    code, screen = converse(xtx.checkout(NEW_ENGINE).argv(""), ("Write it?", ""), env={"NO_COLOR": "1"})
    assert code == 0
    assert LT in xtx.json()["env"]
    assert screen.index("RX 7900 XTX") < screen.index("+ lib_dirs") < screen.index("Write it?")
    assert screen.index("Write it?") < screen.index("  tuned     GPU 0") < screen.index("What now")
    assert "\x1b[" not in screen
    # Only a path or a command, which is there to be copied, may pass the edge.
    assert [line for line in screen.splitlines() if len(line) > 80 and "/" not in line] == []
    code, screen = converse(xtx.argv(""))
    assert code == 0
    assert "Nothing needs to change" in screen
    assert re.search(r"\x1b\[32m", screen)


def test_no_and_ctrl_c_write_nothing(xtx):
    before = xtx.checkout().snapshot()
    code, screen = converse(xtx.argv(""), ("Write it?", "n"))
    assert code == 0
    assert "untuned" in screen
    assert converse(xtx.argv(""), ("Write it?", KeyboardInterrupt))[0] == 130
    assert xtx.snapshot() == before


def test_it_offers_to_tune(untuned):
    code, screen = converse(untuned.argv(""), ("Tune now?", "y"), ("Write it?", "y"), env=untuned.knobs())
    assert code == 0
    assert "/56 cases" in screen
    assert "left" in screen
    assert "2.00x" in screen
    assert untuned.json()["env"][LT].endswith("gfx1100-hipblaslt-100301.txt")


def test_configure_asks_on_a_terminal_unless_told_not_to(untuned):
    assert converse(untuned.argv("configure", "--write-env"), ("Tune now?", "n"))[0] == 0
    assert converse(untuned.argv("configure", "--write-env", "--yes", "--strict"))[0] == 4


def test_it_asks_what_it_cannot_know_and_saves_the_answers(host, tmp_path):
    host.cards("7900xtx", "r9700").rocm("/odd/place").checkout()
    exchanges = (
        ("Which will", "5"),
        ("Which will", "1"),
        ("ROCm's folder", str(host / "odd/place")),
        ("Write it?", "n"),
    )
    assert converse(host.argv("", "--save-answers", tmp_path / "a.yaml"), *exchanges)[0] == 0
    assert yaml.safe_load((tmp_path / "a.yaml").read_text())["gpu"] == "1"
    assert host.write("--answers", tmp_path / "a.yaml")["env"][LT].endswith("/gfx1201-hipblaslt-100202.txt")


def test_off_a_terminal_it_is_configure(xtx):
    assert xtx.checkout().text("", "--yes").out == xtx.text("configure").out
    assert "env" not in xtx.json()


def test_users_text_is_no_markup(host):
    host.cards("6900xt").rocm("/opt/[bold]").put(
        "sys/class/drm/renderD128/device/product_name", "[/x]:smile:\x1b[2J"
    )
    shown = host.text("detect", "--rocm-path", host / "opt/[bold]").out
    assert "[/x]:smile:\\x1b[2J" in shown
    assert "  /opt/[bold]" in shown


def elsewhere(host):
    """The wizard's command line, with no word of where Strata is."""
    argv = host.argv("")
    return argv[: argv.index("--engine")] if "--engine" in argv else argv


def test_it_asks_where_strata_is_if_it_cannot_see_it(xtx):
    xtx.checkout(NEW_ENGINE, home="/mnt/llm")
    exchanges = [("Its folder", str(folder)) for folder in ("nowhere", xtx / "opt", xtx / "mnt/llm")]
    exchanges.append(("Write it?", "y"))
    code, screen = converse(elsewhere(xtx), *exchanges)
    assert code == 0
    assert LT in xtx.json("/mnt/llm/strata-model.json")["env"]
    assert f"--engine {xtx / 'mnt/llm'}" in screen.splitlines()[-1]


def test_an_env_file_that_nothing_loads_is_never_called_tuned(xtx):
    exchanges = ("Set that one up?", "n"), ("Its folder", ""), ("Write it?", "y")
    code, screen = converse(elsewhere(xtx.checkout(NEW_ENGINE)), *exchanges, env={"NO_COLOR": "1"})
    assert code == 0
    assert "  tuned " not in screen
    assert "Nothing loads" in screen
    assert "env" not in xtx.json()
    assert screen.splitlines()[-1].endswith(" -- COMMAND")


def test_with_yes_a_strata_nearby_is_named_but_not_touched(xtx):
    code, screen = converse([*elsewhere(xtx.checkout(NEW_ENGINE)), "--yes"])
    assert code == 0
    assert f"--engine {xtx / CHECKOUT}" in screen
    assert "env" not in xtx.json()


def test_it_remembers_a_mode_that_changes_no_file(xtx):
    xtx.checkout(NEW_ENGINE).write()
    converse(xtx.argv("", "--table-mode", "single"))
    assert xtx.cards("7900xtx", "r9700").run("detect").states == ["matched", "unserved"]
