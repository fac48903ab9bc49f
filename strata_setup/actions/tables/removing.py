"""`tables remove`: drop a kept table that no config uses."""

from collections.abc import Iterator, Mapping

from strata_setup.actions.listener import Listener
from strata_setup.actions.outcome import Outcome
from strata_setup.actions.planning import plan_for, planned_again
from strata_setup.actions.tables.inventory import everything, unknown_id, with_id
from strata_setup.blas import BOTH
from strata_setup.catalog.files import load
from strata_setup.engine import model
from strata_setup.engine.config import RunConfig, read_config
from strata_setup.errors import BadInput
from strata_setup.findings import some_of
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.options import Options
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.plan import Plan
from strata_setup.planner.wording import whose
from strata_setup.state.journal import read_ledger
from strata_setup.state.ledger import Ledger, Line
from strata_setup.writer import library
from strata_setup.writer.turn import take_turn


def remove_table(options: Options, listener: Listener, table_id: str) -> Outcome:
    plan = plan_for(options)
    twins = with_id(everything(plan), table_id)
    if not twins:
        raise unknown_id(table_id)
    kept = [offer.kept for offer in twins if offer.kept and offer.origin == "state" and not offer.is_new]
    if not kept:
        raise BadInput(
            f"{table_id} is not a kept table, and only those can be removed: it is {whose(twins[0])}"
        )
    with take_turn(plan.common) as turn:
        ledger = read_ledger(plan.common.host, plan.common.state)
        users = {
            file.resolve(): None
            for file, table in _uses(plan, ledger)
            if load(table).data == kept[0].file.data
        }
        if users:
            fix = "first choose another with `tables use`, and write it with `configure --write-env`"
            raise BadInput(f"{table_id} is not removed: it is used by {some_of(users)}", fix)
        listener.wrote(library.remove(turn, plan.common, ledger, kept))
    return Outcome(planned_again(plan), written=listener.written)


def _uses(plan: Plan, ledger: Ledger) -> Iterator[tuple[HostPath, HostPath]]:
    """Each run config or env file that we know of, with each table that it leads to, now or after `--on`."""
    host = plan.common.host
    for config in plan.configs:
        yield from ((config.plan.facts.file, table) for table in _opened_today(config.plan))
    files = [host.path(name) for name, line in ledger.files.items() if line.kind != "copy"]
    files += [launcher.config.path for launcher in plan.common.launchers if launcher.config]
    for folder in dict.fromkeys(file.parent for file in files):
        files += folder.glob("strata-*.json")
    for file in filter(HostPath.exists, dict.fromkeys(files)):
        yield from (
            (file, table) for table in _named_by(host, file, ledger.line(file) or Line(kind="config"))
        )


def _opened_today(plan: ConfigPlan) -> Iterator[HostPath]:
    """Also through the shell's variables, and the engine's own look into `tuning/`."""
    launch = plan.facts.today.shelf.launch
    opened = (model.opened(launch, blas, arch) for blas, arch in launch.kernels)
    return (file.path for file in opened if file)


def _named_by(host: Host, file: HostPath, line: Line) -> Iterator[HostPath]:
    config = _config_in(host, file) if line.kind == "config" else None
    settings: Mapping[str, str] = config.env if config else line.variables
    yield from map(host.path, line.copies)
    for value in (
        each.get(blas.variable, "") for each in (settings, line.choices.set_aside) for blas in BOTH
    ):
        for text in filter(None, (value, *value.split(host.separator))):
            path = host.path(text, config.cwd if config else None)
            yield from path.glob("*.txt") if path.is_dir() else [path]


def _config_in(host: Host, file: HostPath) -> RunConfig | None:
    """For one that cannot be read, the ledger must do."""
    try:
        return read_config(host, file)
    except BadInput:
        return None
