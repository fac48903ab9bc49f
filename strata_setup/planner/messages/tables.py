"""Findings on a card's table, and on those that were passed over."""

from collections.abc import Iterator

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.files import TableFile
from strata_setup.catalog.table import mend_would_help
from strata_setup.engine import model, variables
from strata_setup.engine.model import WRONG_HEADER, Cause
from strata_setup.errors import ADD, RETUNE, TUNE, USE, WRITE, Fix
from strata_setup.findings import Finding, counted, note, warning
from strata_setup.host import chips
from strata_setup.planner.cards import CardPlan, is_too_old
from strata_setup.planner.messages.wording import (
    how_to_learn_shapes,
    how_to_remove,
    how_to_tune,
    where_set,
    whose,
    why_not,
)
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.status import Reason
from strata_setup.planner.tables import fullest_table, is_export, is_only_on_request

_TOLD_WITH_THE_SETTINGS = (*WRONG_HEADER, Cause.UNREADABLE)  # of the configured table


def on_table(target: TargetPlan, card: CardPlan) -> Iterator[Finding]:
    if card.state == "missing":
        yield _missing(target, card)
        yield from _near_misses(target, card)
    elif card.state == "off":
        yield _switched_off(target, card)
    elif card.reason is Reason.FOUND_NOTHING:
        message = f"Tuning {card.arch} on this build of {card.library} found nothing faster."
        yield note("nothing-to-gain", message, minor=True)
    elif card.reason is Reason.GAINS_LITTLE:
        gain = chips.reported_gain(card.arch, card.library.version)
        message = f"With a table for {card.library}, owners of {card.arch} cards report only {gain}."
        yield note("nothing-to-gain", message, TUNE._replace(remark="to tune it anyway"), minor=True)
    elif card.state == "matched" and card.table:
        yield from _reservations(target, card, card.table)
    if card.table and card.table.table and card.table.table.revision == 2 and not target.after.abilities.v2:
        yield warning(
            "table-v2", f"{card.table.path} is a V2 table, which only the newest engines read.", RETUNE
        )
    for file, cause in card.rejected:
        if not (file.origin == "config" and cause in _TOLD_WITH_THE_SETTINGS):
            yield _passed_over(target, card, file, cause)
    yield from _not_carried(card)
    yield from _spoiled(target, card)


def on_replaced(target: TargetPlan) -> Iterator[Finding]:
    """Say why a write takes a table out that the engine loads, which is worth knowing afterwards too."""
    for card in (card for card in target.cards if card.best and target.changes_tables):
        for file, cause in card.rejected:
            if file.origin == "config" and cause in (Cause.MISFIT, Cause.SIBLING, Cause.V2, Cause.DAMAGED):
                yield _passed_over(target, card, file, cause)._replace(fix=None)


def on_lost_shapes(file: TableFile) -> Iterator[Finding]:
    """Name the shapes that carrying had to leave out."""
    if file.record and (lost := file.record.lost):
        message = (
            f"{file.parsed.name} is carried without {counted(len(lost), 'shape')} whose kernel this build "
            "has lost, or has in several forms. These fall back to the default (type N K ldy): "
            f"{', '.join(map(str, lost))}."
        )
        yield warning("table-incomplete", message, TUNE)


def why_missing(target: TargetPlan, card: CardPlan) -> str:
    """Say in a sentence or two why no table fits. Notes have the rest."""
    readable = [(file, cause) for file, cause in card.rejected if cause is not Cause.UNREADABLE]
    if readable:
        file, cause = readable[0]
        reason = (
            f"There is {file.path.name} ({whose(file)}), but {why_not(file, cause, card.arch, card.library)}."
        )
    elif card.planned.blas is not HIPBLASLT and model.has_own_table(target.after, HIPBLASLT, card.arch):
        reason = "Its hipBLASLt table is idle, since the engine reads its prompts through rocBLAS."
    elif _other_versions(target, card):
        reason = "The tables for this card are for other versions."
    else:
        reason = "None has been published for this card."
    failed = any(not attempt.carried for attempt in card.carry_attempts)
    return f"{reason} Nor can a table be carried over from another build." if failed else reason


def _missing(target: TargetPlan, card: CardPlan) -> Finding:
    if card.may_run_another_model:
        message = (
            f"{card.arch}'s table may be for another model, and is left alone. {why_missing(target, card)}"
        )
        return warning("table-missing", message, how_to_learn_shapes(target, card.library.blas))
    if card.hands_off and card.model.is_known and (fitting := fullest_table(target, card)):
        message = f"{card.arch} is given a table that we see no gain from. {why_missing(target, card)}"
        return warning("table-missing", message, USE.plus(fitting.id))
    is_named = any(file.path.name == card.name for file, _ in card.rejected[:1])
    message = f"No table fits {card.arch} with {card.library}. {why_missing(target, card)}"
    message += f" Without {'one' if is_named else card.name}, prompts may be read more slowly."
    comes_later = is_too_old(target, target.after) or not target.after.starts
    return warning("table-missing", message, how_to_tune(target), minor=comes_later)


