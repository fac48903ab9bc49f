"""`tables export`: the tables in use as Strata's repository takes them, and the text of a pull request."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from strata_setup.actions.listener import Listener
from strata_setup.actions.outcome import Outcome, for_user
from strata_setup.actions.planning import plan_for
from strata_setup.actions.tables import pull_request
from strata_setup.actions.tables.contribution import Contribution, contribution
from strata_setup.errors import BadInput, Exit
from strata_setup.findings import Finding, error, note, warning
from strata_setup.fixes import BENCH, TUNE, WRITE
from strata_setup.host import users
from strata_setup.host.paths import HostPath, digest
from strata_setup.options import Options, StrPath
from strata_setup.planner.plan import Plan
from strata_setup.planner.wording import whose
from strata_setup.writer import transaction
from strata_setup.writer.files import Replacement, replacement

PULL_REQUEST = "PR.md"


class Exported(NamedTuple):
    outcome: Outcome
    files: Sequence[HostPath] = ()  # whether they had to be written or not


def export_table(options: Options, listener: Listener, folder: StrPath) -> Exported:
    plan = plan_for(options)
    common, contributions = plan.common, _contributions(plan)
    if not contributions:
        findings = for_user(common, [_nothing_to_export(plan)] if plan.verdicts else plan.findings)
        return Exported(Outcome(plan, findings, exit_code=Exit.UNTUNED if plan.verdicts else Exit.NO_GPU))
    target = common.host.locate(folder)
    if target.exists():
        target.require_folder("the export's folder")
    contents = {each.table.name: each.data for each in contributions}
    contents[PULL_REQUEST] = pull_request.render(contributions)
    files = [replacement(target / name, data) for name, data in contents.items()]
    _require_ours(files)
    changed = [file for file in files if file.old != file.new]
    transaction.replace_all(changed, users.owner_of_new_files(common.host))
    listener.wrote([file.path for file in changed])
    findings = for_user(common, [finding for each in contributions for finding in _advice(each)])
    return Exported(Outcome(plan, findings, written=listener.written), [file.path for file in files])


def _nothing_to_export(plan: Plan) -> Finding:
    if any(verdict.state == "off" and verdict.offer for verdict in plan.verdicts):
        message = "The table is switched off, and only one that is in use is exported."
        return error("nothing-to-export", message, WRITE.plus("--on"))
    return error("nothing-to-export", "No card has a table, so there is none to export.", TUNE)


def _contributions(plan: Plan) -> list[Contribution]:
    """Where configs share a table, the one with the most to show for it speaks."""
    found = [
        contribution(config, verdict)
        for config in plan.configs
        for verdict in config.plan.verdicts
        if verdict.state == "matched"
    ]
    by_name: dict[str, Contribution] = {}
    for each in sorted(found, key=lambda each: (not each.benchmark, not each.proof)):
        if by_name.setdefault(each.table.name, each).table != each.table:
            raise BadInput(
                f"the run configs use different tables named {each.table.name}", "name one with --config"
            )
    return list(by_name.values())


def _require_ours(files: Sequence[Replacement]) -> None:
    """An earlier export is known by its PR.md, which is sealed and has each table's digest."""
    *tables, text = files
    is_sealed = pull_request.is_sealed(text.old or b"")
    foreign = [] if is_sealed or text.old is None else [text]
    for file in (file for file in tables if file.old not in (None, file.new)):
        if not (is_sealed and digest(file.old or b"").encode() in (text.old or b"")):
            foreign.append(file)
    if foreign:
        message = f"{foreign[0].path} is no export of ours, or has been changed since. Nothing was written"
        raise BadInput(message, "give another folder, or move that file away")


def _advice(each: Contribution) -> Iterator[Finding]:
    name = each.table.name
    if each.offer.provenance in ("shipped", "engine"):
        yield warning(
            "export-published",
            f"{name} is {whose(each.offer)}, so Strata may have it already.",
            TUNE.plus("--force"),
        )
    if not each.proof:
        fix = "start Strata with it, and export again" if each.is_active else WRITE
        yield note("export-incomplete", f"No log shows that the engine loads {name}.", fix)
    if not each.benchmark:
        yield note("export-incomplete", f"Prompt speed with {name} has not been measured.", BENCH)
    elif not any(prompt.verdict == "faster" for prompt in each.benchmark.prompt):
        yield warning(
            "export-no-gain", f"{name} was not faster in `bench`, and Strata ships only tables that are."
        )
