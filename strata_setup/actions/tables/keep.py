"""Putting a table into the user's library, and choosing one: `tables add` and `tables use`."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from strata_setup.actions.configure import plan_to_write
from strata_setup.actions.result import Result
from strata_setup.actions.tables.check import (
    admit,
    check_ids,
    misfit_cause,
    on_other_shapes,
    require_keepable,
)
from strata_setup.actions.tables.review import (
    Review,
    all_tables,
    cards_for,
    is_well_named,
    judge,
    result_of,
    review_for,
    review_for_host,
    targets_for,
    unknown_id,
    with_id,
)
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.carry import NotCarried, names_in
from strata_setup.catalog.files import (
    ID_LENGTH,
    TableFile,
    TableRecord,
    distinct,
    known_names,
    load,
    tables_in,
)
from strata_setup.catalog.ids import Build, Fit
from strata_setup.catalog.kernels import find_kernels
from strata_setup.catalog.names import ENDING, Names
from strata_setup.catalog.table import mend_would_help
from strata_setup.engine.model import Cause
from strata_setup.errors import USE, WRITE, BadInput, Fix, NoGpu
from strata_setup.facts.carrying import carry_to, names_other_kernels
from strata_setup.findings import Finding, note, warning
from strata_setup.host import rocm
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library, header_version
from strata_setup.listener import Listener
from strata_setup.options import Options, StrPath
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.messages import about
from strata_setup.planner.messages.tables import on_lost_shapes
from strata_setup.planner.messages.wording import why_not
from strata_setup.planner.plan import TargetPlan
from strata_setup.planning import HostPlan, plan_again
from strata_setup.writer import library

_FROM_ROCM = (
    f"put the {ENDING} file that `tables export` writes beside it, "
    "or give the ROCm that it was made with: tables add FILE --from-rocm DIR"
)


def add_table(
    options: Options, listener: Listener, file: StrPath, from_rocm: StrPath | None = None
) -> Result[Review]:
    """Keep a table in the user's library, or all that a folder holds.

    One of another build is carried to this one, by its names file or by the names in `from_rocm`.
    """
    plan = plan_to_write(options, listener)
    originals, added, findings = [], [], []
    for path in _tables_at(plan.host.locate(file)):
        source, remarks = admit(path)
        findings += [*remarks, *on_other_shapes(source, "It is kept, but not picked.")]
        if from_rocm:
            origin = _build_in(plan.host, plan.host.locate(from_rocm), source)
            tables = _carried_from(plan, source, origin)
            findings += _on_other_version(source, origin)
        else:
            tables, remarks = _for_this_host(plan, source)
            findings += remarks
            originals += [] if source in tables else [source]  # a later build may have all of its kernels
        findings += _on_carrying(source, tables)
        added.append(tables)
    to_keep = distinct([*originals, *(table for tables in added for table in tables)])
    listener.wrote(library.store(plan, [(table, _record_as_newest(plan, table)) for table in to_keep]))
    return _outlook(plan, added, findings, listener)


def use_table(options: Options, listener: Listener, id_or_file: StrPath) -> Result[Review]:
    """Choose a table for each planned config, from the next write on."""
    plan = plan_to_write(options, listener)
    by_id = with_id(plan, os.fspath(id_or_file))
    source, findings = (min(by_id, key=_needs_copy), []) if by_id else _from_file(plan, id_or_file)
    require_keepable(source)
    chosen, refusals = [], []
    for target, card in _cards_to_choose_for(plan, source):
        try:
            chosen.append((target, _fitted(plan, target, card, source, is_listed=bool(by_id))))
        except BadInput as refusal:
            refusals.append(refusal)
    if not chosen:
        raise refusals[0]
    tables = distinct(table for _, table in chosen)
    to_keep = filter(_needs_copy, tables if by_id else distinct([source, *tables]))
    pins = [library.Pin(target, source.parsed.arch, table.id) for target, table in chosen]
    listener.wrote(library.store(plan, [(table, _record_for(plan, table)) for table in to_keep], pins))
    findings += on_other_shapes(source, "With any other, the card runs untuned.")
    return _outlook(plan, [tables], [*findings, *_on_carrying(source, tables)], listener)


def _tables_at(path: HostPath) -> list[HostPath]:
    if not path.is_dir():
        return [path]
    path.require_folder("the folder")
    mendable = (file for file in map(load, path.glob("*.txt")) if mend_would_help(file.data or b""))
    paths = {file.path for file in (*tables_in(path, "option"), *mendable)}
    if not paths:
        raise BadInput(f"{path} holds no table", "give a table, or a folder that `tables export` wrote")
    return sorted(paths, key=str)


def _for_this_host(plan: HostPlan, source: TableFile) -> tuple[list[TableFile], list[Finding]]:
    """Return a table, or its copies for the builds here. Raises `BadInput` for a misfit that stays one."""
    tables, causes = _carried_here(plan, source, source.names) if source.names else ([], [])
    if tables:
        return tables, []
    fit, build = check_ids(plan, source)
    if build and fit.ids == "misfit":
        raise (
            BadInput(f"{source.path} cannot be carried to {causes[0]}")
            if causes
            else _misfit(source, fit, build)
        )
    is_needed_here = causes and not build and cards_for(plan, source)
    message = f"{source.path} is kept, but cannot be carried to {causes[0]}." if is_needed_here else None
    return [source], [warning("table-not-carried", message)] if message else []


def _misfit(file: TableFile, fit: Fit, build: Build) -> BadInput:
    message = f"{file.path} does not fit this build of {build.library}: {misfit_cause(file, fit, build)}"
    return BadInput(message, _FROM_ROCM if build.library.blas is HIPBLASLT else None)


def _record_for(plan: HostPlan, file: TableFile) -> TableRecord:
    """Make a table's record. One that is kept already keeps its timings and its kernels' names."""
    twins = (kept.record for kept in plan.kept_tables if kept.data == file.data and not kept.is_damaged)
    record = next(filter(None, twins), None) or file.record
    record = record or TableRecord(rows=len(file.rows), sha256=file.sha256, provenance=file.provenance)
    if file.provenance == "added" and record.provenance not in ("tuned", "carried"):
        record = structs.replace(record, provenance="added")
    if names := known_names(file, all_tables(plan)):
        record = record.with_names(names)
    if names and not names.inferred:
        return record
    _, build = check_ids(plan, file)
    return library.with_kernel_names(record, file, build) if build else record


def _record_as_newest(plan: HostPlan, file: TableFile) -> TableRecord:
    """Date a record so that its table comes first, as of the user's tables the newest does."""
    record = _record_for(plan, file)
    newest = next(
        (kept for kept in plan.kept_tables if kept.name == file.parsed.name and kept.is_users_work), None
    )
    is_first = newest and newest.record and newest.data == file.data
    return record if is_first else structs.replace(record, chosen=library.now())


