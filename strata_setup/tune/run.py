"""One tuning run: resume, measure, and store a table only when it is whole and valid."""

import contextlib
import datetime
import os
import tempfile
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from strata_setup import __version__
from strata_setup.catalog import kernels
from strata_setup.catalog.fit import KernelIndex
from strata_setup.catalog.shards import Doubt
from strata_setup.catalog.store import digest, read_stored
from strata_setup.catalog.table import HIPBLASLT, Case, Row, Table, render
from strata_setup.errors import SetupError
from strata_setup.host.child import ChildFailed
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import build_identity
from strata_setup.tune.job import Measurement, WrongTarget
from strata_setup.tune.tasks import Task, check_ready
from strata_setup.tune.toolbox import Tool, ready
from strata_setup.writer.atomic import locked, replace_all
from strata_setup.writer.journal import stored, writing_as
from strata_setup.writer.keep import keep


class Watcher(Protocol):
    def say(self, text: str) -> None: ...
    def begin(self, task: Task, resumed: Iterable[Case]) -> None: ...
    def measured(self, measurement: Measurement) -> None: ...


class Outcome(NamedTuple):
    task: Task
    measurements: Sequence[Measurement]
    table: HostPath | None = None  # none after --verify, or where nothing beat the default
    rows: int = 0
    written: Sequence[HostPath] = ()


def run(task: Task, watcher: Watcher) -> Outcome:
    survey = task.target.context.survey
    owner = writing_as(survey)
    check_ready(task)
    with locked(survey.store.work, owner, wait=0):
        if task.job.verify:
            return Outcome(task, list(_measure(task, {}, watcher)))
        checkpoint = survey.store.work / survey.store.record_file(task.choice.name).name
        terms = {"identity": build_identity(survey.host, task.choice.library), "min_gain": task.job.min_gain}
        saved = read_stored(checkpoint, {"measurements": list}) or {}
        earlier = map(_revive, saved["measurements"] if saved.get("terms") == terms else ())
        done = {
            each.case: each for each in earlier if each.verdict != "skipped" and each.case in task.job.cases
        }
        try:
            with contextlib.closing(_measure(task, done, watcher)) as measuring:
                for measurement in measuring:
                    done[measurement.case] = measurement
                    progress = {"terms": terms, "measurements": [each._asdict() for each in done.values()]}
                    replace_all([stored(checkpoint, progress)], owner)
            outcome = _publish(task, sorted(done.values()), terms["identity"])
        except WrongTarget:  # what this tuner measured counts for nothing
            _discard(checkpoint)
            raise
        _discard(checkpoint)
        return outcome


def table_rows(library: str, measurements: Sequence[Measurement]) -> list[Row]:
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


def _measure(
    task: Task, done: dict[Case, Measurement], watcher: Watcher
) -> Generator[Measurement, None, None]:
    job = task.job._replace(cases=tuple(case for case in task.job.cases if case not in done))
    if not job.cases:
        return
    with tempfile.TemporaryDirectory(prefix="strata-setup-") as scratch:
        if task.tool.source:
            watcher.say(f"Compiling {task.tool.source}")
        try:
            tuner = ready(task.tool, task.target, job.library, job.arch, scratch)
        except ChildFailed as failure:
            watcher.say(f"The engine's tuner did not compile ({failure}).")
            task = task._replace(tool=Tool())
            tuner = ready(task.tool, task.target, job.library, job.arch, scratch)
        watcher.begin(task, done)
        for measurement in tuner(job):
            yield measurement
            watcher.measured(measurement)


def _publish(task: Task, measurements: list[Measurement], identity: object) -> Outcome:
    job, choice, survey = task.job, task.choice, task.target.context.survey
    new_rows, verdicts = table_rows(job.library, measurements), {each.verdict for each in measurements}
    if not new_rows and "skipped" in verdicts:
        why = next(each.note for each in measurements if each.verdict == "skipped")
        raise SetupError(f"tuning {job.arch} gave no rows, and cases were skipped: {why}")
    if not new_rows and "lost" not in verdicts and not task.base:
        raise WrongTarget(
            f"the tuner found no valid solution for {job.arch} in any case, so there is no table"
        )
    tuned = {each.case for each in measurements if each.verdict in ("won", "lost")}
    rows = sorted([*(row for row in task.base if row.case not in tuned), *new_rows])
    table = Table(job.library, job.arch, job.version, tuple(rows))
    card = (task.card.gpu.name if task.card else None) or job.arch
    notes = [f"Adds to the rows of {choice.file.path.name}."] if task.base and choice.file else []
    data = render(table, f"Tuned by strata-setup {__version__} on {card}.", notes) if rows else None
    names = _kernel_names(task, table)
    named = [each._replace(kernel=names.get(each.solution) or each.kernel) for each in measurements]
    earlier = choice.record.measurements if task.base and choice.record else []
    record = {
        "arch": job.arch,
        "library": job.library,
        "library_version": job.version,
        "library_path": job.libraries.get(job.library),
        "identity": identity,
        "card": card,
        "tuned": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        "rows": len(rows),
        "sha256": digest(data) if data else None,
        "measurements": [each for each in earlier if Case(*each["case"]) not in job.cases]
        + [each._asdict() for each in named],
    }
    written = keep(survey, table.name, data, record)
    return Outcome(task, measurements, survey.store.folder / table.name if rows else None, len(rows), written)


def _kernel_names(task: Task, table: Table) -> dict[int | None, str | None]:
    """From the library's own index: with them, a table can be carried to a build that numbers differently."""
    folder = kernels.kernel_folder(task.choice.library, table.arch, task.target.context.env)
    if not folder:
        return {}
    index = KernelIndex(folder, table.arch)
    with contextlib.suppress(Doubt):
        index.misfits(table)
    return {at if table.library == HIPBLASLT else -at - 11: name for at, name in index.names.items()}


def _revive(saved: dict[str, Any]) -> Measurement:
    return Measurement(**saved)._replace(case=Case(*saved["case"]))


def _discard(checkpoint: HostPath) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(checkpoint.local)
