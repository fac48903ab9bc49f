"""What we own and what the user chose: it outlives the journal, and undo keeps to it."""

import json
import os
import shutil
import subprocess
import tarfile
from types import SimpleNamespace

import pytest

from tests.support.hosts import (
    CHECKOUT,
    CONFIG,
    LT,
    NEW_ENGINE,
    OLD_ENGINE,
    SECRET,
    STATE,
    SWITCH,
    table_text,
)
from tests.support.shared import REPOSITORY

OTHER = f"{CHECKOUT}/strata-z.json"
COPY = f"{CHECKOUT}/engine/tuning/gfx1100-hipblaslt-100202.txt"
DAMAGE = ["", "{", '{"version": 1, "writes": [[1]], "files": 1}', '{"version": 2}']
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


@pytest.fixture
def two(host):
    return host.cards("7900xtx", "r9700").rocm().checkout(NEW_ENGINE).config(OTHER, exe="engine/strata")


def undo(host, config=None):
    return host.run("configure", "--undo", *(["--config", host / config] if config else []))


@pytest.mark.parametrize("writes", [[None], [CONFIG, OTHER], [OTHER, CONFIG]], ids=str)
def test_a_copy_stays_while_any_config_needs_it(two, writes):
    before = (two / CONFIG).read_bytes()
    for config in writes:
        two.write(*(["--config", two / config] if config else []))
    assert undo(two, CONFIG)["written"] == [CONFIG]
    assert (two / CONFIG).read_bytes() == before
    assert two.run("check", "--config", two / OTHER).code == 0
    undo(two, OTHER)
    assert SWITCH not in str(two.json(OTHER))
    assert not (two / COPY).exists()


def test_a_copy_stays_for_a_config_that_needed_no_change(two):
    two.config(OTHER, exe="engine/strata", lib_dirs=["/opt/rocm/lib"], env={SWITCH: "on"})
    two.write("--config", two / CONFIG)
    assert two.write("--config", two / OTHER)["written"] == []
    undo(two, CONFIG)
    assert two.run("check", "--config", two / OTHER).code == 0


def test_a_copy_that_an_earlier_setting_needs_outlives_the_undo_of_a_later_one(two):
    for mode in ("folder", "list", "folder"):
        two.write("--table-mode", mode)
    undo(two), undo(two)
    assert two.json()["env"] == {SWITCH: "on"}
    assert two.run("check").code == 0


@pytest.mark.parametrize(
    "later", [[], ["--table-mode", "list", "--tables", "root/mine"]], ids=["now", "after"]
)
def test_a_copy_stays_for_an_env_file_that_needs_it_now_or_after_an_undo(two, later):
    two.write()
    two.table("/mine")
    for flags in (["--table-mode", "folder"], later):
        assert two.write("--output", two / "etc/engine.env", *flags).code == 0
    assert undo(two)["written"] == [OTHER, CONFIG]
    assert (two / COPY).exists()


def test_a_table_that_was_chosen_after_a_write_stays_chosen_after_its_undo(xtx):
    xtx.checkout(NEW_ENGINE).write()
    xtx.run("tables use", xtx / xtx.table("/mine"))
    xtx.run("tables add", xtx / xtx.table("/later", solution=8))
    undo(xtx)
    assert (xtx / xtx.write()["env"][LT]).read_text() == table_text()


def test_undo_puts_back_the_table_that_a_copy_replaced(two):
    two.write()
    before = (two / COPY).read_bytes()
    two.table(STATE, solution=8)
    assert two.write()["written"] == undo(two)["written"] == [COPY]
    assert (two / COPY).read_bytes() == before


def test_a_broken_config_blocks_only_its_own_undo(two):
    two.write()
    two.put(OTHER, "{")
    assert undo(two, OTHER).code == 2
    assert undo(two, CONFIG)["written"] == [CONFIG]
    assert "env" not in two.json()
    assert "strata-z.json is not valid JSON" in undo(two).said("undo-skipped")


