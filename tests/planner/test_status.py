"""The one status: the function itself, and that the screen, the JSON and the exit codes agree with it."""

import builtins
import itertools
import json
import os
import subprocess

import msgspec
import pytest

from strata_setup import Options, planning
from strata_setup.engine.model import Cause, Doubt
from strata_setup.planner import messages
from strata_setup.planner.status import Signs, decide_status
from strata_setup.state.ledger import key
from strata_setup.state.results import Benchmark, Comparison, Speed
from tests.planner.support import (
    CURRENT_ENGINE,
    LIB,
    ODD_ENGINE,
    ROCBLAS,
    START,
    TUNING,
    column,
    enabled,
    gemm,
    words,
)
from tests.support.hosts import CHECKOUT, CONFIG, LT, STATE, STORE, SWITCH

NONE = {"cause": Cause.NOT_GIVEN, "runs_today": "none", "has_table": False}
STATUSES = [  # signs; then status, state, active, evidence, and when it exits 4
    ({}, "tuned", "matched", True, "predicted", "never"),
    ({"log": "confirms"}, "tuned", "matched", True, "loaded", "never"),
    ({"bench": "measured"}, "tuned", "matched", True, "measured", "never"),
    ({"by_env_file": True}, "ready", "matched", True, "predicted", "never"),
    ({"by_env_file": True, "log": "confirms"}, "tuned", "matched", True, "loaded", "never"),
    ({"runs_today": "another"}, "outdated", "matched", False, None, "never"),
    ({"runs_today": "another", "doubt": Doubt.LIST}, "outdated", "matched", False, None, "never"),
    ({"runs_today": "another", "log": "contradicts"}, "untuned", "matched", False, None, "if-strict"),
    ({"runs_today": "none"}, "untuned", "matched", False, None, "never"),
    ({"runs_today": "none", "doubt": Doubt.LIST}, "untuned", "matched", False, None, "if-strict"),
    ({"starts_today": False}, "untuned", "matched", False, None, "never"),
    ({"starts": False}, "untuned", "matched", False, None, "always"),
    ({"is_used": False}, "untuned", "matched", False, None, "if-strict"),
    ({"log": "contradicts"}, "untuned", "matched", False, None, "if-strict"),
    ({"log": "contradicts", "bench": "measured"}, "untuned", "matched", False, None, "if-strict"),
    ({"doubt": Doubt.NO_EXECUTABLE}, "uncertain", "matched", True, "predicted", "never"),
    ({"doubt": Doubt.NO_KERNEL_FILES}, "uncertain", "matched", True, "predicted", "never"),
    ({"doubt": Doubt.ODD_EXECUTABLE}, "uncertain", "matched", True, "predicted", "if-strict"),
    ({"doubt": Doubt.LIST}, "uncertain", "matched", True, "predicted", "if-strict"),
    ({"doubt": Doubt.LIST, "log": "confirms"}, "tuned", "matched", True, "loaded", "never"),
    ({"doubt": Doubt.SHAPES, "log": "confirms"}, "uncertain", "matched", True, "loaded", "if-strict"),
    ({"doubt": Doubt.SHAPES, "bench": "measured"}, "tuned", "matched", True, "measured", "never"),
    ({"doubt": Doubt.DIES, "dies": True}, "uncertain", "matched", True, "predicted", "always"),
    (
        {"doubt": Doubt.DIES, "dies": True, "log": "confirms"},
        "uncertain",
        "matched",
        True,
        "loaded",
        "always",
    ),
    ({"bench": "slower"}, "slower", "matched", True, "measured", "if-strict"),
    ({**NONE, "bench": "slower", "runs_today": "this"}, "slower", "matched", True, "measured", "if-strict"),
    ({**NONE, "bench": "slower"}, "fine", "not-needed", False, None, "never"),
    ({**NONE, "found_nothing": True}, "fine", "not-needed", False, None, "never"),
    ({**NONE, "log": "shows-another"}, "tuned", "matched", True, "loaded", "never"),
    (NONE, "untuned", "missing", False, None, "always"),
    ({**NONE, "has_table": True}, "untuned", "unserved", False, None, "always"),
    ({**NONE, "switched_off": True}, "off", "off", False, None, "never"),
    ({**NONE, "switched_off": True, "dies": True}, "untuned", "off", False, None, "always"),
    ({"switched_off": True}, "tuned", "matched", True, "predicted", "never"),
    ({**NONE, "cause": Cause.NO_LOADER}, "no-table", "not-needed", False, None, "never"),
    (
        {**NONE, "cause": Cause.NO_LOADER, "can_be_rebuilt": True},
        "untuned",
        "unserved",
        False,
        None,
        "always",
    ),
    ({**NONE, "cause": Cause.NOT_BUILT}, "untuned", "unserved", False, None, "always"),
    ({**NONE, "cause": Cause.NO_VERSION}, "unknown", "unknown", False, None, "always"),
    ({**NONE, "cause": Cause.NEWER}, "unknown", "unknown", False, None, "always"),
]
LOG = f"{CHECKOUT}/engine.log"
MISMATCH = START + gemm("hipBLASLt version mismatch: file=100202 runtime=100500; using hipBLASEx")


