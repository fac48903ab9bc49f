"""From options to a plan. Here facts are gathered and handed to the planner, which cannot reach the host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from strata_setup.blas import Blas
from strata_setup.catalog.carry import NotCarried
from strata_setup.catalog.files import TableFile, known_names
from strata_setup.catalog.ids import Build
from strata_setup.engine.discovery import Target
from strata_setup.engine.running import find_running
from strata_setup.errors import Exit
from strata_setup.facts.carrying import carry_to
from strata_setup.facts.gather import gather_setup, gather_target
from strata_setup.facts.host import HostFacts, gather_host, open_host
from strata_setup.facts.libraries import library_env
from strata_setup.facts.tables import open_build
from strata_setup.facts.target import Log, TargetFacts
from strata_setup.findings import Finding, merged
from strata_setup.host import users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.options import Options
from strata_setup.planner import messages
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.carrying import best_first, ends_the_search, tables_to_carry
from strata_setup.planner.corrections import corrected_by
from strata_setup.planner.draft import Draft, make_draft
from strata_setup.planner.libraries import wanted_lib_dirs
from strata_setup.planner.log import review_log
from strata_setup.planner.plan import TargetPlan, plan_target, with_claims
from strata_setup.planner.tables import CarryAttempt, Match, match_table

_START_SLACK = 1  # seconds: Linux gives the time of boot in whole ones, and a start is counted from that


@dataclass(frozen=True)
class HostPlan(HostFacts):
    """The plan for a host: one for each target, and all that there is to say about them."""

    host: Host
    targets: Sequence[TargetPlan] = ()
    findings: Sequence[Finding] = ()

    @property
    def cards(self) -> list[CardPlan]:
        return [card for target in self.targets for card in target.cards]

    def exit_code(self, *, strict: bool, judges: bool = False) -> Exit:
        """Look up the exit code.

        `judges` is for `check` and `tune-missing`, which fail without `--strict` too.
        """
        if not self.cards:
            return Exit.NO_GPU
        fails = {card.fails for card in self.cards}
        is_untuned = (strict and fails != {"never"}) or (judges and "always" in fails)
        return Exit.UNTUNED if is_untuned else Exit.OK

    def build(self, target: TargetPlan, blas: Blas, arch: str) -> Build:
        """Return the build of a library that a target is to load."""
        return open_build(self.host, target, target.after, blas, arch)

    def library_env(self, target: TargetPlan) -> dict[str, str]:
        """Return the environment in which a child loads the libraries that a target is to load."""
        return library_env(self.host, target, target.after._replace(env=target.before.env))


def plan_for(options: Options, host: Host | None = None) -> HostPlan:
    """Plan for the host that the options mean."""
    host = host or open_host(options)
    return plan_from(host, gather_host(host, options))


def plan_again(plan: HostPlan, *, after_write: bool = False) -> HostPlan:
    """Plan from the files as they are now. The libraries are not asked twice."""
    host = plan.host.anew()
    if not after_write:
        return plan_for(plan.options, host)
    facts = gather_host(host, replace(plan.options, off=False, on=False))  # the ledger has them now
    return plan_from(host, facts, rewritten=[target.file for target in plan.targets if target.changes_tables])


def plan_from(
    host: Host, facts: HostFacts, given_log: Log | None = None, rewritten: Sequence[HostPath] = ()
) -> HostPlan:
    """Plan every target. `given_log` counts for the one that it belongs to, in place of that one's own.

    The files in `rewritten` have just got other tables, so their logs are outdated, however recent.
    """
    discovered = facts.discovered[:1] if facts.output else facts.discovered  # one file, one set of variables
    gathered = [_gather(host, facts, target, rewritten) for target in discovered]
    # Where --gpu names only the cards of some configs, it is not meant for the others.
    meant = [target for target in gathered if not target.devices.are_elsewhere] or gathered
    passed_over = [target for target in gathered if all(target is not other for other in meant)]
    drafts = [make_draft(corrected_by(target, target.logs)) for target in meant]
    matches = [_matches(host, draft) for draft in drafts]
    targets: list[TargetPlan] = []
    for at, draft in enumerate(drafts):
        later = zip(drafts[at + 1 :], matches[at + 1 :], strict=True)
        targets.append(plan_target(with_claims(draft, targets, later, passed_over), matches[at], draft.logs))
    if given_log:
        at = _owner_of(given_log, targets)
        is_outdated = any(own.path == given_log.path and own.outdated for own in targets[at].logs)
        given = [given_log._replace(outdated=is_outdated, was_given=True)]
        draft = replace(make_draft(corrected_by(meant[at], given)), claimed=targets[at].claimed)
        targets[at] = plan_target(draft, _matches(host, draft), given)
    findings = list(messages.on_host(facts, [target.file for target in passed_over]))
    for planned in targets:
        seen = [*messages.on_target(planned), *_barriers(host, planned), *_restarts(host, planned)]
        findings += messages.about(planned, seen)
    return HostPlan(**vars(facts), host=host, targets=targets, findings=merged(findings))


def _gather(host: Host, facts: HostFacts, target: Target, rewritten: Sequence[HostPath]) -> TargetFacts:
    setup = gather_setup(host, facts, target)
    found = gather_target(host, facts, setup, wanted_lib_dirs(setup))
    outdated = [log._replace(outdated=True) for log in found.logs]
    return replace(found, logs=outdated) if found.file in rewritten else found


def _matches(host: Host, draft: Draft) -> list[Match]:
    return [_match(host, draft, arch) for arch in draft.served]


def _match(host: Host, draft: Draft, arch: str) -> Match:
    """Match a table.

    Carrying one reads megabytes of the kernel index, so it is tried only where none fits.
    """
    match = match_table(draft, arch)
    sources = tables_to_carry(draft, match)
    if not sources:
        return match
    build = open_build(host, draft, draft.base, match.library.blas, arch)
    if build.obstacle:
        return match
    return match_table(draft, arch, best_first(draft, match, _carry(draft, build, sources)))


def _carry(draft: Draft, build: Build, sources: Sequence[TableFile]) -> Iterator[CarryAttempt]:
    """Try each table whose kernels' names are known, until one serves whole."""
    for source in sources:
        if not (names := known_names(source, draft.tables)):
            continue
        try:
            attempt = CarryAttempt(source, carry_to(build, source, names, draft.state))
        except NotCarried as cause:
            attempt = CarryAttempt(source, why_not=str(cause))
        yield attempt
        if ends_the_search(attempt):
            return


