"""The tables that matter to a target: those that can be found, and those that its variables lead to."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from strata_setup.blas import BOTH, HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog import files
from strata_setup.catalog.files import Provenance, TableFile
from strata_setup.catalog.ids import Build, Fit
from strata_setup.catalog.kernels import find_kernels
from strata_setup.catalog.table import table_name
from strata_setup.engine import model, variables
from strata_setup.engine.abilities import Abilities
from strata_setup.engine.discovery import Target
from strata_setup.engine.install import Engine
from strata_setup.engine.model import EngineInputs
from strata_setup.facts.carrying import check_table
from strata_setup.facts.devices import Devices, archs_of
from strata_setup.facts.host import HostFacts, is_ours
from strata_setup.facts.libraries import with_whole_kernel_paths
from strata_setup.facts.target import Setup
from strata_setup.host import chips, kfd
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library
from strata_setup.options import ARCH


def find_tables(host: Host, facts: HostFacts, engine: Engine | None) -> list[TableFile]:
    """List every table that can be found, in the order of search."""
    folders = engine.table_folders if engine else []
    beside_engine = (file for folder in folders for file in files.tables_in(folder, "engine"))
    engines_own = [file for file in beside_engine if not is_ours(host, facts.ledger, file.path)]
    return [*facts.given_tables, *facts.kept_tables, *engines_own, *facts.shipped_tables]


def open_build(host: Host, target: Target, inputs: EngineInputs, blas: Blas, arch: str) -> Build:
    """Return the build of a library that the engine loads. There need be no card of that architecture."""
    library, env = inputs.libraries[blas], with_whole_kernel_paths(host, target, inputs.env)
    return Build(host, library, arch, find_kernels(host, library, arch, env))


def add_tables(
    host: Host,
    facts: HostFacts,
    setup: Setup,
    devices: Devices,
    tables: Sequence[TableFile],
    inputs: EngineInputs,
) -> EngineInputs:
    """Complete the inputs that `load_libraries` began, with the engine's abilities, kernels and tables."""
    engine, choices = setup.engine, setup.record.choices
    envs = [inputs.env, setup.env_with({**setup.written, **choices.set_aside})]  # today's, and after --on
    envs += [{**inputs.env, **overlay.env} for overlay in setup.overlays]
    named = {text: file for env in envs for text, file in _named_files(host, setup, env)}
    tabled = [file.table.arch for file in named.values() if file.table]
    if setup.options.arch:  # we look at no card, so only their tables tell of the others
        tabled += [file.name.partition("-")[0] for file in _in_folders(host, setup, inputs.env)]
    valid = [arch for arch in tabled if re.fullmatch(ARCH, arch)]
    archs = list(dict.fromkeys([*setup.options.arch, *archs_of(devices.all), *valid]))
    builds = {(blas, arch): open_build(host, setup, inputs, blas, arch) for blas in BOTH for arch in archs}
    reached = named | dict(_files_in_folders(host, setup, envs, list(builds.values())))
    given = {text: _identify(host, facts, engine, file, tables) for text, file in reached.items()}
    # To choose a table is to say that the config's model computes its shapes, also after an upgrade.
    chosen = [file.table.shapes for file in tables if file.table and file.id in choices.tables.values()]
    known_shapes = frozenset().union(*map(setup.model.shapes, BOTH), *chosen)
    return inputs._replace(
        files=given,
        overlays={arch: laid for arch in archs if any(laid := _overlays(setup, devices, arch))},
        kernels={slot: build.kernels for slot, build in builds.items()},
        fits={
            (file.data, build.arch): fit
            for build in builds.values()
            for file, fit in _check_ids(build, list(given.values()), tables)
        },
        abilities=_abilities(setup),
        built_for=engine.archs if engine else (),
        shapes=known_shapes if setup.model.is_known else None,
        tuning=str(engine.tuning) if engine else None,
        windows=host.windows,
        cwsr=any(arch in chips.CWSR_UNSAFE for arch in archs)
        and kfd.cwsr_is_on(host, has_card=not setup.options.arch),
        integrated=frozenset(archs_of(device for device in devices.used if device.gpu.integrated)),
    )


def _overlays(setup: Setup, devices: Devices, arch: str) -> list[dict[str, str]]:
    """Return what is laid over the config's variables, for each engine that runs on such a card."""
    numbers = {device.number for device in devices.all if device.arch == arch}
    common: dict[str, str] = {}
    replicas = []
    for overlay in setup.overlays:
        if overlay.kind != "replica":
            common |= variables.ours_in(overlay.env)
        elif numbers.intersection(overlay.gpus) or not (overlay.gpus and devices.all):
            replicas.append({**common, **overlay.env})
    return replicas or [common]


