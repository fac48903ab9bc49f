"""What to tell the user about a tuning run."""

from collections import defaultdict
from collections.abc import Iterator

from strata_setup.planner.findings import RETUNE, TUNE, Finding, error, note, warning
from strata_setup.tuner.publish import Outcome
from strata_setup.tuner.tasks import Request


def nothing_to_do(request: Request) -> Finding:
    if request.verify:
        return note("nothing-to-tune", "No selected card has a table to verify.")
    if request.uncovered is not None:
        return note("nothing-to-tune", "The log shows no geometry that is still to be tuned.")
    return note("nothing-to-tune", "There is nothing to tune; --force tunes a card that has a table.")


def findings(outcome: Outcome) -> Iterator[Finding]:
    verifying, noted = outcome.task.job.verify, defaultdict(list)
    for each in outcome.measurements:
        if each.note:
            noted[each.verdict, each.note].append(str(each.case))
    for (verdict, why), cases in noted.items():
        message = f"{', '.join(cases[:4])}{f' and {len(cases) - 4} more' if len(cases) > 4 else ''}: {why}."
        if verdict == "skipped":
            yield warning("case-skipped", f"Not measured: {message}", TUNE)
        elif verdict == "none" and verifying:
            yield error("row-failed", f"The table's kernel fails for {message}", RETUNE)
        else:
            yield note("case-note", f"No solution for {message}" if verdict == "none" else message)
    if verifying and (slower := sum(each.verdict == "lost" for each in outcome.measurements)):
        yield warning("row-slower", f"{slower} of the table's rows are no faster than the default.", RETUNE)
