"""What a file must be to serve, and to enter the user's library: `tables check`."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from strata_setup.actions.result import Result, for_user
from strata_setup.actions.tables.review import Review, all_tables, is_well_named, result_of, targets_for
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog import shapes
from strata_setup.catalog.files import TableFile, from_bytes, load, names_file, with_names_file
from strata_setup.catalog.ids import Build, Fit, wrong_rows
from strata_setup.catalog.index import IndexUnknown
from strata_setup.catalog.table import HEADER_WORD, Case, mend, parse_case
from strata_setup.errors import ADD, BadInput, Exit
from strata_setup.facts.carrying import check_table
from strata_setup.findings import Finding, error, note, of_failure, warning
from strata_setup.host.paths import HostPath
from strata_setup.options import ARCH, Options, StrPath
from strata_setup.planning import HostPlan, plan_for


def check_tables(options: Options, files: Sequence[StrPath]) -> Result[Review]:
    """Check each table's grammar, its name against its header, its ids, and its gaps."""
    plan = plan_for(options)
    reviews = [_review(plan, load(plan.host.locate(name))) for name in files]
    result = result_of(
        plan, reviews, [finding for review in reviews for finding in review.findings], is_check=True
    )
    return replace(result, exit_code=Exit.OK if all(review.passes for review in reviews) else Exit.BAD_INPUT)


def admit(path: HostPath) -> tuple[TableFile, list[Finding]]:
    """Read a table for the library, mended if need be. Raises `BadInput`. The ids are not looked at."""
    original = load(path)
    if original.data is None:
        raise BadInput(f"cannot read {path}: {original.problem}")
    file = replace(from_bytes(path, mend(original.data)), provenance="added")
    file = with_names_file(file, names_file(path))
    if file.newer:
        raise BadInput(f"{path} cannot be read: {file.problem}", "upgrade strata-setup")
    require_keepable(file)
    message = "The copy is mended: the engine refuses a BOM, odd line ends, and comments after a row."
    return file, [note("table-mended", message)] if file.data != original.data else []


def require_keepable(file: TableFile) -> None:
    if not file.table:
        raise BadInput(f"the engine would refuse {file.path}: {file.problem}")
    if file.is_damaged:
        raise BadInput(
            f"{file.path} is damaged", ADD.plus(file.path.argument)._replace(remark="if you edited it")
        )
    if not file.rows:
        raise BadInput(f"{file.path} has no rows")
    if file.bad_names:
        raise file.bad_names
    if file.table.revision != 1:
        raise BadInput(f"{file.path} is a V2 table, which is never picked", "name it in the config yourself")
    if not re.fullmatch(rf"{ARCH}-[\w.+-]{{1,120}}", file.table.name, re.ASCII):
        raise BadInput(f"the header of {file.path} does not name an architecture and a version")


def check_ids(plan: HostPlan, file: TableFile) -> tuple[Fit, Build | None]:
    """Check a table's ids, and name the build. Where configs load several, the best answer counts."""
    table = file.parsed
    builds = [plan.build(target, table.blas, table.arch) for target in targets_for(plan, file)]
    of_its_version = [build for build in builds if build.library.version == table.version]
    checks = [(check_table(build, file, all_tables(plan)), build) for build in of_its_version]
    if not checks:
        return Fit(
            "unchecked", f"it is for {table.blas.label(table.version)}, which is not the one installed"
        ), None
    return min(checks, key=lambda check: ("fit", "unchecked", "misfit").index(check[0].ids))


def misfit_cause(file: TableFile, fit: Fit, build: Build) -> str:
    """Say what is wrong with a misfit, and on which line, where the kernel index is at hand."""
    with contextlib.suppress(IndexUnknown):
        for row in wrong_rows(build.index, file.parsed):
            return f"{fit.detail}; the first is id {row.solution} on line {_line_of(file, row.case)}"
    return fit.detail


def on_other_shapes(file: TableFile, consequence: str = "") -> list[Finding]:
    if not file.rows or shapes.model_of(file.parsed).covered_by(file.parsed):
        return []
    message = f"{file.path} covers none of the shapes that the engine computes: it may be for another model."
    return [warning("table-other-shapes", f"{message} {consequence}".strip())]


def _review(plan: HostPlan, file: TableFile) -> Review:
    if not file.table:
        return Review(file, False, file.problem or "", findings=for_user(plan, [_refused(plan, file)]))
    fit, build = check_ids(plan, file)
    errors = [] if file.rows else [error("table-empty", f"{file.path} has no rows.")]
    if build and fit.ids == "misfit":
        message = f"{file.path} does not fit the installed build: {misfit_cause(file, fit, build)}."
        errors.append(error("table-misfit", message))
    if file.bad_names:
        errors.append(of_failure(file.bad_names))
    findings = for_user(plan, [*errors, *_remarks(file, fit)])
    return Review(file, not errors, errors[0].message if errors else "valid", fit.ids, findings)


def _refused(plan: HostPlan, file: TableFile) -> Finding:
    message = f"{file.path}: {file.problem}."
    with contextlib.suppress(BadInput):
        if check_ids(plan, admit(file.path)[0])[0].ids != "misfit":
            return error(
                "table-refused", f"{message} `tables add` would mend it.", ADD.plus(file.path.argument)
            )
    return error("table-refused", message, "upgrade strata-setup" if file.newer else None)


def _remarks(file: TableFile, fit: Fit) -> Iterator[Finding]:
    table = file.parsed
    # Under the general name, another model's table would stand in the way of the right one.
    if foreign := on_other_shapes(file):
        yield from foreign
    elif not is_well_named(file):
        message = f"{file.path} is never picked by that name: its header makes it {table.name}."
        yield warning("table-misnamed", message, f"rename it to {table.name}")
    top = (file.data or b"").decode("latin-1").split("\n", 2)[:2]
    if table.blas is HIPBLASLT and not any(map(HEADER_WORD.match, top)):
        message = f"{file.path} has its header below line 2, where Strata's own setup stops looking."
        yield note("table-header-late", message)
    if uncovered := sorted(shapes.model_of(table).shapes(table.blas) - table.shapes):
        yield note(
            "table-gaps", f"{file.path} has no row for (type N K ldy): {', '.join(map(str, uncovered))}."
        )
    if fit.ids == "unchecked":
        yield note("ids-unchecked", f"The ids of {file.path} were not checked: {fit.detail}.")


def _line_of(file: TableFile, case: Case) -> int:
    def case_in(line: bytes) -> Case | None:
        try:
            return parse_case([field.decode("latin-1") for field in line.split()[:5]])
        except ValueError:
            return None

    return [case_in(line) for line in (file.data or b"").split(b"\n")].index(case) + 1