def _owner_of(log: Log, targets: Sequence[TargetPlan]) -> int:
    """Find the target that names a log, else the one that it agrees with best."""

    def distance(at: int) -> tuple[bool, int]:
        is_own = any(own.path == log.path for own in targets[at].logs)
        return not is_own, review_log(targets[at], log.start).faults if log.start else 0

    return min(range(len(targets)), key=distance)


def _restarts(host: Host, target: TargetPlan) -> Iterator[Finding]:
    """Find a Strata that was started before its settings or its table last changed."""

    def look() -> str | None:
        tables = (card.today.file.path for card in target.cards if card.today.file)
        changed = max(file.modified() for file in (target.file, *tables))
        names = (None, target.config.path.name) if target.config else None
        ours = (found for found in find_running(target) if not names or found.config in names)
        return next((str(found) for found in ours if found.started < changed - _START_SLACK), None)

    is_seen = all(card.evidence == "loaded" for card in target.cards)  # by a log that is newer than those
    if not is_seen and (
        strata := host.observe("running", target.file, look=look if host.live else lambda: None)
    ):
        yield messages.needs_restart(strata, target.file)


def _barriers(host: Host, target: TargetPlan) -> Iterator[Finding]:
    """Find the tables that root can read, and the config's owner cannot."""
    owner = (
        users.owner_of_new_files(host, target.config.path) if target.config and not host.captured else None
    )
    places: list[HostPath] = [placed.place for placed in target.placements if placed.place.tree is host.tree]
    for place in places:
        if owner and (barrier := users.barrier(owner, place)):
            yield messages.unreadable_for(owner.uid, place, barrier)
