"""Run configs: the `strata-*.json` files that Strata's server starts the engine from."""

import re
from typing import Any, NamedTuple

from strata_setup.errors import BadInput
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

# All that we read of a config, but for `--prefill`. The rest may be secret, and is never shown.
KEYS: tuple[str, ...] = ("exe", "cwd", "backend", "lib_dirs", "env", "hipblaslt_table", "log")
KEYS += ("gpu", "hip_ordinal", "gpu_roles", "gpu_none")
CONFIG_NAMES = "strata-*.json"
_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")


class RunConfig(NamedTuple):
    """The keys of a run config that bear on tables."""

    path: HostPath
    exe: str
    cwd: HostPath  # relative paths in the config start here
    backend: str | None
    gpus: tuple[int, ...]  # HIP numbers, in the config's order; none: the engine chooses
    gpus_off: tuple[int, ...]  # that it keeps the engine from
    may_use_no_gpu: bool  # when all are off; else the engine then chooses for itself
    lib_dirs: tuple[str, ...]
    env: dict[str, str]
    hipblaslt_table: bool | None
    log: HostPath | None
    chunk: int | None  # the most tokens that the engine multiplies at once, where `--prefill` says

    @property
    def is_component(self) -> bool:
        return self.exe.startswith("component:")

    def is_foreign(self, host: Host) -> bool:
        """Tell whether it was written for Windows, and this is not, or the reverse."""
        return self.exe.startswith("/") if host.windows else bool(_WINDOWS_PATH.match(self.exe))


def config_files(folder: HostPath) -> list[HostPath]:
    """List the files of a folder that are named as run configs."""
    return [file for file in folder.glob(CONFIG_NAMES) if not file.name.endswith(".shared-settings.json")]


def is_run_config(document: Any) -> bool:
    return isinstance(document, dict) and "exe" in document and isinstance(document.get("args"), list)


def read_config(host: Host, path: HostPath) -> RunConfig | None:
    return parse_config(host, path, path.read_json())


def parse_config(host: Host, path: HostPath, document: Any) -> RunConfig | None:
    """Check a config's keys. Return None for JSON of another kind. Errors name a key and never its value."""
    if not is_run_config(document):
        return None

    def value(key: str, kind: type, expected: str) -> Any:
        found = document.get(key)
        items = found if isinstance(found, list) else [found]
        plain = kind is dict or all(isinstance(item, str) and "\0" not in item for item in items)
        if found is not None and not (isinstance(found, kind) and plain):
            raise BadInput(f'{path}: "{key}" must be {expected}')
        return found

    cwd = host.path(value("cwd", str, "a path") or ".", path.parent)
    log, switch = value("log", str, "a path"), document.get("hipblaslt_table")
    roles = _roles(path, value("gpu_roles", dict, "an object of card numbers and roles") or {})
    gpus = _cards(path, document, "gpu") or (*roles["helper"], *roles["main"])
    return RunConfig(
        path=path,
        exe=value("exe", str, "a path") or "",
        cwd=cwd,
        backend=value("backend", str, "a word such as hip"),
        gpus=gpus if len(gpus) > 1 else _cards(path, document, "hip_ordinal") or gpus,
        gpus_off=() if gpus else tuple(roles["off"]),
        may_use_no_gpu=bool(document.get("gpu_none")),
        lib_dirs=tuple(value("lib_dirs", list, "a list of paths") or ()),
        env=_variables(path, value("env", dict, "an object of variables") or {}),
        hipblaslt_table=switch if isinstance(switch, bool) else None,
        log=host.path(log, cwd) if log else None,
        chunk=prefill_chunk(document["args"]),
    )


def prefill_chunk(args: list[Any]) -> int | None:
    """Read `--prefill 16384`, `--prefill auto:32768` or `--prefill=...`. The last one counts."""
    chunks = re.findall(r"\0--prefill[=\0](?:auto:)?([1-9][0-9]{1,6})?", "\0" + "\0".join(map(str, args)))
    return int(chunks[-1]) if chunks and chunks[-1] else None


def _roles(path: HostPath, roles: dict[str, Any]) -> dict[str, list[int]]:
    cards: dict[str, list[int]] = {"main": [], "helper": [], "off": []}
    for number, role in roles.items():
        if not re.fullmatch(r" *[0-9]{1,4} *", number) or str(role).strip().lower() not in cards:
            raise BadInput(f'{path}: "gpu_roles" must give card numbers the roles main, helper or off')
        cards[role.strip().lower()].append(int(number))
    return cards


def _cards(path: HostPath, document: dict[str, Any], key: str) -> tuple[int, ...]:
    value = document.get(key)
    numbers = value if isinstance(value, list) else [value]
    text = "" if value is None else ",".join(map(str, numbers))
    if not re.fullmatch(r"( *[0-9]{1,4} *(,|$))*", text):
        raise BadInput(f'{path}: "{key}" must be a HIP number or a list of them')
    return tuple(dict.fromkeys(map(int, re.findall(r"[0-9]+", text))))


def _variables(path: HostPath, env: dict[str, Any]) -> dict[str, str]:
    """Return the variables as the server passes them: through `str`, so that `true` arrives as `True`."""
    variables = {name: str(value) for name, value in env.items()}
    if any("\0" in name + value for name, value in variables.items()):
        raise BadInput(f'{path}: "env" holds a NUL character, which no variable can')
    return variables
