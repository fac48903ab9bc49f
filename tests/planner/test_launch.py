"""What really starts: launch copies, presets, replicas, helper cards, packages and the official image."""

import json
import os
import time

import pytest

from strata_setup.actions.bench import bench
from strata_setup.benchmark.errors import BenchRefused
from strata_setup.benchmark.request import BenchRequest
from strata_setup.listener import Listener
from strata_setup.options import Options
from tests.journeys.test_report import replay
from tests.planner.support import CURRENT_ENGINE, ROCBLAS, START, by_config, column, enabled, gemm
from tests.support.hosts import CHECKOUT, CONFIG, FP16, LT, NEW_ENGINE, SECRET, STATE, STORE

LAUNCH = "/home/me/.local/state/strata/launch"
SETTINGS = "/home/me/.config/strata"
PRESET_ID = "0123456789abcdef" * 2
REFUSED = gemm("hipBLASLt version mismatch: file=100100 runtime=100202; using hipBLASEx")
ARGS = ["--native", "/models/a.gguf", "--max-context", "32768", "--api-key", SECRET]


@pytest.fixture
def tuned(xtx):
    xtx.checkout(NEW_ENGINE, args=ARGS, log="strata-model.log").write()
    age(xtx, CONFIG, 1)
    return xtx


def age(host, path, seconds):
    os.utime(host / path, (time.time() - seconds,) * 2)


def launch(host, log=None, name="fast", config=CONFIG, folder=LAUNCH, env=(), **keys):
    """Leave what `strata launch` does: its copy of the config, and its log."""
    copy = host.json(config) | {"log": f"{folder}/{name}.engine.log"} | keys
    host.put(f"{folder}/{name}.json", json.dumps(copy | {"env": copy.get("env", {}) | dict(env)}))
    if log is not None:
        host.put(f"{folder}/{name}.engine.log", START + log)


def preset(host, env=(), args=(), folder=f"{SETTINGS}/presets", **choices):
    document = {"name": "Full speed", "choices": {"model_file": "/models/a.gguf", "context": 32768} | choices}
    document["settings"] = {"env": dict(env), "args": dict(args)}
    host.put(f"{folder}/{PRESET_ID}.json", json.dumps(document))
    host.put(f"{folder}/active.json", json.dumps({"slot": {"active": PRESET_ID, "history": []}}))


def stale(host):
    return {LT: host.table("/old", version="100100")}


def statuses(host, *flags, **keywords):
    return column(host.run("check", *flags, **keywords), "status")


def cases(host):
    return len(host.run("tune-missing", "--dry-run", "--force")["tuning"][0]["cases"])


def test_a_launch_with_a_stale_table_is_untuned_and_named(tuned):
    launch(tuned, REFUSED, env=stale(tuned))
    result = tuned.run("check")
    assert (column(result, "status"), result.code) == (["untuned"], 4)
    assert "preset fast" in result.said("table-overridden")
    assert "log-refused" in result.codes


def test_only_the_installed_config_is_written_and_the_launch_still_beats_it(xtx):
    age(xtx.checkout(NEW_ENGINE), CONFIG, 60)
    launch(xtx, env=stale(xtx))
    age(xtx, f"{LAUNCH}/fast.json", 30)
    copy = xtx.json(f"{LAUNCH}/fast.json")
    assert column(xtx.write(), "status") == ["untuned"]
    assert xtx.json()["env"][LT].endswith("gfx1100-hipblaslt-100202.txt")
    assert xtx.json(f"{LAUNCH}/fast.json") == copy
    assert statuses(xtx) == ["untuned"]


def test_a_copy_that_only_repeats_the_configs_old_value_beats_nothing(xtx):
    age(xtx.checkout(NEW_ENGINE, env=stale(xtx)), CONFIG, 60)
    launch(xtx)
    age(xtx, f"{LAUNCH}/fast.json", 30)
    assert column(xtx.write(), "status") == ["tuned"]


