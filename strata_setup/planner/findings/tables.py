"""Findings on an architecture's table, and on those that were passed over."""

from collections.abc import Iterator

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog import shapes
from strata_setup.catalog.table import mend_would_help
from strata_setup.engine import model, variables
from strata_setup.facts.offers import Offer
from strata_setup.findings import Finding, counted, note, warning
from strata_setup.fixes import ADD, RETUNE, TUNE, USE, WRITE, Fix
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.findings.common import bad_state
from strata_setup.planner.matching import Miss, fullness
from strata_setup.planner.verdicts import Verdict
from strata_setup.planner.wording import how_to_remove, where_set, whose

STALE = ("version", "arch", "library")  # the host has moved on


def findings(plan: ConfigPlan, verdict: Verdict) -> Iterator[Finding]:
    match = verdict.match
    if verdict.state == "missing":
        yield _missing(plan, verdict)
        yield from _near_misses(plan, verdict)
    elif verdict.state == "off":
        yield _switched_off(plan, verdict)
    elif verdict.state == "not-needed" and match.found_nothing:
        message = f"Tuning {match.arch} on this build of {match.library} found nothing faster."
        yield note("nothing-to-gain", message, minor=True)
    elif verdict.state == "matched" and verdict.offer:
        yield from _reservations(plan, verdict, verdict.offer)
    file = verdict.offer.file if verdict.offer else None
    if file and file.table and file.table.revision == 2 and not plan.launch.abilities.v2:
        yield warning("table-v2", f"{file.path} is a V2 table, which only the newest engines read.", RETUNE)
    for miss in match.misses:
        is_bad_setting = miss.offer.origin == "config" and miss.objection.cause in (*STALE, "unreadable")
        if not is_bad_setting:  # those are told with the settings
            yield _passed_over(plan, verdict, miss)
    offers = plan.scenario.shelf.offers[match.library.blas, match.arch]
    yield from (bad_state(offer.kept.trouble) for offer in offers if offer.kept and offer.kept.trouble)


def why_missing(plan: ConfigPlan, verdict: Verdict) -> str:
    """In a sentence or two. Notes have the rest."""
    match, fallbacks = verdict.match, plan.scenario.fallbacks_for(verdict.arch)
    miss = next((miss for miss in match.misses if miss.objection.cause != "unreadable"), None)
    if miss:
        reason = f"There is {miss.offer.file.path.name} ({whose(miss.offer)}), but {miss.objection.reason}."
    elif verdict.planned.blas is not HIPBLASLT and model.has_own_table(plan.launch, HIPBLASLT, match.arch):
        reason = "Its hipBLASLt table is idle, since the engine reads its prompts through rocBLAS."
    elif _other_versions(plan, verdict):
        reason = "The tables for this card are for other versions."
    else:
        reason = "None has been published for this card."
    failed = any(not attempt.on_request for attempt in fallbacks.attempts)
    return f"{reason} Nor can a table be carried over from another build." if failed else reason


def _missing(plan: ConfigPlan, verdict: Verdict) -> Finding:
    match = verdict.match
    message = f"No table fits {match.arch} with {match.library}. {why_missing(plan, verdict)}"
    fitting = _fitting(plan, verdict) if match.hands_off else None
    if fitting:
        message = f"{match.arch} is given a table that we see no gain from. {why_missing(plan, verdict)}"
        return warning("table-missing", message, USE.plus(fitting.file.id))
    wanted = "one" if match.name in message else match.name
    message += f" Without {wanted}, prompts may be read more slowly."
    comes_later = plan.scenario.order.is_rocm7 is False or not verdict.starts
    return warning("table-missing", message, TUNE, minor=comes_later)


def _fitting(plan: ConfigPlan, verdict: Verdict) -> Offer | None:
    """The fullest table that would serve."""
    blas = verdict.match.library.blas
    offers = [offer for offer in plan.scenario.shelf.offers[blas, verdict.arch] if offer.may_be_picked]
    fitting = (offer for offer in offers if not model.judge(plan.launch, offer.file, blas, verdict.arch))
    return max(fitting, key=fullness, default=None)


