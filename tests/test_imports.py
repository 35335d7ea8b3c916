import ast
from importlib.util import resolve_name
from pathlib import Path

import flatrank as fr
from support import run_python

PACKAGE = Path(fr.__file__).parent
# A part may import its own modules, and those of the rows above its own.
LAYERS = [
    ["_errors"],
    ["_cupy"],
    ["_validation"],
    ["_scale", "_backends"],
    ["_config", "_noise", "_shards", "_gradient_check"],
    ["_network", "_losses"],
    ["_problem", "_base_objective"],
    ["_objective", "_custom_objective"],
    ["_optimize"],
    ["_models"],
    ["sklearn", "torch", "jax", "__init__"],
    ["__main__"],
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def parts_imported_by(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        for top, part, *_ in (f"{name}.".split(".") for name in names):
            if top == "flatrank":
                yield part if part in LEVEL else "__init__"


def test_imports_run_one_way():
    edges = {
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), imported)
        for path in PACKAGE.rglob("*.py")
        for imported in parts_imported_by(path)
    }
    assert ("_objective", "_problem") in edges
    assert [(a, b) for a, b in sorted(edges) if a != b and LEVEL[b] >= LEVEL[a]] == []


def test_importing_flatrank_loads_no_library_but_numpy():
    code = """
import sys, numpy
before = set(sys.modules)
import flatrank
loaded = {name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
print(sorted(name for name in loaded - {"numpy"} if "cython" not in name))
"""
    assert run_python(code) == "['flatrank']"
