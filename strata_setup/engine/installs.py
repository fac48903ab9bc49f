"""An installed engine: a checkout in either layout, or a package with its own ROCm."""

from typing import Any, NamedTuple

from strata_setup.engine.abilities import Abilities, read_abilities
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.rocm import sortable

BUILD, MANIFEST = "BUILD.json", "engine-component.json"


class Engine(NamedTuple):
    exe: HostPath
    checkout: HostPath | None  # the folder that holds tools/hip
    packaged: bool
    backend: str | None
    lib_dirs: tuple[HostPath, ...]  # BUILD.json's
    hipblaslt_version: str | None
    listed: frozenset[HostPath]  # by the manifest: the engine refuses to start if one of these changes
    abilities: Abilities | None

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
        return [self.tuning, *(self.checkout / name for name in inside if self.checkout)]

    @property
    def bundle(self) -> list[HostPath]:
        """Where a package's own libraries may lie."""
        return [self.folder, *self.lib_dirs, self.folder / "rocm/bin"] if self.packaged else []


def read_engine(host: Host, exe: HostPath, homes: list[HostPath]) -> Engine:
    """`homes` are the folders that may be its checkout."""
    if not exe.resolve().parent.same(exe.parent):  # it finds its files from where it really lies
        exe = exe.resolve()
    folder = exe.parent
    build, manifest = (folder / BUILD).peek_json(), (folder / MANIFEST).peek_json()
    version = build.get("hipblaslt_version")
    backend = manifest.get("backend") or build.get("backend")
    listed = (entry.get("path") for entry in items_of(manifest.get("files"), dict))
    packaged = bool(manifest) or build.get("source") == "prebuilt"
    checkouts = (home for home in (*homes, folder.parent) if (home / "tools/hip").is_dir())
    return Engine(
        exe=exe,
        checkout=next(checkouts, None),
        packaged=packaged,
        backend=str(backend) if backend else "hip" if build.get("source") == "local-hip" else None,
        lib_dirs=tuple(host.path(entry, folder) for entry in items_of(build.get("lib_dirs"), str)),
        hipblaslt_version=str(version) if packaged and str(version).isdecimal() else None,
        listed=frozenset(folder / name.replace("\\", "/") for name in listed if isinstance(name, str)),
        abilities=read_abilities(host, exe),
    )


def executable_in(host: Host, folder: HostPath) -> HostPath:
    entrypoint = (folder / MANIFEST).peek_json().get("entrypoint")
    return folder / (entrypoint if isinstance(entrypoint, str) else "strata" + ".exe" * host.windows)


def is_package(folder: HostPath) -> bool:
    return (folder / MANIFEST).is_file() or ((folder / BUILD).is_file() and bool(folder.glob("strata*")))


def current_package(host: Host, components: HostPath) -> HostPath | None:
    """The HIP package that `component:strata-engine` stands for: the pinned one, else the newest."""
    state = (components / ".updates/state.json").peek_json().get("engine")
    pinned = state.get("pinned") if isinstance(state, dict) else None
    ranked = []
    for folder in filter(is_package, components.glob("engine/[!.]*")):
        facts = (folder / BUILD).peek_json() | (folder / MANIFEST).peek_json()
        version = str(facts.get("version") or folder.name.partition("-")[0])
        for_windows = str(facts.get("platform") or folder.name.partition("-")[2]).startswith("win")
        if (
            facts.get("backend", "hip" if "-hip" in folder.name else None) == "hip"
            and for_windows == host.windows
        ):
            ranked.append(((pinned in (version, folder.name), sortable(version)), folder))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def items_of(value: object, kind: type) -> list[Any]:
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []
