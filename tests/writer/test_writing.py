"""The merge, undo, and that nothing is ever lost."""

import errno
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import strata_setup
from strata_setup.host import users
from strata_setup.host.machine import Host
from tests.support.forking import ForkingRunner
from tests.support.hosts import CHECKOUT, CONFIG, LT, NEW_ENGINE, SECRET, STATE
from tests.support.shared import REPOSITORY

TABLE = f"{STATE}/shipped/gfx1100-hipblaslt-100202.txt"
TUNING = f"{CHECKOUT}/engine/tuning"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '{"exe":"e","args":[],"backend":"hip"}\n',
            '{"exe":"e","args":[],"backend":"hip","lib_dirs":["/opt/rocm/lib"],"env":{"LT":"TABLE"}}\n',
        ),
        (
            '\ufeff{\r\n\t"env": {\r\n\t\t"A": 1.50\r\n\t},\r\n'
            '\t"exe": "é", "args": ["a", "b"],\r\n\t"backend": "hip"\r\n}',
            '\ufeff{\r\n\t"env": {\r\n\t\t"A": 1.50,\r\n\t\t"LT": "TABLE"\r\n\t},\r\n'
            '\t"exe": "é", "args": ["a", "b"],\r\n'
            '\t"backend": "hip",\r\n\t"lib_dirs": [\r\n\t\t"/opt/rocm/lib"\r\n\t]\r\n}',
        ),
        (
            '{\n "exe": "e",\n "lib_dirs": ["/x"],\n "env": null,\n "args": [],\n "backend": "hip"\n}\n',
            '{\n "exe": "e",\n "lib_dirs": ["/opt/rocm/lib", "/x"],\n "env": {\n  "LT": "TABLE"\n },\n'
            ' "args": [],\n'
            ' "backend": "hip"\n}\n',
        ),
    ],
)
def test_a_merge_keeps_the_layout_and_undo_restores_every_byte(xtx, before, after):
    file = xtx.checkout().put(CONFIG, before)
    xtx.write()
    assert file.read_bytes().decode() == after.replace("LT", LT).replace("TABLE", TABLE)
    assert xtx.run("configure", "--undo")["written"] == [CONFIG]
    assert file.read_bytes().decode() == before
    assert xtx.run("configure", "--undo").codes == {"nothing-to-undo"}


def test_undo_reverts_only_keys_that_still_hold_our_values(xtx):
    xtx.checkout().write()
    xtx.checkout(lib_dirs=["/opt/rocm/lib"], env={LT: "/from/stratas/setup.txt"}, port=1)
    result = xtx.run("configure", "--undo")
    config = xtx.json()
    assert "lib_dirs" not in config
    assert config["env"] == {LT: "/from/stratas/setup.txt"}
    assert config["port"] == 1
    assert LT in result.said("undo-skipped")


def test_undo_goes_back_one_write_at_a_time(xtx):
    xtx.write()
    first = (xtx / f"{STATE}/engine.env").read_text()
    xtx.rocm(hipblaslt="1.4.1").write()
    assert "Taken back" in xtx.text("configure", "--undo").out
    assert (xtx / f"{STATE}/engine.env").read_text() == first
    xtx.run("configure", "--undo")
    assert not (xtx / f"{STATE}/engine.env").exists()


def test_someone_elses_output_file_keeps_its_lines_which_stay_out_of_our_records(xtx):
    file = xtx.put("/etc/strata.env", f"API_KEY={SECRET}\n")
    xtx.write("--output", file)
    assert file.read_text().startswith(f"API_KEY={SECRET}\nexport {LT}=")
    assert SECRET not in (xtx / f"{STATE}/undo.json").read_text()
    xtx.run("configure", "--undo")
    assert file.read_text() == f"API_KEY={SECRET}\n"


def test_undo_finds_a_file_outside_the_root(xtx, tmp_path):
    xtx.write("--output", tmp_path / "outside.env")
    xtx.run("configure", "--undo")
    assert not (tmp_path / "outside.env").exists()


def test_no_record_holds_a_secret(xtx):
    xtx.checkout(env={"HF_TOKEN": SECRET}).write()
    assert [path for path, data in xtx.snapshot().items() if SECRET.encode() in data] == [str(xtx / CONFIG)]


def test_a_write_goes_through_a_link_and_keeps_the_mode(xtx):
    real = (xtx.checkout() / CONFIG).rename(xtx / "real.json")
    real.chmod(0o640)
    xtx.link(CONFIG, "/real.json")
    xtx.write()
    assert (xtx / CONFIG).is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert xtx.json("/real.json")["env"] == {LT: TABLE}


