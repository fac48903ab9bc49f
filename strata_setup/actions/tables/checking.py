"""`tables check`: a table's grammar, its name against its header, its ids, and its gaps."""

from collections.abc import Iterator, Sequence

from strata_setup.actions.outcome import for_user
from strata_setup.actions.planning import plan_for
from strata_setup.actions.tables.admission import Checked, admit, check_ids, misfit_cause, other_shapes
from strata_setup.actions.tables.review import Review, Reviewed, is_well_named, reviewed
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog import shapes
from strata_setup.catalog.files import TableFile, load
from strata_setup.catalog.table import HEADER_WORD, Table
from strata_setup.errors import BadInput, Exit
from strata_setup.facts.offers import Offer
from strata_setup.findings import Finding, error, note, warning
from strata_setup.fixes import ADD
from strata_setup.options import Options, StrPath
from strata_setup.planner.plan import Plan


def check_tables(options: Options, files: Sequence[StrPath]) -> Reviewed:
    plan = plan_for(options)
    reviews = [
        _review(plan, Offer(load(plan.common.host.locate(name)), "option", "option")) for name in files
    ]
    result = reviewed(
        plan, reviews, [each for review in reviews for each in review.findings], verdict_key="valid"
    )
    exit_code = Exit.OK if all(review.passes for review in reviews) else Exit.BAD_INPUT
    return result._replace(outcome=result.outcome._replace(exit_code=exit_code))


def _review(plan: Plan, offer: Offer) -> Review:
    file, table = offer.file, offer.file.table
    if not table:
        return Review(
            offer, False, file.problem or "", findings=for_user(plan.common, [_refused(plan, file)])
        )
    checked = check_ids(plan, file, table)
    findings = list(_lint(offer, table, checked))
    errors = [each.message for each in findings if each.level == "error"]
    reason = errors[0] if errors else "valid"
    return Review(offer, not errors, reason, checked.fit.ids, for_user(plan.common, findings))


def _refused(plan: Plan, file: TableFile) -> Finding:
    message = f"{file.path}: {file.problem}."
    if _would_be_added(plan, file):
        return error("table-refused", f"{message} `tables add` would mend it.", ADD.plus(file.path.local))
    return error("table-refused", message, "upgrade strata-setup" if file.newer else None)


def _would_be_added(plan: Plan, file: TableFile) -> bool:
    try:
        mended = admit(file.path)
    except BadInput:
        return False
    return check_ids(plan, mended.file, mended.table).fit.ids != "misfit"


def _lint(offer: Offer, table: Table, checked: Checked) -> Iterator[Finding]:
    file, (fit, build) = offer.file, checked
    if not table.rows:
        yield error("table-empty", f"{file.path} has no rows.")
    if build and fit.ids == "misfit":
        yield error(
            "table-misfit", f"{file.path} does not fit the installed build: {misfit_cause(file, fit, build)}."
        )
    # Under the general name, another model's table would stand in the way of the right one.
    if foreign := other_shapes(file, table):
        yield from foreign
    elif not is_well_named(offer, table):
        message = f"{file.path} is never picked by that name: its header makes it {table.name}."
        yield warning("table-misnamed", message, f"rename it to {table.name}")
    top = (file.data or b"").decode("latin-1").split("\n", 2)[:2]
    if table.blas is HIPBLASLT and not any(map(HEADER_WORD.match, top)):
        message = f"{file.path} has its header below line 2, where Strata's own setup stops looking."
        yield note("table-header-late", message)
    if uncovered := sorted(shapes.engine_shapes(table.blas) - table.shapes):
        yield note(
            "table-gaps", f"{file.path} has no row for (type N K ldy): {', '.join(map(str, uncovered))}."
        )
    if fit.ids == "unchecked":
        yield note("ids-unchecked", f"The ids of {file.path} were not checked: {fit.detail}.")
