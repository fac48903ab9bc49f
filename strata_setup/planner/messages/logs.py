"""Findings on one start of the engine."""

import re
from collections.abc import Iterator, Sequence

from strata_setup.blas import HIPBLASLT
from strata_setup.engine import model
from strata_setup.engine.log import LONG_PAUSE_MS, Refusal, Start
from strata_setup.engine.model import Cause, Enabled
from strata_setup.engine.variables import FP16_ROUTE
from strata_setup.errors import RETUNE, TUNE, WRITE, Fix
from strata_setup.facts.target import Log
from strata_setup.findings import Finding, counted, note, some_of, warning
from strata_setup.host import chips
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.log import LogReview, review_log
from strata_setup.planner.messages.wording import how_to_tune
from strata_setup.planner.plan import TargetPlan

_NARROW_LINK = 10  # GB/s. Eight lanes of PCIe 4.0, which some cards have by design, give 12.6 or more
_RESTART = "restart Strata; if the log still says so, Strata is started from another config"
_OTHER_LIBRARY = (
    "restart Strata; if the log still says so, it loads another library: name its ROCm with --rocm-path"
)


def on_log(target: TargetPlan | None, log: Log) -> Iterator[Finding]:
    """Word what a log's last start shows. With no target, the log alone is judged."""
    start = log.start
    if not start:
        yield note("log-no-start", f"The config's log proves nothing: {log.problem}.", minor=True)
        return
    if log.outdated and not log.was_given:
        message = f"The settings have changed since the last start in {log.path}."
        yield note("log-outdated", message, "restart Strata", minor=True)
        return
    review = review_log(target, start)
    retune = RETUNE if target else "tune again on that machine"
    yield from (_refusal(target, refusal) for refusal in review.refusals)
    yield from _library_errors(start)
    yield from _silence(target, review)
    yield from (_difference(target, line) for line in review.unexpected if target)
    yield from _routes(target, review)
    if start.stopped:
        yield warning(
            "log-engine-stopped", "A tuned kernel failed to launch, and that ended the engine.", retune
        )
    is_explained = bool(review.refusals) or not all(map(start.is_on_route, start.enabled))
    for blas in review.idle:
        message = f"A card ran no product on a tuned {blas.title} kernel."
        yield warning("log-no-launches", message, None if is_explained else retune, minor=is_explained)
    if review.uncovered:
        message = f"The table lacks {counted(len(review.uncovered), 'matrix shape')} that the engine met: "
        fix: Fix = TUNE.plus("--from-log", log.name)
        if not (target and log.path):
            fix = "save the log, and give it to tune-missing --from-log on the machine with the card"
        yield warning("log-uncovered", f"{message}{some_of(review.uncovered, 8)}.", fix)
    yield from _fallbacks(start, retune)
    yield from other_causes_of_slowness(target, start)


def other_causes_of_slowness(target: TargetPlan | None, start: Start) -> Iterator[Finding]:
    """Word the driver's pauses and a narrow PCIe link. Neither changes a status."""
    if start.pauses or start.paused_in_all >= LONG_PAUSE_MS:
        in_all = max(start.paused_in_all, sum(start.pauses))
        yield note(
            "driver-pauses",
            f"The graphics driver paused the GPU for {in_all} ms in all, while Linux moved its memory.",
            'free some RAM; "GPU_PINNED_MIN_XFER_SIZE": "1048576" in the config\'s "env" helped others',
        )
    integrated = [device.gpu.integrated for device in target.devices.selected] if target else []
    integrated = integrated or [arch in chips.INTEGRATED for arch in start.archs]
    if start.pcie_speeds and min(start.pcie_speeds) < _NARROW_LINK and not (integrated and all(integrated)):
        yield note(
            "pcie-narrow",
            f"The engine measured {min(start.pcie_speeds):g} GB/s to the card; a full slot gives 28. "
            "That slows it down, and can hide a table's gain.",
            "move the card to a slot with 16 lanes, or check the slot's setting in the BIOS",
        )


def _cards(target: TargetPlan | None, *archs: str | None) -> list[CardPlan]:
    """Return the cards of these architectures. None stands for any."""
    return [card for card in target.cards if card.arch in archs or None in archs] if target else []


def _cure(target: TargetPlan | None, cards: Sequence[CardPlan], restart: str = _RESTART) -> Fix | None:
    """Name something that would change a start without a table."""
    if not target:
        return "run `strata-setup configure` on the machine and in the folder where Strata runs"
    if target.changes_something:
        return WRITE
    if any(card.state == "missing" for card in cards):
        return how_to_tune(target)
    if target.config and target.config.launch and restart is _RESTART:
        restart = "run `strata launch` again, which builds its copy of the config anew"
    return restart if any(card.today.tuned for card in cards) else None


def _refusal(target: TargetPlan | None, refusal: Refusal) -> Finding:
    message = f"The engine refused a {refusal.blas.title} table: {refusal.reason}."
    cards = _cards(target, refusal.arch)
    fix = _cure(target, cards, _OTHER_LIBRARY if refusal.cause is Cause.VERSION else _RESTART)
    if refusal.blas is HIPBLASLT and refusal.cause is Cause.UNREADABLE:
        if not target:
            message += " If it was given a list of tables, it does not read lists: use another --table-mode."
        elif len(model.entries(target.before, HIPBLASLT)) > 1:
            message += " It was given a list of tables, and does not read lists."
            can_switch = target.after.abilities.switch and target.tuning_is_writable
            fix = WRITE.plus("--table-mode", "folder" if can_switch else "single")
    elif refusal.cause is Cause.ARCH:
        message += " That card runs untuned."
    is_foreseen = bool(cards) and all(card.today.has_bad_file for card in cards)
    return warning("log-refused", message, fix, minor=is_foreseen)


