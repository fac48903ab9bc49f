"""Dropping a kept table that no config uses: `tables remove`."""

from collections.abc import Sequence

from strata_setup.actions.configure import plan_to_write
from strata_setup.actions.result import Result
from strata_setup.actions.tables.review import unknown_id, with_id
from strata_setup.catalog.files import TableFile, load
from strata_setup.engine import model
from strata_setup.errors import BadInput
from strata_setup.facts.sharing import users_of
from strata_setup.findings import some_of
from strata_setup.host.paths import HostPath
from strata_setup.listener import Listener
from strata_setup.options import Options
from strata_setup.planner.messages.wording import whose
from strata_setup.planning import HostPlan, plan_again
from strata_setup.state.ledger import Ledger
from strata_setup.state.load import read_ledger
from strata_setup.writer import library
from strata_setup.writer.transaction import transaction


def remove_table(options: Options, listener: Listener, table_id: str) -> Result[None]:
    """Remove a table, or finish a removal of it that was killed."""
    plan = plan_to_write(options, listener)
    twins = with_id(plan, table_id)
    if not twins and (library.sweep(plan, table_id) or listener.written):
        return Result(plan, written=listener.written)
    if not twins:
        raise unknown_id(table_id)
    kept = [file for file in twins if file.origin == "state" and not file.is_new]
    if not kept:
        raise BadInput(
            f"{table_id} is not a kept table, and only those can be removed: it is {whose(twins[0])}"
        )
    with transaction(plan) as opened:
        ledger = read_ledger(plan.host, plan.state)
        if users := _users(plan, ledger, twins):
            fix = "first choose another with `tables use`, and write it with `configure --write-env`"
            raise BadInput(f"{table_id} is not removed: it is used by {some_of(users)}", fix)
        listener.wrote(library.remove(opened, plan, ledger, kept))
    library.sweep(plan, table_id)
    return Result(plan_again(plan), written=listener.written)


def _users(plan: HostPlan, ledger: Ledger, twins: Sequence[TableFile]) -> list[HostPath]:
    """List the files that lead to a table or a copy of it, also by the shell or the engine's default."""
    data = twins[0].data
    copies = [plan.host.path(name) for name, record in ledger.files.items() if record.kind == "copy"]
    copies += [*plan.state.rocblas_copies.glob("*.txt"), *plan.state.rocblas_copies.glob("*/*.txt")]
    places = [*(file.path for file in twins), *(copy for copy in copies if load(copy).data == data)]
    users = [user for place in places for user in users_of(plan.host, plan, ledger, place)]
    for target in plan.targets:
        opened = (model.opened(target.before, blas, arch) for blas, arch in target.before.kernels)
        users += [target.file.resolve()] if any(file and file.data == data for file in opened) else []
    return list(dict.fromkeys(users))
