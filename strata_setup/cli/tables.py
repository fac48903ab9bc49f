"""`tables list`, `tables check` and `tables add`."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from strata_setup.blas import BOTH
from strata_setup.catalog import search
from strata_setup.cli import views
from strata_setup.cli.session import Session
from strata_setup.errors import Exit
from strata_setup.planner import review
from strata_setup.planner.context import survey
from strata_setup.planner.document import document, version_value
from strata_setup.planner.findings import WRITE, Finding, note
from strata_setup.planner.pipeline import make_plan
from strata_setup.planner.review import Review
from strata_setup.tuner.cases import default_cases
from strata_setup.writer import keep

_PLACES = {
    "option": "Given with --tables",
    "config": "Named by the config",
    "state": "Tuned or added",
    "engine": "The engine's",
    "shipped": "Shipped with strata-setup",
}


def list_tables(session: Session) -> Exit:
    plan = make_plan(session.options)
    reviews = review.listing(plan)
    if session.json:
        session.emit(
            {**document(plan, plan.findings), "files": [_document(each, "serves") for each in reviews]}
        )
        return Exit.OK
    views.show_engines(session, plan)
    reviews.sort(key=lambda each: (list(_PLACES).index(each.file.origin), str(each.file.path)))
    for (origin, folder), group in groupby(reviews, lambda each: (each.file.origin, each.file.path.parent)):
        session.heading(f"{_PLACES[origin]}: {folder}")
        rows = (
            (each.file.path.name, each.file.table and len(each.file.table.rows), each.reason)
            for each in group
        )
        views.grid(session, ("Table", "Rows", "For this host"), rows)
    return Exit.OK


def check_tables(session: Session, files: Sequence[str]) -> Exit:
    plan = make_plan(session.options)
    whole = {blas.name: {case.geometry for case in default_cases(blas)} for blas in BOTH}
    results = [
        review.lint(plan, search.load(plan.survey.host.locate(file), "option"), whole) for file in files
    ]
    if session.json:
        findings = [finding for _, found in results for finding in found]
        session.emit({**document(plan, findings), "files": [_document(each, "valid") for each, _ in results]})
    else:
        views.show_engines(session, plan)
        for each, found in results:
            facts = f": {len(each.file.table.rows)} rows, ids {each.ids}" if each.file.table else ""
            label, colour = ("  valid: ", "green") if each.serves else ("invalid: ", "red")
            session.say(f"{each.file.path}{facts}", label=label, colour=colour)
            session.tell(found)
    return Exit.OK if all(each.serves for each, _ in results) else Exit.BAD_INPUT


def add_table(session: Session, file: str) -> Exit:
    facts = survey(session.options)
    path, mended, written = keep.add(facts, facts.host.locate(file))
    findings: list[Finding] = []
    if mended:
        findings.append(
            note("table-mended", "The copy has no BOM or inline comments, which the engine refuses.")
        )
    if session.json:
        session.emit(document(None, findings, written=written))
    else:
        session.tell(findings)
        session.say(f"{'Kept' if written else 'Already kept'} as {path}")
        session.say(f"`{WRITE}` uses it where it fits and the config names no other table that does.")
    return Exit.OK


def _document(each: Review, verdict: str) -> dict[str, Any]:
    table = each.file.table
    return {
        "path": str(each.file.path),
        "origin": each.file.origin,
        "arch": table.arch if table else None,
        "library": table.library if table else None,
        "version": version_value(table.library, table.version) if table else None,
        "rows": len(table.rows) if table else None,
        "ids": each.ids,
        verdict: each.serves,
        "reason": each.reason,
    }
