"""The settings of the two arms, checked with the engine's model before, and with its log after."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from strata_setup.benchmark.failures import Refused, WrongArm
from strata_setup.blas import BOTH, HIPBLASLT, Blas
from strata_setup.catalog.files import load
from strata_setup.engine import model, variables
from strata_setup.engine.log import Start
from strata_setup.engine.model import Launch, Prediction
from strata_setup.findings import some_of
from strata_setup.fixes import WRITE
from strata_setup.host import chips
from strata_setup.planner import evidence
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.delivery import Parcel
from strata_setup.state.benchmarks import Arm

ARMS: tuple[Arm, ...] = ("plain", "table")
TITLES: dict[Arm, str] = {"plain": "no table", "table": "the table"}


class Arms(NamedTuple):
    settings: Mapping[Arm, Mapping[str, str]]  # our variables, from the config and the shell alike
    tables: Mapping[str, bytes]  # that are not on disk yet, by the path that the settings give them


class Proof(NamedTuple):
    archs: Sequence[str] = ()  # whose tables were loaded
    lines: Sequence[str] = ()


def tuned_cards(plan: ConfigPlan) -> list[Prediction]:
    return [verdict.planned for verdict in plan.verdicts if verdict.state == "matched"]


def risk_of_reset(plan: ConfigPlan) -> Refused | None:
    tabled = (each.arch for each in plan.verdicts if each.offer and each.match.library.blas is HIPBLASLT)
    if not plan.launch.cwsr or not (archs := [arch for arch in tabled if arch in chips.CWSR_UNSAFE]):
        return None
    message = f"on {some_of(archs)} a hipBLASLt table can reset the GPU while the driver's CWSR is on"
    return Refused(message, "boot with amdgpu.cwsr_enable=0")


def arms_for(plan: ConfigPlan, folder: str) -> Arms:
    """Tables that only a write would put in their place are to lie in `folder`."""
    launch, tables = plan.launch, dict[str, bytes]()
    for blas in BOTH:
        parcels = [each for each in plan.delivery.parcels if _blas_of(each) is blas]
        if any(load(each.place).data != each.offer.file.data for each in parcels):
            tables |= {os.path.join(folder, each.name): each.offer.file.data or b"" for each in parcels}
            launch = _moved(plan, launch, blas, parcels, folder)
    # The FP16 route alone can double the speed, so the plain arm keeps it.
    plain = launch._replace(env={**launch.env, **variables.OFF})
    if not all(_differs_in_table_alone(card, plain, launch) for card in tuned_cards(plan)):
        archs = some_of(plan.wishes.served)
        raise Refused(f"the engine finds the tables for {archs} only once they are written", WRITE)
    return Arms({"plain": variables.ours_in(plain.env), "table": variables.ours_in(launch.env)}, tables)


def _differs_in_table_alone(planned: Prediction, plain: Launch, table: Launch) -> bool:
    without, with_it = model.predict(plain, planned.arch), model.predict(table, planned.arch)
    has_same_table = with_it.file and planned.file and with_it.file.data == planned.file.data
    is_as_planned = bool(has_same_table) and with_it._replace(file=planned.file) == planned
    return is_as_planned and not without.loads and without.fp16_route == planned.fp16_route


def _blas_of(parcel: Parcel) -> Blas | None:
    return parcel.offer.file.table.blas if parcel.offer.file.table else None


def _moved(plan: ConfigPlan, launch: Launch, blas: Blas, parcels: Sequence[Parcel], folder: str) -> Launch:
    paths = [os.path.join(folder, parcel.name) for parcel in parcels]
    files = dict(launch.files)
    for path, parcel in zip(paths, parcels, strict=True):
        files[path] = files[model.inside(folder, parcel.name)] = parcel.offer.file
    value = folder if blas.takes_folder and len(paths) > 1 else plan.facts.common.host.separator.join(paths)
    return launch._replace(env={**launch.env, blas.variable: value}, files=files)


def proof_of(plan: ConfigPlan, arm: Arm, start: Start, fix: str | None) -> Proof:
    """Raises `WrongArm` unless this start was that arm."""
    as_planned = plan._replace(facts=plan.facts._replace(today=plan.scenario))
    cards = [card for card in tuned_cards(plan) if evidence.tells_of(start, as_planned, card.arch)]
    said = [line for line in dict.fromkeys(start.lines) if "tuning enabled" in line]
    wrong = f"the start with {TITLES[arm]} was not as meant"
    if not cards:
        raise WrongArm(
            f"{wrong}: it ran on {some_of(filter(None, start.cards.values())) or 'another card'}", fix
        )
    for card in cards:
        if start.fp16_route.get(card.arch, card.fp16_route) != card.fp16_route:
            took = "did not take" if card.fp16_route else "took"
            raise WrongArm(f"{wrong}: {card.arch} {took} the FP16 route, which alone changes the speed", fix)
        if arm == "table" and not evidence.confirms(start, as_planned, card):
            raise WrongArm(f"{wrong}: {_instead(as_planned, card, start, said)}", fix)
    if arm == "table":
        return Proof([card.arch for card in cards], said)
    if any(line.rows for line in start.enabled):
        raise WrongArm(f'{wrong}: its log says "{said[0]}"', fix)
    return Proof()


def _instead(plan: ConfigPlan, card: Prediction, start: Start, said: Sequence[str]) -> str:
    expected = evidence.expected_line(plan, card)
    assert expected
    if start.library_errors:
        return f"a library failed: {start.library_errors[0]}"
    if start.stopped:
        return "a tuned kernel failed to launch"
    if expected in start.enabled and card.blas in start.idle_in_earnest:
        return "the table was loaded, but no product ran on its kernels"
    if expected in start.enabled and start.kernels_fail:
        return "the table was loaded, but the library refused its kernels"
    refusals = [each.reason for each in start.refused if each.blas is card.blas]
    if refusals and expected not in start.enabled:
        return f"the engine refused the table: {refusals[0]}"
    wanted = f"{expected.rows} rows for {card.arch} with {card.blas.label(expected.version)}"
    return f"it was to load {wanted}, but its log says {some_of(said) or 'nothing of a table'}"
