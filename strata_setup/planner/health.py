"""The verdict of `check`: on the settings as they are written, and on the engine's last start."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from strata_setup.catalog.table import HIPBLASLT
from strata_setup.engine.log import Refused, Start
from strata_setup.errors import Exit
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import TITLES
from strata_setup.planner.findings import RETUNE, TUNE, WRITE, Finding, note, warning
from strata_setup.planner.pipeline import Plan

_UNTUNED = ("log-untuned", "log-refused", "log-no-launches", "log-table-not-used")


class Health(NamedTuple):
    exit_code: Exit
    findings: list[Finding]
    host_counts: bool  # false where there is only a log to judge


def judge(plan: Plan, pending: Sequence[HostPath], logs: Mapping[str, Start], *, asked: bool) -> Health:
    """Only a log that was `asked` for can fail the check.

    In a pre-start hook, the config's own log tells of the start before the last fix, and would block every
    start that could prove that fix.
    """
    lists_tables = any(len(target.context.configured(HIPBLASLT)) > 1 for target in plan.targets)
    from_logs = [
        finding
        for name, start in logs.items()
        for finding in _log_findings(start, f"{TUNE} --from-log {shlex.quote(name)}", lists_tables)
    ]
    log_exit = Exit.UNTUNED if asked and any(each.code in _UNTUNED for each in from_logs) else Exit.OK
    env_file = plan.survey.env_file
    if asked and (not plan.choices or (env_file and not env_file.exists())):
        return Health(log_exit, plan.for_user(from_logs), host_counts=False)
    findings = [each for each in plan.findings if each.code != "rounding"] + from_logs
    if pending:
        findings.append(
            warning("change-pending", f"A write would change {', '.join(map(str, pending))}.", WRITE)
        )
    exit_code = Exit.STALE if pending else plan.exit_code(strict=True) or log_exit
    return Health(exit_code, plan.for_user(findings), host_counts=True)


def _log_findings(start: Start, tune_command: str, lists_tables: bool) -> Iterator[Finding]:
    """`lists_tables`: the config gives the engine a list of tables."""
    yield from (_refusal(refused, lists_tables) for refused in dict.fromkeys(start.refused))
    if not start.enabled and not start.refused:
        if "not used" in (start.announced or ""):
            yield warning("log-table-not-used", f"The server said: {start.announced}", WRITE)
        else:
            said = f" It says only: {start.announced}" if start.announced else ""
            yield warning("log-untuned", f"The log shows no table loaded at the last start.{said}", WRITE)
    for library in (library for library, launches in start.launches.items() if not launches):
        fix = None if start.refused else RETUNE
        yield warning("log-no-launches", f"No product ran on a tuned {TITLES[library]} kernel.", fix)
    if start.uncovered:
        shapes = ", ".join(map(str, list(start.uncovered)[:8])) + ", ..." * (len(start.uncovered) > 8)
        yield warning("log-uncovered", f"The table has no row for (type N K ldy): {shapes}.", tune_command)
    launches = sum(start.launches.values())
    if start.fallbacks:
        message = f"Fallbacks to the default kernel: {start.fallbacks}, against {launches} tuned launches."
        many = start.fallbacks * 20 > launches
        fix = None if start.uncovered else RETUNE
        yield (
            warning("log-fallbacks", message, fix)
            if many
            else note("log-fallbacks", f"{message} That is harmless.")
        )
    elif start.fallbacks is None and start.enabled:
        yield note(
            "log-no-summary",
            "The log has no summary, so the number of fallbacks is unknown.",
            "run the engine with STRATA_HIPBLASLT_VERBOSE=1 or STRATA_ROCBLAS_VERBOSE=1, and stop it cleanly",
        )
    for kind, count in start.trouble.most_common(5):
        yield note("log-kernel-refused", f"The engine said {count} times: {kind}")


def _refusal(refused: Refused, lists_tables: bool) -> Finding:
    message, fix = f"The engine refused a {TITLES[refused.library]} table: {refused.reason}.", WRITE
    if refused.library == HIPBLASLT and "cannot open" in refused.reason:
        modes = "--table-mode folder, or --table-mode single"
        if lists_tables:
            message, fix = (
                f"{message} It was given a list of tables, and does not read lists.",
                f"configure again with {modes}",
            )
        else:
            message += f" If it was given a list of tables, it does not read lists: use {modes}."
    elif "architecture mismatch" in refused.reason:
        message += " That card runs untuned; --table-mode decides how several get their tables."
    return warning("log-refused", message, fix)
