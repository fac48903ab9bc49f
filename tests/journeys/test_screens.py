"""One screen for each main journey, as a terminal of 80 columns shows it.

After a change of wording, `REDRAW=1 pytest tests/journeys/test_screens.py` writes them anew, for review.
"""

import os
import re
import sys
import time

import pytest

from docs import make_picture
from tests.support import kernels
from tests.support.hosts import CHECKOUT, LT, NEW_ENGINE, STATE
from tests.support.shared import REPOSITORY
from tests.support.terminal import converse

ON_A_FIXED_DAY = """
from strata_setup.planner.messages import wording
wording.day = lambda timestamp: "25 Dec"
from tests.support import live
live.run()
"""
ENABLED = "prefill gemm: hipBLASLt tuning enabled (26 rows, gfx1100, version 100202)\n"


@pytest.fixture
def show(host, request):
    """Runs commands in turn, and holds all that they print against the test's file in `screens/`."""
    screens = []

    def run(command, *exchanges, flags=None, env=None):
        flags = host.flags if flags is None else flags
        argv = [sys.executable, "-c", ON_A_FIXED_DAY, *command.split(), *flags]
        env = {
            "NO_COLOR": "1",
            "PYTHONPATH": str(REPOSITORY),
            "PATH": f"{host / 'bin'}:/usr/bin:/bin",
            **(env or {}),
        }
        host.script("bin/strata-setup", "")
        _, screen = converse(argv, *exchanges, env=env)
        screens.append(f"$ strata-setup {command}".rstrip() + "\n" + as_on_a_real_host(screen, host))

    yield run
    file = REPOSITORY / "tests/screens" / (request.node.name.removeprefix("test_") + ".txt")
    if os.environ.get("REDRAW"):
        file.write_text("\n".join(screens))
    assert "\n".join(screens) == file.read_text()


def as_on_a_real_host(screen, host):
    screen = re.sub(
        r"(?s)\x1b\[\?25l.*\x1b\[\?25h(\r?\n?\r?\x1b\[1A\x1b\[2K)?\r?", "", screen
    )  # a progress bar
    screen = screen.replace(f" --root {host.root}", "").replace(f" --state-dir {host / STATE}", "")
    screen = re.sub(r"tables/[0-9a-f]{8}/", "tables/0123abcd/", screen.replace(str(host.root), ""))
    return "".join(line.rstrip() + "\n" for line in screen.splitlines())


def test_first_run(xtx, show):
    xtx.checkout(NEW_ENGINE)
    show("", ("Set that one up?", "y"), ("Write it?", "y"), flags=xtx.flags[:4])


def test_the_readmes_picture_shows_what_the_wizard_prints():
    picture = make_picture.drawn(make_picture.wizards_screen())
    if os.environ.get("REDRAW"):
        make_picture.PICTURE.write_text(picture)
    assert make_picture.words_in(picture) == make_picture.words_in(make_picture.PICTURE.read_text())


def test_tuning(host, show):
    host.cards("igpu", "r9700").rocm(hipblaslt="1.3.1").checkout(NEW_ENGINE).tuner()
    show("tune-missing --dry-run")
    show("", ("Tune now?", "y"), ("Write it?", "y"), env=host.knobs(arch="gfx1201"))


def test_four_configs(host, show):
    host.cards("7900xtx", "6900xt").rocm(rocblas="5.6.0.8d1ae90e").checkout(NEW_ENGINE, gpu=0)
    for name, keys in {"a": {"gpu": 0}, "b": {"gpu": 1}, "c": {"gpu": 0, "env": {LT: "/gone.txt"}}}.items():
        host.config(f"{CHECKOUT}/strata-{name}.json", exe="engine/strata", **keys)
    show("configure")


def test_upgrade_and_undo(xtx, show):
    xtx.checkout(NEW_ENGINE, log="engine.log").write()
    log = xtx.put(f"{CHECKOUT}/engine.log", ENABLED)
    show("check")
    os.utime(log, (time.time() - 3600,) * 2)  # the upgrade comes later
    xtx.rocm(hipblaslt="1.4.1")
    for command in ("check", "configure --write-env", "configure --undo"):
        show(command)


def test_table_of_another_build(host, show):
    kernels.install(host.cards("7900xtx").rocm(hipblaslt="1.3.1"))
    host.checkout(NEW_ENGINE, lib_dirs=["/opt/rocm/lib"], env={LT: host.table("/mine", version="100301")})
    show("check")


def test_off_and_on(xtx, show):
    xtx.checkout(NEW_ENGINE).write()
    for command in ("configure --write-env --off", "check", "configure --write-env --on"):
        show(command)


def test_help(show):
    show("--help", flags=[])