@pytest.mark.parametrize(("signs", "status", "state", "active", "evidence", "fails"), STATUSES)
def test_each_status(signs, status, state, active, evidence, fails):
    verdict = decide_status(Signs(**signs))
    assert verdict.status == status
    assert verdict.state == state
    assert verdict.active == active
    assert verdict.evidence == evidence
    assert verdict.fails == fails


def test_whatever_the_signs_active_and_the_exit_code_follow_from_the_status():
    choices = dict.fromkeys(("has_table", "switched_off", "is_used", "starts", "dies"), (False, True))
    choices |= {
        "cause": (None, *Cause),
        "doubt": (None, Doubt.LIST),
        "runs_today": ("this", "another", "none"),
        "log": ("silent", "confirms", "contradicts"),
        "bench": ("none", "measured", "slower"),
    }
    for values in itertools.product(*choices.values()):
        signs = Signs(**dict(zip(choices, values, strict=True)))
        verdict = decide_status(signs)
        assert verdict.active == (verdict.status in ("tuned", "ready", "uncertain", "slower")), signs
        assert verdict.fails == "never" or verdict.status not in ("off", "fine", "no-table"), signs
        assert not (verdict.active and signs.log == "contradicts"), signs


@pytest.fixture
def logging(xtx):
    return xtx.checkout(CURRENT_ENGINE, log="engine.log", lib_dirs=LIB)


@pytest.mark.parametrize(
    "command", ["detect", "configure", "configure --write-env", "check", "tune-missing --dry-run"]
)
def test_a_refusal_in_the_log_makes_a_card_untuned_in_every_command(logging, command):
    logging.write()
    logging.put(LOG, MISMATCH)
    result = logging.run(command)
    assert column(result, "status") == ["untuned"]
    assert column(result, "active") == [False]
    assert result.code == 0  # else a pre-start hook would block the start that could prove a fix
    assert logging.run(command, "--strict").code == 4
    shown = logging.text(command)
    assert words(shown) == ["untuned"]
    assert "version mismatch" in shown.out


def test_a_start_from_just_before_a_write_does_not_fail_it(logging):
    logging.put(LOG, START + "strata serve: stopped a moment ago\n")
    result = logging.write("--strict")
    assert column(result, "status") == ["tuned"]
    assert column(result, "evidence") == ["predicted"]
    assert result.code == 0


def test_a_table_that_a_unit_sets_is_believed_and_left_alone(logging):
    logging.put(LOG, START + enabled(40))
    before = logging.snapshot()
    result = logging.write("--strict")
    assert column(result, "status") == ["tuned"]
    assert column(result, "evidence") == ["loaded"]
    assert column(result, "rows") == [40]
    assert result.code == 0
    assert logging.snapshot() == before
    assert logging.run("check", "--log", logging / LOG).code == 0
    assert "as in a unit" in logging.text("configure").out


def let_time_pass(host):
    for file in host.root.rglob("*"):
        os.utime(file, (file.stat().st_mtime - 60,) * 2)


def test_an_edit_of_the_config_does_not_cost_it_that_table(logging):
    logging.put(LOG, START + enabled(40))
    let_time_pass(logging)
    logging.checkout(log="engine.log", lib_dirs=LIB, port=8081)
    result = logging.write()
    assert result["written"] == []
    assert column(result, "status") == ["uncertain"]
    logging.put(LOG, START + enabled(40) + START)  # the unit sets none after all
    assert column(logging.write(), "status") == ["tuned"]
    assert LT in logging.json()["env"]


