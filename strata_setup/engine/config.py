"""Run configs: the `strata-*.json` files that Strata's server starts the engine from."""

import os
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from strata_setup.errors import BadInput
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath

# All that we read of a config, but for its arguments and replicas. The rest may be secret.
KEYS: tuple[str, ...] = ("exe", "cwd", "backend", "lib_dirs", "env", "hipblaslt_table", "log")
KEYS += ("gpu", "hip_ordinal", "gpu_roles", "gpu_none", "arch")
CONFIG_NAMES = "strata-*.json"
_MOST_REPLICAS = 64
_NO_TEXT = re.compile(
    "[\0\ud800-\udc7f\udd00-\udfff]"
)  # JSON can spell these, and no path or variable holds them
_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")


class Overlay(NamedTuple):
    """Variables that Strata lays over a config's `env` at a start. We never write to where they come from."""

    kind: Literal["launch", "launch preset", "preset", "replica"]
    name: str
    path: HostPath
    env: Mapping[str, str]
    is_older: bool = False  # than the config, so that a value may just be the config's earlier one
    gpus: tuple[int, ...] = ()  # that it holds for; none: all


class RunConfig(NamedTuple):
    """The keys of a run config that bear on tables. `engine/launch.py` adds what else goes into a start."""

    path: HostPath
    exe: str
    program: str  # the name of the engine that starts
    arch: str | None  # the model's
    cwd: HostPath  # relative paths in the config start here
    backend: str | None
    gpus: tuple[int, ...]  # HIP numbers, in the config's order; none: the engine chooses
    helpers: tuple[int, ...]  # that hold experts, and read no prompts
    gpus_off: tuple[int, ...]  # that it keeps the engine from
    may_use_no_gpu: bool  # when all are off; else the engine then chooses for itself
    lib_dirs: tuple[str, ...]
    env: dict[str, str]
    own_env: Mapping[str, str]  # as the file has it, with nothing laid over it
    hipblaslt_table: bool | None
    log: HostPath | None
    chunk: int | None  # the most tokens that the engine multiplies at once, where `--prefill` says
    overlays: tuple[Overlay, ...] = ()  # a later one beats an earlier one
    launch: HostPath | None = None  # the copy that `strata launch` last started it from
    unread: tuple[BadInput, ...] = ()  # presets and launch copies that may bear on it, and cannot be read

    @property
    def prompt_gpus(self) -> list[int]:
        """The cards that it names, and that read prompts."""
        return [gpu for gpu in self.gpus if gpu not in self.helpers]

    @property
    def replicas(self) -> list[Overlay]:
        return [overlay for overlay in self.overlays if overlay.kind == "replica"]

    @property
    def logs(self) -> list[HostPath]:
        """The log of each engine that it starts."""
        if not (self.log and self.replicas):
            return [self.log] if self.log else []
        stem, extension = os.path.splitext(self.log.name)
        return [self.log.parent / f"{stem}.r{replica.name}{extension}" for replica in self.replicas]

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
        plain = kind is dict or all(isinstance(item, str) and not _NO_TEXT.search(item) for item in items)
        if found is not None and not (isinstance(found, kind) and plain):
            raise BadInput(f'{path}: "{key}" must be {expected}')
        return found

    cwd = host.path(value("cwd", str, "a path") or ".", path.parent)
    log, switch = value("log", str, "a path"), document.get("hipblaslt_table")
    roles = _roles(path, value("gpu_roles", dict, "an object of card numbers and roles") or {})
    gpus = _cards(path, document, "gpu") or (*roles["helper"], *roles["main"])
    replicas = _replicas(path, document.get("replicas"), gpus)
    gpus = tuple(gpu for replica in replicas for gpu in replica.gpus) or gpus
    exe, args = value("exe", str, "a path") or "", public_args(document)
    env = variables_in(path, value("env", dict, "an object of variables") or {})
    return RunConfig(
        path=path,
        exe=exe,
        program=re.split(r"[:/\\]", exe)[-1].lower(),
        arch=(value("arch", str, "a word such as qwen35moe") or "").lower() or None,
        cwd=cwd,
        backend=value("backend", str, "a word such as hip"),
        gpus=gpus if len(gpus) > 1 else _cards(path, document, "hip_ordinal") or gpus,
        helpers=(*roles["helper"], *_expert_caches(args, gpus)),
        gpus_off=() if gpus else tuple(roles["off"]),
        may_use_no_gpu=bool(document.get("gpu_none")),
        lib_dirs=tuple(value("lib_dirs", list, "a list of paths") or ()),
        env=env,
        own_env=env,
        hipblaslt_table=switch if isinstance(switch, bool) else None,
        log=host.path(log, cwd) if log else None,
        chunk=_largest_chunk(args, document.get("replicas")),
        overlays=replicas,
    )


