"""What to tell the user before, during and after a tuning run."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from strata_setup.catalog.shapes import USUAL_MODEL
from strata_setup.catalog.table import Case, Measurement, Shape
from strata_setup.errors import RETUNE, TUNE
from strata_setup.findings import Finding, counted, error, note, some_of, warning
from strata_setup.listener import Listener
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.messages.wording import reported_gain
from strata_setup.tuner.publish import Tuning
from strata_setup.tuner.tasks import Task, TuneRequest

UNTRIED = "The built-in tuner has not yet been run on an AMD card."
_SHAPE = "Shape (type N K ldy)"


def announce(listener: Listener, task: Task, verb: str) -> None:
    if not task.program.path:
        listener.say(UNTRIED)
    listener.heading(
        f"{verb} {task.job.arch} for {task.card.library}: {counted(len(task.job.cases), 'case')}"
    )
    if task.target.engine:
        listener.say(str(task.target.engine.home), label="  engine  ")
    if task.card.model is not USUAL_MODEL:
        listener.say(task.card.model.name, label="  model   ")
    if task.device:
        listener.say(str(task.device), label="  card    ")
    listener.say(str(task.program), label="  tuner   ")


def outlook(task: Task) -> str:
    """Say how long a task may take, and what it may bring."""
    if task.program.path:
        time = "The engine's tuner has taken others 3 to 10 minutes."
    elif task.job.budget:
        time = f"It may take a few minutes, and up to {task.job.budget:g} s more to look for faster kernels."
    else:
        time = "It may take a few minutes."
    return f"{time} {reported_gain(task.card)}"


def show_cases(listener: Listener, cases: Sequence[Case]) -> None:
    counts: dict[Shape, list[str]] = defaultdict(list)
    for case in sorted(cases):
        counts[case.shape].append(str(case.t))
    listener.say()
    listener.grid((_SHAPE, "Token counts"), [(shape, ", ".join(tokens)) for shape, tokens in counts.items()])


class Progress:
    """Tells a listener how far a task has come."""

    def __init__(self, listener: Listener, task: Task, resumed: Iterable[Case]) -> None:
        self._listener, self._total = listener, len(task.job.cases)
        self._budget = 0 if task.program.path else task.job.budget
        # A case costs a fixed part and a part that grows with its size, and the heaviest come first.
        mean = statistics.fmean(case.n * case.k * case.t for case in task.job.cases)
        self._left = {case: 1 + case.n * case.k * case.t / mean for case in {*task.job.cases} - {*resumed}}
        self._work = sum(self._left.values())
        if done := self._total - len(self._left):
            listener.say(f"Going on from an earlier run, with {counted(done, 'case')} done.", label="  ")
        self._end_if_complete()

    def advance(self, case: Case) -> None:
        if self._left.pop(case, None):
            stage = f"  {self._total - len(self._left)}/{self._total} cases: {case}"
            self._listener.progress(stage, done=1 - sum(self._left.values()) / self._work)
            self._end_if_complete()

    def _end_if_complete(self) -> None:
        if self._budget and not self._left:
            self._listener.progress(None)
            message = f"Every case has a result. Looking for faster kernels for up to {self._budget:g} s"
            self._listener.say(f"{message}; Ctrl-C keeps the best so far.", label="  ")


def show_measurements(listener: Listener, tuning: Tuning) -> None:
    if tuning.task.job.verify:
        rows = [
            (
                result.case,
                _gain([result]),
                result.note if result.verdict in ("none", "skipped") else "correct",
            )
            for result in tuning.measurements
        ]
        listener.grid(("Row (type N K ldy T)", "Gain", "Result"), rows)
        return
    by_shape: dict[Shape, list[Measurement]] = defaultdict(list)
    for result in tuning.measurements:
        by_shape[result.case.shape].append(result)
    listener.heading("Gain over the default kernel")
    won = [result for result in tuning.measurements if result.verdict == "won"]
    winners = f"{len({result.case.shape for result in won})} of {counted(len(by_shape), 'shape')} got faster"
    listener.say(f"{winners}, by {gain}." if (gain := _gain(won)) else f"{winners}.", label="  ")
    if listener.verbose:
        gains = [(shape, _gain(results), _winners(results)) for shape, results in by_shape.items()]
        listener.grid((_SHAPE, "Gain", "Token counts that gain"), gains)
    if tuning.table:
        listener.say(f"{counted(len(tuning.table.rows), 'row')}, kept as {tuning.table.path}", label="  ")
    if kernel_time := _kernel_time(tuning):
        listener.say(
            f"{kernel_time} That is not prompt speed, which `strata-setup bench` measures.", label="  "
        )


def nothing_to_do(request: TuneRequest, cards: Sequence[CardPlan]) -> Finding:
    if request.verify:
        return note("nothing-to-tune", "No selected card has a table to verify.")
    if request.from_log:
        return note("nothing-to-tune", "The log shows no shape that is still to be tuned.")
    if any(card.state == "missing" or not card.model.is_known for card in cards):
        return note(
            "nothing-to-tune", "Nothing can be tuned without the model's shapes, and a tuner for its library."
        )
    return note("nothing-to-tune", "There is nothing to tune; --force tunes a card that has a table.")


def on_tuning(tuning: Tuning) -> Iterator[Finding]:
    verifying, noted = tuning.task.job.verify, defaultdict(list)
    for result in tuning.measurements:
        if result.note:
            noted[result.verdict, result.note].append(result.case)
    for (verdict, why), cases in noted.items():
        message = f"{some_of(cases)}: {why}."
        if verdict == "skipped":
            yield warning("case-skipped", f"Not measured: {message}", TUNE)
        elif verdict == "none" and verifying:
            yield error("row-failed", f"The table's kernel fails for {message}", RETUNE)
        else:
            yield note(
                "case-note", f"No solution for {message}" if verdict == "none" else message, minor=True
            )
    slower = sum(result.verdict == "lost" for result in tuning.measurements)
    if verifying and slower:
        yield warning(
            "row-slower", f"In {counted(slower, 'row')}, the kernel is no faster than the default.", RETUNE
        )


def _kernel_time(tuning: Tuning) -> str | None:
    """Sum up one product of each shape, at its largest token count: a long prompt is made of these."""
    largest = {
        result.case.shape: result for result in sorted(tuning.measurements) if result.default_ms
    }.values()
    if not tuning.table or not largest:
        return None
    tuned = {row.case for row in tuning.table.rows if row.solution is not None}
    before = sum(result.default_ms or 0 for result in largest)
    after = sum(
        (result.best_ms if result.case in tuned else None) or result.default_ms or 0 for result in largest
    )
    times = f"{before:.1f} ms without the table, {after:.1f} ms with it"
    return f"Kernel time of a prompt's {counted(len(largest), 'product')}, once each: {times}."


def _gain(results: Sequence[Measurement]) -> str | None:
    gains = sorted(result.gain for result in results if result.gain)
    return " to ".join(dict.fromkeys(f"{gain:.2f}x" for gain in (gains[0], gains[-1]))) if gains else None


def _winners(results: Sequence[Measurement]) -> str:
    won = sum(result.verdict == "won" for result in results)
    return f"{won} of {len(results)}" if won else "none"
