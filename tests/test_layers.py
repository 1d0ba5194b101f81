"""Every import points down, those inside functions included. Run as a script, it lists those that do not."""

import ast
import pkgutil
import sys
from graphlib import TopologicalSorter
from pathlib import Path
from types import ModuleType

import pytest

import symham

PACKAGE = Path(__file__).resolve().parent.parent / "symham"

NUMERICAL, SYMBOLIC = ["runtime", "solvers", "integrators", "tables"], ["algebra", "search", "declare"]
SYMBOLIC += ["kernels", "brackets", "catalog", "derivation"]
# Bottom to top. The numerical and the symbolic layers stand side by side, and know nothing of each other.
LAYERS = ["errors", "generated", *NUMERICAL, *SYMBOLIC, "codegen", "dynamics", "symmetries", "learning"]
LAYERS += ["trajectories", "formulas", "gauge", "files", "export", "model", "discovery", "plot", "geometry"]
LAYERS += ["families", "sklearn", "regenerate", "cli", "__main__"]
BANNED = {
    "errors": {"sympy", "numpy", "numba", "jinja2"},
    **dict.fromkeys(NUMERICAL, frozenset({"sympy", "jinja2"})),
    **dict.fromkeys(SYMBOLIC, frozenset({"numba", "jinja2", "scipy", *(f"symham.{x}" for x in NUMERICAL)})),
}

MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}


def imports_of(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if member in MODULES else node.module for member in members)


IMPORTS = {module: set(imports_of(module)) for module in MODULES}


def is_upward(module, name):
    layer = module.split(".")[1]
    if any(f"{name}.".startswith(f"{banned}.") for banned in BANNED.get(layer, ())):
        return True
    if name == "symham":  # Its names load on demand, from any layer.
        return layer not in ("cli", "files")
    return name.startswith("symham.") and LAYERS.index(name.split(".")[1]) > LAYERS.index(layer)


def upward_imports():
    return [f"{m}: {name}" for m in MODULES if m != "symham" for name in IMPORTS[m] if is_upward(m, name)]


def folder_of(module):
    path = MODULES[module]
    return path if path.parent == PACKAGE else path.parent


def test_every_import_points_down():
    assert upward_imports() == []


@pytest.mark.parametrize("node_of", [str, folder_of], ids=["modules", "folders"])
def test_there_is_no_cycle(node_of):
    sorter = TopologicalSorter()
    for module, names in IMPORTS.items():
        sorter.add(node_of(module), *{node_of(name) for name in names & MODULES.keys()} - {node_of(module)})
    assert set(sorter.static_order()) == set(map(node_of, MODULES))


def test_few_files_lie_loose():
    assert len(list(PACKAGE.glob("*.py"))) <= 12


def test_every_public_name_loads_and_no_module_hides_one():
    modules = {module.name for module in pkgutil.iter_modules(symham.__path__)}
    for name in symham.__all__:
        assert isinstance(getattr(symham, name), ModuleType) == (name in modules), name


if __name__ == "__main__":
    test_there_is_no_cycle(str)
    test_there_is_no_cycle(folder_of)
    sys.exit("\n".join(upward_imports()) or None)
