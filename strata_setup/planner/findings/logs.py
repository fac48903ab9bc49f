"""Findings on one start of the engine, held against the model where there is a plan."""

import re
from collections.abc import Iterator, Sequence

from strata_setup.blas import BOTH, HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog.table import Shape
from strata_setup.engine import model
from strata_setup.engine.log import Enabled, Refused, Start
from strata_setup.engine.variables import FP16_ROUTE
from strata_setup.facts.logs import Log
from strata_setup.findings import Finding, counted, note, some_of, warning
from strata_setup.fixes import RETUNE, TUNE, WRITE, Fix
from strata_setup.host import chips
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.evidence import expected_line, tells_of
from strata_setup.planner.findings import advice
from strata_setup.planner.verdicts import Verdict

UNTUNED = (
    "log-untuned",
    "log-table-not-used",
    "log-refused",
    "log-differs",
    "log-bypassed",
    "log-no-launches",
    "log-kernels-fail",
    "log-engine-stopped",
    "log-library-error",
)
_HARMLESS = 20  # tuned launches for each fallback
_RESTART = "restart Strata; if the log still says so, Strata is started from another config"
_OTHER_LIBRARY = (
    "restart Strata; if the log still says so, it loads another library: name its ROCm with --rocm-path"
)
_ELSEWHERE = "run `strata-setup configure` on the machine and in the folder where Strata runs"


def findings(plan: ConfigPlan | None, log: Log) -> Iterator[Finding]:
    """With no plan, the log alone is judged."""
    start = log.start
    if not start:
        yield note("log-no-start", f"The config's log proves nothing: {log.problem}.", minor=True)
        return
    refusals = [each for each in dict.fromkeys(start.refused) if not _is_for_another_card(plan, start, each)]
    yield from (_refusal(plan, each) for each in refusals)
    yield from _library_errors(start)
    if not refusals and not start.library_errors:
        yield from _silence(plan, start)
    if plan:
        yield from _differences(plan, start)
    yield from _routes(plan, start)
    retune = RETUNE if plan else "tune again on that machine"
    if start.stopped:
        message = "A tuned kernel failed to launch, and that ended the engine."
        yield warning("log-engine-stopped", message, retune)
    in_use = {_blas_of(plan, start, arch) for arch in _archs(plan, start)} or set(BOTH)
    for blas in sorted(start.idle_in_earnest & in_use):
        message = f"A card ran no product on a tuned {blas.title} kernel."
        is_explained = bool(refusals) or not all(map(start.is_on_route, start.enabled))
        yield warning("log-no-launches", message, None if is_explained else retune, minor=is_explained)
    if uncovered := _uncovered(plan, start):
        message = f"The table lacks {counted(len(uncovered), 'matrix shape')} that the engine met: "
        fix: Fix = TUNE.plus("--from-log", log.name)
        if not (plan and log.path):
            fix = "save the log, and give it to tune-missing --from-log on the machine with the card"
        yield warning("log-uncovered", f"{message}{some_of(uncovered, 8)}.", fix)
    yield from _fallbacks(start, retune)
    yield from advice.on_log(start, only_integrated=_has_only_integrated(plan, start))


def _has_only_integrated(plan: ConfigPlan | None, start: Start) -> bool:
    if plan and plan.facts.cards.selected:
        return all(card.gpu.integrated for card in plan.facts.cards.selected)
    return bool(start.archs) and all(arch in chips.INTEGRATED for arch in start.archs)


def _blas_of(plan: ConfigPlan | None, start: Start, arch: str) -> Blas:
    if plan and arch in plan.wishes.affected:
        return model.blas_for(plan.facts.today.shelf.launch, arch)
    uses_rocblas = arch in chips.ROCBLAS_ONLY or start.fp16_route.get(arch)
    return ROCBLAS if uses_rocblas else HIPBLASLT


def _archs(plan: ConfigPlan | None, start: Start) -> set[str]:
    planned = [arch for arch in plan.wishes.selected if tells_of(start, plan, arch)] if plan else []
    return {*start.archs, *planned}