def test_a_launch_preset_holds_for_the_next_launch(tuned):
    launch(tuned)
    age(tuned, f"{LAUNCH}/fast.json", 30)
    tuned.put(f"{SETTINGS}/launch-presets/fast.json", json.dumps({"extra": stale(tuned), "api_key": SECRET}))
    assert "launch-presets/fast.json" in tuned.run("check").said("table-overridden")


def test_the_newest_launch_of_this_config_counts(tuned):
    launch(tuned, REFUSED, name="old", env=stale(tuned))
    for file in ("old.json", "old.engine.log"):
        age(tuned, f"{LAUNCH}/{file}", 0.5)
    launch(tuned, enabled(26), name="new")
    launch(tuned, REFUSED, name="other", args=["--native", "/models/b.gguf"])
    assert column(tuned.run("check"), "evidence") == ["loaded"]


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ({"model_name": "a"}, "untuned"),
        ({"args": []}, "untuned"),
        ({"arch": "qwen4exp"}, "untuned"),
        ({"split_fallback": None}, "untuned"),
        ({"exe": 3}, "uncertain"),
        ({"arch": ["x"]}, "uncertain"),
        ({"cwd": "\ud800"}, "uncertain"),
        ({"arch": "qwen35moe"}, "tuned"),
        ({"exe": "/other/strata"}, "tuned"),
    ],
    ids=ascii,
)
def test_only_a_stated_difference_makes_a_copy_another_configs(tuned, keys, status):
    launch(tuned, REFUSED, env=stale(tuned), **keys)
    assert statuses(tuned) == [status]


def test_a_later_start_without_launch_counts_instead(tuned):
    launch(tuned, REFUSED, env=stale(tuned))
    for file in ("fast.json", "fast.engine.log"):
        age(tuned, f"{LAUNCH}/{file}", 0.5)
    tuned.put(f"{CHECKOUT}/strata-model.log", START + enabled(26))
    assert statuses(tuned) == ["tuned"]


def test_a_launch_that_keeps_the_users_log_still_counts(tuned):
    tuned.put(CONFIG, json.dumps(tuned.json() | {"log": "mine.log"}))
    launch(tuned, env=stale(tuned))
    tuned.put(f"{LAUNCH}/fast.json", json.dumps(tuned.json(f"{LAUNCH}/fast.json") | {"log": "mine.log"}))
    age(tuned, CONFIG, 60)
    age(tuned, f"{LAUNCH}/fast.json", 30)
    tuned.put(f"{CHECKOUT}/mine.log", START + REFUSED)
    assert "table-overridden" in tuned.run("check").codes


def test_a_broken_copy_from_before_the_last_start_is_no_doubt(tuned):
    tuned.put(f"{LAUNCH}/old.json", "{")
    age(tuned, f"{LAUNCH}/old.json", 30)
    tuned.put(f"{CHECKOUT}/strata-model.log", START + enabled(26))
    assert statuses(tuned) == ["tuned"]


def test_a_launch_chooses_the_cards_and_no_other_loses_its_table(host):
    host.cards("7900xtx", "r9700").rocm().checkout(NEW_ENGINE, gpu=0).write()
    launch(host, gpu=1)
    assert column(host.write(), "arch") == ["gfx1201"]
    (host / f"{LAUNCH}/fast.json").unlink()
    assert statuses(host) == ["tuned"]


def test_the_split_engine_reads_no_table(tuned):
    ordinary = {key: tuned.json()[key] for key in ("exe", "args")}
    launch(tuned, exe="/opt/strata-split", args=[], split_fallback=ordinary)
    assert statuses(tuned) == ["no-table"]


@pytest.mark.parametrize("env", [{LT: "/gone.txt"}, {LT: None}, {FP16: "1"}])
def test_an_active_preset_beats_the_config(tuned, env):
    preset(tuned, env)
    before = tuned.json()
    result = tuned.write()
    assert column(result, "status") == ["untuned"]
    assert "Full speed" in result.said("table-overridden")
    assert tuned.json() == before


@pytest.mark.parametrize("choices", [{"model_file": "/models/b.gguf"}, {"context": 8192}, {"goal": "room"}])
def test_a_preset_for_other_choices_is_passed_over(tuned, choices):
    preset(tuned, stale(tuned), **choices)
    assert statuses(tuned) == ["tuned"]