def _passed_over(plan: ConfigPlan, verdict: Verdict, miss: Miss) -> Finding:
    offer, (cause, reason) = miss
    is_configured = offer.origin == "config"
    message = f"{offer.file.path} is not used: {reason}."
    # The verdict tells of a card without a table, and nobody need act on a table that another stands in for.
    is_users = is_configured or offer.is_users_work or offer.origin == "option"
    minor = verdict.state == "missing" or not is_users
    is_replaced = is_configured and plan.changes_tables and verdict.match.offer
    cure = WRITE if is_replaced else None
    if cause == "misfit":
        if minor:
            message += f" In this build, {plan.scenario.shelf.fit(offer, verdict.arch).detail}."
            return warning("table-misfit", message, TUNE if verdict.state == "missing" else None, minor=True)
        return warning("table-misfit", message, cure, minor=not cure)
    if cause == "newer":
        message = f"{offer.file.path} is left alone: {reason}."
        return warning("table-newer", message, "upgrade strata-setup")
    if cause == "grammar":
        can_mend = mend_would_help(offer.file.data or b"")
        fix = ADD.plus(offer.file.path.local) if can_mend and not offer.kept else "correct that line"
        return warning("table-refused", message, fix)
    if cause == "shapes":
        is_pinned = offer.file.id in plan.wishes.choices.tables.values()
        fix = USE.plus(offer.file.path.local)._replace(remark="only if you run the model that it is for")
        is_told = bool(verdict.match.offer) or verdict.state == "missing"
        return warning("table-other-shapes", message, None if is_pinned else fix, minor=is_told)
    if cause == "sibling" and is_configured:
        return warning("table-sibling", message, cure, minor=minor)
    if cause == "v2":
        return warning("table-v2", message, cure, minor=minor)
    return note("table-near-miss", message, cure, minor=not cure)


def _other_versions(plan: ConfigPlan, verdict: Verdict) -> list[str]:
    library, others = verdict.match.library, plan.scenario.fallbacks_for(verdict.arch).others
    tables = [(offer.file.path.name, offer.file.table) for offer in others if offer.file.table]
    own = [
        (name, table) for name, table in tables if (table.arch, table.blas) == (verdict.arch, library.blas)
    ]
    return sorted({name for name, table in own if table.version != library.version})


def _near_misses(plan: ConfigPlan, verdict: Verdict) -> Iterator[Finding]:
    match, fallbacks = verdict.match, plan.scenario.fallbacks_for(verdict.arch)
    told = {miss.offer.file.data for miss in match.misses}
    untold = [offer for offer in fallbacks.others if offer.file.data not in told and not offer.found_nothing]
    for offer in untold:
        file, objection = offer.file, model.judge(plan.launch, offer.file, match.library.blas, match.arch)
        if objection and objection.cause == "sibling":
            yield note("table-near-miss", f"{file.path} is not used: {objection.reason}.", minor=True)
        elif not objection and file.table and file.table.revision != 1:
            message = f"{file.path} is not used: it is a V2 table, which only the newest engines read."
            yield note("table-near-miss", message, minor=True)
        elif not objection and offer.may_be_picked:
            message = f"{file.path} is not used: its header fits, but it is not named {match.name}."
            yield note("table-near-miss", message, ADD.plus(file.path.local))
    if names := _other_versions(plan, verdict):
        message = f"These are for other versions than {match.library.version}: {', '.join(names)}."
        yield note("table-near-miss", message, minor=True)
    for attempt in fallbacks.attempts:
        source = attempt.source
        message = f"{source.file.path.name} ({whose(source)}) is not carried: {attempt.why_not}."
        fix = USE.plus(source.file.id)._replace(remark="to carry it anyway") if attempt.on_request else None
        yield note("table-not-carried", message, fix, minor=not fix)


def _switched_off(plan: ConfigPlan, verdict: Verdict) -> Finding:
    setting, fix = _off_switch(plan, verdict)
    unused = f", so {verdict.offer.file.path.name} lies unused" if verdict.offer else ""
    message = f"{setting} switches {verdict.arch}'s table off{unused}."
    if plan.facts.common.options.off:  # the user has only just asked for it
        return note("table-off", message, minor=True)
    return note("table-off", message, fix)


