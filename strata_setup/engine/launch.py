"""What really starts: an installed run config, under `strata launch`'s choices and the active presets.

Strata lays these over each other in this order: the installed config, the launch, a preset, a replica's own
entry. We write only the first.
"""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from strata_setup.catalog.shapes import USUAL_MODEL
from strata_setup.engine import install, variables
from strata_setup.engine.config import (
    Overlay,
    RunConfig,
    all_args,
    flags_in,
    is_run_config,
    parse_config,
    variables_in,
)
from strata_setup.errors import BadInput
from strata_setup.host import users
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

NO_PRESET = "STRATA_NO_PRESET"
ACTIVE = "active.json"
_NO_COPIES = (".choices.json", ".tune.json")  # other files in the folder of launch copies


def as_started(host: Host, config: RunConfig) -> RunConfig:
    """Return an installed config with the cards, logs and variables of its next start.

    Our own variables stay in `env` as the installed file has them. What beats them is in `overlays`.
    """
    document, unread = config.path.peek_json(), list[BadInput]()
    started, overlays = config, list[Overlay]()
    for path in _launch_copies(host, config, document):
        try:
            started, overlays = _read_launch(host, config, path)
            document = path.peek_json()
        except BadInput as problem:
            unread.append(problem)
    for path in _active_presets(host, config, document):
        try:
            overlay, args = _read_preset(path)
            with_args = {**document, "args": [*document.get("args", ()), *args]}
            if args and (tuned := parse_config(host, started.path, with_args)):
                started = started._replace(chunk=tuned.chunk, helpers=tuned.helpers)
            overlays.append(overlay)
        except BadInput as problem:
            unread.append(problem)
    others = {
        name: value for one in overlays for name, value in one.env.items() if name not in variables.OURS
    }
    return started._replace(
        path=config.path,
        exe=config.exe,
        cwd=config.cwd,
        lib_dirs=config.lib_dirs,
        hipblaslt_table=config.hipblaslt_table,
        env={**config.env, **others},
        own_env=config.env,
        overlays=(*overlays, *started.replicas),
        unread=tuple(unread),
    )


def started_document(config: RunConfig) -> dict[str, Any]:
    """Return all that the server is started from: the last launch's copy, with today's variables.

    The server lays presets over it by itself.
    """
    if not config.launch:
        return dict(config.path.read_json())
    copy = _ordinary(config.launch.read_json())
    return {**copy, "env": dict(config.env), "lib_dirs": list(config.lib_dirs)}


def _launch_copies(host: Host, config: RunConfig, document: Mapping[str, Any]) -> list[HostPath]:
    """List a config's newest launch copy, after any newer file that cannot be read, and so may be one."""

    def last_used(copy: HostPath) -> float:
        logs = copy.parent.glob(f"{copy.name.removesuffix('.json')}.engine*.log")
        return max(path.modified() for path in (copy, *logs))

    def look() -> list[str]:
        folder = _in_volume(config, "state/strata") or users.run_state_dir(host, install.app_name(host))
        if _is_closed(folder := folder / "launch"):
            return [str(folder)]
        copies = [path for path in folder.glob("[!.]*.json") if not path.name.endswith(_NO_COPIES)]
        last_plain_start = max((log.modified() for log in config.logs), default=0)
        found: list[str] = []
        for path in sorted(copies, key=last_used, reverse=True):
            copy, is_later = path.peek_json(), last_used(path) >= last_plain_start
            if is_run_config(copy) and _may_be_copy_of(_ordinary(copy), document):
                shares_log = _has_users_log(config) and copy.get("log") == document.get("log")
                return [*found, str(path)] if is_later or shares_log else found
            if is_later and not is_run_config(copy) and (not copy or copy.keys() & {"exe", "args", "env"}):
                found.append(str(path))
        return found

    return [host.path(text) for text in host.observe("launch", config.path, look=look)]


def _has_users_log(config: RunConfig) -> bool:
    """Tell whether its log is another than setup's `strata-*.log`, which alone a launch replaces."""
    return bool(config.log and not config.log.name.startswith("strata-"))


def _may_be_copy_of(copy: Mapping[str, Any], document: Mapping[str, Any]) -> bool:
    """Tell whether nothing shows a launch copy to be another config's.

    What is absent or broken shows nothing.
    """
    pairs = zip(_identity(copy), _identity(document), strict=True)
    return all(one == other for one, other in pairs if _is_stated(one) and _is_stated(other))


def _identity(document: Mapping[str, Any]) -> tuple[object, ...]:
    """Return what a launch copy shares with the config that it was made from, and with no other."""
    arch = document.get("arch") or USUAL_MODEL.arch
    return _model_file(document), arch, document.get("exe"), document.get("model_name")


def _is_stated(value: object) -> bool:
    return bool(value) and isinstance(value, str)


