"""The recipes of docs/packaging.md, followed to the letter on a made-up host."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from strata_setup.catalog.table import parse
from tests.conftest import TestHost
from tests.planner.test_launch import IMAGE, IMAGE_CONFIG, official_image
from tests.support import builds
from tests.support.hosts import LT, NEW_ENGINE, SWITCH
from tests.support.shared import REPOSITORY

PAGE = (REPOSITORY / "docs/packaging.md").read_text()
ENGINE = "/srv/strata"


def blocks(section, language):
    text = PAGE.split(f"## {section}\n")[1].split("\n## ")[0]
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


class Machine:
    """Runs a recipe with its absolute paths moved into the host, and with our command on PATH."""

    def __init__(self, host):
        self.host = host
        host.script("usr/local/bin/strata-setup", f'exec "{sys.executable}" -m strata_setup "$@"')
        host.script("usr/local/bin/systemctl", f'echo "$@" >>"{host / "systemctl.log"}"')
        host.script(f"{ENGINE}/start.sh", f'echo "table: ${LT}"')
        path = f"{host / 'usr/local/bin'}:{os.environ['PATH']}"
        self.env = {
            **os.environ,
            "PATH": path,
            "STRATA_SETUP_ROOT": str(host.root),
            "DESTDIR": str(host.root),
        }

    def moved(self, text):
        return re.sub(r"(?<=[ =-])/(?=srv|data|var|etc|usr)", f"{self.host.root}/", text)

    def run(self, *argv, code=0):
        result = subprocess.run(argv, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout

    def shell(self, script, *arguments):
        return self.run("sh", "-ec", self.moved(script), "sh", *arguments)


@pytest.fixture
def machine(xtx):
    return Machine(xtx)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def test_the_dockerfile_checks_the_image(machine):
    machine.shell(re.search(r"RUN (strata-setup .*)", blocks("Docker", "dockerfile")[0])[1])


@pytest.mark.parametrize("has_config", [True, False])
def test_the_entrypoint_gets_the_table_to_the_engine(xtx, machine, has_config):
    if has_config:
        xtx.checkout(NEW_ENGINE, home=ENGINE)
    lists = re.findall(r"(?m)^(?:ENTRYPOINT|CMD) (.*)", blocks("Docker", "dockerfile")[0])
    started = machine.shell(shlex.join(word for words in lists for word in json.loads(words))).strip()
    table = (
        xtx.json(f"{ENGINE}/strata-model.json")["env"][LT] if has_config else started.removeprefix("table: ")
    )
    assert table.startswith("/data/strata-setup/")
    assert (xtx / table).is_file()


@pytest.fixture
def container(host):
    """The official image with our recipe on top, as far as a made-up host can be one."""
    machine, (dockerfile,) = Machine(official_image(host)), blocks("The official image", "dockerfile")
    machine.env |= IMAGE | dict(re.findall(r"(?m)^ENV (\w+)=(.*)", machine.moved(dockerfile)))
    host.script("opt/strata/entrypoint.sh", f'echo "$1 with ${SWITCH}"')
    return machine


@pytest.mark.parametrize("is_first_start", [True, False])
def test_the_official_images_entrypoint_gets_the_table_to_the_engine(host, container, is_first_start):
    if is_first_start:
        (host / IMAGE_CONFIG).unlink()
    lines = re.findall(r"(?m)^(?:ENTRYPOINT|CMD) (.*)", *blocks("The official image", "dockerfile"))
    _tini, _dashes, *words = (word for line in lines for word in json.loads(line))
    started = container.run(*(host / word if word.startswith("/") else word for word in words))
    assert started.splitlines()[-1] == ("run with on" if is_first_start else "run with ")
    assert is_first_start or host.json(IMAGE_CONFIG)["env"] == {SWITCH: "on"}


def test_a_volume_is_set_up_from_inside_and_nothing_else_changes(host, container):
    host.script(
        "usr/local/bin/docker", 'until [ "$1" = --entrypoint ]; do shift; done; p=$2; shift 3; $p "$@"'
    )
    before = host.snapshot()
    assert "  tuned " in container.shell(*blocks("The official image", "sh"))
    changed = [path for path, data in host.snapshot().items() if before.get(path) != data]
    assert all(path.startswith(str(host / "data")) for path in changed)


def pre_start(unit):
    return re.search(r"ExecStartPre=-(.*)", unit)[1]


def test_the_unit_repairs_the_config_before_each_start(xtx, machine):
    line = re.search(r"ExecStart=(.*)", machine.moved(blocks("systemd", "ini")[0]))[1]
    for _ in range(2):
        xtx.checkout(NEW_ENGINE, home=ENGINE)
        assert machine.run(*shlex.split(line)).startswith("table:")
        assert LT in xtx.json(f"{ENGINE}/strata-model.json")["env"]


@needs("systemd-analyze")
def test_systemd_takes_the_unit_and_the_drop_in(xtx, machine):
    unit, check = blocks("systemd", "ini")
    (xtx.checkout(NEW_ENGINE, home=ENGINE) / f"{ENGINE}/strata-model.json").chmod(0o444)
    machine.shell(*blocks("systemd", "sh"))
    assert (xtx / "systemctl.log").read_text().splitlines() == ["daemon-reload", "restart strata"]
    machine.shell(" " + pre_start(check))
    file = xtx.put("etc/systemd/system/strata.service", machine.moved(unit))
    verified = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True)
    assert verified.returncode == 0, verified.stderr
    assert "strata.service" not in verified.stderr, verified.stderr


def test_a_distro_package_holds_only_the_table_and_the_variables(host, machine):
    before, packages = host.rocm("/usr").snapshot(), []
    for _ in range(2):
        machine.shell(*blocks("A distro package", "sh"))
        packages.append({path: data for path, data in host.snapshot().items() if path not in before})
    assert sorted(map(os.path.basename, packages[0])) == ["engine.env", "gfx1100-hipblaslt-100202.txt"]
    assert packages[0] == packages[1]
    assert not any(str(host.root).encode() in data for data in packages[0].values())


def test_a_table_that_one_machine_tuned_serves_another_build(untuned, cli, tmp_path):
    def follow(host, recipe):
        for line in Machine(host).moved(recipe).splitlines():
            env = {"STRATA_SETUP_ROOT": str(host.root), **host.knobs(version="100600", f16=100, bf16=150)}
            assert cli(*shlex.split(line)[1:], env=env).code == 0

    first, second = blocks("A few machines", "sh")
    builds.install(untuned.checkout(home=ENGINE), "1.6.0", 100)
    untuned.tuner(f"{ENGINE}/build-hip/tune_hipblaslt")
    follow(untuned, first)
    other = TestHost(tmp_path / "other").cards("7900xtx").checkout(home=ENGINE)
    builds.install(other, "1.7.0", 300)
    shutil.copytree(untuned / "srv/tables", other / "srv/tables")
    follow(other, second)
    table = parse((other / other.json(f"{ENGINE}/strata-model.json")["env"][LT]).read_bytes())
    assert {row.solution for row in table.rows} == {300, 350}


@pytest.mark.slow
@needs("ansible-playbook")
def test_the_play_changes_the_host_once_and_fails_when_it_has_lost_its_table(xtx, machine):
    play = xtx.checkout(NEW_ENGINE, home=ENGINE).put("play.yaml", machine.moved(*blocks("Ansible", "yaml")))
    machine.env |= {"LC_ALL": "C.UTF-8", "ANSIBLE_REMOTE_TMP": str(xtx / "tmp"), "ANSIBLE_NOCOLOR": "1"}
    local = ["-i", "localhost,", "-c", "local", "-e", f"ansible_python_interpreter={sys.executable}"]
    playbook = ["ansible-playbook", *local, "--skip-tags", "install", play]

    def changed(*flags):
        recap = machine.run(*playbook, *flags)
        return int(re.search(r"changed=(\d+)", recap)[1]), "env" in xtx.json(f"{ENGINE}/strata-model.json")

    assert [changed("--check"), changed(), changed()] == [(1, False), (2, True), (0, True)]
    assert (xtx / "systemctl.log").read_text() == "try-restart strata\n"
    xtx.rocm(hipblaslt="1.3.1")
    assert "No table fits" in machine.run(*playbook, code=2)
