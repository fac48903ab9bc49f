"""The plan for a host: one for each run config, and all that there is to say about them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from strata_setup.errors import Exit
from strata_setup.facts.common import CommonFacts
from strata_setup.facts.config import ConfigFacts
from strata_setup.facts.logs import Log
from strata_setup.facts.offers import Offer
from strata_setup.findings import Finding, merged
from strata_setup.host.paths import HostPath
from strata_setup.planner import evidence
from strata_setup.planner.config_plan import ConfigPlan, plan_config
from strata_setup.planner.evidence import Evidence
from strata_setup.planner.findings import advice, cards, common, engine, libraries, logs, settings, tables
from strata_setup.planner.verdicts import Verdict


class Judged(NamedTuple):
    """One config's plan, held against its log and its benchmark."""

    plan: ConfigPlan
    log: Log | None
    evidence: Mapping[str, Evidence]  # by architecture


class Plan(NamedTuple):
    common: CommonFacts
    configs: Sequence[Judged]
    findings: Sequence[Finding]  # but for those on logs, which only `check` tells

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for config in self.configs for verdict in config.plan.verdicts]

    def exit_code(self, *, strict: bool) -> Exit:
        if not self.verdicts:
            return Exit.NO_GPU
        is_untuned = any(verdict.is_untuned for verdict in self.verdicts)
        return Exit.UNTUNED if strict and is_untuned else Exit.OK


def make_plan(facts: CommonFacts, all_configs: Sequence[ConfigFacts], asked_log: Log | None = None) -> Plan:
    # Where --gpu names only the cards of some configs, it is not meant for the others.
    configs = [each for each in all_configs if not each.cards.are_elsewhere] or all_configs
    plans: list[ConfigPlan] = []
    claimed: dict[HostPath, Offer] = {}
    for config in configs:
        plans.append(plan_config(config, dict(claimed)))
        claimed |= {parcel.place: parcel.offer for parcel in plans[-1].delivery.parcels}
    writer_of_log = _writer_of(asked_log, plans) if asked_log else None
    judged = [_judged(plan, asked_log if plan is writer_of_log else plan.facts.log) for plan in plans]
    passed_over = [each.file for each in all_configs if not any(each is config for config in configs)]
    found = [*common.findings(facts, passed_over), *(each for config in judged for each in _findings(config))]
    return Plan(facts, judged, merged(found))


def about(plan: ConfigPlan, findings: Iterable[Finding]) -> Iterator[Finding]:
    """The same findings, each naming its run config."""
    config = plan.facts.config
    return (each._replace(configs=(str(config.path),) if config else ()) for each in findings)


def _writer_of(log: Log, plans: Sequence[ConfigPlan]) -> ConfigPlan:
    """The config that names this log, else the one that it agrees with best."""

    def doubts(plan: ConfigPlan) -> tuple[bool, int]:
        return not log.is_same_file(plan.facts.log), sum(
            each.code in logs.UNTUNED for each in logs.findings(plan, log)
        )

    return min(plans, key=doubts)


def _judged(plan: ConfigPlan, log: Log | None) -> Judged:
    own = plan.facts.log
    if log and own and log.is_same_file(own):
        log = log._replace(outdated=own.outdated)
    by_arch = {verdict.arch: evidence.evidence_for(plan, verdict, log) for verdict in plan.verdicts}
    return Judged(plan, log, by_arch)


def _findings(config: Judged) -> Iterator[Finding]:
    plan = config.plan
    found = list(cards.findings(plan.facts))
    if plan.verdicts:
        found += [*libraries.findings(plan), *settings.findings(plan), *advice.on_host(plan.facts)]
    for verdict in plan.verdicts:
        found += engine.findings(plan, verdict, config.evidence[verdict.arch])
        found += tables.findings(plan, verdict)
    return about(plan, found)
