"""Each format, read back by its real consumer."""

import json
import os
import re
import shutil
import subprocess

import dotenv
import pytest
import yaml

from tests.support.hosts import LT

ODD = [
    "/plain",
    "/two words",
    '/it\'s "so"',
    "/$HOME/$(id)/`id`",
    "/100%h",
    "/größe/表/\u2019",
    "/back\\slash #1",
]
LIB = "LD_LIBRARY_PATH"


@pytest.fixture(params=ODD)
def printed(request, host):
    """Prints a format for a ROCm and a table in an oddly named folder; also what a reader should get."""
    folder = request.param
    table = host.cards("7900xtx").rocm(folder).table(folder)
    flags = ("--rocm-path", host / folder, "--tables", host / folder)
    return (lambda form: host.text("configure", "--format", form, *flags).out), {
        LT: table,
        LIB: f"{folder}/lib",
    }


def needs(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@pytest.mark.parametrize(("before", "after"), [({}, ""), ({LIB: ""}, ""), ({LIB: "/old"}, ":/old")])
def test_sh(printed, before, after):
    show, expected = printed
    script = f'set -u\n{show("sh")}printf "%s\\n" "${LT}" "${LIB}"'
    values = subprocess.check_output(["/bin/sh", "-c", script], env=before).decode().splitlines()
    assert values == [expected[LT], expected[LIB] + after]


def test_dotenv_json_and_yaml(printed, tmp_path):
    show, expected = printed
    (tmp_path / ".env").write_bytes(show("dotenv").encode())
    assert (
        dotenv.dotenv_values(tmp_path / ".env")
        == json.loads(show("json"))
        == yaml.safe_load(show("yaml"))
        == expected
    )
    assert show("yaml") == show("yaml")


def test_systemd(printed, tmp_path):
    show, expected = printed
    (unit := tmp_path / "strata.service").write_bytes((show("systemd") + "ExecStart=/bin/true\n").encode())
    command = [needs("systemd-analyze"), "verify", unit]
    dump = subprocess.run(command, env={"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, check=True)
    assert dict(re.findall(r"\tEnvironment: (\w+)=(.*)", (dump.stdout + dump.stderr).decode())) == expected


def test_powershell(printed, tmp_path):
    show, expected = printed
    text = show("powershell") + f"ConvertTo-Json -EscapeHandling EscapeNonAscii @($env:{LT}, $env:{LIB})"
    (script := tmp_path / "env.ps1").write_text(text, "ascii")
    env = {**os.environ, "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    assert json.loads(subprocess.check_output([needs("pwsh"), "-NoProfile", script], env=env)) == list(
        expected.values()
    )


def test_no_library_folder_means_no_loader_variable(host):
    assert LIB not in host.cards("7900xtx").rocm("/usr").text("configure", "--format", "sh").out


@pytest.mark.parametrize(("folder", "form"), [("/${HOME}", "dotenv"), ("/a\nb", "systemd"), ("/a:b", "sh")])
def test_what_a_format_cannot_hold_is_refused(host, folder, form):
    result = (
        host.cards("7900xtx").rocm(folder).text("configure", "--format", form, "--rocm-path", host / folder)
    )
    assert result.code == 2
    assert result.out == ""


def test_stdout_holds_only_the_variables(host):
    result = host.cards("7900xtx").rocm(hipblaslt="1.3.1").text("configure", "--format", "dotenv")
    assert result.code == 0
    assert result.out == f"{LIB}=/opt/rocm/lib\n"
    assert "No table fits" in result.err
    assert host.run("configure", "--format", "sh").code == 2
