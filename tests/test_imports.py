import ast
import re
from collections import defaultdict
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import flatrank as fr
from support import run_python

PACKAGE = Path(fr.__file__).parent
KERNELS = Path(__file__).parent.parent / "pyx"
# A part may import its own modules, and the parts of the rows above its own.
LAYERS = [
    ["_core"],
    ["_backends", "_plots"],
    ["_losses"],
    ["_engine"],
    ["_optimize"],
    ["_data"],
    ["_storage"],
    ["_distributions"],
    ["_fitting", "_simulators"],
    ["sklearn", "torch", "jax", "__init__"],
    ["__main__"],
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
NAMED_TUPLE = {"_replace", "_make", "_asdict", "_fields"}
FOREIGN = {"_C", "_functorch"}  # PyTorch's


def modules():
    """Each module's part, package and syntax nodes."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
        yield part, package, list(ast.walk(ast.parse(path.read_text())))


def imports_across_parts():
    """(the importing part, the imported one, the rest of the dotted name)"""
    for part, package, nodes in modules():
        for node in nodes:
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{module}.{alias.name}" for alias in node.names]
            for top, *rest in (name.split(".") for name in names):
                other, *rest = rest if rest and rest[0] in LEVEL else ["__init__", *rest]
                if top == "flatrank" and other != part:
                    yield part, other, ".".join(rest)


def test_imports_run_one_way():
    edges = {(part, other) for part, other, _ in imports_across_parts()}
    assert ("_engine", "_losses") in edges
    assert [(a, b) for a, b in sorted(edges) if LEVEL[b] >= LEVEL[a]] == []


def test_a_part_imports_only_what_another_exports():
    for part, other, name in imports_across_parts():
        if (part, other) == ("_fitting", "_distributions"):  # which builds any of its parts
            assert not is_private(name.rpartition(".")[2])
            continue
        exported = (fr if other == "__init__" else import_module(f"flatrank.{other}")).__all__
        assert name in [*exported, ""], f"{part} imports {other}.{name}"
        assert not is_private(name)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_part_uses_a_private_attribute_that_it_does_not_define():
    used, defined = defaultdict(set), defaultdict(set)
    for part, _, nodes in modules():
        for node in nodes:
            if isinstance(node, ast.FunctionDef):
                defined[part].add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined[part].add(node.id)
            elif isinstance(node, ast.Attribute) and is_private(node.attr):
                on_self = isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
                (defined if on_self else used)[part].add(node.attr)
    assert "_problem" in used["_engine"]
    for part, names in used.items():
        assert names - defined[part] - NAMED_TUPLE - FOREIGN == set(), part


def test_each_kernel_file_names_the_earlier_ones_that_it_needs():
    order = re.findall(r'^include "(.*)"', (KERNELS / "kernels.pyx").read_text(), re.MULTILINE)
    texts = {name: (KERNELS / name).read_text() for name in order}
    definition = r"^(?:cp?def|def|ctypedef) [^(:=\n]*?\(?\*?(\w+)\)? ?[(:=]|^    ([A-Z_]{3,})\b"
    defines = {
        name: {a or b for a, b in re.findall(definition, text, re.MULTILINE)} - {"enum"}
        for name, text in texts.items()
    }
    for index, name in enumerate(order):
        code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", texts[name])
        words = set(re.findall(r"(?<![.\w])[A-Z]\w+|(?<![.\w])\w+(?=\()", code)) - defines[name]
        needed = [Path(other).stem for other in order if words & defines[other]]
        stated = re.search(r"^# Needs: (.*)\.$", texts[name].replace(",\n#", ","), re.MULTILINE)
        assert (stated[1].split(", ") if stated else []) == needed, name
        assert set(needed) <= {Path(other).stem for other in order[:index]}, name


def test_importing_flatrank_loads_no_library_but_numpy():
    code = """
import sys, numpy
before = set(sys.modules)
import flatrank
loaded = {name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
print(sorted(name for name in loaded - {"numpy"} if "cython" not in name))
"""
    assert run_python(code) == "['flatrank']"
