"""The facts that all run configs share: the host, the options' places, the engines and the state folder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from strata_setup.engine.discovery import Launcher, Places, checkouts_nearby, find_launchers
from strata_setup.errors import BadInput
from strata_setup.host import gpus, users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath, digest
from strata_setup.options import PATH_OPTIONS, Options
from strata_setup.state.benchmarks import Benchmarks, read_benchmarks
from strata_setup.state.folder import StateFolder
from strata_setup.state.journal import read_ledger, seeded_ledger
from strata_setup.state.ledger import Ledger
from strata_setup.state.stored import BadState
from strata_setup.state.unfinished import Unfinished, read_unfinished

_TEXT_OPTIONS = ("gpu", "arch", "hipblaslt_version", "rocblas_version", "format", "table_mode")


class CommonFacts(NamedTuple):
    host: Host
    options: Options  # its paths are in the fields below, as the target sees them
    rocm_path: HostPath | None
    table_folders: Sequence[HostPath]
    output: HostPath | None
    launchers: Sequence[Launcher]
    skipped: Sequence[str]  # why other configs were passed over
    broken: Sequence[BadInput]  # configs that cannot be read
    nearby: Sequence[HostPath]  # checkouts to offer, where no config was found
    state: StateFolder
    ledger: Ledger
    benchmarks: Benchmarks
    bad_state: Sequence[BadState]
    unfinished: Unfinished | None  # what a run was doing when it was killed

    @property
    def env_file(self) -> HostPath | None:
        """Where the variables go instead of into run configs."""
        return self.output or (None if self.launchers[0].config else self.state.env_file)

    @property
    def has_card(self) -> bool:
        """Whether something could be run on a GPU."""
        return self.host.live and not self.options.arch

    def is_as_we_left_it(self, file: HostPath) -> bool:
        line = self.ledger.line(file)

        def compare() -> bool:
            try:
                return bool(line and digest(file.read()) == line.sha256)
            except OSError:
                return False

        # In a report the file has lost its user names, so that only the answer can be kept.
        return bool(line) and self.host.observe(f"ours {file}", compare)


def open_host(options: Options) -> Host:
    return Host(options.root, (options.engine, options.rocm_path, options.state_dir, *options.tables))


def gather_common(options: Options, host: Host | None = None, *, tolerant: bool = False) -> CommonFacts:
    """A config that cannot be read may be the one that the user means, and is an error unless `tolerant`."""
    host = host or open_host(options)
    options, paths, tables = _places(host, options)
    for folder in tables:
        folder.require_folder("--tables")
    places = Places(paths.get("engine"), paths.get("config"), paths.get("cwd"))
    launchers = find_launchers(host, places, cache(lambda: options.arch or gpus.main_archs(host)))
    if launchers.broken and not tolerant:
        raise launchers.broken[0]
    config = launchers.found[0].config
    state = StateFolder(paths.get("state_dir") or users.state_dir(host, config.path if config else None))
    is_lost = not (config or places.engine or options.arch or "output" in paths)
    bad_state = []
    try:
        ledger = read_ledger(host, state)
    except BadState as trouble:
        ledger = seeded_ledger(host, state)
        bad_state.append(trouble)
    try:
        benchmarks = read_benchmarks(state)
    except BadState as trouble:
        benchmarks = Benchmarks()
        bad_state.append(trouble)
    try:
        unfinished = None if host.captured else read_unfinished(state)
    except BadState as trouble:
        unfinished = None
        bad_state.append(trouble)
    return CommonFacts(
        host=host,
        options=options,
        rocm_path=paths.get("rocm_path"),
        table_folders=tables,
        output=paths.get("output"),
        launchers=launchers.found,
        skipped=launchers.skipped,
        broken=launchers.broken,
        nearby=checkouts_nearby(host, places.cwd) if is_lost else [],
        state=state,
        ledger=ledger,
        benchmarks=benchmarks,
        bad_state=bad_state,
        unfinished=unfinished,
    )


def _places(host: Host, options: Options) -> tuple[Options, dict[str, HostPath], list[HostPath]]:
    """Locate the options' paths. A report remembers its options, which fill in for those not given."""
    paths = {name: host.locate(value) for name in PATH_OPTIONS if (value := getattr(options, name))}
    tables = [host.locate(folder) for folder in options.tables]
    if cwd := _current_folder(host):
        paths["cwd"] = cwd
    given = {name: value for name in _TEXT_OPTIONS if (value := getattr(options, name))}
    now = {
        "given": given,
        "paths": {name: str(path) for name, path in paths.items()},
        "tables": [*map(str, tables)],
    }
    then: dict[str, Any] = host.observe("options", lambda: now)
    if not host.captured:
        return options, paths, tables
    overruled = ("gpu", "arch") if options.gpu or options.arch else ()
    given = {name: value for name, value in then["given"].items() if name not in overruled} | given
    paths = {name: host.path(text) for name, text in then["paths"].items()} | paths
    return replace(options, **given), paths, tables or [host.path(text) for text in then["tables"]]


def _current_folder(host: Host) -> HostPath | None:
    """Under a root, a folder outside it is none of the target's business."""
    cwd = host.locate(host.cwd) if host.cwd and not host.captured else None
    return cwd if cwd and cwd.tree is host.tree else None
