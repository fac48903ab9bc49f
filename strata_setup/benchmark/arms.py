"""The settings of the two arms, checked with the engine's model before a start, and with its log after."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from strata_setup.benchmark.errors import BenchRefused, WrongArm
from strata_setup.benchmark.statistics import Doubt
from strata_setup.blas import BOTH, HIPBLASLT
from strata_setup.engine import model, variables
from strata_setup.engine.config import Overlay
from strata_setup.engine.launch import NO_PRESET
from strata_setup.engine.log import Start
from strata_setup.engine.model import EngineInputs, Prediction
from strata_setup.errors import WRITE
from strata_setup.findings import some_of
from strata_setup.host import chips
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.settings import Placement
from strata_setup.planner.starts import confirms, tells_of
from strata_setup.planner.trust import RUNS, starts_differ
from strata_setup.state.results import Arm, Series

ARMS: tuple[Arm, ...] = ("plain", "table")
AnyArm = Literal["plain", "table", "today"]
TITLES: dict[AnyArm, str] = {"plain": "no table", "table": "the table", "today": "today's settings"}
_SLOTS_APART = 0.05


class ArmSettings(NamedTuple):
    """What one start gets, beside the rest of the run config."""

    arm: AnyArm
    title: str
    variables: Mapping[str, str]  # in place of our table variables
    lib_dirs: Sequence[str]  # none: the config's
    tables: Mapping[str, bytes] = {}  # to be written first, by their paths
    switches: Mapping[str, str | None] = {}  # further variables. None takes one out


def tuned_cards(target: TargetPlan) -> list[CardPlan]:
    """List the cards that run a table in the table arm."""
    return [card for card in target.cards if card.planned.tuned]


def runs_planned_table(target: TargetPlan, card: CardPlan) -> bool:
    """Tell whether today's settings already give a card the table that is measured."""
    return target.before.starts and card.today.tuned and _is_same_table(card.today, card.planned)


def runs_another_table(target: TargetPlan) -> bool:
    """Tell whether today's settings give a card another table than the plan does."""
    cards = [card for card in target.cards if card.today.tuned]
    return target.before.starts and not all(_is_same_table(card.today, card.planned) for card in cards)


def runs_the_same(one: Prediction, other: Prediction) -> bool:
    """Tell whether a card takes the same route in both cases, and runs the same table or none."""
    has_same_table = _is_same_table(one, other) if one.tuned and other.tuned else one.tuned == other.tuned
    return has_same_table and one.fp16_route == other.fp16_route


def today_is_plain(target: TargetPlan) -> bool:
    """Tell whether today's settings are the planned ones without their tables."""
    has_same_routes = all(card.today.fp16_route == card.planned.fp16_route for card in target.cards)
    has_table = any(card.today.loads or card.logged for card in target.cards)
    return has_same_routes and not has_table and target.before.libraries == target.after.libraries


def needs_switching_on(card: CardPlan) -> bool:
    """Tell whether only `--on` gives a card our table: it is off, or runs one that is set elsewhere."""
    return card.state == "off" or bool(card.logged and not card.table)


def risk_of_reset(target: TargetPlan) -> BenchRefused | None:
    """Return the refusal to run a table, if it could reset the GPU."""
    tabled = (
        card.arch
        for card in target.cards
        if (card.table or card.slower or card.is_unsafe) and card.library.blas is HIPBLASLT
    )
    if not target.after.cwsr or not (archs := [arch for arch in tabled if arch in chips.CWSR_UNSAFE]):
        return None
    message = f"on {some_of(archs)} a hipBLASLt table can reset the GPU while the driver's CWSR is on"
    return BenchRefused(message, "boot with amdgpu.cwsr_enable=0")


def todays_settings(target: TargetPlan) -> ArmSettings:
    """Return the settings that the engine runs with today."""
    lib_dirs = list(map(str, target.before.folders)) if target.env_file else ()
    return ArmSettings(
        "today", TITLES["today"], variables.ours_in(_alone(target, target.before).env), lib_dirs
    )


def planned_settings(target: TargetPlan, folder: str) -> tuple[ArmSettings, ArmSettings]:
    """Return the planned settings without the tables, and with them.

    Those not yet placed go into `folder`.
    """
    inputs, tables = target.after, dict[str, bytes]()
    for blas in BOTH:
        placements = [placed for placed in target.placements if placed.blas is blas]
        if not all(map(target.is_in_place, placements)):
            tables |= {os.path.join(folder, placed.name): placed.table.data or b"" for placed in placements}
            inputs = _with_tables_in(folder, placements, inputs, target.separator)
    inputs = _alone(target, inputs)
    # The FP16 route alone can double the speed, so the plain arm keeps it.
    plain = inputs._replace(env={**inputs.env, **variables.OFF})
    if not all(_differs_in_table_alone(card.planned, plain, inputs) for card in tuned_cards(target)):
        raise _why_no_arms(target)
    lib_dirs = list(map(str, target.after.folders if target.env_file else target.after.lib_dirs))
    return (
        ArmSettings("plain", TITLES["plain"], variables.ours_in(plain.env), lib_dirs),
        ArmSettings("table", TITLES["table"], variables.ours_in(inputs.env), lib_dirs, tables),
    )


