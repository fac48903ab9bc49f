"""A made-up host that counts as the running one, with the stand-in server installed as Strata's.

As a script: rig.py ARGUMENTS..., which is the command line on the host that --root names.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil

from strata_setup.actions.bench import bench
from strata_setup.actions.configure import write
from strata_setup.actions.optimize import OptimizeRequest, optimize
from strata_setup.benchmark import server
from strata_setup.benchmark.request import BenchRequest
from strata_setup.host.machine import Host
from strata_setup.listener import Listener
from strata_setup.options import Options
from strata_setup.planning import plan_for
from strata_setup.state.results import Benchmark
from tests.support.hosts import CHECKOUT, CONFIG, NEW_ENGINE, STATE, FakeHost
from tests.support.live import alone_in

STANDIN = Path(__file__).with_name("standin.py")
LOG = f"{CHECKOUT}/strata-model.log"
RESULTS = f"{STATE}/bench.json"
QUICK = {"tokens": [512]}
GAIN = {"speed": 1500}


@contextlib.contextmanager
def as_running_host(root):
    plain_init = Host.__init__

    def init(host, *arguments):
        plain_init(host, *arguments)
        host.live = True

    with (
        mock.patch.object(Host, "__init__", init),
        alone_in(root),
        mock.patch.object(server, "SECONDS_APART", 0),
    ):
        yield


class Rig(FakeHost):
    def __init__(self, root):
        super().__init__(root)
        self.record = self.root.parent / "record.jsonl"

    def install(self, exe=NEW_ENGINE, **keys):
        """A checkout, with its virtual environment."""
        self.checkout(exe, **{"log": LOG, **keys})
        shutil.copy(STANDIN, self.put(f"{CHECKOUT}/serve/server.py"))
        self.program(f"{CHECKOUT}/.venv/bin/python")
        return self

    def program(self, path, *words):
        command = " ".join(f'"{word}"' for word in (sys.executable, "-S", *words))
        self.put(path, f'#!/bin/sh\nexec {command} "$@"\n').chmod(0o755)

    def options(self, **more):
        engine = self / CHECKOUT if (self / CHECKOUT).is_dir() else None
        return Options(root=self.root, state_dir=self / STATE, engine=engine, **more)

    @property
    def flags(self):
        return ["--root", str(self.root), "--state-dir", str(self / STATE), "--engine", str(self / CHECKOUT)]

    def knobs(self, **knobs):
        return {"STANDIN": json.dumps({"root": str(self.root), "record": str(self.record), **knobs})}

    def bench(self, request=QUICK, *, options=None, listener=None, **knobs):
        with mock.patch.dict(os.environ, self.knobs(**knobs)):
            return bench(self.options(**options or {}), BenchRequest(**request), listener or Listener())

    def optimize(self, request=QUICK, *, options=None, listener=None, **knobs):
        with mock.patch.dict(os.environ, self.knobs(**knobs)):
            return optimize(self.options(**options or {}), OptimizeRequest(**request), listener or Listener())

    def plan(self, **options):
        return plan_for(self.options(**options))

    def write(self, **options):
        return write(self.plan(**options), Listener())

    def evidence(self):
        return [card.evidence for card in self.plan().targets[0].cards]

    def recorded(self, key):
        lines = self.record.read_text().split("\n")[:-1] if self.record.exists() else []  # whole ones only
        return [entry[key] for entry in map(json.loads, lines) if key in entry]

    def survivors(self):
        """The servers and engines that the stand-in has reported, and that still run."""
        found = []
        for pid in (pid for pids in self.recorded("pids") for pid in pids):
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                if json.dumps(str(self.record)) in process.environ().get("STANDIN", ""):
                    found.append(process)
        return found

    @contextlib.contextmanager
    def serving(self, config=CONFIG, **knobs):
        """A server that the user has started. Gives its URL."""
        command = [sys.executable, "-S", self / f"{CHECKOUT}/serve/server.py", "--engine", "strata"]
        command += ["--config", self / config, "--host", "127.0.0.1", "--port", "0"]
        env = os.environ | self.knobs(**knobs)
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout.readline().split()[1]
            finally:
                with contextlib.suppress(psutil.Error):
                    for engine in psutil.Process(process.pid).children():
                        engine.kill()
                        while engine.status() != psutil.STATUS_ZOMBIE:
                            time.sleep(0.005)
                process.kill()


def comparison(benched):
    return next((item for item in benched.items if isinstance(item, Benchmark)), None)


def gains(benched):
    return [(row.tokens, row.gain) for row in comparison(benched).prompt]


def verdicts(benched):
    info = benched.keys["bench"]
    return [row["verdict"] for row in (*info["prompt"], info["decode"]) if row]


def said(benched):
    """The findings, by their codes."""
    return {finding.code: f"{finding.message} {finding.fix}" for finding in benched.findings}


if __name__ == "__main__":
    from strata_setup.cli.main import main

    with as_running_host(sys.argv[sys.argv.index("--root") + 1]):
        main()