def all_args(document: Mapping[str, Any]) -> list[str]:
    """Return a config's `args`, and then its `user_args`: of a flag that comes twice, the last counts."""
    lists = (document.get(key) for key in ("args", "user_args"))
    return [str(word) for words in lists if isinstance(words, list) for word in words]


def flags_in(args: list[str]) -> dict[str, str]:
    """Return each flag's last value, from `--flag value` or `--flag=value`."""
    return dict(re.findall(r"\0(--[\w-]+)(?:=|\0(?!--))?([^\0]*)", "\0" + "\0".join(args)))


def public_args(document: Mapping[str, Any]) -> list[str]:
    """Return the few arguments that we go by, none of which is secret."""
    ours = r"--(prefill|expert-cache-device[0-9]{1,2})=(auto:?)?[0-9]{0,7}"
    words = (f"{flag}={value}" for flag, value in flags_in(all_args(document)).items())
    return [word for word in words if re.fullmatch(ours, word)]


def prefill_chunk(args: list[Any]) -> int | None:
    """Read `--prefill 16384`, `--prefill auto:32768` or `--prefill=...`. The last one counts."""
    chunks = re.findall(r"\0--prefill[=\0](?:auto:)?([1-9][0-9]{1,6})?", "\0" + "\0".join(map(str, args)))
    return int(chunks[-1]) if chunks and chunks[-1] else None


def _largest_chunk(args: list[str], replicas: object) -> int | None:
    """Return the largest `--prefill` of any engine. A replica's own `args` come last."""
    entries = replicas if isinstance(replicas, list) and replicas else [{}]
    own = (public_args(entry) if isinstance(entry, dict) else [] for entry in entries)
    return max(filter(None, (prefill_chunk([*args, *more]) for more in own)), default=None)


def _expert_caches(args: list[str], gpus: tuple[int, ...]) -> list[int]:
    """Return the cards of `--expert-cache-deviceN`, whose N counts the cards that the engine is shown."""
    places = map(int, re.findall(r"--expert-cache-device([1-9][0-9]?)=(?!0\b)", " ".join(args)))
    return [gpus[place] if gpus else place for place in places if place < len(gpus) or not gpus]


def _replicas(path: HostPath, entries: object, gpus: tuple[int, ...]) -> tuple[Overlay, ...]:
    """Read `replicas`: a number of equal shares of the cards, or a list with each one's cards and `env`."""
    if isinstance(entries, int) and entries <= _MOST_REPLICAS:
        share = len(gpus) // max(entries, 1)
        entries = [list(gpus[at * share : (at + 1) * share]) for at in range(entries)]
    if not isinstance(entries, list | None):
        raise BadInput(f'{path}: "replicas" must be a number up to {_MOST_REPLICAS}, or a list')
    replicas = []
    for at, entry in enumerate(entries or ()):
        keys = entry if isinstance(entry, dict) else {"gpus": entry}
        env = variables_in(path, keys.get("env") or {})
        replicas.append(Overlay("replica", str(at), path, env, gpus=_cards(path, keys, "gpus")))
    return tuple(replicas) if len(replicas) > 1 else ()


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


def variables_in(path: HostPath, env: object) -> dict[str, str]:
    """Return the variables as the server passes them: through `str`, so that `true` arrives as `True`."""
    if not isinstance(env, dict):
        raise BadInput(f'{path}: "env" must be an object of variables')
    variables = {name: str(value) for name, value in env.items()}
    if any(_NO_TEXT.search(name + value) for name, value in variables.items()):
        raise BadInput(f'{path}: "env" holds a NUL or half a character, which no variable can')
    return variables
