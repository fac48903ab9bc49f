"""The keys in a run config and in the environment, which must be neither copied nor printed."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

KEY_VARIABLES = ("STRATA_API_KEY", "STRATA_KEY")  # the server's own, and that of Strata's scripts
_SECRET_NAME = r"api_?key|secret|passw(or)?d|credential|authorization|(^|_)(keys?|token|auth)$"
_MODEL_TOKEN = r"(bos|eos|pad|stop|per|first|max|min)_token$"
_ORDINARY = r"[A-Za-z]{1,7}|[0-9.]{1,7}"  # such as `hip` or `1`, which a config holds for other reasons
_PATH = r"(--[\w-]+=)?(\w:|[\w.~-]*)[/\\][^=?]*$"
_IN_A_URL = r"://[^/\s]*@"


def plain_name(name: str) -> str:
    """One spelling for a key, a flag and a variable: `--api-key` is `api_key`."""
    return name.lstrip("-").lower().replace("-", "_")


def is_secret_name(name: str) -> bool:
    name = plain_name(name)
    return bool(re.search(_SECRET_NAME, name)) and not re.search(_MODEL_TOKEN, name)


class Secrets:
    def __init__(self, config: Mapping[str, Any], env: Mapping[str, str]) -> None:
        given = [env[name] for name in KEY_VARIABLES if name in env]
        self._values = set(_keys([*given, *_named_secrets(config)]))
        self._telling = {key for key in self._values if not re.fullmatch(_ORDINARY, key)}

    def are_in(self, value: object) -> bool:
        """Whether a value holds a copy of a key. A short key counts only where it stands alone."""
        if isinstance(value, list):
            return any(map(self.are_in, value))
        if not isinstance(value, str):
            return False
        words = re.split(r"[\s=,]", value)
        text = "" if re.match(_PATH, value) else value  # the key may be named after the model's folder
        has_key = any(key in words or (len(key) >= 12 and key in text) for key in self._telling)
        return has_key or bool(re.search(_IN_A_URL, value))

    def hidden(self, text: str) -> str:
        for key in sorted(self._values, key=len, reverse=True):
            text = text.replace(key, "***")
        return re.sub(_IN_A_URL, "://***@", text)


def key_in_env(env: Mapping[str, str]) -> str | None:
    return next(_keys(env.get(name) for name in KEY_VARIABLES), None)


def key_in_config(config: Mapping[str, Any]) -> str | None:
    return next(_keys([config.get("api_key"), config.get("api_keys")]), None)


def _named_secrets(document: object) -> Iterator[object]:
    """The values of keys, variables and flags whose names say that they are secret."""
    if isinstance(document, dict):
        for name, value in document.items():
            yield from [value] if is_secret_name(name) else _named_secrets(value)
    elif isinstance(document, list):
        for word, following in pairwise([*document, ""]):
            flag, equals, value = str(word).partition("=")
            if (
                flag.startswith("--")
                and is_secret_name(flag)
                and (equals or not str(following).startswith("--"))
            ):
                yield value if equals else following
            yield from _named_secrets(word)


def _keys(values: Iterable[object]) -> Iterator[str]:
    """The server takes one key, a list with commas, a JSON list, or `none`."""
    for value in values:
        if isinstance(value, (list, dict)):
            yield from _keys(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str) and (listed := _json_list(value)):
            yield from _keys(listed)
        elif isinstance(value, str):
            yield from (key for key in map(str.strip, value.split(",")) if key.lower() not in ("", "none"))


def _json_list(text: str) -> list[object] | None:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, list) else None
