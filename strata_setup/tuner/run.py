"""One tuning run: under a lock, from where the last one stopped, and with each finished case kept."""

import contextlib
from collections.abc import Generator

from strata_setup.catalog.table import Case, Measurement
from strata_setup.errors import SetupError
from strata_setup.host import kfd
from strata_setup.host.process import ChildFailed
from strata_setup.listener import Listener
from strata_setup.planning import HostPlan
from strata_setup.state.load import read_finished_cases
from strata_setup.state.results import Checkpoint
from strata_setup.tuner import messages
from strata_setup.tuner.cases import vram_needed
from strata_setup.tuner.job import WrongTarget
from strata_setup.tuner.programs import Program, make_tuner
from strata_setup.tuner.publish import Tuning, publish
from strata_setup.tuner.tasks import Task, checkpoint_of
from strata_setup.writer.files import locked, scratch_folder, stored
from strata_setup.writer.transaction import new_files_owner, replace_all


def run(plan: HostPlan, task: Task, listener: Listener) -> Tuning:
    """Run a task.

    Ctrl-C is raised only while some case has no result; after that, it just ends the search.
    """
    owner = new_files_owner(plan)
    _require_free_card(plan, task)
    with locked(plan.state.checkpoints, owner, wait=0):
        if task.job.verify:
            return Tuning(task, list(_measure(task, {}, listener)))
        checkpoint, terms = checkpoint_of(plan, task.card, task.job.min_gain)
        earlier = read_finished_cases(checkpoint, terms)
        done = {result.case: result for result in earlier if result.case in task.job.cases}
        others = [result for result in earlier if result.case not in task.job.cases]  # of an interrupted run

        def save(measurements: list[Measurement]) -> None:
            saved = stored(checkpoint, Checkpoint(terms=terms, measurements=measurements))
            if measurements or checkpoint.exists():
                replace_all([saved if measurements else saved._replace(new=None)], owner)

        was_cut_short = False
        try:
            try:
                with contextlib.closing(_measure(task, done, listener)) as measuring:
                    for measurement in measuring:
                        done[measurement.case] = measurement
                        save([*others, *done.values()])
            except KeyboardInterrupt:
                if not done.keys() >= set(task.job.cases):
                    raise
                was_cut_short = True
            tuning = publish(plan, task, sorted(done.values()), listener)
        except WrongTarget:  # what this tuner measured counts for nothing
            save(others)
            raise
        save(others)
        return tuning._replace(was_cut_short=was_cut_short)


def _require_free_card(plan: HostPlan, task: Task) -> None:
    memory = kfd.memory(plan.host, task.device.gpu) if task.device else None
    if not memory:
        return
    (total, free), needed = memory, max(map(vram_needed, task.job.cases))
    # Our own tuner skips what a small card cannot hold; nothing can work around a busy one.
    if free < needed and (task.program.path or free < total / 2):
        raise SetupError(
            f"{task.device} has {free >> 20} of {total >> 20} MiB free, and tuning needs {needed >> 20}",
            "stop the Strata server, or whatever else fills the card, and run again",
        )


def _measure(
    task: Task, done: dict[Case, Measurement], listener: Listener
) -> Generator[Measurement, None, None]:
    left = tuple(case for case in task.job.cases if case not in done)
    job = task.job._replace(cases=left, known=tuple(done.values()))
    if not left and (task.program.path or not job.budget):
        return
    with scratch_folder() as scratch:
        if task.program.source:
            listener.say(f"Compiling {task.program.source}", label="  ")
        try:
            tuner = make_tuner(task.program, task.target.winner, job, scratch)
        except ChildFailed as failure:
            listener.say(f"The engine's tuner did not compile ({failure}).", label="  ")
            listener.say(f"{messages.UNTRIED} It takes over.", label="  ")
            task = task._replace(program=Program())
            tuner = make_tuner(task.program, None, job, scratch)
        progress = messages.Progress(listener, task, done)
        try:
            for measurement in tuner(job):
                yield measurement
                progress.advance(measurement.case)
        finally:
            listener.progress(None)
