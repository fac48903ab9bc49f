"""Installed engines: checkouts in either layout, packages with their own ROCm, and the app's store."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from strata_setup.catalog.shapes import MODELS
from strata_setup.engine.abilities import Abilities, read_abilities
from strata_setup.host import chips, users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.rocm import sortable
from strata_setup.host.versions import build_identity

BUILD, MANIFEST = "BUILD.json", "engine-component.json"


class Engine(NamedTuple):
    """One installed engine."""

    exe: HostPath
    checkout: HostPath | None  # the folder that holds tools/hip
    packaged: bool
    backend: str | None
    version: str | None
    archs: tuple[str, ...]  # that it was built for; none: unknown
    lib_dirs: tuple[HostPath, ...]  # BUILD.json's
    hipblaslt_version: str | None
    listed: frozenset[HostPath]  # by the manifest: the engine refuses to start if one of these changes
    abilities: Abilities
    identity: str | None  # tells its executable from other builds

    @property
    def folder(self) -> HostPath:
        return self.exe.parent

    @property
    def home(self) -> HostPath:
        """What a user would call the engine's folder."""
        return self.checkout or self.folder

    @property
    def tuning(self) -> HostPath:
        return self.folder / "tuning"

    @property
    def table_folders(self) -> list[HostPath]:
        inside = ("engine/tuning", "tools/hip")
        return list(dict.fromkeys([self.tuning, *(self.checkout / name for name in inside if self.checkout)]))

    @property
    def bundle(self) -> list[HostPath]:
        """Where a package's own libraries may lie."""
        return [self.folder, *self.lib_dirs, self.folder / "rocm/bin"] if self.packaged else []

    @property
    def other_shape(self) -> str | None:
        """The store's name for the model that it is compiled for, if that is not the usual one."""
        shape = self.folder.parent.parent
        return shape.name if self.packaged and shape.parent.name == "shapes" else None


def read_engine(host: Host, exe: HostPath, homes: list[HostPath]) -> Engine:
    """Read what there is to know of an executable. `homes` are the folders that may be its checkout."""
    if not exe.resolve().parent.same(exe.parent):  # it finds its files from where it really lies
        exe = exe.resolve()
    folder = exe.parent
    facts = package_facts(folder)
    packaged = (folder / MANIFEST).is_file() or facts.get("source") == "prebuilt"
    checkout = next((home for home in (*homes, folder.parent) if (home / "tools/hip").is_dir()), None)
    backend = facts.get("backend") or ("hip" if facts.get("source") == "local-hip" else None)
    bundled_version = str(facts.get("hipblaslt_version"))
    listed = (entry.get("path") for entry in items_of(facts.get("files"), dict))
    return Engine(
        exe=exe,
        checkout=checkout,
        packaged=packaged,
        backend=str(backend) if backend else None,
        version=str(facts["version"]) if facts.get("version") else None,
        archs=archs_of(facts),
        lib_dirs=tuple(host.path(entry, folder) for entry in items_of(facts.get("lib_dirs"), str)),
        hipblaslt_version=bundled_version if packaged and bundled_version.isdecimal() else None,
        listed=frozenset(folder / name.replace("\\", "/") for name in listed if isinstance(name, str)),
        abilities=read_abilities(host, exe, None if packaged else checkout),
        identity=build_identity(host, exe),
    )


def package_facts(folder: HostPath) -> dict[str, Any]:
    """Return what a package's two manifests say. Every key is optional."""
    return (folder / BUILD).peek_json() | (folder / MANIFEST).peek_json()


def archs_of(facts: dict[str, Any]) -> tuple[str, ...]:
    """Return a manifest's architectures, from a list or from CMake's `gfx1100;gfx1101`."""
    return tuple(re.findall(r"gfx[\w-]+", str(facts.get("archs"))))


def executable_in(host: Host, folder: HostPath) -> HostPath:
    entrypoint = package_facts(folder).get("entrypoint")
    return folder / (entrypoint if isinstance(entrypoint, str) else "strata" + ".exe" * host.windows)


def is_package(folder: HostPath) -> bool:
    return (folder / MANIFEST).is_file() or ((folder / BUILD).is_file() and bool(folder.glob("strata*")))


def items_of(value: object, kind: type) -> list[Any]:
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


MAIN_COMPONENT = "component:strata-engine"


def current_package(
    host: Host, components: HostPath, cards: Sequence[str], reference: str = MAIN_COMPONENT
) -> HostPath | None:
    """Pick a HIP package as the server does: the pinned one, else the newest that serves one of the cards.

    Among those of one version, the first card's wins.
    """
    state = (components / ".updates/state.json").peek_json().get("engine")
    pinned = state.get("pinned") if isinstance(state, dict) and reference == MAIN_COMPONENT else None
    ranks = {}
    for folder in filter(is_package, components.glob(f"{_packages_folder(reference)}/[!.]*")):
        facts = package_facts(folder)
        if not _is_for_this_host(host, folder, facts):
            continue
        version, archs = str(facts.get("version") or folder.name.partition("-")[0]), archs_of(facts)
        served = [card for card in cards if not archs or any(chips.serves(arch, card) for arch in archs)]
        labels = (facts.get("variant"), facts.get("source"), folder.name.rpartition("-")[2])
        is_local = bool(facts.get("local")) or "local" in labels
        rdna2_only = bool(archs) and all(arch.startswith("gfx103") for arch in archs)
        serves_main = served[:1] == list(cards[:1])
        is_pinned = pinned in (version, folder.name)
        ranks[folder] = (
            is_pinned,
            not is_local,
            bool(served),
            sortable(version),
            serves_main,
            not rdna2_only,
        )
    return max(ranks, key=ranks.__getitem__, default=None)


def _packages_folder(reference: str) -> str:
    """Return the folder of a component's packages: `component:strata-q4-lite` has `shapes/q4_lite/engine`."""
    if reference == MAIN_COMPONENT:
        return "engine"
    program = reference.removeprefix("component:")
    listed = (model.package for model in MODELS.values() if model.own_engine == program)
    name = next(listed, None) or program.removeprefix("strata-").replace("-", "_")
    return f"shapes/{name}/engine"


def _is_for_this_host(host: Host, folder: HostPath, facts: dict[str, Any]) -> bool:
    is_hip = facts["backend"] == "hip" if "backend" in facts else "-hip" in folder.name
    for_windows = str(facts.get("platform") or folder.name.partition("-")[2]).startswith("win")
    return is_hip and for_windows == host.windows


def components_folder(host: Host) -> HostPath:
    return moved_by(host, "STRATA_COMPONENTS_DIR") or users.data_dir(host, app_name(host)) / "components"


def config_folders(host: Host) -> list[HostPath]:
    """List the app's folders of run configs, in the order in which it looks itself."""
    if only := moved_by(host, "STRATA_INSTALL_DIR"):
        return [only]
    data, store = moved_by(host, "STRATA_DATA_DIR"), components_folder(host).parent
    settings = (
        moved_by(host, "STRATA_SETTINGS_FILE") or users.config_dir(host, app_name(host)) / "settings.json"
    )
    first = [data / "install"] if data else []
    return [*first, *_listed(host, settings), store / "install", *_listed(host, store / "app-settings.json")]


def _listed(host: Host, settings: HostPath) -> list[HostPath]:
    return [host.path(entry) for entry in items_of(settings.peek_json().get("installs"), str)]


def app_name(host: Host) -> str:
    return "Strata" if host.windows else "strata"


def moved_by(host: Host, variable: str) -> HostPath | None:
    return host.path_from_env(host.env[variable]) if host.env.get(variable) else None
