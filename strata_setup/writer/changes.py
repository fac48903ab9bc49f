"""What a plan would do to each file, worked out from the files as they are at this moment."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from strata_setup.catalog.store import Entry, digest
from strata_setup.engine.config import RunConfig, parse_config
from strata_setup.errors import BadInput, SetupError
from strata_setup.host.paths import HostPath, parse_json
from strata_setup.planner.delivery import Delivery
from strata_setup.planner.pipeline import Plan, Target
from strata_setup.writer import formats
from strata_setup.writer.atomic import Replacement, replacement
from strata_setup.writer.merge import Edit, merge

TO_OUTPUT = "write the variables to a file of your own with --output FILE"


class Change(NamedTuple):
    file: Replacement
    entry: Entry | None = None  # for the journal
    edits: Sequence[Edit] = ()  # in a run config


def changes(plan: Plan) -> list[Change]:
    """Copies come first, so that no config ever names a table that is not there yet."""
    survey = plan.survey
    written = {path: entries[-1] for path, entries in survey.store.history().items()}
    copies = {path: data for target in plan.targets for path, data in target.delivery.copies.items()}
    found = [_copy(plan, path, data, written.get(str(path), {})) for path, data in copies.items()]
    for target in (target for target in plan.targets if target.choices):
        if survey.env_file:
            found += _env_file(plan, survey.env_file, written.get(str(survey.env_file), {}))
        elif target.context.config:
            found.append(_config(target, target.context.config))
    return [change for change in found if change.file.old != change.file.new]


def paths_of(found: Iterable[Change]) -> list[HostPath]:
    return [change.file.path for change in found]


def variables_of(target: Target, delivery: Delivery) -> formats.Variables:
    host, folders = target.context.host, [str(folder) for folder in target.runtime.folders]
    return formats.Variables(delivery.variables, host.loader_variable, folders, host.separator)


def _copy(plan: Plan, path: HostPath, data: bytes, last: Entry) -> Change:
    file = replacement(path, data)
    if path.parent.parent == plan.survey.store.folder:  # stays at an undo: another config may name it by then
        return Change(file._replace(fix="give a --state-dir that can be written"))
    if file.old not in (None, data) and not _is_ours(file, last):
        raise SetupError(f"{path} appeared while we were planning", "run again")
    return Change(file, _whole_file(file, "copy"))


def _env_file(plan: Plan, path: HostPath, last: Entry) -> Iterator[Change]:
    if any(setup.config and setup.config.path.same(path) for setup in plan.survey.setups):
        raise BadInput(f"--output names the run config {path}", "leave --output out to merge into it")
    if any(
        listed.same(path) for setup in plan.survey.setups if setup.engine for listed in setup.engine.listed
    ):
        raise BadInput(f"the engine's manifest lists {path}, and the engine would not start if it changed")
    target, form = plan.targets[0], plan.survey.options.format or last.get("format", "sh")
    file = replacement(path, formats.render(form, variables_of(target, target.delivery)))
    file = file._replace(trusted=path.parent != plan.survey.store.folder)
    entry = _whole_file(file, "env") | {"format": form, "env": target.delivery.variables} | _mode(target)
    if file.old and file.old != file.new and not _is_ours(file, last):
        # Someone else's text may hold secrets, so it goes beside the file and not into the journal.
        backup = path.parent / f"{path.name}.{digest(file.old)[:8]}.old"
        entry |= {"before": None, "backup": backup.name}
        yield Change(replacement(backup, file.old)._replace(private=True, trusted=True))
    yield Change(file, entry)


def _config(target: Target, planned: RunConfig) -> Change:
    text, path, delivery = planned.path.read_text(), planned.path, target.delivery
    now = parse_config(target.context.host, path, parse_json(text, path))
    lib_dirs = tuple(target.runtime.lib_dirs)
    if (
        not now
        or now.lib_dirs not in (planned.lib_dirs, lib_dirs)
        or (now.exe, now.gpus) != (planned.exe, planned.gpus)
    ):
        raise SetupError(f"{path} changed while we were planning; it is left as it is now", "run again")
    kept = {name for name in delivery.kept if now.env.get(name) == planned.env.get(name)}
    merged, edits = merge(
        text, lib_dirs, {name: value for name, value in delivery.env.items() if name not in kept}
    )
    ours = {name: value for name, value in delivery.variables.items() if name in now.env or name not in kept}
    entry = {"path": str(path), "kind": "config", "env": ours, "edits": [edit._asdict() for edit in edits]}
    return Change(
        Replacement(path, text.encode(), merged.encode(), fix=TO_OUTPUT), entry | _mode(target), edits
    )


def _mode(target: Target) -> Entry:
    return {"table_mode": "single"} if target.context.table_mode == "single" else {}


def _whole_file(file: Replacement, kind: str) -> Entry:
    before = None if file.old is None else file.old.decode(errors="surrogateescape")
    return {"path": str(file.path), "kind": kind, "sha256": digest(file.new or b""), "before": before}


def _is_ours(file: Replacement, last: Entry) -> bool:
    return file.old is not None and digest(file.old) == last.get("sha256")