def test_a_choice_holds_though_no_file_changed_for_it(host):
    host.cards("7900xtx").rocm().checkout(NEW_ENGINE).write()
    assert host.write("--table-mode", "single")["written"] == []
    assert host.cards("7900xtx", "r9700").run("detect").states == ["matched", "unserved"]
    assert host.cards("7900xtx", "7900xtx").write("--table-mode", "auto")["written"] == []
    assert host.cards("7900xtx", "r9700").run("detect").states == ["matched", "matched"]
    assert undo(host).codes == {"choice-undone", "writes-remain"}
    assert host.run("detect").states == ["matched", "unserved"]


def test_a_list_comes_back_after_stratas_setup_has_reset_the_key(host):
    host.cards("7900xtx", "r9700").rocm().checkout(OLD_ENGINE).write("--table-mode", "list")
    listed = host.json()["env"]
    assert host.checkout(OLD_ENGINE).write()["env"] == listed


def test_check_fails_while_a_killed_run_is_unfinished_though_the_settings_are_right(two):
    two.write()
    two.put(f"{STATE}/unfinished.json", '{"version": 1, "steps": []}')
    assert [two.run("check").code, two.write().code, two.run("check").code] == [5, 0, 0]


def test_ownership_does_not_expire(two):
    two.write()
    for number in range(101):
        two.write("--output", two / f"{number}.env")
    two.table(STATE, solution=8)
    two.write()
    assert (two / COPY).read_text() == table_text(solution=8)


@pytest.mark.parametrize("damage", [*DAMAGE, None], ids=str)
@pytest.mark.parametrize("has_ledger", [True, False])
def test_only_undo_needs_the_journal(xtx, damage, has_ledger):
    xtx.write("--format", "systemd")
    journal = xtx / f"{STATE}/undo.json"
    journal.unlink() if damage is None else journal.write_text(damage)
    if not has_ledger:
        (xtx / f"{STATE}/ledger.json").unlink()
    assert [xtx.run(command).code for command in ("detect", "check", "report")] == [0, 0, 0]
    assert xtx.run("check")["tables"][0]["active"] is True
    assert xtx.write()["written"] == []
    if damage is not None:
        refused = undo(xtx)
        assert refused.code == 2
        assert ("upgrade" if "2}" in damage else "aside") in refused.said("bad-input")
    result = xtx.rocm(hipblaslt="1.4.1").write()
    assert (xtx / f"{STATE}/engine.env").read_text().startswith("[Service]")
    assert "output-replaced" not in result.codes
    assert ("state-file-bad" in result.codes) == (damage is not None)
    assert damage is None or journal.read_text() == damage


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_ledger_stops_only_a_write_and_stays_as_it_is(xtx, damage):
    xtx.checkout().write()
    ledger = xtx.put(f"{STATE}/ledger.json", damage)
    result = xtx.run("check")
    assert result.code == 0
    assert "ledger.json" in result.said("state-file-bad")
    assert xtx.write().code == 0
    before = xtx.rocm(hipblaslt="1.4.1").snapshot()
    assert xtx.write().code == 2
    assert xtx.snapshot() == before
    ledger.unlink()
    assert xtx.write().code == 0
    assert xtx.run("check").code == 0


def test_a_ledger_that_is_gone_is_made_anew_from_the_journal(two):
    two.write("--table-mode", "folder")
    (two / f"{STATE}/ledger.json").unlink()
    two.table(STATE, solution=8)
    assert two.write()["written"] == [COPY]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (OTHER, None),
        ("/elsewhere/b.json", '{"exe": "e", "args": []}'),
        ("/elsewhere/strata-broken.json", "{"),
        ("/mine.txt", table_text()),
        ("/a.out", "\x7fELF\0"),
        (f"{STATE}/undo.json", '{"version": 1, "writes": []}'),
    ],
)
def test_output_never_replaces_a_config_a_table_or_a_record(two, path, content):
    if content:
        two.put(path, content)
    two.link("/link", path)
    before = two.snapshot()
    for name in (path, "/link"):
        assert two.write("--config", two / CONFIG, "--output", two / name).code == 2
        assert two.snapshot() == before


