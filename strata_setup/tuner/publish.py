"""From measurements to a kept table and its record."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from strata_setup import __version__
from strata_setup.blas import Blas
from strata_setup.catalog.files import Provenance, TableFile, TableRecord, from_bytes
from strata_setup.catalog.table import Measurement, Row, Shape, Table, render
from strata_setup.errors import SetupError
from strata_setup.listener import Listener
from strata_setup.planning import HostPlan
from strata_setup.tuner.job import WrongTarget
from strata_setup.tuner.tasks import Task
from strata_setup.writer import library
from strata_setup.writer.library import Pin


class Tuning(NamedTuple):
    """A task, and what came of it."""

    task: Task
    measurements: Sequence[Measurement] = ()
    table: TableFile | None = None  # None after --verify, or where nothing beat the default
    was_cut_short: bool = False  # by Ctrl-C, once every case had a result


def publish(plan: HostPlan, task: Task, measurements: Sequence[Measurement], listener: Listener) -> Tuning:
    """Keep a run's table.

    One that found nothing faster is kept too, without rows, so that it is not repeated.
    """
    job = task.job
    inherited = _inherited_rows(task, measurements)
    measured = _rows(job.library, measurements, {row.case.shape for row in inherited})
    if not measured:
        _require_true_loss(task, measurements)
        if task.partial and not task.card.table:  # a few shapes cannot show that no table pays
            return Tuning(task, measurements)
    rows = {row.case: row for row in (*inherited, *measured)} if measured or task.partial else {}
    table = Table(job.library, job.arch, job.version, tuple(sorted(rows.values())))
    card, when = (task.device and task.device.gpu.name) or job.arch, library.now()
    notes = [f"{len(inherited)} rows are those of an earlier table."] if inherited and rows else []
    data = render(
        table, f"Tuned by strata-setup {__version__} on {card} for {task.card.model.name}, {when}.", notes
    )
    file = from_bytes(plan.state.library, data)
    file = replace(file, path=plan.state.place_of(file))
    borrowed = _borrowed_from(task.card.table) if notes and task.card.table else None
    record = structs.replace(
        _record(plan, task, file, measurements), card=card, tuned=when, borrowed=borrowed
    )
    listener.wrote(library.store(plan, [(file, record)], list(_pins(plan, task, file))))
    return Tuning(task, measurements, file if rows else None)


def _inherited_rows(task: Task, measurements: Sequence[Measurement]) -> list[Row]:
    """Return the rows of the table in use that this run says nothing about."""
    measured = {result.case for result in measurements if result.verdict != "skipped"}
    skipped = {result.case for result in measurements} - measured
    replaced_shapes = set() if task.partial else {case.shape for case in task.job.cases}
    return [
        row
        for row in task.card.rows
        if row.case in skipped or (row.case not in measured and row.case.shape not in replaced_shapes)
    ]


def _rows(blas: Blas, measurements: Sequence[Measurement], with_rows: set[Shape]) -> list[Row]:
    """Make rows: none for a shape that never beats the default, and else one at each count that was measured.

    The engine takes the nearest row, so a hole would run another count's kernel, unmeasured there.
    """
    kept_shapes = with_rows | {result.case.shape for result in measurements if result.verdict == "won"}
    rows = []
    for result in measurements:
        if result.case.shape not in kept_shapes or result.verdict == "skipped":
            continue
        if blas.default_rows and result.verdict != "won":
            rows.append(Row(result.case, None))
        elif result.solution is not None:
            rows.append(Row(result.case, result.solution))
    return rows


def _require_true_loss(task: Task, measurements: Sequence[Measurement]) -> None:
    """Raise unless a lack of rows means that the default is best, and not that tuning did not work."""
    if skipped := [result for result in measurements if result.verdict == "skipped"]:
        raise SetupError(f"tuning {task.job.arch} gave no rows, and cases were skipped: {skipped[0].note}")
    adds_to_a_table = task.partial and task.card.rows
    if not adds_to_a_table and not any(result.verdict == "lost" for result in measurements):
        raise WrongTarget(
            f"the tuner found no valid solution for {task.job.arch} in any case, so there is no table"
        )


def _record(plan: HostPlan, task: Task, file: TableFile, measurements: Sequence[Measurement]) -> TableRecord:
    job, program = task.job, task.program
    before = task.card.table or task.card.found_nothing
    earlier = before.record if before else None
    has_own_shapes = task.own_shapes or (task.partial and earlier and earlier.own_shapes)
    record = TableRecord(
        rows=len(file.rows),
        sha256=file.sha256,
        tuner=(program.source or program.path).name if program.path else "built-in",
        library_path=job.libraries.get(job.library.name),
        identity=task.card.library.identity,
        replaces=sorted({*(earlier.replaces if earlier else ()), *([before.sha256] if before else ())}),
        own_shapes=bool(has_own_shapes and task.card.model.has_few_in(file.parsed.shapes, job.library)),
        model=task.card.model.arch,
    )
    record = library.with_kernel_names(record, file, plan.build(task.target, job.library, job.arch))
    named = [
        structs.replace(result, kernel=record.kernels.get(str(result.solution), result.kernel))
        for result in measurements
    ]
    still_true = earlier.measurements if earlier and task.partial and task.card.rows else []
    return structs.replace(
        record, measurements=[*(old for old in still_true if old.case not in job.cases), *named]
    )


def _borrowed_from(table: TableFile) -> Provenance | None:
    return table.record.borrowed if table.record and table.provenance == "tuned" else table.provenance


def _pins(plan: HostPlan, task: Task, file: TableFile) -> Iterator[Pin]:
    """Yield the choices that a new table ends or takes over: whoever tunes wants the result.

    A table for the user's own shapes becomes the choice of these configs, and so stays away from all others.
    """
    arch, settled = task.job.arch, file.parsed.shapes | {case.shape for case in task.job.cases}
    for target in plan.targets:
        card = target.card(arch)
        if not card or (card.name, card.model) != (task.card.name, task.card.model):
            continue
        present = card.table.table if card.table else None
        if present and card is not task.card and not present.shapes <= settled:
            continue  # that config would lose shapes
        had_choice = arch in target.record.choices.tables
        is_chosen = file.rows and (task.own_shapes or (task.partial and had_choice))
        if is_chosen or had_choice:
            yield Pin(target, arch, file.id if is_chosen else None)
