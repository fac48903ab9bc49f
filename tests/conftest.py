import contextlib
import io
import json
import os
import sys
from pathlib import Path
from unittest import mock

import jsonschema
import pytest

from strata_setup import resources
from strata_setup.cli.main import run
from strata_setup.facts import host as host_facts
from tests.support import finding_codes, live, transcript
from tests.support.hosts import CHECKOUT, SECRET, STATE, FakeHost

pytest_plugins = [f"tests.support.{name}" for name in ("finding_codes", "speed", "transcript")]

# Published, the schema allows new keys. Here it must name every one.
_TEXT = Path(resources.DATA, "output.schema.json").read_text()
_SCHEMA = jsonschema.Draft202012Validator(
    json.loads(_TEXT.replace('"required":', '"additionalProperties": false, "required":'))
)
_OURS = ("STRATA_", "HIP_", "HSA_", "ROCR_", "ROCM_", "CUDA_", "XDG_", "SUDO_", "VIRTUAL_ENV", "NO_COLOR")


class Result(dict):
    """A run's JSON document, with its exit code and streams."""

    def __init__(self, code, out, err, is_json):
        super().__init__(json.loads(out) if is_json else {})
        self.code, self.out, self.err = code, out, err
        assert SECRET not in out + err
        assert "internal error" not in out + err
        if is_json:
            _SCHEMA.validate(dict(self))
            finding_codes.record(self.codes)

    def __repr__(self):
        codes = sorted({finding["code"] for finding in self.get("findings", ())})
        return f"<exit {self.code}, findings {codes}>"

    @property
    def states(self):
        return [table["state"] for table in self["tables"]]

    @property
    def codes(self):
        return {finding["code"] for finding in self["findings"]}

    def said(self, code):
        """The messages and fixes of the findings with this code."""
        return " ".join(
            f"{found['message']} {found['fix']}" for found in self["findings"] if found["code"] == code
        )


def invoke(*arguments, env=None, stdin=b""):
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with (
        mock.patch.dict(os.environ, env or {}),
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        contextlib.redirect_stdout(streams[0]),
        contextlib.redirect_stderr(streams[1]),
    ):
        code = run([str(argument) for argument in arguments])
    out, err = (stream.buffer.getvalue().decode() for stream in streams)
    transcript.record(["strata-setup", *arguments], code, out, err)
    return Result(code, out, err, "--json" in arguments)


class TestHost(FakeHost):
    __test__ = False

    @property
    def flags(self):
        engine = ["--engine", self / CHECKOUT] if (self / CHECKOUT).is_dir() else []
        return [str(word) for word in ("--root", self.root, "--state-dir", self / STATE, *engine)]

    def text(self, command, *arguments, **keywords):
        return invoke(*command.split(), *self.flags, *arguments, **keywords)

    def run(self, command, *arguments, **keywords):
        return self.text(command, "--json", *arguments, **keywords)

    def write(self, *arguments, **keywords):
        return self.run("configure", "--write-env", *arguments, **keywords)

    def argv(self, command, *arguments):
        """For a real process, to which this host is the running one."""
        return [sys.executable, live.__file__, *command.split(), *self.flags, *map(str, arguments)]

    def script(self, path, body):
        self.put(path, f"#!/bin/sh\n{body}\n").chmod(0o755)
        return self / path

    def tuner(self, path=f"{CHECKOUT}/build-hip/tune_hipblaslt"):
        return self.script(
            path, f'exec "{sys.executable}" "{Path(live.__file__).with_name("fake_tuner.py")}" "$@"'
        )

    def knobs(self, **knobs):
        return {"FAKE_TUNER": json.dumps({"calls": str(self / "calls"), **knobs})}

    def calls(self):
        return [json.loads(line) for line in (self / "calls").read_text().splitlines()]


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(_OURS)]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    with live.alone_in(tmp_path):
        yield


@pytest.fixture
def cli():
    return invoke


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "root/home/me"))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    return TestHost(tmp_path / "root")


@pytest.fixture
def xtx(host):
    """An RX 7900 XTX with hipBLASLt 1.2.2."""
    return host.cards("7900xtx").rocm()


@pytest.fixture
def as_live(monkeypatch):
    monkeypatch.setattr(host_facts, "Host", live.live_host)


@pytest.fixture
def untuned(host, as_live):
    """An RX 7900 XTX with a hipBLASLt that no shipped table is for, and a checkout with its tuner built."""
    host.cards("igpu", "7900xtx").rocm(hipblaslt="1.3.1").checkout().tuner()
    return host
