"""Whether the next write will use a table that has just been added or chosen. Only a new plan can tell."""

from collections.abc import Iterator, Sequence

from strata_setup.actions.listener import Listener
from strata_setup.actions.planning import planned_again
from strata_setup.actions.tables.admission import FROM_ROCM
from strata_setup.actions.tables.inventory import each_once, everything, with_id
from strata_setup.actions.tables.review import (
    Review,
    Reviewed,
    plans_with_card,
    review_for,
    review_for_host,
    reviewed,
    verdict_for,
)
from strata_setup.blas import HIPBLASLT
from strata_setup.facts.carrying import known_names
from strata_setup.facts.offers import Offer
from strata_setup.findings import Finding, note
from strata_setup.fixes import USE, WRITE, Fix
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.plan import Plan, about


def outlook(
    before: Plan, table_ids: Sequence[str], findings: Sequence[Finding], listener: Listener
) -> Reviewed:
    """There are several tables where one was carried to several builds."""
    plan = planned_again(before)
    known = everything(plan)
    offers = each_once([offer for table_id in table_ids for offer in with_id(known, table_id)])
    reviews = [review_for_host(plan, offer) for offer in offers]
    return reviewed(plan, reviews, [*findings, *_unused(plan, offers)], listener.written)


def _unused(plan: Plan, offers: Sequence[Offer]) -> Iterator[Finding]:
    for config in plans_with_card(plan, offers[0].file.table):
        reviews = [review_for(config, offer) for offer in offers]
        if any(review.passes for review in reviews):
            continue
        review = min(reviews, key=lambda review: review.ids != "fit")
        message = f"The next write to {config.facts.file} will not use {review.offer.file.id}"
        finding = note("table-not-chosen", f"{message}: {review.reason}.", _cure(config, review))
        yield from about(config, [finding])


def _cure(plan: ConfigPlan, review: Review) -> Fix | None:
    offer, table = review.offer, review.offer.file.table
    assert table
    verdict, use = verdict_for(plan, table.arch), USE.plus(offer.file.id)
    assert verdict
    if verdict.state == "off":
        return WRITE.plus("--on")
    if review.cause == "version" and table.blas is HIPBLASLT:
        return use._replace(remark="to carry it") if known_names(offer) else FROM_ROCM
    if review.cause != "outranked":
        return None
    if verdict.offer and verdict.offer.origin == "option":
        return "leave out --tables, which comes first"
    return None if offer.file.id in plan.wishes.choices.tables.values() else use
