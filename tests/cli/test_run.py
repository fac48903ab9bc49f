"""`run`, in real processes: it has to become its command."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.hosts import CHECKOUT, CONFIG, LT, NEW_ENGINE, STATE

TABLE = f"{STATE}/shipped/gfx1100-hipblaslt-100202.txt"


def argv(host, *words):
    return [sys.executable, "-m", "strata_setup", "run", *host.flags, *map(str, words)]


def run(host, *words, **keywords):
    return subprocess.run(argv(host, *words), capture_output=True, text=True, timeout=60, **keywords)


def test_it_repairs_first_and_then_the_streams_and_the_code_are_the_commands(xtx):
    xtx.checkout(NEW_ENGINE)
    script = f'cat; grep -c {LT} "$1"; echo "$2" >&2; exit 7'
    words = ("--json", "--", "sh", "-c", script, "sh", xtx / CONFIG, "--help -- $x")
    first, second = (run(xtx, *words, input="typed\n") for _ in range(2))
    assert first.returncode == 7
    assert first.stdout == "typed\n1\n"
    assert first.stderr.startswith("tuned: With strata-model.json, GPU 0")
    assert first.stderr.count("\n") == 2
    assert second.stderr == "--help -- $x\n"


def test_the_command_has_our_process_and_ends_by_its_own_signal(xtx):
    command = argv(xtx.checkout(NEW_ENGINE), "sh", "-c", "echo $$; grep SigIgn /proc/$$/status; kill $$")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        pid, _, ignored = process.stdout.read().split()
    assert int(pid) == process.pid
    assert not int(ignored, 16) >> (signal.SIGPIPE - 1) & 1
    assert process.returncode == -signal.SIGTERM


def test_without_a_config_the_command_gets_the_env_files_variables_and_no_others(xtx):
    given = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "LD_LIBRARY_PATH": "/mine"}
    seen = dict(line.split("=", 1) for line in run(xtx, "--", "env", env=given).stdout.splitlines())
    assert seen == given | {LT: TABLE, "LD_LIBRARY_PATH": "/opt/rocm/lib:/mine"}


def test_the_users_own_lines_of_the_env_file_count_unless_they_need_a_shell(xtx):
    file = xtx.put("my.env", "export MINE='a b'\nexport LATE=$HOME/x\n")
    ended = run(xtx, "--output", file, "--", "printenv", "MINE", LT, "LATE")
    assert ended.stdout == f"a b\n{TABLE}\n"
    assert "LATE" in ended.stderr


def test_the_env_file_counts_though_the_repair_fails(xtx):
    xtx.write()
    (xtx.rocm(hipblaslt="1.4.1") / f"{STATE}/engine.env").chmod(0o444)
    ended = run(xtx, "--", "printenv", LT)
    assert "read-only" in ended.stderr
    assert ended.stdout == TABLE + "\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [((), "strata-broken.json"), (("--answers", "gone.yaml"), "gone.yaml"), (("--engin", "x"), "--engin")],
)
def test_a_failure_is_a_warning(xtx, options, cause):
    xtx.checkout(NEW_ENGINE).put(f"{CHECKOUT}/strata-broken.json", "{")
    ended = run(xtx, *options, "--", "echo", "started")
    assert (ended.returncode, ended.stdout) == (0, "started\n")
    assert ended.stderr.startswith("warning: ")
    assert cause in ended.stderr


def test_a_hang_is_a_warning(xtx):
    fcntl = pytest.importorskip("fcntl")
    (xtx.checkout(NEW_ENGINE) / STATE).mkdir(parents=True)
    lock = os.open(xtx / STATE, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    ended = run(xtx, "--timeout", "1", "--", "echo", "started")
    os.close(lock)
    assert ended.stdout == "started\n"
    assert "more than 1 seconds" in ended.stderr


def test_it_never_tunes(host):
    host.cards("7900xtx").rocm(hipblaslt="1.3.1").checkout(NEW_ENGINE).tuner()
    ended = run(host, "--strict", "--", "true", env={**os.environ, **host.knobs()})
    assert ended.returncode == 0
    assert ended.stderr.startswith("untuned: ")
    assert not (host / "calls").exists()


def test_a_command_is_started_as_a_shell_starts_it(xtx):
    script = xtx.put("start", "echo started")
    assert run(xtx, "--", script).returncode == 126
    script.chmod(0o755)
    assert run(xtx, "--", script).stdout == "started\n"
    assert run(xtx, "--", xtx / "gone").returncode == 127


def test_nothing_in_the_current_folder_is_imported(xtx, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit(9)")
    run(xtx.checkout(NEW_ENGINE), "--", "true")
    assert LT in json.loads((xtx / CONFIG).read_text())["env"]


@pytest.mark.parametrize("words", [(), ("--",), ("--answers", "gone.yaml", "./start.sh", "--", "echo")])
def test_bad_usage_with_no_clear_command_starts_nothing(xtx, words):
    assert run(xtx, *words).returncode == 2
