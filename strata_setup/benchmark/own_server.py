"""Starting the user's server for one arm, from a private copy of the config, and measuring it."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from strata_setup.benchmark import arms, processes
from strata_setup.benchmark.arms import Proof
from strata_setup.benchmark.client import LOOPBACK, Address, Client, Health, NoAnswer, free_address
from strata_setup.benchmark.failures import Refused, ServerFailed, WrongArm
from strata_setup.benchmark.log_watch import LogWatch, last_lines
from strata_setup.benchmark.measure import Meter, Order
from strata_setup.benchmark.private_config import PrivateConfig, private_config
from strata_setup.benchmark.processes import Program
from strata_setup.benchmark.results import Measured
from strata_setup.benchmark.secrets import KEY_VARIABLES, Secrets
from strata_setup.benchmark.starter import Starter
from strata_setup.engine import variables
from strata_setup.engine.log import Start
from strata_setup.engine.log_reader import NoStart, last_start
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.state.benchmarks import Arm, Series

LOAD_SECONDS = 1800.0
_QUIET = {
    "PYTHONDONTWRITEBYTECODE": "1",  # the checkout stays as it is
    "PYTHONUNBUFFERED": "1",  # so that a server that dies has said why
    "STRATA_KEEP_LEFTOVERS": "1",  # else it ends other engines of the same executable
}
_PRESETS = "if a preset of `strata tune` sets table variables, measure again with STRATA_NO_PRESET=1"


class Setup(NamedTuple):
    """One arm, ready to be started."""

    arm: Arm
    folder: Path
    address: Address
    command: list[str]
    cwd: str
    config: PrivateConfig
    tables: Mapping[str, bytes]  # to be written first

    @property
    def log(self) -> str:
        return str(self.config.document["log"])


def setups_for(plan: ConfigPlan, starter: Starter, original: Mapping[str, Any], folder: Path) -> list[Setup]:
    """It writes nothing."""
    config, order, common = plan.facts.config, plan.scenario.order, plan.facts.common
    assert config
    both, secrets = arms.arms_for(plan, str(folder / "tables")), Secrets(original, common.host.env)
    keys: dict[str, object] = {"open_browser": False}
    if lib_dirs := list(map(str, order.folders if common.env_file else order.lib_dirs)):
        keys["lib_dirs"] = lib_dirs
    if original.get("cwd"):  # a relative one must not start from the copy's folder
        keys["cwd"] = str(config.cwd)

    def setup(arm: Arm) -> Setup:
        address, own = free_address(), folder / arm
        own_keys = {**keys, "log": str(own / "engine.log"), "port": address.port}
        copy = private_config(original, secrets, both.settings[arm], own_keys)
        command = starter.command(str(own / "strata-bench.json"), address)
        return Setup(arm, own, address, command, starter.cwd, copy, both.tables if arm == "table" else {})

    return list(map(setup, arms.ARMS))


def refuse_if_running(plan: ConfigPlan, original: Mapping[str, Any]) -> None:
    """Nothing else stops a second engine, which would make do with the memory that the first has left."""
    engine, port = plan.facts.engine, original.get("port")
    found = processes.running_strata(engine.exe.name if engine else None)
    if not found and isinstance(port, int) and 0 < port < 1 << 16:  # its processes may be hidden from us
        with contextlib.suppress(ServerFailed):
            has_model = Client(Address(LOOPBACK, port)).health().max_context
            found = f"a Strata server (port {port})" if has_model else None
    if found:
        raise Refused(
            f"{found} is running, and a second would compete with it", "stop it, or measure it with --url"
        )


def measure(
    plan: ConfigPlan, setup: Setup, wanted: Order | Series, progress: Callable[..., None]
) -> Measured:
    """`progress` takes a stage, and perhaps a detail."""
    _write(setup)
    dropped = (*variables.OURS, *KEY_VARIABLES)
    env = {name: value for name, value in plan.facts.common.host.env.items() if name not in dropped} | _QUIET
    log, output = LogWatch(setup.log, is_new=True), setup.folder / "server.txt"

    def checked() -> tuple[Proof, Start]:
        start = _start_in(setup)
        return arms.proof_of(plan, setup.arm, start, _PRESETS), start

    with output.open("wb") as file, Program(setup.command, env, setup.cwd, file) as server:
        with _explained(server, setup, str(output)):
            client = Client(setup.address, watch=lambda: _require_alive(server))
            progress("loading the model")
            meter = Meter(client, _ready(server, client), log, partial(progress, "measuring"))
            series = meter.measure(wanted, checked)
        progress("stopping the server")
    return Measured(series, *checked())  # a summary of the launches comes only at the end


def _write(setup: Setup) -> None:
    files = {str(setup.folder / "strata-bench.json"): json.dumps(setup.config.document, indent=1).encode()}
    for path, data in {**files, **setup.tables}.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(path).write_bytes(data)


def _ready(server: Program, client: Client) -> Health:
    """The server refuses connections until the model is loaded."""
    deadline = time.monotonic() + LOAD_SECONDS
    while time.monotonic() < deadline:
        _require_alive(server)
        with contextlib.suppress(ServerFailed):
            if (health := client.health()).status == "ok" and health.loaded:
                return health
        time.sleep(0.05)
    raise ServerFailed(f"the server was not ready within {LOAD_SECONDS:.0f} seconds")


def _require_alive(server: Program) -> None:
    if server.ending():
        raise NoAnswer("the server has ended")


def _start_in(setup: Setup) -> Start:
    try:
        with open(setup.log, "rb") as log:
            return last_start(log, "its log")
    except (FileNotFoundError, NoStart):
        unproven = (
            f"the engine's log shows no start, so nothing proves that it ran with {arms.TITLES[setup.arm]}"
        )
        raise WrongArm(unproven) from None


@contextlib.contextmanager
def _explained(server: Program, setup: Setup, output: str) -> Iterator[None]:
    """The logs go with the folder, so a failure must carry their last lines."""
    try:
        yield
    except ServerFailed as failure:
        ending = server.ending(0.5 if isinstance(failure, NoAnswer) else 0)
        message = f"the server {ending}" if ending else str(failure)
        tails = {
            "The server's last words": last_lines(output),
            "The engine's log ends": last_lines(setup.log),
        }
        raise ServerFailed(f"with {arms.TITLES[setup.arm]}, {message}", failure.cure, tails) from None
