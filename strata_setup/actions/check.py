"""Is the config still right, and what did the engine do with it?"""

import sys
from dataclasses import replace

from strata_setup.actions.document import LogInfo
from strata_setup.actions.result import Result, for_user
from strata_setup.engine.log import Start
from strata_setup.engine.log_reader import last_start, read_log
from strata_setup.errors import WRITE, BadInput, Exit
from strata_setup.facts.host import gather_host, open_host
from strata_setup.facts.target import Log
from strata_setup.findings import some_of, warning
from strata_setup.host.machine import Host
from strata_setup.options import Options
from strata_setup.planner.log import LogReview, review_log
from strata_setup.planner.messages.logs import on_log
from strata_setup.planning import HostPlan, plan_from
from strata_setup.writer.changes import changes, paths_of

STANDARD_INPUT = "-"
Reviewed = tuple[Log, LogReview]


def check(options: Options, log_name: str | None = None, *, strict: bool = False) -> Result[Reviewed]:
    """Check every target, and review the last start in each log.

    Only `strict`, or a log that was asked for, lets a start fail the check. In a pre-start hook, the config's
    own log tells of the start before the last fix, and would block every start that could prove that fix.
    """
    host = open_host(options)
    facts = gather_host(host, options)
    given = read_given_log(host, log_name) if log_name else None
    plan = plan_from(host, facts, given)
    pending = changes(plan)
    if given and given.start and has_no_setup(plan):
        reviews = [(given, review_log(None, given.start))]
        findings, exit_code = list(on_log(None, given)), Exit.OK
    else:
        logs = [(target, log) for target in plan.targets for log in target.judged_logs]
        reviews = [
            (log, review_log(target, log.start))
            for target, log in logs
            if log.start and (log.was_given or not given)
        ]
        findings, exit_code = list(plan.findings), plan.exit_code(strict=strict, judges=True)
        if pending:
            findings.append(
                warning("change-pending", f"A write would change {some_of(paths_of(pending))}.", WRITE)
            )
        if pending or plan.unfinished:
            exit_code = Exit.STALE
    if given and not exit_code and reviews[0][1].faults:
        exit_code = Exit.UNTUNED
    result = Result(plan, for_user(plan, findings), exit_code, pending=pending, items=reviews)
    return replace(result, keys={"log": _log_info(reviews[0][1].start)}) if reviews else result


def read_given_log(host: Host, name: str, *, for_shapes: bool = False) -> Log:
    """Read a log that the user names. Raises `BadInput` if it shows no start."""
    if name != STANDARD_INPUT:
        path = host.locate(name)
        return Log(name, path.resolve(), read_log(path, for_shapes=for_shapes))
    if not sys.stdin:
        raise BadInput("the log is to come from standard input, which is closed")
    return Log(name, None, last_start(sys.stdin.buffer, "standard input", for_shapes=for_shapes))


def has_no_setup(plan: HostPlan) -> bool:
    """Tell whether there is nothing here to hold a log against."""
    return not plan.cards or bool(
        plan.env_file and not plan.env_file.exists() and not plan.discovered[0].config
    )


def _log_info(start: Start) -> LogInfo:
    return {
        "enabled": [
            {"library": blas.name, "arch": arch, "version": blas.json_version(version), "rows": rows}
            for blas, arch, version, rows in start.enabled
        ],
        "refused": [{"library": refusal.blas.name, "reason": refusal.reason} for refusal in start.refused],
        "uncovered": [{"dtype": dtype, "n": n, "k": k, "ldy": ldy} for dtype, n, k, ldy in start.uncovered],
        "fallbacks": start.fallbacks,
        "launches": start.launches,
    }
