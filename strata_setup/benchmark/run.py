"""Measuring one arm: on a server that we start from a private config, or on one that the user has started."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from strata_setup.benchmark import arms, server
from strata_setup.benchmark.arms import ARMS, TITLES
from strata_setup.benchmark.client import Address, Client, Health, NoAnswer, free_address
from strata_setup.benchmark.config import KEY_VARIABLES, Secrets, private_config
from strata_setup.benchmark.errors import ServerFailed, WrongArm
from strata_setup.benchmark.log_watch import LogWatch, last_lines
from strata_setup.benchmark.measure import Meter
from strata_setup.benchmark.messages import how_to_switch
from strata_setup.benchmark.request import BenchRequest
from strata_setup.benchmark.server import ServerCommand
from strata_setup.engine import variables
from strata_setup.engine.log import Start
from strata_setup.engine.log_reader import NoStart, last_start, read_log
from strata_setup.errors import BadInput
from strata_setup.host.process import Child
from strata_setup.listener import Listener
from strata_setup.planner.plan import TargetPlan
from strata_setup.state.results import Arm, ArmResult, Series

_QUIET = {
    "PYTHONDONTWRITEBYTECODE": "1",  # the checkout stays as it is
    "PYTHONUNBUFFERED": "1",  # so that a server that dies has said why
    "STRATA_KEEP_LEFTOVERS": "1",  # else it ends other engines of the same executable
}
_PRESETS = "if a preset of `strata tune` sets table variables, measure again with STRATA_NO_PRESET=1"
_CONFIG, _LOG, _OUTPUT = "strata-bench.json", "engine.log", "server.txt"  # in an arm's folder


class PreparedArm(NamedTuple):
    """All that it takes to start the server for one arm."""

    arm: Arm
    folder: Path
    address: Address
    command: list[str]
    cwd: str
    config: Mapping[str, Any]  # the private copy
    changes: list[str]  # that made the copy, in words
    tables: Mapping[str, bytes]  # to be written first, by their paths


def prepare_arms(
    target: TargetPlan, command: ServerCommand, original: Mapping[str, Any], folder: Path
) -> list[PreparedArm]:
    """Prepare both arms to run in a folder, and write nothing yet. `original` is the run config's content."""
    settings, tables = arms.arm_settings(target, str(folder / "tables"))
    secrets = Secrets(original, target.shell)
    keys: dict[str, object] = {"open_browser": False}
    if lib_dirs := list(map(str, target.after.folders if target.env_file else target.after.lib_dirs)):
        keys["lib_dirs"] = lib_dirs
    if target.config and original.get("cwd"):  # a relative one must not start from the copy's folder
        keys["cwd"] = str(target.config.cwd)

    def prepare(arm: Arm) -> PreparedArm:
        address, own = free_address(), folder / arm
        own_keys = {**keys, "log": str(own / _LOG), "port": address.port}
        config, changes = private_config(original, secrets, settings[arm], own_keys)
        argv = command.argv(str(own / _CONFIG), address)
        return PreparedArm(
            arm, own, address, argv, command.cwd, config, changes, tables if arm == "table" else {}
        )

    return list(map(prepare, ARMS))


def measure_own_server(
    target: TargetPlan,
    prepared: PreparedArm,
    request: BenchRequest,
    other_arm: Series | None,
    listener: Listener,
) -> tuple[ArmResult, Start]:
    """Start the server, measure it and stop it. Return the result, and what the engine logged."""
    _write_files(prepared)
    arm, progress = prepared.arm, _progress(listener, prepared.arm)
    dropped = (*variables.OURS, *KEY_VARIABLES)
    env = {name: value for name, value in target.shell.items() if name not in dropped} | _QUIET
    log = LogWatch(str(prepared.folder / _LOG), is_new=True)

    def check_arm() -> tuple[Start, list[str]]:
        start = _logged_start(prepared)
        return start, arms.check_start(target, arm, start, _PRESETS)

    with (
        (prepared.folder / _OUTPUT).open("wb") as output,
        server.started(prepared.command, env, prepared.cwd, output) as child,
        _with_last_lines(child, prepared),
    ):
        client = Client(prepared.address, watch=partial(server.require_alive, child))
        progress("loading the model", "")
        meter = Meter(client, server.wait_until_ready(child, client), log, partial(progress, "measuring"))
        series = meter.measure(request, other_arm, check_arm)
        progress("stopping the server", "")
    start, archs = check_arm()  # a summary of the launches comes only at the end
    return _arm_result(target, series, start, archs), start


