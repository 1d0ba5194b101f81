"""A model as one Python file that needs only NumPy and Numba."""

import textwrap
from collections.abc import Iterable, Sequence

import numpy as np

from symham.codegen.cache import load_module
from symham.codegen.render import render
from symham.derivation.dynamics import needed_symbols
from symham.dynamics.field import Field
from symham.dynamics.requests import Wish, integrator_of
from symham.export.bundle import standalone
from symham.integrators.batch import Integrator
from symham.integrators.signals import PIECE_TERMS
from symham.runtime.atomic import StrPath, write_text

NUMBERS_PER_LINE = 4


def export(dynamics: Field, path: StrPath) -> None:
    """Write a module with `hamiltonian`, `vector_field`, `jacobian` and `simulate`.

    It holds the code that the model itself runs, and the model's numbers to their last bit. An existing
    file is replaced all at once, or not at all.

    Raises:
        FileError: The file cannot be written.
    """
    write_text(path, exported_source(dynamics))


def exported_source(dynamics: Field) -> str:
    """The text that `export` writes."""
    drives = tuple((symbol, PIECE_TERMS) for symbol in dynamics.inputs)
    nowhere = np.empty((0, dynamics.system.dimension))
    integrators = [
        integrator_of(dynamics, Wish(drives, guarded=guarded), nowhere) for guarded in (True, False)
    ]
    functions = [{role: give() for role, give in each.functions.items()} for each in integrators]
    code = render(
        "export.py.jinja",
        base=dynamics.module.__name__,
        tangent=dynamics.tangent_module.__name__,
        modules=sorted({function.__module__ for each in functions for function in each.values()}),
        integrators=zip(("ADAPTIVE", "FIXED"), functions, strict=True),
        dimension=dynamics.system.dimension,
        point_size=len(dynamics.form.variables),
    )
    return f"{standalone(load_module('export', code))}\n\n{_numbers(dynamics, integrators)}"


def _numbers(dynamics: Field, integrators: Sequence[Integrator]) -> str:
    """The file's end. It is added after bundling, so that no model's numbers or names enter the cache."""
    form, d = dynamics.form, dynamics.system.dimension
    names = [ascii(symbol.name) for symbol in dynamics.system.coordinates]
    needs = (
        (form.energy_symbols, needed_symbols(form), needed_symbols(form, tuple(range(d))))
        if form.inputs
        else [()] * 3
    )
    numbers = list(map(repr, integrators[0].data.tolist()))
    rows = (" ".join(numbers[i : i + NUMBERS_PER_LINE]) for i in range(0, len(numbers), NUMBERS_PER_LINE))
    return "\n".join(
        [
            "# ---- The model's numbers.\n",
            f"COORDINATES = (\n{_listed(names)}\n)",
            f"INPUTS = {tuple(symbol.name for symbol in form.inputs)!a}",
            f"INPUT_HOLDS = { ({symbol.name: dynamics.holds.get(symbol) for symbol in dynamics.inputs})!a}",
            f"NEEDS = {[[symbol.name for symbol in form.inputs if symbol in need] for need in needs]!a}",
            f"COST = {float(dynamics.cost)!r}  # About how many nanoseconds the field takes at one state.",
            'DATA = aligned(np.array("""',
            *rows,
            '""".split(), dtype=np.float64))',
            f"INTEGRATORS = (\n{_listed(map(_integrator, integrators, ('ADAPTIVE', 'FIXED')))}\n)\n",
            "keep_machine_code(globals())\n",
        ]
    )


def _integrator(integrator: Integrator, functions: str) -> str:
    settings = f"{{\n{_listed(f'{name!r}: {x!r}' for name, x in integrator.settings.items())}\n}}"
    others = integrator.kinds, integrator.magnitudes, float(integrator.cost)
    return f"Integrator(\n{_listed([settings, 'DATA', functions, *map(repr, others)])}\n)"


def _listed(items: Iterable[str]) -> str:
    return textwrap.indent("\n".join(f"{item}," for item in items), "    ")
