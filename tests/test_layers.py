"""Imports point one way: errors <- symbolic <- derivation <- codegen, with runtime apart."""

import ast
import pkgutil

import pytest

import symham

# For each layer: the parts of symham that it may import, and the libraries that it may not.
LAYERS = {
    "errors": (set(), {"sympy", "numpy", "numba", "jinja2"}),
    "symbolic": ({"errors"}, {"numba", "jinja2", "scipy"}),
    "kernels": ({"errors", "symbolic"}, {"numba", "jinja2", "scipy"}),
    "derivation": ({"errors", "symbolic", "kernels"}, {"numba", "jinja2"}),
    "codegen": ({"errors", "symbolic", "derivation", "runtime", "generated", "files.atomic"}, set()),
    "runtime": ({"errors", "files.atomic"}, {"sympy", "jinja2"}),
    "files.atomic": ({"errors"}, {"sympy", "numpy", "numba", "jinja2"}),
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_allowed(name, layer):
    below, banned = LAYERS[layer]
    library, _, rest = name.partition(".")
    if library != "symham":
        return library not in banned
    return any(f"{rest}.".startswith(f"{part}.") for part in {layer, *below, "__version__"})


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_below(repository, layer):
    home = repository / "symham" / layer.replace(".", "/")
    paths = sorted(home.rglob("*.py")) or [home.with_suffix(".py")]
    upward = [
        f"{path.name}: {name}" for path in paths for name in imports_of(path) if not is_allowed(name, layer)
    ]
    assert upward == []


def test_every_public_name_loads_and_no_module_hides_one():
    modules = {module.name for module in pkgutil.iter_modules(symham.__path__)}
    for name in symham.__all__:
        assert callable(getattr(symham, name)) != (name in modules), name
