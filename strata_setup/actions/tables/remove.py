"""Dropping a kept table that no config uses: `tables remove`."""

from collections.abc import Iterator, Mapping

from strata_setup.actions.result import Result
from strata_setup.actions.tables.review import unknown_id, with_id
from strata_setup.blas import BOTH
from strata_setup.catalog.files import load
from strata_setup.engine import model
from strata_setup.engine.config import RunConfig, config_files, read_config
from strata_setup.errors import BadInput
from strata_setup.findings import some_of
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.listener import Listener
from strata_setup.options import Options
from strata_setup.planner.messages.wording import whose
from strata_setup.planning import Plan, plan_again, plan_for
from strata_setup.state.ledger import FileRecord, Ledger
from strata_setup.state.load import read_ledger
from strata_setup.writer import library
from strata_setup.writer.transaction import transaction


def remove_table(options: Options, listener: Listener, table_id: str) -> Result[None]:
    plan = plan_for(options)
    twins = with_id(plan, table_id)
    if not twins:
        raise unknown_id(table_id)
    kept = [file for file in twins if file.origin == "state" and not file.is_new]
    if not kept:
        raise BadInput(
            f"{table_id} is not a kept table, and only those can be removed: it is {whose(twins[0])}"
        )
    with transaction(plan) as opened:
        ledger = read_ledger(plan.host, plan.state)
        users = [file.resolve() for file, table in _uses(plan, ledger) if load(table).data == kept[0].data]
        if users:
            fix = "first choose another with `tables use`, and write it with `configure --write-env`"
            raise BadInput(f"{table_id} is not removed: it is used by {some_of(dict.fromkeys(users))}", fix)
        listener.wrote(library.remove(opened, plan, ledger, kept))
    return Result(plan_again(plan), written=listener.written)


def _uses(plan: Plan, ledger: Ledger) -> Iterator[tuple[HostPath, HostPath]]:
    """Yield each run config or env file that we know of, with each table it leads to, now or after `--on`."""
    for (
        target
    ) in plan.targets:  # also through the shell's variables, and the engine's own look into `tuning/`
        opened = (model.opened(target.before, blas, arch) for blas, arch in target.before.kernels)
        yield from ((target.file, table.path) for table in opened if table)
    files = [plan.host.path(name) for name, record in ledger.files.items() if record.kind != "copy"]
    files += [target.config.path for target in plan.discovered if target.config]
    for folder in dict.fromkeys(file.parent for file in files):
        files += config_files(folder)
    for file in filter(HostPath.exists, dict.fromkeys(files)):
        record = ledger.record(file) or FileRecord(kind="config")
        yield from ((file, table) for table in _named_by(plan.host, file, record))


def _named_by(host: Host, file: HostPath, record: FileRecord) -> Iterator[HostPath]:
    config = _config_in(host, file) if record.kind == "config" else None
    variables: Mapping[str, str] = config.env if config else record.variables
    yield from map(host.path, record.copies)
    for value in (
        env.get(blas.variable, "") for env in (variables, record.choices.set_aside) for blas in BOTH
    ):
        for text in filter(None, (value, *value.split(host.separator))):
            path = host.path(text, config.cwd if config else None)
            yield from path.glob("*.txt") if path.is_dir() else [path]


def _config_in(host: Host, file: HostPath) -> RunConfig | None:
    """Read a config. For one that cannot be read, the ledger must do."""
    try:
        return read_config(host, file)
    except BadInput:
        return None
