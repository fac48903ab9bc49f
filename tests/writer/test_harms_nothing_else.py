"""A write harms no other config, no line of the user's, and no file outside `--root`."""

import json
import os
import subprocess
import tarfile
import tempfile

import dotenv
import pytest

import strata_setup
from strata_setup.host.machine import Host
from strata_setup.host.paths import digest
from strata_setup.state.ledger import IntentLog, Step
from strata_setup.writer import files
from tests.planner.support import LIB, TUNING, column
from tests.support.hosts import CHECKOUT, CONFIG, LT, NEW_ENGINE, SECRET, STATE, SWITCH, table_text

OTHER = f"{CHECKOUT}/strata-z.json"
ENV = "/etc/strata.env"
LOADER = "LD_LIBRARY_PATH"
FOREIGN = {
    "sh": f"# mine\nexport STRATA_API_KEY={SECRET}\nalias ll='ls -l'\n",
    "dotenv": f'# mine\nSTRATA_API_KEY={SECRET}\n\nNAME="two words"\n',
    "systemd": f"[Service]\nEnvironment=STRATA_API_KEY={SECRET}\n\n[Install]\nWantedBy=x.target\n",
    "powershell": f"$env:STRATA_API_KEY = '{SECRET}'\nSet-Location C:\\\n",
}
SAVED = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FOREIGN)
def test_the_users_lines_stay_through_writes_and_undos(xtx, form, saved):
    original = SAVED[saved](FOREIGN[form])
    file = xtx.put(ENV, original)
    flags = ("--output", file)
    assert column(xtx.write(*flags, "--format", form), "status") == ["ready"]
    first = file.read_bytes()
    assert xtx.write(*flags)["written"] == []
    xtx.rocm(hipblaslt="1.4.1").text("configure", "--write-env", *flags)
    assert file.read_bytes().startswith(original)
    assert file.read_bytes().count(LT.encode()) == 1
    assert b"100401" in file.read_bytes()
    assert xtx.run("report", "--env-file", file, "--output", "r.tar.gz").code == 0
    with tarfile.open("r.tar.gz") as report:
        assert all(
            SECRET.encode() not in report.extractfile(entry).read() for entry in report if entry.isfile()
        )
    assert all(SECRET.encode() not in path.read_bytes() for path in (xtx / STATE).glob("*.json"))
    for expected in (first, original):
        xtx.text("configure", "--undo", *flags)
        assert file.read_bytes() == expected


def test_a_line_that_the_user_adds_later_stays_too(xtx):
    flags = ("--output", xtx / ENV)
    xtx.write(*flags, "--format", "dotenv")
    xtx.put(ENV, (xtx / ENV).read_text() + "KEY=1\n")
    assert xtx.run("check", *flags).code == 0
    xtx.rocm(hipblaslt="1.4.1").write(*flags)
    assert dotenv.dotenv_values(xtx / ENV).keys() == {LT, LOADER, "KEY"}
    xtx.run("configure --undo", *flags)
    xtx.run("configure --undo", *flags)
    assert (xtx / ENV).read_text() == "KEY=1\n"


def test_a_drop_in_gets_our_lines_in_its_service_section(xtx):
    xtx.write("--output", xtx.put(ENV, FOREIGN["systemd"]), "--format", "systemd")
    assert f'x.target\n[Service]\nEnvironment="{LT}=' in (xtx / ENV).read_text()


@pytest.mark.parametrize("line", [f"{LOADER}=/mine/lib\n", f'{LOADER}="/mine/lib"\nKEY=1\n'])
def test_the_users_library_folders_stay_on_the_loaders_path(xtx, line):
    flags = ("--output", xtx.put(ENV, line), "--format", "dotenv")
    xtx.write(*flags)
    assert xtx.write(*flags)["written"] == []
    xtx.rocm("/srv/new").write(*flags, "--rocm-path", xtx / "srv/new")
    assert (xtx / ENV).read_text().startswith(line)
    assert dotenv.dotenv_values(xtx / ENV)[LOADER] == "/srv/new/lib:/mine/lib"


