"""The verdict on each architecture. It comes from the engine's model, and from nothing else."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from strata_setup.catalog.ids import Fit, Ids
from strata_setup.catalog.table import Row
from strata_setup.engine.model import Prediction
from strata_setup.facts.offers import Offer
from strata_setup.host import hardware
from strata_setup.planner.delivery import Delivery, Situation
from strata_setup.planner.matching import Match

State = Literal["matched", "missing", "off", "unserved", "unknown", "not-needed"]
UNTUNED: tuple[State, ...] = ("missing", "unknown", "unserved")


class Verdict(NamedTuple):
    match: Match
    state: State
    today: Prediction
    planned: Prediction
    offer: Offer | None  # the table that the card gets, or would get
    fit: Fit
    other_build: bool  # that table was tuned on another build of the library

    @property
    def arch(self) -> str:
        return self.match.arch

    @property
    def active(self) -> bool:
        """Whether the engine, started now, would run this table's kernels."""
        running = self.today.file if self.today.tuned and self.state == "matched" else None
        return bool(running and self.offer and running.data == self.offer.file.data)

    @property
    def ids(self) -> Ids:
        """With no table, `misfit` says that one was refused for its ids."""
        refused = not self.offer and any(miss.objection.cause == "misfit" for miss in self.match.misses)
        return "misfit" if refused else self.fit.ids

    @property
    def rows(self) -> Sequence[Row]:
        """Those that a new table can build on: not a sibling's, V2's or another build's."""
        table = self.offer.file.table if self.offer and not self.other_build else None
        return table.rows if table and table.name == self.match.name and table.revision == 1 else ()


def verdict_on(
    situation: Situation, match: Match, delivery: Delivery, today: Prediction, planned: Prediction
) -> Verdict:
    sent = (parcel.offer for parcel in delivery.parcels if parcel.arch == match.arch)
    foreign = (
        miss.offer
        for miss in match.misses
        if miss.objection.cause in ("shapes", "sibling") and match.hands_off
    )
    offer = next(sent, None) or match.offer or next(foreign, None)
    if planned.tuned and planned.file and not (offer and offer.file.data == planned.file.data):
        offer = situation.shelf.given.get(planned.file.path, offer)  # something beats what we would write
    fit = situation.shelf.fit(offer, match.arch) if offer else Fit("unchecked")
    other_build = bool(offer and situation.shelf.is_for_another_build(offer, match.library.blas, match.arch))
    return Verdict(match, _state(situation, match, planned), today, planned, offer, fit, other_build)


def is_worse(before: Prediction, after: Prediction) -> bool:
    """Whether a card loses its table, its kernels, or the prompt route that suits it."""
    if before.tuned:
        return not after.tuned
    had_kernels = before.broken in ("not-given", "objection", "route")
    wants_fp16 = hardware.is_listed(before.arch, "rocblas_only")
    loses_route = before.fp16_route != after.fp16_route and after.fp16_route != wants_fp16
    return loses_route or (had_kernels and after.broken == "no-kernels")


def _state(situation: Situation, match: Match, planned: Prediction) -> State:
    if planned.broken == "no-loader":
        can_be_rebuilt = situation.launch.abilities.built_without_hipblaslt and not planned.blas.default_rows
        return "unserved" if can_be_rebuilt and not match.switched_off else "not-needed"
    if match.switched_off:
        return "off"
    if planned.tuned:
        return "matched"
    if planned.broken == "no-version" or (planned.objection and planned.objection.cause == "newer"):
        return "unknown"
    if match.offer or planned.broken in ("not-built", "no-kernels"):
        return "unserved"
    return "not-needed" if match.found_nothing else "missing"
