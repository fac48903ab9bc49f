"""The facts that every decision starts from: the host, the engine, and the settings as they are now."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from strata_setup import resources
from strata_setup.catalog.search import Catalog, Origin
from strata_setup.catalog.store import Entry, Store, digest
from strata_setup.catalog.table import HIPBLASLT, table_name
from strata_setup.engine import variables
from strata_setup.engine.abilities import Abilities, mentions
from strata_setup.engine.config import RunConfig
from strata_setup.engine.discovery import Setup, find_setups
from strata_setup.engine.installs import Engine
from strata_setup.errors import BadInput
from strata_setup.host import hardware, users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath, Tree
from strata_setup.options import Options

_PATH_OPTIONS = ("engine", "config", "rocm_path", "state_dir", "output")
_TEXT_OPTIONS = ("gpu", "arch", "hipblaslt_version", "rocblas_version", "format", "table_mode")


class Survey(NamedTuple):
    """What is common to all run configs."""

    host: Host
    options: Options  # its paths are in the fields below, as the target sees them
    setups: list[Setup]
    skipped: list[str]
    store: Store
    history: dict[str, list[Entry]]  # our writes to each file
    rocm_path: HostPath | None
    tables: list[HostPath]
    output: HostPath | None

    @property
    def env_file(self) -> HostPath | None:
        """Where the variables go instead of into run configs."""
        return self.output or (None if self.setups[0].config else self.store.env_file)

    def last_write(self, file: HostPath | None) -> Entry:
        return self.history.get(str(file), [{}])[-1]

    def is_ours(self, file: HostPath) -> bool:
        """Whether a file is still just as we wrote it."""

        def compare() -> bool:
            try:
                return digest(file.read()) == self.last_write(file).get("sha256")
            except OSError:
                return False

        return str(file) in self.history and self.host.observe(f"ours {file}", compare)


class Context(NamedTuple):
    """One run config, or the env file, with what the engine would be started with today."""

    survey: Survey
    config: RunConfig | None
    engine: Engine | None
    own: Mapping[str, str]  # the variables of the config or the env file
    env: Mapping[str, str]  # those over the shell's
    catalog: Catalog

    @property
    def host(self) -> Host:
        return self.survey.host

    @property
    def abilities(self) -> Abilities | None:
        return self.engine.abilities if self.engine else None

    @property
    def file(self) -> HostPath | None:
        """What a write would go to."""
        return self.survey.env_file or (self.config.path if self.config else None)

    @property
    def table_mode(self) -> str:
        """A list or a folder shows in the settings. That `single` was meant, only our journal can tell."""
        return self.survey.options.table_mode or self.survey.last_write(self.file).get("table_mode", "auto")

    def we_set(self, name: str) -> bool:
        """Whether a variable's value is our doing, and so no choice of the user's."""
        if not self.config or name not in self.config.env:
            return name in self.own
        return any(edit["after"] == self.own[name] for edit in self._edits("env", name))

    def we_added(self, lib_dir: str) -> bool:
        for edit in self._edits("lib_dirs"):
            before = json.loads(edit["before"][0]) if edit["before"] else None
            if lib_dir in edit["after"] and lib_dir not in (before or ()):
                return True
        return False

    def _edits(self, *keys: str) -> list[Entry]:
        entries = self.survey.history.get(str(self.config.path), []) if self.config else []
        return [edit for entry in entries for edit in entry.get("edits", ()) if edit["keys"] == list(keys)]

    def engine_mentions(self, mark: str) -> bool | None:
        return mentions(self.host, self.engine.exe, mark) if self.engine else None

    def path(self, text: str) -> HostPath:
        return self.host.path(text, self.config.cwd if self.config else None)

    def configured(self, library: str) -> list[HostPath]:
        """The files, or rocBLAS's folder, that the library's variable names."""
        value = self.env.get(variables.PATHS[library], "")
        whole = library != HIPBLASLT or self.path(value).is_file()
        return [
            self.path(entry) for entry in ([value] if whole else value.split(self.host.separator)) if entry
        ]

    def offered(self, library: str, arch: str, version: str) -> list[HostPath]:
        """The files that the engine would try for a card, as things stand."""
        name, paths = table_name(arch, library, version), self.configured(library)
        if library != HIPBLASLT:
            return [path / name if path.is_dir() else path for path in paths]
        if paths or not self.engine or (self.abilities and not self.abilities.switch):
            return paths
        by_default = self.abilities and hardware.is_listed(arch, "table_on_by_default")
        switch = variables.switch(self.env)
        return [self.engine.tuning / name] if (by_default if switch is None else switch) else []


def survey(options: Options) -> Survey:
    outside = (options.engine, options.rocm_path, options.state_dir, *options.tables)
    host = Host(options.root, outside)
    options, paths, tables = _places(host, options)
    for folder in tables:
        if not folder.is_dir():
            raise BadInput(f"--tables {folder} is not a folder")
    setups, skipped = find_setups(host, paths.get("engine"), paths.get("config"), paths.get("cwd"))
    first = setups[0].config
    store = Store(
        paths.get("state_dir") or users.data_dir(host, "strata-setup", first.path if first else None)
    )
    rocm_path, output = paths.get("rocm_path"), paths.get("output")
    return Survey(host, options, setups, skipped, store, store.history(), rocm_path, tables, output)


def context(survey: Survey, setup: Setup) -> Context:
    config, engine = setup
    own = dict(config.env) if config else {}
    if survey.env_file and survey.is_ours(survey.env_file):
        own = survey.last_write(survey.env_file).get("env", {}) | own
    env = {**survey.host.env, **own}
    decided = env.get(variables.SWITCH) or env.get(variables.PATHS[HIPBLASLT])
    # The server honours `true` only for packages. We take `false` as the user's wish for any engine.
    if (
        config
        and not decided
        and (config.hipblaslt_table is False or (config.hipblaslt_table and config.is_component))
    ):
        env[variables.SWITCH] = "on" if config.hipblaslt_table else "off"
    folders: list[tuple[HostPath, Origin]] = [(folder, "option") for folder in survey.tables]
    folders.append((survey.store.folder, "state"))
    folders += [(folder, "engine") for folder in (engine.table_folders if engine else ())]
    folders.append((HostPath(Tree(None, survey.host.here.windows), resources.TABLES), "shipped"))
    return Context(survey, config, engine, own, env, Catalog(folders))


def _places(host: Host, options: Options) -> tuple[Options, dict[str, HostPath], list[HostPath]]:
    """Locate the options' paths. A report remembers its options, which fill in for those not given."""
    paths = {name: host.locate(value) for name in _PATH_OPTIONS if (value := getattr(options, name))}
    tables = [host.locate(folder) for folder in options.tables]
    try:
        if (cwd := host.locate(os.getcwd())).tree is host.tree and not host.captured:
            paths["cwd"] = cwd  # under a root, a folder outside it is none of the target's business
    except FileNotFoundError:
        pass
    given = {name: value for name in _TEXT_OPTIONS if (value := getattr(options, name)) not in (None, ())}
    now = {
        "given": given,
        "paths": {name: str(path) for name, path in paths.items()},
        "tables": [*map(str, tables)],
    }
    then: dict[str, Any] = host.observe("options", lambda: now)
    if not host.captured:
        return options, paths, tables
    cards = ("gpu", "arch") if options.gpu or options.arch else ()
    given = {name: value for name, value in then["given"].items() if name not in cards} | given
    paths = {name: host.path(text) for name, text in then["paths"].items()} | paths
    return Options(**vars(options) | given), paths, tables or [host.path(text) for text in then["tables"]]