def _abilities(target: Target) -> Abilities:
    if target.model.own_engine:
        return Abilities(readable=True, recognised=True)
    return target.engine.abilities if target.engine else Abilities()


def read_places(setup: Setup, inputs: EngineInputs) -> dict[HostPath, TableFile]:
    """Read what lies where we might put a copy of a table."""
    folders = [setup.state.shipped_copies, setup.state.rocblas_copies]
    folders += [setup.engine.tuning] if setup.engine else []
    names = [table_name(arch, blas, inputs.libraries[blas].version or "") for blas, arch in inputs.kernels]
    paths = (folder / name for folder in folders for name in names)
    return {path: files.load(path) for path in paths if path.exists()}


def _check_ids(
    build: Build, given: Sequence[TableFile], tables: Sequence[TableFile]
) -> Iterator[tuple[TableFile, Fit]]:
    """Check the tables whose headers suit a build."""
    candidates = [file for file in tables if file.is_named_for(build.arch, build.library)]
    for file in (*candidates, *given):
        if file.table and file.rows and not model.judge_header(file.table, build.arch, build.library):
            yield file, check_table(build, file, [*tables, *given])


def _identify(
    host: Host, facts: HostFacts, engine: Engine | None, file: TableFile, tables: Sequence[TableFile]
) -> TableFile:
    """Say whose table the engine is given. It may be a copy, and then has the history of its original."""
    given = replace(file, origin="config", is_in_state=facts.state.holds(file.path))
    twins = [
        twin
        for twin in tables
        if twin.data == file.data
        and (twin.path.same(file.path) if twin.is_damaged else _is_named_alike(twin, file))
    ]
    if twins:
        original = min(twins, key=lambda twin: (not twin.is_damaged, not twin.record))
        original = replace(
            original, listed_names=file.listed_names or original.listed_names, bad_names=file.bad_names
        )
        return replace(
            original, path=file.path, name=file.name, origin="config", is_in_state=given.is_in_state
        )
    if given.is_in_state or is_ours(host, facts.ledger, file.path):
        record = facts.ledger.record(file.path)
        # Tables from anywhere are gathered in the rocBLAS folder, and this one is none that we know.
        is_gathered = facts.state.rocblas_copies in (file.path.parent, file.path.parent.parent)
        unrecorded: Provenance = "config" if is_gathered else "shipped"
        return replace(given, provenance=(record and record.provenance) or unrecorded)
    return replace(
        given, provenance="engine" if engine and file.path.parent.same(engine.tuning) else "config"
    )


def _is_named_alike(twin: TableFile, file: TableFile) -> bool:
    return bool(
        file.table
        and twin.is_named_for(file.table.arch, Library(file.table.blas, version=file.table.version))
    )


def _named_files(host: Host, target: Target, env: Mapping[str, str]) -> Iterator[tuple[str, TableFile]]:
    """Yield each file that a variable names, with its spelling there."""
    for blas in BOTH:
        value = env.get(blas.variable, "")
        is_list = not blas.takes_folder and not _path(host, target, value).is_file()
        for text in filter(None, value.split(host.separator) if is_list else [value]):
            path = _path(host, target, text)
            if not (blas.takes_folder and path.is_dir()):
                yield text, files.load(path)


def tables_in_folders(host: Host, target: Target, env: Mapping[str, str]) -> list[TableFile]:
    """List the tables in the folders that the engine is told to look in, whatever they are for."""
    found = (files.load(path) for path in _in_folders(host, target, env))
    return [replace(file, origin="config", provenance="config") for file in found if file.table]


def _in_folders(host: Host, target: Target, env: Mapping[str, str]) -> list[HostPath]:
    folders = [_path(host, target, env[ROCBLAS.variable])] if env.get(ROCBLAS.variable) else []
    if target.engine and variables.switch(env):
        folders.append(target.engine.tuning)
    return [file for folder in folders for file in folder.glob("gfx*.txt")]


def _files_in_folders(
    host: Host, target: Target, envs: Sequence[Mapping[str, str]], builds: Sequence[Build]
) -> Iterator[tuple[str, TableFile]]:
    """Yield the files that the engine finds by their names."""
    for build in builds:
        blas = build.library.blas
        name = table_name(build.arch, blas, build.library.version or "")
        folders = [env.get(blas.variable) for env in envs] if blas.takes_folder else []
        if target.engine and blas is HIPBLASLT:
            folders.append(str(target.engine.tuning))
        for folder in filter(None, folders):
            if (file := files.load(_path(host, target, folder) / name)).is_unread or file.path.exists():
                yield model.inside(folder, name), file


def _path(host: Host, target: Target, text: str) -> HostPath:
    return host.path(text, target.config.cwd if target.config else None)