def _passed_over(target: TargetPlan, card: CardPlan, file: TableFile, cause: Cause) -> Finding:
    reason, is_configured = why_not(file, cause, card.arch, card.library), file.origin == "config"
    message = f"{file.path} is not used: {reason}."
    # The status tells of a card without a table, and nobody need act on a table that another stands in for.
    is_users = is_configured or file.is_users_work or file.origin == "option"
    minor = card.state == "missing" or not is_users
    cure = WRITE if is_configured and target.changes_tables and card.best else None
    if cause is Cause.MISFIT and minor:
        message += f" In this build, {target.after.fit(file, card.arch).detail}."
        return warning("table-misfit", message, TUNE if card.state == "missing" else None, minor=True)
    if cause is Cause.MISFIT:
        return warning("table-misfit", message, cure, minor=not cure)
    if cause is Cause.DAMAGED:
        fix = ADD.plus(file.path.argument)._replace(remark="only if you edited it; else tune or add it again")
        return warning("table-damaged", message, fix)
    if cause is Cause.NEWER:
        return warning("table-newer", f"{file.path} is left alone: {reason}.", "upgrade strata-setup")
    if cause is Cause.GRAMMAR:
        can_mend = mend_would_help(file.data or b"") and not file.is_kept
        return warning(
            "table-refused", message, ADD.plus(file.path.argument) if can_mend else "correct that line"
        )
    if cause is Cause.SHAPES:
        is_chosen = file.id in target.choices.tables.values()
        fix = USE.plus(file.path.argument)._replace(remark="only if you run the model that it is for")
        is_told = bool(card.best) or card.state == "missing"
        return warning("table-other-shapes", message, None if is_chosen else fix, minor=is_told)
    if cause is Cause.SIBLING and is_configured:
        return warning("table-sibling", message, cure, minor=minor)
    if cause is Cause.V2:
        return warning("table-v2", message, cure, minor=minor)
    return note("table-near-miss", message, cure, minor=not cure)


def _other_versions(target: TargetPlan, card: CardPlan) -> list[str]:
    slot = card.arch, card.library.blas
    own = (file for file in target.tables if file.table and (file.table.arch, file.table.blas) == slot)
    return sorted({file.path.name for file in own if file.parsed.version != card.library.version})


def _near_misses(target: TargetPlan, card: CardPlan) -> Iterator[Finding]:
    told = {file.data for file, _ in card.rejected}
    for file in (file for file in target.tables if file.data not in told and not file.found_nothing):
        cause, unused = (
            model.judge(target.after, file, card.library.blas, card.arch),
            f"{file.path} is not used",
        )
        if cause is Cause.SIBLING:
            yield note(
                "table-near-miss", f"{unused}: {why_not(file, cause, card.arch, card.library)}.", minor=True
            )
        elif not cause and file.parsed.revision != 1:
            message = f"{unused}: it is a V2 table, which only the newest engines read."
            yield note("table-near-miss", message, minor=True)
        elif not cause and file.may_be_picked and not file.is_named_for(card.arch, card.library):
            message = f"{unused}: its header fits, but it is not named {card.name}."
            yield note("table-near-miss", message, ADD.plus(file.path.argument))
    if names := _other_versions(target, card):
        message = f"These are for other versions than {card.library.version}: {', '.join(names)}."
        yield note("table-near-miss", message, minor=True)


def _not_carried(card: CardPlan) -> Iterator[Finding]:
    """Say why a table was not carried. Of a shipped one, only where the card is left without."""
    is_missing = card.state == "missing"
    best_on_request = next(filter(is_only_on_request, card.carry_attempts), None)
    for attempt in card.carry_attempts:
        source = attempt.source
        message = f"{source.path.name} ({whose(source)}) is not carried"
        is_of_interest = source.provenance != "shipped" or (is_missing and attempt is card.carry_attempts[0])
        if attempt is best_on_request and is_missing:
            message += (
                ": on this card, some releases' default kernels are as fast as another release's tuned ones."
            )
            fix = USE.plus(source.id)._replace(remark="to carry it anyway")
            yield note("table-not-carried", message, fix)
        elif not attempt.carried and is_of_interest:
            is_users = source.is_users_work or is_export(source)
            yield note("table-not-carried", f"{message}: {attempt.why_not}.", minor=not is_users)


