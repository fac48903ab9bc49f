"""Why a table does nothing for a card: the engine refuses it, or loads it and gains nothing."""

from typing import Literal, NamedTuple

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.files import TableFile
from strata_setup.catalog.ids import Fit
from strata_setup.catalog.table import Shape, Table
from strata_setup.engine.abilities import Abilities
from strata_setup.host import hardware
from strata_setup.host.versions import Library

Cause = Literal[
    "unreadable", "newer", "grammar", "library", "arch", "version", "v2",  # the engine refuses these
    "sibling", "empty", "misfit", "shapes",  # and loads these
]  # fmt: skip
_FIRST_V2_VERSION = 100500  # from here on, a V2 table's kernel names carry it across versions


class Objection(NamedTuple):
    cause: Cause
    reason: str

    @property
    def refused(self) -> bool:
        return self.cause not in ("sibling", "empty", "misfit", "shapes")


def objection_to(
    file: TableFile,
    arch: str,
    library: Library,
    abilities: Abilities,
    fit: Fit,
    shapes: frozenset[Shape] | None,
) -> Objection | None:
    table = file.table
    if file.data is None:
        return Objection("unreadable", f"it cannot be read ({file.problem})")
    if file.newer:
        return Objection("newer", "its format is newer than this strata-setup")
    if not table:
        return Objection("grammar", f"the engine would refuse it ({file.problem})")
    if mismatch := header_objection(table, arch, library):
        return mismatch
    if table.revision == 2 and abilities.recognised and not abilities.v2:
        return Objection("v2", "it is a V2 table, which this engine does not read")
    if table.arch != arch and fit.ids != "fit":
        return Objection("sibling", f"it is for {table.arch}, which shares no solution ids with {arch}")
    if not table.rows:
        return Objection("empty", "it has no rows")
    tuned_shapes = {row.case.shape for row in table.rows if row.solution is not None}
    if not tuned_shapes:
        return Objection("empty", "all of its rows keep the default kernel")
    if fit.ids == "misfit":
        reason = f"it was made for another build of {library}, so the engine loads it and gains nothing"
        return Objection("misfit", reason)
    if shapes is not None and not shapes & tuned_shapes:
        return Objection("shapes", "it covers none of the shapes that the engine computes")
    return None


def header_objection(table: Table, arch: str, library: Library) -> Objection | None:
    if table.blas is not library.blas:
        return Objection("library", f"it is for {table.blas.title}, and {arch} uses {library}")
    if table.arch != arch and not (table.blas is HIPBLASLT and hardware.are_family(table.arch, arch)):
        return Objection("arch", f"it is for {table.arch}, not {arch}")
    if table.version != library.version and not _spans_versions(table, library):
        made_for = table.blas.label(table.version)
        return Objection("version", f"it is for {made_for}, and the engine loads {library}")
    return None


def _spans_versions(table: Table, library: Library) -> bool:
    return table.revision == 2 and min(int(table.version), int(library.version or 0)) >= _FIRST_V2_VERSION
