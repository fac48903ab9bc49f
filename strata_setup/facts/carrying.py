"""Tables of other builds, with the ids that their kernels have in the installed one."""

from dataclasses import replace
from typing import Any

from strata_setup.catalog.carry import Names, NotCarried, carry, has_moved, names_in
from strata_setup.catalog.files import TableFile, TableRecord, from_bytes, names_file
from strata_setup.catalog.ids import Build, Fit
from strata_setup.catalog.table import Row, render
from strata_setup.state.folder import RECORD, StateFolder


def known_names(file: TableFile) -> Names | None:
    """Return the names of a table's kernels in the build that it was made for."""
    if record := file.record:
        measured = {case.solution: case.kernel for case in record.measurements if case.kernel}
        named = {int(number): name for number, name in record.kernels.items() if number.isdecimal()}
        kernels = {number: name for number, name in (measured | named).items() if number is not None}
        return Names(kernels, record.words) if kernels else None
    listed = names_file(file.path).peek_json() if file.origin == "shipped" else {}
    if not listed:
        return None
    return Names({int(number): name for number, name in listed["kernels"].items()}, listed["words"].split())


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
            kernels, words = names_in(build.index, new)
        except NotCarried as cause:
            return {"why_not": str(cause)}
        named = {str(number): name for number, name in kernels.items()}
        return {"ids": [row.solution for row in new.rows], "kernels": named, "words": list(words)}

    answer = build.host.observe("carry", *build.subjects(table), look=look_up)
    if "why_not" in answer:
        raise NotCarried(answer["why_not"])
    rows = tuple(Row(row.case, new_id) for row, new_id in zip(table.rows, answer["ids"], strict=True))
    origin = f"{table.name.removesuffix('.txt')} ({source.id})"
    comment = f"Carried by strata-setup from {origin}, by kernel name. Not measured on this build."
    file = from_bytes(state.library, render(table._replace(version=version, rows=rows, revision=1), comment))
    path = state.place_of(file)
    record = TableRecord(
        rows=len(rows),
        sha256=file.sha256,
        provenance="carried",
        source=origin,
        source_id=source.id,
        identity=build.library.identity,
        own_shapes=source.is_for_another_model,
        kernels=answer["kernels"],
        words=answer["words"],
    )
    file = replace(file, path=path, name=path.name, origin="state", provenance="carried", is_new=True)
    return replace(file, is_in_state=True, when=0, record=record, record_file=path.parent / RECORD)


def check_names(build: Build, file: TableFile) -> Fit:
    """Check a table whose ids are of the right kind: a rebuild can shift them onto other such kernels."""

    def look() -> bool:
        names = known_names(file)
        try:
            return bool(names and has_moved(file.parsed, names, build.index))
        except NotCarried:
            return False

    if _was_named_elsewhere(file, build) and build.host.observe(
        "moved", *build.subjects(file.parsed), look=look
    ):
        return Fit("misfit", "its ids name other kernels than in the build that it was made for")
    return Fit("fit")


def _was_named_elsewhere(file: TableFile, build: Build) -> bool:
    """Tell whether its names were read in another build. A published table may be for any build."""
    is_published = file.provenance in ("shipped", "engine")
    identity = file.record.identity if file.record and not is_published else None
    if identity and build.library.path:
        return identity != build.library.identity
    return file.is_for_another_build(build.library)
