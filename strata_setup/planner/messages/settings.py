"""Findings on the settings as they are written today."""

from collections.abc import Iterator

from strata_setup.blas import BOTH, ROCBLAS, Blas
from strata_setup.engine import model, variables
from strata_setup.engine.model import WRONG_HEADER, Cause
from strata_setup.engine.variables import FP16_ROUTE, OFF
from strata_setup.errors import USE, WRITE, Fix
from strata_setup.facts.target import UNRESOLVED
from strata_setup.findings import Finding, note, some_of, warning
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.messages.wording import how_to_remove, why_not
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.status import Reason


def on_settings(target: TargetPlan) -> Iterator[Finding]:
    lost = [
        name for name in target.record.variables if name not in target.written and target.variables.get(name)
    ]
    if is_dropped := bool(lost) and not target.env_file:
        message = f"The config has lost {' and '.join(lost)}; Strata's own setup discards table paths."
        yield warning("keys-dropped", message, WRITE)
    yield from _unread(target)
    yield from on_dead_tables(target)
    yield from on_set_aside(target, just_now=False)
    for card in target.cards:
        yield from _displaced(target, card)
        if card.reason is Reason.NOT_WRITTEN and not is_dropped:
            yield from _idle(target, card)
    if target.we_set(FP16_ROUTE) and FP16_ROUTE not in target.variables:
        losers = some_of(target.fp16_losers)
        message = f"{FP16_ROUTE}=1, which we set, holds for every card, and takes {losers} off its table."
        yield warning("table-bypassed", message, WRITE)
    if target.spared:
        message = f"The settings stay as they are: any change would leave {some_of(target.spared)} worse off."
        message += "".join(f" {why[0].upper()}{why[1:]}." for why in dict.fromkeys(target.left_out.values()))
        yield note("plan-withheld", message, "to choose for yourself, give --table-mode")
    yield from _overridden(target)


def _unread(target: TargetPlan) -> Iterator[Finding]:
    is_as_before = target.is_held and not target.changes_tables
    effect = "the settings stay as they are" if is_as_before else "no library folder is moved"
    for what, why in target.unread.items():
        if why == UNRESOLVED:
            yield warning(
                "unreadable", f"We cannot tell where {what} leads, so {effect}.", "spell it in full"
            )
        elif not any(what.startswith((f"{folder}/", f"{folder}\\")) for folder in target.unread):
            fix = "repair it, or run as a user who can read it"
            yield warning("unreadable", f"Cannot read {what} ({why}), so {effect}.", fix)


def on_elsewhere(target: TargetPlan) -> Finding:
    engine = target.engine.exe if target.engine else "The engine"
    message = f"{engine} is not on this machine, so the config's paths are another's, and nothing is changed."
    return warning(
        "engine-elsewhere", message, "run strata-setup where the engine runs, as inside its container"
    )


def on_set_aside(target: TargetPlan, *, just_now: bool) -> Iterator[Finding]:
    """Word the user's paths for which something else stands in: those this write removes, or the rest."""
    is_switched_on = (
        target.options.on and not target.record.choices.off and OFF.items() <= target.written.items()
    )
    for value, config in target.set_aside_elsewhere.items() if just_now and is_switched_on else ():
        message = f"--off set {value} aside in {config}. If this config is a copy, it does not get that back."
        yield warning("table-set-aside", message, USE.plus(value))
    for name, value in target.choices.set_aside.items() if not target.choices.off else ():
        message = f"Your {name}={value} is set aside until it can serve again."
        if just_now and target.written.get(name) == value:
            yield warning("table-set-aside", message)
        elif not just_now and target.written.get(name) != value:
            yield note("table-set-aside", message, minor=True)


def on_dead_tables(target: TargetPlan) -> Iterator[Finding]:
    """Word each table in the settings that is gone, or no longer fits."""
    yield from _dead_paths(target)
    for card in target.cards:
        yield from _stale(target, card)


def _dead_paths(target: TargetPlan) -> Iterator[Finding]:
    """Word each path in the variables that leads to no file."""
    for blas in dict.fromkeys(card.library.blas for card in target.cards):
        for entry in model.entries(target.before, blas):
            file = target.before.files.get(entry)
            if file and file.data is None and not target.is_held:
                message = f"{blas.variable} names {file.path}, which cannot be read ({file.problem})."
                yield warning(
                    "table-path-dead", message, _cure(target, blas), minor=_beats_env_file(target, blas)
                )


def _cure(target: TargetPlan, blas: Blas) -> Fix:
    name = blas.variable
    is_changed = target.after.env.get(name) != target.before.env.get(name)
    is_restored = any(placed.blas is blas and not target.is_in_place(placed) for placed in target.placements)
    is_cured = (is_changed or is_restored) and not _beats_env_file(target, blas)
    return WRITE if is_cured else how_to_remove(target, name)


def _beats_env_file(target: TargetPlan, blas: Blas) -> bool:
    return bool(target.env_file and target.config and blas.variable in target.config.env)


def _stale(target: TargetPlan, card: CardPlan) -> Iterator[Finding]:
    blas = card.library.blas
    for file, cause in card.rejected:
        if file.origin == "config" and cause in WRONG_HEADER and not target.is_held:
            message = (
                f"The configured {file.path} no longer fits: {why_not(file, cause, card.arch, card.library)}."
            )
            is_told = _beats_env_file(target, blas) or card.state == "missing"
            yield warning("table-stale", message, _cure(target, blas), minor=is_told)


def _displaced(target: TargetPlan, card: CardPlan) -> Iterator[Finding]:
    now, planned = (inputs.loaded.get(card.library.blas.name) for inputs in (target.before, target.after))
    if not target.env_file and now and planned and now.real and planned.real and now.real != planned.real:
        message = f"With lib_dirs as it is, the engine loads {now.path} and not {planned.path}."
        yield warning("library-order", message, WRITE)


def _idle(target: TargetPlan, card: CardPlan) -> Iterator[Finding]:
    engine, today = target.engine, card.today
    if today.cause is Cause.ROUTE and today.blas is ROCBLAS and today.file:
        yield warning("table-idle", f"{today.file.path} is idle without {FP16_ROUTE}=1.", WRITE)
    elif not today.file and engine and card.table and card.table.path.parent == engine.tuning:
        message = f"The engine has {card.name}, but is not told to use it."
        yield warning("table-not-switched-on", message, WRITE, minor=True)


def _overridden(target: TargetPlan) -> Iterator[Finding]:
    """Word where a config's `env` beats the shell, and so an env file or a unit too."""
    stale = {card.planned.blas.variable for card in target.cards if card.planned.has_bad_file}
    for name, value in variables.ours_in(target.config.env if target.config else {}).items():
        ours = target.variables.get(name)
        is_beaten = ours is not None and not _lead_to_the_same(target, name, ours, value)
        if target.env_file and (is_beaten or name in stale):
            message = f"The config sets {name}={value}, and that beats {target.file} and any unit."
            yield warning("config-beats-output", message, how_to_remove(target, name))
        elif value and (shell := target.shell.get(name, value)) != value:
            message = f"The shell has {name}={shell}, but the engine gets the config's {value!r}."
            yield warning("shell-overridden", message, f"unset {name}, or change it in the config")


def _lead_to_the_same(target: TargetPlan, name: str, ours: str, theirs: str) -> bool:
    is_path = any(name == blas.variable for blas in BOTH)
    our_file, their_file = target.after.files.get(ours), target.after.files.get(theirs)
    return ours == theirs or bool(is_path and our_file and their_file and our_file.data == their_file.data)
