"""What a report may hold of a file, a variable or a path. Only what is known to be harmless goes in."""

import contextlib
import getpass
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from strata_setup.catalog.names import ENDING, NamesFile
from strata_setup.catalog.table import HEADER_WORD
from strata_setup.engine import config, install, switches, variables
from strata_setup.errors import BadInput
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath, parse_json

_VARIABLES = re.compile(
    "|".join((*variables.OURS, variables.GFX11_DEFAULTS, *switches.NAMES))
    + r"|STRATA_(INSTALL_DIR|DATA_DIR|COMPONENTS_DIR|SETTINGS_FILE)"
    + r"|STRATA_(PROFILE_DIR|PRESET_DIR|LAUNCH_PRESET_DIR|NO_PRESET)|(ROCR|HIP|CUDA)_VISIBLE_DEVICES"
    + r"|HSA_OVERRIDE_GFX_VERSION(_\d+)?|HSA_ENABLE_(DXG_DETECTION|SDMA)"
    + r"|(ROCM|HIP|LD_LIBRARY)_PATH|\w+_TENSILE_LIBPATH"
    + r"|PATH|VIRTUAL_ENV|CONDA_PREFIX|PYTHONUSERBASE|PROGRAMFILES|SYSTEMROOT"
)
# What we read of the engine's own JSON files, other than run configs.
_ENGINE_KEYS = (
    "source",
    "backend",
    "version",
    "platform",
    "archs",
    "lib_dirs",
    "hipblaslt_version",
    "entrypoint",
    "variant",
    "local",
    "installs",
    "install_root",
    "runtime_key",
)
_UNIQUE_ID = re.compile(r"(?m)^(?:unique|hive)_id[ \t]+([0-9]{1,20})\s*?\n")  # in the driver's files
_UUID = re.compile(r"GPU-([0-9a-fA-F]{16})\b")  # as rocminfo prints it
_SYSTEM_FILE = re.compile(r"^/sys/|^/proc/meminfo$|version(\.h)?$|amdgpu\.ids$")

# A name may hold spaces, as far as the next separator.
_HOME = re.compile(r"""(?i)([/\\](?:home|users)[/\\]+)(?:[^/\\"':;\n]*[^/\\"':;\s](?=[/\\])|[^/\\"':;\s]+)""")
_PATH = re.compile(r"""[/\\][^"':;\n]*""")
# As account names these name nobody, and without them in its paths a report would give another plan.
_IMPERSONAL = re.compile(r"(?i)root|strata|rocm|amd|hip|engine|tools|opt|usr|lib|dev|local|node|device|setup")


def public_text(path: HostPath, data: bytes, *, ours: bool) -> str:
    """Return what a report may hold of a file. A variable may have named any file as a table."""
    text = data.decode(errors="surrogateescape")
    if ours or _SYSTEM_FILE.search(str(path)):
        return text
    try:
        document = parse_json(text, path)
    except BadInput:
        return text if HEADER_WORD.search(text) and not path.name.endswith(".json") else "(left out)\n"
    if not isinstance(document, dict):
        return "null\n"
    if path.name.endswith(ENDING):
        return json.dumps({key: document[key] for key in NamesFile.__struct_fields__ if key in document})
    public = _of_config(document) if "exe" in document else _of_engine_file(path, document)
    return json.dumps(public, indent=1, ensure_ascii=False) + "\n"


def relevant(env: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in env.items() if _VARIABLES.fullmatch(name)}


def name_hider(host: Host) -> Callable[[str], str]:
    """Return a function that hides user names in paths: any below /home or Users, and ours anywhere."""
    names = {host.env.get(variable, "") for variable in ("USER", "USERNAME", "LOGNAME", "SUDO_USER")}
    with contextlib.suppress(KeyError, OSError, ImportError):
        names.add(getpass.getuser())
    ours = "|".join(re.escape(name) for name in names if len(name) > 2 and not _IMPERSONAL.fullmatch(name))
    word = re.compile(rf"(?<![a-z0-9])(?:{ours or '(?!)'})(?![a-z0-9])", re.IGNORECASE)

    def hide(text: str) -> str:
        text = _HOME.sub(r"\1user", text)
        return _PATH.sub(lambda path: word.sub("user", path[0]), text)

    return hide


def card_id_hider(host: Host) -> Callable[[str], str]:
    """Return a function that hides each card's unique id, unless a variable picks the card by it."""
    files = (data.decode(errors="replace") for data in host.tree.seen.values() if data)
    settings = " ".join([json.dumps(dict(host.env)), *files])
    masks = re.findall(r"""_VISIBLE_DEVICES["']?\s*[:=]\s*["']?([^"'\n]*)""", settings)
    named = tuple(re.findall(r"gpu-([0-9a-f]+)", " ".join(masks).lower()))

    def hide(text: str) -> str:
        text = _UNIQUE_ID.sub(lambda line: line[0] if f"{int(line[1]):016x}".startswith(named) else "", text)
        return _UUID.sub(lambda uuid: uuid[0] if uuid[1].lower().startswith(named) else "GPU-XX", text)

    return hide


def _of_config(document: dict[str, Any]) -> dict[str, Any]:
    public = {key: document[key] for key in config.KEYS if key in document}
    if isinstance(document.get("args"), list):
        public["args"] = config.public_args(document)
    if public.get("env") is not None:
        public["env"] = _of_variables(public["env"])
    if (replicas := document.get("replicas")) is not None:
        public["replicas"] = (
            [*map(_of_replica, replicas)] if isinstance(replicas, list) else _number(replicas)
        )
    return public | ({"split_fallback": {}} if isinstance(document.get("split_fallback"), dict) else {})


def _of_variables(env: object) -> object:
    return relevant(env) if isinstance(env, dict) else "(left out)"


def _number(value: object) -> object:
    return value if isinstance(value, int) else "(left out)"


def _of_replica(entry: object) -> object:
    keys = entry if isinstance(entry, dict) else {"gpus": entry}
    env = _of_variables(keys.get("env") or {})
    return {"gpus": keys.get("gpus"), "args": config.public_args(keys), "env": env}


def _of_preset(name: object, settings: dict[str, Any]) -> dict[str, Any]:
    args = settings.get("args") or {}
    words = [f"{flag}={value}" for flag, value in args.items()] if isinstance(args, dict) else None
    flags = "(left out)" if words is None else config.flags_in(config.public_args({"args": words}))
    return {"name": name, "settings": {"args": flags, "env": _of_variables(settings.get("env") or {})}}


def _of_engine_file(path: HostPath, document: dict[str, Any]) -> dict[str, Any]:
    public = {key: document[key] for key in _ENGINE_KEYS if key in document}
    if isinstance(document.get("settings"), dict):
        public |= _of_preset(document.get("name"), document["settings"])
    if document.get("extra"):  # of a launch preset
        public["extra"] = _of_variables(document["extra"])
    if path.name == install.MANIFEST:
        public["files"] = [
            {"path": entry.get("path")} for entry in install.items_of(document.get("files"), dict)
        ]
    if isinstance(document.get("engine"), dict):
        public["engine"] = {"pinned": document["engine"].get("pinned")}
    return public
