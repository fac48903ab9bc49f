"""Measuring one arm: on a server that we start from a private config, or on one that the user has started."""

import contextlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from strata_setup.benchmark import arms, server
from strata_setup.benchmark.arms import TITLES, ArmSettings
from strata_setup.benchmark.client import Address, Client, Health, NoAnswer, free_address
from strata_setup.benchmark.config import KEY_VARIABLES, Secrets, private_config
from strata_setup.benchmark.errors import BenchRefused, ServerFailed, WrongArm
from strata_setup.benchmark.log_watch import LogWatch, last_lines
from strata_setup.benchmark.measure import Meter
from strata_setup.benchmark.messages import how_to_switch
from strata_setup.benchmark.request import BenchRequest
from strata_setup.benchmark.server import ServerCommand
from strata_setup.engine import variables
from strata_setup.engine.log import Start
from strata_setup.engine.log_reader import NoStart, last_start, read_log
from strata_setup.errors import BadInput
from strata_setup.host.process import Child, interruptible
from strata_setup.listener import Listener
from strata_setup.planner.plan import TargetPlan
from strata_setup.state.results import Arm, ArmResult, Series
from strata_setup.writer.files import scratch_folder

_QUIET = {
    "PYTHONDONTWRITEBYTECODE": "1",  # the checkout stays as it is
    "PYTHONUNBUFFERED": "1",  # so that a server that dies has said why
    "STRATA_KEEP_LEFTOVERS": "1",  # else it ends other engines of the same executable
}
_PRESETS = "if a preset of `strata tune` sets table variables, measure again with STRATA_NO_PRESET=1"
FOLDER_PREFIX = "strata-bench-"
_ROOM = 1 << 20  # bytes
_OTHER_FOLDER = "make room there, or name another folder in the variable TMPDIR"
_CONFIG, _LOG, _OUTPUT = "strata-bench.json", "engine.log", "server.txt"  # in an arm's folder


class PreparedArm(NamedTuple):
    """All that it takes to start the server once."""

    settings: ArmSettings
    folder: Path
    address: Address
    command: list[str]
    cwd: str
    config: Mapping[str, Any]  # the private copy
    changes: list[str]  # that made the copy, in words


