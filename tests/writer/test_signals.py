"""A write and an undo under real signals. strace sends one at each system call that changes a file."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.support.forking import ForkingRunner
from tests.support.hosts import CHECKOUT, CONFIG, NEW_ENGINE, SECRET, STATE
from tests.support.signals import starting_with

pytestmark = pytest.mark.slow
CALLS = "rename,renameat,renameat2,unlink,unlinkat,fsync,mkdir,mkdirat,chmod,fchmodat,flock"
OTHER = f"{CHECKOUT}/strata-z.json"


class Traced:
    """Runs one command again and again on the same host, each time under strace."""

    def __init__(self, host, *command, on_hangup=signal.SIG_DFL):
        self.host, self.pristine = host, host.root.with_name("pristine")
        shutil.copytree(host.root, self.pristine)
        self.runner = ForkingRunner(*command, *host.flags, preexec_fn=starting_with(signal.SIGHUP, on_hangup))

    def run(self, *options):
        shutil.rmtree(self.host.root)
        shutil.copytree(self.pristine, self.host.root)
        argv = ["strace", "-p", str(self.runner.fork()), "-e", f"trace={CALLS}", *options]
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as strace:
            attached = "attached" in strace.stderr.readline()
            self.runner.release()
            calls = re.findall(r"(?m)^(\w+)\(", strace.stderr.read())
        code = self.runner.wait()
        if not attached:
            pytest.skip("strace may not attach to a process here")
        return code, calls

    def under(self, how, only=""):
        """After each run that got the signal at another call, its exit code."""
        code, calls = self.run()
        assert code == 0
        assert len(calls) > 15
        for at, call in enumerate(calls):
            if call.startswith(only):
                yield self.run("-e", f"inject={call}:signal={how.name}:when={calls[: at + 1].count(call)}")[0]


@pytest.fixture
def two(host):
    """Two configs, which share two copies in the engine's folder."""
    return host.cards("7900xtx", "r9700").rocm().checkout(NEW_ENGINE).config(OTHER, exe="engine/strata")


@pytest.fixture
def traced(two):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    made = []
    yield lambda *command, **options: made.append(Traced(two, *command, **options)) or made[-1]
    for command in made:
        command.runner.close()


def users_files(host):
    return {path: data for path, data in host.snapshot().items() if STATE not in path}


def holders_of_the_key(host):
    return {path for path, data in host.snapshot().items() if SECRET.encode() in data}


@pytest.mark.parametrize(
    ("job", "how"),
    [
        ("--write-env", signal.SIGINT),
        ("--write-env", signal.SIGTERM),
        ("--undo", signal.SIGTERM),
        ("--undo", signal.SIGHUP),
    ],
    ids=str,
)
def test_a_signal_leaves_all_old_or_all_new_with_the_records_to_match(two, traced, job, how):
    if job == "--undo":
        two.write()
    old, sweep = two.snapshot(), traced("configure", job)
    sweep.run()
    new, endings = two.snapshot(), []
    for code in sweep.under(how):
        endings.append(two.snapshot())
        assert code == 130
        assert endings[-1] in (old, new)
    assert old in endings
    assert new in endings


def test_under_nohup_a_hangup_does_not_stop_a_write(two, traced):
    command = traced("configure", "--write-env", on_hangup=signal.SIG_IGN)
    code, calls = command.run("-e", "inject=fsync:signal=SIGHUP")
    assert "fsync" in calls
    assert code == 0
    assert two.run("check").code == 0


@pytest.mark.parametrize("next_run", ["--write-env", "--undo"])
def test_after_a_killed_write_one_undo_takes_everything_back(two, traced, next_run):
    old, split = users_files(two), 0
    for code in traced("configure", "--write-env").under(signal.SIGKILL):
        assert code == -signal.SIGKILL
        if ("env" in two.json()) != ("env" in two.json(OTHER)):
            split += 1
            assert "write-unfinished" in two.run("check").codes
        if next_run == "--write-env":
            assert two.write().code == 0
            assert two.run("check").code == 0
        assert "undo-skipped" not in two.run("configure", "--undo").codes
        assert users_files(two) == old
        assert holders_of_the_key(two) == {str(two / CONFIG), str(two / OTHER)}
        assert two.run("configure", "--undo").codes == {"nothing-to-undo"}
    assert split


def test_a_killed_undo_is_finished_by_the_next_and_no_earlier_write_goes_with_it(two, traced):
    two.write()
    first = users_files(two)
    two.rocm(hipblaslt="1.5.0").write()
    first = {**users_files(two), **{path: data for path, data in first.items() if "/opt/" not in path}}
    first = {path: data for path, data in first.items() if "100500" not in path}
    for _ in traced("configure", "--undo").under(signal.SIGKILL):
        is_complete = users_files(two) == first and not (two / f"{STATE}/unfinished.json").exists()
        if not is_complete:
            two.run("configure", "--undo")
        assert users_files(two) == first
        assert len(two.json(f"{STATE}/undo.json")["writes"]) == 1


def test_what_the_owner_saved_after_a_kill_is_not_written_over(two, traced):
    for _ in traced("configure", "--write-env").under(signal.SIGKILL, only="rename"):
        if "env" in two.json() and "env" not in two.json(OTHER):
            break
    else:
        pytest.fail("no kill fell between the two configs")
    two.config(OTHER, exe="engine/strata", port=9).write()
    assert two.json(OTHER)["port"] == 9
    assert two.run("check").code == 0


def test_a_killed_undo_takes_back_a_config_that_was_saved_since(two, traced):
    two.write()
    for _ in traced("configure", "--undo").under(signal.SIGKILL, only="rename"):
        if "env" in two.json() and "env" not in two.json(OTHER):
            break
    else:
        pytest.fail("no kill fell between the two configs")
    assert "--undo" in two.run("check").said("write-unfinished")
    two.put(CONFIG, (two / CONFIG).read_text().replace('"backend"', '"port": 9, "backend"'))
    result = two.run("configure", "--undo")
    assert two.json()["port"] == 9
    assert "env" not in two.json()
    assert result["findings"] == []


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_config_that_is_saved_in_the_midst_of_our_write_keeps_the_edit(two, monkeypatch, call):
    real, before = getattr(os, call), two.snapshot()
    for step in range(99):
        calls = iter(range(99))

        def with_an_edit(*arguments, calls=calls, step=step):
            if next(calls) == step and not str(arguments[-1]).endswith("strata-z.json"):
                two.put(OTHER, (two / OTHER).read_text().replace('"backend"', '"port": 9, "backend"'))
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, with_an_edit)
            result = two.write()
        if result.code == 0:
            break
        assert two.json(OTHER)["port"] == 9
        assert "saved by someone else" in result.said("failed")
        two.put(OTHER, before[str(two / OTHER)])
        assert two.snapshot() == before
    assert step >= 5
