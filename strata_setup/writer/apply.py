"""Writing a plan: its files, the ledger and the journal, in one transaction."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from strata_setup.blas import HIPBLASLT
from strata_setup.errors import SetupError
from strata_setup.facts.carrying import known_names
from strata_setup.findings import Finding, warning
from strata_setup.host.paths import HostPath
from strata_setup.planner.plan import Plan
from strata_setup.state.folder import StateFolder
from strata_setup.state.journal import WRITES_KEPT, Entry, Journal, read_journal, read_ledger
from strata_setup.state.kept import Record
from strata_setup.state.ledger import Ledger
from strata_setup.state.stored import BadState
from strata_setup.writer import files
from strata_setup.writer.bookkeeping import books_for
from strata_setup.writer.changes import Change, changes, paths_of
from strata_setup.writer.files import Replacement, stored
from strata_setup.writer.keep import keeping, with_kernel_names
from strata_setup.writer.turn import take_turn


def apply(plan: Plan, wrote: Callable[[Sequence[HostPath]], None]) -> tuple[list[Change], list[Finding]]:
    """With nothing to change it needs no write access, so that a read-only host is fine."""
    common, state = plan.common, plan.common.state
    pending = changes(plan)
    findings: list[Finding] = []
    if pending or common.unfinished or _changes_ledger(plan):
        files.validate(change.file for change in pending)
        with take_turn(common, paths_of(pending)) as turn:
            ledger = read_ledger(common.host, state)  # again: another writer may have come first
            _require_same_choices(plan, ledger)
            pending = changes(plan, ledger)
            lines, entries = books_for(plan, pending, ledger)
            books = [stored(state.ledger, ledger.updated(lines))] if lines else []
            try:
                books += _journal_with(state, entries)
            except BadState as trouble:
                findings.append(
                    warning("state-file-bad", f"{trouble}. This write cannot be undone.", trouble.cure)
                )
            turn.replace_all([*_carried_records(plan), *(change.file for change in pending), *books])
            wrote([*turn.finished, *paths_of(pending)])
    with contextlib.suppress(SetupError):  # the settings are right without them
        _record_kernel_names(plan)
    return pending, findings


def _require_same_choices(plan: Plan, ledger: Ledger) -> None:
    """A plan may have waited, as for the user's yes, while another run switched the tables off."""
    for each in (config.plan for config in plan.configs):
        line = ledger.line(each.facts.file)
        if line and line.choices not in (each.facts.line.choices, each.wishes.choices):
            raise SetupError(f"the choices for {each.facts.file} changed while we were planning", "run again")


def _changes_ledger(plan: Plan) -> bool:
    try:
        ledger = read_ledger(plan.common.host, plan.common.state)
    except BadState:
        ledger = plan.common.ledger
    return bool(books_for(plan, [], ledger).lines)


def _journal_with(state: StateFolder, entries: Sequence[Entry]) -> list[Replacement]:
    if not entries:
        return []
    writes = [*read_journal(state), list(entries)]
    return [stored(state.journal, Journal(writes=writes[-WRITES_KEPT:]))]


def _carried_records(plan: Plan) -> list[Replacement]:
    offers = (parcel.offer for config in plan.configs for parcel in config.plan.delivery.parcels)
    carried = {
        offer.file.path: (offer.file, offer.record) for offer in offers if offer.is_new and offer.record
    }
    return [next(keeping(plan.common.state, file, record)) for file, record in carried.values()]


def _record_kernel_names(plan: Plan) -> None:
    """A table in use is kept with its kernels' names, so that it can be carried after an upgrade."""
    if named := list(_with_new_names(plan)):
        with take_turn(plan.common) as turn:
            turn.replace_all({each.path: each for each in named}.values())


def _with_new_names(plan: Plan) -> Iterator[Replacement]:
    for config in plan.configs:
        shelf = config.plan.scenario.shelf
        for parcel in config.plan.delivery.parcels:
            offer, table = parcel.offer, parcel.offer.file.table
            if not table or table.blas is not HIPBLASLT or shelf.fit(offer, parcel.arch).ids != "fit":
                continue
            twins = [
                each for each in shelf.offers[HIPBLASLT, parcel.arch] if each.file.data == offer.file.data
            ]
            if table.arch != parcel.arch or any(map(known_names, [offer, *twins])):
                continue
            record = offer.record or Record(
                rows=len(table.rows), sha256=offer.file.sha256, provenance=offer.provenance
            )
            named = with_kernel_names(record, offer.file, shelf.builds[HIPBLASLT, parcel.arch])
            if named.kernels:
                yield from keeping(plan.common.state, offer.file, named)
