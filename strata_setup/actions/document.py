"""The JSON that the commands print and the Python API returns.

These types are its one definition: `scripts/write_schema.py` makes `data/output.schema.json` from them.
"""

from collections.abc import Sequence
from typing import Literal, TypedDict, cast

from strata_setup.actions import preview
from strata_setup.actions.result import Result
from strata_setup.blas import BOTH
from strata_setup.catalog.files import Origin, Provenance
from strata_setup.catalog.ids import Ids
from strata_setup.errors import Exit
from strata_setup.findings import Finding, Level
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library, Source
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.messages.status import doubt_on
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.status import Evidence, State, Status
from strata_setup.state.results import Arm, SpeedVerdict, TrialVerdict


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
    source: Source | None


class InstallInfo(TypedDict):
    root: str
    lib_dirs: list[str]
    origin: str
    release: str | None
    wins: bool


class TableInfo(TypedDict):
    arch: str
    library: str
    status: Status
    state: State
    path: str | None
    rows: int | None
    ids: Ids
    active: bool
    evidence: Evidence | None
    provenance: Provenance | None
    id: str | None
    uncertain: str | None  # why the card may not run its table


class FindingInfo(TypedDict):
    code: str
    level: Level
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


class EnabledInfo(TypedDict):
    library: str
    arch: str
    version: int | str | None
    rows: int


class RefusalInfo(TypedDict):
    library: str
    reason: str


class ShapeInfo(TypedDict):
    dtype: str
    n: int
    k: int
    ldy: int


class LogInfo(TypedDict):
    enabled: list[EnabledInfo]
    refused: list[RefusalInfo]
    uncovered: list[ShapeInfo]
    fallbacks: int | None
    launches: int | None


class _OnceMeasured(TypedDict, total=False):
    verdict: Literal["won", "lost", "none", "skipped"]
    solution: int | None
    default_ms: float | None
    best_ms: float | None
    gain: float | None
    kernel: str | None
    note: str | None


class CaseInfo(ShapeInfo, _OnceMeasured):
    t: int


class TuningInfo(TypedDict):
    arch: str
    library: str
    tuner: str
    table: str | None
    cases: list[CaseInfo]


class _OneOfTwo(TypedDict, total=False):
    serves: bool
    valid: bool  # for `tables check`


class FileInfo(_OneOfTwo):
    id: str | None
    path: str
    origin: Origin
    provenance: Provenance
    when: str | None
    arch: str | None
    library: str | None
    version: int | str | None
    rows: int | None
    shapes: int | None
    engine_shapes: int | None
    ids: Ids
    reason: str


class _OfAPrompt(TypedDict, total=False):
    tokens: int | None


class SpeedInfo(_OfAPrompt):
    median: float
    samples: list[float]
    requests: int


class ComparisonInfo(_OfAPrompt):
    plain: SpeedInfo
    table: SpeedInfo
    gain: float
    verdict: SpeedVerdict


class ArmInfo(TypedDict):
    measured: str
    proven: bool
    engine_version: str | None
    expert_slots: int | None
    discarded: int
    speeds: list[SpeedInfo]


class StartInfo(TypedDict):
    arm: Literal["plain", "table", "today"]
    command: list[str]
    cwd: str
    changes: list[str]


class GainsInfo(TypedDict):
    prompt: list[ComparisonInfo]
    decode: ComparisonInfo | None


class _OfSomeBenches(TypedDict, total=False):
    today: GainsInfo  # over another table that runs today, whose speeds are then `plain`
    arms: dict[Arm, ArmInfo]
    starts: list[StartInfo]  # of a dry run


class BenchInfo(GainsInfo, _OfSomeBenches):
    config: str | None


class _OfFinishedTrials(TypedDict, total=False):
    gain: float | None  # over the best settings before it
    verdict: TrialVerdict
    kept: bool


class TrialInfo(_OfFinishedTrials):
    name: str
    env: dict[str, str]


class OptimizeInfo(GainsInfo):
    """`plain` are the speeds with the first settings, and `table` the winner's."""

    config: str | None
    gain: float | None  # of the winner over the first settings; None where nothing was measured yet
    trials: list[TrialInfo]
    starts: int


