"""One table as the `tables` commands tell of it."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import Literal, NamedTuple

from strata_setup.actions.outcome import Outcome, for_user
from strata_setup.catalog import shapes
from strata_setup.catalog.ids import Build, Fit, Ids
from strata_setup.catalog.kernels import find_kernels
from strata_setup.catalog.table import Table, file_names
from strata_setup.engine import model
from strata_setup.engine.objections import Cause, Objection, header_objection
from strata_setup.facts.offers import Offer
from strata_setup.findings import Finding
from strata_setup.host.paths import HostPath
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.plan import Plan
from strata_setup.planner.verdicts import Verdict


class Review(NamedTuple):
    offer: Offer
    passes: bool  # it serves this host; for `tables check`, it is valid
    reason: str
    ids: Ids = "unchecked"
    findings: Sequence[Finding] = ()  # of `tables check`
    cause: Cause | Literal["outranked"] | None = None  # of its not serving

    @property
    def when(self) -> float | None:
        """Only a kept table has a date."""
        return self.offer.kept.when if self.offer.kept and not self.offer.is_new else None


class Reviewed(NamedTuple):
    outcome: Outcome
    reviews: Sequence[Review]


def reviewed(
    plan: Plan,
    reviews: Sequence[Review],
    findings: Iterable[Finding] = (),
    written: Sequence[HostPath] = (),
    verdict_key: str = "serves",
) -> Reviewed:
    more = {"files": [_document(review, verdict_key) for review in reviews]}
    return Reviewed(Outcome(plan, for_user(plan.common, findings), written=written, more=more), reviews)


def review_for_host(plan: Plan, offer: Offer) -> Review:
    """Where configs differ, a table that serves any of them serves."""
    configs = plans_with_card(plan, offer.file.table) or [config.plan for config in plan.configs]
    return max((review_for(config, offer) for config in configs), key=lambda review: review.passes)


def review_for(plan: ConfigPlan, offer: Offer) -> Review:
    file, table = offer.file, offer.file.table
    if not table:
        return Review(offer, False, f"the engine would refuse it ({file.problem})")
    for verdict in plan.verdicts:
        if verdict.offer and verdict.offer.file.data == file.data:
            return Review(offer, verdict.state == "matched", _as_planned(verdict), verdict.fit.ids)
    own = verdict_for(plan, table.arch)
    if not own:
        return Review(offer, False, f"no selected card is a {table.arch}")
    if not own.match.library.version:
        return Review(offer, False, f"the version of {own.match.library} is unknown")
    if offer.found_nothing:
        return Review(offer, False, "it stands for a tuning run that found nothing faster")
    fit, objection = judged(plan, own, offer)
    if own.offer and own.offer.record and f"({file.id})" in (own.offer.record.source or ""):
        return Review(offer, False, f"it is carried to this build as {own.offer.file.id}", fit.ids)
    if objection:
        return Review(offer, False, objection.reason, fit.ids, cause=objection.cause)
    if obstacle := _obstacle(own, offer, table):
        return Review(offer, False, obstacle, fit.ids)
    return Review(offer, False, "fits, but another comes first", fit.ids, cause="outranked")


def judged(plan: ConfigPlan, verdict: Verdict, offer: Offer) -> tuple[Fit, Objection | None]:
    """What the engine would make of a table on a card, whether the plan has looked at that table or not."""
    file, library, fit = offer.file, verdict.match.library, Fit("unchecked")
    if file.table and file.table.rows and not header_objection(file.table, verdict.arch, library):
        build = plan.scenario.shelf.builds[library.blas, verdict.arch]
        fit = plan.launch.fits.get((file.data, verdict.arch)) or build.check(file)
    launch = plan.launch._replace(fits={(file.data, verdict.arch): fit})
    return fit, model.judge(launch, file, library.blas, verdict.arch)


def verdict_for(plan: ConfigPlan, arch: str) -> Verdict | None:
    return next((verdict for verdict in plan.verdicts if verdict.arch == arch), None)


def plans_with_card(plan: Plan, table: Table | None) -> list[ConfigPlan]:
    return [config.plan for config in plan.configs if table and verdict_for(config.plan, table.arch)]


def build_for(plan: ConfigPlan, table: Table) -> Build:
    """The build that a config loads, for a table's architecture. There need be no such card."""
    if build := plan.scenario.shelf.builds.get((table.blas, table.arch)):
        return build
    host, library = plan.facts.common.host, plan.scenario.order.libraries[table.blas]
    return Build(host, library, table.arch, find_kernels(host, library, table.arch, plan.launch.env))


def is_well_named(offer: Offer, table: Table) -> bool:
    return offer.file.path.name in file_names(table.arch, table.blas, table.version)


def _as_planned(verdict: Verdict) -> str:
    if verdict.active:
        return "in use"
    if verdict.state == "missing":
        return "it covers none of the shapes that the engine computes"
    return "the one to use" if verdict.state == "matched" else f"fits, but is {verdict.state}"


def _obstacle(verdict: Verdict, offer: Offer, table: Table) -> str | None:
    if verdict.planned.broken == "no-loader":
        return "this engine takes none"
    if verdict.planned.broken in ("not-built", "no-kernels"):
        return "the engine cannot run on this card"
    if table.revision != 1:
        return "fits, but a V2 table is never picked"
    if not is_well_named(offer, table) and offer.may_be_picked:
        return f"fits, but is not named {table.name}"
    return None


def _document(review: Review, verdict_key: str) -> dict[str, object]:
    offer, table, when = review.offer, review.offer.file.table, review.when
    return {
        "id": None if offer.file.data is None else offer.file.id,
        "path": str(offer.file.path),
        "origin": offer.origin,
        "provenance": offer.provenance,
        "when": datetime.fromtimestamp(when, timezone.utc).isoformat(timespec="seconds") if when else None,
        "arch": table.arch if table else None,
        "library": table.blas.name if table else None,
        "version": table.blas.json_version(table.version) if table else None,
        "rows": len(table.rows) if table else None,
        "shapes": len(shapes.covered(table)) if table else None,
        "engine_shapes": len(shapes.engine_shapes(table.blas)) if table else None,
        "ids": review.ids,
        verdict_key: review.passes,
        "reason": review.reason,
    }
