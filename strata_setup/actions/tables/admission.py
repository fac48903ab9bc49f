"""What a file must be to enter the user's library, and the record that it gets there."""

import contextlib
import re
from typing import NamedTuple

from msgspec.structs import replace

from strata_setup.actions.tables.inventory import everything, names_of
from strata_setup.actions.tables.review import build_for, plans_with_card
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog import shapes
from strata_setup.catalog.files import TableFile, from_bytes, load
from strata_setup.catalog.fit import wrong_rows
from strata_setup.catalog.ids import Build, Fit
from strata_setup.catalog.shards import Doubt
from strata_setup.catalog.table import Case, Table, mend, parse_case
from strata_setup.errors import BadInput
from strata_setup.facts.offers import Offer
from strata_setup.findings import Finding, note, warning
from strata_setup.host.paths import HostPath
from strata_setup.options import ARCH
from strata_setup.planner.plan import Plan
from strata_setup.state.kept import Record, kept_tables
from strata_setup.writer.keep import with_kernel_names

FROM_ROCM = "give the ROCm that it was made with: tables add FILE --from-rocm DIR"
CARRIED = note("table-carried", "It is carried: the same kernels under this build's ids, unmeasured here.")


class Admitted(NamedTuple):
    file: TableFile  # as mended
    table: Table
    findings: list[Finding]

    @property
    def offer(self) -> Offer:
        return Offer(self.file, "option", "added")


class Checked(NamedTuple):
    fit: Fit
    build: Build | None = None  # that the ids were held against


def admit(path: HostPath) -> Admitted:
    """Raises `BadInput`. The ids are not looked at."""
    original = load(path)
    if original.data is None:
        raise BadInput(f"cannot read {path}: {original.problem}")
    file = from_bytes(path, mend(original.data))
    if file.newer:
        raise BadInput(f"{path} cannot be read: {file.problem}", "upgrade strata-setup")
    if not file.table:
        raise BadInput(f"the engine would refuse {path}: {file.problem}")
    require_keepable(file, file.table)
    message = "The copy is mended: the engine refuses a BOM, odd line ends, and comments after a row."
    return Admitted(file, file.table, [note("table-mended", message)] if file.data != original.data else [])


def require_keepable(file: TableFile, table: Table) -> None:
    if not table.rows:
        raise BadInput(f"{file.path} has no rows")
    if table.revision != 1:
        raise BadInput(f"{file.path} is a V2 table, which is never picked", "name it in the config yourself")
    if not re.fullmatch(rf"{ARCH}-[\w.+-]{{1,120}}", table.name, re.ASCII):
        raise BadInput(f"the header of {file.path} does not name an architecture and a version")


def check_ids(plan: Plan, file: TableFile, table: Table) -> Checked:
    """Where configs load different builds, a table is a misfit only if it is one for all of them."""
    configs = plans_with_card(plan, table) or [config.plan for config in plan.configs]
    builds = [build_for(config, table) for config in configs]
    checks = [Checked(build.check(file), build) for build in builds if build.library.version == table.version]
    if not checks:
        return Checked(
            Fit("unchecked", f"it is for {table.blas.label(table.version)}, which is not the one installed")
        )
    return min(checks, key=lambda each: ("fit", "unchecked", "misfit").index(each.fit.ids))


def misfit_cause(file: TableFile, fit: Fit, build: Build) -> str:
    """With the first wrong line, where the kernel index is at hand: a report holds only the verdict."""
    assert file.table
    with contextlib.suppress(Doubt):
        for row in wrong_rows(build.index, file.table):
            return f"{fit.detail}; the first is id {row.solution} on line {_line_of(file, row.case)}"
    return fit.detail


def misfit(file: TableFile, fit: Fit, build: Build) -> BadInput:
    fix = FROM_ROCM if build.library.blas is HIPBLASLT else None
    return BadInput(
        f"{file.path} does not fit this build of {build.library}: {misfit_cause(file, fit, build)}", fix
    )


def other_shapes(file: TableFile, table: Table, consequence: str = "") -> list[Finding]:
    if not table.rows or shapes.covered(table):
        return []
    message = f"{file.path} covers none of the shapes that the engine computes: it may be for another model."
    return [warning("table-other-shapes", f"{message} {consequence}".strip())]


def record_for(plan: Plan, offer: Offer, table: Table) -> Record:
    """A table that is kept already keeps its story, and with it its timings and its kernels' names."""
    file = offer.file
    twins = (kept.record for kept in kept_tables(plan.common.state) if kept.file.data == file.data)
    record = next(filter(None, twins), None) or offer.record
    record = record or Record(rows=len(table.rows), sha256=file.sha256, provenance=offer.provenance)
    if offer.provenance == "added" and record.provenance not in ("tuned", "carried"):
        record = replace(record, provenance="added")
    if record.kernels:
        return record
    if names := names_of(everything(plan), table):
        kernels = {str(number): name for number, name in names.kernels.items()}
        record = replace(record, kernels=kernels, words=list(names.words))
    build = check_ids(plan, file, table).build
    return with_kernel_names(record, file, build) if build else record


def _line_of(file: TableFile, case: Case) -> int:
    def case_in(line: bytes) -> Case | None:
        try:
            return parse_case([field.decode("latin-1") for field in line.split()[:5]])
        except ValueError:
            return None

    return [case_in(line) for line in (file.data or b"").split(b"\n")].index(case) + 1
