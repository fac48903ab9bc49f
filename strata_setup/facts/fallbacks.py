"""What else there is for a card that no table fits. It costs more to find out, so nobody else pays for it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from strata_setup.blas import HIPBLASLT
from strata_setup.engine import model
from strata_setup.engine.discovery import Launcher
from strata_setup.facts.common import CommonFacts
from strata_setup.facts.offers import Offer, find_offers
from strata_setup.facts.shelf import Shelf

if TYPE_CHECKING:
    from strata_setup.facts.carrying import Attempt


class Fallbacks(NamedTuple):
    others: Sequence[Offer] = ()  # every table that can be found
    attempts: "Sequence[Attempt]" = ()  # to carry one


def gather_fallbacks(
    common: CommonFacts, launcher: Launcher, shelf: Shelf, archs: Sequence[str], chosen_ids: Mapping[str, str]
) -> dict[str, Fallbacks]:
    wanting = [arch for arch in dict.fromkeys(archs) if _lacks_table(shelf, arch)]
    others = list(find_offers(common, launcher.engine)) if wanting else []
    found = {}
    for arch in wanting:
        build = shelf.builds[HIPBLASLT, arch]
        found[arch] = Fallbacks(others)
        if not build.obstacle and model.blas_for(shelf.launch, arch) is HIPBLASLT:
            from strata_setup.facts.carrying import carry_best

            given = model.predict(shelf.launch, arch).file
            attempts = carry_best(common, build, others, chosen_ids.get(arch), given.data if given else None)
            found[arch] = Fallbacks(others, attempts)
    return found


def _lacks_table(shelf: Shelf, arch: str) -> bool:
    now = model.predict(shelf.launch, arch)
    if now.broken not in ("not-given", "objection"):
        return False
    usable = [offer for offer in shelf.offers[now.blas, arch] if offer.may_be_picked]
    if any(offer.found_nothing and not shelf.is_for_another_build(offer, now.blas, arch) for offer in usable):
        return False  # tuning has shown that this build needs none
    return all(model.judge(shelf.launch, offer.file, now.blas, arch) for offer in usable)
