"""Finding the engine and its run configs: where the user points, else here, else in the app's store."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from strata_setup.catalog.shapes import MODELS, Model, model_named
from strata_setup.engine import install
from strata_setup.engine.config import RunConfig, config_files, read_config
from strata_setup.engine.install import Engine
from strata_setup.engine.launch import as_started
from strata_setup.errors import BadInput
from strata_setup.host import hardware, rocm, users
from strata_setup.host.hardware import Gpu
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

_IMAGE_CONFIGS, _IMAGE_PACKAGES = "/data/install", "/opt/strata/components"  # in the official image


@dataclass(frozen=True)
class Target:
    """One way that the engine gets started: from a run config, or without one by hand, from an env file."""

    config: RunConfig | None
    engine: Engine | None

    @property
    def lacks_package(self) -> bool:
        """Whether its config names a component that is not installed."""
        return bool(self.config and self.config.is_component and not self.engine)

    @property
    def model(self) -> Model:
        """The model that it runs. An engine that is made for one model beats the config's `arch`."""
        config, shape = self.config, self.engine.other_shape if self.engine else None
        for model in MODELS.values():
            is_named = config and model.own_engine and config.program.startswith(model.own_engine)
            if is_named or (shape and shape == model.package):
                return model
        return model_named(shape or (config.arch if config else None))


class Discovery(NamedTuple):
    """What the search for run configs found."""

    targets: list[Target]  # at least one
    skipped: list[str]  # why each other config was passed over
    broken: list[BadInput]  # files named as run configs that cannot be read


def find_targets(
    host: Host,
    named_engine: HostPath | None,
    named_config: HostPath | None,
    cwd: HostPath | None,
    gpus: Sequence[Gpu],
    remembered: Sequence[HostPath] = (),
) -> Discovery:
    """Find the run configs and their engines. `remembered` configs take the place of a search.

    The server chooses among packages by the `gpus`.
    """
    home = _home(named_engine, None if named_config else cwd)
    package = home if home and install.is_package(home) else None
    store = _store_around(home) if home and not package else None
    stores = [*([store / "components"] if store else []), install.components_folder(host)]

    @cache
    def engine_at(exe: HostPath, *homes: HostPath) -> Engine:
        return install.read_engine(host, exe, list(homes))

    def engine_in(folder: HostPath | None) -> Engine | None:
        return engine_at(install.executable_in(host, folder)) if folder else None

    def engine_of(config: RunConfig) -> Engine | None:
        if not config.is_component:
            exe = host.path(config.exe or "strata", config.cwd)
            return engine_at(exe, *filter(None, [home]), config.cwd, config.path.parent)
        beside = config.path.parent.parent / "components"
        images = [host.path(_IMAGE_PACKAGES)] if config.path.parent == host.path(_IMAGE_CONFIGS) else []
        named = package if config.exe == install.MAIN_COMPONENT else None
        cards = _cards(host, gpus, config)
        return engine_in(named or _picked(host, [beside, *stores, *images], cards, config.exe))

    files = [named_config] if named_config else remembered or _config_files(host, home, package, store)
    configs, broken = _read_configs(host, files, named_config)
    found, skipped = [], []
    for config in configs:
        engine = engine_of(config)
        if package and not named_config and not (engine and engine.folder.same(package)):
            continue
        if reason := _why_skipped(host, config, engine):
            skipped.append(f"{config.path} {reason}")
        else:
            found.append(Target(config, engine))
    if named_config and skipped:
        raise BadInput(skipped[0])
    if not found:
        folder = home / "engine" if home and not store else _picked(host, stores, _cards(host, gpus, None))
        found = [Target(None, engine_in(package or folder))]
    return Discovery(found, skipped, broken)


def is_engine_here(cwd: HostPath | None) -> bool:
    return bool(_home(None, cwd))


def checkouts_nearby(host: Host, cwd: HostPath | None) -> list[HostPath]:
    """Look where people keep Strata. These are only ever offered, since nobody has pointed at them."""

    def look() -> list[str]:
        parents = [*filter(None, [cwd, users.home_dir(host)]), host.path("/opt"), host.path("/srv")]
        folders = dict.fromkeys(folder for parent in parents for folder in parent.glob("*[Ss]trata*"))
        return [str(folder) for folder in folders if _has_config(_inner(folder))]

    return [host.path(text) for text in host.observe("nearby", look=look)]


