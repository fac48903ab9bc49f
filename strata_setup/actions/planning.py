"""From options to a plan: gather the facts, then decide. Every job starts here."""

import contextlib
from dataclasses import replace

import msgspec

from strata_setup.errors import BadInput
from strata_setup.facts.common import CommonFacts, gather_common
from strata_setup.facts.config import gather_config
from strata_setup.facts.logs import Log
from strata_setup.host.machine import Host
from strata_setup.host.paths import digest
from strata_setup.options import FORMATS, Options
from strata_setup.planner.plan import Plan, make_plan
from strata_setup.state.ledger import key
from strata_setup.writer.bookkeeping import env_line


def plan_for(options: Options, host: Host | None = None) -> Plan:
    return plan_from(gather_common(options, host))


def plan_from(common: CommonFacts, asked_log: Log | None = None) -> Plan:
    return _plan(_with_env_file_recognised(common), asked_log)


def planned_again(plan: Plan, *, after_write: bool = False) -> Plan:
    """From the files as they are now. The libraries are not asked twice."""
    options = plan.common.options
    if after_write:  # the ledger has them now
        options = replace(options, off=False, on=False)
    return plan_for(options, plan.common.host.anew())


def _plan(common: CommonFacts, asked_log: Log | None = None) -> Plan:
    launchers = common.launchers[:1] if common.output else common.launchers  # one file, one set of variables
    return make_plan(common, [gather_config(common, launcher) for launcher in launchers], asked_log)


def _with_env_file_recognised(common: CommonFacts) -> CommonFacts:
    """Where our records are lost, an env file is still ours if it is just what we would write."""
    file = common.env_file
    if not file or not file.is_file() or common.is_as_we_left_it(file):
        return common
    plain = common._replace(options=replace(common.options, off=False, on=False))
    plan = _plan(plain).configs[0].plan
    for form in FORMATS:
        with contextlib.suppress(BadInput, OSError):  # not every format can hold every path
            line = env_line(plan, msgspec.structs.replace(plan.wishes.choices, format=form))
            if plan.verdicts and line.sha256 == digest(file.read()):
                common.host.observations[f"ours {file}"] = True
                return common._replace(ledger=common.ledger.updated({key(file): line}))
    return common