def _off_switch(plan: ConfigPlan, verdict: Verdict) -> tuple[str, Fix]:
    """The setting that keeps a card from its table, and how to lift it."""
    facts, turn_on = plan.facts, WRITE.plus("--on")
    if plan.wishes.choices.off or variables.OFF.items() <= facts.settings.items():
        return "configure --off", turn_on
    if verdict.planned.broken == "opted-out":
        name, can_lift = variables.COMMUNITY, False
    elif verdict.match.library.blas is HIPBLASLT:
        name, can_lift = variables.SWITCH, bool(verdict.offer)
    else:
        name, can_lift = variables.FP16_ROUTE, bool(verdict.offer) and not plan.wishes.against_fp16
    in_config = facts.config.env if facts.config else {}
    if name not in {**facts.common.host.env, **facts.settings, **in_config}:
        return '"hipblaslt_table": false in the config', turn_on if can_lift else "remove that key to use one"
    if facts.common.env_file and name in in_config:  # that beats all that we write
        can_lift = False
    setting = f"{name}={plan.launch.env[name]} in {where_set(facts, name)}"
    return setting, turn_on if can_lift else f"to use one, {how_to_remove(facts, name)}"


def _few_shapes(verdict: Verdict) -> Iterator[Finding]:
    """A few `--case`s make a table too, and `tune-missing` then passes its card over."""
    blas = verdict.match.library.blas
    wanted = shapes.engine_shapes(blas)
    if verdict.rows and shapes.are_few(verdict.settled_shapes, blas):
        tried = len(wanted & verdict.settled_shapes)
        message = (
            f"{verdict.arch}'s table was made for only {tried} of the engine's {len(wanted)} matrix shapes."
        )
        yield warning("table-incomplete", message, RETUNE)


def _reservations(plan: ConfigPlan, verdict: Verdict, offer: Offer) -> Iterator[Finding]:
    file, library = offer.file, verdict.match.library
    yield note("rounding", "Tuned kernels round differently, so answers can differ slightly.", minor=True)
    if offer.provenance == "carried":
        message = f"{verdict.arch}'s table is {whose(offer)}. It names the same kernels by this build's ids."
        yield note("table-carried", message, TUNE, minor=True)
    if skipped := offer.record.cases("skipped") if offer.record else ():
        message = f"{file.path.name} lacks {counted(len(skipped), 'case')} that its tuning run had to skip."
        yield warning("table-incomplete", message, TUNE)
    elif offer.provenance == "tuned" and not offer.is_for_another_model:
        yield from _few_shapes(verdict)
    is_users_switch = variables.switch(plan.launch.env) is False and not plan.wishes.choices.off
    if library.blas is HIPBLASLT and is_users_switch:
        message = f"{variables.SWITCH} is off, but the path in {HIPBLASLT.variable} beats it."
        yield note("table-off-ignored", message, WRITE.plus("--off")._replace(remark="to do without a table"))
    if verdict.other_build:
        message = f"{library.path} has the same version, but is not the build that {file.path.name} is for."
        yield warning("library-build-changed", message, RETUNE)
    wanted = verdict.match.offer
    if wanted and wanted.file.data != file.data and offer.provenance == "engine":
        message = f"{verdict.arch} gets the engine's {file.path}, which we never replace, "
        message += f"and not {wanted.file.path}."
        yield note("table-not-replaced", message, WRITE.plus("--table-mode", "list"))
    fuller = _fitting(plan, verdict)
    if fuller and fullness(fuller).shapes > fullness(offer).shapes and offer.provenance != "tuned":
        is_chosen = file.id in plan.wishes.choices.tables.values()
        message = f"Another table for {verdict.arch} ({whose(fuller)}) covers {fullness(fuller).shapes} "
        message += f"of the engine's shapes, and the one in use {fullness(offer).shapes}."
        is_deliberate = is_chosen or offer.provenance == "option"
        yield note("table-fuller", message, USE.plus(fuller.file.id), minor=is_deliberate)
