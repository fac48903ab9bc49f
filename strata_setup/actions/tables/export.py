"""The tables in use as Strata's repository takes them, with the text of a pull request: `tables export`."""

import re
from collections.abc import Iterator, Sequence

from strata_setup.actions.result import Result, for_user
from strata_setup.actions.tables import pull_request
from strata_setup.actions.tables.pull_request import Contribution, Published
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.files import TableFile, known_names, names_file
from strata_setup.catalog.ids import Build
from strata_setup.catalog.names import render_names
from strata_setup.catalog.table import Table, render
from strata_setup.errors import BENCH, RETUNE, TUNE, WRITE, BadInput, Exit
from strata_setup.facts.carrying import check_table, read_names
from strata_setup.findings import Finding, error, note, warning
from strata_setup.host import users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath, digest
from strata_setup.listener import Listener
from strata_setup.options import Options, StrPath
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.messages.wording import whose
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.starts import confirms
from strata_setup.planning import HostPlan, plan_for
from strata_setup.writer.files import Replacement, replacement
from strata_setup.writer.redaction import name_hider
from strata_setup.writer.transaction import replace_all

_CREDIT = "Figures: MIT licence, Copyright (c) 2026 Niko1221 and the Strata contributors."


def export_table(options: Options, listener: Listener, folder: StrPath) -> Result[HostPath]:
    """Export the tables in use. The items are the files, whether they had to be written or not."""
    plan = plan_for(options)
    contributions = _contributions(plan)
    if not contributions:
        findings = [_nothing_to_export(plan)] if plan.cards else plan.findings
        return Result(plan, for_user(plan, findings), Exit.UNTUNED if plan.cards else Exit.NO_GPU)
    place = plan.host.locate(folder)
    if place.exists():
        place.require_folder("the export's folder")
    files = []
    for entry in contributions:  # a names file that an earlier export left would be for another table
        path = place / entry.table.name
        files += [replacement(path, entry.data), replacement(names_file(path), entry.names)]
    files.append(replacement(place / "PR.md", pull_request.render(contributions)))
    _require_ours(files)
    changed = [file for file in files if file.old != file.new]
    replace_all(changed, users.owner_of_new_files(plan.host))
    listener.wrote([file.path for file in changed])
    advice = for_user(plan, [finding for entry in contributions for finding in _advice(entry)])
    return Result(plan, advice, written=listener.written, items=[file.path for file in files if file.new])


def _nothing_to_export(plan: HostPlan) -> Finding:
    if any(card.state == "off" and card.table for card in plan.cards):
        message = "The table is switched off, and only one that is in use is exported."
        return error("nothing-to-export", message, WRITE.plus("--on"))
    return error("nothing-to-export", "No card has a table, so there is none to export.", TUNE)


def _contributions(plan: HostPlan) -> list[Contribution]:
    """List the tables in use. Where configs share one, the config with the most to show for it speaks."""
    found = [
        _contribution(plan, target, card, card.table)
        for target in plan.targets
        for card in target.cards
        if card.state == "matched" and card.table
    ]
    by_name: dict[str, Contribution] = {}
    for entry in sorted(found, key=lambda entry: (not entry.card.benchmark, not entry.proof)):
        if by_name.setdefault(entry.table.name, entry).table != entry.table:
            message = f"the run configs use different tables named {entry.table.name}"
            raise BadInput(message, "name one with --config")
    return list(by_name.values())


def _contribution(plan: HostPlan, target: TargetPlan, card: CardPlan, file: TableFile) -> Contribution:
    host, table, benchmark, engine = plan.host, file.parsed, card.benchmark, target.engine
    solutions = {row.case: row.solution for row in table.rows}
    timed = [result for result in (file.record.measurements if file.record else ()) if result.default_ms]
    # A start from before the last change may have loaded another table of as many rows.
    start = target.log.current_start if target.log and card.active else None
    lines = start.lines if start and confirms(target, start, target.before, card.arch) else []
    gpus = [device.gpu for device in target.devices.selected if device.arch == card.arch]
    loaded = target.after.loaded.get(table.blas.name)
    build = plan.build(target, table.blas, card.arch)
    names = read_names(build, file) or known_names(file, target.tables)
    return Contribution(
        card=card,
        file=file,
        data=render(table, _comment(file)),
        names=render_names(table, names) if names else None,
        published=_published(target, build, file),
        timings=[
            row for row in timed if row.case in solutions and solutions[row.case] in (row.solution, None)
        ],
        proof=_enabled_lines([*lines, *(benchmark.proof if benchmark else ())], table),
        gpus="; ".join(", ".join(filter(None, (gpu.name, _gibibytes(gpu.vram_bytes)))) for gpu in gpus),
        cpu=_field(host, "/proc/cpuinfo", r"model name\s*: (.+)"),
        memory=_gibibytes(int(_field(host, "/proc/meminfo", r"MemTotal:\s*([0-9]{1,15}) kB") or 0) << 10),
        system="Windows" if host.windows else _field(host, "/etc/os-release", r'PRETTY_NAME="?([^"\n]+)'),
        rocm=next(
            (install.release for install in target.installs if loaded and install.root == loaded.home), None
        ),
        engine=_impersonal(host, (benchmark and benchmark.engine_version) or (engine and engine.version)),
        model=_impersonal(host, benchmark and benchmark.model),
        tuner=_impersonal(host, file.record and file.record.tuner),
    )


