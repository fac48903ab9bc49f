"""What a job came to."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from strata_setup.errors import Exit
from strata_setup.facts.common import CommonFacts
from strata_setup.findings import Finding, merged
from strata_setup.host.paths import HostPath
from strata_setup.options import completed
from strata_setup.planner.plan import Plan
from strata_setup.writer.changes import Change


class Outcome(NamedTuple):
    plan: Plan | None = None  # as things stand afterwards
    findings: Sequence[Finding] = ()  # from `for_user`
    pending: Sequence[Change] = ()  # what a write would change
    written: Sequence[HostPath] = ()
    exit_code: Exit = Exit.OK
    more: Mapping[str, object] = {}  # the job's own keys of the JSON
    done: Sequence[Change] = ()  # by a write or an undo


def for_user(common: CommonFacts, findings: Iterable[Finding]) -> list[Finding]:
    """Each once, the gravest first, and with commands that mean the same host as this run."""
    return [
        each._replace(fix=completed(each.fix, common.options, has_card=common.has_card)) if each.fix else each
        for each in merged(findings)
    ]
