"""Every command that we print works when it is pasted into a shell."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import TestHost
from tests.support import live
from tests.support.hosts import CHECKOUT, LT, NEW_ENGINE, OLD_ENGINE, STATE, SWITCH, table_text

pytestmark = pytest.mark.slow
UNCOVERED = """prefill gemm: hipBLASLt tuning enabled (26 rows, gfx1100, version 100202)
prefill gemm: Lt fallback; no calibration for dtype=bf16 T=4162 N=256 K=2560 ldy=256
"""


def fresh(host):
    host.cards("7900xtx").rocm().checkout(NEW_ENGINE)


def without_a_table(host):
    host.cards("7900xtx").rocm(hipblaslt="1.3.1").checkout(NEW_ENGINE).tuner()


def switched_off(host):
    host.cards("7900xtx").rocm().checkout(NEW_ENGINE, env={SWITCH: "off"})


def two_kinds_of_card(host):
    host.cards("7900xtx", "r9700").rocm().checkout(OLD_ENGINE)


def with_a_bom(host):
    fresh(host)
    host.checkout(NEW_ENGINE, env={LT: "/my table.txt"}).put("/my table.txt", "\ufeff" + table_text())


def with_a_short_table(host):
    fresh(host)
    host.checkout(NEW_ENGINE, env={LT: host.table("/mine")}).tuner()


def with_gaps_in_the_log(host):
    fresh(host)
    host.checkout(NEW_ENGINE, log="the engine's.log").tuner()
    host.write()
    host.put(f"{CHECKOUT}/the engine's.log", UNCOVERED)


JOURNEYS = [
    (fresh, "configure"),
    (fresh, "configure --write-env"),
    (fresh, "configure --off"),
    (fresh, "configure --output {root}/my.env --format dotenv"),
    (fresh, "check"),
    (fresh, "tables remove 0123abcd"),
    (fresh, "detect --nope"),
    (without_a_table, "detect"),
    (switched_off, "detect"),
    (two_kinds_of_card, "detect"),
    (with_a_bom, "check"),
    (with_a_short_table, "detect"),
    (with_gaps_in_the_log, "check"),
]


@pytest.mark.parametrize(("make", "command"), JOURNEYS, ids=lambda value: getattr(value, "__name__", value))
def test_on_a_host_whose_path_needs_quoting(tmp_path, make, command):
    host = TestHost(tmp_path / "it's $my root")
    make(host)
    version = "100301" if make is without_a_table else "100202"
    words = [word.format(root=host.root) for word in command.split()]
    argv = [sys.executable, live.__file__, *words, *host.flags, "--verbose"]
    paste_each(host, argv, f'"{live.__file__}"', host.knobs(version=version))


@pytest.mark.parametrize("make", [fresh, without_a_table])
def test_under_a_root_with_no_state_folder_given(host, make):
    make(host)
    argv = [sys.executable, "-m", "strata_setup", "configure", "--root", host.root]
    paste_each(host, argv, "-m strata_setup")
    assert (host / f"{STATE}/engine.env").exists() or make is without_a_table


def paste_each(host, argv, how_to_start, env=None):
    programs, before = TestHost(host.root.with_name("bin")), host.root.with_name("before")
    programs.script("strata-setup", f'exec "{sys.executable}" {how_to_start} "$@"')
    env = {**os.environ, **(env or {}), "PATH": f"{programs.root}:{os.environ['PATH']}"}
    printed = subprocess.run(argv, env=env, capture_output=True, text=True)
    lines = re.findall(r"(?m)(?:^|: )(strata-setup .*)", printed.stdout + printed.stderr)
    assert lines
    assert len(lines) == len(set(lines))
    shutil.copytree(host.root, before)
    for line in lines:
        shutil.rmtree(host.root)
        shutil.copytree(before, host.root)
        snapshot = host.snapshot()
        pasted = subprocess.run(
            line, shell=True, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert pasted.returncode == 0, line + pasted.stdout + pasted.stderr
        assert host.snapshot() != snapshot or "--help" in line or "tables list" in line, line