def test_a_broken_choice_does_not_rule_a_preset_out(tuned):
    preset(tuned, stale(tuned), context=[1])
    assert statuses(tuned) == ["untuned"]


def test_half_a_character_in_a_preset_is_named(tuned):
    preset(tuned, {LT: "\ud800"})
    assert PRESET_ID in tuned.run("check").said("launch-unreadable")


def test_presets_can_be_moved_or_switched_off(tuned):
    preset(tuned, stale(tuned), folder="/elsewhere")
    moved = {"STRATA_PRESET_DIR": "/elsewhere"}
    assert statuses(tuned, env=moved) == ["untuned"]
    assert statuses(tuned, env=moved | {"STRATA_NO_PRESET": "1"}) == ["tuned"]


def test_the_log_shows_that_a_preset_was_not_applied(tuned):
    preset(tuned, stale(tuned))
    tuned.put(f"{CHECKOUT}/strata-model.log", START + enabled(26))
    assert statuses(tuned) == ["tuned"]


def test_a_log_from_before_the_preset_shows_nothing_of_it(tuned):
    tuned.put(f"{CHECKOUT}/strata-model.log", START + enabled(26))
    for path in (
        CONFIG,
        tuned.json()["env"][LT],
        f"{CHECKOUT}/engine/strata",
        f"{CHECKOUT}/strata-model.log",
    ):
        age(tuned, path, 60)
    for library in (tuned / "/opt/rocm/lib").iterdir():
        age(tuned, library.relative_to(tuned.root), 60)
    assert column(tuned.run("check"), "evidence") == ["loaded"]
    preset(tuned, {LT: "/gone.txt"})
    assert statuses(tuned) == ["untuned"]


def test_a_presets_working_table_is_not_copied_into_the_config(tuned):
    preset(tuned, {LT: tuned.table("/mine")})
    result = tuned.write()
    assert column(result, "path") == ["/mine/gfx1100-hipblaslt-100202.txt"]
    assert not result["written"]


@pytest.mark.parametrize("content", ["{", "[]", "", '{"settings": {"env": 3}, "exe": 3, "slot": 7}', "\xff"])
@pytest.mark.parametrize(
    "file", [f"{SETTINGS}/presets/active.json", f"{SETTINGS}/presets/{PRESET_ID}.json", f"{LAUNCH}/fast.json"]
)
def test_a_broken_file_is_named_and_leaves_the_status_uncertain(tuned, file, content):
    preset(tuned)
    launch(tuned, enabled(26))
    tuned.put(file, content.encode("latin-1"))
    result = tuned.run("check", "--strict")
    assert (column(result, "status"), result.code) == (["uncertain"], 4)
    assert file in result.said("launch-unreadable")


def test_files_as_windows_saves_them_are_read(tuned):
    preset(tuned, stale(tuned))
    for file in (tuned / f"{SETTINGS}/presets").iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes() + b"\r\n\r\n")
    assert "table-overridden" in tuned.run("check").codes


def test_prefill_counts_wherever_it_is_set(xtx):
    assert cases(xtx.checkout(NEW_ENGINE, args=ARGS)) == 56
    preset(xtx, args={"--prefill": "auto:32768"})
    assert cases(xtx) == 88
    assert cases(xtx.checkout(args=ARGS, user_args=["--prefill", "auto"])) == 56
    preset(xtx)
    assert cases(xtx.checkout(args=["--prefill", "auto"], user_args=["--prefill", "auto:32768"])) == 88
    assert cases(xtx.checkout(replicas=[{"gpus": 0}, {"gpus": 1, "args": ["--prefill", "32768"]}])) == 88


def test_a_larger_prefill_since_the_last_launch_counts(tuned):
    launch(tuned)
    age(tuned, f"{LAUNCH}/fast.json", 30)
    assert cases(tuned.checkout(args=ARGS, user_args=["--prefill", "32768"])) == 88


