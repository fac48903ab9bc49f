"""Tables of other builds, with the ids that their kernels have in the installed one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.carry import NotCarried, carry, has_moved, names_in
from strata_setup.catalog.files import TableFile, TableRecord, from_bytes, known_names
from strata_setup.catalog.ids import Build, Fit
from strata_setup.catalog.index import IndexUnknown
from strata_setup.catalog.names import Names
from strata_setup.catalog.shapes import USUAL_MODEL
from strata_setup.catalog.table import Row, Table, render
from strata_setup.host.paths import digest
from strata_setup.state.folder import RECORD, StateFolder

_MOVED = Fit("misfit", "its ids name other kernels than in the build that it was made for")


def carry_to(build: Build, source: TableFile, names: Names, state: StateFolder) -> TableFile:
    """Return a table's copy for a build, not yet on disk. Raises `NotCarried`."""
    table, version = source.parsed, build.library.version
    if not version:
        raise NotCarried("it was not found, or its version is unknown")
    if build.obstacle:
        raise NotCarried(build.obstacle)

    def look_up() -> dict[str, Any]:
        try:
            new = carry(table, names, build.index, version)
            kernels, words, _ = names_in(build.index, new)
        except NotCarried as cause:
            return {"why_not": str(cause)}
        named = {str(number): name for number, name in kernels.items()}
        ids = {row.case: row.solution for row in new.rows}
        return {"ids": [ids.get(row.case) for row in table.rows], "kernels": named, "words": list(words)}

    answer = build.host.observe("carry", *build.subjects(table), look=look_up)
    if "why_not" in answer:
        raise NotCarried(answer["why_not"])
    pairs = zip(table.rows, answer["ids"], strict=True)
    rows = tuple(Row(row.case, new_id) for row, new_id in pairs if new_id is not None)
    carried = Table(table.blas, build.arch, version, rows)
    origin = f"{table.name.removesuffix('.txt')} ({source.id})"
    comment = f"Carried by strata-setup from {origin}, by kernel name. Not measured on this build."
    file = from_bytes(state.library, render(carried, comment))
    earlier = source.record if source.provenance == "carried" else None
    path = state.place_of(file)
    record = TableRecord(
        rows=len(rows),
        sha256=file.sha256,
        provenance="carried",
        source=origin,
        source_id=source.id,
        identity=build.library.identity,
        own_shapes=source.is_for_another_model,
        model=source.record.model if source.record else USUAL_MODEL.arch,
        kernels=answer["kernels"],
        words=answer["words"],
        borrowed=earlier.borrowed if earlier else source.provenance,
        by_inference=names.inferred or bool(earlier and earlier.by_inference),
        lost=sorted({*(earlier.lost if earlier else ()), *(table.shapes - carried.shapes)}),
    )
    file = replace(file, path=path, name=path.name, origin="state", provenance="carried", is_new=True)
    return replace(file, is_in_state=True, when=0, record=record, record_file=path.parent / RECORD)


def check_table(build: Build, file: TableFile, others: Sequence[TableFile]) -> Fit:
    """Check a table's ids: by kind, and by name, as a rebuild can shift them onto others of that kind."""
    fit = build.check(file.parsed)
    if fit.ids != "fit":
        return fit
    names = known_names(file, others)
    if names and not names.inferred:
        return _MOVED if names_other_kernels(build, file.parsed, names) else fit
    if any(_shows_a_move(build, file, other) for other in others):  # its names cannot be read just now
        return _MOVED
    return Fit("unchecked", "its names file cannot be used", is_unread=True) if file.bad_names else fit


def names_other_kernels(build: Build, table: Table, names: Names) -> bool:
    """Tell whether a table's ids, which are all of the right kind, name other kernels than `names` say."""

    def look() -> bool:
        try:
            return has_moved(table, names, build.index)
        except IndexUnknown:  # a report of an earlier release has the first answer, and no index
            return False

    which = digest(repr(sorted(names.kernels.items())).encode())[:16]  # two builds can spell the same rows
    return build.host.observe("moved", *build.subjects(table), which, look=look)


def _shows_a_move(build: Build, file: TableFile, other: TableFile) -> bool:
    """Tell whether `other` is a table's copy for this very build, to which carrying gave other ids."""
    record, identity = other.record, build.library.identity
    is_its_copy = record and record.source_id == file.id and identity and record.identity == identity
    is_alike = other.table and other.table.name == file.parsed.name
    return bool(is_its_copy and is_alike and set(other.rows) - set(file.rows))


def read_names(build: Build, file: TableFile) -> Names | None:
    """Read the names of a table's kernels, which can be done only while it fits the installed build."""
    table = file.parsed
    is_for_build = table.rows and table.blas is HIPBLASLT and table.version == build.library.version
    if not is_for_build or file.bad_names or build.host.captured or build.check(table).ids != "fit":
        return None
    try:
        return names_in(build.index, table)
    except NotCarried:
        return None
