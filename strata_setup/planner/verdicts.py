"""The verdict on each architecture. It comes from the engine's model, and from nothing else."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from strata_setup.blas import HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog.ids import Fit, Ids
from strata_setup.catalog.table import Row, Shape
from strata_setup.engine.model import Launch, Prediction, predict
from strata_setup.facts.libraries import LibraryOrder
from strata_setup.facts.offers import Offer
from strata_setup.host import chips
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
    is_used: bool  # the config runs the engine on such a card
    starts_today: bool  # the loader finds the engine's libraries
    starts: bool  # and does once the plan is written
    dies: bool  # on a long prompt: rocBLAS, which computes all that no table covers, has no kernels

    @property
    def arch(self) -> str:
        return self.match.arch

    @property
    def active(self) -> bool:
        """Whether the engine, started now, would run this table's kernels."""
        if not (self.state == "matched" and self.today.tuned and self.is_used and self.starts_today):
            return False
        return bool(self.today.file and self.offer and self.today.file.data == self.offer.file.data)

    @property
    def hindrance(self) -> str | None:
        """What keeps even a matched table from running, and no write cures."""
        if not self.starts:
            return "the engine lacks a library, and will not start"
        return None if self.is_used else "the config does not run the engine on this card"

    @property
    def is_untuned(self) -> bool:
        """Whether a write would leave something to be done."""
        return self.state in UNTUNED or not self.starts or self.dies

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

    @property
    def settled_shapes(self) -> set[Shape]:
        """Those with a row, as rocBLAS's `default` rows are logged as none, and those tuned in vain."""
        tried = self.offer or self.match.found_nothing
        in_vain = tried.record.cases("lost", "none") if tried and tried.record else ()
        return {case.shape for case in (*(row.case for row in self.rows), *in_vain)}


def verdict_on(
    situation: Situation, match: Match, delivery: Delivery, after: Launch, order: LibraryOrder
) -> Verdict:
    """`after` and `order` are what the engine has once the delivery is made."""
    facts, shelf, arch = situation.facts, situation.shelf, match.arch
    planned = predict(after, arch)
    offer = _offer(match, delivery)
    if planned.tuned and planned.file and not (offer and offer.file.data == planned.file.data):
        offer = shelf.given.get(planned.file.path, offer)  # something beats what we would write
    return Verdict(
        match=match,
        state=_state(situation, match, planned),
        today=predict(facts.today.shelf.launch, arch),
        planned=planned,
        offer=offer,
        fit=shelf.fit(offer, arch) if offer else Fit("unchecked"),
        other_build=bool(offer and shelf.is_for_another_build(offer, match.library.blas, arch)),
        is_used=not facts.cards.leaves_out(arch),
        starts_today=facts.today.order.is_complete,
        starts=order.is_complete,
        dies=after.kernels[ROCBLAS, arch].surely_lacks,
    )


def _offer(match: Match, delivery: Delivery) -> Offer | None:
    """The table that is sent, else the one that fits, else the user's own that we leave in place."""
    sent = [parcel.offer for parcel in delivery.parcels if parcel.arch == match.arch]
    doubted = [miss.offer for miss in match.misses if miss.objection.cause in ("shapes", "sibling")]
    candidates = [*sent, match.offer, *(doubted if match.hands_off else ())]
    return next(filter(None, candidates), None)


def is_worse(before: Launch, after: Launch, arch: str) -> bool:
    """Whether a card loses its table, its kernels, or the prompt route that suits it."""
    old, new = predict(before, arch), predict(after, arch)

    def had_kernels(blas: Blas) -> bool:
        return bool(before.libraries[blas].path) and not before.kernels[blas, arch].lack

    if had_kernels(ROCBLAS) and after.kernels[ROCBLAS, arch].surely_lacks:
        return True  # rocBLAS computes all that no table covers
    if old.tuned:
        return not new.tuned
    if had_kernels(new.blas) and after.kernels[new.blas, arch].lack:
        return True
    suits_fp16 = arch in chips.ROCBLAS_ONLY
    return old.fp16_route != new.fp16_route and new.fp16_route != suits_fp16


def _state(situation: Situation, match: Match, planned: Prediction) -> State:
    if planned.broken == "no-loader":
        can_be_rebuilt = situation.launch.abilities.built_without_hipblaslt and planned.blas is HIPBLASLT
        return "unserved" if can_be_rebuilt and not match.switched_off else "not-needed"
    if planned.tuned:  # even against the user's wish, where something beats their "off"
        return "matched"
    if match.switched_off:
        return "off"
    if planned.broken == "no-version" or (planned.objection and planned.objection.cause == "newer"):
        return "unknown"
    if match.offer or planned.broken in ("not-built", "no-kernels"):
        return "unserved"
    return "not-needed" if match.found_nothing else "missing"