def doubts(target: TargetPlan, one: Series, other: Series) -> list[Doubt]:
    """List what can make two starts differ, other than their settings."""
    slots = one.expert_slots or 0, other.expert_slots or 0
    holds = {
        Doubt.FEW_RUNS: other.script.runs < RUNS,
        Doubt.DRAFTERS: None not in (one.drafter, other.drafter) and one.drafter != other.drafter,
        Doubt.CACHES: all(slots) and max(slots) > (1 + _SLOTS_APART) * min(slots),
        Doubt.STARTS: starts_differ(target, target.selected, other.engine_version),
    }
    return [doubt for doubt in Doubt if holds[doubt]]


def check_start(target: TargetPlan, arm: AnyArm, start: Start, fix: str) -> list[str]:
    """Raise `WrongArm` unless a start was that arm, and return the architectures whose tables it ran.

    Today's settings are measured whatever the engine makes of them.
    """
    if arm == "today":
        return [card.arch for card in target.cards if confirms(target, start, target.before, card.arch)]
    cards = [card.planned for card in tuned_cards(target) if tells_of(target, start, card.arch)]
    wrong = f"the start with {TITLES[arm]} was not as meant"
    if not cards:
        ran_on = some_of(filter(None, start.cards.values())) or "another card"
        raise WrongArm(f"{wrong}: it ran on {ran_on}", fix)
    for card in cards:
        if start.fp16_route.get(card.arch, card.fp16_route) != card.fp16_route:
            took = "did not take" if card.fp16_route else "took"
            raise WrongArm(f"{wrong}: {card.arch} {took} the FP16 route, which alone changes the speed", fix)
        if arm == "table" and not confirms(target, start, target.after, card.arch):
            raise WrongArm(f"{wrong}: {_what_went_wrong(target.after, card, start)}", fix)
    if arm == "table":
        return [card.arch for card in cards]
    if any(line.rows for line in start.enabled):
        raise WrongArm(f'{wrong}: its log says "{start.enabled_lines[0]}"', fix)
    return []


def _alone(target: TargetPlan, inputs: EngineInputs) -> EngineInputs:
    """Return the inputs of the one engine that we start, from a copy of the config.

    What a launch or the first replica sets goes into that copy. The server lays presets over it by itself.
    """
    laid = next((envs[0] for arch, envs in inputs.overlays.items() if arch in target.selected), {})
    presets = {name: value for preset in _presets(target) for name, value in preset.env.items()}
    overlays = {arch: [variables.ours_in(presets)] for arch in inputs.overlays}
    return inputs._replace(env={**inputs.env, **laid}, overlays=overlays)


def _presets(target: TargetPlan) -> list[Overlay]:
    return [one for one in target.overlays if one.kind == "preset" and variables.ours_in(one.env)]


def _why_no_arms(target: TargetPlan) -> BenchRefused:
    """Say why no two starts would differ in the tables alone."""
    archs = some_of(target.served)
    if not target.after.overlays:
        return BenchRefused(f"the engine finds the tables for {archs} only once they are written", WRITE)
    if presets := _presets(target):
        message = f"the active preset {presets[-1].name} sets the table at each start, so none is without it"
        fix = f'measure with {NO_PRESET}=1, or remove the table from the "env" in {presets[-1].path}'
        return BenchRefused(message, fix)
    message = f"no one engine gets the tables for {archs}: a launch or a replica sets its own"
    return BenchRefused(message, "measure one card at a time with --gpu, or use --url")


def _is_same_table(one: Prediction, other: Prediction) -> bool:
    return bool(one.file and other.file and one.file.data == other.file.data)


def _differs_in_table_alone(planned: Prediction, plain: EngineInputs, table: EngineInputs) -> bool:
    without, with_it = model.predict(plain, planned.arch), model.predict(table, planned.arch)
    is_as_planned = _is_same_table(with_it, planned) and with_it._replace(file=planned.file) == planned
    return is_as_planned and not without.loads and without.fp16_route == planned.fp16_route


def _with_tables_in(
    folder: str, placements: Sequence[Placement], inputs: EngineInputs, separator: str
) -> EngineInputs:
    """Return the inputs of an engine that finds one library's tables in this folder."""
    blas, files = placements[0].blas, dict(inputs.files)
    paths = [os.path.join(folder, placed.name) for placed in placements]
    for path, placed in zip(paths, placements, strict=True):
        files[path] = files[model.inside(folder, placed.name)] = placed.table
    value = folder if blas.takes_folder and len(paths) > 1 else separator.join(paths)
    return inputs._replace(env={**inputs.env, blas.variable: value}, files=files)


def _what_went_wrong(inputs: EngineInputs, card: Prediction, start: Start) -> str:
    """Say what a start did instead of running a card's table."""
    is_loaded = model.expected_line(inputs, card.arch) in start.enabled
    if start.library_errors:
        return f"a library failed: {start.library_errors[0]}"
    if start.stopped:
        return "a tuned kernel failed to launch"
    if is_loaded and card.blas in start.idle_libraries:
        return "the table was loaded, but no product ran on its kernels"
    if is_loaded and start.kernels_fail:
        return "the table was loaded, but the library refused its kernels"
    refusals = [line.reason for line in start.refused if line.blas is card.blas]
    if refusals and not is_loaded:
        return f"the engine refused the table: {refusals[0]}"
    rows, library = (
        card.file.rows if card.file else (),
        card.blas.label(inputs.libraries[card.blas].version or ""),
    )
    said = some_of(start.enabled_lines) or "nothing of a table"
    return f"it was to load {len(rows)} rows for {card.arch} with {library}, but its log says {said}"
