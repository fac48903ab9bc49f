"""Every table that a plan can reach, and whether it serves this host: `tables list`."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import NamedTuple

from strata_setup.actions.document import FileInfo
from strata_setup.actions.result import Result, for_user
from strata_setup.catalog import shapes
from strata_setup.catalog.files import TableFile, distinct
from strata_setup.catalog.ids import Fit, Ids
from strata_setup.catalog.table import Table, file_names
from strata_setup.engine import model
from strata_setup.engine.model import Cause
from strata_setup.errors import LIST, BadInput
from strata_setup.facts.carrying import check_table
from strata_setup.findings import Finding
from strata_setup.options import Options
from strata_setup.planner.cards import CardPlan
from strata_setup.planner.messages.wording import why_not
from strata_setup.planner.plan import TargetPlan
from strata_setup.planning import HostPlan, plan_for


class Review(NamedTuple):
    """One table, as the `tables` commands tell of it."""

    file: TableFile
    passes: bool  # it serves this host; for `tables check`, it is valid
    reason: str
    ids: Ids = "unchecked"
    findings: Sequence[Finding] = ()  # of `tables check`
    cause: Cause | None = None  # of its not serving
    is_outranked: bool = False  # it fits, but another comes first

    @property
    def when(self) -> float | None:
        """When it was tuned or added. Only a kept table has a date."""
        return None if self.file.is_new else self.file.when


def list_tables(options: Options) -> Result[Review]:
    plan = plan_for(options)
    return result_of(
        plan, [review_for_host(plan, file) for file in distinct(all_tables(plan))], plan.findings
    )


def result_of(
    plan: HostPlan, reviews: Sequence[Review], findings: Iterable[Finding], *, is_check: bool = False
) -> Result[Review]:
    files = [_info(plan, review, is_check=is_check) for review in reviews]
    return Result(plan, for_user(plan, findings), items=reviews, keys={"files": files})


def all_tables(plan: HostPlan) -> list[TableFile]:
    """List every table, the planned ones first. One content may come several times, from several places."""
    planned = [card.table for card in plan.cards if card.table]
    given = [file for target in plan.targets for file in target.before.files.values() if file.path.is_file()]
    return [*planned, *(file for target in plan.targets for file in target.tables), *given]


def with_id(plan: HostPlan, table_id: str) -> list[TableFile]:
    """List one content, in each place where it lies."""
    return [file for file in all_tables(plan) if file.data is not None and file.id == table_id.lower()]


def unknown_id(table_id: str) -> BadInput:
    return BadInput(f"no table has the id {table_id}", LIST)


def cards_for(plan: HostPlan, file: TableFile) -> list[tuple[TargetPlan, CardPlan]]:
    """List the planned cards of a table's architecture."""
    arch = file.table.arch if file.table else None
    return [(target, card) for target in plan.targets for card in target.cards if card.arch == arch]


def targets_for(plan: HostPlan, file: TableFile) -> Sequence[TargetPlan]:
    """List the targets with a card of a table's architecture; if there is none, all."""
    return [target for target, _ in cards_for(plan, file)] or plan.targets


def review_for_host(plan: HostPlan, file: TableFile) -> Review:
    """Review a table. Where configs differ, one that serves any of them serves."""
    reviews = (review_for(plan, target, file) for target in targets_for(plan, file))
    return max(reviews, key=lambda review: review.passes)


def review_for(plan: HostPlan, target: TargetPlan, file: TableFile) -> Review:
    if not file.table:
        return Review(file, False, f"the engine would refuse it ({file.problem})")
    if file.is_damaged:
        return Review(file, False, "it is damaged: its sha256 is not the one in its record")
    for user in target.cards:
        if user.table and user.table.data == file.data:
            return Review(file, user.state == "matched", _as_planned(user), user.fit.ids)
    heirs = [user for user in target.cards if _is_carried_from(user.table, file)]
    if not (card := target.card(file.table.arch)):
        if heirs:
            return Review(file, True, f"it is carried to its sibling {heirs[0].arch}")
        return Review(file, False, f"no selected card is a {file.table.arch}")
    if not card.library.version:
        return Review(file, False, f"the version of {card.library} is unknown")
    if file.found_nothing:
        return Review(file, False, "it stands for a tuning run that found nothing faster")
    fit, cause = judge(plan, target, card, file)
    if card.table and _is_carried_from(card.table, file):
        return Review(file, False, f"it is carried to this build as {card.table.id}", fit.ids)
    if cause:
        return Review(file, False, why_not(file, cause, card.arch, card.library), fit.ids, cause=cause)
    if obstacle := _obstacle(card, file):
        return Review(file, False, obstacle, fit.ids)
    return Review(file, False, "fits, but another comes first", fit.ids, is_outranked=True)


def _is_carried_from(table: TableFile | None, source: TableFile) -> bool:
    return bool(table and table.record and table.record.source_id == source.id)


def judge(plan: HostPlan, target: TargetPlan, card: CardPlan, file: TableFile) -> tuple[Fit, Cause | None]:
    """Say what the engine would make of a table on a card, whether the plan has looked at it or not."""
    blas, fit = card.library.blas, Fit("unchecked")
    if file.rows and not model.judge_header(file.parsed, card.arch, card.library):
        fit = check_table(plan.build(target, blas, card.arch), file, target.tables)
    return fit, model.judge(target.after._replace(fits={(file.data, card.arch): fit}), file, blas, card.arch)


def coverage(plan: HostPlan, table: Table) -> tuple[int, int]:
    """Count a model's shapes in a table, and all of them: for the host's model that it covers best."""
    models = [target.model for target in plan.discovered if target.config and target.model.is_known]
    counts = [
        (len(model.covered_by(table)), len(model.shapes(table.blas)))
        for model in models or [shapes.model_of(table)]
    ]
    return max(counts)


def is_well_named(file: TableFile) -> bool:
    table = file.parsed
    return file.path.name in file_names(table.arch, table.blas, table.version)


def _as_planned(card: CardPlan) -> str:
    if card.active:
        return "in use"
    if card.state == "missing":
        return "it covers none of the shapes that the engine computes"
    return "the one to use" if card.state == "matched" else f"fits, but is {card.state}"


def _obstacle(card: CardPlan, file: TableFile) -> str | None:
    if card.planned.cause is Cause.NO_LOADER:
        return "this engine takes none"
    if card.planned.cause in (Cause.NOT_BUILT, Cause.NO_KERNELS):
        return "the engine cannot run on this card"
    if card.slower and card.slower.data == file.data:
        return "fits, but the engine was measured to be slower with it"
    if file.parsed.revision != 1:
        return "fits, but a V2 table is never picked"
    if not is_well_named(file) and file.may_be_picked:
        return f"fits, but is not named {file.parsed.name}"
    return None


def _info(plan: HostPlan, review: Review, *, is_check: bool) -> FileInfo:
    file, table, when = review.file, review.file.table, review.when
    covered, wanted = coverage(plan, file.parsed) if table else (None, None)
    info: FileInfo = {
        "id": None if file.data is None else file.id,
        "path": str(file.path),
        "origin": file.origin,
        "provenance": file.provenance,
        "when": datetime.fromtimestamp(when, timezone.utc).isoformat(timespec="seconds") if when else None,
        "arch": table.arch if table else None,
        "library": table.blas.name if table else None,
        "version": table.blas.json_version(table.version) if table else None,
        "rows": len(table.rows) if table else None,
        "shapes": covered,
        "engine_shapes": wanted,
        "ids": review.ids,
        "reason": review.reason,
    }
    return {**info, "valid": review.passes} if is_check else {**info, "serves": review.passes}