def _is_for_another_card(plan: ConfigPlan | None, start: Start, refusal: Refused) -> bool:
    """Each card tries both libraries' tables, and refuses the one that is not meant for it."""
    if refusal.arch:
        return _blas_of(plan, start, refusal.arch) is not refusal.blas
    users = {arch for arch in _archs(plan, start) if _blas_of(plan, start, arch) is refusal.blas}
    served = {line.arch for line in start.enabled if line.blas is refusal.blas}
    return bool(_archs(plan, start) - users) and users <= served


def _cure(plan: ConfigPlan | None, verdicts: Sequence[Verdict]) -> Fix | None:
    """For a start without a table: something that changes something."""
    if not plan:
        return _ELSEWHERE
    if plan.changes_something:
        return WRITE
    if any(verdict.state == "missing" for verdict in verdicts):
        return TUNE
    return _RESTART if any(verdict.active for verdict in verdicts) else None


def _refusal(plan: ConfigPlan | None, refused: Refused) -> Finding:
    message = f"The engine refused a {refused.blas.title} table: {refused.reason}."
    verdicts = [each for each in plan.verdicts if refused.arch in (None, each.arch)] if plan else []
    fix = _cure(plan, verdicts)
    is_foreseen = bool(verdicts) and all(each.today.objection for each in verdicts)
    if refused.blas is HIPBLASLT and "cannot open" in refused.reason:
        if not plan:
            message += " If it was given a list of tables, it does not read lists: use another --table-mode."
        elif len(model.entries(plan.facts.today.shelf.launch, HIPBLASLT)) > 1:
            message += " It was given a list of tables, and does not read lists."
            can_switch = plan.launch.abilities.switch and plan.scenario.shelf.tuning_is_writable
            fix = WRITE.plus("--table-mode", "folder" if can_switch else "single")
    elif "architecture mismatch" in refused.reason:
        message += " That card runs untuned."
    elif "version mismatch" in refused.reason and fix == _RESTART:
        fix = _OTHER_LIBRARY
    return warning("log-refused", message, fix, minor=is_foreseen)


def _library_errors(start: Start) -> Iterator[Finding]:
    if not start.library_errors:
        return
    said = start.library_errors[0]
    fix = "see what `strata-setup detect` says of the library, and reinstall it"
    if "shared libraries" in said or "Hip error" in said:
        fix = "run `strata-setup detect` as the user who starts Strata, and follow its advice"
    elif any("Cannot read" in line or "Could not load" in line for line in start.library_errors):
        fix = "install a ROCm that has kernels for this card"
        if any(arch in chips.LIKE_GFX1030 for arch in re.findall(r"gfx[0-9a-f]+", said)):
            fix += ", or set HSA_OVERRIDE_GFX_VERSION=10.3.0 and use an engine built for gfx1030"
    others = "".join(f" And: {line}" for line in start.library_errors[1:3])
    yield warning("log-library-error", f"A library failed: {said}{others}", fix)


def _silence(plan: ConfigPlan | None, start: Start) -> Iterator[Finding]:
    """Cards that should have loaded a table, and say nothing."""
    useful = [line for line in start.enabled if line.rows and line.blas is _blas_of(plan, start, line.arch)]
    loaded = {line.arch for line in useful}
    silent, archs = [], sorted(start.archs - loaded)
    if plan:
        wanting = [each for each in plan.verdicts if each.state not in ("off", "not-needed")]
        silent = [each for each in wanting if each.arch not in loaded and tells_of(start, plan, each.arch)]
        archs = [each.arch for each in silent]
        if not silent or loaded - set(plan.wishes.affected):  # a start on other cards is told as that
            return
    fix = _cure(plan, silent)
    is_foreseen = bool(plan) and not any(verdict.active for verdict in silent)
    if not loaded and "not used" in (start.announced or ""):
        yield warning("log-table-not-used", f"The server said: {start.announced}", fix, minor=is_foreseen)
    elif not loaded:
        said = f" It says only: {start.announced}" if start.announced else ""
        message = f"The last start ran without a table.{said}"
        is_bypassed = not all(map(start.is_on_route, start.enabled))
        yield warning("log-untuned", message, fix, minor=is_foreseen or is_bypassed)
    elif archs:
        message = f"The last start loaded no table for {some_of(archs)}, though it did for another card."
        yield warning("log-untuned", message, fix, minor=is_foreseen)


