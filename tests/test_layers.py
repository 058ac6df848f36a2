"""The house rules of docs/architecture.md, checked on the source."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter

import pytest

import streamols
from tests.oracles import ROOT

LAYERS = [
    *("errors", "text", "kernels", "data", "sources", "state", "inference", "estimators"),
    *("results", "models", "analyses", "fitting", "flags"),
]
ADAPTERS = ["river", "sklearn", "plot", "beam", "cli", "__main__"]
HEIGHTS = {name: at for at, name in enumerate(LAYERS)} | dict.fromkeys(ADAPTERS, len(LAYERS))

PACKAGE = ROOT / "streamols"
PATHS = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in PATHS
}


def imports_of(module):
    """Every import, even one inside a function or only for types."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in MODULES else node.module


def layer_of(module):
    return module.split(".")[1]


def test_imports_point_down():
    for module in MODULES:
        for imported in imports_of(module):
            if imported in MODULES:
                assert HEIGHTS[layer_of(imported)] <= HEIGHTS[layer_of(module)], (module, imported)
            elif imported == "streamols":  # which leads to every public name
                assert layer_of(module) in ADAPTERS, module


def test_there_are_no_circles_of_imports():
    graph = {module: set(imports_of(module)) & MODULES.keys() for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


@pytest.mark.parametrize(
    ("libraries", "users"),
    [
        (["numba", "llvmlite"], ["kernels"]),
        (["apache_beam"], ["beam"]),
        (["click"], ["cli"]),
        (["signal"], ["cli"]),
        (["csv", "gzip", "bz2", "codecs", "struct", "zlib"], LAYERS),  # file formats
    ],
)
def test_libraries_stay_in_their_layers(libraries, users):
    for module in MODULES:
        used = {name.split(".")[0] for name in imports_of(module)}
        assert layer_of(module) in users or used.isdisjoint(libraries), module


def test_a_name_means_one_thing():
    files = Counter(path.stem for path in PATHS if not path.stem.startswith("__"))
    classes = Counter(
        node.name
        for tree in MODULES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    repeated = {name for name, count in (files + classes).items() if count > 1}
    assert repeated == {"OLSRegressor"}  # river's and scikit-learn's
    assert [name for name in files if name.endswith("ing")] == ["rolling"]


def private_names_of(class_node):
    for node in ast.walk(class_node):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.attr
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def test_nothing_reads_the_private_members_of_another_class():
    classes = {
        node.name: node
        for tree in MODULES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    }

    def own_names(node):
        bases = [ast.unparse(base).partition("[")[0] for base in node.bases]
        inherited = [own_names(classes[base]) for base in bases if base in classes]
        return set(private_names_of(node)).union(*inherited)

    ours = {
        name for node in classes.values() for name in own_names(node) if re.match("_[a-z]", name)
    }
    for module, tree in MODULES.items():
        for part in tree.body:
            foreign = ours - own_names(part) if isinstance(part, ast.ClassDef) else ours
            for node in ast.walk(part):
                if isinstance(node, ast.Attribute) and node.attr in foreign:
                    assert ast.unparse(node.value) == "self", (module, node.attr)


def test_every_public_name_has_a_docstring_with_an_example():
    for name in streamols.__all__:
        assert ">>>" in getattr(streamols, name).__doc__, name
