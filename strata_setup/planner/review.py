"""Tables seen one by one: what `tables list` and `tables check` say of each."""

from collections.abc import Iterator
from typing import NamedTuple

from strata_setup.catalog.search import Fit, Ids, TableFile, check_ids
from strata_setup.catalog.table import HEADER_WORD, HIPBLASLT, Geometry, Table, file_names
from strata_setup.host.versions import title
from strata_setup.planner.findings import Finding, error, note, warning
from strata_setup.planner.matching import Miss, judge
from strata_setup.planner.pipeline import Plan, Target


class Review(NamedTuple):
    file: TableFile
    serves: bool
    reason: str
    ids: Ids = "unchecked"


def listing(plan: Plan) -> list[Review]:
    """Every table that can be found. Where configs differ, one that serves any of them serves."""
    reviews: dict[object, Review] = {}
    for target in plan.targets:
        context = target.context
        named = [
            path for kind in target.runtime.libraries for path in context.configured(kind) if path.is_file()
        ]
        chosen = [choice.file for choice in target.choices if choice.file]
        for file in (
            *chosen,
            *(context.catalog.load(path, "config") for path in named),
            *context.catalog.everything(),
        ):
            review, real = _review(target, file), file.path.resolve()
            if real not in reviews or (review.serves and not reviews[real].serves):
                reviews[real] = review
    return list(reviews.values())


def lint(plan: Plan, file: TableFile, geometries: dict[str, set[Geometry]]) -> tuple[Review, list[Finding]]:
    """`geometries` are those that a whole table covers, by library."""
    table, target = file.table, plan.targets[0]
    if not table:
        return Review(file, False, file.problem or ""), [
            error("table-refused", f"{file.path}: {file.problem}.")
        ]
    library = target.runtime.libraries[table.library]
    fit = Fit("unchecked", f"it is for {title(table.library, table.version)}, which is not the one installed")
    if library.version == table.version:
        fit = check_ids(plan.survey.host, file, library, table.arch, target.context.env)
    findings = list(_lint(file, table, fit, geometries[table.library]))
    valid = not any(each.level == "error" for each in findings)
    return Review(file, valid, "valid" if valid else findings[0].message, fit.ids), findings


def _lint(file: TableFile, table: Table, fit: Fit, geometries: set[Geometry]) -> Iterator[Finding]:
    if not table.rows:
        yield error("table-empty", f"{file.path} has no rows.")
    if fit.ids == "misfit":
        yield error("table-misfit", f"{file.path} does not fit the installed build: {fit.detail}.")
    if file.path.name not in file_names(table.arch, table.library, table.version):
        message = f"{file.path} is never picked by that name: its header makes it {table.name}."
        yield warning("table-misnamed", message, f"rename it to {table.name}")
    top = file.data.decode("latin-1").split("\n", 2)[:2]
    if table.library == HIPBLASLT and not any(map(HEADER_WORD.match, top)):
        yield note(
            "table-header-late",
            f"{file.path} has its header below line 2, where Strata's own setup stops looking.",
        )
    if uncovered := sorted(geometries - {row.case.geometry for row in table.rows}):
        yield note(
            "table-gaps", f"{file.path} has no row for (type N K ldy): {', '.join(map(str, uncovered))}."
        )
    if fit.ids == "unchecked":
        yield note("ids-unchecked", f"The ids of {file.path} were not checked: {fit.detail}.")


def _review(target: Target, file: TableFile) -> Review:
    if not file.table:
        return Review(file, False, f"the engine would refuse it ({file.problem})")
    for choice in target.choices:
        if choice.file and choice.file.path == file.path:
            reason = (
                "in use"
                if choice.active
                else "the one to use"
                if choice.state == "matched"
                else f"fits, but is {choice.state}"
            )
            return Review(file, choice.state == "matched", reason, choice.fit.ids)
    own = next((choice for choice in target.choices if choice.arch == file.table.arch), None)
    if not own:
        return Review(file, False, f"no selected card is a {file.table.arch}")
    if not own.library.version:
        return Review(file, False, f"the version of {own.library} is unknown")
    verdict = judge(target.context, file, own.arch, own.library)
    if isinstance(verdict, Miss):
        return Review(file, False, verdict.reason, "misfit" if verdict.cause == "misfit" else "unchecked")
    return Review(
        file, False, "fits, but another comes first" if own.file else "this engine takes none", verdict.ids
    )
