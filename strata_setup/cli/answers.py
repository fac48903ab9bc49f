"""The answers file: YAML whose keys are spelled as the flags. Every scalar stays text, so 1.10 is not 1.1."""

import difflib
import os

import yaml

from strata_setup.cli.settings import SETTINGS, Values, convert
from strata_setup.errors import BadInput
from strata_setup.host.machine import Host
from strata_setup.writer.atomic import replace_all, replacement

VERSION = "1"
MAX_SIZE, MAX_DEPTH, MAX_ALIASES = 1 << 16, 10, 100
_NULL = ("", "~", "null")


def load(file: str) -> Values:
    try:
        data = Host().locate(file).read()
    except OSError as error:
        raise BadInput(f"cannot read the answers file {file}: {error.strerror}") from None
    values: Values = {}
    seen = set()
    for key, node in _pairs(data, file):
        name, where = key.value, f"{file}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode) or name in seen:
            raise BadInput(f"{where}: each key must be a word, and stand once")
        seen.add(name)
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        if name not in (*SETTINGS, "version"):
            close = difflib.get_close_matches(name.lower().replace("_", "-").strip("-"), SETTINGS, 1)
            fix = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(SETTINGS)}"
            raise BadInput(f"{where}: unknown key {name!r}; {fix}")
        if not all(isinstance(item, yaml.ScalarNode) for item in items):
            raise BadInput(f"{where}: {name} takes a value or a list of values")
        texts = [item.value for item in items if getattr(item, "style", None) or item.value not in _NULL]
        if name == "version" and texts != [VERSION]:
            raise BadInput(f"{where}: this strata-setup reads answers of version {VERSION}", "upgrade it")
        if name != "version" and any(texts):
            values[name] = convert(
                name, texts if isinstance(node, yaml.SequenceNode) else texts[0], f"{where}: {name}"
            )
    return values


def save(file: str, values: Values) -> None:
    try:
        if Host().locate(file).exists():
            load(file)
    except BadInput:
        raise BadInput(f"{file} exists, and is not an answers file to replace", "give another name") from None
    saved: Values = {"version": int(VERSION)}
    for name, setting in SETTINGS.items():
        if name in values and setting.kind == "path":
            saved[name] = os.path.abspath(os.path.expanduser(values[name]))
        elif name in values and setting.kind == "paths":
            saved[name] = [os.path.abspath(os.path.expanduser(path)) for path in values[name]]
        elif name in values:
            saved[name] = values[name]
    replace_all([replacement(Host().locate(file), yaml.safe_dump(saved, sort_keys=False).encode())], None)


def _pairs(data: bytes, file: str) -> list[tuple[yaml.Node, yaml.Node]]:
    if len(data) > MAX_SIZE:
        raise BadInput(f"{file} is larger than the limit of {MAX_SIZE >> 10} KiB for an answers file")
    try:
        depth = aliases = 0
        for event in yaml.parse(data, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > MAX_DEPTH or aliases > MAX_ALIASES:
                raise BadInput(f"{file} passes the limit of {MAX_DEPTH} levels or {MAX_ALIASES} aliases")
        document = yaml.compose(data, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:  # its own message would quote the line, which may be a secret
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{file}{line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise BadInput(f"{file} is not text in UTF-8 or UTF-16", "save it as UTF-8") from None
    if document is None or not document.value:
        return []
    if not isinstance(document, yaml.MappingNode):
        raise BadInput(f"{file} must hold `key: value` lines, with a space after each colon")
    return list(document.value)