@pytest.mark.parametrize(
    ("second", "status"), [(enabled(26), "tuned"), (REFUSED, "untuned"), ("", "untuned")], ids=range(3)
)
def test_every_replicas_log_is_read(host, second, status):
    host.cards("7900xtx", "7900xtx").rocm().checkout(NEW_ENGINE, gpu=[0, 1], replicas=2, log="a.log").write()
    host.put(f"{CHECKOUT}/a.r0.log", START + enabled(26))
    host.put(f"{CHECKOUT}/a.r1.log", START + second)
    assert statuses(host) == [status]


@pytest.mark.parametrize("logs", [(), (enabled(26), REFUSED)], ids=["predicted", "logged"])
def test_one_of_two_like_replicas_is_enough_to_be_untuned(host, logs):
    replicas = [{"gpus": [0]}, {"gpus": [1], "env": stale(host)}]
    host.cards("7900xtx", "7900xtx").rocm().checkout(NEW_ENGINE, replicas=replicas, log="a.log").write()
    for at, log in enumerate(logs):
        host.put(f"{CHECKOUT}/a.r{at}.log", START + log)
    result = host.run("check")
    assert column(result, "status") == ["untuned"]
    assert "Replica 1" in result.said("table-overridden")


@pytest.mark.parametrize(("rows", "status"), [(1, "tuned"), (2, "untuned")])
def test_like_replicas_may_each_have_their_own_table(host, rows, status):
    replicas = [{"gpus": [0]}, {"gpus": [1], "env": {LT: host.table("/mine")}}]
    host.cards("7900xtx", "7900xtx").rocm().checkout(NEW_ENGINE, replicas=replicas, log="a.log").write()
    host.put(f"{CHECKOUT}/a.r0.log", START + enabled(26))
    host.put(f"{CHECKOUT}/a.r1.log", START + enabled(rows))
    result = host.run("check")
    assert column(result, "status") == [status]
    assert ("log-differs" in result.codes) == (status == "untuned")


def test_each_replica_answers_for_its_own_card(host):
    replicas = [{"gpus": [0]}, {"gpus": [1], "env": {LT: "/gone.txt"}}]
    host.cards("7900xtx", "r9700").rocm().checkout(NEW_ENGINE, replicas=replicas, log="a.log").write()
    host.put(f"{CHECKOUT}/a.r0.log", START + enabled(26))
    result = host.run("check")
    assert column(result, "status") == ["tuned", "untuned"]
    assert "Replica 1" in result.said("table-overridden")


@pytest.mark.parametrize("replicas", ["two", 10**9, [{"env": 1}, 1], [{"gpus": "x"}, 1]])
def test_bad_replicas_are_bad_input(xtx, replicas):
    assert xtx.checkout(replicas=replicas).run("check").code == 2


@pytest.mark.parametrize(
    "keys",
    [
        {"args": ["--expert-cache-device1", "4000"]},
        {"user_args": ["--expert-cache-device1=auto"], "gpu": [0, 1]},
        {"gpu_roles": {"0": "main", "1": "helper"}, "gpu": [1, 0]},
    ],
)
def test_a_helper_card_needs_no_table(host, keys):
    host.cards("6900xt", "6600").rocm(rocblas=ROCBLAS).checkout(CURRENT_ENGINE, log="a.log", **keys).write()
    refusal = gemm(
        "tuning architecture mismatch: file=gfx1030 runtime=gfx1032; rocBLAS's default kernels run"
    )
    host.put(f"{CHECKOUT}/a.log", START + enabled(112, "gfx1030", ROCBLAS) + refusal)
    result = host.run("check", "--strict")
    assert (column(result, "arch"), result.code) == (["gfx1030"], 0)
    assert "log-refused" not in result.codes


@pytest.mark.parametrize(("slots", "archs"), [("auto", ["gfx1201"]), ("0", ["gfx1201", "gfx1100"])])
def test_a_helper_is_counted_among_the_configs_cards(host, slots, archs):
    host.cards("7900xtx", "r9700").rocm().checkout(gpu=[1, 0], args=["--expert-cache-device1", slots])
    assert column(host.run("detect"), "arch") == archs


