"""Imports point only down the layers, and only kernels import numba."""

import ast
from importlib.util import resolve_name

import pytest

from tests.oracles import ROOT

NAMES = ["errors", "text", "kernels", "data"]
LAYERS = {name: height for height, name in enumerate(NAMES)}
ADAPTERS = len(LAYERS)
SOURCES = sorted(set((ROOT / "streamols").rglob("*.py")) - {ROOT / "streamols" / "__init__.py"})


def imported_by(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", [*LAYERS, "adapters"])
def test_imports_point_down(layer):
    own, found = LAYERS.get(layer, ADAPTERS), 0
    for path in SOURCES:
        if LAYERS.get(path.relative_to(ROOT).with_suffix("").parts[1], ADAPTERS) == own:
            found += 1
            for top, below, *_ in (f"{name}.".split(".") for name in imported_by(path)):
                assert top not in ("numba", "llvmlite") or layer == "kernels", path
                assert (
                    top != "streamols" or layer == "kernels" or LAYERS.get(below, ADAPTERS) <= own
                ), path
    assert found
