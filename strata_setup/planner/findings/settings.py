"""Findings on the settings as they are written today."""

from collections.abc import Iterator

from strata_setup.blas import BOTH, ROCBLAS, Blas
from strata_setup.engine import model, variables
from strata_setup.engine.variables import FP16_ROUTE
from strata_setup.findings import Finding, note, some_of, warning
from strata_setup.fixes import WRITE, Fix
from strata_setup.host import users
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.findings.tables import STALE
from strata_setup.planner.verdicts import Verdict
from strata_setup.planner.wording import how_to_remove


def findings(plan: ConfigPlan) -> Iterator[Finding]:
    dropped = _dropped(plan)
    if dropped:
        message = f"The config has lost {' and '.join(dropped)}; Strata's own setup discards table paths."
        yield warning("keys-dropped", message, WRITE)
    for verdict in plan.verdicts:
        yield from _stale(plan, verdict)
        yield from _displaced(plan, verdict)
        if verdict.state == "matched" and not verdict.active and not dropped:
            yield from _idle(plan, verdict)
    if plan.facts.we_set(FP16_ROUTE) and FP16_ROUTE not in plan.delivery.settings:
        losers = some_of(plan.wishes.against_fp16)
        message = f"{FP16_ROUTE}=1, which we set, holds for every card, and takes {losers} off its table."
        yield warning("table-bypassed", message, WRITE)
    if plan.spared:
        message = f"The settings stay as they are: any change would leave {some_of(plan.spared)} worse off."
        yield note("plan-withheld", message, "to choose for yourself, give --table-mode")
    yield from _overridden(plan)
    yield from _unreadable(plan)


def _dropped(plan: ConfigPlan) -> list[str]:
    facts, planned = plan.facts, plan.delivery.settings
    lost = [name for name in facts.line.variables if name not in facts.settings and planned.get(name)]
    return lost if facts.line.kind == "config" else []


def _cure(plan: ConfigPlan, blas: Blas) -> Fix:
    name = blas.variable
    is_changed = plan.launch.env.get(name) != plan.facts.today.shelf.launch.env.get(name)
    is_restored = any(
        parcel.blas is blas and not plan.is_in_place(parcel) for parcel in plan.delivery.parcels
    )
    is_cured = (is_changed or is_restored) and not _beats_env_file(plan, blas)
    return WRITE if is_cured else how_to_remove(plan.facts, name)


def _beats_env_file(plan: ConfigPlan, blas: Blas) -> bool:
    config = plan.facts.config
    return bool(plan.facts.common.env_file and config and blas.variable in config.env)


def _stale(plan: ConfigPlan, verdict: Verdict) -> Iterator[Finding]:
    launch, blas = plan.facts.today.shelf.launch, verdict.match.library.blas
    is_told = _beats_env_file(plan, blas)
    for entry in model.entries(launch, blas):
        file = launch.files.get(entry)
        if file and file.data is None:
            message = f"{blas.variable} names {file.path}, which cannot be read ({file.problem})."
            yield warning("table-path-dead", message, _cure(plan, blas), minor=is_told)
    for offer, objection in verdict.match.misses:
        if offer.origin == "config" and objection.cause in STALE:
            message = f"The configured {offer.file.path} no longer fits: {objection.reason}."
            yield warning(
                "table-stale", message, _cure(plan, blas), minor=is_told or verdict.state == "missing"
            )


def _displaced(plan: ConfigPlan, verdict: Verdict) -> Iterator[Finding]:
    planned = verdict.match.library
    now = plan.facts.today.order.libraries[planned.blas]
    if plan.facts.line.kind == "config" and now.path and planned.path and not now.path.same(planned.path):
        message = f"With lib_dirs as it is, the engine loads {now.path} and not {planned.path}."
        yield warning("library-order", message, WRITE)


def _idle(plan: ConfigPlan, verdict: Verdict) -> Iterator[Finding]:
    engine, today, offer = plan.facts.engine, verdict.today, verdict.offer
    if today.broken == "route" and today.blas is ROCBLAS and today.file:
        yield warning("table-idle", f"{today.file.path} is idle without {FP16_ROUTE}=1.", WRITE)
    elif not today.file and engine and offer and offer.file.path.parent == engine.tuning:
        message = f"The engine has {verdict.match.name}, but is not told to use it."
        yield warning("table-not-switched-on", message, WRITE, minor=True)


def _overridden(plan: ConfigPlan) -> Iterator[Finding]:
    """A config's `env` beats the shell, and so an env file or a unit too."""
    facts = plan.facts
    stale = {verdict.planned.blas.variable for verdict in plan.verdicts if verdict.planned.objection}
    for name, value in variables.ours_in(facts.config.env if facts.config else {}).items():
        ours = plan.delivery.settings.get(name)
        is_beaten = ours is not None and not _leads_to_the_same(plan, name, ours, value)
        if facts.common.env_file and (is_beaten or name in stale):
            message = f"The config sets {name}={value}, and that beats {facts.file} and any unit."
            yield warning("config-beats-output", message, how_to_remove(facts, name))
        elif value and (shell := facts.common.host.env.get(name, value)) != value:
            message = f"The shell has {name}={shell}, but the engine gets the config's {value!r}."
            yield warning("shell-overridden", message, f"unset {name}, or change it in the config")


def _leads_to_the_same(plan: ConfigPlan, name: str, ours: str, theirs: str) -> bool:
    is_path = any(name == blas.variable for blas in BOTH)
    files = [plan.launch.files.get(value) for value in (ours, theirs)]
    return ours == theirs or (is_path and all(files) and len({file.data for file in files if file}) == 1)


def _unreadable(plan: ConfigPlan) -> Iterator[Finding]:
    """Root can read a table where the config's owner cannot follow."""
    host, config = plan.facts.common.host, plan.facts.config
    owner = users.owner_of_new_files(host, config.path) if config and not host.captured else None
    if not owner:
        return
    for place in (parcel.place for parcel in plan.delivery.parcels):
        if place.tree is host.tree and (barrier := users.barrier(owner, place)):
            message = f"User {owner.uid} owns the config, but the mode of {barrier} keeps it from {place}."
            fix = "open that mode, or give a --state-dir that this user can read"
            yield warning("state-unreadable", message, fix)
