"""Imports go one way, and a class's name is used once."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

from tests.support.data import ROOT

PACKAGE = "callprep_server"
# Each may import only those before it.
LAYERS = """errors limits terminal pruning tokens providers codec formats registry service replay
    rpc runtime proxy processes cli __main__""".split()  # noqa: SIM905
TREES = {
    ".".join(path.relative_to(ROOT / "server").with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in (ROOT / "server" / PACKAGE).rglob("*.py")
}


def imports_of(tree):
    """Those inside functions and under `TYPE_CHECKING` count too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(PACKAGE):
            for each in node.names:
                module = f"{node.module}.{each.name}"
                yield module if module in TREES else node.module


def test_no_module_imports_itself_by_way_of_others():
    graph = {module: set(imports_of(tree)) for module, tree in TREES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES)


def test_a_package_imports_only_those_below_it():
    def layer(module):
        return LAYERS.index(module.split(".")[1])

    pairs = [(module, other) for module, tree in TREES.items() for other in imports_of(tree)]
    assert [pair for pair in pairs if layer(pair[0]) < layer(pair[1])] == []


def test_no_two_public_classes_have_one_name():
    classes = [n for tree in TREES.values() for n in tree.body if isinstance(n, ast.ClassDef)]
    names = Counter(each.name for each in classes if not each.name.startswith("_"))
    assert [name for name, count in names.items() if count > 1] == []