def test_roots_umask_shuts_nobody_out(xtx, as_live):
    os.chown(xtx.checkout() / CONFIG, 1234, 4321)
    xtx.root.chmod(0o755)
    usual = os.umask(0o027)
    try:
        result = xtx.write("--output", xtx / "etc/new/strata.env")
    finally:
        os.umask(usual)
    made = [xtx / "var", xtx / "var/lib", xtx / "etc/new/strata.env", xtx / result["tables"][0]["path"]]
    assert [path.stat().st_mode & 0o004 for path in made] == [0o004] * 4
    assert "state-unreadable" not in result.codes


@as_root
def test_an_account_without_a_home_gets_a_system_folder(xtx, cli, as_live, monkeypatch):
    os.chown(xtx.checkout() / CONFIG, 1234, 4321)
    monkeypatch.setattr("pwd.getpwuid", lambda uid: SimpleNamespace(pw_dir="/nonexistent", pw_name="strata"))
    result = cli("detect", "--json", "--root", xtx.root, "--engine", xtx / CHECKOUT)
    assert result["changes"][0] == f"{STATE}/shipped/gfx1100-hipblaslt-100202.txt"


@as_root
def test_under_sudo_a_report_and_answers_are_the_users(xtx, tmp_path):
    sudo = {"SUDO_UID": "1234", "SUDO_GID": "4321"}
    xtx.run("report", "--output", "r.tar.gz", env=sudo)
    xtx.run("", "--save-answers", "a.yaml", env=sudo)
    assert [(tmp_path / name).stat().st_uid for name in ("r.tar.gz", "a.yaml")] == [1234, 1234]


def test_an_engine_that_may_not_be_listed_is_no_empty_one(xtx):
    (xtx.checkout() / CHECKOUT).chmod(0o311)
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if unprivileged and (not shutil.which("setpriv") or subprocess.run([*unprivileged, "true"]).returncode):
        pytest.skip("root cannot give up its rights here")
    result = subprocess.run(
        [*unprivileged, *xtx.argv("configure", "--write-env")], capture_output=True, text=True
    )
    (xtx / CHECKOUT).chmod(0o755)
    assert result.returncode == 2
    assert "Permission denied" in result.stderr
    assert not (xtx / STATE).exists()


def test_the_first_releases_copies_choice_and_env_file_are_still_ours(host):
    """These were written by the first release. Never regenerate them: add a folder for a new version."""
    host.cards("7900xtx", "r9700").rocm().checkout(NEW_ENGINE)
    shutil.copytree(REPOSITORY / "tests/stored/v1-copies", host.root, dirs_exist_ok=True)
    unit = ("--output", host / "etc/tables.conf")
    assert host.run("check").code == 0
    assert host.run("check", *unit)["changes"] == []
    assert host.run("detect", *unit).states == ["matched", "matched"]
    host.table(STATE, solution=8)
    assert host.write()["written"] == [COPY]
    while (
        "nothing-to-undo" not in (result := host.run("configure", "--undo", "--config", host / CONFIG)).codes
    ):
        assert "changed since" not in result.said("undo-skipped")
    assert "env" not in host.json()
    assert host.run("configure", "--undo", *unit).code == 0
    assert (host / "etc/tables.conf").read_text() == "[Service]\nNice=1\n"


def test_a_report_of_the_first_release_still_replays(cli):
    with tarfile.open(REPOSITORY / "tests/stored/v1-report.tar.gz") as tar:
        tar.extractall(filter="data")
    (table,) = cli("detect", "--json", "--root", "strata-setup-report")["tables"]
    assert table["state"] == "missing"
    assert table["ids"] == "misfit"
    with open("strata-setup-report/var/lib/strata-setup/gfx1100-hipblaslt-100301.txt", "w") as corrected:
        corrected.write(table_text(version="100301", solution=101))
    (table,) = cli("detect", "--json", "--root", "strata-setup-report")["tables"]
    assert table["state"] == "matched"
    assert table["ids"] == "unchecked"


