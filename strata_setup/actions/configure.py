"""Showing what a host needs, and writing it."""

from collections.abc import Iterable

from strata_setup.actions.result import Result, for_user
from strata_setup.facts.host import gather_host, open_host
from strata_setup.facts.settings import loaded
from strata_setup.findings import Finding
from strata_setup.listener import Listener
from strata_setup.options import Options
from strata_setup.planner import messages
from strata_setup.planner.messages.settings import on_set_aside
from strata_setup.planner.messages.switches import on_withdrawn
from strata_setup.planner.messages.tables import on_replaced
from strata_setup.planning import HostPlan, plan_again, plan_for
from strata_setup.writer.apply import apply
from strata_setup.writer.changes import changes
from strata_setup.writer.transaction import transaction


def preview(plan: HostPlan, *, strict: bool = False, more: Iterable[Finding] = ()) -> Result[None]:
    """Say what a write would change."""
    pending = changes(plan)
    findings = [*plan.findings, *messages.on_rounding(plan.targets), *more]
    return Result(plan, for_user(plan, findings), plan.exit_code(strict=strict), pending=pending)


def plan_to_write(options: Options, listener: Listener) -> HostPlan:
    """Finish whatever a killed run left, so that the plan starts from whole files, and then plan."""
    plan = plan_for(options)
    if not plan.unfinished:
        return plan
    with transaction(plan, [target.file for target in plan.targets]) as opened:
        listener.wrote(opened.finished)
    return plan_again(plan)


def write(
    plan: HostPlan, listener: Listener, *, strict: bool = False, more: Iterable[Finding] = ()
) -> Result[None]:
    """Write a plan.

    The result's plan is made anew, so that it tells of the files and not of our intentions.
    """
    if not plan.cards:
        return preview(plan, strict=strict, more=more)
    done, troubles = apply(plan, listener)
    after = plan_again(plan, after_write=True)
    findings = [*after.findings, *messages.on_rounding(after.targets)]
    for target in plan.targets:
        findings += messages.about(target, [*on_replaced(target), *on_withdrawn(target)])
    findings += [note for target in plan.targets for note in on_set_aside(target, just_now=True)]
    findings += [*more, *troubles]
    exit_code = after.exit_code(strict=strict)
    return Result(
        after, for_user(after, findings), exit_code, done=done, written=listener.written, before=plan.targets
    )


def env_file_variables(options: Options) -> dict[str, str | None]:
    """Return what loading the env file would set; nothing, where run configs serve."""
    host = open_host(options)
    facts = gather_host(host, options, tolerant=True)
    return loaded(host, facts.env_file, facts.ledger.record(facts.env_file)) if facts.env_file else {}
