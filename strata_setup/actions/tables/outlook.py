"""Whether the next write will use a table that has just been added or chosen. Only a new plan can tell."""

from collections.abc import Iterator, Sequence

from strata_setup.actions.listener import Listener
from strata_setup.actions.planning import planned_again
from strata_setup.actions.tables.inventory import each_once, everything, with_id
from strata_setup.actions.tables.review import (
    OUTRANKED,
    Reviewed,
    plans_with_card,
    review_for,
    review_for_host,
    reviewed,
    verdict_for,
)
from strata_setup.facts.offers import Offer
from strata_setup.findings import Finding, note
from strata_setup.fixes import USE, WRITE, Fix
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.plan import Plan, about


def outlook(
    before: Plan, table_ids: Sequence[str], findings: Sequence[Finding], listener: Listener
) -> Reviewed:
    plan = planned_again(before)
    known = everything(plan)
    offers = each_once([offer for table_id in table_ids for offer in with_id(known, table_id)])
    reviews = [review_for_host(plan, offer) for offer in offers]
    return reviewed(plan, reviews, [*findings, *_unused(plan, offers)], listener.written)


def _unused(plan: Plan, offers: Sequence[Offer]) -> Iterator[Finding]:
    """There are several tables where it was carried to several builds."""
    for config in plans_with_card(plan, offers[0].file.table):
        reviews = [review_for(config, offer) for offer in offers]
        if not any(review.passes for review in reviews):
            review = min(reviews, key=lambda review: review.ids != "fit")
            message = (
                f"The next write to {config.facts.file} will not use {review.offer.file.id}: {review.reason}."
            )
            yield from about(
                config, [note("table-not-chosen", message, _cure(config, review.offer, review.reason))]
            )


def _cure(plan: ConfigPlan, offer: Offer, reason: str) -> Fix | None:
    verdict = verdict_for(plan, offer.file.table.arch) if offer.file.table else None
    if verdict and verdict.state == "off":
        return WRITE.plus("--on")
    if reason != OUTRANKED:
        return None
    if verdict and verdict.offer and verdict.offer.origin == "option":
        return "leave out --tables, which comes first"
    is_chosen = offer.file.id in plan.wishes.choices.tables.values()
    return None if is_chosen else USE.plus(offer.file.id)