@as_root
def test_new_files_belong_to_the_configs_owner(xtx):
    os.chown(xtx.checkout() / CONFIG, 1234, 4321)
    xtx.write()
    for path in (xtx / CONFIG, xtx / STATE, *(xtx / STATE).rglob("*")):
        assert path.stat().st_uid == 1234
        assert path.stat().st_gid == 4321


@as_root
def test_under_sudo_the_state_folder_is_not_roots(monkeypatch, tmp_path):
    import pwd

    someone = next(user for user in pwd.getpwall() if user.pw_uid)
    (config := tmp_path / "strata-a.json").touch()
    os.chown(config, someone.pw_uid, someone.pw_gid)
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: SimpleNamespace(pw_dir=str(tmp_path), pw_name="someone"))
    os.chown(tmp_path, someone.pw_uid, someone.pw_gid)
    assert str(users.state_dir(Host(), Host().locate(config))) == f"{tmp_path}/.local/share/strata-setup"
    monkeypatch.setenv("SUDO_UID", str(someone.pw_uid))
    monkeypatch.setenv("SUDO_GID", str(someone.pw_gid))
    assert str(users.state_dir(Host(), None)) == f"{tmp_path}/.local/share/strata-setup"


def test_every_target_is_validated_first(xtx):
    xtx.checkout().config(f"{CHECKOUT}/strata-z.json", exe="engine/strata")
    (xtx / f"{CHECKOUT}/strata-z.json").chmod(0o444)
    before = xtx.snapshot()
    result = xtx.write()
    assert result.code == 1
    assert "--output" in result.said("failed")
    assert xtx.snapshot() == before
    assert xtx.write("--output", xtx / "strata.env").code == 0


def test_refusals(xtx, cli, tmp_path):
    before = xtx.checkout().snapshot()
    assert cli("configure", "--write-env", "--root", xtx.root).code == 2
    assert cli("configure", "--write-env", "--root", xtx.root, "--state-dir", tmp_path / "state").code == 2
    assert xtx.write("--output", xtx / CONFIG).code == 2
    assert xtx.snapshot() == before


@pytest.mark.parametrize(("call", "cause"), [("fsync", errno.ENOSPC), ("replace", errno.EBUSY)])
@pytest.mark.parametrize("step", range(4))
def test_a_failure_at_any_step_changes_nothing(xtx, monkeypatch, call, cause, step):
    """A full disk, and a bind-mounted file. The steps are the journal, a table and two configs."""
    before = xtx.checkout().config(f"{CHECKOUT}/strata-z.json", exe="engine/strata").snapshot()
    real, calls = getattr(os, call), iter(range(99))

    def failing(*arguments):
        if next(calls) == step:
            raise OSError(cause, os.strerror(cause))
        return real(*arguments)

    monkeypatch.setattr(os, call, failing)
    assert xtx.write().code == 1
    assert xtx.snapshot() == before
    assert len(xtx.write()["written"]) == 3


def test_a_really_bind_mounted_config(xtx):
    before = xtx.checkout().snapshot()
    mount = ["unshare", "-m", "sh", "-c", 'mount --bind "$0" "$0" && exec "$@"', xtx / CONFIG]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("mounting needs privileges")
    result = subprocess.run([*mount, *xtx.argv("configure", "--write-env")], capture_output=True, text=True)
    assert result.returncode == 1
    assert "--output" in result.stderr
    assert xtx.snapshot() == before


def test_a_kill_at_each_step_leaves_whole_files_and_the_next_run_works(host, request):
    host.cards("7900xtx", "r9700").rocm().checkout(exe=NEW_ENGINE)
    shutil.copytree(host.root, pristine := host.root.with_name("pristine"))
    old = host.snapshot()
    host.write()
    new = host.snapshot()
    runner = ForkingRunner("configure", "--write-env", *host.flags)
    request.addfinalizer(runner.close)
    for step in range(99):
        shutil.rmtree(host.root)
        shutil.copytree(pristine, host.root)
        if runner.run(changes_before_kill=step) == 0:
            break
        assert all(
            data in (old.get(path), new[path]) for path, data in host.snapshot().items() if path in new
        )
        assert host.write().code == 0
        assert host.snapshot().keys() == new.keys()
        assert host.run("check").code == 0
        while "nothing-to-undo" not in host.run("configure", "--undo").codes:
            pass
        assert (host / CONFIG).read_bytes() == old[str(host / CONFIG)]
    assert step >= 10


