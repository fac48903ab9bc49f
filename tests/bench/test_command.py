"""`strata-setup bench`, as users run it."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time

import pytest

from tests.support.hosts import SECRET
from tests.support.shared import REPOSITORY
from tests.support.signals import starting_with

SCRIPT = [sys.executable, "-m", "tests.bench.rig", "bench", "--tokens", "512"]
GAIN = {"table": {"speed": 1780}}


def environment(rig, **knobs):
    return os.environ | rig.knobs(**knobs) | {"PYTHONPATH": str(REPOSITORY)}


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_table_of_figures(rig, cli):
    result = cli("bench", *rig.flags, "--tokens", "1K, 500", env=rig.knobs(**GAIN))
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    at = lines.index("Prompt No table With it Gain")
    assert lines[at + 1 : at + 4] == [
        "500 1,000 tok/s 1,780 tok/s +78% faster",
        "1K 1,000 tok/s 1,780 tok/s +78% faster",
        "Decode 80.0 tok/s 80.0 tok/s +0% same",
    ]
    assert "about 5 to 15 minutes" in lines[1]
    assert result.code == 0
    assert lines.count("With the table: measuring") == 1


def test_the_json_of_a_result_a_failure_and_a_dry_run(rig, cli):
    rig.write()
    command = ["bench", "--json", *rig.flags, "--tokens", "512"]
    result = cli(*command, env=rig.knobs(**GAIN))
    assert result["bench"]["prompt"][0]["gain"] == 1.78
    assert result["tables"][0]["evidence"] == "measured"
    assert result["written"] == ["/var/lib/strata-setup/bench.json"]
    for knobs, code in (({"fault": "die"}, "bench-server-failed"), ({"version": "1"}, "bench-wrong-arm")):
        failed = cli(*command, env=rig.knobs(**knobs))
        assert failed.code == 1
        assert failed.codes == {code}
    assert [start["arm"] for start in cli(*command, "--dry-run")["bench"]["starts"]] == ["plain", "table"]


def test_a_dry_run_and_an_arm_that_waits(rig, cli):
    text = cli("bench", "--dry-run", *rig.flags).out
    assert "server.py --engine strata --config" in text
    assert "drop api_key" in text
    rig.write()
    with rig.serving() as url:
        command = ["bench", *rig.flags, "--url", url, "--arm", "table", "--tokens", "512"]
        assert cli(*command, "--dry-run").code == 0
        assert rig.recorded("text") == []
        text = cli(*command).out
        assert cli(*command, "--json")["bench"]["arms"]["table"]["proven"]
    assert "1,000 tok/s" in text
    assert "--arm plain" in text


@pytest.mark.parametrize("tokens", ["", "4096,", "4.5K", "-1", "many"])
def test_sizes_that_are_none(rig, cli, tokens):
    result = cli("bench", *rig.flags, "--tokens", tokens)
    assert result.code == 2
    assert "--tokens has" in result.err


@pytest.mark.parametrize(
    ("name", "fault"), [("SIGINT", "hang"), ("SIGTERM", "hang-loading"), ("SIGHUP", "hang")]
)
def test_a_signal_leaves_nothing_behind(rig, name, fault):
    how = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    how["preexec_fn"] = starting_with(getattr(signal, name))
    with subprocess.Popen([*SCRIPT, *rig.flags], env=environment(rig, fault=fault), **how) as process:
        wait_for(lambda: rig.recorded("hanging" if fault == "hang" else "pids"))
        process.send_signal(getattr(signal, name))
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert rig.survivors() == []


def test_the_server_ends_even_if_we_are_killed(rig):
    env = environment(rig, fault="hang")
    with subprocess.Popen([*SCRIPT, *rig.flags], env=env, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: rig.recorded("hanging"))
        process.kill()
    ((_, engine),) = rig.recorded("pids")
    wait_for(lambda: [process.pid for process in rig.survivors()] == [engine])
    rig.survivors()[0].kill()  # a real one has the kernel end it with its server
    wait_for(lambda: not rig.survivors())
    (folder,) = (rig.root.parent / "tmp").iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    shutil.rmtree(folder)


def test_impatience_cuts_the_wait_for_a_deaf_server_short(rig):
    env = environment(rig, fault="hang", deaf=True)
    with subprocess.Popen([*SCRIPT, *rig.flags], env=env, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: rig.recorded("hanging"))
        while rig.survivors():
            process.send_signal(signal.SIGTERM)
            time.sleep(0.3)
    assert process.returncode in (130, -signal.SIGTERM)


def test_a_terminal_is_asked_and_sees_progress(rig):
    pexpect = pytest.importorskip("pexpect")
    env = environment(rig, load=0.4, **GAIN) | {"TERM": "xterm"}
    with pexpect.spawn(SCRIPT[0], [*SCRIPT[1:], *rig.flags], env=env, encoding="utf-8") as terminal:
        terminal.expect_exact("Measure now? [Y/n]")
        assert not rig.recorded("argv")
        terminal.sendline("")
        terminal.expect_exact("With no table: loading the model")
        terminal.expect_exact("faster")
        assert SECRET not in terminal.read()
    assert terminal.exitstatus == 0
