"""The engine's last start, and whether it can still speak for today's settings."""

from collections.abc import Sequence
from typing import NamedTuple

from strata_setup.engine.config import RunConfig
from strata_setup.engine.log import Start
from strata_setup.engine.log_reader import read_log
from strata_setup.errors import BadInput
from strata_setup.facts.common import CommonFacts
from strata_setup.host.paths import HostPath
from strata_setup.state.ledger import Line

_CLOCK_SLACK = 2  # seconds: some file systems keep no finer times


class Log(NamedTuple):
    name: str  # as `--log` takes it
    path: HostPath | None  # none for standard input
    start: Start | None
    problem: BadInput | None = None  # why there is no start
    outdated: bool = False  # the settings have changed since

    def is_same_file(self, other: "Log | None") -> bool:
        return bool(self.path and other and other.path and self.path.same(other.path))


def own_log(
    common: CommonFacts, config: RunConfig | None, line: Line, inputs: Sequence[HostPath]
) -> Log | None:
    """Nobody asked for it, so one that cannot be read must not fail a pre-start hook.

    `inputs` are the files, besides the settings, whose change outdates a start.
    """
    if not (config and config.log and config.log.is_file()):
        return None
    path = config.log
    try:
        start = read_log(path)
    except BadInput as problem:
        return Log(path.local, path, None, problem)

    def is_outdated() -> bool:
        changed = max(file.modified() for file in (config.path, *filter(None, [common.env_file]), *inputs))
        return line.outdated_start in (start.place, start.mark) or path.modified() < changed - _CLOCK_SLACK

    return Log(path.local, path, start, outdated=common.host.observe(f"outdated {config.path}", is_outdated))