def _spoiled(target: TargetPlan, card: CardPlan) -> Iterator[Finding]:
    """Name a card's bad names files, and those of its tables in `--tables` that cannot even be carried."""
    told = {file.data for file, _ in card.rejected}
    for file in (*target.tables, *target.before.files.values()):
        if file.bad_names and file.parsed.arch == card.arch:
            yield warning(
                "table-names-damaged",
                f"{file.path.name} has no usable names: {file.bad_names}.",
                file.bad_names.cure,
            )
        is_meant = file.origin == "option" and file.name.startswith(f"{card.arch}-{HIPBLASLT}-")
        if is_meant and not (file.table or file.newer or file.data in told):
            yield _passed_over(target, card, file, Cause.GRAMMAR)


def _switched_off(target: TargetPlan, card: CardPlan) -> Finding:
    setting, fix = _off_switch(target, card)
    unused = f", so {card.table.path.name} lies unused" if card.table else ""
    message = f"{setting} switches {card.arch}'s table off{unused}."
    if target.options.off:  # the user has only just asked for it
        return note("table-off", message, minor=True)
    return note("table-off", message, fix)


def _off_switch(target: TargetPlan, card: CardPlan) -> tuple[str, Fix]:
    """Name the setting that keeps a card from its table, and how to lift it."""
    turn_on = WRITE.plus("--on")
    if target.choices.off or variables.OFF.items() <= target.written.items():
        return "configure --off", turn_on
    if card.planned.cause is Cause.OPTED_OUT:
        name, can_lift = variables.COMMUNITY, False
    elif card.library.blas is HIPBLASLT:
        name, can_lift = variables.SWITCH, bool(card.table)
    else:
        name, can_lift = variables.FP16_ROUTE, bool(card.table) and not target.fp16_losers
    in_config = target.config.env if target.config else {}
    if name not in {**target.shell, **target.written, **in_config}:
        return '"hipblaslt_table": false in the config', turn_on if can_lift else "remove that key to use one"
    if target.env_file and name in in_config:  # that beats all that we write
        can_lift = False
    setting = f"{name}={target.after.env[name]} in {where_set(target, name)}"
    return setting, turn_on if can_lift else f"to use one, {how_to_remove(target, name)}"


def _reservations(target: TargetPlan, card: CardPlan, file: TableFile) -> Iterator[Finding]:
    """Word what is less than ideal about a table that serves."""
    library = card.library
    if file.provenance == "carried":
        source = file.record.source if file.record and file.record.source else "another build"
        message = f"{card.arch}'s table was carried from {source}, and is unmeasured on this build."
        if file.record and file.record.by_inference:
            message += " The names of its kernels were inferred, and not read where it was tuned."
        else:
            message += " It names the same kernels by this build's ids."
        yield note("table-carried", message, TUNE, minor=True)
    yield from on_lost_shapes(file)
    yield from _gaps(target, card, file)
    if library.blas is HIPBLASLT and variables.switch(target.after.env) is False and not target.choices.off:
        message = f"{variables.SWITCH} is off, but the path in {HIPBLASLT.variable} beats it."
        yield note("table-off-ignored", message, WRITE.plus("--off")._replace(remark="to do without a table"))
    if card.other_build:
        message = f"{library.path} has the same version, but is not the build that {file.path.name} is for."
        yield warning("library-build-changed", message, RETUNE)
    if card.best and card.best.data != file.data and file.provenance == "engine":
        message = (
            f"{card.arch} gets the engine's {file.path}, which we never replace, and not {card.best.path}."
        )
        yield note("table-not-replaced", message, WRITE.plus("--table-mode", "list"))
    fuller = fullest_table(target, card) or file
    computed = target.after.shapes or frozenset()  # a log may show that the model has just the table's
    more, now = (len(computed & one.parsed.shapes) if one.table else 0 for one in (fuller, file))
    if more > now and file.provenance != "tuned":
        message = f"Another table for {card.arch} ({whose(fuller)}) covers {more} "
        message += f"of the engine's shapes, and the one in use {now}."
        is_deliberate = file.id in target.choices.tables.values() or file.provenance == "option"
        yield note("table-fuller", message, USE.plus(fuller.id), minor=is_deliberate)


def _gaps(target: TargetPlan, card: CardPlan, file: TableFile) -> Iterator[Finding]:
    if skipped := file.record.cases("skipped") if file.record else ():
        message = f"{file.path.name} lacks {counted(len(skipped), 'case')} that its tuning run had to skip."
        yield warning("table-incomplete", message, TUNE)
    elif gaps := target.gaps(card):
        wanted = card.model.shapes(card.library.blas)
        message = (
            f"{card.arch}'s table was made for only {len(wanted & card.settled_shapes)} of the engine's "
        )
        message += f"{len(wanted)} matrix shapes, so {len(gaps)} run on the default kernels."
        fix = TUNE._replace(remark="for the gaps; with --force, for the whole table")
        yield warning("table-incomplete", message, RETUNE if target.has_chosen(card) else fix)
