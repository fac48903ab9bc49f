"""Every finding code has its line in the docs. `tests/support/finding_codes.py` sees that each is tested."""

import ast
from functools import cache

from tests.support.finding_codes import documented
from tests.support.shared import REPOSITORY


@cache
def codes():
    """The first argument of each call that makes a finding, and the `code` of each kind of failure."""
    trees = (ast.parse(file.read_bytes()) for file in REPOSITORY.glob("strata_setup/**/*.py"))
    found = []
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("error", "warning", "note"):
            found.append(node.args[0])
        elif isinstance(node, ast.ClassDef):
            fields = (line for line in node.body if isinstance(line, ast.Assign))
            found += [line.value for line in fields if ast.unparse(line.targets[0]) == "code"]
    return {code.value for code in found if isinstance(code, ast.Constant)}


def test_each_has_one_line_in_the_docs():
    assert sorted(documented()) == sorted(codes())