@pytest.mark.parametrize("how", [shutil.copy, shutil.move])
def test_a_copy_stays_for_a_config_that_the_user_made_from_ours(two, cli, how):
    (two / OTHER).unlink()
    two.write()
    how(two / CONFIG, two / OTHER)
    assert "nothing-to-undo" not in cli("configure", "--undo", "--json", *two.flags[:4]).codes
    assert two.run("check", "--config", two / OTHER).code == 0


@pytest.mark.parametrize("line", ["api={}", "./strata serve -k {}", "  {} \\", "x --a={} y", "$env:a = '{}'"])
def test_the_preview_shows_no_line_of_the_users(xtx, line):
    file = xtx.put("start.sh", f"cd somewhere\n{line.format(SECRET)}\n{line.format('a1b2c3d4e5f6')}\ntrue\n")
    shown = xtx.text("configure", "--output", file).out
    assert f"+ export {LT}=" in shown
    assert "somewhere" not in shown
    assert "a1b2c3" not in shown


@pytest.mark.parametrize(
    "path", [f"{CHECKOUT}/strata-new.json", f"{STATE}/shipped/gfx1100-hipblaslt-100202.txt"]
)
def test_output_never_takes_the_place_of_a_config_or_table_to_come(xtx, path):
    before = xtx.checkout().snapshot()
    assert xtx.write("--output", xtx / path).code == 2
    assert xtx.snapshot() == before
    assert xtx.write("--output", xtx / "etc/strata-env.json", "--format", "json").code == 0


def test_undo_names_a_later_write_that_it_passes_over(xtx):
    xtx.checkout().write()
    xtx.write("--output", xtx / "rc")
    assert f"--undo --output {xtx / 'rc'}" in undo(xtx).said("undo-skipped")


@pytest.mark.parametrize(
    "damage", [{"keys": []}, {"before": ["{x", 0]}, {"after": 1}, {"before": ["1", 0]}], ids=str
)
def test_a_journal_with_a_damaged_edit_is_named(xtx, damage):
    xtx.checkout().write()
    journal = xtx.json(f"{STATE}/undo.json")
    journal["writes"][0][0]["edits"][0] |= damage
    xtx.put(f"{STATE}/undo.json", json.dumps(journal))
    assert "aside" in undo(xtx).said("bad-input")


def test_undo_says_so_if_the_earlier_table_has_been_removed(xtx):
    first = xtx.checkout().run("tables use", xtx / xtx.table("/a", solution=1))["files"][0]["id"]
    xtx.write()
    xtx.run("tables use", xtx / xtx.table("/b", solution=2))
    xtx.write()
    xtx.run("tables remove", first)
    assert first in undo(xtx).said("table-path-dead")


def test_notes_of_the_user_are_no_answers_file(xtx):
    notes = xtx.put("notes.md", "# TODO\n# buy a 9070\n")
    assert xtx.run("", "--save-answers", notes).code == 2
    assert notes.read_text() == "# TODO\n# buy a 9070\n"
    assert [xtx.run("", "--save-answers", "a.yaml").code for _ in range(2)] == [0, 0]


def test_off_holds_through_a_link_to_the_checkout(xtx):
    xtx.checkout().link("/home/me/current", "Strata")
    xtx.write("--off")
    assert xtx.write("--engine", xtx / "/home/me/current").states == ["off"]
    assert len(xtx.json(f"{STATE}/ledger.json")["files"]) == 1
    assert xtx.write("--on", "--engine", xtx / "/home/me/current").states == ["matched"]
    assert xtx.write().states == ["matched"]
