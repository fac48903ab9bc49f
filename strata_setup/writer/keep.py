"""Putting a table into the user's library."""

from collections.abc import Iterator
from datetime import datetime, timezone

from msgspec.structs import replace

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.files import TableFile
from strata_setup.catalog.ids import Build
from strata_setup.errors import SetupError
from strata_setup.state.folder import StateFolder
from strata_setup.state.kept import RECORD, Record, place_of
from strata_setup.state.stored import read_stored
from strata_setup.writer.files import OTHER_STATE_DIR, Replacement, replacement, stored


def keeping(state: StateFolder, file: TableFile, record: Record) -> Iterator[Replacement]:
    """Its record, then the table. One that is kept already only learns its kernels' names or a new date."""
    table = replacement(place_of(state, file), file.data)._replace(fix=OTHER_STATE_DIR)
    if table.old not in (None, table.new):
        raise SetupError(
            f"{table.path} has been edited, and we never write over a kept table", "move it away"
        )
    record_file = table.path.parent / RECORD
    earlier = read_stored(record_file, Record, "its table then counts as an added one")
    if earlier and not record.measurements:
        names = ("chosen", "kernels", "words")
        news = {name: getattr(record, name) or getattr(earlier, name) for name in names}
        news["identity"] = earlier.identity or record.identity
        is_adopted = record.provenance == "added" and earlier.provenance not in ("tuned", "carried")
        record = replace(earlier, **news, provenance="added" if is_adopted else earlier.provenance)
    assert file.table
    header = {"arch": file.table.arch, "library": file.table.blas.name, "library_version": file.table.version}
    yield stored(record_file, replace(record, **header))
    yield table


def with_kernel_names(record: Record, file: TableFile, build: Build) -> Record:
    """They can be read only while the table fits the installed build, and let it be carried to the next."""
    from strata_setup.catalog.carry import NotCarried, names_in

    table = file.table
    is_for_build = table and table.blas is HIPBLASLT and table.version == build.library.version
    if not (table and table.rows and is_for_build) or build.host.captured or build.check(file).ids != "fit":
        return record
    try:
        kernels, words = names_in(build.index, table)
    except NotCarried:
        return record
    named = {str(number): name for number, name in kernels.items()}
    return replace(record, kernels=named, words=list(words), identity=record.identity or build.identity)


def now() -> str:
    """As records spell a time. Two tables may be added within one second, and the later one counts."""
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")
