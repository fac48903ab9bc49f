"""The Python API does what the commands do, and returns what they print."""

import pytest

import strata_setup
from tests.support.hosts import CHECKOUT, CONFIG, LT, NEW_ENGINE, STATE


def options_for(host, **more):
    return strata_setup.Options(root=host.root, engine=host / CHECKOUT, state_dir=host / STATE, **more)


def test_it_gives_what_json_prints(xtx):
    options = options_for(xtx.checkout(NEW_ENGINE))
    assert strata_setup.detect(options) == strata_setup.plan(options).document == xtx.run("configure")
    assert strata_setup.check(options) == xtx.run("check")
    assert strata_setup.list_tables(options) == xtx.run("tables list")
    assert strata_setup.tune(options, dry_run=True, force=True) == xtx.run(
        "tune-missing", "--dry-run", "--force"
    )
    assert strata_setup.report(options, output="a.tar.gz") == xtx.run("report", "--output", "a.tar.gz")
    assert all(hasattr(strata_setup, name) for name in strata_setup.__all__)


def test_a_failure_has_its_exit_code_and_its_fix_as_text(xtx):
    with pytest.raises(strata_setup.SetupError) as failure:
        strata_setup.apply(strata_setup.plan(strata_setup.Options(root=xtx / "opt")))
    assert failure.value.exit_code == 3
    assert "`arch`" in failure.value.fix


def test_write_check_and_undo(xtx):
    plan = strata_setup.plan(options := options_for(xtx.checkout(NEW_ENGINE)))
    assert strata_setup.check(options)["exit_code"] == 5
    assert CONFIG in strata_setup.apply(plan)["written"]
    assert plan.document == xtx.run("configure")
    assert strata_setup.check(options)["exit_code"] == 0
    assert strata_setup.apply(plan)["written"] == []
    undone = strata_setup.undo(options)
    assert undone["written"] == [CONFIG]
    assert undone["tables"][0]["active"] is False
    assert "env" not in xtx.json()


def test_options_take_the_values_that_the_json_prints(xtx):
    printed = xtx.checkout().run("detect")
    version, index = printed["libraries"]["hipblaslt"]["version"], printed["gpus"][0]["index"]
    document = strata_setup.detect(options_for(xtx, hipblaslt_version=version, gpu=index))
    assert document["libraries"]["hipblaslt"]["source"] == "option"
    assert document["tables"][0]["state"] == "matched"


def test_tuning(untuned, monkeypatch):
    for name, value in untuned.knobs().items():
        monkeypatch.setenv(name, value)
    document = strata_setup.tune(options_for(untuned), write_env=True, cases=["f16,512,640,2560,640"])
    assert document["exit_code"] == 0
    assert untuned.json()["env"] == {LT: document["tuning"][0]["table"]}
    with pytest.raises(strata_setup.SetupError, match="--budget"):
        strata_setup.tune(options_for(untuned), budget=-1)


def test_the_table_library(xtx, tmp_path):
    options, file = options_for(xtx.checkout(NEW_ENGINE)), xtx / xtx.table("/mine")
    assert strata_setup.check_tables(options, files=[file])["files"][0]["valid"]
    table_id = strata_setup.add_table(options, file=file)["files"][0]["id"]
    assert strata_setup.remove_table(options, table=table_id)["written"]
    assert strata_setup.use_table(options, table=file)["tables"][0]["id"] == table_id
    strata_setup.apply(strata_setup.plan(options))
    strata_setup.export_table(options, folder=tmp_path / "out")
    assert (tmp_path / "out/PR.md").exists()


def test_bench_says_when_there_is_nothing_to_compare(untuned):
    assert strata_setup.bench(options_for(untuned), dry_run=True)["exit_code"] == 4


def test_a_plan_can_be_applied_again(xtx):
    plan = strata_setup.plan(options_for(xtx.checkout()))
    strata_setup.apply(plan)
    xtx.checkout()
    assert strata_setup.apply(plan)["written"] == [CONFIG]


def test_a_plan_keeps_its_places_when_the_program_changes_folder(xtx, monkeypatch):
    monkeypatch.chdir(xtx.checkout() / CHECKOUT)
    plan = strata_setup.plan(strata_setup.Options(root="../../..", state_dir="../../../state"))
    monkeypatch.chdir("/")
    assert [config["path"] for config in strata_setup.apply(plan)["configs"]] == [CONFIG]


def test_a_plan_that_waited_does_not_erase_a_later_choice(xtx):
    plan = strata_setup.plan(options_for(xtx.checkout(lib_dirs=["/opt/rocm/lib"])))
    xtx.write("--off")
    before = xtx.snapshot()
    with pytest.raises(strata_setup.SetupError, match="changed while"):
        strata_setup.apply(plan)
    assert xtx.snapshot() == before


def test_token_counts_may_be_spelled_as_on_the_command_line(untuned):
    options = strata_setup.Options(root=untuned.root, state_dir=untuned / STATE)
    [task] = strata_setup.tune(options, dry_run=True, tokens="512")["tuning"]
    assert {case["t"] for case in task["cases"]} == {512}


@pytest.mark.parametrize("meanwhile", ["another card", "a table of the user's"])
def test_a_plan_that_waited_is_not_applied_to_what_has_changed(host, meanwhile):
    host.cards("7900xtx", "r9700").rocm().checkout(NEW_ENGINE)
    plan = strata_setup.plan(options_for(host))
    if meanwhile == "another card":
        host.checkout(gpu=1)
    else:
        host.put(plan.document["changes"][0], "mine")
    before = host.snapshot()
    with pytest.raises(strata_setup.SetupError, match="is left as it is"):
        strata_setup.apply(plan)
    assert host.snapshot() == before
