"""One archive from which someone else can see this host's plan."""

import re
from functools import partial

from strata_setup.actions.configure import preview
from strata_setup.actions.document import document
from strata_setup.actions.outcome import Outcome
from strata_setup.actions.planning import plan_from
from strata_setup.engine.log import STARTED
from strata_setup.errors import BadInput, Exit, SetupError
from strata_setup.facts.common import CommonFacts, gather_common, open_host
from strata_setup.findings import of_failure
from strata_setup.host import users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.options import Options, StrPath
from strata_setup.planner.plan import Plan
from strata_setup.state.kept import RECORD
from strata_setup.writer.archive import TOP, archive, is_report
from strata_setup.writer.files import replacement
from strata_setup.writer.transaction import replace_all


def report(options: Options, file: StrPath | None = None) -> Outcome:
    """A host that we fail on is the one most worth reporting, so a failure goes into the archive."""
    host, here, common = open_host(options), Host(), None
    try:
        common = gather_common(options, host, tolerant=True)
        outcome = preview(plan_from(common))
    except SetupError as failure:
        if not any(host.tree.seen.values()):
            raise
        outcome = Outcome(findings=[of_failure(failure)])
    data = archive(host, document(outcome), partial(_is_ours, common), _log_excerpts(outcome.plan))
    target = replacement(here.locate(file or f"{TOP}.tar.gz"), data)
    if target.old and not is_report(target.old):
        raise BadInput(f"{target.path} exists, and is not an earlier report", "give another --output")
    replace_all([target], users.owner_of_new_files(here))
    return outcome._replace(written=[target.path], exit_code=Exit.OK)


def _is_ours(common: CommonFacts | None, path: HostPath) -> bool:
    if not common:
        return False
    state = common.state
    is_record = path.name == RECORD or re.fullmatch(r"gfx.*-(hipblaslt|rocblas)-.*\.json", path.name)
    is_book = path in (state.ledger, state.journal, state.benchmarks)
    return is_book or bool(is_record and state.holds(path)) or common.is_as_we_left_it(path)


def _log_excerpts(plan: Plan | None) -> dict[HostPath, str]:
    """The lines that we parse, and no others: a log also holds the command line and what was asked."""
    logs = (config.log for config in plan.configs) if plan else ()
    return {
        log.path: "\n".join([STARTED, *log.start.lines, ""]) for log in logs if log and log.path and log.start
    }
