"""How the user's server is started: from a checkout, or by the packaged Terminal."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from strata_setup.benchmark.client import Address
from strata_setup.engine import store
from strata_setup.engine.config import RunConfig
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.rocm import sortable
from strata_setup.planner.config_plan import ConfigPlan


class Starter(NamedTuple):
    words: tuple[str, ...]
    cwd: str

    def command(self, config: str, address: Address) -> list[str]:
        """These flags are as old as the server."""
        return [*self.words, "--config", config, "--host", address.host, "--port", str(address.port)]


def starter_for(plan: ConfigPlan) -> Starter | None:
    """It only looks at files. A `strata` on PATH is never tried, since the engine has that name too."""
    host, config, engine = plan.facts.common.host, plan.facts.config, plan.facts.engine
    if not config:
        return None
    roots = dict.fromkeys(filter(None, [config.path.parent, config.cwd, engine and engine.checkout]))
    venv = ".venv/Scripts/python.exe" if host.windows else ".venv/bin/python"
    checkouts = [*_in_launchers(host, config), *((root / venv, root / "serve/server.py") for root in roots)]
    for python, script in checkouts:
        if python.is_file() and script.is_file():  # without --engine, it would answer from a mock
            return Starter(
                (_unresolved(python), script.local, "--engine", "strata"), script.parent.parent.local
            )
    launchers = (
        bundle / ("bin/strata.cmd" if host.windows else "bin/strata") for bundle in _bundles(host, config)
    )
    launcher = next((each for each in launchers if each.is_file()), None)
    return Starter((launcher.local, "serve"), config.path.parent.local) if launcher else None


def _in_launchers(host: Host, config: RunConfig) -> Iterator[tuple[HostPath, HostPath]]:
    """Strata's setup writes a script beside each config, which names the interpreter and the server."""
    folder = config.path.parent
    texts = [file.peek() for file in folder.glob("run-*.bat" if host.windows else "run-*.sh")]
    for text in sorted(texts, key=lambda text: config.path.name not in text):
        if found := re.search(r'^\s*(?:exec )?"([^"\n]+)" "([^"\n]+server\.py)"', text, re.MULTILINE):
            yield host.path(found[1], folder), host.path(found[2], folder)


def _bundles(host: Host, config: RunConfig) -> Iterator[HostPath]:
    for place in (config.path.parent.parent, store.components(host).parent):
        terminal = place / "terminal"
        versions = sorted(terminal.glob("[0-9]*"), key=lambda folder: sortable(folder.name), reverse=True)
        yield from (terminal / "current", *versions, terminal)  # the last as in the Docker image


def _unresolved(python: HostPath) -> str:
    """A virtual environment's interpreter is a link, and finds its packages only under that name."""
    return python.tree.on_disk(str(python.parent.resolve() / python.name))
