"""An arm's private copy of the run config: the same engine, with no secret and no side effect."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from strata_setup.engine import variables

_DROPPED_KEYS = (
    "host",  # we listen on loopback only
    *("mcp_servers", "mcp", "before_load"),  # these start other programs
    *("slot_save_path", "idle_unload_s", "lazy_load"),  # saved sessions, unloading and late loading
    *("replicas", "split_serve"),  # more engines than one
)
# As a key, a flag or a variable. The engine would write our prompts over what it has learned from the user's.
_WRITES_FILES = r"expert_profile_save|conversation_cache_spill_dir|system_prompt_cache|slot_save_path"
KEY_VARIABLES = ("STRATA_API_KEY", "STRATA_KEY")  # the server's own, and that of Strata's scripts
_SECRET_NAME = r"api_?key|secret|passw(or)?d|credential|authorization|(^|_)(keys?|token|auth|pat|pass)$"
_KEY_MEMBERS = ("key", "api_key", "token", "secret", "password", "value")
_MODEL_TOKEN = r"(bos|eos|pad|stop|per|first|max|min)_token$"
_ORDINARY = r"[A-Za-z]{1,7}|[0-9.]{1,7}"  # such as `hip` or `1`, which a config holds for other reasons
_PATH = r"(--[\w-]+=)?(\w:|[\w.~-]*)[/\\][^=?]*$"
_IN_A_URL = r"(?<=://)[^/\s]*(?=@)|(?<=\?)[\w-]+=[^\s\"']*"  # a user and a password, or a query
# Harmless: any variable that is on or off, and the engine's or a library's with a number, a word or paths.
_ON_OR_OFF = r"(?i)[0-9]{0,2}|true|false|on|off|yes|no"
_PLAIN_VALUE = r"[0-9.,]+|[A-Za-z][A-Za-z0-9]{0,6}|(\w:|\$\w+|[\w.~-]*)[/\\](?!/)[^=?@]*"


class Secrets:
    """What must be neither copied nor printed: keys, and each variable of a config that may be one."""

    def __init__(self, config: Mapping[str, Any], env: Mapping[str, str]) -> None:
        given = [env[name] for name in KEY_VARIABLES if name in env]
        named = list(_named_secrets(config))
        keys = set(_keys([*given, *named]))
        self._distinctive = {key for key in keys if not re.fullmatch(_ORDINARY, key)}
        self._values = keys | {text for text in _texts_in(named) if len(text) >= 8}
        own = config.get("env") or {}
        unknown = {name: str(value) for name, value in own.items() if not _is_harmless(name, value)}
        self._values.update(part for value in unknown.values() for part in _spellings(value))
        # The engine may need these, so it inherits them from the server, and no file holds them.
        self.inherited = {
            name: value for name, value in unknown.items() if not (_must_go(name) or self._has_key(value))
        }

    def are_in(self, value: object) -> bool:
        """Tell whether a value holds a copy of a key, or a URL that may hold one."""
        if isinstance(value, list):
            return any(map(self.are_in, value))
        return isinstance(value, str) and (self._has_key(value) or bool(re.search(_IN_A_URL, value)))

    def _has_key(self, value: str) -> bool:
        """Tell whether a text holds a copy of a key. A short key counts only where it stands alone."""
        words = re.split(r"[\s=,]", value)
        text = "" if re.match(_PATH, value) else value  # the key may be named after the model's folder
        return any(key in words or (len(key) >= 12 and key in text) for key in self._distinctive)

    def hide(self, text: str) -> str:
        """Replace every key in a text with stars."""
        for key in sorted(self._values, key=len, reverse=True):
            text = text.replace(key, "***")
        return re.sub(_IN_A_URL, "***", text)


def private_config(
    original: Mapping[str, Any],
    secrets: Secrets,
    settings: Mapping[str, str | None],
    keys: Mapping[str, object],
) -> tuple[dict[str, Any], list[str]]:
    """Return a copy of a run config, and its changes in words, which name no value that was dropped.

    `settings` take the place of our variables in its `env`, and `keys` that of its own. None drops one.
    """
    changes: list[str] = []

    def clean_object(values: Mapping[str, Any], place: str) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for name, value in values.items():
            has_secret = secrets.are_in(value) and not (name == "args" and isinstance(value, list))
            is_unknown = place.endswith("env.") and not _is_harmless(name, value)
            if place == "env." and name in secrets.inherited:
                changes.append(f"move env.{name} to the server's environment")
            elif _must_go(name) or has_secret or is_unknown or (not place and name in _DROPPED_KEYS):
                changes.append(f"drop {place}{name}")
            else:
                kept[name] = clean_value(value, f"{place}{name}")
        return kept

    def clean_value(value: Any, place: str) -> Any:
        if isinstance(value, list):
            items = _clean_args(value, secrets, changes) if place.endswith("args") else value
            return [clean_value(item, f"{place}[]") for item in items]
        return clean_object(value, f"{place}.") if isinstance(value, dict) else value

    document = clean_object(original, "")
    env = document.get("env") or {}
    others = {name: value for name, value in env.items() if name not in variables.OURS}
    wanted = {name: value for name, value in {**others, **settings}.items() if value is not None}
    changes += [f"drop env.{name}" for name in env if name not in wanted]
    changes += [*_describe_settings(wanted, env, "env."), *_describe_settings(keys, document, "")]
    return {**document, **keys, "env": wanted}, changes


def key_in_env(env: Mapping[str, str]) -> str | None:
    """Return the server's key, if a variable holds one."""
    return next(_keys(env.get(name) for name in KEY_VARIABLES), None)


