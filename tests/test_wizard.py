"""The wizard, through a real pseudo-terminal of 80 columns."""

import io
import os
import re

import pexpect
import yaml

from tests.support.hosts import LT


def converse(argv, *exchanges, env=None):
    """Answer each expected question, and no other. Returns the exit code and the raw screen."""
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "80", **(env or {})}
    child = pexpect.spawn(argv[0], argv[1:], env=env, dimensions=(50, 80), encoding="utf-8", timeout=60)
    child.logfile_read = screen = io.StringIO()
    for question, answer in exchanges:
        child.expect_exact(question)
        child.sendintr() if answer is KeyboardInterrupt else child.sendline(answer)
    child.expect(pexpect.EOF)
    child.close()
    assert "Traceback" not in screen.getvalue()
    return child.exitstatus, screen.getvalue()


def test_it_shows_previews_writes_and_ends_with_the_verdict(xtx):
    code, screen = converse(xtx.checkout().argv(""), ("Write it?", ""), env={"NO_COLOR": "1"})
    assert (code, LT in xtx.json()["env"]) == (0, True)
    assert screen.index("RX 7900 XTX") < screen.index("+ lib_dirs") < screen.index("Write it?")
    assert screen.splitlines()[-1].split()[:3] == ["tuned", "GPU", "0"]
    assert "\x1b[" not in screen
    # Only a path or a command, which is there to be copied, may pass the edge.
    assert [line for line in screen.splitlines() if len(line) > 80 and "/" not in line] == []
    code, screen = converse(xtx.argv(""))
    assert (code, "Nothing needs to change" in screen, bool(re.search(r"\x1b\[32m", screen))) == (
        0,
        True,
        True,
    )


def test_no_and_ctrl_c_write_nothing(xtx):
    before = xtx.checkout().snapshot()
    code, screen = converse(xtx.argv(""), ("Write it?", "n"))
    assert (code, "untuned" in screen) == (0, True)
    assert converse(xtx.argv(""), ("Write it?", KeyboardInterrupt))[0] == 130
    assert xtx.snapshot() == before


def test_it_offers_to_tune(untuned):
    code, screen = converse(untuned.argv(""), ("Tune now?", "y"), ("Write it?", "y"), env=untuned.knobs())
    assert (code, "/52 cases" in screen, "left" in screen, "2.00x" in screen) == (0, True, True, True)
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
    assert "[/x]:smile:\\x1b[2J" in shown and "  /opt/[bold]  " in shown