@pytest.mark.parametrize(
    "text",
    [
        f"{LOADER}=/mine/lib:${LOADER}\n",
        f"{LOADER}=/mine/lib:${{{LOADER}}}\n",
        f"{LOADER}=/mine/lib\n{LT}=/gone.txt\n",
    ],
)
def test_however_their_line_is_spelled(xtx, text):
    xtx.write("--output", xtx.put(ENV, text), "--format", "dotenv")
    assert dotenv.dotenv_values(xtx / ENV)[LOADER] == "/opt/rocm/lib:/mine/lib"


@pytest.mark.parametrize("form", ["sh", "dotenv", "systemd", "powershell"])
def test_a_file_of_ours_is_known_without_its_record(xtx, form):
    flags = ("--output", xtx / ENV)
    xtx.write(*flags, "--format", form)
    for name in ("ledger.json", "undo.json"):
        (xtx / STATE / name).unlink()
    assert xtx.write(*flags)["written"] == []


@pytest.mark.parametrize(("form", "start"), [("dotenv", ""), ("sh", "export ")])
def test_a_line_inside_a_quoted_value_is_not_ours(xtx, form, start):
    text = f'{start}NOTE="was:\n{start}{LT}=/old.txt\n"\n'
    xtx.write("--output", xtx.put(ENV, text), "--format", form)
    assert (xtx / ENV).read_text().startswith(text)


def test_and_so_does_one_that_they_add_to_our_line(xtx):
    flags = ("--output", xtx / ENV, "--format", "dotenv")
    xtx.write(*flags)
    xtx.put(ENV, (xtx / ENV).read_text().replace("/opt/rocm/lib", "/opt/rocm/lib:/mine/lib"))
    xtx.rocm(hipblaslt="1.4.1").write(*flags)
    assert dotenv.dotenv_values(xtx / ENV)[LOADER] == "/opt/rocm/lib:/mine/lib"


def test_the_user_may_change_the_table_on_their_line(xtx):
    first, second = xtx.table("/first"), xtx.table("/second", solution=8)
    file = xtx.put(ENV, f'export {LT}="{first}"\n')
    xtx.write("--output", file)
    assert xtx.run("check", "--output", file).code == 0
    file.write_text(file.read_text().replace(f'"{first}"', f'"{second}"'))
    assert column(xtx.write("--output", file), "path") == [second]


def test_our_line_moves_behind_a_later_one_of_theirs_whose_table_is_gone(xtx):
    flags = ("--output", xtx / ENV, "--format", "dotenv")
    table = xtx.write(*flags)["tables"][0]["path"]
    xtx.put(ENV, (xtx / ENV).read_text() + f'{LT}="/gone.txt"\n')
    xtx.write(*flags)
    assert dotenv.dotenv_values(xtx / ENV)[LT] == table


def test_an_editors_line_ends_on_our_lines_need_no_write(xtx):
    file = xtx.put(ENV, "KEY=1\n")
    xtx.write("--output", file, "--format", "dotenv")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert xtx.write("--output", file)["written"] == []


def test_a_table_and_a_rocm_that_the_users_lines_name_are_kept_in_use(xtx):
    table = xtx.rocm("/srv/mine", "1.3.1").table("/mine", version="100301")
    file = xtx.put(ENV, f'export {LT}="{table}"  # mine\nexport {LOADER}=/srv/mine/lib:${LOADER}\n')
    assert column(xtx.write("--output", file), "path") == [table]
    script = f'. "$0"; echo "${LT}" "${LOADER}"'
    assert subprocess.check_output(["/bin/sh", "-c", script, file], env={}).split() == [
        table.encode(),
        b"/srv/mine/lib:",
    ]


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("json", json.dumps({"STRATA_API_KEY": SECRET})),
        ("yaml", f"STRATA_API_KEY: {SECRET}\n"),
        ("sh", json.dumps({"STRATA_API_KEY": SECRET}, indent=1)),
        ("sh", "#!/bin/sh\nexec ./server\n"),
        ("dotenv", FOREIGN["systemd"]),
        ("sh", "{}\n"),
        ("sh", "export KEY=1 \\\n"),
        ("systemd", "[Service]\nExecStart=/bin/strata \\"),
        ("systemd", FOREIGN["dotenv"]),
        ("powershell", FOREIGN["powershell"].encode("utf-16")),
    ],
    ids=range(10),
)
def test_where_the_format_cannot_keep_them_nothing_is_written(xtx, form, text):
    file = xtx.put(ENV, text)
    before = xtx.snapshot()
    assert xtx.write("--output", file, "--format", form).code == 2
    assert xtx.snapshot() == before