def _library_errors(start: Start) -> Iterator[Finding]:
    if not start.library_errors:
        return
    said = start.library_errors[0]
    fix = "see what `strata-setup detect` says of the library, and reinstall it"
    if start.lacks_runtime:
        fix = "run `strata-setup detect` as the user who starts Strata, and follow its advice"
    elif start.lacks_kernels:
        fix = "install a ROCm that has kernels for this card"
        if any(arch in chips.LIKE_GFX1030 for arch in re.findall(r"gfx[0-9a-f]+", said)):
            fix += ", or set HSA_OVERRIDE_GFX_VERSION=10.3.0 and use an engine built for gfx1030"
    others = "".join(f" And: {line}" for line in start.library_errors[1:3])
    yield warning("log-library-error", f"A library failed: {said}{others}", fix)


def _silence(target: TargetPlan | None, review: LogReview) -> Iterator[Finding]:
    if review.silent is None:
        return
    start, cards = review.start, _cards(target, *review.silent)
    fix, is_foreseen = _cure(target, cards), bool(target) and not any(card.today.tuned for card in cards)
    if review.loaded:
        message = (
            f"The last start loaded no table for {some_of(review.silent)}, though it did for another card."
        )
        yield warning("log-untuned", message, fix, minor=is_foreseen)
    elif start.server_withholds:
        yield warning("log-table-not-used", f"The server said: {start.announced}", fix, minor=is_foreseen)
    else:
        said = f" It says only: {start.announced}" if start.announced else ""
        message = f"The last start ran without a table.{said}"
        yield warning("log-untuned", message, fix, minor=is_foreseen or bool(review.off_route))


def _difference(target: TargetPlan, line: Enabled) -> Finding:
    table = f"a table of {counted(line.rows, 'row')} for {line.arch} with {line.blas.label(line.version)}"
    library = target.before.libraries[line.blas]
    fix = "restart Strata; if the log still says so, a table is set elsewhere, as in a unit"
    if line.arch not in target.affected:
        instead = f"these settings are for {some_of(target.selected)}"
        fix = f'{_RESTART}, or on another card than "gpu" names'
    elif line.version != library.version:
        instead, fix = f"the engine should load {library}", _OTHER_LIBRARY
    elif expected := model.expected_line(target.before, line.arch):
        instead = f"today's table has {counted(expected.rows, 'row')}"
    else:
        instead = (
            "these settings give it none" + ". A write would override that table" * target.changes_tables
        )
    return warning("log-differs", f"The last start loaded {table}, but {instead}.", fix)


def _routes(target: TargetPlan | None, review: LogReview) -> Iterator[Finding]:
    for line in review.off_route:
        cards, took_fp16 = _cards(target, line.arch), line.blas is HIPBLASLT
        is_foreseen = any(card.today.fp16_route == took_fp16 for card in cards)
        if took_fp16:
            message = f"{line.arch} loaded its hipBLASLt table, but took the FP16 route, which bypasses it."
            fix: Fix | None = f"remove {FP16_ROUTE} wherever it is set, and restart Strata"
        else:
            message = f"{line.arch} loaded its rocBLAS table, but that is idle without {FP16_ROUTE}=1."
            fix = _cure(target, cards)
        yield warning("log-bypassed", message, fix, minor=is_foreseen)
    for arch, is_fp16 in review.start.fp16_route.items():
        if not (is_fp16 or target or any(line.arch == arch for line in review.off_route)):
            message = (
                f"{arch} ran without {FP16_ROUTE}=1, which made prompts up to 1.9x as fast on such cards."
            )
            yield warning("fp16-route-off", message, f'add "{FP16_ROUTE}": "1" to the config\'s "env"')


def _fallbacks(start: Start, retune: Fix) -> Iterator[Finding]:
    if start.fallbacks:
        calls = counted(start.fallbacks, "call")
        message = f"{calls} fell back to the default kernel, and {start.launches} ran a tuned one."
        if start.falls_back_rarely:
            yield note("log-fallbacks", f"{message} That is harmless.", minor=True)
        elif start.uncovered and not start.trouble:
            yield note("log-fallbacks", f"{message} They are for shapes that have no row.", minor=True)
        else:
            yield warning(
                "log-fallbacks", message, retune, minor=bool(start.idle_libraries) or start.kernels_fail
            )
    elif start.fallbacks is None and start.enabled:
        message = "The log has no summary, so the number of fallbacks is unknown."
        fix = (
            "run the engine with STRATA_HIPBLASLT_VERBOSE=1 or STRATA_ROCBLAS_VERBOSE=1, and stop it cleanly"
        )
        yield note("log-no-summary", message, fix, minor=True)
    said = [f"The engine said ({count}x): {kind}" for kind, count in start.trouble.most_common(5)]
    if start.kernels_fail:
        message = f"The library refuses the table's kernels, as it does another build's. {said[0]}"
        yield warning("log-kernels-fail", message, retune, minor=bool(start.idle_libraries))
    yield from (note("log-kernel-refused", message, minor=True) for message in said)
