"""Taking writes back, and saying what is left."""

import contextlib
from collections.abc import Iterator, Sequence

from strata_setup.actions.result import Result, for_user
from strata_setup.errors import SetupError
from strata_setup.facts.host import gather_host, open_host
from strata_setup.facts.sharing import users_of
from strata_setup.findings import Finding, counted, note, some_of, warning
from strata_setup.listener import Listener
from strata_setup.options import Options
from strata_setup.planner import messages
from strata_setup.planner.messages.settings import on_dead_tables
from strata_setup.planner.plan import TargetPlan
from strata_setup.planning import HostPlan, plan_from
from strata_setup.state.load import read_ledger
from strata_setup.writer.changes import Change, changes
from strata_setup.writer.undo import take_all_back, take_back


def undo(options: Options, listener: Listener, *, everything: bool = False) -> Result[None]:
    """Take back the last write or all of them, and say what the engine then gets."""
    host = open_host(options)
    # A config that cannot be read stands in the way only if the write was to it, or it is the one meant.
    facts = gather_host(host, options, tolerant=not options.config)
    plan = HostPlan(**vars(facts), host=host)
    if plan.broken and options.engine and not plan.discovered[0].config:
        raise plan.broken[0]
    before: Sequence[TargetPlan] = ()
    with contextlib.suppress(SetupError):
        before = plan_from(host, facts).targets
    done, findings = (take_all_back if everything else take_back)(plan, listener)
    findings += [warning("undo-skipped", f"{error}. It stays as it is.", error.cure) for error in plan.broken]
    pending: list[Change] = []
    with contextlib.suppress(SetupError):  # the undo has worked, whatever else is wrong with the host
        configs, host = [target.config.path for target in facts.discovered if target.config], host.anew()
        plan = plan_from(host, gather_host(host, options, undone=configs))
        pending = changes(plan)
    for target in plan.targets if done else ():
        findings += messages.about(target, on_dead_tables(target))
    if everything and plan.state.path.is_dir():
        findings += _on_leaving(plan)
    return Result(
        plan, for_user(plan, findings), pending=pending, done=done, written=listener.written, before=before
    )


def _on_leaving(plan: HostPlan) -> Iterator[Finding]:
    """Say whether the state folder can now be deleted, and what would be lost with it."""
    state, ledger = plan.state, read_ledger(plan.host, plan.state)
    tables = (file for pattern in ("*.txt", "*/*.txt", "*/*/*.txt") for file in state.path.glob(pattern))
    users = [user for table in tables for user in users_of(plan.host, plan, ledger, table)]
    users += [plan.host.path(name) for name, record in ledger.files.items() if record.variables]
    if users:
        message = f"Keep {state.path}: it still serves {some_of(dict.fromkeys(users))}."
        yield note(
            "state-in-use", message, "to leave, give --all alone, or take its paths out of those files"
        )
        return
    own = [file for file in plan.kept_tables if file.provenance in ("tuned", "added")]
    loss = f" It holds {counted(len(own), 'table')} that you tuned or added: keep a copy." if own else ""
    yield note(
        "state-unused",
        f"No config that we know of needs {state.path} now, and you can delete it.{loss}",
        "take `strata-setup run` out of your start line, or it writes again; then uninstall strata-setup",
    )