def _published(target: TargetPlan, build: Build, file: TableFile) -> Published | None:
    """Say what the published table of the same name is to this one, if there is one with other rows."""
    namesakes = [other for other in target.tables if other.table and other.table.name == file.parsed.name]
    published = [other for origin in ("shipped", "engine") for other in namesakes if other.origin == origin]
    if not published or set(published[0].rows) == set(file.rows):
        return None
    ids = check_table(build, published[0], target.tables).ids
    shares_ids = {row.solution for row in published[0].rows} & {row.solution for row in file.rows} - {None}
    return "same-build" if ids == "fit" or (ids == "unchecked" and shares_ids) else "other-build"


def _comment(file: TableFile) -> str:
    table = file.parsed
    scope = f"Solution ids for {table.arch}, valid for one build of {table.blas.label(table.version)}."
    if file.provenance == "carried":
        return f"{scope} Carried from another build by kernel name, and not tuned on this one."
    has_shipped_rows = "shipped" in (file.provenance, file.record and file.record.borrowed)
    return f"{scope} {_CREDIT}" if has_shipped_rows else scope


def _enabled_lines(lines: Sequence[str], table: Table) -> list[str]:
    """Pick the lines that show a table loaded, as far as they are sure to hold nothing personal."""
    pattern = rf"{table.blas.title} tuning enabled \({len(table.rows)} rows,[\w ,]* {table.arch}, [\w .+-]+\)"
    return list(
        dict.fromkeys(f"prefill gemm: {found[0]}" for line in lines if (found := re.search(pattern, line)))
    )


def _impersonal(host: Host, text: object) -> str | None:
    """Shorten what the user has named. Of a path only the last name stays, and without the user's own."""
    if not text:
        return None
    last_name = re.split(r"[/\\]", str(text))[-1]
    return name_hider(host)(f"/{last_name}").removeprefix("/")


def _field(host: Host, path: str, pattern: str) -> str | None:
    found = re.search(f"(?m)^{pattern}", host.path(path).peek())
    return found[1] if found else None


def _gibibytes(size: int | None) -> str | None:
    return f"{size / 2**30:.0f} GiB" if size else None


def _require_ours(files: Sequence[Replacement]) -> None:
    """Refuse to replace anything but an earlier export, whose PR.md is sealed and has each file's digest."""
    *tables, text = files
    is_sealed = pull_request.is_sealed(text.old or b"")
    foreign = [] if is_sealed or text.old is None else [text]
    for file in (file for file in tables if file.old not in (None, file.new)):
        if not (is_sealed and digest(file.old or b"").encode() in (text.old or b"")):
            foreign.append(file)
    if foreign:
        message = f"{foreign[0].path} is no export of ours, or has been changed since. Nothing was written"
        raise BadInput(message, "give another folder, or move that file away")


def _advice(entry: Contribution) -> Iterator[Finding]:
    name, benchmark = entry.table.name, entry.card.benchmark
    if entry.file.provenance in ("shipped", "engine"):
        yield warning(
            "export-published", f"{name} is {whose(entry.file)}, so Strata may have it already.", RETUNE
        )
    if entry.published == "other-build":
        message = f"The published {name} is for another build, and must not be replaced by this one."
        yield warning("export-name-taken", f"{message} PR.md offers yours as another build's.")
    elif entry.published:
        yield note("export-name-taken", f"{name} is published already, so PR.md offers to replace it.")
    if entry.table.blas is HIPBLASLT and not entry.names:
        message = f"The names of the kernels in {name} cannot be read, so it serves this build alone."
        yield note("export-incomplete", message, minor=True)
    if not entry.proof:
        fix = "start Strata with it, and export again" if entry.card.today.tuned else WRITE
        yield note("export-incomplete", f"No log shows that the engine loads {name}.", fix)
    if not benchmark:
        yield note("export-incomplete", f"Prompt speed with {name} has not been measured.", BENCH)
    elif not any(prompt.verdict == "faster" for prompt in benchmark.prompt):
        yield warning(
            "export-no-gain", f"{name} was not faster in `bench`, and Strata ships only tables that are."
        )
