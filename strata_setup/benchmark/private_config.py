"""An arm's copy of the run config: the same engine, with no secret and no side effect."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from strata_setup.benchmark.secrets import Secrets, is_secret_name, plain_name
from strata_setup.engine import variables

_DROPPED_KEYS = (
    "host",  # we listen on loopback only
    *("mcp_servers", "mcp", "before_load"),  # these start other programs
    *("slot_save_path", "idle_unload_s", "lazy_load"),  # saved sessions, unloading and late loading
    *("replicas", "split_serve"),  # more engines than one
)
# As a key, a flag or a variable. The engine would write our prompts over what it has learned from the user's.
_WRITES_FILES = r"expert_profile_save|conversation_cache_spill_dir|system_prompt_cache|slot_save_path"


class PrivateConfig(NamedTuple):
    document: dict[str, Any]
    changes: list[str]  # in words, naming no value that was dropped


def private_config(
    original: Mapping[str, Any], secrets: Secrets, settings: Mapping[str, str], keys: Mapping[str, object]
) -> PrivateConfig:
    """`settings` take the place of our variables in its `env`, and `keys` that of its own."""
    changes: list[str] = []

    def cleaned(values: Mapping[str, Any], place: str) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for name, value in values.items():
            has_secret = secrets.are_in(value) and not (name == "args" and isinstance(value, list))
            if _must_go(name) or has_secret or (not place and name in _DROPPED_KEYS):
                changes.append(f"drop {place}{name}")
            else:
                kept[name] = within(value, f"{place}{name}")
        return kept

    def within(value: Any, place: str) -> Any:
        if isinstance(value, list):
            items = _cleaned_args(value, secrets, changes) if place.endswith("args") else value
            return [within(item, f"{place}[]") for item in items]
        return cleaned(value, f"{place}.") if isinstance(value, dict) else value

    document = cleaned(original, "")
    env = document.get("env") or {}
    changes += [f"drop env.{name}" for name in variables.ours_in(env) if name not in settings]
    changes += [*_set(settings, env, "env."), *_set(keys, document, "")]
    others = {name: value for name, value in env.items() if name not in variables.OURS}
    return PrivateConfig({**document, **keys, "env": {**others, **settings}}, changes)


def _must_go(name: str) -> bool:
    return is_secret_name(name) or bool(re.search(_WRITES_FILES, plain_name(name)))


def _cleaned_args(args: Sequence[Any], secrets: Secrets, changes: list[str]) -> Iterator[Any]:
    """A flag goes together with its values, which are the words up to the next flag."""
    groups: list[list[Any]] = []
    for word in args:
        if not groups or str(word).startswith("--"):
            groups.append([])
        groups[-1].append(word)
    for group in groups:
        flag = str(group[0]).partition("=")[0]
        if _must_go(flag) or secrets.are_in(group):
            changes.append(f"drop {secrets.hidden(flag)} from args")
        else:
            yield from group


def _set(wanted: Mapping[str, object], present: Mapping[str, object], place: str) -> Iterator[str]:
    for name, value in wanted.items():
        if present.get(name) != value:
            yield f"set {place}{name} = {json.dumps(value, ensure_ascii=False)}"
