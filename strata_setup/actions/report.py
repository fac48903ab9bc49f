"""One archive from which someone else can see this host's plan."""

from strata_setup.actions.configure import preview
from strata_setup.actions.document import Document, bare_document, document
from strata_setup.engine.log import STARTED
from strata_setup.errors import BadInput, Exit, SetupError
from strata_setup.facts.host import HostFacts, gather_host, open_host
from strata_setup.findings import of_failure
from strata_setup.host import users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.listener import Listener
from strata_setup.options import Options, StrPath
from strata_setup.planning import HostPlan, plan_from
from strata_setup.writer.archive import TOP, archive, is_report
from strata_setup.writer.files import replacement
from strata_setup.writer.transaction import replace_all


def report(options: Options, listener: Listener, file: StrPath | None = None) -> Document:
    """Write the archive, and return what is in it as the result.

    A host that we fail on is the one most worth reporting, so a failure goes into the archive too.
    """
    host, here, facts, excerpts = open_host(options), Host(), None, {}
    try:
        facts = gather_host(host, options, tolerant=True)
        plan = plan_from(host, facts)
        shown, excerpts = document(preview(plan)), _log_excerpts(plan)
    except SetupError as failure:
        if not any(host.tree.seen.values()):
            raise
        shown = bare_document([of_failure(failure)], [], Exit.OK)
    data = archive(host, shown, lambda path: bool(facts and _is_our_file(host, facts, path)), excerpts)
    target = replacement(here.locate(file or f"{TOP}.tar.gz"), data)
    if target.old and not is_report(target.old):
        raise BadInput(f"{target.path} exists, and is not an earlier report", "give another --output")
    replace_all([target], users.owner_of_new_files(here))
    listener.wrote([target.path])
    return {**shown, "written": [str(target.path)], "exit_code": int(Exit.OK)}


def _is_our_file(host: Host, facts: HostFacts, path: HostPath) -> bool:
    state = facts.state
    records = [
        state.ledger,
        state.journal,
        state.benchmarks,
        *(table.record_file for table in facts.kept_tables),
    ]
    return path in records


def _log_excerpts(plan: HostPlan) -> dict[HostPath, str]:
    """Return the lines that we parse, and no others: a log also holds the command line and what was asked."""
    logs = (log for target in plan.targets for log in target.logs)
    return {log.path: "\n".join([STARTED, *log.start.lines, ""]) for log in logs if log.path and log.start}
