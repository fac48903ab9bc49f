"""The answers file: YAML whose keys are spelled as the flags. Every scalar stays text, so 1.10 is not 1.1."""

import contextlib
import difflib
import os
from collections.abc import Iterator

import yaml

from strata_setup.cli.options import SETTINGS, Values
from strata_setup.errors import BadInput
from strata_setup.host import users
from strata_setup.host.machine import Host
from strata_setup.writer.files import replacement
from strata_setup.writer.transaction import replace_all

VERSION = "1"
MAX_SIZE = 1 << 16
TRUE, FALSE = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_NULL = ("", "~", "null")


def load(file: str) -> Values:
    values: Values = {}
    seen = set()
    for key, node in _pairs(file):
        name, where = key.value, f"{file}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode) or name in seen:
            raise BadInput(f"{where}: each key must be a word, and stand once")
        seen.add(name)
        if name not in (*SETTINGS, "version"):
            close = difflib.get_close_matches(name.lower().replace("_", "-").strip("-"), SETTINGS, 1)
            fix = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(SETTINGS)}"
            raise BadInput(f"{where}: unknown key {name!r}; {fix}")
        texts = list(_texts(node, f"{where}: {name}"))
        if name == "version" and texts != [VERSION]:
            raise BadInput(f"{where}: this strata-setup reads answers of version {VERSION}", "upgrade it")
        if name != "version" and texts:
            values[name] = _value(name, texts, isinstance(node, yaml.SequenceNode), f"{where}: {name}")
    return values


def asks_for_json(file: str) -> bool:
    """Tell whether a file asks for JSON, even if something else in it is wrong."""
    with contextlib.suppress(BadInput):
        return any(key.value == "json" and str(node.value).lower() in TRUE for key, node in _pairs(file))
    return False


def save(file: str, values: Values) -> None:
    here = Host()
    target = replacement(here.locate(file), None)
    if target.old and not _is_answers_file(file):
        raise BadInput(f"{file} exists, and is not an answers file to replace", "give another name")
    saved: Values = {"version": int(VERSION)}
    saved |= {name: with_whole_paths(values)[name] for name in SETTINGS if name in values}
    text = yaml.safe_dump(saved, sort_keys=False)
    replace_all([target._replace(new=text.encode())], users.owner_of_new_files(here))


def with_whole_paths(values: Values) -> Values:
    """Spell every path in full, so that it holds from any folder."""

    def whole(path: str) -> str:
        return os.path.abspath(os.path.expanduser(path))

    kinds = {name: SETTINGS[name].kind for name in values if name in SETTINGS}
    paths = {name: whole(values[name]) for name, kind in kinds.items() if kind == "path"}
    lists = {name: list(map(whole, values[name])) for name, kind in kinds.items() if kind == "paths"}
    return values | paths | lists


def _is_answers_file(file: str) -> bool:
    try:
        load(file)
    except BadInput:
        return False
    return bool(_pairs(file))  # a file of comments alone may be anything


def _texts(node: yaml.Node, where: str) -> Iterator[str]:
    for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        if not isinstance(item, yaml.ScalarNode):
            raise BadInput(f"{where} takes a value or a list of values")
        if "\0" in item.value:
            raise BadInput(f"{where} holds a NUL character")
        if item.value and (item.style or item.value not in _NULL):
            yield item.value


def _value(name: str, texts: list[str], is_list: bool, where: str) -> object:
    kind = SETTINGS[name].kind
    if kind in ("words", "paths"):
        return texts
    if is_list and name != "gpu":
        raise BadInput(f"{where} takes one value, not a list")
    text = ",".join(texts)
    if kind == "flag" and text.lower() not in (*TRUE, *FALSE):
        raise BadInput(f"{where} is {text!r}, expected true or false")
    return text.lower() in TRUE if kind == "flag" else text


def _pairs(file: str) -> list[tuple[yaml.Node, yaml.Node]]:
    """Read a file as YAML nodes: they know their lines, and an alias among them is never expanded."""
    try:
        data = Host().locate(file).read()
        if len(data) > MAX_SIZE:
            raise BadInput(f"{file} is larger than the limit of {MAX_SIZE >> 10} KiB for an answers file")
        document = yaml.compose(data, yaml.BaseLoader)
    except OSError as error:
        raise BadInput(f"cannot read the answers file {file}: {error.strerror}") from None
    except RecursionError:
        raise BadInput(f"{file} is nested beyond the limit of what can be read") from None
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
