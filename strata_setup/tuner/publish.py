"""From measurements to a stored table and its record."""

import contextlib
import datetime
from collections.abc import Sequence
from typing import NamedTuple

from strata_setup import __version__
from strata_setup.catalog import kernels
from strata_setup.catalog.fit import KernelIndex
from strata_setup.catalog.shards import Doubt
from strata_setup.catalog.store import digest
from strata_setup.catalog.table import HIPBLASLT, Case, Row, Table, render
from strata_setup.errors import SetupError
from strata_setup.host.paths import HostPath
from strata_setup.tuner.job import Measurement, WrongTarget
from strata_setup.tuner.tasks import Task
from strata_setup.writer.keep import keep


class Outcome(NamedTuple):
    task: Task
    measurements: Sequence[Measurement]
    table: HostPath | None = None  # none after --verify, or where nothing beat the default
    rows: int = 0
    written: Sequence[HostPath] = ()


def publish(task: Task, measurements: Sequence[Measurement], identity: str | None) -> Outcome:
    job, choice, survey = task.job, task.choice, task.target.context.survey
    new_rows, verdicts = _rows(job.library.name, measurements), {each.verdict for each in measurements}
    skipped = {each.case: each.note for each in measurements if each.verdict == "skipped"}
    if not new_rows and skipped:
        raise SetupError(
            f"tuning {job.arch} gave no rows, and cases were skipped: {next(iter(skipped.values()))}"
        )
    if not new_rows and "lost" not in verdicts and not (task.partial and choice.rows):
        raise WrongTarget(
            f"the tuner found no valid solution for {job.arch} in any case, so there is no table"
        )
    unmeasured = {row.case for row in choice.rows} - set(job.cases) if task.partial else set()
    old_rows = [row for row in choice.rows if row.case in unmeasured or row.case in skipped]
    table = Table(
        job.library.name,
        job.arch,
        job.version,
        tuple(sorted({row.case: row for row in (*old_rows, *new_rows)}.values())),
    )
    if (
        task.partial and not table.rows and not choice.file
    ):  # a few shapes cannot show that no table would pay
        return Outcome(task, measurements)
    card = (task.card.gpu.name if task.card else None) or job.arch
    notes = [f"{len(old_rows)} rows are those of an earlier table."] if old_rows else []
    data = render(table, f"Tuned by strata-setup {__version__} on {card}.", notes) if table.rows else None
    names = _kernel_names(task, table)
    named = [each._replace(kernel=names.get(each.solution) or each.kernel)._asdict() for each in measurements]
    earlier = choice.record.measurements if task.partial and choice.local and choice.record else []
    replaces = {
        *(choice.record.replaces if choice.record else ()),
        *([digest(choice.file.data)] if choice.file else ()),
    }
    record = {
        "arch": job.arch,
        "library": job.library.name,
        "library_version": job.version,
        "library_path": job.libraries.get(job.library.name),
        "identity": identity,
        "card": card,
        "tuned": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        "rows": len(table.rows),
        "sha256": digest(data) if data else None,
        "replaces": sorted(replaces),
        "measurements": [each for each in earlier if Case(*each["case"]) not in job.cases] + named,
    }
    written = keep(survey, table.name, data, record)
    return Outcome(
        task, measurements, survey.store.folder / table.name if data else None, len(table.rows), written
    )


def _rows(library: str, measurements: Sequence[Measurement]) -> list[Row]:
    """A geometry that never beats the default gets no row.

    Beside a winner, a hipBLASLt bucket that loses stays if it has a solution: that format has no `default`,
    and without its row another bucket's kernel, unmeasured there, would take its calls.
    """
    winning = {each.case.geometry for each in measurements if each.verdict == "won"}
    rows = []
    for each in (each for each in measurements if each.case.geometry in winning):
        if each.verdict == "won" or (library == HIPBLASLT and each.solution is not None):
            rows.append(Row(each.case, each.solution))
        elif library != HIPBLASLT and each.verdict != "skipped":
            rows.append(Row(each.case, None))
    return rows


def _kernel_names(task: Task, table: Table) -> dict[int | None, str | None]:
    """From the library's own index: with them, a table can be carried to a build that numbers differently."""
    folder = kernels.kernel_folder(task.choice.library, table.arch, task.target.context.env)
    if not folder:
        return {}
    index = KernelIndex(folder, table.arch)
    with contextlib.suppress(Doubt):
        index.misfits(table)
    return {at if table.library == HIPBLASLT else -at - 11: name for at, name in index.names.items()}