def _differences(plan: ConfigPlan, start: Start) -> Iterator[Finding]:
    launch = plan.facts.today.shelf.launch
    for line in dict.fromkeys(start.enabled):
        loaded = f"The last start loaded {_described(line)}"
        if line.arch not in plan.wishes.affected:
            message = f"{loaded}, but these settings are for {some_of(plan.wishes.selected)}."
            yield warning("log-differs", message, f'{_RESTART}, or on another card than "gpu" names')
            continue
        card = model.predict(launch, line.arch)
        expected = expected_line(plan, card)
        if line.blas is not card.blas or line == expected:
            continue
        fix = "restart Strata; if the log still says so, a table is set elsewhere, as in a unit"
        if line.version != launch.libraries[card.blas].version:
            message = f"{loaded}, but the engine should load {launch.libraries[card.blas]}."
            fix = _OTHER_LIBRARY
        elif expected:
            message = f"{loaded}, but today's table has {counted(expected.rows, 'row')}."
        else:
            message = f"{loaded}, but these settings give it none. A write would override that table."
        yield warning("log-differs", message, fix)


def _described(line: Enabled) -> str:
    return f"a table of {counted(line.rows, 'row')} for {line.arch} with {line.blas.label(line.version)}"


def _routes(plan: ConfigPlan | None, start: Start) -> Iterator[Finding]:
    for arch, is_fp16 in start.fp16_route.items():
        loaded = {line.blas for line in start.enabled if line.arch == arch}
        verdicts = [each for each in plan.verdicts if each.arch == arch] if plan else []
        if is_fp16 and loaded == {HIPBLASLT}:
            message = f"{arch} loaded its hipBLASLt table, but took the FP16 route, which bypasses it."
            fix = f"remove {FP16_ROUTE} wherever it is set, and restart Strata"
            is_foreseen = any(each.today.fp16_route for each in verdicts)
            yield warning("log-bypassed", message, fix, minor=is_foreseen)
        elif not is_fp16 and ROCBLAS in loaded:
            message = f"{arch} loaded its rocBLAS table, but that is idle without {FP16_ROUTE}=1."
            is_foreseen = any(not each.today.fp16_route for each in verdicts)
            yield warning("log-bypassed", message, _cure(plan, verdicts), minor=is_foreseen)
        elif not is_fp16 and not plan:
            message = (
                f"{arch} ran without {FP16_ROUTE}=1, which made prompts up to 1.9x as fast on such cards."
            )
            yield warning("fp16-route-off", message, f'add "{FP16_ROUTE}": "1" to the config\'s "env"')


def _uncovered(plan: ConfigPlan | None, start: Start) -> list[Shape]:
    logged = {line.arch for line in start.enabled}
    verdicts = [each for each in plan.verdicts if each.arch in logged or not logged] if plan else []

    def is_open(shape: Shape) -> bool:
        users = [each for each in verdicts if shape.dtype in each.match.library.blas.dtypes]
        return not plan or any(shape not in each.settled_shapes for each in users)

    return list(filter(is_open, start.uncovered))


def _fallbacks(start: Start, retune: Fix) -> Iterator[Finding]:
    if start.fallbacks:
        calls = counted(start.fallbacks, "call")
        message = f"{calls} fell back to the default kernel, and {start.launches} ran a tuned one."
        if start.fallbacks * _HARMLESS <= (start.launches or 0):
            yield note("log-fallbacks", f"{message} That is harmless.", minor=True)
        elif start.uncovered and not start.trouble:
            yield note("log-fallbacks", f"{message} They are for shapes that have no row.", minor=True)
        else:
            is_told = bool(start.idle_in_earnest) or start.kernels_fail
            yield warning("log-fallbacks", message, retune, minor=is_told)
    elif start.fallbacks is None and start.enabled:
        message = "The log has no summary, so the number of fallbacks is unknown."
        fix = (
            "run the engine with STRATA_HIPBLASLT_VERBOSE=1 or STRATA_ROCBLAS_VERBOSE=1, and stop it cleanly"
        )
        yield note("log-no-summary", message, fix, minor=True)
    said = [f"The engine said ({count}x): {kind}" for kind, count in start.trouble.most_common(5)]
    if start.kernels_fail:
        message = f"The library refuses the table's kernels, as it does another build's. {said[0]}"
        yield warning("log-kernels-fail", message, retune, minor=bool(start.idle_in_earnest))
    yield from (note("log-kernel-refused", message, minor=True) for message in said)
