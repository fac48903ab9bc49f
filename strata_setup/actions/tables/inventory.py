"""Every table that a plan can reach, and finding one by its id."""

from collections.abc import Sequence

from strata_setup.catalog.carry import Names
from strata_setup.catalog.table import Table
from strata_setup.errors import BadInput
from strata_setup.facts.carrying import known_names
from strata_setup.facts.offers import Offer, find_offers
from strata_setup.fixes import LIST
from strata_setup.planner.plan import Plan


def everything(plan: Plan) -> list[Offer]:
    """The planned tables first. One content may come several times, from several places."""
    configs = [config.plan for config in plan.configs]
    offers = [verdict.offer for verdict in plan.verdicts if verdict.offer]
    for engine in dict.fromkeys(config.facts.engine for config in configs):
        offers += find_offers(plan.common, engine)
    for config in configs:
        offers += [offer for offer in config.facts.today.shelf.given.values() if offer.file.path.is_file()]
    return offers


def each_once(offers: Sequence[Offer]) -> list[Offer]:
    first: dict[object, Offer] = {}
    for offer in offers:
        first.setdefault(offer.file.path if offer.file.data is None else offer.file.data, offer)
    return list(first.values())


def with_id(offers: Sequence[Offer], table_id: str) -> list[Offer]:
    """One content, in each place where it lies."""
    return [offer for offer in offers if offer.file.data is not None and offer.file.id == table_id.lower()]


def unknown_id(table_id: str) -> BadInput:
    return BadInput(f"no table has the id {table_id}", LIST)


def names_of(offers: Sequence[Offer], table: Table) -> Names | None:
    """Known from any table with the same header and rows, as when the user has downloaded a shipped one."""
    for offer in offers:
        other = offer.file.table
        is_same = other and other.name == table.name and set(other.rows) == set(table.rows)
        if is_same and (names := known_names(offer)):
            return names
    return None
