"""Tables of other builds, with the ids that their kernels have in the installed one."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from strata_setup.catalog import shapes, shipped
from strata_setup.catalog.carry import Names, NotCarried, carry, has_moved, names_in
from strata_setup.catalog.files import from_bytes
from strata_setup.catalog.ids import Build, Fit
from strata_setup.catalog.table import Row, render
from strata_setup.facts.common import CommonFacts
from strata_setup.facts.offers import Offer
from strata_setup.host import chips
from strata_setup.state.kept import RECORD, KeptTable, Record, place_of


class Attempt(NamedTuple):
    source: Offer
    carried: Offer | None = None  # not on disk yet
    why_not: str = ""
    on_request: bool = False  # it can be carried, but only if the user asks


def carry_best(
    common: CommonFacts, build: Build, offers: Iterable[Offer], chosen_id: str | None, in_use: bytes | None
) -> list[Attempt]:
    """Tries the chosen table, the one in use, the user's own, then the nearest version.

    A success is the last attempt."""
    version = int(build.library.version or 0)

    def rank(offer: Offer) -> tuple[bool, bool, bool, bool, int]:
        is_own = offer.is_users_work or offer.provenance in ("config", "option")
        is_second_hand = offer.provenance == "carried" and not is_own
        distance = abs(int(offer.file.table.version) - version) if offer.file.table else 0
        is_this_configs = offer.file.data == in_use and offer.provenance not in ("shipped", "engine")
        return offer.file.id != chosen_id, not is_this_configs, not is_own, is_second_hand, distance

    attempts = []
    for source in sorted(
        (offer for offer in offers if _is_worth_carrying(offer, build, chosen_id)), key=rank
    ):
        assert source.file.table
        if not (names := known_names(source)):
            continue
        try:
            copy = carried(common, build, source, names)
        except NotCarried as cause:
            attempts.append(Attempt(source, why_not=str(cause)))
            continue
        is_other_version = source.file.table.version != build.library.version
        if not (is_other_version and build.arch in chips.DEFAULTS_CATCH_UP):
            return [*attempts, Attempt(source, copy)]
        why = "on this card, some releases' default kernels are as fast as another release's tuned ones"
        attempts.append(Attempt(source, why_not=why, on_request=True))
    return attempts


def carried(common: CommonFacts, build: Build, source: Offer, names: Names) -> Offer:
    """Raises `NotCarried`."""
    table, version = source.file.table, build.library.version
    assert table
    if not version:
        raise NotCarried("it was not found, or its version is unknown")
    if build.obstacle:
        raise NotCarried(build.obstacle)

    def look_up() -> dict[str, Any]:
        try:
            new = carry(table, names, build.index, version)
            kernels, words = names_in(build.index, new)
        except NotCarried as cause:
            return {"why_not": str(cause)}
        named = {str(number): name for number, name in kernels.items()}
        return {"ids": [row.solution for row in new.rows], "kernels": named, "words": list(words)}

    answer = common.host.observe(f"carry {build.key(source.file)}", look_up)
    if "why_not" in answer:
        raise NotCarried(answer["why_not"])
    renumbered = zip(table.rows, answer["ids"], strict=True)
    rows = tuple(Row(row.case, new_id) for row, new_id in renumbered)
    origin = f"{table.name.removesuffix('.txt')} ({source.file.id})"
    comment = f"Carried by strata-setup from {origin}, by kernel name. Not measured on this build."
    file = from_bytes(
        common.state.kept, render(table._replace(version=version, rows=rows, revision=1), comment)
    )
    file = file._replace(path=place_of(common.state, file))
    record = Record(
        rows=len(rows),
        sha256=file.sha256,
        provenance="carried",
        source=origin,
        identity=build.identity,
        own_shapes=source.is_for_another_model,
        kernels=answer["kernels"],
        words=answer["words"],
    )
    return Offer(file, "state", "carried", KeptTable(file, file.path.parent / RECORD, record), is_new=True)


def fit_by_names(build: Build, offer: Offer) -> Fit:
    """For a table that fits, but whose names were read in another build: are its kernels still the same?"""

    def look() -> bool:
        table, names = offer.file.table, known_names(offer)
        try:
            return bool(table and names and has_moved(table, names, build.index))
        except NotCarried:
            return False

    if build.host.observe(f"moved {build.key(offer.file)}", look):
        return Fit("misfit", "its ids name other kernels than in the build that it was made for")
    return Fit("fit")


def known_names(offer: Offer) -> Names | None:
    """The names of a table's kernels in the build that it was made for."""
    if record := offer.record:
        measured = {each.solution: each.kernel for each in record.measurements if each.kernel}
        named = {int(number): name for number, name in record.kernels.items() if number.isdecimal()}
        kernels = {number: name for number, name in (measured | named).items() if number is not None}
        return Names(kernels, record.words) if kernels else None
    listed = shipped.names_file(offer.file.path).peek_json() if offer.origin == "shipped" else {}
    if not listed:
        return None
    return Names({int(number): name for number, name in listed["kernels"].items()}, listed["words"].split())


def _is_worth_carrying(offer: Offer, build: Build, chosen_id: str | None) -> bool:
    table = offer.file.table
    if not table or (table.arch, table.blas) != (build.arch, build.library.blas):
        return False
    is_retired = offer.kept and offer.kept.retired
    suits_the_model = shapes.covered(table) and not offer.is_for_another_model
    return not is_retired and bool(suits_the_model or offer.file.id == chosen_id)