def _build_in(host: Host, folder: HostPath, source: TableFile) -> Build:
    """Open the build that a table was made with. Only its kernel index is read: nothing of it is loaded."""
    table = source.parsed
    if table.blas is not HIPBLASLT:
        raise BadInput(f"{source.path} is a rocBLAS table, and only hipBLASLt's can be carried")
    folder.require_folder("--from-rocm")
    installs = filter(None, (rocm.install_at(host, root, "--from-rocm") for root in (folder, folder / "usr")))
    path = next(filter(None, (install.library(HIPBLASLT.name) for install in installs)), None)
    if not path:
        fix = "give a ROCm's top folder, such as /opt/rocm-7.2.4"
        raise BadInput(f"--from-rocm {folder} holds no hipBLASLt", fix)
    found = Library(HIPBLASLT, path, header_version(HIPBLASLT, rocm.prefix_of(path.parent)))
    build = Build(host, found, table.arch, find_kernels(host, found, table.arch, {}))
    fit = build.check(table)
    if fit.ids == "misfit":
        cause = misfit_cause(source, fit, build)
        raise BadInput(f"{source.path} was not made with the ROCm in {folder}: there, {cause}")
    if fit.ids == "unchecked":
        raise BadInput(f"the {build.arch} kernels of the ROCm in {folder} cannot be named: {fit.detail}")
    return build


def _carried_from(plan: HostPlan, source: TableFile, origin: Build) -> list[TableFile]:
    try:
        tables, causes = _carried_here(plan, source, names_in(origin.index, source.parsed))
    except NotCarried as cause:
        raise BadInput(f"{source.path} cannot be carried: {cause}") from None
    if not tables:
        raise BadInput(f"{source.path} cannot be carried to {causes[0]}")
    return tables


def _carried_here(plan: HostPlan, source: TableFile, names: Names) -> tuple[list[TableFile], list[str]]:
    """Carry a table to each build that the configs load, and say why not to the others.

    Where it fits, it stays itself.
    """
    table, carried, causes = source.parsed, [], []
    plan = replace(plan, host=plan.host.anew())  # the plan may have carried these rows by other names
    for build in (plan.build(target, table.blas, table.arch) for target in targets_for(plan, source)):
        is_of_right_kind = build.library.version == table.version and build.check(table).ids == "fit"
        if is_of_right_kind and (names.inferred or not names_other_kernels(build, table, names)):
            carried.append(source)
            continue
        try:
            carried.append(carry_to(build, source, names, plan.state))
        except NotCarried as cause:
            causes.append(f"{build.library}: {cause}")
    return distinct(carried), causes


