"""The JSON that the commands print and the Python API returns, as in `data/output.schema.json`."""

from typing import Any, TypedDict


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
    evidence: str | None
    provenance: str | None
    id: str | None
    uncertain: str | None  # why the verdict may be wrong


class FindingInfo(TypedDict):
    code: str
    level: str
    message: str
    fix: str | None
    configs: list[str]  # the run configs that it holds for


class TargetInfo(TypedDict):
    engine: str | None
    libraries: dict[str, LibraryInfo]
    lib_dirs: list[str]
    tables: list[TableInfo]
    env: dict[str, str]


class ConfigInfo(TargetInfo):
    path: str


class _OfSomeCommands(TypedDict, total=False):
    log: dict[str, Any]
    tuning: list[dict[str, Any]]
    files: list[dict[str, Any]]
    bench: dict[str, Any]


class Document(TargetInfo, _OfSomeCommands):
    """What `--json` prints."""

    schema: int
    gpus: list[GpuInfo]
    installs: list[InstallInfo]
    findings: list[FindingInfo]
    configs: list[ConfigInfo]
    changes: list[str]  # the files that a write would change
    written: list[str]
    exit_code: int
