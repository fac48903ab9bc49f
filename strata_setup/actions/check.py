"""Is the config still right, and what did the engine do with it?"""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from strata_setup.actions.document import log_info
from strata_setup.actions.outcome import Outcome, for_user
from strata_setup.actions.planning import plan_from
from strata_setup.engine.log_reader import last_start, read_log
from strata_setup.errors import BadInput, Exit
from strata_setup.facts.common import gather_common
from strata_setup.facts.logs import Log
from strata_setup.findings import Finding, note, some_of, warning
from strata_setup.fixes import WRITE
from strata_setup.host.machine import Host
from strata_setup.options import Options
from strata_setup.planner.findings import logs
from strata_setup.planner.plan import Judged, Plan, about
from strata_setup.writer.changes import Change, changes, paths_of

STANDARD_INPUT = "-"


class Checked(NamedTuple):
    outcome: Outcome
    logs: Sequence[Log]  # each with a start
    log_alone: bool = False  # there is no host to hold it against


def check(options: Options, log: str | None = None) -> Checked:
    """Only a log that was asked for can fail the check.

    In a pre-start hook, the config's own log tells of the start before the last fix, and would block every
    start that could prove that fix.
    """
    common = gather_common(options)
    asked = given_log(common.host, log) if log else None
    plan = plan_from(common, asked)
    pending = changes(plan)
    if asked and _has_no_setup(plan):
        findings = list(logs.findings(None, asked))
        return _checked(plan, pending, findings, _exit_for_log(findings), [asked])._replace(log_alone=True)
    judged = [each for each in plan.configs if each.log and (not asked or each.log.start is asked.start)]
    on_logs = [each for config in judged for each in _on_log(config, was_asked=bool(asked))]
    findings = [*on_logs, *(each for each in plan.findings if each.code != "rounding")]
    exit_code = plan.exit_code(strict=True) or _exit_for_log(on_logs if asked else [])
    if pending:
        message = f"A write would change {some_of(paths_of(pending))}."
        findings.append(warning("change-pending", message, WRITE))
    if pending or common.unfinished:
        exit_code = Exit.STALE
    return _checked(plan, pending, findings, exit_code, [each.log for each in judged if each.log])


def given_log(host: Host, name: str, *, for_shapes: bool = False) -> Log:
    """Raises `BadInput` for one that shows no start."""
    if name != STANDARD_INPUT:
        path = host.locate(name)
        return Log(name, path, read_log(path, for_shapes=for_shapes))
    if not sys.stdin:
        raise BadInput("the log is to come from standard input, which is closed")
    return Log(name, None, last_start(sys.stdin.buffer, "standard input", for_shapes=for_shapes))


def _has_no_setup(plan: Plan) -> bool:
    env_file = plan.common.env_file
    has_config = plan.common.launchers[0].config
    return not plan.verdicts or bool(env_file and not env_file.exists() and not has_config)


def _on_log(config: Judged, *, was_asked: bool) -> Iterator[Finding]:
    assert config.log
    if config.log.outdated and not was_asked:
        message = f"The settings have changed since the last start in {config.log.path}."
        return about(config.plan, [note("log-outdated", message, "restart Strata", minor=True)])
    return about(config.plan, logs.findings(config.plan, config.log))


def _exit_for_log(findings: Sequence[Finding]) -> Exit:
    return Exit.UNTUNED if any(each.code in logs.UNTUNED for each in findings) else Exit.OK


def _checked(
    plan: Plan, pending: Sequence[Change], findings: Sequence[Finding], exit_code: Exit, read: Sequence[Log]
) -> Checked:
    shown = {log.name: log for log in read if log.start}
    first = next((log.start for log in read if log.start), None)
    more = {"log": log_info(first)} if first else {}
    outcome = Outcome(plan, for_user(plan.common, findings), pending, exit_code=exit_code, more=more)
    return Checked(outcome, list(shown.values()))
