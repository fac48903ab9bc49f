"""`tables add`: keep a table in the user's library. With `--from-rocm`, carry it to this build first."""

from msgspec.structs import replace

from strata_setup.actions.listener import Listener
from strata_setup.actions.planning import plan_for
from strata_setup.actions.tables.admission import (
    CARRIED,
    Admitted,
    admit,
    check_ids,
    misfit,
    misfit_cause,
    other_shapes,
    record_for,
)
from strata_setup.actions.tables.outlook import outlook
from strata_setup.actions.tables.review import Reviewed, build_for, plans_with_card
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.carry import NotCarried, names_in
from strata_setup.catalog.ids import Build
from strata_setup.catalog.kernels import find_kernels
from strata_setup.errors import BadInput
from strata_setup.facts.carrying import carried
from strata_setup.facts.offers import Offer, find_offers
from strata_setup.findings import Finding, warning
from strata_setup.host import rocm
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.versions import Library, header_version
from strata_setup.options import Options, StrPath
from strata_setup.planner.plan import Plan
from strata_setup.writer import library
from strata_setup.writer.keep import now


def add_table(
    options: Options, listener: Listener, file: StrPath, from_rocm: StrPath | None = None
) -> Reviewed:
    plan = plan_for(options)
    host = plan.common.host
    source = admit(host.locate(file))
    findings = [*source.findings, *other_shapes(source.file, source.table, "It is kept, but not picked.")]
    if from_rocm:
        origin = _build_in(host, host.locate(from_rocm), source)
        offers = _carried_here(plan, source, origin)
        findings += _on_carrying(source, origin, offers)
    else:
        fit, build = check_ids(plan, source.file, source.table)
        if build and fit.ids == "misfit":
            raise misfit(source.file, fit, build)
        offers = [source.offer]
    listener.wrote(library.store(plan.common, [_as_newest(plan, offer) for offer in offers]))
    return outlook(plan, [offer.file.id for offer in offers], findings, listener)


def _as_newest(plan: Plan, offer: Offer) -> library.Entry:
    """Of the user's tables, the one added or tuned last comes first."""
    table = offer.file.table
    assert table
    record = record_for(plan, offer, table)
    rivals = find_offers(plan.common, None, table.name.removesuffix(".txt"))
    newest = next((each for each in rivals if each.is_users_work), None)
    if not (newest and newest.record and newest.file.data == offer.file.data):
        record = replace(record, chosen=now())
    return library.Entry(offer.file, record)


def _build_in(host: Host, folder: HostPath, source: Admitted) -> Build:
    """Only its kernel index is read: nothing of that ROCm is loaded."""
    if source.table.blas is not HIPBLASLT:
        raise BadInput(f"{source.file.path} is a rocBLAS table, and only hipBLASLt's can be carried")
    folder.require_folder("--from-rocm")
    installs = filter(None, (rocm.install_at(host, root, "--from-rocm") for root in (folder, folder / "usr")))
    paths = (rocm.library_in(lib_dir, HIPBLASLT.name) for install in installs for lib_dir in install.lib_dirs)
    path = next(filter(None, paths), None)
    if not path:
        raise BadInput(
            f"--from-rocm {folder} holds no hipBLASLt", "give a ROCm's top folder, such as /opt/rocm-7.2.4"
        )
    found = Library(HIPBLASLT, path, header_version(HIPBLASLT, rocm.prefix_of(path.parent)))
    build = Build(host, found, source.table.arch, find_kernels(host, found, source.table.arch, {}))
    fit = build.check(source.file)
    if fit.ids == "misfit":
        cause = misfit_cause(source.file, fit, build)
        raise BadInput(f"{source.file.path} was not made with the ROCm in {folder}: there, {cause}")
    if fit.ids == "unchecked":
        raise BadInput(f"the {build.arch} kernels of the ROCm in {folder} cannot be named: {fit.detail}")
    return build


def _carried_here(plan: Plan, source: Admitted, origin: Build) -> list[Offer]:
    """One for each build that the configs load. A table that carrying would not change is added as it is."""
    configs = plans_with_card(plan, source.table) or [config.plan for config in plan.configs]
    offers, causes = {}, []
    for build in (build_for(config, source.table) for config in configs):
        try:
            offer = carried(plan.common, build, source.offer, names_in(origin.index, source.table))
        except NotCarried as cause:
            causes.append(f"{build.library}: {cause}")
        else:
            offer = source.offer if offer.file.table == source.table else offer
            offers[offer.file.data] = offer
    if not offers:
        raise BadInput(f"{source.file.path} cannot be carried to {causes[0]}")
    return list(offers.values())


def _on_carrying(source: Admitted, origin: Build, offers: list[Offer]) -> list[Finding]:
    findings = []
    if origin.library.version not in (None, source.table.version):
        made_for = HIPBLASLT.label(source.table.version)
        message = f"{source.file.path} is for {made_for}, but --from-rocm has {origin.library}."
        findings.append(
            warning("from-rocm-other-version", f"{message} Its ids may name other kernels there.")
        )
    if any(offer.provenance == "carried" for offer in offers):
        findings.append(CARRIED)
    return findings
