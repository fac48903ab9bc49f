"""The plan: for each run config, libraries, then cards, then tables, then how they are delivered."""

import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from strata_setup.errors import Exit
from strata_setup.host.gpus import list_gpus
from strata_setup.host.paths import HostPath
from strata_setup.options import Options
from strata_setup.planner import (
    access,
    cards,
    drift,
    libraries,
    library_findings,
    matching,
    scope,
    table_findings,
)
from strata_setup.planner.cards import Cards
from strata_setup.planner.context import Context, Survey, context, survey
from strata_setup.planner.delivery import Delivery, deliver
from strata_setup.planner.findings import WRITE, Finding, note
from strata_setup.planner.libraries import Runtime
from strata_setup.planner.matching import Choice


class Target(NamedTuple):
    """The plan for one run config, or for the env file."""

    context: Context
    runtime: Runtime
    cards: Cards
    choices: Sequence[Choice]  # one for each selected architecture
    delivery: Delivery  # what a write does
    preview: Delivery  # the same with the files that exist now
    findings: Sequence[Finding]

    def table_path(self, choice: Choice) -> HostPath | None:
        """Where the engine gets the table from; until a copy is made, where it lies now."""
        path = self.preview.paths.get(choice.arch)
        return path if path and path.exists() else choice.file.path if choice.file else None


class Plan(NamedTuple):
    survey: Survey
    targets: Sequence[Target]

    @property
    def choices(self) -> list[Choice]:
        return [choice for target in self.targets for choice in target.choices]

    @property
    def has_card(self) -> bool:
        """Whether there is a card to tune on."""
        return self.survey.host.live and not self.survey.options.arch

    @property
    def findings(self) -> list[Finding]:
        return self.findings_with(())

    def findings_with(self, more: Iterable[Finding]) -> list[Finding]:
        found = [note("config-skipped", f"{reason}, so it is left alone.") for reason in self.survey.skipped]
        for target in self.targets:
            found += [*target.findings, *target.delivery.findings]
        if any(choice.state == "matched" for choice in self.choices):
            found.append(note("rounding", "Tuned kernels round differently, so answers can differ slightly."))
        return self.for_user([*found, *more])

    def for_user(self, findings: Iterable[Finding]) -> list[Finding]:
        """Each once, the gravest first, and with commands that mean the same host as this run."""
        ranked = sorted(
            dict.fromkeys(findings), key=lambda each: ("error", "warning", "note").index(each.level)
        )
        return [each._replace(fix=self.command(each.fix)) if each.fix else each for each in ranked]

    def command(self, text: str) -> str:
        if not text.startswith("strata-setup "):
            return text
        words = text.split()
        if "tune-missing" in words and not self.has_card:
            return f"{text}  # on the machine with the card, without --root and --arch"
        for name, value in vars(self.survey.options).items():
            if (flag := "--" + name.replace("_", "-")) not in words:
                for item in value if isinstance(value, (list, tuple)) else [value]:
                    text += "" if item is None else f" {flag} {shlex.quote(str(item))}"
        return text

    def exit_code(self, *, strict: bool) -> Exit:
        if not self.choices:
            return Exit.NO_GPU
        untuned = any(choice.state in matching.UNTUNED for choice in self.choices)
        return Exit.UNTUNED if strict and untuned else Exit.OK

    def as_written(self) -> "Plan":
        """The same plan once it has been applied."""

        def applied(target: Target) -> Target:
            choices = [choice._replace(active=choice.state == "matched") for choice in target.choices]
            uncured = [finding for finding in target.findings if finding.fix != WRITE]
            return target._replace(choices=choices, preview=target.delivery, findings=uncured)

        return self._replace(targets=[applied(target) for target in self.targets])


def make_plan(options: Options) -> Plan:
    facts = survey(options)
    setups = facts.setups[:1] if facts.output else facts.setups  # one file holds one set of variables
    targets = [_target(context(facts, setup)) for setup in setups]
    if not all(target.cards.are_elsewhere for target in targets):  # --gpu is meant for the other configs
        for target in (target for target in targets if target.cards.are_elsewhere):
            facts.skipped.append(f"{target.context.file} uses none of the cards that --gpu names")
        targets = [target for target in targets if not target.cards.are_elsewhere]
    return Plan(facts, targets)


def _target(context: Context) -> Target:
    runtime = libraries.resolve(context)
    found, findings = _cards(context, runtime)
    archs = scope.served_archs(context, runtime, found)
    served = {
        arch: matching.choose(context, arch, runtime.libraries[matching.library_for(arch)], archs)
        for arch in archs
    }
    delivery = deliver(context, list(served.values()), copy=True)
    preview = deliver(context, list(served.values()), copy=False) if delivery.copies else delivery
    for arch, choice in served.items():
        if choice.state == "matched" and arch not in delivery.paths:
            served[arch] = choice._replace(state="unserved", active=False)
        elif choice.library.kind in runtime.displaced:
            served[arch] = choice._replace(active=False)
    choices = [served[arch] for arch in scope.selected_archs(context, found)]
    if choices:
        findings += library_findings.findings(context, runtime, [choice.library.kind for choice in choices])
    findings += [finding for choice in choices for finding in table_findings.findings(context, choice)]
    findings += drift.findings(context, runtime, choices, delivery)
    findings += access.state_findings(context, delivery)
    return Target(context, runtime, found, choices, delivery, preview, findings)


def _cards(context: Context, runtime: Runtime) -> tuple[Cards, list[Finding]]:
    host, config, options = context.host, context.config, context.survey.options
    if options.arch:
        return Cards(), []
    hip = runtime.loaded.get("amdhip64")
    folders = [context.engine.folder] if context.engine else []
    folders += [install.root / "bin" for install in runtime.installs[:1]]
    inventory = list_gpus(host, runtime.env, hip.path if hip else None, folders)
    if inventory.source == "adapters":  # with HIP's order unknown, the config's numbers name no card
        config = None
    numbered = cards.number(inventory.gpus, context.env, config, host.windows)
    found = (
        Cards(numbered)
        if access.is_blocked(inventory)
        else cards.select(numbered, options.gpu, config, context.env)
    )
    return found, [*access.findings(host, inventory), *cards.findings(found, config, context.env)]