def _ordinary(copy: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a launch copy as it would be without `strata-split`, which keeps the rest as its fallback."""
    fallback = copy.get("split_fallback")
    return {**copy, **fallback} if isinstance(fallback, dict) else copy


def _model_file(document: Mapping[str, Any]) -> str | None:
    flags = flags_in(all_args(document))
    return flags.get("--native") or flags.get("--model") or flags.get("--pack")


def _read_launch(host: Host, config: RunConfig, path: HostPath) -> tuple[RunConfig, list[Overlay]]:
    """Read a launch copy, and the saved choices from which the next launch builds it anew."""
    document = _object_in(path)
    if not (copy := parse_config(host, path, document)):
        raise BadInput(f'{path} is not a run config: expected an object with "exe" and a list "args"')
    name = path.name.removesuffix(".json")
    is_older = host.observe("outdated", path, look=lambda: path.modified() < config.path.modified())
    changed = {variable: value for variable, value in copy.env.items() if config.env.get(variable) != value}
    overlays = [Overlay("launch", name, path, variables.ours_in(changed) if is_older else changed, is_older)]
    saved = _settings_folder(host, config, "STRATA_LAUNCH_PRESET_DIR", "launch-presets") / path.name
    if saved.exists():
        extra = variables_in(saved, _object_in(saved).get("extra") or {})
        env = {variable: value for variable, value in extra.items() if not variable.startswith("--")}
        overlays.append(Overlay("launch preset", name, saved, env))
    beside = path.parent / f"{name}.engine.log"
    return copy._replace(
        launch=path,
        program="strata-split" if isinstance(document.get("split_fallback"), dict) else config.program,
        log=copy.log if copy.log and (_has_users_log(copy) or not beside.exists()) else beside,
        chunk=max(filter(None, [copy.chunk, config.chunk if is_older else None]), default=None),
    ), overlays


def _active_presets(host: Host, config: RunConfig, document: Mapping[str, Any]) -> list[HostPath]:
    """List the active presets that were made for a config's choices, and the files that cannot tell."""

    def look() -> list[str]:
        folder = _settings_folder(host, config, "STRATA_PRESET_DIR", "presets")
        if host.env.get(NO_PRESET, "0") not in ("", "0"):
            return []
        if not (folder / ACTIVE).exists():
            return [str(folder)] if _is_closed(folder) else []
        try:
            presets = [folder / f"{name}.json" for name in _active_ids(folder / ACTIVE)]
        except BadInput:
            return [str(folder / ACTIVE)]
        return [str(path) for path in presets if _is_made_for(path.peek_json().get("choices"), document)]

    return [host.path(text) for text in host.observe("presets", config.path, look=look)]


def _active_ids(index: HostPath) -> Iterator[str]:
    """Yield the active preset of each slot: a model file, with a context and a few other choices."""
    for slot in _object_in(index).values():
        active = slot.get("active") if isinstance(slot, dict) else slot
        if active and not (isinstance(active, str) and active.replace("-", "").replace("_", "").isalnum()):
            raise BadInput(f"{index} has an entry that names no preset")
        yield from filter(None, [active])


def _is_made_for(choices: object, document: Mapping[str, Any]) -> bool:
    """Tell whether no choice of a preset differs from a config's. Strata goes by the model file's digest."""
    flags = flags_in(all_args(document))
    own = {
        "model_file": flags.get("--native") or flags.get("--model"),
        "context": flags.get("--max-context"),
        "kv": flags.get("--kv"),
        "goal": "room" if document.get("ui_resource_profile") == "work" else "speed",
    }
    stated = choices if isinstance(choices, dict) else {}
    texts = {key: str(value) for key, value in stated.items() if value and isinstance(value, str | int)}
    return all(texts.get(key, value) == value for key, value in own.items() if value)


def _read_preset(path: HostPath) -> tuple[Overlay, list[str]]:
    """Return a preset's variables, and its arguments."""
    if path.name == ACTIVE:
        raise BadInput(f"{path} does not say which presets are active")
    document = _object_in(path)
    settings = document.get("settings")
    env, args = (settings.get(key) or {} for key in ("env", "args")) if isinstance(settings, dict) else (0, 0)
    if not (isinstance(env, dict) and isinstance(args, dict)):
        raise BadInput(f'{path} is not a preset: expected "settings", with the objects "env" and "args"')
    removed = {name: "" for name in variables.OURS if name in env}
    env = removed | variables_in(path, {name: value for name, value in env.items() if value is not None})
    name = str(document.get("name") or path.name.removesuffix(".json"))
    return Overlay("preset", name, path, env), [f"{flag}={value}" for flag, value in args.items()]


def _is_closed(folder: HostPath) -> bool:
    """Tell whether a folder is there, but not for this user to list."""
    return folder.is_dir() and not os.access(folder.local, os.R_OK | os.X_OK)


def _object_in(path: HostPath) -> dict[str, Any]:
    if path.is_dir():
        raise BadInput(f"cannot read the folder {path}")
    document = path.read_json()
    if not isinstance(document, dict):
        raise BadInput(f"{path} does not hold a JSON object")
    return document


def _settings_folder(host: Host, config: RunConfig, variable: str, name: str) -> HostPath:
    """Return one of the folders beside Strata's profiles, unless its variable moves it."""
    if moved := install.moved_by(host, variable):
        return moved
    if profiles := install.moved_by(host, "STRATA_PROFILE_DIR"):
        return profiles.parent / name
    return (_in_volume(config, "config/strata") or users.config_dir(host, install.app_name(host))) / name


def _in_volume(config: RunConfig, name: str) -> HostPath | None:
    """Find a folder of the official image's volume, also from a shell that lacks the image's variables."""
    folder = config.path.parent.parent / name
    return folder if config.path.parent.name == "install" and folder.is_dir() else None