class Launcher:
    """A starter of the user's server, once for each measurement, from a private copy of its run config."""

    def __init__(
        self,
        target: TargetPlan,
        command: ServerCommand,
        original: Mapping[str, Any],
        folder: Path,
        listener: Listener,
    ) -> None:
        """Begin to work in a private folder. `original` is the run config's content."""
        self._target, self._command, self._original = target, command, original
        self._folder, self._listener = folder, listener
        self.secrets = Secrets(original, target.shell)
        self._starts = 0

    def planned_settings(self) -> tuple[ArmSettings, ArmSettings]:
        """Return the planned settings without the tables, and with them."""
        return arms.planned_settings(self._target, str(self._folder / "tables"))

    def prepare(self, settings: ArmSettings) -> PreparedArm:
        """Prepare a start, and write nothing yet."""
        address, own = free_address(), self._folder / settings.arm
        keys: dict[str, object] = {"open_browser": False, "log": str(own / _LOG), "port": address.port}
        if settings.lib_dirs:
            keys["lib_dirs"] = list(settings.lib_dirs)
        if self._target.config and self._original.get("cwd"):  # a relative one must not start from the copy
            keys["cwd"] = str(self._target.config.cwd)
        config, changes = private_config(
            self._original, self.secrets, {**settings.variables, **settings.switches}, keys
        )
        argv = self._command.argv(str(own / _CONFIG), address)
        return PreparedArm(settings, own, address, argv, self._command.cwd, config, changes)

    def measure(
        self, settings: ArmSettings, request: BenchRequest, other_arm: Series | None
    ) -> tuple[ArmResult, Start]:
        """Start the server, measure it and stop it. Return the result, and what the engine logged."""
        with self.serving(settings) as meter:
            series = meter.measure(request, other_arm, partial(self.check, settings))
        return self.result(settings, series)

    @contextlib.contextmanager
    def serving(self, settings: ArmSettings, watch: Callable[[], None] = lambda: None) -> Iterator[Meter]:
        """Run the server until the block ends.

        `watch` is called during requests, and raises to give up.
        """
        progress = _progress(self._listener, settings.title)
        progress("loading the model", "")
        time.sleep(server.SECONDS_APART if self._starts else 0)
        self._starts += 1
        server.refuse_if_running(self._target)
        prepared = self.prepare(settings)
        _write_files(prepared)
        dropped = (*variables.OURS, *KEY_VARIABLES)
        env = {name: value for name, value in self._target.shell.items() if name not in dropped}
        with (
            (prepared.folder / _OUTPUT).open("wb") as output,
            server.started(
                prepared.command, env | self.secrets.inherited | _QUIET, prepared.cwd, output
            ) as child,
            _with_last_lines(child, prepared),
        ):

            def keep_watch() -> None:
                server.require_alive(child)
                watch()

            health = server.wait_until_ready(child, prepared.address)
            client = Client(prepared.address, watch=keep_watch)
            log = LogWatch(str(prepared.folder / _LOG), is_new=True)
            yield Meter(client, health, log, partial(progress, "measuring"))
            progress("stopping the server", "")

    def check(self, settings: ArmSettings) -> tuple[Start, list[str]]:
        """Raise `WrongArm` unless the log shows these settings. Return it, and whose tables it shows."""
        try:
            with (self._folder / settings.arm / _LOG).open("rb") as log:
                start = last_start(log, "its log")
        except (FileNotFoundError, NoStart):
            require_room(self._folder)
            message = f"the engine's log shows no start, so nothing proves that it ran with {settings.title}"
            raise WrongArm(message) from None
        return start, arms.check_start(self._target, settings.arm, start, _PRESETS)

    def result(self, settings: ArmSettings, series: Series) -> tuple[ArmResult, Start]:
        """Return the result of a server that has stopped: a summary of its launches comes only then."""
        start, archs = self.check(settings)
        return _arm_result(self._target, series, start, archs), start


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """Make a temporary folder with room in it. It is removed at the end, also after a signal."""
    with interruptible(), scratch_folder(FOLDER_PREFIX) as name:
        require_room(Path(name))
        yield Path(name)


def require_room(folder: Path) -> None:
    """Raise `BenchRefused` if a folder has no room for the engine's log."""
    if shutil.disk_usage(folder).free < _ROOM:
        raise BenchRefused(f"the temporary folder {folder.parent} is full", _OTHER_FOLDER)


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
    path = next(iter(target.config.logs), None) if target.config else None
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

    meter = Meter(client, health, log, partial(_progress(listener, TITLES[arm]), "measuring"))
    try:
        series = meter.measure(request, other_arm, check_arm)
    except ServerFailed as failure:
        lines = last_lines(path.local) if path and log.tells_of_our_requests else []
        raise ServerFailed(str(failure), failure.cure, {"The engine's log ends": lines}) from None
    start, archs = check_arm()
    if not start:  # these may be another server's
        series = replace(series, engine_version=None, expert_slots=None, drafter=None)
    return _arm_result(target, series, start, archs, _doubt(target, arm, start)), start


def _progress(listener: Listener, title: str) -> Callable[[str, str], None]:
    """Return a function that reports an arm's stage and its detail."""
    return lambda stage, detail: listener.progress(f"With {title}: {stage}", detail)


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
    """Write what a start needs. Its log begins empty, even after an earlier start of the same arm."""
    own = {_CONFIG: json.dumps(prepared.config, indent=1).encode(), _LOG: b"", _OUTPUT: b""}
    files = {str(prepared.folder / name): data for name, data in own.items()}
    for path, data in {**files, **prepared.settings.tables}.items():
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            Path(path).write_bytes(data)
        except OSError as error:
            raise BenchRefused(f"cannot write {path}: {error.strerror}", _OTHER_FOLDER) from None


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
        raise ServerFailed(f"with {prepared.settings.title}, {message}", failure.cure, logs) from None
