"""Reading a target's facts from the host."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from strata_setup.blas import HIPBLASLT
from strata_setup.engine import model, variables
from strata_setup.engine.discovery import Target
from strata_setup.engine.log import Start
from strata_setup.engine.log_reader import read_log
from strata_setup.engine.model import EngineInputs
from strata_setup.errors import BadInput
from strata_setup.facts import devices as numbering
from strata_setup.facts import libraries, tables, unknowns
from strata_setup.facts.devices import Devices, archs_of
from strata_setup.facts.host import HostFacts, is_ours
from strata_setup.facts.settings import read_settings, set_aside_by_off
from strata_setup.facts.sharing import users_of, with_their_likes
from strata_setup.facts.target import Log, Setup, TargetFacts
from strata_setup.host import kfd
from strata_setup.host.distros import install_hints
from strata_setup.host.gpus import list_gpus
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.state.ledger import key

_CLOCK_SLACK = 2  # seconds: some file systems keep no finer times


def gather_setup(host: Host, facts: HostFacts, target: Target) -> Setup:
    """Read a target's settings, and find its ROCm installs."""
    config = target.config
    file = facts.env_file or (config.path if config else facts.state.env_file)
    record, written, lib_dirs, shell = read_settings(host, facts, target, file)
    env = {**shell, **(config.env if config else {})}
    in_the_search: dict[HostPath, str] = {}
    with host.noting(in_the_search):
        installs = libraries.find_installs(host, target, facts.rocm_path, env)
    paths = {entry: host.path(entry, config.cwd) for entry in config.lib_dirs} if config else {}
    paths |= {str(folder): folder for install in installs[:1] for folder in install.lib_dirs}
    # An env file feeds the same engine as the run config that it is planned for.
    names = [key(path) for path in (file, config and config.path) if path]
    return Setup(
        **vars(target),
        options=facts.options,
        state=facts.state,
        windows=host.windows,
        shell=shell,
        rocm_path=facts.rocm_path,
        env_file=facts.env_file,
        is_one_of_several=len(facts.discovered) > 1 and not facts.env_file,
        file=file,
        record=record,
        written=written,
        written_lib_dirs=lib_dirs,
        installs=installs,
        brings_own_rocm=libraries.brings_own_rocm(target),
        folders={entry: libraries.read_folder(path) for entry, path in paths.items()},
        install_hints=install_hints(host),
        set_aside_elsewhere={} if facts.ledger.record(file) else set_aside_by_off(facts),
        is_elsewhere=unknowns.is_elsewhere(host, target),
        unread=unknowns.before_loading(host, facts, target, env, installs, in_the_search),
        last_benchmark=next(filter(None, map(facts.benchmarks.results.get, names)), None),
        beaten=next(filter(None, map(facts.benchmarks.beaten.get, names)), None),
        last_search=facts.benchmarks.searches.get(key(file)),
    )


def gather_target(host: Host, facts: HostFacts, setup: Setup, wanted_lib_dirs: Sequence[str]) -> TargetFacts:
    """Read what the engine would have today, and with the `lib_dirs` that the planner would like."""
    logs, known = _read_own_logs(setup), tables.find_tables(host, facts, setup.engine)
    log = logs[0] if logs else None
    in_loading: dict[HostPath, str] = {}
    with host.noting(in_loading):
        before = reordered = libraries.load_libraries(host, setup, wanted_lib_dirs)
        if list(setup.written_lib_dirs) != list(wanted_lib_dirs):
            before = libraries.load_libraries(host, setup, setup.written_lib_dirs)
    devices = _find_devices(host, setup, reordered)
    if not before.loaded:  # it has a way of its own to its ROCm, which we cannot read, or does not start
        before = before._replace(libraries=reordered.libraries)
    if log and log.start and _is_newer_than_binaries(host, setup, log, before):
        is_same = before.libraries == reordered.libraries
        before = _with_logged_versions(before, log.start)
        reordered = reordered._replace(libraries=before.libraries) if is_same else reordered
    before, reordered = (
        tables.add_tables(host, facts, setup, devices, known, inputs) for inputs in (before, reordered)
    )
    logs = [_dated(host, setup, log, before, devices) for log in logs]
    found_own = (_found_own_table(before, log.current_start) for log in logs if log.current_start)
    before = before._replace(finds_own_table=frozenset().union(*found_own))
    places = tables.read_places(setup, before) | tables.read_places(setup, reordered)
    limits = {device: kfd.default_gtt_limit(host, device.gpu) for device in devices.selected}
    unread = host.observe(
        "unread", setup.file, look=lambda: unknowns.after_loading(setup, before, devices, in_loading)
    )
    our_places = [path for path in places if is_ours(host, facts.ledger, path)]
    return TargetFacts(
        **vars(replace(setup, unread=unread)),
        devices=devices,
        gtt_limits={device: limit for device, limit in limits.items() if limit},
        before=before,
        reordered=reordered._replace(finds_own_table=before.finds_own_table),
        tables=known,
        in_folders=tables.tables_in_folders(host, setup, before.env) if unread else (),
        places=places,
        our_places=frozenset(our_places),
        other_users=_other_users(host, facts, our_places),
        tuning_is_writable=_tuning_is_writable(host, setup),
        logs=logs,
    )


