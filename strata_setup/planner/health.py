"""The verdict of `check`: on the settings as they are written, and on the engine's last start."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from strata_setup.engine.log import Start
from strata_setup.errors import Exit
from strata_setup.host.paths import HostPath
from strata_setup.planner import log_findings
from strata_setup.planner.findings import WRITE, Finding, warning
from strata_setup.planner.pipeline import Plan


class Health(NamedTuple):
    exit_code: Exit
    findings: list[Finding]
    host_counts: bool  # false where there is only a log to judge


def judge(plan: Plan, pending: Sequence[HostPath], logs: Mapping[str, Start], *, asked: bool) -> Health:
    """Only a log that was `asked` for can fail the check.

    In a pre-start hook, the config's own log tells of the start before the last fix, and would block every
    start that could prove that fix.
    """
    from_logs = [each for name, start in logs.items() for each in log_findings.findings(plan, name, start)]
    log_exit = (
        Exit.UNTUNED if asked and any(each.code in log_findings.UNTUNED for each in from_logs) else Exit.OK
    )
    env_file = plan.survey.env_file
    if asked and (not plan.choices or (env_file and not env_file.exists())):
        return Health(log_exit, plan.for_user(from_logs), host_counts=False)
    change = warning("change-pending", f"A write would change {', '.join(map(str, pending))}.", WRITE)
    findings = plan.findings_with([*from_logs, change] if pending else from_logs)
    exit_code = Exit.STALE if pending else plan.exit_code(strict=True) or log_exit
    return Health(exit_code, [each for each in findings if each.code != "rounding"], host_counts=True)
