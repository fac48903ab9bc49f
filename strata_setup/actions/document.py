"""An outcome as JSON."""

from typing import Any, cast

from strata_setup.actions.document_types import (
    Document,
    FindingInfo,
    GpuInfo,
    InstallInfo,
    LibraryInfo,
    TableInfo,
    TargetInfo,
)
from strata_setup.actions.outcome import Outcome
from strata_setup.blas import BOTH
from strata_setup.engine.log import Start
from strata_setup.findings import Finding
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library
from strata_setup.planner import preview
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.evidence import DOUBTS
from strata_setup.planner.plan import Judged
from strata_setup.planner.verdicts import Verdict


def document(outcome: Outcome) -> Document:
    """With no plan, as after a failure, every key is still there."""
    configs = outcome.plan.configs if outcome.plan else []
    first = configs[0] if configs else None
    shared = {
        "schema": 1,
        "gpus": _gpus(first.plan) if first else [],
        "installs": _installs(first.plan) if first else [],
        **(_target(first) if first else _no_target()),
        "findings": [_finding(each) for each in outcome.findings],
        "configs": [
            {"path": str(config.path), **_target(each)}
            for each in configs
            if (config := each.plan.facts.config)
        ],
        "changes": [str(change.file.path) for change in outcome.pending],
        "written": [str(path) for path in outcome.written],
        "exit_code": int(outcome.exit_code),
    }
    return cast(Document, {**shared, **outcome.more})


def log_info(start: Start) -> dict[str, Any]:
    return {
        "enabled": [
            {"library": blas.name, "arch": arch, "version": blas.json_version(version), "rows": rows}
            for blas, arch, version, rows in start.enabled
        ],
        "refused": [{"library": each.blas.name, "reason": each.reason} for each in start.refused],
        "uncovered": [geometry._asdict() for geometry in start.uncovered],
        "fallbacks": start.fallbacks,
        "launches": start.launches,
    }


def _finding(finding: Finding) -> FindingInfo:
    return {
        "code": finding.code,
        "level": finding.level,
        "message": finding.message,
        "fix": str(finding.fix) if finding.fix else None,
        "configs": list(finding.configs),
    }


def _gpus(plan: ConfigPlan) -> list[GpuInfo]:
    return [
        {
            "index": card.number,
            "arch": card.arch,
            "physical_arch": card.physical_arch,
            "name": card.gpu.name,
            "vram_bytes": card.gpu.vram_bytes,
            "pci": card.gpu.pci,
            "integrated": card.gpu.integrated,
            "selected": card in plan.facts.cards.selected,
        }
        for card in plan.facts.cards.all
    ]


def _installs(plan: ConfigPlan) -> list[InstallInfo]:
    return [
        {
            "root": str(install.root),
            "lib_dirs": [str(folder) for folder in install.lib_dirs],
            "origin": install.origin,
            "release": install.release,
            "wins": install == plan.winner,
        }
        for install in plan.facts.installs
    ]


def _target(config: Judged) -> TargetInfo:
    plan, order = config.plan, config.plan.scenario.order
    return {
        "engine": str(plan.facts.engine.home) if plan.facts.engine else None,
        "libraries": {blas.name: _library(library) for blas, library in order.libraries.items()},
        "lib_dirs": list(order.lib_dirs),
        "tables": [_table(config, verdict) for verdict in plan.verdicts],
        "env": preview.settings_now(plan) if plan.verdicts else {},
    }


def _no_target() -> TargetInfo:
    libraries = {blas.name: _library(Library(blas)) for blas in BOTH}
    return {"engine": None, "libraries": libraries, "lib_dirs": [], "tables": [], "env": {}}


def _library(library: Library) -> LibraryInfo:
    version = library.blas.json_version(library.version)
    return {"version": version, "path": _text(library.path), "source": library.source}


def _table(config: Judged, verdict: Verdict) -> TableInfo:
    offer, evidence = verdict.offer, config.evidence[verdict.arch]
    return {
        "arch": verdict.arch,
        "library": verdict.match.library.blas.name,
        "state": verdict.state,
        "path": _text(preview.table_path(config.plan, verdict)),
        "rows": len(offer.file.table.rows) if offer and offer.file.table else None,
        "ids": verdict.ids,
        "active": verdict.active,
        "evidence": evidence.level,
        "provenance": offer.provenance if offer else None,
        "id": offer.file.id if offer else None,
        "uncertain": DOUBTS[evidence.doubt] if evidence.doubt else None,
    }


def _text(path: HostPath | None) -> str | None:
    return str(path) if path else None
