"""Strata's server: how it is started, whether one runs already, and reaching one that does."""

import contextlib
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

from strata_setup.benchmark.client import LOOPBACK, Address, Client, Health, NoAnswer
from strata_setup.benchmark.config import key_in_config, key_in_env
from strata_setup.benchmark.errors import BenchRefused, ServerFailed
from strata_setup.engine.config import RunConfig
from strata_setup.engine.install import components_folder
from strata_setup.engine.running import find_running
from strata_setup.engine.start_line import start_scripts
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.process import Child, ChildFailed, Patience
from strata_setup.host.rocm import sortable
from strata_setup.planner.plan import TargetPlan

LOAD_SECONDS = 1800.0
SECONDS_APART = 5.0  # between two starts: ROCm often fails just after another engine has exited
# The server gives its engine 20 seconds to quit, and an engine can take 120 to give its memory back.
PATIENCE = Patience(asked=30, terminated=5, killed=150)


class ServerCommand(NamedTuple):
    """The command that starts the user's server: a checkout's, or the packaged Terminal."""

    words: tuple[str, ...]
    cwd: str

    def argv(self, config: str, address: Address) -> list[str]:
        """Complete the command for one start, with flags that are as old as the server."""
        return [*self.words, "--config", config, "--host", address.host, "--port", str(address.port)]


def find_command(host: Host, target: TargetPlan) -> ServerCommand | None:
    """Find how a config's server is started.

    A `strata` on PATH is never tried: the engine has that name too.
    """
    config, engine = target.config, target.engine
    if not config:
        return None
    roots = dict.fromkeys(filter(None, [config.path.parent, config.cwd, engine and engine.checkout]))
    venv = ".venv/Scripts/python.exe" if host.windows else ".venv/bin/python"
    checkouts = [
        *_named_in_scripts(host, config),
        *((root / venv, root / "serve/server.py") for root in roots),
    ]
    for python, script in checkouts:
        if python.is_file() and script.is_file():  # without --engine, it would answer from a mock
            return ServerCommand(
                (_unresolved(python), script.local, "--engine", "strata"), script.parent.parent.local
            )
    launchers = (
        bundle / ("bin/strata.cmd" if host.windows else "bin/strata") for bundle in _bundles(host, config)
    )
    launcher = next((path for path in launchers if path.is_file()), None)
    return ServerCommand((launcher.local, "serve"), config.path.parent.local) if launcher else None


@contextlib.contextmanager
def started(argv: Sequence[str], env: Mapping[str, str], cwd: str, output: IO[bytes]) -> Iterator[Child]:
    """Run a server until the block ends, and make sure that nothing of it is left."""
    child = Child(argv, env, cwd=cwd, output=output, patience=PATIENCE)
    try:
        with child:
            yield child
    except ChildFailed as failure:
        raise ServerFailed(str(failure)) from None
    finally:
        if stuck := ", ".join(map(str, child.survivors)):
            raise ServerFailed(
                f"process {stuck} does not end, though it was killed", "the driver may hang: reboot"
            )


def wait_until_ready(server: Child, address: Address) -> Health:
    """Wait until the model is loaded. The server refuses connections before that."""
    client = Client(address, watch=lambda: require_alive(server))
    deadline = time.monotonic() + LOAD_SECONDS
    while time.monotonic() < deadline:
        require_alive(server)
        with contextlib.suppress(ServerFailed):
            if (health := client.health()).status == "ok" and health.loaded:
                return health
        time.sleep(0.05)
    raise ServerFailed(f"the server was not ready within {LOAD_SECONDS:.0f} seconds")


def require_alive(server: Child) -> None:
    """Raise `NoAnswer` if the server has ended."""
    if server.ending():
        raise NoAnswer("the server has ended")


def connect(address: Address, original: Mapping[str, Any], env: Mapping[str, str]) -> tuple[Client, Health]:
    """Reach a server that the user has started. The config's key goes to no host but the config's own."""
    is_own = address.is_loopback or address.host == original.get("host")
    client = Client(address, key_in_env(env) or (key_in_config(original) if is_own else None))
    try:
        health = client.health()
    except ServerFailed as failure:
        raise ServerFailed(
            str(failure), failure.cure or "start the server, and wait until it is ready"
        ) from None
    if health.status != "ok":
        raise ServerFailed(f"the server at {address} is not ready", "wait until it is")
    if not health.loaded:  # it would start its engine in the midst of our requests
        raise ServerFailed(f"the server at {address} has no model loaded", "send it a request first")
    return client, health


def refuse_if_running(target: TargetPlan) -> None:
    """Raise `BenchRefused` if Strata runs. A second engine would make do with the memory that is left."""
    if found := running_strata(target):
        raise BenchRefused(
            f"{found} is running, and a second would compete with it", "stop it, or measure it with --url"
        )


def running_strata(target: TargetPlan) -> str | None:
    """Name a Strata that is running: among the processes, or on the config's port if those are hidden."""
    if found := next(find_running(target), None):
        return str(found)
    port = target.config.path.peek_json().get("port") if target.config else None
    if isinstance(port, int) and 0 < port < 1 << 16:
        with contextlib.suppress(ServerFailed):
            if Client(Address(LOOPBACK, port)).health().max_context:
                return f"a Strata server (port {port})"
    return None


def _named_in_scripts(host: Host, config: RunConfig) -> Iterator[tuple[HostPath, HostPath]]:
    """Yield the interpreter and the server of each script that Strata's setup wrote beside the config."""
    folder = config.path.parent
    for text in map(HostPath.peek, start_scripts(host, config)):
        if found := re.search(r'^\s*(?:exec )?"([^"\n]+)" "([^"\n]+server\.py)"', text, re.MULTILINE):
            yield host.path(found[1], folder), host.path(found[2], folder)


def _bundles(host: Host, config: RunConfig) -> Iterator[HostPath]:
    """Yield the folders where the packaged Terminal may be, the newest first."""
    for place in (config.path.parent.parent, components_folder(host).parent):
        terminal = place / "terminal"
        versions = sorted(terminal.glob("[0-9]*"), key=lambda folder: sortable(folder.name), reverse=True)
        yield from (terminal / "current", *versions, terminal)  # the last as in the Docker image


def _unresolved(python: HostPath) -> str:
    """Return an interpreter's path without following its link, or it would not find its venv's packages."""
    return python.tree.on_disk(str(python.parent.resolve() / python.name))