def measure_running_server(
    target: TargetPlan,
    arm: Arm,
    client: Client,
    health: Health,
    request: BenchRequest,
    other_arm: Series | None,
    listener: Listener,
) -> tuple[ArmResult, Start | None]:
    """Measure the user's server. Return the result, and what the engine logged, if its log is at hand."""
    path = target.config.log if target.config else None
    log = LogWatch(path.local if path else None, is_new=False)

    def check_arm() -> tuple[Start | None, list[str]]:
        # A log can speak for this server only if our requests show in it.
        if not (path and log.tells_of_our_requests and arms.tuned_cards(target)):
            return None, []
        try:
            start = read_log(path)
        except BadInput:
            return None, []
        return start, arms.check_start(target, arm, start, how_to_switch(target, arm))

    meter = Meter(client, health, log, partial(_progress(listener, arm), "measuring"))
    try:
        series = meter.measure(request, other_arm, check_arm)
    except ServerFailed as failure:
        lines = last_lines(path.local) if path and log.tells_of_our_requests else []
        raise ServerFailed(str(failure), failure.cure, {"The engine's log ends": lines}) from None
    start, archs = check_arm()
    if not start:  # these may be another server's
        series = replace(series, engine_version=None, expert_slots=None)
    return _arm_result(target, series, start, archs, _doubt(target, arm, start)), start


def _progress(listener: Listener, arm: Arm) -> Callable[[str, str], None]:
    """Return a function that reports an arm's stage and its detail."""
    return lambda stage, detail: listener.progress(f"With {TITLES[arm]}: {stage}", detail)


def _arm_result(
    target: TargetPlan, series: Series, start: Start | None, archs: list[str], doubt: str | None = None
) -> ArmResult:
    return ArmResult(
        conditions=target.conditions,
        measured=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        series=series,
        doubt=doubt,
        proof=start.enabled_lines if start and archs else [],
        archs=archs,
    )


def _doubt(target: TargetPlan, arm: Arm, start: Start | None) -> str | None:
    """Say why nothing proves that the user's server ran as this arm."""
    cards = arms.tuned_cards(target)
    if not (target.config and target.config.log):
        return "no run config here names its log"
    if not cards:
        return "this machine shows no card to hold its log against"
    if not start:
        return f"{target.config.log} does not show both its start and our requests"
    # A log tells only a table's size, and nothing of the libraries where no table is loaded.
    if target.before.libraries != target.after.libraries:
        return "the config does not have the planned libraries yet"
    if any(card.today.fp16_route != card.planned.fp16_route for card in cards):
        return "the config does not have the planned FP16 route yet"
    if arm == "plain":
        return None
    if not all(arms.runs_planned_table(target, card) for card in cards):
        return "the config does not give it the planned table"
    return "the settings have changed since it was started" if target.log and target.log.outdated else None


def _write_files(prepared: PreparedArm) -> None:
    config = json.dumps(prepared.config, indent=1).encode()
    for path, data in {str(prepared.folder / _CONFIG): config, **prepared.tables}.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(path).write_bytes(data)


def _logged_start(prepared: PreparedArm) -> Start:
    try:
        with (prepared.folder / _LOG).open("rb") as log:
            return last_start(log, "its log")
    except (FileNotFoundError, NoStart):
        title = TITLES[prepared.arm]
        raise WrongArm(
            f"the engine's log shows no start, so nothing proves that it ran with {title}"
        ) from None


@contextlib.contextmanager
def _with_last_lines(child: Child, prepared: PreparedArm) -> Iterator[None]:
    """Add the logs' last lines to a failure, since the logs go with the folder."""
    try:
        yield
    except ServerFailed as failure:
        ending = child.ending(0.5 if isinstance(failure, NoAnswer) else 0)
        message = f"the server {ending}" if ending else str(failure)
        logs = {
            "The server's last words": last_lines(str(prepared.folder / _OUTPUT)),
            "The engine's log ends": last_lines(str(prepared.folder / _LOG)),
        }
        raise ServerFailed(f"with {TITLES[prepared.arm]}, {message}", failure.cure, logs) from None