class _OfSomeCommands(TypedDict, total=False):
    log: LogInfo
    tuning: list[TuningInfo]
    files: list[FileInfo]
    bench: BenchInfo
    optimize: OptimizeInfo


class Document(TargetInfo, _OfSomeCommands):
    """What `--json` prints. Later releases may add keys."""

    schema: Literal[1]
    gpus: list[GpuInfo]
    installs: list[InstallInfo]
    findings: list[FindingInfo]
    configs: list[ConfigInfo]
    changes: list[str]  # the files that a write would change
    written: list[str]
    exit_code: int


def document(result: Result[object]) -> Document:
    """Return a job's result as JSON. The keys at the top are those of the first target."""
    targets = result.plan.targets
    of_plan: dict[str, object] = {
        "configs": [
            {"path": str(target.config.path), **_target(target)} for target in targets if target.config
        ],
        "changes": [str(change.file.path) for change in result.pending],
    }
    if targets:
        of_plan |= {"gpus": _gpus(targets[0]), "installs": _installs(targets[0]), **_target(targets[0])}
    return cast(
        Document,
        {**bare_document(result.findings, result.written, result.exit_code), **of_plan, **result.keys},
    )


def bare_document(findings: Sequence[Finding], written: Sequence[HostPath], exit_code: Exit) -> Document:
    """Return the JSON of a run without a plan, as after a failure. Every key is still there."""
    return {
        "schema": 1,
        "gpus": [],
        "installs": [],
        "engine": None,
        "libraries": {blas.name: _library(Library(blas)) for blas in BOTH},
        "lib_dirs": [],
        "tables": [],
        "env": {},
        "findings": [_finding(finding) for finding in findings],
        "configs": [],
        "changes": [],
        "written": [str(path) for path in written],
        "exit_code": int(exit_code),
    }


def _finding(finding: Finding) -> FindingInfo:
    return {
        "code": finding.code,
        "level": finding.level,
        "message": finding.message,
        "fix": _text(finding.fix),
        "configs": list(finding.configs),
    }


def _gpus(target: TargetPlan) -> list[GpuInfo]:
    return [
        {
            "index": device.number,
            "arch": device.arch,
            "physical_arch": device.physical_arch,
            "name": device.gpu.name,
            "vram_bytes": device.gpu.vram_bytes,
            "pci": device.gpu.pci,
            "integrated": device.gpu.integrated,
            "selected": device in target.devices.selected,
        }
        for device in target.devices.all
    ]


def _installs(target: TargetPlan) -> list[InstallInfo]:
    return [
        {
            "root": str(install.root),
            "lib_dirs": [str(folder) for folder in install.lib_dirs],
            "origin": install.origin,
            "release": install.release,
            "wins": install == target.winner,
        }
        for install in target.installs
    ]


def _target(target: TargetPlan) -> TargetInfo:
    return {
        "engine": str(target.engine.home) if target.engine else None,
        "libraries": {blas.name: _library(library) for blas, library in target.after.libraries.items()},
        "lib_dirs": list(target.after.lib_dirs),
        "tables": [_table(target, card) for card in target.cards],
        "env": preview.variables_now(target) if target.cards else {},
    }


def _library(library: Library) -> LibraryInfo:
    version = library.blas.json_version(library.version)
    return {"version": version, "path": _text(library.path), "source": library.source}


def _table(target: TargetPlan, card: CardPlan) -> TableInfo:
    file, logged_rows = card.table, card.logged.rows if card.logged else None
    return {
        "arch": card.arch,
        "library": card.library.blas.name,
        "status": card.status,
        "state": card.state,
        "path": _text(preview.table_path(target, card)),
        "rows": len(file.rows) if file and file.table else logged_rows,
        "ids": card.ids,
        "active": card.active,
        "evidence": card.evidence,
        "provenance": file.provenance if file else None,
        "id": file.id if file else None,
        "uncertain": doubt_on(card),
    }


def _text(value: object) -> str | None:
    return str(value) if value else None