def test_nor_does_a_write_for_another_card(host):
    host.cards("7900xtx", "6900xt").rocm(rocblas=ROCBLAS)
    host.checkout(CURRENT_ENGINE, log="engine.log", lib_dirs=LIB).put(LOG, START + enabled(40))
    let_time_pass(host)
    assert CONFIG in host.write()["written"]
    assert host.write()["written"] == []
    assert LT not in host.json()["env"]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda host: host.put("/opt/rocm/lib/libhipblaslt.so.1", "rebuilt"), "untuned"),
        (lambda host: host.checkout(log="engine.log", lib_dirs=["/srv/rocm/lib"]), "untuned"),
        (lambda host: host.checkout(log="engine.log", lib_dirs=LIB, env={SWITCH: "off"}), "off"),
        (lambda host: host.checkout(log="engine.log", lib_dirs=LIB).table(TUNING), "untuned"),
    ],
    ids=["new library", "other ROCm", "switched off", "the engine's own table"],
)
def test_an_earlier_start_counts_only_while_its_table_may_be_a_units(logging, change, status):
    logging.rocm("/srv/rocm", "1.4.1").put(LOG, START + enabled(1))
    let_time_pass(logging)
    change(logging)
    assert column(logging.run("detect"), "status") == [status]


def test_the_libraries_of_a_units_table_stay(xtx):
    xtx.checkout(CURRENT_ENGINE, log="engine.log").put(LOG, START + enabled(40, version="100500"))
    result = xtx.write()
    assert result["written"] == []
    assert column(result, "status") == ["uncertain"]


@pytest.mark.parametrize(
    "asked", [["--on"], ["--off"], ["--tables", "mine"]], ids=lambda flags: flags[0].strip("-")
)
def test_but_the_user_may_override_it(logging, asked, monkeypatch):
    logging.table("/mine")
    logging.put(LOG, START + enabled(40))
    monkeypatch.chdir(logging.root)
    assert CONFIG in logging.write(*asked)["written"]


def test_a_table_from_elsewhere_that_runs_nothing_is_replaced(logging):
    logging.put(LOG, START + enabled(40) + gemm("hipBLASLt summary launches=0 fallbacks=900"))
    logging.write()
    assert LT in logging.json()["env"]


def test_a_start_from_before_the_config_lost_our_path_does_not_count_as_a_unit(logging):
    logging.write()
    logging.checkout(log="engine.log", lib_dirs=LIB).put(LOG, START + enabled(26))
    logging.write()
    assert LT in logging.json()["env"]


def test_a_start_with_the_old_table_stays_outdated_through_later_writes(logging):
    logging.write()
    logging.put(LOG, START + enabled(26))
    logging.write("--off")
    logging.write("--on")
    logging.put(LOG, START + enabled(26) + "strata serve: the old engine runs on\n")
    assert column(logging.run("detect"), "evidence") == ["predicted"]


def test_a_start_from_before_an_undo_does_not_count_as_a_unit(logging):
    logging.write()
    logging.put(LOG, START + enabled(26))
    logging.run("configure --undo")
    logging.put(LOG, START + enabled(26) + "strata serve: the old engine runs on\n")
    assert column(logging.run("detect"), "status") == ["untuned"]


@pytest.mark.parametrize("stated", [100500, None])
def test_a_package_that_finds_its_own_table_is_tuned(host, stated):
    folder = host.cards("7900xtx").package(archs=["gfx1100"], log="engine.log")
    if not stated:
        host.put(f"{folder}/BUILD.json", '{"lib_dirs": ["."]}')
    host.put(f"{STORE}/install/engine.log", START + enabled(1, version="100500"))
    result = host.write("--strict")
    assert column(result, "status") == ["tuned"]
    assert column(result, "evidence") == ["loaded"]
    assert column(result, "path") == [f"{folder}/tuning/gfx1100-hipblaslt-100500.txt"]
    assert result["libraries"]["hipblaslt"]["source"] == ("manifest" if stated else "log")
    assert result["written"] == []
    assert "log-differs" not in host.run("check").codes


