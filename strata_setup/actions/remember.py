"""Keeping the ledger's list of the configs that we have set up. Neither job is worth failing for."""

import contextlib
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from strata_setup.actions.result import Result
from strata_setup.errors import SetupError
from strata_setup.host.paths import HostPath
from strata_setup.planner import messages
from strata_setup.planning import HostPlan
from strata_setup.state.ledger import FileRecord, key, link_to
from strata_setup.state.load import read_ledger
from strata_setup.writer.files import stored
from strata_setup.writer.transaction import transaction


def remember(plan: HostPlan) -> None:
    """Count a plan's configs as set up, though they needed no write."""
    files = [target.file for target in plan.targets if not (target.env_file or target.record.is_set_up)]
    _update(
        plan, files, lambda file, record: replace(record, lib_dirs=record.lib_dirs or [], link=link_to(file))
    )


def forget_gone(shown: Result[object]) -> None:
    """Forget the configs that have gone, if this result has told the user of them."""
    told = [file for file in shown.plan.gone if messages.gone(file) in shown.findings]
    _update(shown.plan, told, lambda _, record: replace(record, is_forgotten=True))


def _update(
    plan: HostPlan, files: Sequence[HostPath], change: Callable[[HostPath, FileRecord], FileRecord]
) -> None:
    if not files or plan.unfinished or plan.host.captured:
        return
    with contextlib.suppress(SetupError, OSError), transaction(plan) as opened:
        ledger = read_ledger(plan.host, plan.state)
        records = {
            key(file): change(file, ledger.record(file) or FileRecord(kind="config")) for file in files
        }
        opened.replace_all([stored(plan.state.ledger, ledger.updated(records))])