@pytest.mark.parametrize("output", ["usr/lib/systemd/system/strata.service.d/tables.conf", "etc/strata.env"])
def test_a_rocm_path_outside_the_root_takes_no_write_there(cli, host, tmp_path, output):
    usr = type(host)(tmp_path / "machine").rocm("/usr") / "usr"
    inside = host / usr
    flags = [
        "--root",
        host.root,
        "--arch",
        "gfx1100",
        "--rocm-path",
        usr,
        "--state-dir",
        inside / "share/state",
    ]
    flags += ["--output", inside.parent / output]
    before = sorted(usr.parent.rglob("*"))
    assert cli("configure", "--write-env", "--strict", "--json", *flags).states == ["matched"]
    assert (inside.parent / output).is_file()
    assert sorted(usr.parent.rglob("*")) == before
    assert cli("check", *flags).code == 0


def test_nor_does_a_config_whose_engine_lies_below_it(host, tmp_path):
    machine = type(host)(tmp_path / "machine").rocm("/usr")
    exe = machine.put("/usr/lib/strata/strata", NEW_ENGINE)
    host.cards("7900xtx", "r9700").checkout().config(CONFIG, exe=str(exe))
    before = machine.snapshot()
    assert "outside --root" in host.write("--rocm-path", machine / "usr").said("bad-input")
    assert machine.snapshot() == before


