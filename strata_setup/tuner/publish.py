"""From measurements to a kept table and its record."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from strata_setup import __version__
from strata_setup.blas import Blas
from strata_setup.catalog import shapes
from strata_setup.catalog.files import TableFile, from_bytes
from strata_setup.catalog.table import Measurement, Row, Shape, Table, render
from strata_setup.errors import SetupError
from strata_setup.host.paths import HostPath
from strata_setup.state.kept import Provenance, Record, place_of
from strata_setup.tuner.job import WrongTarget
from strata_setup.tuner.tasks import Task
from strata_setup.writer.keep import keeping, now, with_kernel_names
from strata_setup.writer.library import Pin, pinning
from strata_setup.writer.turn import take_turn


class Result(NamedTuple):
    task: Task
    measurements: Sequence[Measurement] = ()
    table: TableFile | None = None  # none after --verify, or where nothing beat the default
    was_cut_short: bool = False  # by Ctrl-C, once every case had a result


def publish(
    task: Task, measurements: Sequence[Measurement], wrote: Callable[[Sequence[HostPath]], None]
) -> Result:
    """A run that found nothing faster is kept too, as a table without rows, so that it is not repeated."""
    job, common = task.job, task.plan.facts.common
    inherited = _inherited_rows(task, measurements)
    measured = _rows(job.library, measurements, {row.case.shape for row in inherited})
    if not measured:
        _require_true_loss(task, measurements)
        if task.partial and not task.verdict.offer:  # a few shapes cannot show that no table pays
            return Result(task, measurements)
    rows = {row.case: row for row in (*inherited, *measured)} if measured or task.partial else {}
    table = Table(job.library, job.arch, job.version, tuple(sorted(rows.values())))
    card, when = (task.card and task.card.gpu.name) or job.arch, now()
    notes = [f"{len(inherited)} rows are those of an earlier table."] if inherited and rows else []
    file = from_bytes(
        common.state.kept, render(table, f"Tuned by strata-setup {__version__} on {card}, {when}.", notes)
    )
    file = file._replace(path=place_of(common.state, file))
    borrowed = _borrowed_from(task) if inherited and rows else None
    record = replace(_record(task, file, measurements), card=card, tuned=when, borrowed=borrowed)
    pins = list(_pins(task, table, file.id))
    with take_turn(common) as turn:
        turn.replace_all([*keeping(common.state, file, record), *pinning(common, pins)])
        wrote([file.path])
    return Result(task, measurements, file if rows else None)


def _inherited_rows(task: Task, measurements: Sequence[Measurement]) -> list[Row]:
    """Those of the table in use that this run says nothing about."""
    measured = {each.case for each in measurements if each.verdict != "skipped"}
    skipped = {each.case for each in measurements} - measured
    replaced_shapes = set() if task.partial else {case.shape for case in task.job.cases}
    return [
        row
        for row in task.verdict.rows
        if row.case in skipped or (row.case not in measured and row.case.shape not in replaced_shapes)
    ]


def _rows(blas: Blas, measurements: Sequence[Measurement], with_rows: set[Shape]) -> list[Row]:
    """A shape that never beats the default gets no row. Any other gets one at each count that was measured.

    The engine takes the nearest row, so a hole would run another count's kernel, unmeasured there.
    """
    kept_shapes = with_rows | {each.case.shape for each in measurements if each.verdict == "won"}
    rows = []
    for each in measurements:
        if each.case.shape not in kept_shapes or each.verdict == "skipped":
            continue
        if blas.default_rows and each.verdict != "won":
            rows.append(Row(each.case, None))
        elif each.solution is not None:
            rows.append(Row(each.case, each.solution))
    return rows


def _require_true_loss(task: Task, measurements: Sequence[Measurement]) -> None:
    """No rows may mean that the default is best, or that tuning did not work."""
    if skipped := [each for each in measurements if each.verdict == "skipped"]:
        raise SetupError(f"tuning {task.job.arch} gave no rows, and cases were skipped: {skipped[0].note}")
    adds_to_a_table = task.partial and task.verdict.rows
    if not adds_to_a_table and not any(each.verdict == "lost" for each in measurements):
        raise WrongTarget(
            f"the tuner found no valid solution for {task.job.arch} in any case, so there is no table"
        )


def _record(task: Task, file: TableFile, measurements: Sequence[Measurement]) -> Record:
    offer = task.verdict.offer or task.verdict.match.found_nothing
    earlier = offer.record if offer else None
    has_own_shapes = task.own_shapes or (task.partial and earlier and earlier.own_shapes)
    record = Record(
        rows=len(file.table.rows) if file.table else 0,
        sha256=file.sha256,
        tuner="built-in" if not task.tool.program else (task.tool.source or task.tool.program).name,
        library_path=task.job.libraries.get(task.job.library.name),
        identity=task.build.identity,
        replaces=sorted({*(earlier.replaces if earlier else ()), *([offer.file.sha256] if offer else ())}),
        own_shapes=bool(
            has_own_shapes and file.table and shapes.are_few(file.table.shapes, task.job.library)
        ),
    )
    record = with_kernel_names(record, file, task.build)
    named = (
        replace(each, kernel=record.kernels.get(str(each.solution), each.kernel)) for each in measurements
    )
    still_true = earlier.measurements if earlier and task.partial and task.verdict.rows else []
    timings = [each for each in still_true if each.case not in task.job.cases]
    return replace(record, measurements=[*timings, *named])


def _borrowed_from(task: Task) -> Provenance | None:
    offer = task.verdict.offer
    assert offer
    return offer.record.borrowed if offer.record and offer.provenance == "tuned" else offer.provenance


def _pins(task: Task, table: Table, table_id: str) -> Iterator[Pin]:
    """Whoever tunes wants the result, and no longer the table that they chose with `tables use`.

    A table for the user's own shapes becomes the choice of these configs, and so stays away from all others.
    """
    settled = table.shapes | {case.shape for case in task.job.cases}
    for plan, verdict in task.serves:
        present = verdict.offer.file.table if verdict.offer else None
        if present and verdict is not task.verdict and not present.shapes <= settled:
            continue  # that config would lose shapes
        had_choice = table.arch in plan.facts.line.choices.tables
        is_chosen = table.rows and (task.own_shapes or (task.partial and had_choice))
        if is_chosen or had_choice:
            yield Pin(plan.facts.file, plan.facts.line, table.arch, table_id if is_chosen else None)
