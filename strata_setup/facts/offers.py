"""The tables on offer, and where each came from."""

from collections.abc import Iterator
from typing import NamedTuple

from strata_setup.catalog import shapes
from strata_setup.catalog.files import Origin, TableFile, tables_in
from strata_setup.catalog.shipped import shipped_tables
from strata_setup.engine.installs import Engine
from strata_setup.facts.common import CommonFacts
from strata_setup.state.kept import KeptTable, Provenance, Record, kept_tables


class Offer(NamedTuple):
    file: TableFile
    origin: Origin  # where it was found
    provenance: Provenance  # where it came from
    kept: KeptTable | None = None  # its place in the user's library
    is_new: bool = False  # it has just been carried, and is not on disk yet

    @property
    def record(self) -> Record | None:
        return self.kept.record if self.kept else None

    @property
    def is_users_work(self) -> bool:
        """Whether the user tuned it or added it. Other kept tables are there to be carried later."""
        if not self.kept or self.kept.retired:
            return False
        return self.provenance in ("tuned", "added") or bool(self.record and self.record.chosen)

    @property
    def may_be_picked(self) -> bool:
        """Unasked, we give the engine only what every engine reads, and the usual model needs."""
        is_retired = self.kept and self.kept.retired
        is_v2 = self.file.table and self.file.table.revision != 1
        return not (is_retired or is_v2 or self.is_for_another_model)

    @property
    def is_for_another_model(self) -> bool:
        return bool(self.record and self.record.own_shapes)

    @property
    def is_unmeasured(self) -> bool:
        """Whether it was carried, or has rows for the engine's shapes that were, and were not tuned since."""
        if not (self.record and self.file.table and self.record.borrowed == "carried"):
            return self.provenance == "carried"
        return not shapes.covered(self.file.table) <= {each.case.shape for each in self.record.measurements}

    @property
    def found_nothing(self) -> bool:
        """Whether it stands for a tuning run in which nothing beat the default."""
        return bool(self.record and not self.record.rows)


def find_offers(common: CommonFacts, engine: Engine | None, stem: str = "*") -> Iterator[Offer]:
    """The tables whose names match, in the order of search."""
    pattern = f"{stem}.txt"
    for folder in common.table_folders:
        yield from (Offer(file, "option", "option") for file in tables_in(folder, pattern))
    for kept in kept_tables(common.state, stem):
        yield Offer(kept.file, "state", kept.provenance, kept)
    for folder in engine.table_folders if engine else ():
        files = tables_in(folder, pattern)
        yield from (
            Offer(file, "engine", "engine") for file in files if not common.is_as_we_left_it(file.path)
        )
    yield from (Offer(file, "shipped", "shipped") for file in shipped_tables(common.host, pattern))


def identified(common: CommonFacts, engine: Engine | None, file: TableFile, offers: list[Offer]) -> Offer:
    """A file that the engine is given. It may be a copy, and then has the story of its original."""
    twins = [offer for offer in offers if offer.file.data == file.data and file.table]
    if twins:
        return min(twins, key=lambda offer: not offer.record)._replace(file=file, origin="config")
    if common.is_as_we_left_it(file.path) or common.state.holds(file.path):
        line = common.ledger.line(file.path)
        # Tables from anywhere are gathered in the rocBLAS folder, and this one is none that we know.
        is_gathered = common.state.rocblas_copies in (file.path.parent, file.path.parent.parent)
        unrecorded: Provenance = "config" if is_gathered else "shipped"
        return Offer(file, "config", (line and line.provenance) or unrecorded)
    is_engines = engine and file.path.parent.same(engine.tuning)
    return Offer(file, "config", "engine" if is_engines else "config")