def measure_a_loss(host):
    """Store a result of `bench` in which the planned table is 20% slower."""
    engine = host / CHECKOUT if (host / CHECKOUT).exists() else None
    target = planning.plan_for(Options(root=host.root, state_dir=host / STATE, engine=engine)).targets[0]
    loss = Comparison(Speed(1000, 5 * [1000]), Speed(800, 5 * [800]), 0.8, "slower", 512)
    result = Benchmark(target.conditions, "2026-01-01T10:00:00+00:00", [loss], None, archs=["gfx1100"])
    results = msgspec.to_builtins({key(target.file): result})
    host.put(f"{STATE}/bench.json", json.dumps({"version": 1, "results": results}))


def test_a_measured_loss_beats_the_log_of_a_package_that_finds_its_own_table(host):
    host.cards("7900xtx").package(archs=["gfx1100"], log="engine.log")
    host.put(f"{STORE}/install/engine.log", START + enabled(1, version="100500"))
    measure_a_loss(host)
    result = host.write("--strict")
    assert column(result, "status") == ["slower"]
    assert result.code == 4
    assert "--off" in result.said("bench-slower")


def test_a_loss_takes_our_switch_out_though_the_log_shows_the_table(host):
    host.cards("7900xtx").package(archs=["gfx1100"], log="engine.log")
    host.write()
    host.put(f"{STORE}/install/engine.log", START + enabled(1, version="100500"))
    measure_a_loss(host)
    assert column(host.write(), "status") == ["fine"]


def test_a_loss_leaves_the_users_own_path_in_place(xtx):
    path = xtx.table("/mine")
    measure_a_loss(xtx.checkout(CURRENT_ENGINE, lib_dirs=LIB, env={LT: path}))
    assert column(xtx.write(), "status") == ["slower"]
    assert xtx.json()["env"] == {LT: path}


def test_a_loss_that_was_measured_with_the_config_holds_for_its_env_file(logging):
    measure_a_loss(logging)
    assert column(logging.write("--output", logging / "/etc/strata.env"), "status") == ["fine"]
    assert LT not in (logging / "/etc/strata.env").read_text()


def test_a_version_from_before_the_library_changed_is_not_taken(host):
    folder = host.cards("7900xtx").package(archs=["gfx1100"], log="engine.log")
    host.put(f"{folder}/BUILD.json", '{"lib_dirs": ["."]}')
    os.utime(host.put(f"{STORE}/install/engine.log", START + enabled(1, version="100500")), (1, 1))
    assert column(host.run("detect"), "status") == ["unknown"]


@pytest.mark.parametrize(("exe", "code"), [(None, 0), (ODD_ENGINE, 4)])
def test_strict_passes_only_what_a_build_root_lacks(xtx, exe, code):
    result = xtx.checkout(exe).write("--strict")
    assert column(result, "status") == ["uncertain"]
    assert result.code == code


def test_the_planner_touches_no_file_and_runs_nothing(host, monkeypatch):
    host.cards("7900xtx", "r9700", "6900xt").rocm().rocm("/usr", "1.0.0")
    host.checkout(CURRENT_ENGINE, log="engine.log", lib_dirs=["../gone", "/usr/lib"], env={SWITCH: "on"})
    host.put(LOG, MISMATCH)
    called = set()

    def sealed(function):
        def call(*arguments):
            called.add(function.__name__)
            with monkeypatch.context() as patch:
                for module, names in ((os, "stat lstat listdir scandir readlink access"), (builtins, "open")):
                    for name in names.split():
                        patch.delattr(module, name)
                patch.delattr(subprocess, "Popen")
                result = function(*arguments)
                return list(result) if hasattr(result, "__next__") else result

        return call

    steps = {name: step for name, step in vars(planning).items() if callable(step)}
    steps = {name: step for name, step in steps.items() if ".planner." in step.__module__ and name.islower()}
    for name, step in steps.items():
        monkeypatch.setattr(planning, name, sealed(step))
    for name in ("on_host", "on_target"):
        monkeypatch.setattr(messages, name, sealed(getattr(messages, name)))
    assert host.write().code == 0
    assert called >= {"wanted_lib_dirs", "make_draft", "match_table", "plan_target", "on_target"}
