"""What a job came to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from strata_setup.errors import Exit, Fix
from strata_setup.facts.host import HostFacts
from strata_setup.findings import Finding, merged
from strata_setup.host.paths import HostPath
from strata_setup.options import completed
from strata_setup.planner.plan import TargetPlan
from strata_setup.planning import HostPlan
from strata_setup.writer.changes import Change

Item = TypeVar("Item", covariant=True)


@dataclass(frozen=True)
class Result(Generic[Item]):
    """The result of any job. The screen and the JSON are both made from it."""

    plan: HostPlan  # as things stand afterwards
    findings: Sequence[Finding] = ()  # from `for_user`
    exit_code: Exit = Exit.OK
    pending: Sequence[Change] = ()  # what a write would change
    done: Sequence[Change] = ()  # by a write or an undo
    written: Sequence[HostPath] = ()
    before: Sequence[TargetPlan] = ()  # as things stood before those
    items: Sequence[Item] = ()  # what this job alone yields, such as reviewed tables
    keys: Mapping[str, object] = field(default_factory=dict)  # the same for the JSON


def for_user(facts: HostFacts, findings: Iterable[Finding]) -> list[Finding]:
    """Return each finding once, the gravest first, and with commands that mean the same host as this run."""
    return [
        finding._replace(fix=command_for(facts, finding.fix)) if finding.fix else finding
        for finding in merged(findings)
    ]


def command_for(facts: HostFacts, fix: Fix) -> Fix:
    """Add the flags that make a command mean the same host as this run."""
    return completed(fix, facts.options, has_card=facts.has_card)
