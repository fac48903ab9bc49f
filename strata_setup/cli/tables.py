"""The `tables` commands."""

from collections.abc import Sequence

from strata_setup.actions.outcome import Outcome
from strata_setup.actions.tables import adding, checking, exporting, listing, removing, using
from strata_setup.actions.tables.review import Review, Reviewed, plans_with_card
from strata_setup.catalog import shapes
from strata_setup.cli import views
from strata_setup.cli.session import Session, plain
from strata_setup.errors import Exit
from strata_setup.findings import counted
from strata_setup.fixes import WRITE
from strata_setup.options import completed
from strata_setup.planner.wording import day

_COLUMNS = "  {id:<8}  {name:<{width}}  {rows:>4}  {shapes:>6}  "
_BELOW_NAME = " " * 12


def list_tables(session: Session) -> Exit:
    outcome, reviews = listing.list_tables(session.options)
    if session.json:
        return _emitted(session, outcome)
    assert outcome.plan
    views.show_engines(session, outcome.plan)
    archs = {verdict.arch for verdict in outcome.plan.verdicts}
    ordered = sorted(reviews, key=lambda each: (not each.passes, each.offer.origin == "shipped", _name(each)))
    elsewhere = [each for each in ordered if (table := each.offer.file.table) and table.arch not in archs]
    _show_list(
        session, "For this host's cards", [each for each in ordered if each not in elsewhere], explained=True
    )
    _show_list(session, "For other cards", elsewhere, explained=False)
    return outcome.exit_code


def check_tables(session: Session, files: Sequence[str]) -> Exit:
    outcome, reviews = checking.check_tables(session.options, files)
    if session.json:
        return _emitted(session, outcome)
    assert outcome.plan
    views.show_engines(session, outcome.plan)
    for review in reviews:
        file = review.offer.file
        facts = f": {counted(len(file.table.rows), 'row')}, ids {review.ids}" if file.table else ""
        label, colour = ("  valid: ", "green") if review.passes else ("invalid: ", "red")
        session.say(f"{file.path}{facts}", label=label, colour=colour)
        session.tell(review.findings)
    return outcome.exit_code


def add_table(session: Session, file: str, from_rocm: str | None = None) -> Exit:
    result = adding.add_table(session.options, session, file, from_rocm)
    return _show_outlook(session, result, "Kept" if result.outcome.written else "Already kept")


def use_table(session: Session, id_or_file: str) -> Exit:
    return _show_outlook(session, using.use_table(session.options, session, id_or_file), "Chosen")


def remove_table(session: Session, table_id: str) -> Exit:
    outcome = removing.remove_table(session.options, session, table_id)
    if session.json:
        return _emitted(session, outcome)
    for path in outcome.written:
        session.say(f"Removed {path}")
    return outcome.exit_code


def export_table(session: Session, folder: str) -> Exit:
    outcome, files = exporting.export_table(session.options, session, folder)
    if session.json:
        return _emitted(session, outcome)
    for path in files:
        session.say(f"{'Wrote' if path in outcome.written else 'Unchanged:'} {path}")
    session.tell(outcome.findings)
    if files:
        session.say("Read PR.md, and fill in what is not known. Nothing was sent anywhere.")
    return outcome.exit_code


def _emitted(session: Session, outcome: Outcome) -> Exit:
    session.emit(outcome)
    return outcome.exit_code


def _show_outlook(session: Session, result: Reviewed, verb: str) -> Exit:
    outcome, reviews = result
    if session.json:
        return _emitted(session, outcome)
    assert outcome.plan
    views.show_engines(session, outcome.plan)
    for review in reviews:
        is_told_below = not review.passes and plans_with_card(outcome.plan, review.offer.file.table)
        outlook = "" if is_told_below else f" For this host: {review.reason}."
        session.say(f"{verb}: {review.offer.file.id}, {_name(review)}.{outlook}")
    for path in outcome.written:
        session.say(str(path), label="  in ")
    session.tell(outcome.findings, configs=len(outcome.plan.configs))
    common = outcome.plan.common
    if any(review.passes for review in reviews) and any(
        each.plan.changes_tables for each in outcome.plan.configs
    ):
        session.advise(completed(WRITE, common.options, has_card=common.has_card), "Next: ")
    return outcome.exit_code


def _show_list(session: Session, title: str, reviews: Sequence[Review], *, explained: bool) -> None:
    """The reason has a line of its own, so that nothing is cut at 80 columns."""
    if not reviews:
        return
    width = max(len(_name(review)) for review in reviews)
    session.heading(title)
    session.say(
        _COLUMNS.format(id="ID", name="Table", width=width, rows="Rows", shapes="Shapes") + "From", wrap=False
    )
    for review in reviews:
        offer, table = review.offer, review.offer.file.table
        columns = _COLUMNS.format(
            id="-" if offer.file.data is None else offer.file.id,
            name=_name(review),
            width=width,
            rows=len(table.rows) if table else "-",
            shapes=f"{len(shapes.covered(table))}/{len(shapes.engine_shapes(table.blas))}" if table else "-",
        )
        session.say(columns + offer.provenance + (f" {day(review.when)}" if review.when else ""), wrap=False)
        if explained:
            session.say(review.reason, label=_BELOW_NAME)
        if offer.record and offer.record.source:
            session.say(f"from {offer.record.source}, unmeasured on this build", label=_BELOW_NAME)
        if not table or offer.provenance in ("engine", "option", "config") or session.verbose:
            session.say(str(offer.file.path), label=_BELOW_NAME)


def _name(review: Review) -> str:
    file = review.offer.file
    return plain(file.table.name if file.table else file.path.name).removesuffix(".txt")
