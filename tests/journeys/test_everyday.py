"""The second command and the last: remembering what we have set up, a running Strata, and leaving."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import strata_setup
from strata_setup.writer import journal
from tests.conftest import invoke
from tests.support.hosts import CHECKOUT, CONFIG, LT, NEW_ENGINE, STATE, table_text
from tests.support.terminal import converse

OTHER = "/srv/other"


def from_home(host, command, *arguments):
    """Run with no engine named, and none in sight."""
    return invoke(*command.split(), *host.flags[:4], "--json", *arguments)


def configs(result):
    return [config["path"] for config in result["configs"]]


@pytest.fixture
def set_up(xtx):
    xtx.checkout(NEW_ENGINE).write()
    return xtx


@pytest.mark.parametrize("command", ["check", "detect", "tune-missing --dry-run", "tables list"])
def test_a_command_from_elsewhere_works_on_what_we_have_set_up(set_up, command):
    result = from_home(set_up, command)
    assert (result.code, configs(result)) == (0, [CONFIG])
    assert "engine-nearby" not in result.codes


def test_a_write_from_elsewhere_repairs_all_of_them_and_makes_no_env_file(set_up):
    set_up.checkout(NEW_ENGINE, home=OTHER).write("--engine", set_up / OTHER)
    from_home(set_up.rocm(hipblaslt="1.4.1"), "configure --write-env")
    for folder in (CHECKOUT, OTHER):
        assert "100401" in set_up.json(f"{folder}/strata-model.json")["env"][LT]
    assert not (set_up / f"{STATE}/engine.env").exists()


def test_an_engine_in_sight_and_an_output_come_first(set_up, monkeypatch):
    assert configs(from_home(set_up, "detect", "--output", set_up / "my.env")) == []
    (set_up / f"{OTHER}/tools/hip").mkdir(parents=True)
    monkeypatch.chdir(set_up / OTHER)
    assert configs(from_home(set_up, "detect")) == []


def test_a_linked_config_is_read_through_its_link(xtx):
    xtx.checkout(NEW_ENGINE).config("/dotfiles/model.json", exe="engine/strata")
    (xtx / CONFIG).unlink()
    xtx.link(CONFIG, "../../../dotfiles/model.json")
    xtx.write()
    assert from_home(xtx, "check")["engine"] == xtx.run("check")["engine"]


def test_one_that_has_gone_is_said_once_and_counts_again_if_it_comes_back(set_up):
    (set_up / CHECKOUT).rename(set_up / "away")
    for untold in ("check --quiet", "tables check /none --json"):
        assert "is gone" not in invoke(*untold.split(), *set_up.flags).out
    assert CONFIG in from_home(set_up, "check").said("config-gone")
    assert "config-gone" not in from_home(set_up, "check").codes
    (set_up / "away").rename(set_up / CHECKOUT)
    assert configs(from_home(set_up, "check")) == [CONFIG]


def test_one_that_is_out_of_reach_has_not_gone(set_up):
    (set_up / CONFIG).unlink()
    set_up.link(CONFIG, "strata-model.json")
    assert "config-gone" not in from_home(set_up, "check").codes


def test_one_that_is_damaged_is_an_error_and_not_gone(set_up):
    set_up.put(CONFIG, "{")
    assert from_home(set_up, "configure --write-env").code == 2


def test_the_wizard_remembers_a_strata_that_needed_nothing_and_wraps_its_start_line(xtx):
    table = xtx.table("/mine")
    xtx.checkout(NEW_ENGINE, lib_dirs=["/opt/rocm/lib"], env={LT: table})
    xtx.put(f"{CHECKOUT}/run-a.sh", "--config strata-a.json")
    xtx.put(f"{CHECKOUT}/run-model.sh", "--config strata-model.json")
    _, screen = converse(xtx.argv("", "--yes"))
    assert screen.rstrip().endswith(f" -- {CHECKOUT}/run-model.sh")
    assert configs(from_home(xtx, "check")) == [CONFIG]


@pytest.fixture
def start_strata(tmp_path):
    """Starts something that looks like Strata's server, and ends when its input does."""
    server = tmp_path / "root/serve/server.py"
    server.parent.mkdir(parents=True)
    server.write_text("import sys; print(flush=True); sys.stdin.read()")
    started = []

    def start(config="strata-model.json"):
        argv = [sys.executable, server, "--config", config]
        started.append(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_check_says_to_restart_a_strata_that_is_older_than_its_settings(set_up, as_live, start_strata):
    def changed(seconds_from_now):
        for file in set_up.root.rglob("*"):
            os.utime(file, (time.time() + seconds_from_now,) * 2)
        return set_up.run("check")

    start_strata("strata-other.json")
    assert "restart-needed" not in changed(60).codes
    start_strata()
    assert "restart Strata" in changed(60).said("restart-needed")
    assert "restart-needed" not in changed(-60).codes


def test_tuning_refuses_beside_a_running_strata(untuned, start_strata):
    pid = start_strata().pid
    assert f"process {pid}" in untuned.run("tune-missing", env=untuned.knobs()).said("failed")
    assert not (untuned / "calls").exists()


def test_the_wizard_waits_for_strata_to_stop(untuned, start_strata):
    start_strata()
    answers = ("Tune now?", "y"), ("Is it stopped?", "y"), ("Is it stopped?", "n"), ("Write it?", "n")
    converse(untuned.argv(""), *answers, env=untuned.knobs())
    assert not (untuned / "calls").exists()


def upgrade_twice(host):
    for version in ("1.2.2", "1.4.1", "1.2.2"):
        host.rocm(hipblaslt=version).write()


def test_a_single_undo_says_what_remains_and_that_its_table_is_dead(xtx):
    upgrade_twice(xtx.checkout(NEW_ENGINE))
    result = xtx.run("configure", "--undo")
    assert "2 earlier writes" in result.said("writes-remain")
    assert "table-stale" in result.codes
    xtx.run("configure", "--undo")
    assert "writes-remain" not in xtx.run("configure", "--undo").codes


@pytest.mark.parametrize("kept", [100, 2])
@pytest.mark.parametrize("keys", [{}, {"env": {LT: "/old.txt", "X": "1"}, "lib_dirs": ["/mine"]}])
def test_undo_all_leads_back_to_the_first_byte(xtx, monkeypatch, kept, keys):
    monkeypatch.setattr(journal, "WRITES_KEPT", kept)
    xtx.checkout(NEW_ENGINE, **keys).put("/old.txt", table_text(version="100000"))
    before = (xtx / CONFIG).read_bytes()
    upgrade_twice(xtx)
    for switch in ("--off", "--on", "--off"):
        xtx.write(switch)
    assert len(xtx.json(f"{STATE}/undo.json")["writes"]) <= kept
    result = from_home(xtx, "configure --undo --all")
    assert (xtx / CONFIG).read_bytes() == before
    assert configs(result) == [CONFIG]
    assert STATE in result.said("state-unused")
    assert configs(from_home(xtx, "detect")) == []
    assert xtx.write().states == ["matched"]


@pytest.mark.parametrize(("last", "lost"), [("--on", 1), ("--off", 2), ("--off", 5)])
def test_undo_all_goes_by_the_ledger_where_the_journal_has_lost_the_first_writes(xtx, last, lost):
    before = (xtx.checkout(NEW_ENGINE, lib_dirs=["/mine"]) / CONFIG).read_bytes()
    upgrade_twice(xtx)
    xtx.write(last)
    xtx.write("--output", xtx / "my.env")
    stored = xtx.json(f"{STATE}/undo.json")
    xtx.put(f"{STATE}/undo.json", json.dumps(stored | {"writes": stored["writes"][lost:]}))
    from_home(xtx, "configure --undo --all")
    assert xtx.json() == json.loads(before)
    assert not (xtx / "my.env").exists()


def test_undo_all_after_stratas_own_setup_and_a_users_edit(xtx):
    for _ in range(2):
        xtx.checkout(NEW_ENGINE).write()
    edited = xtx.json()
    xtx.put(CONFIG, json.dumps(edited | {"env": edited["env"] | {"MINE": "1"}}))
    result = xtx.run("configure", "--undo", "--all")
    assert xtx.json()["env"] == {"MINE": "1"}
    assert "lib_dirs" not in xtx.json()
    assert "undo-skipped" not in result.codes


@pytest.mark.parametrize("file", [CONFIG, "/my.env"])
def test_undo_all_goes_back_to_what_the_user_set_between_two_writes(xtx, file):
    output = () if file == CONFIG else ("--output", xtx / file)
    ours = xtx.checkout(NEW_ENGINE).write(*output)["env"][LT]
    theirs = xtx.table("/mine", version="100000")
    xtx.put(file, (xtx / file).read_text().replace(ours, theirs))
    assert file in xtx.write(*output)["written"]
    from_home(xtx, "configure --undo --all")
    assert theirs in (xtx / file).read_text()


def test_undo_all_leaves_an_env_file_that_only_looks_like_ours(host):
    line = f"export {LT}={host.cards('7900xtx').rocm('/usr').table('/mine')}\n"
    host.write("--output", file := host.put("my.env", line))
    from_home(host, "configure --undo --all")
    assert file.read_text() == line


def test_undo_all_takes_out_the_speed_switches_without_a_journal(set_up):
    won, config = {"STRATA_GDN_CHUNKED": "1"}, set_up.json()
    set_up.put(CONFIG, json.dumps(config | {"env": config["env"] | won}))
    ledger = set_up.json(f"{STATE}/ledger.json")
    ledger["files"][CONFIG]["winners"] = {"platform": {"engine": "0", "cards": []}, "env": won}
    set_up.put(f"{STATE}/ledger.json", json.dumps(ledger))
    (set_up / f"{STATE}/undo.json").unlink()
    assert from_home(set_up, "configure --undo --all").code == 0
    assert "env" not in set_up.json()


def test_undo_all_removes_env_files_and_copies_and_leaves_the_users_tables(host):
    host.cards("7900xtx", "r9700").rocm().checkout(NEW_ENGINE, gpu=[0, 1])
    host.run("tables add", host.put("mine.txt", table_text("gfx1151")))
    outside = {path: data for path, data in host.snapshot().items() if STATE not in path}
    for version in ("1.2.2", "1.4.1"):
        host.rocm(hipblaslt=version).write("--table-mode", "folder")
        host.write("--output", host / "my.env", "--gpu", "0")
    assert list((host / f"{CHECKOUT}/engine/tuning").iterdir())
    options = strata_setup.Options(root=host.rocm().root, state_dir=host / STATE)
    findings = strata_setup.undo(options, all=True)["findings"]
    assert {path: data for path, data in host.snapshot().items() if STATE not in path} == outside
    assert any("1 table that you tuned or added" in finding["message"] for finding in findings)
    assert list((host / STATE).rglob("gfx1151*.txt"))


def test_undo_all_for_one_engine_leaves_the_other_and_its_history(set_up):
    other = f"{OTHER}/strata-model.json"
    set_up.checkout(NEW_ENGINE, home=OTHER).write("--engine", set_up / OTHER)
    assert other in set_up.run("configure", "--undo", "--all").said("state-in-use")
    assert "env" not in set_up.json()
    assert from_home(set_up, "configure --undo")["written"] == [other]


def test_the_state_folder_is_kept_for_a_config_that_the_user_has_copied(set_up):
    shutil.copy(set_up / CONFIG, set_up / f"{CHECKOUT}/strata-copy.json")
    assert "strata-copy.json" in from_home(set_up, "configure --undo --all").said("state-in-use")


def test_all_alone_is_refused_and_with_nothing_written_it_makes_nothing(xtx):
    assert xtx.run("configure", "--all").code == 2
    assert xtx.run("configure", "--undo", "--all").codes == {"nothing-to-undo"}
    assert not (xtx / STATE).exists()