def _on_other_version(source: TableFile, origin: Build) -> Iterator[Finding]:
    if origin.library.version not in (None, source.parsed.version):
        made_for = HIPBLASLT.label(source.parsed.version)
        message = f"{source.path} is for {made_for}, but --from-rocm has {origin.library}."
        yield warning("from-rocm-other-version", f"{message} Its ids may name other kernels there.")


def _on_carrying(source: TableFile, tables: Sequence[TableFile]) -> Iterator[Finding]:
    for table in (table for table in tables if table is not source):
        message = f"{source.path.name} is carried: the same kernels under this build's ids, unmeasured here."
        yield note("table-carried", message)
        yield from on_lost_shapes(table)


def _from_file(plan: HostPlan, name: StrPath) -> tuple[TableFile, list[Finding]]:
    path = plan.host.locate(name)
    if re.fullmatch(rf"[0-9a-fA-F]{{{ID_LENGTH}}}", os.fspath(name)) and not path.exists():
        raise unknown_id(os.fspath(name))
    return admit(path)


def _cards_to_choose_for(plan: HostPlan, source: TableFile) -> list[tuple[TargetPlan, CardPlan]]:
    arch = source.parsed.arch
    if not plan.cards:
        raise NoGpu("no card was found to choose a table for", f"to do without one, give --arch {arch}")
    if cards := cards_for(plan, source):
        return cards
    archs = ", ".join(dict.fromkeys(card.arch for card in plan.cards))
    raise BadInput(f"{source.path} is for {arch}, and the selected cards are {archs}")


def _fitted(
    plan: HostPlan, target: TargetPlan, card: CardPlan, source: TableFile, *, is_listed: bool
) -> TableFile:
    """Return the table, or its copy for this config's build. Raises `BadInput`."""
    if not card.library.version:
        raise BadInput(f"{source.path} cannot be judged: the version of {card.library} is unknown")
    fit, cause = judge(plan, target, card, source)
    if cause is None or cause is Cause.SHAPES:  # the user knows which model they run
        return source
    build, names = plan.build(target, source.parsed.blas, card.arch), known_names(source, all_tables(plan))
    unusable = f"{source.path} cannot be used: {why_not(source, cause, card.arch, card.library)}"
    if cause is Cause.MISFIT and not (names and (is_listed or source.names)):
        raise _misfit(source, fit, build)
    if cause not in (Cause.VERSION, Cause.MISFIT) or source.parsed.blas is not HIPBLASLT:
        raise BadInput(unusable)
    if not names:
        raise BadInput(f"{unusable}. Its kernels' names are not known", _FROM_ROCM)
    try:
        return carry_to(build, source, names, plan.state)
    except NotCarried as why:
        if cause is Cause.MISFIT:
            raise _misfit(source, fit, build) from None
        raise BadInput(f"{source.path} cannot be carried to {build.library}: {why}") from None


def _needs_copy(file: TableFile) -> bool:
    """Tell whether a table must be kept, to outlive the user's file, `--tables` and an engine update."""
    is_kept = file.origin == "state" and not file.is_new and file.table and is_well_named(file)
    return file.origin != "shipped" and not is_kept


def _outlook(
    before: HostPlan, groups: Sequence[Sequence[TableFile]], findings: list[Finding], listener: Listener
) -> Result[Review]:
    """Say whether the next write will use each table, or its copies for several builds.

    Only a new plan can.
    """
    plan = plan_again(before)
    kept = [distinct(file for table in copies for file in with_id(plan, table.id)) for copies in groups]
    findings += [finding for copies in kept for finding in _if_not_chosen(plan, copies)]
    reviews = [review_for_host(plan, file) for copies in kept for file in copies]
    return replace(result_of(plan, reviews, findings), written=listener.written)


def _if_not_chosen(plan: HostPlan, copies: Sequence[TableFile]) -> Iterator[Finding]:
    for target, card in cards_for(plan, copies[0]):
        reviews = [review_for(plan, target, file) for file in copies]
        if not any(review.passes for review in reviews):
            review = min(reviews, key=lambda review: review.ids != "fit")
            message = f"The next write to {target.file} will not use {review.file.id}: {review.reason}."
            yield from about(target, [note("table-not-chosen", message, _cure(target, card, review))])


def _cure(target: TargetPlan, card: CardPlan, review: Review) -> Fix | None:
    use = USE.plus(review.file.id)
    if card.state == "off":
        return WRITE.plus("--on")
    if review.cause is Cause.VERSION and review.file.parsed.blas is HIPBLASLT:
        return use._replace(remark="to carry it") if known_names(review.file, target.tables) else _FROM_ROCM
    if not review.is_outranked:
        return None
    if card.table and card.table.origin == "option":
        return "leave out --tables, which comes first"
    return None if review.file.id in target.choices.tables.values() else use
