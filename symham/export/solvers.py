"""A solver as one Python file that needs only NumPy and Numba."""

from symham.codegen.cache import load_module
from symham.codegen.dynamics import sizes
from symham.codegen.render import render
from symham.dynamics.field import Field
from symham.export.bundle import standalone
from symham.learning.frames import geometry_routine


def standalone_solver(blank: Field) -> str:
    """The source of a module with a dense `fit`, which runs the generated loops of a system and a kernel."""
    routine, *entries = geometry_routine(blank.form, blank.metric_entries)
    code = render(
        "solver.py.jinja",
        base=blank.module.__name__,
        geometry=routine.module.__name__,
        entries=[positions.tolist() for positions in entries],
        settings=[list(part.settings) for part in blank.layout.parts],
        **sizes(blank.form),
    )
    names = {
        "COORDINATES": [symbol.name for symbol in blank.system.coordinates],
        "PARAMETERS": [(symbol.name, value) for symbol, value in blank.parameters.items()],
        "SETTINGS": [(setting.symbol.name, setting.value) for setting in blank.layout.settings],
    }
    ending = "".join(f"{name} = {values!a}\n" for name, values in names.items())
    ending += f"fit, gram = functions({', '.join(names)})\n"
    bundle = standalone(load_module("solver", code))
    return f"{bundle}\n\n# ---- The names and numbers of the declaration.\n\n{ending}"
