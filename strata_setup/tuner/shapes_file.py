"""The cases in a `--shapes` file: one like `tables/shapes.yaml`, or a tuning table."""

import codecs
import re
from collections.abc import Iterator

import yaml

from strata_setup.blas import BY_NAME, Blas
from strata_setup.catalog.shapes import Model
from strata_setup.catalog.table import BadTable, Case, mend, parse, parse_case
from strata_setup.errors import BadInput
from strata_setup.host.paths import HostPath

_MOST_CASES = 5000
_FORM = "expected `hipblaslt:` or `rocblas:`, each with a list of groups that have `tokens` and `geometries`"


def read_shapes(path: HostPath, model: Model) -> list[Case]:
    """Read the cases. Of a file with several models, only those of this one count."""
    data = path.read_text().encode().removeprefix(codecs.BOM_UTF8)
    try:
        is_table = re.search(rb"(?m)^\s*[A-Z_]+_TUNING_V", data)
        cases = [row.case for row in parse(mend(data)).rows] if is_table else _listed(data, model)
    except BadTable as cause:
        raise BadInput(f"{path}, {cause}") from None
    if not cases:
        raise BadInput(f"{path} lists no shape")
    return cases


def _listed(data: bytes, model: Model) -> list[Case]:
    try:
        top = yaml.compose(data, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadTable(f"line {line}: it is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError):
        raise BadTable("line 1: it is neither a tuning table nor YAML text") from None
    cases = []
    for name, groups in _libraries(top, model).items() if top else ():
        for case in (case for group in _items(groups) for case in _group(BY_NAME[name], group)):
            cases.append(case)
            if len(cases) > _MOST_CASES:
                raise _refusal(groups, f"there are more than {_MOST_CASES} cases")
    return cases


def _libraries(top: yaml.Node, model: Model) -> dict[str, yaml.Node]:
    """Return each library's groups: those at the top, or the model's under `models`."""
    members = _members(top, (*BY_NAME, "models"))
    if not (listed := members.pop("models", None)):
        return members
    if members or not isinstance(listed, yaml.MappingNode):
        raise _refusal(listed, "expected `models:` alone, with an entry for each `arch`")
    entries = {_text(arch): entry for arch, entry in listed.value}
    if model.arch not in entries and len(entries) != 1:
        raise _refusal(listed, f"there is no entry for the config's model, {model.arch}")
    entry = entries.get(model.arch) or entries.popitem()[1]
    members = _members(entry, (*BY_NAME, "name", "source", "own_engine", "package"))
    return {name: groups for name, groups in members.items() if name in BY_NAME}


def _group(blas: Blas, group: yaml.Node) -> Iterator[Case]:
    members = _members(group, ("group", "tokens", "geometries"))
    if absent := {"tokens", "geometries"} - members.keys():
        raise _refusal(group, f"this group has no `{min(absent)}`")
    for count in _items(members["tokens"]):
        if not re.fullmatch(r"[1-9][0-9]{0,6}", _text(count)):
            raise _refusal(count, "a token count must be a positive number")
    for shape in _items(members["geometries"]):
        fields = _text(shape).split()
        if len(fields) != 4 or fields[0] not in blas.dtypes:
            raise _refusal(shape, f"expected `{'|'.join(blas.dtypes)} N K ldy` for {blas.title}")
        try:
            yield from [parse_case([*fields, _text(count)]) for count in _items(members["tokens"])]
        except BadTable as cause:
            raise _refusal(shape, str(cause)) from None


def _members(node: yaml.Node, allowed: tuple[str, ...]) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise _refusal(node, _FORM)
    members = {}
    for key, value in node.value:
        if _text(key) not in allowed or key.value in members:
            raise _refusal(key, f"expected one of the keys {', '.join(allowed)}, each once")
        members[key.value] = value
    return members


def _items(node: yaml.Node) -> list[yaml.Node]:
    if not isinstance(node, yaml.SequenceNode) or not node.value:
        raise _refusal(node, "expected a list that is not empty")
    return list(node.value)


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise _refusal(node, "expected one value")
    return str(node.value)


def _refusal(node: yaml.Node, cause: str) -> BadTable:
    return BadTable(f"line {node.start_mark.line + 1}: {cause}")
