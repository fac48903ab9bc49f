"""Showing what a host needs, and writing it."""

from collections.abc import Iterable, Iterator, Sequence

from strata_setup.actions.listener import Listener
from strata_setup.actions.outcome import Outcome, for_user
from strata_setup.actions.planning import plan_for, planned_again
from strata_setup.findings import Finding, warning
from strata_setup.fixes import WRITE
from strata_setup.options import Options
from strata_setup.planner.plan import Plan
from strata_setup.writer.changes import Change, changes

_REASONS = ("table-misfit", "table-sibling", "table-v2")


def preview(plan: Plan, *, strict: bool = False, more: Iterable[Finding] = ()) -> Outcome:
    pending = changes(plan)
    findings = for_user(plan.common, [*plan.findings, *more, *_replaced_text(pending, "would replace")])
    return Outcome(plan, findings, pending, exit_code=plan.exit_code(strict=strict))


def plan_to_write(options: Options, listener: Listener) -> Plan:
    """Whatever a killed run left is finished first, so that the plan starts from whole files."""
    plan = plan_for(options)
    if not plan.common.unfinished:
        return plan
    from strata_setup.writer.turn import take_turn

    with take_turn(plan.common, [config.plan.facts.file for config in plan.configs]) as turn:
        listener.wrote(turn.finished)
    return planned_again(plan)


def write(plan: Plan, listener: Listener, *, strict: bool = False, more: Iterable[Finding] = ()) -> Outcome:
    """The outcome's plan is made anew, so that it tells of the files and not of our intentions."""
    from strata_setup.writer.apply import apply

    if not plan.verdicts:
        return preview(plan, strict=strict, more=more)
    done, findings = apply(plan, listener.wrote)
    after = planned_again(plan, after_write=True)
    # Why we took a table out of the config is still worth knowing once it is out.
    reasons = [
        each._replace(fix=None) for each in plan.findings if each.code in _REASONS and each.fix == WRITE
    ]
    findings = [*after.findings, *reasons, *more, *findings, *_replaced_text(done, "has replaced")]
    return Outcome(
        plan=after,
        findings=for_user(after.common, findings),
        written=listener.written,
        exit_code=after.exit_code(strict=strict),
        done=done,
    )


def _replaced_text(found: Sequence[Change], verb: str) -> Iterator[Finding]:
    for change in (change for change in found if change.backup):
        message = f"The write {verb} all that is in {change.file.path}, and saves that as {change.backup}."
        yield warning(
            "output-replaced", message, "to keep both, give --output a file of its own, and load that"
        )
