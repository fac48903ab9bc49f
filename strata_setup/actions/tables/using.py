"""`tables use`: choose a table for each planned config, from the next write on."""

import os
import re

from strata_setup.actions.listener import Listener
from strata_setup.actions.planning import plan_for
from strata_setup.actions.tables.admission import (
    CARRIED,
    FROM_ROCM,
    admit,
    misfit,
    other_shapes,
    record_for,
    require_keepable,
)
from strata_setup.actions.tables.inventory import everything, names_of, unknown_id, with_id
from strata_setup.actions.tables.outlook import outlook
from strata_setup.actions.tables.review import (
    Reviewed,
    build_for,
    is_well_named,
    judged,
    plans_with_card,
    verdict_for,
)
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.carry import Names, NotCarried
from strata_setup.catalog.files import ID_LENGTH
from strata_setup.catalog.table import Table
from strata_setup.errors import BadInput, NoGpu
from strata_setup.facts.carrying import carried
from strata_setup.facts.offers import Offer
from strata_setup.findings import Finding
from strata_setup.options import Options, StrPath
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.plan import Plan
from strata_setup.writer import library


def use_table(options: Options, listener: Listener, id_or_file: StrPath) -> Reviewed:
    plan = plan_for(options)
    known = everything(plan)
    by_id = with_id(known, os.fspath(id_or_file))
    source, findings = (min(by_id, key=_needs_copy), []) if by_id else _from_file(plan, id_or_file)
    table = source.file.table
    if not table:
        raise BadInput(f"the engine would refuse {source.file.path}: {source.file.problem}")
    require_keepable(source.file, table)
    names = names_of(known, table)
    chosen, refusals = [], []
    for config in _configs_for(plan, source, table):
        try:
            chosen.append((config.facts, _fitted(config, source, table, names, is_listed=bool(by_id))))
        except BadInput as refusal:
            refusals.append(refusal)
    if not chosen:
        raise refusals[0]
    offers = {offer.file.id: offer for _, offer in chosen}
    with_source = offers if by_id else {source.file.id: source, **offers}
    to_keep = filter(_needs_copy, with_source.values())
    pins = [library.Pin(facts.file, facts.line, table.arch, offer.file.id) for facts, offer in chosen]
    listener.wrote(library.store(plan.common, [_entry(plan, offer) for offer in to_keep], pins))
    findings += other_shapes(source.file, table, "With any other, the card runs untuned.")
    if any(offer is not source for offer in offers.values()):
        findings.append(CARRIED)
    return outlook(plan, list(offers), findings, listener)


def _from_file(plan: Plan, name: StrPath) -> tuple[Offer, list[Finding]]:
    path = plan.common.host.locate(name)
    if re.fullmatch(rf"[0-9a-fA-F]{{{ID_LENGTH}}}", os.fspath(name)) and not path.exists():
        raise unknown_id(os.fspath(name))
    admitted = admit(path)
    return admitted.offer, admitted.findings


def _configs_for(plan: Plan, source: Offer, table: Table) -> list[ConfigPlan]:
    if not plan.verdicts:
        raise NoGpu("no card was found to choose a table for", f"to do without one, give --arch {table.arch}")
    if configs := plans_with_card(plan, table):
        return configs
    archs = ", ".join(dict.fromkeys(verdict.arch for verdict in plan.verdicts))
    raise BadInput(f"{source.file.path} is for {table.arch}, and the selected cards are {archs}")


def _fitted(plan: ConfigPlan, source: Offer, table: Table, names: Names | None, *, is_listed: bool) -> Offer:
    """The table, or its copy for this config's build. Raises `BadInput`."""
    verdict, build, path = verdict_for(plan, table.arch), build_for(plan, table), source.file.path
    assert verdict
    if not verdict.match.library.version:
        raise BadInput(f"{path} cannot be judged: the version of {verdict.match.library} is unknown")
    fit, objection = judged(plan, verdict, source)
    if not objection or objection.cause == "shapes":  # the user knows which model they run
        return source
    if objection.cause == "misfit" and not (names and is_listed):
        raise misfit(source.file, fit, build)
    if objection.cause not in ("version", "misfit") or table.blas is not HIPBLASLT:
        raise BadInput(f"{path} cannot be used: {objection.reason}")
    if not names:
        raise BadInput(
            f"{path} cannot be used: {objection.reason}. Its kernels' names are not known", FROM_ROCM
        )
    try:
        return carried(plan.facts.common, build, source, names)
    except NotCarried as cause:
        if objection.cause == "misfit":
            raise misfit(source.file, fit, build) from None
        raise BadInput(f"{path} cannot be carried to {build.library}: {cause}") from None


def _needs_copy(offer: Offer) -> bool:
    """A choice must outlive the user's file, `--tables` and the engine's next update."""
    if offer.origin == "shipped":
        return False
    is_kept = offer.origin == "state" and not offer.is_new
    return not (is_kept and offer.file.table and is_well_named(offer, offer.file.table))


def _entry(plan: Plan, offer: Offer) -> library.Entry:
    assert offer.file.table
    return library.Entry(offer.file, record_for(plan, offer, offer.file.table))
