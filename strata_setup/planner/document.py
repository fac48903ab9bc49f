"""A plan as JSON. `data/output.schema.json` describes the same shape, and the public API returns it."""

from collections.abc import Iterable
from typing import TypedDict

from strata_setup.catalog.table import HIPBLASLT
from strata_setup.host.paths import HostPath
from strata_setup.host.rocm import BLAS
from strata_setup.planner.findings import Finding
from strata_setup.planner.pipeline import Plan, Target


class GpuInfo(TypedDict):
    index: int | None
    arch: str | None
    physical_arch: str | None
    name: str | None
    vram_bytes: int | None
    pci: str | None
    integrated: bool
    selected: bool


class LibraryInfo(TypedDict):
    version: int | str | None
    path: str | None
    source: str | None


class InstallInfo(TypedDict):
    root: str
    lib_dirs: list[str]
    origin: str
    release: str | None
    wins: bool


class TableInfo(TypedDict):
    arch: str
    library: str
    state: str
    path: str | None
    rows: int | None
    ids: str
    active: bool


class FindingInfo(TypedDict):
    code: str
    level: str
    message: str
    fix: str | None


class TargetInfo(TypedDict):
    engine: str | None
    libraries: dict[str, LibraryInfo]
    lib_dirs: list[str]
    tables: list[TableInfo]
    env: dict[str, str]


class ConfigInfo(TargetInfo):
    path: str


class Document(TargetInfo):
    """What `--json` prints."""

    schema: int
    gpus: list[GpuInfo]
    installs: list[InstallInfo]
    findings: list[FindingInfo]
    configs: list[ConfigInfo]
    changes: list[str]  # the files that a write would change
    written: list[str]


def document(
    plan: Plan | None,
    findings: Iterable[Finding],
    changes: Iterable[HostPath] = (),
    written: Iterable[HostPath] = (),
) -> Document:
    """With no plan, as after a failure, every key is still there."""
    targets = plan.targets if plan else []
    first = targets[0] if targets else None
    return {
        "schema": 1,
        "gpus": _gpus(first) if first else [],
        "installs": _installs(first) if first else [],
        **_target(first),
        "findings": [
            {"code": code, "level": level, "message": text, "fix": fix} for code, level, text, fix in findings
        ],
        "configs": [
            {"path": str(each.context.config.path), **_target(each)}
            for each in targets
            if each.context.config
        ],
        "changes": [str(path) for path in changes],
        "written": [str(path) for path in written],
    }


def version_value(library: str, version: str | None) -> int | str | None:
    return int(version) if library == HIPBLASLT and version and version.isdecimal() else version


def _gpus(target: Target) -> list[GpuInfo]:
    return [
        {
            "index": card.index,
            "arch": card.arch,
            "physical_arch": card.physical_arch,
            "name": card.gpu.name,
            "vram_bytes": card.gpu.vram_bytes,
            "pci": card.gpu.pci,
            "integrated": card.gpu.integrated,
            "selected": card in target.cards.selected,
        }
        for card in target.cards.all
    ]


def _installs(target: Target) -> list[InstallInfo]:
    return [
        {
            "root": str(install.root),
            "lib_dirs": [str(folder) for folder in install.lib_dirs],
            "origin": install.origin,
            "release": install.release,
            "wins": rank == 0,
        }
        for rank, install in enumerate(target.runtime.installs)
    ]


def _target(target: Target | None) -> TargetInfo:
    if not target:
        unknown: LibraryInfo = {"version": None, "path": None, "source": None}
        return {
            "engine": None,
            "libraries": dict.fromkeys(BLAS, unknown),
            "lib_dirs": [],
            "tables": [],
            "env": {},
        }
    engine = target.context.engine
    return {
        "engine": str(engine.home) if engine else None,
        "libraries": {
            kind: {
                "version": version_value(kind, each.version),
                "path": _text(each.path),
                "source": each.source,
            }
            for kind, each in target.runtime.libraries.items()
        },
        "lib_dirs": list(target.runtime.lib_dirs),
        "tables": [
            {
                "arch": choice.arch,
                "library": choice.library.kind,
                "state": choice.state,
                "path": _text(target.table_path(choice)),
                "rows": len(choice.file.table.rows) if choice.file and choice.file.table else None,
                "ids": choice.ids,
                "active": choice.active,
            }
            for choice in target.choices
        ],
        "env": target.preview.variables,
    }


def _text(path: HostPath | None) -> str | None:
    return str(path) if path else None
