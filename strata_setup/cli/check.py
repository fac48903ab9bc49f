"""`check`: is the config still right, and what did the engine do with it?"""

import contextlib
import sys
from typing import Any

from strata_setup.cli import views
from strata_setup.cli.session import Session
from strata_setup.engine.log import Start, last_start
from strata_setup.errors import BadInput, Exit
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import title
from strata_setup.planner import health
from strata_setup.planner.document import document, version_value
from strata_setup.planner.pipeline import Plan, make_plan
from strata_setup.writer.changes import changes, paths_of


def check(session: Session, log: str | None) -> Exit:
    plan = make_plan(session.options)
    pending = paths_of(changes(plan))
    logs = {log: read_log(plan, log)} if log else _default_logs(plan)
    verdict = health.judge(plan, pending, logs, asked=bool(log))
    if session.json:
        extra = {"log": _log_document(next(iter(logs.values())))} if logs else {}
        session.emit({**document(plan, verdict.findings, pending), **extra})
        return verdict.exit_code
    views.show_engines(session, plan)
    if verdict.host_counts:
        views.show_verdicts(session, plan)
    for name, start in logs.items():
        _show_log(session, name, start)
    if verdict.findings:
        session.say()
        session.tell(verdict.findings)
    return verdict.exit_code


def read_log(plan: Plan, name: str) -> Start:
    if name == "-":
        return last_start(sys.stdin.buffer, "standard input")
    try:
        return _read(plan.survey.host.locate(name))
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}", "for a pipe, give - as the name") from None


def _read(path: HostPath) -> Start:
    with path.open() as stream:
        return last_start(stream, str(path))


def _default_logs(plan: Plan) -> dict[str, Start]:
    """Nobody asked for these, so one that cannot be read must not fail a pre-start hook."""
    logs = {}
    for config in filter(None, (target.context.config for target in plan.targets)):
        if config.log and str(config.log) not in logs:
            with contextlib.suppress(OSError, BadInput):
                logs[str(config.log)] = _read(config.log)
    return logs


def _show_log(session: Session, name: str, start: Start) -> None:
    session.heading("The last start in " + ("standard input" if name == "-" else name))
    for library, arch, version, rows in start.enabled:
        session.say(f"{arch}: {rows} rows for {title(library, version)}", label="  loaded  ", colour="green")
    for library, reason in start.refused:
        session.say(f"{title(library, None)}: {reason}", label="  refused ", colour="yellow")
    if not start.enabled and not start.refused:
        session.say("no table was loaded", label="  untuned ", colour="yellow")
    if start.fallbacks is not None:
        session.say(f"{start.launches} tuned, {start.fallbacks} fell back", label="  calls   ")


def _log_document(start: Start) -> dict[str, Any]:
    return {
        "enabled": [
            each._asdict() | {"version": version_value(each.library, each.version)} for each in start.enabled
        ],
        "refused": [each._asdict() for each in start.refused],
        "uncovered": [geometry._asdict() for geometry in start.uncovered],
        "fallbacks": start.fallbacks,
        "launches": start.launches,
    }
