"""Habits of the codebase that no linter knows."""

import ast
import re
from collections import Counter
from pathlib import Path

from hived.api.clients import CONNECTABLE_CLIENTS
from hived.clients.agents.known import HARNESSES
from hived.clients.formats import CONNECTABLE

ROOT = Path(__file__).parents[1]
TREES = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for package in ("hived", "protocol/hive_protocol")
    for path in (ROOT / package).rglob("*.py")
}


def nodes(kind):
    return [(path, node) for path, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def chain(node):
    """`a.b.c` as its three names."""
    return [*chain(node.value), node.attr] if isinstance(node, ast.Attribute) else [getattr(node, "id", "")]


def test_no_two_public_classes_share_a_name():
    names = Counter(node.name for _, node in nodes(ast.ClassDef) if not node.name.startswith("_"))
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_is_cast():
    assert [(path, node.lineno) for path, node in nodes(ast.Call) if chain(node.func)[-1] == "cast"] == []


def test_no_code_reaches_through_three_others():
    long = [(path, ".".join(chain(node))) for path, node in nodes(ast.Attribute) if len(chain(node)) > 4]
    assert [pair for pair in long if not pair[1].startswith(("trio.", "zmq."))] == []


def test_an_object_has_all_its_attributes_once_it_is_built():
    def assigned(node):
        stores = (one for one in ast.walk(node) if isinstance(one, ast.Attribute) and isinstance(one.ctx, ast.Store))
        return {one.attr for one in stores if chain(one.value) == ["self"]}

    late = []
    for path, kind in nodes(ast.ClassDef):
        if not kind.bases:
            declared = {one.target.id for one in kind.body if isinstance(one, ast.AnnAssign)}
            built = [assigned(one) for one in kind.body if getattr(one, "name", "") == "__init__"]
            late += [(path, kind.name, name) for name in assigned(kind).difference(declared, *built)]
    assert late == []


def test_only_its_own_folder_names_a_harness():
    named = {
        str(path)
        for path, node in nodes(ast.Constant)
        if node.value in HARNESSES.keys() - {"cursor"} and node.value not in path.parts
    }
    # These hold the default agent, `--help`, and the files that release 2 edited. A cursor is also a place in the log.
    assert named == {"hived/core/config/schema.py", "hived/api/clients.py", "hived/govern/connecting/migration.py"}
    assert {*CONNECTABLE} == {*CONNECTABLE_CLIENTS}


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert named and [name for name in named if not any(str(path).endswith(name) for path in TREES)] == []


def test_nothing_is_multiplied_by_a_condition():
    def is_condition(node):
        name = chain(node.func if isinstance(node, ast.Call) else node)[-1]
        return isinstance(node, ast.Compare | ast.BoolOp) or name == "bool" or name.startswith(("is_", "has_"))

    products = [(path, node) for path, node in nodes(ast.BinOp) if isinstance(node.op, ast.Mult)]
    assert [(path, node.lineno) for path, node in products if is_condition(node.right)] == []