def test_a_preset_may_make_a_card_a_helper(host):
    host.cards("6900xt", "6600").rocm(rocblas=ROCBLAS).checkout(CURRENT_ENGINE, args=ARGS)
    preset(host, args={"--expert-cache-device1": 4000})
    assert column(host.write(), "arch") == ["gfx1030"]


def test_a_helper_does_not_keep_the_main_card_from_the_fp16_route(host):
    host.cards("6900xt", "7900xtx").rocm(rocblas=ROCBLAS)
    host.checkout(NEW_ENGINE, args=["--expert-cache-device1", "4000"]).write()
    assert host.json()["env"][FP16] == "1"


@pytest.mark.parametrize("is_installed", [True, False])
def test_inkling_reads_no_table_and_gets_no_rocm(xtx, is_installed):
    xtx.package(archs=["gfx1100"])
    config = f"{STORE}/install/strata-inkling.json"
    before = xtx.config(config, exe="component:strata-inkling", arch="inkling2_loop").json(config)
    if is_installed:
        folder = f"{STORE}/components/shapes/inkling2/engine/0.1.66-linux-x64-hip"
        xtx.put(f"{folder}/engine-component.json", '{"backend": "hip", "entrypoint": "strata-inkling"}')
    result = xtx.write("--strict")
    assert (by_config(result), result.code) == (["tuned", "no-table"], 0)
    assert ("package-missing" in result.codes) != is_installed
    assert xtx.json(config) == before


def test_hy4s_package_is_found_in_its_own_folder(xtx):
    xtx.config(f"{STORE}/install/strata-hy4.json", exe="component:strata-hy4")
    folder = f"{STORE}/components/shapes/hy4/engine/0.1.66-linux-x64-hip"
    xtx.put(f"{folder}/engine-component.json", '{"backend": "hip", "entrypoint": "strata-hy4"}')
    result = xtx.run("check")
    assert column(result, "status") == ["no-table"]
    assert "package-missing" not in result.codes


def test_a_missing_package_does_not_fall_through_to_the_hosts_rocm(xtx):
    result = xtx.config(f"{STORE}/install/strata-app.json", exe="component:strata-engine").write()
    assert (column(result, "status"), result["written"]) == (["unknown"], [])
    assert "component:strata-engine" in result.said("package-missing")
    assert "no-rocm" not in result.codes


def two_packages(host, newer="", **keys):
    for arch in ("gfx1100", "gfx1201"):
        folder = host / host.package("0.1.60" if arch == newer else "0.1.59", archs=[arch], **keys)
        (folder / "BUILD.json").write_text(json.dumps({"archs": [arch], "hipblaslt_version": 100500}))
        folder.rename(f"{folder}-{arch}")


@pytest.mark.parametrize(
    ("cards", "keys", "env", "picked"),
    [
        (("r9700", "7900xtx"), {}, {}, "gfx1201"),
        (("7900xtx", "r9700"), {}, {}, "gfx1201"),
        (("r9700", "7900xtx"), {"gpu": [1, 0]}, {}, "gfx1100"),
        (("r9700", "7900xtx"), {}, {"HIP_VISIBLE_DEVICES": "1,0"}, "gfx1100"),
        (("r9700", "7900xtx"), {"newer": "gfx1100"}, {}, "gfx1100"),
    ],
)
def test_of_two_packages_the_newer_wins_and_then_the_main_cards(host, cards, keys, env, picked):
    two_packages(host.cards(*cards), **keys)
    tables = host.run("detect", env=env)["tables"]
    assert [table["arch"] for table in tables if table["state"] == "matched"] == [picked]


IMAGE = {"STRATA_COMPONENTS_DIR": "/opt/strata/components", "STRATA_INSTALL_DIR": "/data/install"}
IMAGE_CONFIG = "/data/install/strata-app.json"


def official_image(host):
    host.cards("7900xtx").package(archs=["gfx1100"])
    host.put("/opt/strata/terminal/setup.py")
    (host / "/data").mkdir()
    (host / f"{STORE}/components").rename(host / "/opt/strata/components")
    (host / f"{STORE}/install").rename(host / "/data/install")
    return host


