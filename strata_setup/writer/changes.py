"""What a plan would do to each file, worked out from the files as they are at this moment."""

import codecs
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatch
from typing import Literal, NamedTuple

from strata_setup.catalog.files import from_bytes
from strata_setup.engine.config import RunConfig, is_run_config, parse_config
from strata_setup.engine.variables import OURS
from strata_setup.errors import BadInput, SetupError
from strata_setup.facts.common import CommonFacts
from strata_setup.facts.offers import Offer
from strata_setup.host.paths import HostPath, digest, parse_json
from strata_setup.planner.config_plan import ConfigPlan
from strata_setup.planner.plan import Plan
from strata_setup.state.journal import Edit
from strata_setup.state.kept import RECORD
from strata_setup.state.ledger import Kind, Ledger
from strata_setup.writer import formats
from strata_setup.writer.files import OTHER_STATE_DIR, Replacement, replacement
from strata_setup.writer.merge import merge

TO_OUTPUT = "write the variables to a file of your own with --output FILE"


class Change(NamedTuple):
    file: Replacement
    kind: (
        Kind | Literal["kept", "backup"]
    )  # a kept table stays at an undo: another config may name it by then
    edits: Sequence[Edit] = ()  # in a run config
    backup: HostPath | None = None  # where the text goes that someone else had in an env file
    restores: bool = False  # that text


def changes(plan: Plan, ledger: Ledger | None = None) -> list[Change]:
    """Tables come first, so that no config ever names one that is not there yet."""
    ledger = ledger or plan.common.ledger
    plans = [config.plan for config in plan.configs if config.plan.verdicts]
    parcels = [parcel for each in plans for parcel in each.delivery.parcels]
    tables = {parcel.offer.file.path: parcel.offer for parcel in parcels if parcel.offer.is_new}
    tables |= {parcel.place: parcel.offer for parcel in parcels if parcel.is_copy}
    found = [_table(plan.common, ledger, path, offer) for path, offer in tables.items()]
    for each in plans:
        if plan.common.env_file:
            found += _env_file(each, ledger)
        elif each.facts.config:
            found.append(_config(each, each.facts.config))
    return [change for change in found if change.file.old != change.file.new]


def paths_of(found: Iterable[Change]) -> list[HostPath]:
    return [change.file.path for change in found]


def rendered(plan: ConfigPlan, form: str, settings: Mapping[str, str]) -> bytes:
    """An env file with these of our variables."""
    host, folders = plan.facts.common.host, [str(folder) for folder in plan.scenario.order.folders]
    return formats.render(form, formats.Variables(settings, host.loader_variable, folders, host.separator))


def _table(common: CommonFacts, ledger: Ledger, path: HostPath, offer: Offer) -> Change:
    file = replacement(path, offer.file.data)
    if file.old not in (None, file.new) and not _is_ours(file, ledger):
        raise SetupError(
            f"{path} is not the file that we expected, and is left as it is", "move it away, or run again"
        )
    if common.state.holds(path) and not any(
        each.engine and each.engine.tuning == path.parent for each in common.launchers
    ):
        return Change(file._replace(fix=OTHER_STATE_DIR), "kept")
    return Change(file, "copy")


def _env_file(plan: ConfigPlan, ledger: Ledger) -> Iterator[Change]:
    common, path = plan.facts.common, plan.facts.file
    file = replacement(path, rendered(plan, plan.wishes.choices.format, plan.delivery.settings))
    file = file._replace(trusted=path.parent != common.state.path)
    if what := _needed_elsewhere(common, file):
        raise BadInput(f"--output names {path}, which is {what}", "give another file, or leave --output out")
    if not file.old or file.old == file.new or _is_ours(file, ledger) or _is_ours(file, common.ledger):
        yield Change(file, "env")
        return
    # Someone else's text may hold secrets, so it goes beside the file and not into the journal.
    stem = f"{path.name}.{digest(file.old)[:8]}"
    names = itertools.chain([f"{stem}.old"], (f"{stem}.{number}.old" for number in itertools.count(2)))
    backups = (replacement(path.parent / name, file.old) for name in names)
    backup = next(each for each in backups if each.old in (None, each.new))  # never one that has been edited
    yield Change(backup._replace(private=True, trusted=True), "backup")
    yield Change(file, "env", backup=backup.path)


def _needed_elsewhere(common: CommonFacts, file: Replacement) -> str | None:
    """What a file is, if a saved copy would not make up for replacing it."""
    path, old, state = file.path, file.old or b"", common.state
    engines = [launcher.engine for launcher in common.launchers if launcher.engine]
    if any(listed.same(path) for engine in engines for listed in engine.listed):
        return "listed in the engine's manifest: the engine would not start if it changed"
    if any(map(path.same, (state.ledger, state.journal, state.unfinished, state.benchmarks))):
        return "one of strata-setup's own records"
    if state.holds(path) and path.name.endswith((".txt", RECORD)):
        return "where strata-setup keeps a table"
    is_named_as_config = fnmatch(path.resolve().name, "strata-*.json")
    config_folders = [each.config.path.parent for each in common.launchers if each.config]
    if is_named_as_config and any(map(path.parent.same, [*config_folders, *(each.home for each in engines)])):
        return "named as a run config is"
    if not old or _is_ours(file, common.ledger):
        return None
    if is_run_config(path.peek_json()) or (is_named_as_config and not path.peek_json()):
        return "a run config"
    if from_bytes(path, old).table:
        return "a tuning table"
    is_utf16 = old.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "no text file" if b"\0" in old and not is_utf16 else None


def _config(plan: ConfigPlan, planned: RunConfig) -> Change:
    path, settings, lib_dirs = planned.path, plan.delivery.settings, tuple(plan.scenario.order.lib_dirs)
    text = path.read_text()
    now = parse_config(plan.facts.common.host, path, parse_json(text, path))
    is_same_engine = now and (now.exe, now.gpus) == (planned.exe, planned.gpus)
    if not (now and is_same_engine and now.lib_dirs in (planned.lib_dirs, lib_dirs)):
        raise SetupError(f"{path} changed while we were planning; it is left as it is now", "run again")
    # What someone has set since, and we never meant to change, stays. What has been lost since comes back.
    meant = [name for name in OURS if settings.get(name) != planned.env.get(name) or name not in now.env]
    merged, edits = merge(text, lib_dirs, {name: settings.get(name) for name in meant})
    return Change(Replacement(path, text.encode(), merged.encode(), fix=TO_OUTPUT), "config", edits)


def _is_ours(file: Replacement, ledger: Ledger) -> bool:
    line = ledger.line(file.path)
    return bool(line and file.old is not None and digest(file.old) == line.sha256)