def _other_users(host: Host, facts: HostFacts, places: Sequence[HostPath]) -> dict[HostPath, HostPath]:
    """Find the copies that a config uses which this run does not plan, each with such a config."""
    planned = (
        [facts.env_file]
        if facts.env_file
        else [target.config.path for target in facts.discovered if target.config]
    )

    def first_user(place: HostPath) -> str | None:
        content = with_their_likes(host, facts, facts.ledger, planned)
        return next(map(str, users_of(host, facts, facts.ledger, place, but=content)), None)

    users = {place: host.observe("named", place, look=partial(first_user, place)) for place in places}
    return {place: host.path(user) for place, user in users.items() if user}


def _find_devices(host: Host, setup: Setup, inputs: EngineInputs) -> Devices:
    if setup.options.arch:
        return Devices()
    hip = inputs.loaded.get("amdhip64")
    folders = [setup.engine.folder] if setup.engine else []
    folders += [install.root / "bin" for install in setup.installs[:1]]
    inventory = list_gpus(
        host, libraries.library_env(host, setup, inputs), hip.path if hip else None, folders
    )
    rocm7 = inputs.is_rocm7 is not False  # Strata needs it, so an unknown one will be
    found = numbering.number(inventory, inputs.env, setup.config, windows=host.windows, rocm7=rocm7)
    return numbering.select(found, str(setup.options.gpu or ""), setup.config)


def _tuning_is_writable(host: Host, target: Target) -> bool | None:
    if not (target.engine and target.engine.folder.is_dir()):
        return None
    folder = target.engine.tuning if target.engine.tuning.exists() else target.engine.folder
    return folder.is_dir() and host.observe("writable", folder, look=lambda: os.access(folder.local, os.W_OK))


def _read_own_logs(target: Target) -> list[Log]:
    return [_read_own_log(path) for path in (target.config.logs if target.config else ()) if path.is_file()]


def _read_own_log(path: HostPath) -> Log:
    """Read a log that nobody asked for, so that one that cannot be read must not fail a pre-start hook."""
    try:
        return Log(path.local, path.resolve(), read_log(path))
    except BadInput as problem:
        return Log(path.local, path.resolve(), None, problem)


def _dated(host: Host, setup: Setup, log: Log, inputs: EngineInputs, devices: Devices) -> Log:
    """Add what has changed since a log's last start."""
    if not log.start:
        return log
    return log._replace(
        outdated=_is_outdated(host, setup, log, inputs, devices),
        superseded=_was_swapped(setup, log) or not _is_newer_than_binaries(host, setup, log, inputs),
    )


def _is_older(log: Log, files: Iterable[HostPath | None]) -> bool:
    changed = max((file.modified() for file in files if file), default=0)
    return bool(log.path and log.path.modified() < changed - _CLOCK_SLACK)


def _binaries(target: Target, inputs: EngineInputs) -> list[HostPath | None]:
    return [
        target.engine.exe if target.engine else None,
        *(found.path for found in inputs.libraries.values()),
    ]


def _is_newer_than_binaries(host: Host, setup: Setup, log: Log, inputs: EngineInputs) -> bool:
    return not host.observe("outdated", log.path, look=lambda: _is_older(log, _binaries(setup, inputs)))


def _is_outdated(host: Host, setup: Setup, log: Log, inputs: EngineInputs, devices: Devices) -> bool:
    """Tell whether the settings, a table or a binary have changed since a log's last start."""
    config = setup.config.path if setup.config else None
    opened = (model.predict(inputs, arch).file for arch in archs_of(devices.used))
    files = [config, setup.env_file, *(file.path for file in opened if file), *_binaries(setup, inputs)]
    files += [overlay.path for overlay in setup.overlays if variables.ours_in(overlay.env)]
    subjects = (config, log.path) if setup.config and setup.config.replicas else (config,)
    return host.observe("outdated", *subjects, look=lambda: _was_swapped(setup, log) or _is_older(log, files))


def _was_swapped(setup: Setup, log: Log) -> bool:
    marks = setup.record.outdated_start
    return bool(log.start and marks is not None and {log.start.place, log.start.mark} & {*marks.split("\n")})


def _with_logged_versions(inputs: EngineInputs, start: Start) -> EngineInputs:
    """Take from the log each version that nothing else tells."""
    logged = {
        blas: library._replace(version=version, source="log")
        for blas, library in inputs.libraries.items()
        if not library.version and (version := start.runtime_version(blas))
    }
    return inputs._replace(libraries={**inputs.libraries, **logged})


def _found_own_table(inputs: EngineInputs, start: Start) -> frozenset[str]:
    """Return the architectures for which a start, told of no table, loaded the one in `tuning/`."""
    if inputs.env.get(HIPBLASLT.variable) or variables.switch(inputs.env) is not None:
        return frozenset()
    looking = inputs._replace(finds_own_table=frozenset(start.archs))
    known = {arch for _, arch in inputs.kernels}
    return frozenset(
        line.arch
        for line in start.enabled
        if line.arch in known and line == model.expected_line(looking, line.arch) and line.blas is HIPBLASLT
    )
