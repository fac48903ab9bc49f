"""All that a pull request may tell of one table. No path, card id or comment of the user's is part of it."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from strata_setup.catalog.ids import Ids
from strata_setup.catalog.table import Case, Measurement, Table, render
from strata_setup.facts.offers import Offer
from strata_setup.host.machine import Host
from strata_setup.planner import evidence
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.plan import Judged
from strata_setup.planner.verdicts import Verdict
from strata_setup.state.benchmarks import Benchmark
from strata_setup.writer.redaction import name_hider

_CREDIT = "Figures: MIT licence, Copyright (c) 2026 Niko1221 and the Strata contributors."


class Setup(NamedTuple):
    """None: not known."""

    card: str | None
    cpu: str | None
    memory: str | None
    system: str | None
    rocm: str | None
    library_build: str | None
    engine: str | None
    model: str | None
    tuner: str | None


class Contribution(NamedTuple):
    offer: Offer
    table: Table
    data: bytes  # as it is exported
    setup: Setup
    ids: Ids
    is_active: bool
    other_build: bool  # it was tuned on another build of the library
    timings: Sequence[Measurement]  # of the kernels in its rows
    proof: Sequence[str]  # the log's lines that show it loaded
    benchmark: Benchmark | None  # that holds for this table, build, engine and card


def contribution(config: Judged, verdict: Verdict) -> Contribution:
    plan, offer = config.plan, verdict.offer
    assert offer and offer.file.table
    table, benchmark = offer.file.table, evidence.current_benchmark(plan)
    if benchmark and verdict.arch not in benchmark.archs:  # the engine left this card unused
        benchmark = None
    solutions = {row.case: row.solution for row in table.rows}
    measurements = offer.record.measurements if offer.record else []
    return Contribution(
        offer=offer,
        table=table,
        data=render(table, _comment(offer, table)),
        setup=_setup(plan, verdict, benchmark),
        ids=verdict.ids,
        is_active=verdict.active,
        other_build=verdict.other_build,
        timings=[each for each in measurements if _is_of_a_row(each, solutions)],
        proof=_enabled_lines([*_own_log(config, verdict), *(benchmark.proof if benchmark else ())], table),
        benchmark=benchmark,
    )


def _comment(offer: Offer, table: Table) -> str:
    scope = f"Solution ids for {table.arch}, valid for one build of {table.blas.label(table.version)}."
    if offer.provenance == "carried":
        return f"{scope} Carried from another build by kernel name, and not tuned on this one."
    has_shipped_rows = "shipped" in (offer.provenance, offer.record and offer.record.borrowed)
    return f"{scope} {_CREDIT}" if has_shipped_rows else scope


def _is_of_a_row(timing: Measurement, solutions: Mapping[Case, int | None]) -> bool:
    has_row = timing.case in solutions and solutions[timing.case] in (timing.solution, None)
    return has_row and bool(timing.default_ms)


def _own_log(config: Judged, verdict: Verdict) -> list[str]:
    """A start from before the last change may have loaded another table of as many rows."""
    start = config.log.start if config.log and not config.log.outdated else None
    return (
        start.lines
        if start and verdict.active and evidence.confirms(start, config.plan, verdict.today)
        else []
    )


def _enabled_lines(lines: Sequence[str], table: Table) -> list[str]:
    pattern = rf"{table.blas.title} tuning enabled \({len(table.rows)} rows,[\w ,]* {table.arch}, [\w .+-]+\)"
    return list(
        dict.fromkeys(f"prefill gemm: {found[0]}" for line in lines if (found := re.search(pattern, line)))
    )


def _setup(plan: ConfigPlan, verdict: Verdict, benchmark: Benchmark | None) -> Setup:
    host, engine, library = plan.facts.common.host, plan.facts.engine, verdict.match.library
    gpus = [card.gpu for card in plan.facts.cards.selected if card.arch == verdict.arch]
    cards = [", ".join(filter(None, (gpu.name, _gibibytes(gpu.vram_bytes)))) for gpu in gpus]
    holder = next((each for each in plan.facts.installs if library.path and each.holds(library.path)), None)
    record = verdict.offer.record if verdict.offer else None
    return Setup(
        card="; ".join(cards),
        cpu=_field(host, "/proc/cpuinfo", r"model name\s*: (.+)"),
        memory=_gibibytes(int(_field(host, "/proc/meminfo", r"MemTotal:\s*([0-9]{1,15}) kB") or 0) << 10),
        system="Windows" if host.windows else _field(host, "/etc/os-release", r'PRETTY_NAME="?([^"\n]+)'),
        rocm=holder.release if holder else None,
        library_build=plan.scenario.shelf.builds[library.blas, verdict.arch].identity,
        engine=_impersonal(host, (benchmark and benchmark.engine_version) or (engine and engine.version)),
        model=_impersonal(host, benchmark and benchmark.model),
        tuner=_impersonal(host, record and record.tuner),
    )


def _impersonal(host: Host, text: object) -> str | None:
    """For what the user has named. Of a path only the last name stays, and without the user's own."""
    if not text:
        return None
    last_name = re.split(r"[/\\]", str(text))[-1]
    return name_hider(host)(f"/{last_name}").removeprefix("/")


def _field(host: Host, path: str, pattern: str) -> str | None:
    found = re.search(f"(?m)^{pattern}", host.path(path).peek())
    return found[1] if found else None


def _gibibytes(size: int | None) -> str | None:
    return f"{size / 2**30:.0f} GiB" if size else None