def _home(named_engine: HostPath | None, cwd: HostPath | None) -> HostPath | None:
    if named_engine:
        named_engine.require_folder("--engine")
        if (split := named_engine / "terminal").is_dir():
            split.require_folder("the engine's folder")
        return _inner(named_engine)
    here = _inner(cwd) if cwd else None
    return here if here and _is_engine(here) else None


def _inner(folder: HostPath) -> HostPath:
    """Return the folder with all that we need, which the split layout calls `terminal/`."""
    split = folder / "terminal"
    return split if any(split.glob(name) for name in ("setup.py", "tools", "strata-*.json")) else folder


def _store_around(home: HostPath) -> HostPath | None:
    """Return the folder with `components/`, unless `home` has an engine or configs of its own."""
    if config_files(home) or install.is_package(home / "engine"):
        return None
    around = [home, home.parent] if home.name in ("terminal", "components") else [home]
    return next((folder for folder in around if (folder / "components/engine").is_dir()), None)


def _is_engine(folder: HostPath) -> bool:
    is_checkout = (folder / "tools/hip").is_dir() or install.is_package(folder / "engine")
    return is_checkout or install.is_package(folder) or _has_config(folder)


def _has_config(folder: HostPath) -> bool:
    return any("exe" in file.peek_json() for file in config_files(folder))


def _read_configs(
    host: Host, files: Sequence[HostPath], named: HostPath | None
) -> tuple[list[RunConfig], list[BadInput]]:
    configs, broken = [], []
    for file in files:
        try:
            config = read_config(host, file)
        except BadInput as error:  # it may be the very config that the user means
            broken.append(BadInput(str(error), error.fix or "repair it, or name another with --config"))
            continue
        if config:
            configs.append(as_started(host, config))
        elif named:
            raise BadInput(f'{file} is not a run config: expected an object with "exe" and a list "args"')
    return configs, broken


def _config_files(
    host: Host, home: HostPath | None, package: HostPath | None, store: HostPath | None
) -> list[HostPath]:
    if store and not config_files(store / "install"):  # the official image keeps them in its volume
        folders = [*map(_inner, install.config_folders(host)), host.path(_IMAGE_CONFIGS)]
    elif home and not package:
        folders = [home, (store or home) / "install"]
    else:
        folders = [_inner(folder) for folder in install.config_folders(host)]
    if package:  # its configs lie in a checkout around it, or in the store
        folders = [package, package.parent, package.parent.parent.parent / "install", *folders]
    for folder in filter(HostPath.is_dir, folders):
        folder.require_folder("the engine's folder")
    files = {file.resolve(): file for folder in folders for file in config_files(folder)}
    return list(files.values())


def _cards(host: Host, gpus: Sequence[Gpu], config: RunConfig | None) -> list[str]:
    """List the discrete cards' architectures, else all.

    The main card's is first: the first that is named or made visible, else the one with the most memory.
    """
    env = {**host.env, **(config.env if config else {})}
    listed = [gpus[at] for at in hardware.rocr_mask(env.get(hardware.ROCR), gpus)]
    mask = ",".join(map(str, config.prompt_gpus if config else ())) or env.get(hardware.HIP)
    visible = [listed[at] for at in hardware.hip_mask(mask, listed)] if mask or hardware.ROCR in env else []
    ordered = [*visible, *sorted(gpus, key=lambda gpu: -(gpu.vram_bytes or 0))]
    discrete = [gpu for gpu in ordered if not gpu.integrated and not gpu.legacy]
    return list(dict.fromkeys(gpu.arch for gpu in discrete or ordered if gpu.arch))


def _picked(
    host: Host, stores: list[HostPath], cards: Sequence[str], reference: str = install.MAIN_COMPONENT
) -> HostPath | None:
    picks = (install.current_package(host, store, cards, reference) for store in stores)
    return next(filter(None, picks), None)


def _why_skipped(host: Host, config: RunConfig, engine: Engine | None) -> str | None:
    if config.is_foreign(host):
        return "was written for another operating system"
    if backend := config.backend or (engine and engine.backend):
        return None if backend == "hip" else "is not for AMD cards: its backend is not hip"
    for_hip = engine and (engine.folder.name == "build-hip" or engine.abilities.loaders)
    names_rocm = any(
        "rocm" in entry.lower() or rocm.is_rocm_dir(host.path(entry, config.cwd)) for entry in config.lib_dirs
    )
    return None if for_hip or names_rocm else 'does not look like an AMD config: it has no "backend": "hip"'