def key_in_config(config: Mapping[str, Any]) -> str | None:
    """Return the server's first key, if the run config has one."""
    return next(_keys([config.get("api_key"), config.get("api_keys")]), None)


def _plain_name(name: str) -> str:
    """Return one spelling for a key, a flag and a variable: `--api-key` is `api_key`."""
    return name.lstrip("-").lower().replace("-", "_")


def _is_secret_name(name: str) -> bool:
    name = _plain_name(name)
    return bool(re.search(_SECRET_NAME, name)) and not re.search(_MODEL_TOKEN, name)


def _is_harmless(name: str, value: object) -> bool:
    """Tell whether a variable's value is known to be no secret."""
    is_engines = variables.is_engines(name) or name.startswith(("PATH", "PYTHON"))
    harmless = f"{_ON_OR_OFF}|{_PLAIN_VALUE}" if is_engines else _ON_OR_OFF
    return name in variables.OURS or bool(re.fullmatch(harmless, str(value)))


def _spellings(value: str) -> set[str]:
    """Return the forms in which a program may print a value: whole, quoted, or a line or a part of it."""
    parts = (part for part in re.split(r"[\s?&=,;:@/]", value) if len(part) >= 8)
    return set(filter(str.strip, [value, json.dumps(value)[1:-1], repr(value)[1:-1], *parts]))


def _must_go(name: str) -> bool:
    return _is_secret_name(name) or bool(re.search(_WRITES_FILES, _plain_name(name)))


def _clean_args(args: Sequence[Any], secrets: Secrets, changes: list[str]) -> Iterator[Any]:
    """Yield the arguments that may stay. A flag goes with its values: the words up to the next flag."""
    groups: list[list[Any]] = []
    for word in args:
        if not groups or str(word).startswith("--"):
            groups.append([])
        groups[-1].append(word)
    for group in groups:
        flag = str(group[0]).partition("=")[0]
        if _must_go(flag) or secrets.are_in(group):
            changes.append(f"drop {secrets.hide(flag)} from args")
        else:
            yield from group


def _describe_settings(
    wanted: Mapping[str, object], present: Mapping[str, object], place: str
) -> Iterator[str]:
    for name, value in wanted.items():
        if present.get(name) != value:
            yield f"set {place}{name} = {json.dumps(value, ensure_ascii=False)}"


def _named_secrets(document: object) -> Iterator[object]:
    """Yield the values of keys, variables and flags whose names say that they are secret."""
    if isinstance(document, dict):
        for name, value in document.items():
            yield from [value] if _is_secret_name(name) else _named_secrets(value)
    elif isinstance(document, list):
        for word, following in pairwise([*document, ""]):
            flag, equals, value = str(word).partition("=")
            if (
                flag.startswith("--")
                and _is_secret_name(flag)
                and (equals or not str(following).startswith("--"))
            ):
                yield value if equals else following
            yield from _named_secrets(word)


def _keys(values: Iterable[object]) -> Iterator[str]:
    """Yield each single key. The server takes one, a list with commas or in JSON, an object, or `none`."""
    for value in values:
        if isinstance(value, dict):  # {"key": KEY, "name": ...}, or {KEY: {"name": ...}}
            named = [part for name, part in value.items() if isinstance(part, str) and name in _KEY_MEMBERS]
            yield from _keys(named or value)
        elif isinstance(value, list):
            yield from _keys(value)
        elif isinstance(value, str) and (listed := _json_list(value)):
            yield from _keys(listed)
        elif isinstance(value, str):
            yield from (key for key in map(str.strip, value.split(",")) if key.lower() not in ("", "none"))


def _texts_in(document: object) -> Iterator[str]:
    if isinstance(document, str):
        yield document
    elif isinstance(document, (list, dict)):
        for part in document.values() if isinstance(document, dict) else document:
            yield from _texts_in(part)


def _json_list(text: str) -> list[object] | None:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, list) else None