def test_eight_writers_at_once(xtx):
    before = (xtx.checkout() / CONFIG).read_bytes()
    argv = [sys.executable, "-m", "strata_setup", "configure", "--write-env", "--json", *xtx.flags]
    writers = [subprocess.Popen(argv, stdout=subprocess.PIPE) for _ in range(8)]
    written = [json.loads(writer.communicate()[0])["written"] for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * 8
    assert sorted(written) == [[]] * 7 + [[TABLE, CONFIG]]
    xtx.run("configure", "--undo")
    assert (xtx / CONFIG).read_bytes() == before


def test_an_edit_between_plan_and_write_is_not_lost(xtx):
    options = strata_setup.Options(root=xtx.checkout().root, engine=xtx / CHECKOUT, state_dir=xtx / STATE)
    plan = strata_setup.plan(options)
    xtx.checkout(lib_dirs=["/new"])
    with pytest.raises(strata_setup.SetupError, match="changed while"):
        strata_setup.apply(plan)
    xtx.checkout(port=9)
    assert strata_setup.apply(plan)["written"] == [TABLE, CONFIG]
    assert xtx.json()["port"] == 9
    assert strata_setup.detect(options)["tables"][0]["active"] is True


def test_files_of_format_version_1_still_work(host):
    """These were written by the first release. Never regenerate them: add a folder for a new version."""
    shutil.copytree(REPOSITORY / "tests/stored/v1", host.root, dirs_exist_ok=True)
    host.cards("7900xtx", "9060xt").rocm(hipblaslt="1.3.0").checkout(**host.json()).put(
        "/opt/rocm/lib/libhipblaslt.so.1", "one build"
    )
    result = host.run("check", "--answers", host / "answers.yaml")
    assert result.states == ["matched", "not-needed"]
    assert result["changes"] == []
    host.put("/opt/rocm/lib/libhipblaslt.so.1", "another build")
    assert "library-build-changed" in host.run("check").codes
    host.run("configure", "--undo")
    assert "env" not in host.json()


def test_undo_keeps_to_the_config_that_is_named(xtx):
    other = (
        xtx.checkout().config(f"{CHECKOUT}/strata-z.json", exe="engine/strata") / f"{CHECKOUT}/strata-z.json"
    )
    xtx.write("--config", xtx / CONFIG)
    xtx.write("--config", other)
    assert xtx.run("configure", "--undo", "--config", xtx / CONFIG)["written"] == [CONFIG]
    assert LT in other.read_text()


@as_root
def test_a_unit_file_and_system_folders_are_not_given_away(xtx, as_live):
    os.chown(xtx.checkout() / CONFIG, 1234, 4321)
    xtx.root.chmod(0o755)
    assert (
        "state-unreadable"
        not in xtx.write("--output", unit := xtx / "etc/strata.service.d/tables.conf").codes
    )
    assert [path.stat().st_uid for path in (unit, unit.parent, xtx / "var/lib", xtx / STATE)] == [
        0,
        0,
        0,
        1234,
    ]
    (xtx / "var").chmod(0o700)
    assert "state-unreadable" in xtx.run("check").codes


def test_outputs_never_replace_what_is_not_theirs(host):
    package = host.cards("9060xt").package()
    archive = host.put("backup.tar.gz", b"\x1f\x8b mine")
    before = host.snapshot()
    assert host.write("--output", host / f"{package}/strata").code == 2
    assert host.run("report", "--output", archive).code == 2
    assert host.run("", "--save-answers", host / f"{package}/BUILD.json").code == 2
    assert host.snapshot() == before


def test_undo_leaves_an_env_file_and_a_copy_that_the_user_edited(host):
    host.cards("7900xtx", "r9700").rocm().checkout(exe=NEW_ENGINE).write("--output", host / "my.env")
    edited = [host.put(path, "mine") for path in ("my.env", f"{TUNING}/gfx1100-hipblaslt-100202.txt")]
    result = host.run("configure", "--undo", "--output", host / "my.env")
    assert [file.read_text() for file in edited] == ["mine", "mine"]
    assert all(file.name in result.said("undo-skipped") for file in edited)


def test_the_journal_is_capped_and_still_reaches_the_first_write(xtx):
    for number in range(102):
        xtx.write("--output", xtx / f"{number}.env")
    assert xtx.run("configure", "--undo")["written"] == ["/101.env"]
    assert xtx.run("configure", "--undo", "--output", xtx / "0.env")["written"] == ["/0.env"]
    assert len(xtx.json(f"{STATE}/undo.json")["writes"]) < 100
