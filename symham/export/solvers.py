"""A solver as one Python file that needs only NumPy and Numba."""

from itertools import accumulate

from symham.codegen.cache import load_module
from symham.codegen.pairs import pair_module
from symham.codegen.render import render
from symham.dynamics.field import Field
from symham.export.bundle import standalone
from symham.learning.frames import geometry_routine


def standalone_solver(blank: Field) -> str:
    """The source of a module with a dense `fit`, which runs the generated loops of a system and a kernel."""
    routine, frame_entries, metric_entries = geometry_routine(blank.form, blank.metric_entries)
    starts = accumulate((len(part.sites) * part.formula.width for part in blank.layout.parts), initial=0)
    parts = [
        {
            "module": pair_module(part.formula, "derivatives").__name__,
            "first": first,
            "sites": len(part.sites),
            "width": part.formula.width,
            "settings": list(part.settings),
        }
        for part, first in zip(blank.layout.parts, starts, strict=False)
    ]
    code = render(
        "solver.py.jinja",
        base=blank.module.__name__,
        geometry=routine.module.__name__,
        parts=parts,
        dimension=blank.system.dimension,
        features=len(blank.form.features),
        frame_entries=frame_entries.tolist(),
        metric_entries=metric_entries.tolist(),
    )
    names = {
        "COORDINATES": [symbol.name for symbol in blank.system.coordinates],
        "PARAMETERS": [(symbol.name, value) for symbol, value in blank.parameters.items()],
        "SETTINGS": [(setting.symbol.name, setting.value) for setting in blank.layout.settings],
    }
    ending = "".join(f"{name} = {values!a}\n" for name, values in names.items())
    bundle = standalone(load_module("solver", code))
    return f"{bundle}\n\n# ---- The names and numbers of the declaration.\n\n{ending}"
