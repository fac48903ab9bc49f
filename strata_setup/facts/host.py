"""The facts that all targets share: the options' places, the run configs and the state folder."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from strata_setup.catalog.files import TableFile, shipped_tables, tables_in
from strata_setup.engine.discovery import Target, checkouts_nearby, find_targets, is_engine_here
from strata_setup.errors import BadInput
from strata_setup.host import gpus, users
from strata_setup.host.hardware import Gpu
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.options import PATH_OPTIONS, Options
from strata_setup.state import load, migrate
from strata_setup.state.folder import BadState, StateFolder
from strata_setup.state.ledger import IntentLog, Ledger
from strata_setup.state.results import Benchmarks

T = TypeVar("T")
_TEXT_OPTIONS = ("gpu", "arch", "hipblaslt_version", "rocblas_version", "format", "table_mode")


@dataclass(frozen=True)
class HostFacts:
    """What holds for the whole host."""

    options: Options  # its paths are in the fields below, as the target machine sees them
    has_card: bool  # something could be run on a GPU
    rocm_path: HostPath | None
    output: HostPath | None
    env_file: HostPath | None  # where the variables go instead of into run configs
    discovered: Sequence[Target]  # at least one
    skipped: Sequence[str]  # why other configs were passed over
    broken: Sequence[BadInput]  # configs that cannot be read
    gone: Sequence[HostPath]  # configs that we have set up, and have not yet said that we miss
    nearby: Sequence[HostPath]  # checkouts to offer, where no config was found
    given_tables: Sequence[TableFile]  # in the folders of --tables
    kept_tables: Sequence[TableFile]  # in the user's library, the newest first
    shipped_tables: Sequence[TableFile]
    state: StateFolder
    ledger: Ledger
    benchmarks: Benchmarks
    bad_state: Sequence[BadState]
    unread: Mapping[HostPath, str]  # of the engines' files and the user's library, and why
    unfinished: IntentLog | None  # what a run was doing when it was killed


def open_host(options: Options) -> Host:
    """Open the machine that the options mean: this one, a root, or a report."""
    host = Host(options.root, (options.engine, options.rocm_path, options.state_dir, *options.tables))
    if host.captured:
        migrate.report(host)
    return host


def gather_host(
    host: Host, options: Options, *, tolerant: bool = False, undone: Sequence[HostPath] = ()
) -> HostFacts:
    """Gather the facts that all targets share.

    A config that cannot be read may be the one that the user means, and is an error unless `tolerant`.
    Configs that have just been `undone` count as set up, one last time.
    """
    options, paths, table_folders = _locate_options(host, options)
    for folder in table_folders:
        folder.require_folder("--tables")
    given_tables = [file for folder in table_folders for file in tables_in(folder, "option")]
    for file in given_tables:
        if file.bad_names and not tolerant:
            raise file.bad_names
    cards = [Gpu(arch) for arch in options.arch] or gpus.known_gpus(host)
    unread: dict[HostPath, str] = {}
    with host.noting(unread):
        targets, skipped, broken = find_targets(
            host, paths.get("engine"), paths.get("config"), paths.get("cwd"), cards
        )
    config = targets[0].config
    state = StateFolder(paths.get("state_dir") or users.state_dir(host, config.path if config else None))
    is_lost = not (config or broken or options.arch or "engine" in paths or "output" in paths)
    with host.noting(unread):
        kept_tables, bad_state = load.read_library(state)

    def unless_damaged(read: Callable[[], T]) -> T | None:
        try:
            return read()
        except BadState as trouble:
            bad_state.append(trouble)
            return None

    ledger = unless_damaged(lambda: load.read_ledger(host, state)) or load.ledger_from_journal(host, state)
    gone: list[HostPath] = []
    if is_lost and not is_engine_here(paths.get("cwd")):
        remembered, gone = _set_up_earlier(host, ledger)
        if remembered := list(dict.fromkeys([*undone, *remembered])):
            with host.noting(unread):
                targets, skipped, broken = find_targets(host, None, None, None, cards, remembered)
    if broken and not tolerant:
        raise broken[0]
    variables_file = paths.get("output") or (None if targets[0].config else state.env_file)
    return HostFacts(
        options=options,
        has_card=host.live and not options.arch,
        rocm_path=paths.get("rocm_path"),
        output=paths.get("output"),
        env_file=variables_file,
        discovered=targets,
        skipped=skipped,
        broken=broken,
        gone=gone,
        nearby=checkouts_nearby(host, paths.get("cwd")) if is_lost and not targets[0].config else [],
        given_tables=given_tables,
        kept_tables=kept_tables,
        shipped_tables=shipped_tables(host),
        state=state,
        ledger=ledger,
        benchmarks=unless_damaged(lambda: load.read_benchmarks(state)) or Benchmarks(),
        unfinished=None if host.captured else unless_damaged(lambda: load.read_intent_log(state)),
        bad_state=bad_state,
        unread=unread,
    )


def _set_up_earlier(host: Host, ledger: Ledger) -> tuple[list[HostPath], list[HostPath]]:
    """Return the configs that we have set up: those that may be there, and those that have newly gone."""
    remembered, gone = [], []
    for name, record in ledger.files.items():
        if not record.is_set_up:
            continue
        link = host.path(record.link or name)
        file = link if link.same(host.path(name)) else host.path(name)
        if not _is_gone(file):
            remembered.append(file)
        elif not record.is_forgotten:
            gone.append(file)
    return remembered, gone


def _is_gone(file: HostPath) -> bool:
    """Tell whether a file is surely absent, and not just out of our reach."""
    try:
        os.stat(file.local)
    except OSError as error:
        return isinstance(error, (FileNotFoundError, NotADirectoryError))
    return False


def is_ours(host: Host, ledger: Ledger, file: HostPath) -> bool:
    """Tell whether a file is wholly ours, and as we left it.

    In a report the file has lost its user names, so that only the answer can be kept.
    """
    has_record = bool(ledger.record(file))
    return has_record and host.observe("ours", file, look=lambda: ledger.owns(file, _content(file)))


def _content(file: HostPath) -> bytes | None:
    try:
        return file.read()
    except OSError:
        return None


def _locate_options(host: Host, options: Options) -> tuple[Options, dict[str, HostPath], list[HostPath]]:
    """Locate the options' paths. A report remembers its options, which fill in for those not given."""
    paths = {name: host.locate(value) for name in PATH_OPTIONS if (value := getattr(options, name))}
    tables = [host.locate(folder) for folder in options.tables]
    cwd = host.locate(host.cwd) if host.cwd and not host.captured else None
    if cwd and cwd.tree is host.tree:  # under a root, a folder outside it is none of the target's business
        paths["cwd"] = cwd
    given = {name: value for name in _TEXT_OPTIONS if (value := getattr(options, name))}
    now = {
        "given": given,
        "paths": {name: str(path) for name, path in paths.items()},
        "tables": [*map(str, tables)],
    }
    then: dict[str, Any] = host.observe("options", look=lambda: now)
    if not host.captured:
        return options, paths, tables
    overruled = ("gpu", "arch") if options.gpu or options.arch else ()
    given = {name: value for name, value in then["given"].items() if name not in overruled} | given
    paths = {name: host.path(text) for name, text in then["paths"].items()} | paths
    return replace(options, **given), paths, tables or [host.path(text) for text in then["tables"]]