@pytest.mark.parametrize("env", [IMAGE, {}])
@pytest.mark.parametrize("folder", ["/opt/strata", "/opt/strata/terminal", "/opt/strata/components"])
def test_the_official_image_is_found_by_its_folder(host, folder, env):
    flags = ("--engine", official_image(host) / folder)
    assert host.write(*flags, env=env)["tables"] == host.run("detect", env=IMAGE)["tables"]
    assert statuses(host, *flags, env=env) == ["tuned"]
    launch(host, config=IMAGE_CONFIG, folder="/data/state/strata/launch", env=stale(host))
    assert statuses(host, *flags, env=env) == ["untuned"]


@pytest.mark.parametrize(("flag", "place"), [("--engine", "/data"), ("--config", IMAGE_CONFIG)])
def test_the_images_volume_leads_to_its_packages(host, flag, place):
    assert column(official_image(host).write(flag, host / place), "status") == ["tuned"]


@pytest.mark.parametrize("kind", ["launch", "preset", "launch preset", "replicas", "broken", "split"])
def test_a_report_replays_it_without_a_secret(host, cli, kind):
    secrets = {"HF_TOKEN": SECRET}
    env = stale(host) | secrets
    replicas = [{"gpus": [0], "args": ARGS}, {"gpus": [1], "env": env}] if kind == "replicas" else None
    host.cards("7900xtx", "7900xtx").rocm()
    host.checkout(NEW_ENGINE, args=ARGS, user_args=ARGS, replicas=replicas, log="strata-a.log").write()
    host.put(f"{CHECKOUT}/strata-a.r1.log", START + REFUSED + SECRET)
    split = {"split_fallback": host.json()} if kind == "split" else {}
    if kind != "replicas":
        launch(host, REFUSED + SECRET, env=env if kind == "launch" else secrets, **split)
    preset(host, env if kind == "preset" else secrets, {"--api-key": SECRET, "--prefill": 16384})
    extra = env if kind == "launch preset" else secrets
    host.put(f"{SETTINGS}/launch-presets/fast.json", json.dumps({"extra": extra, "api_key": SECRET}))
    if kind == "broken":
        host.put(f"{SETTINGS}/presets/{PRESET_ID}.json", json.dumps([SECRET]))
    original, replayed = replay(host, cli)
    assert column(original, "status") != ["tuned"]
    assert replayed == original


def arms_of_bench(host):
    host.script(f"{CHECKOUT}/.venv/bin/python", "")
    host.put(f"{CHECKOUT}/serve/server.py")
    options = Options(root=host.root, state_dir=host / STATE, engine=host / CHECKOUT)
    return bench(options, BenchRequest(dry_run=True), Listener()).items


@pytest.mark.parametrize("kind", ["launch", "replicas"])
def test_bench_measures_the_table_that_beats_the_configs(tuned, kind):
    env = {LT: tuned.table("/mine")}
    if kind == "launch":
        launch(tuned, env=env)
    else:
        tuned.put(CONFIG, json.dumps(tuned.json() | {"replicas": 2 * [{"env": env}]}))
    assert [arm.config["env"][LT] for arm in arms_of_bench(tuned)] == ["", env[LT]]


def test_bench_names_a_preset_that_no_arm_can_escape_before_any_start(tuned):
    preset(tuned, {LT: tuned.table("/mine")})
    with pytest.raises(BenchRefused, match="Full speed") as refusal:
        arms_of_bench(tuned)
    assert "STRATA_NO_PRESET=1" in refusal.value.fix


def test_bench_starts_the_engine_as_the_last_launch_did(tuned):
    launch(tuned, env={"STRATA_PF_GEMM": "1"}, gpu=0, args=[*ARGS, "--prefill", "16384"])
    plain, table = arms_of_bench(tuned)
    assert (table.config["gpu"], table.config["args"][-1]) == (0, "16384")
    assert [arm.config["env"]["STRATA_PF_GEMM"] for arm in (plain, table)] == ["1", "1"]
    assert SECRET not in json.dumps(table.config)