def test_nor_does_finishing_a_killed_run(xtx, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("mine")
    step = Step(path=str(outside), outside_root=True, old_sha256=digest(b"mine"), remove=True)
    log = files.stored(
        Host().locate(xtx / STATE) / "unfinished.json", IntentLog(steps=[step], committed=True)
    )
    xtx.put(f"{STATE}/{log.path.name}", log.new)
    assert "outside --root" in xtx.checkout().write().said("bad-input")
    assert outside.read_text() == "mine"


@pytest.fixture
def shared(host):
    """Two kinds of card, and two configs that share the copies in `tuning/`."""
    host.cards("7900xtx", "r9700").rocm().checkout(NEW_ENGINE, lib_dirs=LIB)
    host.config(OTHER, exe="engine/strata", lib_dirs=LIB).write()
    return host


@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize(("chooser", "other"), [(CONFIG, OTHER), (OTHER, CONFIG)])
def test_one_configs_choice_leaves_the_others_table(shared, chooser, other, alone):
    shipped = shared.run("detect")["tables"][0]["id"]
    shared.run("tables add", shared / shared.table("/mine"))
    before = shared.write()["tables"]
    shared.run("tables use", shipped, "--config", shared / chooser)
    result = shared.write(*(["--config", shared / chooser] if alone else []))
    assert shared.run("check", "--config", shared / other)["tables"] == before
    assert other in result.said("plan-withheld")


def test_but_a_table_that_both_want_replaces_it(shared):
    shared.run("tables add", shared / shared.table("/mine"))
    assert shared.write()["written"] == [f"{TUNING}/gfx1100-hipblaslt-100202.txt"]


def test_a_config_with_one_card_gets_its_choice_by_path(shared):
    shared.config(OTHER, exe="engine/strata", lib_dirs=LIB, gpu=[0], env={SWITCH: "on"})
    flags = ("--config", shared / OTHER)
    shared.run("tables use", shared / shared.table("/mine"), *flags)
    assert shared.write(*flags)["written"] == [OTHER]


def test_a_plan_is_refused_once_a_config_that_it_did_not_know_uses_its_copy(host):
    host.cards("7900xtx", "r9700").rocm().checkout(NEW_ENGINE).write()
    host.run("tables add", host / host.table("/mine"))
    plan = strata_setup.plan(
        strata_setup.Options(root=host.root, engine=host / CHECKOUT, state_dir=host / STATE)
    )
    host.put(OTHER, (host / CONFIG).read_text())
    with pytest.raises(strata_setup.SetupError, match=r"is used by .*strata-z"):
        strata_setup.apply(plan)


def test_and_once_its_table_has_been_removed(xtx):
    table_id = xtx.checkout().run("tables add", xtx / xtx.table("/mine"))["files"][0]["id"]
    plan = strata_setup.plan(
        strata_setup.Options(root=xtx.root, engine=xtx / CHECKOUT, state_dir=xtx / STATE)
    )
    xtx.run("tables remove", table_id)
    with pytest.raises(strata_setup.SetupError, match="changed while"):
        strata_setup.apply(plan)
    assert "env" not in xtx.json()


def test_the_users_table_outlives_a_renaming_while_it_is_off(xtx):
    table = xtx.table("/mine")
    xtx.checkout(NEW_ENGINE, env={LT: table}).write("--off")
    os.rename(xtx / CONFIG, xtx / OTHER)
    assert xtx.write().states == ["off"]
    xtx.write("--on")
    assert xtx.json(OTHER)["env"] == {LT: table}


def test_a_kept_table_that_waits_for_on_is_not_removed(xtx):
    table_id = xtx.checkout(NEW_ENGINE).run("tables add", xtx / xtx.table("/mine"))["files"][0]["id"]
    kept = xtx / xtx.write()["tables"][0]["path"]
    xtx.write("--off")
    xtx.run("tables remove", table_id)
    assert kept.exists()


def test_a_copy_of_such_a_config_is_told_of_it(xtx):
    table = xtx.table("/mine")
    xtx.checkout(NEW_ENGINE, env={LT: table}).write("--off")
    xtx.put(OTHER, (xtx / CONFIG).read_text())
    assert table in xtx.write("--on", "--config", xtx / OTHER).said("table-set-aside")


def test_the_last_undo_sweeps_copies_that_stayed_for_another_config(shared):
    shared.rocm(hipblaslt="1.5.0").table(STATE, version="100500")
    shared.write("--config", shared / CONFIG)
    shared.run("configure --undo")
    shared.run("configure --undo")
    assert list((shared / TUNING).iterdir()) == []


@pytest.mark.parametrize("calls", range(1, 5))
def test_a_killed_removal_is_finished_by_the_same_command(xtx, monkeypatch, calls):
    table_id = xtx.checkout().run("tables add", xtx.put("/mine.txt", table_text("gfx1201")))["files"][0]["id"]
    if not (child := os.fork()):
        left = iter(range(calls - 1))
        for module, name in ((files, "put_in_place"), (os, "rmdir")):
            real = getattr(module, name)
            monkeypatch.setattr(
                module,
                name,
                lambda *args, real=real, **more: (
                    real(*args, **more) if next(left, None) is not None else os._exit(9)
                ),
            )
        xtx.run("tables remove", table_id)
        os._exit(0)
    assert os.waitpid(child, 0)[1]
    assert xtx.run("tables remove", table_id).code == 0
    assert list((xtx / f"{STATE}/tables").iterdir()) == []


def test_the_temporary_folder_of_a_killed_run_is_swept_but_not_a_live_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "strata-mine").mkdir()
    if not (child := os.fork()):
        with files.scratch_folder("strata-bench-"):
            os._exit(9)
    os.waitpid(child, 0)
    assert len(list(tmp_path.glob("strata-bench-*"))) == 1
    with files.scratch_folder() as first, files.scratch_folder():
        assert os.path.isdir(first)
    assert [path.name for path in tmp_path.glob("strata-*")] == ["strata-mine"]


@pytest.mark.parametrize("mask", [None, "GPU-000000000000abc1"])
def test_a_report_holds_a_cards_unique_id_only_where_a_variable_names_it(host, cli, mask):
    host.cards("7900xtx", "r9700").rocm().checkout(env={"ROCR_VISIBLE_DEVICES": mask} if mask else None)
    tables = host.run("report", "--output", "r.tar.gz")["tables"]
    with tarfile.open("r.tar.gz") as report:
        text = b"".join(report.extractfile(entry).read() for entry in report if entry.isfile()).decode()
    assert str(0xABC0) not in text
    assert (str(0xABC1) in text) == bool(mask)
    subprocess.run(["tar", "xf", "r.tar.gz"], check=True)
    assert cli("detect", "--json", "--root", "strata-setup-report")["tables"] == tables


def test_a_loader_line_of_the_users_that_is_spelled_like_ours_stays(xtx):
    mine = 'export LD_LIBRARY_PATH=/my/libs"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"\n'
    file = xtx.put("/etc/strata.env", mine)
    xtx.write("--output", file)
    assert file.read_text().startswith(mine)
    assert "/opt/rocm/lib" in file.read_text()
    assert xtx.write("--output", file)["written"] == []
