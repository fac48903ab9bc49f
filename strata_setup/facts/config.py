"""The facts of one run config, or of the env file."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from strata_setup.blas import BOTH, HIPBLASLT
from strata_setup.engine import model, variables
from strata_setup.engine.config import RunConfig
from strata_setup.engine.discovery import Launcher
from strata_setup.engine.installs import Engine
from strata_setup.facts import cards as card_facts
from strata_setup.facts.cards import Cards, archs_of
from strata_setup.facts.common import CommonFacts
from strata_setup.facts.fallbacks import Fallbacks, gather_fallbacks
from strata_setup.facts.installs import bundle_comes_first, ranked_installs, reordered
from strata_setup.facts.libraries import LibraryOrder, load_order
from strata_setup.facts.logs import Log, own_log
from strata_setup.facts.shelf import Shelf, gather_shelf
from strata_setup.host.gpus import list_gpus
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.rocm import Install
from strata_setup.state.ledger import Line


class Scenario(NamedTuple):
    """What the engine would have, under one order of its library folders."""

    order: LibraryOrder
    shelf: Shelf
    fallbacks: Mapping[str, Fallbacks]  # for each architecture that no table fits

    def fallbacks_for(self, arch: str) -> Fallbacks:
        return self.fallbacks.get(arch, Fallbacks())


class ConfigFacts(NamedTuple):
    common: CommonFacts
    launcher: Launcher
    file: HostPath  # that a write goes to: the run config, or the env file
    line: Line  # the ledger's
    settings: Mapping[str, str]  # our variables, as that file has them
    installs: Sequence[Install]  # the best first
    cards: Cards
    today: Scenario
    reordered: Scenario  # with the best install in front
    log: Log | None

    @property
    def config(self) -> RunConfig | None:
        return self.launcher.config

    @property
    def engine(self) -> Engine | None:
        return self.launcher.engine

    def env_with(self, settings: Mapping[str, str]) -> dict[str, str]:
        """What the engine would be started with, if the file had these of our variables."""
        return _engine_env(self.common, self.config, settings)

    def we_set(self, name: str) -> bool:
        """Whether a variable's value is our doing, and so no choice of the user's."""
        return name in self.settings and self.line.variables.get(name) == self.settings[name]


def gather_config(common: CommonFacts, launcher: Launcher) -> ConfigFacts:
    config, env_file = launcher.config, common.env_file
    file = env_file or (config and config.path)
    assert file
    line = common.ledger.line(file) or Line(kind="env" if env_file else "config")
    lib_dirs: Sequence[str] | None
    if config and not env_file:
        settings, lib_dirs = variables.ours_in(config.env), config.lib_dirs
    elif common.is_as_we_left_it(file):
        settings, lib_dirs = line.written, line.lib_dirs
    else:
        settings, lib_dirs = {}, ()
    env = _engine_env(common, config, settings)
    installs = ranked_installs(common, launcher, env)
    best = installs[0] if installs else None
    wanted = _wanted_lib_dirs(common, launcher, line, best)
    order = load_order(common, launcher, best, wanted, env)
    cards = _cards(common, launcher, order, best, env)
    in_play = [*common.options.arch, *archs_of([*cards.selected, *cards.used])]
    envs = [env, _engine_env(common, config, {**settings, **line.choices.set_aside})]

    def scenario(order: LibraryOrder) -> Scenario:
        shelf = gather_shelf(common, launcher, order, envs, cards, line.choices.tables)
        return Scenario(order, shelf, gather_fallbacks(common, launcher, shelf, in_play, line.choices.tables))

    today = better = scenario(order)
    if lib_dirs is not None and list(lib_dirs) != wanted:
        now = load_order(common, launcher, best, lib_dirs, env)
        if not now.loaded:  # it has a way of its own to its ROCm, which we cannot read, or does not start
            now = now._replace(libraries=order.libraries)
        today = better._replace(order=now) if now.libraries == order.libraries else scenario(now)
    opened = (model.predict(today.shelf.launch, arch).file for arch in archs_of(cards.used))
    inputs = [file.path for file in opened if file]
    inputs += [library.path for library in today.order.libraries.values() if library.path]
    inputs += [launcher.engine.exe] if launcher.engine else []
    log = own_log(common, config, line, inputs)
    return ConfigFacts(common, launcher, file, line, settings, installs, cards, today, better, log)


def _engine_env(common: CommonFacts, config: RunConfig | None, settings: Mapping[str, str]) -> dict[str, str]:
    """A config beats the shell, and so an env file or a unit too."""
    own = dict(config.env) if config else {}
    if not common.env_file:
        own = {name: value for name, value in own.items() if name not in variables.OURS}
    env = {**common.host.env, **settings, **own}
    is_decided = env.get(variables.SWITCH) or env.get(HIPBLASLT.variable)
    if config and config.is_component and config.hipblaslt_table is not None and not is_decided:
        env[variables.SWITCH] = "on" if config.hipblaslt_table else "off"
    return _anchored(common.host, env, config.cwd) if config else env


def _anchored(host: Host, env: dict[str, str], cwd: HostPath) -> dict[str, str]:
    """With the folders of libraries and kernels spelled in full. The engine finds them from its `cwd`."""

    def in_full(entry: str) -> str:
        is_stray = entry in ("", ".")  # as a shell's profile leaves them, and never meant for ROCm
        return entry if is_stray or host.tree.syntax.isabs(entry) else str(cwd / entry)

    names = [host.loader_variable, *(blas.kernel_variable for blas in BOTH)]
    lists = {name: env[name].split(host.separator) for name in names if name in env}
    return env | {name: host.separator.join(map(in_full, entries)) for name, entries in lists.items()}


def _wanted_lib_dirs(common: CommonFacts, launcher: Launcher, line: Line, best: Install | None) -> list[str]:
    host, config = common.host, launcher.config
    entries, cwd = (config.lib_dirs, config.cwd) if config else ((), None)
    if best and not (config and bundle_comes_first(launcher)):
        ours = line.lib_dirs or ()
        alive = [entry for entry in entries if entry not in ours or host.path(entry, cwd).is_dir()]
        entries = tuple(reordered(host, alive, cwd, best))
    if common.env_file:  # it may be loaded from anywhere
        return [str(host.path(entry, cwd)) for entry in entries if entry]
    return list(entries)


def _cards(
    common: CommonFacts, launcher: Launcher, order: LibraryOrder, best: Install | None, env: Mapping[str, str]
) -> Cards:
    if common.options.arch:
        return Cards()
    hip = order.loaded.get("amdhip64")
    folders = [launcher.engine.folder] if launcher.engine else []
    folders += [best.root / "bin"] if best else []
    inventory = list_gpus(common.host, order.env, hip.path if hip else None, folders)
    rocm7 = order.is_rocm7 is not False  # Strata needs it, so an unknown one will be
    found = card_facts.number(inventory, env, launcher.config, windows=common.host.windows, rocm7=rocm7)
    return card_facts.select(found, str(common.options.gpu or ""), launcher.config)
