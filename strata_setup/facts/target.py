"""The facts of one target: a run config, or the env file.

They come in two steps. Its `Setup` is enough for the planner to order the library folders. Only then can we
tell which libraries and tables the engine would have: those are its `TargetFacts`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.files import TableFile
from strata_setup.engine import variables
from strata_setup.engine.config import Overlay
from strata_setup.engine.discovery import Target
from strata_setup.engine.log import Start
from strata_setup.engine.model import EngineInputs
from strata_setup.errors import BadInput
from strata_setup.facts.devices import Device, Devices
from strata_setup.host.paths import HostPath
from strata_setup.host.rocm import Install
from strata_setup.options import Options
from strata_setup.state.folder import StateFolder
from strata_setup.state.ledger import FileRecord
from strata_setup.state.results import Benchmark, Conditions, Search

UNRESOLVED = "we cannot resolve it"  # in `Setup.unread`, of a path with a `$` in it


class Folder(NamedTuple):
    """A folder that `lib_dirs` names, or may come to name."""

    path: HostPath
    real: HostPath  # behind any link
    exists: bool
    is_system: bool  # such as /usr/lib
    is_rocm: bool  # it holds the libraries of a ROCm other than the distro's


class Log(NamedTuple):
    """The last start in a log."""

    name: str  # as `--log` takes it
    path: HostPath | None  # behind any link; None for standard input
    start: Start | None
    problem: BadInput | None = None  # why there is no start
    outdated: bool = False  # the settings have changed since
    superseded: bool = False  # so has a binary, or a write has swapped the tables that it ran
    was_given: bool = False  # with `--log`

    @property
    def current_start(self) -> Start | None:
        """The start, if it speaks for today's settings."""
        return None if self.outdated else self.start


@dataclass(frozen=True)
class Setup(Target):
    """A target's own settings, and the ROCm installs that it could use."""

    options: Options
    state: StateFolder
    windows: bool
    shell: Mapping[
        str, str
    ]  # stands for the server's: our own environment, and the user's lines in the env file
    rocm_path: HostPath | None
    env_file: HostPath | None  # where the variables go instead of into the run config
    is_one_of_several: bool  # other run configs are written beside it
    file: HostPath  # that a write goes to: the run config, or the env file
    record: FileRecord  # the ledger's
    written: Mapping[str, str]  # our variables, as that file has them
    written_lib_dirs: Sequence[str]
    installs: Sequence[Install]  # in the order of search
    brings_own_rocm: bool  # the server puts the package's own libraries first
    folders: Mapping[str, Folder]  # of the config and of the first install, by their spelling
    install_hints: Mapping[str, str]  # how to install the "rocm" and the "driver" here
    set_aside_elsewhere: Mapping[str, str]  # by `--off` in other configs, of which this may be a copy
    is_elsewhere: bool  # the config's engine is not on this machine, as when it runs in a container
    unread: Mapping[str, str]  # what bears on the plan and could not be read or resolved, and why
    last_benchmark: Benchmark | None  # whether it still holds or not
    beaten: Conditions | None  # under which a plan's tables did worse than the settings of the day
    last_search: Search | None  # of `optimize`, whether it still holds or not

    @property
    def has_unknowns(self) -> bool:
        """Whether something that bears on it could not be read, be it a preset or a launch file."""
        return bool(self.unread or (self.config and self.config.unread))

    @property
    def separator(self) -> str:
        return ";" if self.windows else ":"

    def env_with(self, settings: Mapping[str, str]) -> dict[str, str]:
        """Return what the engine would be started with, if the file had these of our variables.

        A config beats the shell, and so an env file or a unit too.
        """
        config = self.config
        own = dict(config.env) if config else {}
        if not self.env_file:
            own = {name: value for name, value in own.items() if name not in variables.OURS}
        env = {**self.shell, **settings, **own}
        is_decided = env.get(variables.SWITCH) or env.get(HIPBLASLT.variable)
        if config and config.is_component and config.hipblaslt_table is not None and not is_decided:
            env[variables.SWITCH] = "on" if config.hipblaslt_table else "off"
        return env

    @property
    def overlays(self) -> list[Overlay]:
        """What Strata lays over the config at a start. A later one beats an earlier one.

        In a launch copy from before the config's last change, only what we saw beat the config still counts.
        """
        known = self.record.overridden.items()
        return [
            overlay._replace(env=dict(overlay.env.items() & known)) if overlay.is_older else overlay
            for overlay in (self.config.overlays if self.config else ())
        ]

    def we_set(self, name: str) -> bool:
        """Tell whether a variable's value is our doing, and so no choice of the user's."""
        return name in self.written and self.record.variables.get(name) == self.written[name]


@dataclass(frozen=True)
class TargetFacts(Setup):
    """All that the planner knows of a target."""

    devices: Devices
    gtt_limits: Mapping[Device, tuple[int, int]]  # Linux's default limit and the RAM, where that is in force
    before: EngineInputs  # as things stand
    reordered: EngineInputs  # the same, with the first install's folders in front
    tables: Sequence[TableFile]  # all that can be found, in the order of search
    in_folders: Sequence[TableFile]  # where the engine is told to look; read only if something else cannot be
    places: Mapping[HostPath, TableFile]  # what lies where we might put a copy
    our_places: frozenset[HostPath]  # those that we may replace
    other_users: Mapping[HostPath, HostPath]  # of those, each that another config uses, with that config
    tuning_is_writable: bool | None  # the engine's `tuning/`; None: the engine's folder does not exist
    logs: Sequence[Log]  # the config's own: one, or one for each replica

    @property
    def log(self) -> Log | None:
        return self.logs[0] if self.logs else None
