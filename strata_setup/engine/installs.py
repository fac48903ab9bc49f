"""An installed engine: a checkout in either layout, or a package with its own ROCm."""

import re
from typing import Any, NamedTuple

from strata_setup.engine.abilities import Abilities, read_abilities
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

BUILD, MANIFEST = "BUILD.json", "engine-component.json"


class Engine(NamedTuple):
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
    def has_other_shapes(self) -> bool:
        """Whether it is one of the store's engines for other models, whose products we do not know."""
        return self.packaged and self.folder.parent.parent.parent.name == "shapes"


def read_engine(host: Host, exe: HostPath, homes: list[HostPath]) -> Engine:
    """`homes` are the folders that may be its checkout."""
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
    )


def package_facts(folder: HostPath) -> dict[str, Any]:
    """What its two manifests say. Every key is optional."""
    return (folder / BUILD).peek_json() | (folder / MANIFEST).peek_json()


def archs_of(facts: dict[str, Any]) -> tuple[str, ...]:
    """A list, or CMake's `gfx1100;gfx1101`."""
    return tuple(re.findall(r"gfx[\w-]+", str(facts.get("archs"))))


def executable_in(host: Host, folder: HostPath) -> HostPath:
    entrypoint = package_facts(folder).get("entrypoint")
    return folder / (entrypoint if isinstance(entrypoint, str) else "strata" + ".exe" * host.windows)


def is_package(folder: HostPath) -> bool:
    return (folder / MANIFEST).is_file() or ((folder / BUILD).is_file() and bool(folder.glob("strata*")))


def items_of(value: object, kind: type) -> list[Any]:
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []
