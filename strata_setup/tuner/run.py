"""One tuning run: under a lock, from where the last one stopped, and with each finished case kept."""

import contextlib
import os
import tempfile
from collections.abc import Generator, Iterable
from typing import Any, Protocol

from strata_setup.catalog.store import read_stored
from strata_setup.catalog.table import Case
from strata_setup.host.child import ChildFailed
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import build_identity
from strata_setup.tuner.job import Measurement, WrongTarget
from strata_setup.tuner.publish import Outcome, publish
from strata_setup.tuner.tasks import Task, check_ready
from strata_setup.tuner.toolbox import Tool, ready
from strata_setup.writer.atomic import locked, replace_all
from strata_setup.writer.journal import stored, writing_as


class Watcher(Protocol):
    def say(self, text: str) -> None: ...
    def begin(self, task: Task, resumed: Iterable[Case]) -> None: ...
    def measured(self, measurement: Measurement) -> None: ...


def run(task: Task, watcher: Watcher) -> Outcome:
    survey = task.target.context.survey
    owner = writing_as(survey)
    check_ready(task)
    with locked(survey.store.work, owner, wait=0):
        if task.job.verify:
            return Outcome(task, list(_measure(task, {}, watcher)))
        checkpoint = survey.store.work / survey.store.record_file(task.choice.name).name
        identity = build_identity(survey.host, task.choice.library)
        terms = {"identity": identity, "min_gain": task.job.min_gain}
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
            outcome = publish(task, sorted(done.values()), identity)
        except WrongTarget:  # what this tuner measured counts for nothing
            _discard(checkpoint)
            raise
        _discard(checkpoint)
        return outcome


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
            tuner = ready(task.tool, task.target, job.library.name, job.arch, scratch)
        except ChildFailed as failure:
            watcher.say(f"The engine's tuner did not compile ({failure}).")
            task = task._replace(tool=Tool())
            tuner = ready(task.tool, task.target, job.library.name, job.arch, scratch)
        watcher.begin(task, done)
        for measurement in tuner(job):
            yield measurement
            watcher.measured(measurement)


def _revive(saved: dict[str, Any]) -> Measurement:
    return Measurement(**saved)._replace(case=Case(*saved["case"]))


def _discard(checkpoint: HostPath) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(checkpoint.local)
