"""Flags, variables, the answers file, and the other ways in."""

import json
import os
import shlex
import subprocess
import sys

import pytest

import strata_setup
from strata_setup.cli import main, options
from strata_setup.cli.options import SETTINGS
from tests.support.hosts import LT


def version(result):
    return result["libraries"]["hipblaslt"]["version"]


def test_flag_beats_variable_beats_file(host):
    file = host.put("a.yaml", "arch: gfx1100\nhipblaslt-version: 1.10.0\nstrict: yes\n")
    env = {"STRATA_SETUP_ANSWERS": str(file)}
    assert version(result := host.run("detect", env=env)) == 101000
    assert result.code == 4
    env |= {
        "STRATA_SETUP_HIPBLASLT_VERSION": "100300",
        "STRATA_SETUP_STRICT": "0",
        "STRATA_SETUP_ROCM_PATH": " ",
    }
    assert version(result := host.run("detect", env=env)) == 100300
    assert result.code == 0
    assert (
        version(result := host.run("detect", "--hipblaslt-version", "1.6.0", "--strict", env=env)) == 100600
    )
    assert result.code == 4
    assert host.cards("r9700").run("detect", "--gpu", "0", env=env)["tables"][0]["arch"] == "gfx1201"


@pytest.mark.parametrize("name", SETTINGS)
def test_every_option_is_a_flag_a_variable_and_a_key(name, cli, tmp_path, monkeypatch):
    kind, seen = SETTINGS[name].kind, []

    def values_in(context):
        seen.append(options.values_in(context)[name])
        return {"json": name == "json"}

    monkeypatch.setattr(main, "values_in", values_in)
    text = "true" if kind == "flag" else "1.10"
    (tmp_path / "a.yaml").write_text(f"{name}: {text}\n")
    cli("detect", *([f"--{name}"] if kind == "flag" else [f"--{name}", text]))
    cli("detect", env={options.variable(name): f" {text} "})
    cli("detect", "--answers", "a.yaml")
    assert seen == [{"flag": True, "words": [text], "paths": [text]}.get(kind, text)] * 3


def test_a_variable_lists_folders_as_path_does(xtx):
    table = xtx.table("/my tables")
    folders = f"{xtx / 'opt'}:{xtx / 'my tables'}:"
    assert xtx.run("detect", env={"STRATA_SETUP_TABLES": folders})["env"] == {LT: table}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("gpu", ["1,0", "[1, 0]", "'1, 0'"])
def test_answers_as_people_save_them(host, encoding, gpu):
    file = host.cards("7900xtx", "r9700").put(
        "a.yaml", f"# größe\r\n\r\ngpu: {gpu}  \r\ntuner:\r\n".encode(encoding)
    )
    assert [table["arch"] for table in host.run("detect", "--answers", file)["tables"]] == [
        "gfx1201",
        "gfx1100",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rocm_path: /x", "did you mean rocm-path?"),
        ("gpu: 0\ngpu: 1", "line 2"),
        ("arch:\n\t- gfx1100", "line 2 is not valid YAML"),
        ("gpu:0", "a space after each colon"),
        ("strict: perhaps", "true or false"),
        ("engine: [a, b]", "one value"),
        ("engine: {a: b}", "takes a value"),
        ("[a]: b", "must be a word"),
        ("version: 2", "version 1"),
        ("hipblaslt-version: 1.10", "'1.10'"),
        ("tables: &a [*a]", "takes a value"),
        ("tables: " + "[" * 5000, "limit"),
        ("arch: [&a [x, x], &b [*a, *a], [*b, *b]]", "takes a value"),
        ("#" * 70000, "limit"),
        (b"gpu: \xe9", "UTF-8"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_bad_answers(host, text, cause):
    result = host.run("detect", "--answers", host.put("a.yaml", text))
    assert result.code == 2
    assert cause in result.said("bad-input")


@pytest.mark.parametrize(
    "arguments",
    [
        "detect --nope",
        "nope",
        "--root / detect",
        "detect --gpu x",
        "detect --gpu 0 --arch gfx1100",
        "detect --arch 1100",
        "detect --rocblas-version 5.6.0",
        "detect --table-mode both",
        "detect --root absent",
        "detect --root=",
        "detect --engine absent",
        "detect --config absent",
        "detect --tables absent",
        "configure --tune",
        "tables add",
    ],
)
def test_bad_usage_is_exit_2_and_still_one_json_document(cli, arguments):
    result = cli(*arguments.split(), "--json")
    assert result.code == 2
    assert result.codes == {"bad-input"}


def test_json_can_come_from_a_variable_or_the_file(xtx):
    assert json.loads(xtx.text("detect", env={"STRATA_SETUP_JSON": "1"}).out)["schema"] == 1
    assert json.loads(xtx.text("detect", "--answers", xtx.put("a.yaml", "json: true\ngpu: 9")).out)[
        "findings"
    ]


def test_the_module_runs_nothing_from_the_current_folder(tmp_path):
    for name in ("typer", "json", "argparse"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('ran')")
    printed = subprocess.check_output([sys.executable, "-m", "strata_setup", "--version"], text=True)
    assert printed == f"strata-setup {strata_setup.__version__}\n"


def test_shell_completion():
    env = {
        **os.environ,
        "_STRATA_SETUP_COMPLETE": "complete_bash",
        "COMP_WORDS": "x configure --wri",
        "COMP_CWORD": "2",
    }
    assert subprocess.check_output([sys.executable, "-m", "strata_setup"], env=env).split() == [
        b"--write-env"
    ]


@pytest.mark.parametrize("command", [["configure", "--json"], ["check"]])
def test_a_pre_start_hook_does_without_numpy(xtx, command):
    xtx.checkout().write()
    argv = [sys.executable, "-X", "importtime", "-m", "strata_setup", *command, *xtx.flags]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(argv, capture_output=True, text=True).stderr.splitlines()
    }
    assert "strata_setup.planner.plan" in imported
    assert "numpy" not in imported


def test_a_user_without_a_home_can_read(cli, monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("pwd.getpwuid", lambda uid: {}[uid])
    assert cli("detect", "--json", "--arch", "gfx1100", "--hipblaslt-version", "1.2.2").states == ["matched"]


@pytest.mark.parametrize(
    ("command", "code", "output"),
    [
        ("check >&-", 5, ""),
        ("check --json 2>&-", 5, '"schema"'),
        ("check --json --gpu 9 2>&-", 2, '"bad-input"'),
        ("check --json --log - <&-", 2, "standard input, which is closed"),
        ("configure --format sh >&-", 0, ""),
        ("detect <&- >&- 2>&-", 0, ""),
    ],
)
def test_closed_streams_keep_the_exit_code_and_the_output(xtx, command, code, output):
    line = f"{shlex.quote(sys.executable)} -m strata_setup {command} {shlex.join(xtx.checkout().flags)}"
    result = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert result.returncode == code
    assert output in result.stdout
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(("text", "flag"), [("json: true\nnope: 1", "--yes"), ("json: on", "--nope")])
def test_an_answers_file_that_asks_for_json_gets_it_on_failure_too(xtx, text, flag):
    file = xtx.put("a.yaml", text)
    assert json.loads(xtx.text("detect", "--answers", file, flag).out)["exit_code"] == 2
    assert xtx.text("detect", "--answers", file, flag, "--no-json").out == ""


def test_help_opens_with_an_example_and_the_commands(cli):
    shown = cli("--help", env={"COLUMNS": "80"}).out
    assert shown.index("For example") < shown.index("tune-missing") < shown.index("Options:")
    assert len(shown.splitlines()) <= 45
    assert "export" in cli("tables", "--help").out
