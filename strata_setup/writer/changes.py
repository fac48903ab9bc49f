"""What a plan would do to each file, worked out from the files as they are at this moment."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatch
from typing import Literal, NamedTuple

from strata_setup.catalog.files import TableFile, from_bytes
from strata_setup.engine.config import CONFIG_NAMES, RunConfig, is_run_config, parse_config
from strata_setup.engine.env_formats import Variables, render
from strata_setup.engine.variables import OURS
from strata_setup.errors import BadInput, SetupError
from strata_setup.facts.settings import open_env_file
from strata_setup.host.paths import HostPath, parse_json
from strata_setup.planner.plan import TargetPlan
from strata_setup.planning import HostPlan
from strata_setup.state.folder import RECORD
from strata_setup.state.ledger import Edit, Kind, Ledger
from strata_setup.writer.files import OTHER_STATE_DIR, Replacement, replacement
from strata_setup.writer.jsonedit import merge


class Change(NamedTuple):
    """What a write or an undo does to one file."""

    file: Replacement
    kind: (
        Kind | Literal["kept", "backup"]
    )  # a kept table stays at an undo: another config may name it by then
    edits: Sequence[Edit] = ()  # in a run config
    restores: bool = False  # someone else's text, which an earlier release had saved beside the file


def changes(plan: HostPlan, ledger: Ledger | None = None) -> list[Change]:
    """List what a write would change.

    Tables are first, so that no config ever names one that is not there.
    """
    ledger = ledger or plan.ledger
    targets = [target for target in plan.targets if target.cards]
    placements = [placed for target in targets for placed in target.placements]
    tables = {placed.table.path: placed.table for placed in placements if placed.table.is_new}
    tables |= {placed.place: placed.table for placed in placements if placed.is_copy}
    found = [_table(plan, ledger, path, table) for path, table in tables.items()]
    for target in targets:
        if target.env_file:
            found.append(_env_file(plan, target))
        elif target.config:
            found.append(_config(plan, target, target.config))
    return [change for change in found if change.file.old != change.file.new]


def paths_of(found: Iterable[Change]) -> list[HostPath]:
    return [change.file.path for change in found]


def render_env_file(target: TargetPlan, form: str, variables: Mapping[str, str]) -> bytes:
    """Return an env file with these of our variables, and the target's library folders."""
    return render(form, _variables(target, variables))


def _table(plan: HostPlan, ledger: Ledger, path: HostPath, table: TableFile) -> Change:
    file = replacement(path, table.data)
    if not (table.data or b"").startswith(file.old or b"") and not ledger.owns(path, file.old):
        message = f"{path} is not the file that we expected, and is left as it is"
        raise SetupError(message, "move it away, or run again")
    is_in_tuning = any(target.engine and target.engine.tuning == path.parent for target in plan.discovered)
    if plan.state.holds(path) and not is_in_tuning:
        return Change(file._replace(fix=OTHER_STATE_DIR), "kept")
    return Change(file, "copy")


def _env_file(plan: HostPlan, target: TargetPlan) -> Change:
    path = target.file
    file = replacement(path, None)._replace(trusted=path.parent != plan.state.path)
    if what := _needed_elsewhere(plan, file):
        raise BadInput(f"--output names {path}, which is {what}", "give another file, or leave --output out")
    has_folders = [*target.written_lib_dirs] == _variables(target, {}).lib_dirs
    is_known_by_values = plan.host.captured and has_folders  # a report holds those, and not the file's text
    if (target.is_held or is_known_by_values) and target.variables == target.written:
        return Change(file._replace(new=file.old), "env")
    now = open_env_file(plan.host, file.old or b"", target.record, plan.options.format)
    try:
        return Change(
            file._replace(
                new=now.with_variables(target.choices.format, _variables(target, target.variables))
            ),
            "env",
        )
    except BadInput as error:
        raise BadInput(f"cannot write {path}: {error}", error.cure) from None


def _variables(target: TargetPlan, env: Mapping[str, str]) -> Variables:
    return Variables(env, [*map(str, target.after.folders)], target.windows)


def _needed_elsewhere(plan: HostPlan, file: Replacement) -> str | None:
    """Say what a file is, if it is no env file."""
    path, old, state = file.path, file.old or b"", plan.state
    engines = [target.engine for target in plan.discovered if target.engine]
    if any(listed.same(path) for engine in engines for listed in engine.listed):
        return "listed in the engine's manifest: the engine would not start if it changed"
    if any(map(path.same, (state.ledger, state.journal, state.intent_log, state.benchmarks))):
        return "one of strata-setup's own records"
    if state.holds(path) and path.name.endswith((".txt", RECORD)):
        return "where strata-setup keeps a table"
    is_named_as_config = fnmatch(path.resolve().name, CONFIG_NAMES)
    config_folders = [target.config.path.parent for target in plan.discovered if target.config]
    if is_named_as_config and any(map(path.parent.same, [*config_folders, *(one.home for one in engines)])):
        return "named as a run config is"
    if not old:
        return None
    if is_run_config(path.peek_json()) or (is_named_as_config and not path.peek_json()):
        return "a run config"
    if from_bytes(path, old).table:
        return "a tuning table"
    return "not UTF-8 text" if b"\0" in old else None


def _config(plan: HostPlan, target: TargetPlan, planned: RunConfig) -> Change:
    path, variables, lib_dirs = planned.path, target.variables, tuple(target.after.lib_dirs)
    text = path.read_text()
    now = parse_config(plan.host, path, parse_json(text, path))
    is_same_engine = now and now.exe == planned.exe and (planned.launch or now.gpus == planned.gpus)
    if not (now and is_same_engine and now.lib_dirs in (planned.lib_dirs, lib_dirs)):
        raise SetupError(f"{path} changed while we were planning; it is left as it is now", "run again")
    # What someone has set since, and we never meant to change, stays. What has been lost since comes back.
    meant = [name for name in OURS if variables.get(name) != planned.env.get(name) or name not in now.env]
    merged, edits = merge(text, lib_dirs, {name: variables.get(name) for name in meant} | target.switch_edits)
    fix = "write the variables to a file of your own with --output FILE"
    return Change(Replacement(path, text.encode(), merged.encode(), fix=fix), "config", edits)
