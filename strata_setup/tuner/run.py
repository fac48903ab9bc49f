"""One tuning run: under a lock, from where the last one stopped, and with each finished case kept."""

import contextlib
import tempfile
from collections.abc import Generator, Iterable, Sequence
from typing import Protocol

from strata_setup.catalog.table import Case, Measurement
from strata_setup.host.paths import HostPath
from strata_setup.host.process import ChildFailed
from strata_setup.state.checkpoints import Checkpoint, Terms, checkpoint_file, finished_cases
from strata_setup.tuner.job import WrongTarget
from strata_setup.tuner.publish import Result, publish
from strata_setup.tuner.tasks import Task, require_free_card
from strata_setup.tuner.toolbox import Tool, ready
from strata_setup.writer.files import replacement, stored
from strata_setup.writer.locks import locked
from strata_setup.writer.transaction import replace_all
from strata_setup.writer.turn import writing_as


class Watcher(Protocol):
    def say(self, text: str) -> None: ...
    def wrote(self, paths: Sequence[HostPath]) -> None: ...
    def begin(self, task: Task, resumed: Iterable[Case]) -> None: ...
    def measured(self, measurement: Measurement) -> None: ...


def run(task: Task, watcher: Watcher) -> Result:
    """Ctrl-C is raised only while some case has no result. After that, it just ends the search."""
    common = task.plan.facts.common
    owner = writing_as(common)
    require_free_card(task)
    with locked(common.state.checkpoints, owner, wait=0):
        if task.job.verify:
            return Result(task, list(_measure(task, {}, watcher)))
        checkpoint = checkpoint_file(common.state, task.verdict.match.name)
        terms = Terms(identity=task.build.identity, min_gain=task.job.min_gain)
        earlier = finished_cases(checkpoint, terms)
        done = {each.case: each for each in earlier if each.case in task.job.cases}
        was_cut_short = False
        try:
            try:
                with contextlib.closing(_measure(task, done, watcher)) as measuring:
                    for measurement in measuring:
                        done[measurement.case] = measurement
                        timings = list(done.values())
                        replace_all(
                            [stored(checkpoint, Checkpoint(terms=terms, measurements=timings))], owner
                        )
            except KeyboardInterrupt:
                if not done.keys() >= set(task.job.cases):
                    raise
                was_cut_short = True
            result = publish(task, sorted(done.values()), watcher.wrote)
        except WrongTarget:  # what this tuner measured counts for nothing
            _discard(checkpoint)
            raise
        _discard(checkpoint)
        return result._replace(was_cut_short=was_cut_short)


def _measure(
    task: Task, done: dict[Case, Measurement], watcher: Watcher
) -> Generator[Measurement, None, None]:
    job = task.job._replace(
        cases=tuple(case for case in task.job.cases if case not in done), known=tuple(done.values())
    )
    if not job.cases and (task.tool.program or not job.budget):
        return
    with tempfile.TemporaryDirectory(prefix="strata-setup-") as scratch:
        if task.tool.source:
            watcher.say(f"Compiling {task.tool.source}")
        try:
            tuner = ready(task.tool, task.plan, job, scratch)
        except ChildFailed as failure:
            watcher.say(f"The engine's tuner did not compile ({failure}).")
            task = task._replace(tool=Tool())
            tuner = ready(task.tool, task.plan, job, scratch)
        watcher.begin(task, done)
        for measurement in tuner(job):
            yield measurement
            watcher.measured(measurement)


def _discard(checkpoint: HostPath) -> None:
    if checkpoint.exists():
        replace_all([replacement(checkpoint, None)], None)
