"""What one start of the engine shows, beside the plan where there is one."""

import shlex
from collections.abc import Iterator

from strata_setup.catalog.table import HIPBLASLT
from strata_setup.engine.log import Refused, Start
from strata_setup.host.versions import TITLES
from strata_setup.planner.findings import RETUNE, TUNE, WRITE, Finding, note, warning
from strata_setup.planner.pipeline import Plan

UNTUNED = ("log-untuned", "log-refused", "log-no-launches", "log-table-not-used", "log-engine-stopped")
_HARMLESS = 20  # tuned launches for each fallback


def findings(plan: Plan, name: str, start: Start) -> Iterator[Finding]:
    lists_tables = any(len(target.context.configured(HIPBLASLT)) > 1 for target in plan.targets)
    yield from (_refusal(refused, lists_tables) for refused in dict.fromkeys(start.refused))
    if not start.refused:
        yield from _silence(plan, start)
    if start.stopped:
        yield warning(
            "log-engine-stopped", "A tuned kernel failed to launch, and that ended the engine.", RETUNE
        )
    for library in sorted(start.idle):
        message = f"A card ran no product on a tuned {TITLES[library]} kernel."
        yield warning("log-no-launches", message, None if start.refused else RETUNE)
    # rocBLAS's `default` rows are logged as no row, and a hipBLASLt row may have been added since.
    archs = {each.arch for each in start.enabled}
    covered = {row.case.geometry for choice in plan.choices if choice.arch in archs for row in choice.rows}
    if uncovered := [str(shape) for shape in start.uncovered if shape not in covered]:
        shapes = ", ".join(uncovered[:8]) + ", ..." * (len(uncovered) > 8)
        fix = f"{TUNE} --from-log {shlex.quote(name)}"
        yield warning("log-uncovered", f"The table has no row for (type N K ldy): {shapes}.", fix)
    yield from _fallbacks(start)


def _silence(plan: Plan, start: Start) -> Iterator[Finding]:
    loaded = {each.arch for each in start.enabled if each.rows}
    if plan.choices and all(choice.state in ("off", "not-needed") for choice in plan.choices):
        return
    if not loaded and "not used" in (start.announced or ""):
        yield warning("log-table-not-used", f"The server said: {start.announced}", WRITE)
    elif not loaded:
        said = f" It says only: {start.announced}" if start.announced else ""
        yield warning(
            "log-untuned", f"The log shows no table with rows loaded at the last start.{said}", WRITE
        )
    elif len(plan.targets) == 1 and (config := plan.targets[0].context.config) and len(config.gpus) > 1:
        expected = {choice.arch for choice in plan.choices if choice.state == "matched"}
        for arch in sorted(expected - loaded) if loaded < expected else ():
            message = f"The log shows no table loaded for {arch}, though it does for another card."
            yield warning(
                "log-untuned", message, "restart Strata; if that does not help, try another --table-mode"
            )


def _fallbacks(start: Start) -> Iterator[Finding]:
    if start.fallbacks:
        message = (
            f"Fallbacks to the default kernel: {start.fallbacks}, against {start.launches} tuned launches."
        )
        if start.idle or start.fallbacks * _HARMLESS > (start.launches or 0):
            yield warning("log-fallbacks", message, None if start.uncovered else RETUNE)
        else:
            yield note("log-fallbacks", f"{message} That is harmless.")
    elif start.fallbacks is None and start.enabled:
        fix = (
            "run the engine with STRATA_HIPBLASLT_VERBOSE=1 or STRATA_ROCBLAS_VERBOSE=1, and stop it cleanly"
        )
        yield note("log-no-summary", "The log has no summary, so the number of fallbacks is unknown.", fix)
    for kind, count in start.trouble.most_common(5):
        yield note("log-kernel-refused", f"The engine said ({count}x): {kind}")


def _refusal(refused: Refused, lists_tables: bool) -> Finding:
    message, fix = f"The engine refused a {TITLES[refused.library]} table: {refused.reason}.", WRITE
    modes = "--table-mode folder, or --table-mode single"
    unopened = refused.library == HIPBLASLT and "cannot open" in refused.reason
    if unopened and lists_tables:
        message += " It was given a list of tables, and does not read lists."
        fix = f"configure again with {modes}"
    elif unopened:
        message += f" If it was given a list of tables, it does not read lists: use {modes}."
    elif "architecture mismatch" in refused.reason:
        message += " That card runs untuned; --table-mode decides how several get their tables."
    return warning("log-refused", message, fix)
