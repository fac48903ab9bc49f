"""What to tell the user before and after a tuning run."""

from collections import defaultdict
from collections.abc import Iterator

from strata_setup.catalog.table import Measurement
from strata_setup.findings import Finding, counted, error, note, some_of, warning
from strata_setup.fixes import RETUNE, TUNE
from strata_setup.host import chips
from strata_setup.tuner.publish import Result
from strata_setup.tuner.request import Request
from strata_setup.tuner.tasks import Task

UNTRIED = "The built-in tuner has not yet been run on an AMD card."


def outlook(task: Task) -> str:
    """How long it may take, and what it may bring."""
    if task.tool.program:
        time = "The engine's tuner has taken others 3 to 10 minutes."
    elif task.job.budget:
        time = f"It may take a few minutes, and up to {task.job.budget:g} s more to look for faster kernels."
    else:
        time = "It may take a few minutes."
    gain = chips.REPORTED_GAINS.get(task.job.arch)
    reports = (
        f"Owners of {task.job.arch} cards report {gain}."
        if gain
        else "No owner of such a card has reported a gain yet."
    )
    return f"{time} {reports}"


def kernel_time(result: Result) -> str | None:
    """Of one product of each shape, at its largest token count: a long prompt is made of these."""
    table = result.table.table if result.table else None
    timed = [each for each in sorted(result.measurements) if each.default_ms]
    largest = {each.case.shape: each for each in timed}.values()
    if not table or not largest:
        return None
    tuned = {row.case for row in table.rows if row.solution is not None}

    def with_table(each: Measurement) -> float:
        return (each.best_ms if each.case in tuned else None) or each.default_ms or 0

    before, after = sum(each.default_ms or 0 for each in largest), sum(map(with_table, largest))
    products = counted(len(largest), "product")
    times = f"{before:.1f} ms without the table, {after:.1f} ms with it"
    return f"Kernel time of a prompt's {products}, once each: {times}."


def nothing_to_do(request: Request) -> Finding:
    if request.verify:
        return note("nothing-to-tune", "No selected card has a table to verify.")
    if request.from_log:
        return note("nothing-to-tune", "The log shows no shape that is still to be tuned.")
    return note("nothing-to-tune", "There is nothing to tune; --force tunes a card that has a table.")


def findings(result: Result) -> Iterator[Finding]:
    verifying, noted = result.task.job.verify, defaultdict(list)
    for each in result.measurements:
        if each.note:
            noted[each.verdict, each.note].append(each.case)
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
    slower = sum(each.verdict == "lost" for each in result.measurements)
    if verifying and slower:
        yield warning(
            "row-slower", f"In {counted(slower, 'row')}, the kernel is no faster than the default.", RETUNE
        )
