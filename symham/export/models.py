"""A model as one Python file that needs only NumPy and Numba."""

import textwrap
from collections.abc import Iterable

from symham.codegen.cache import load_module
from symham.codegen.render import render
from symham.dynamics.field import Field
from symham.dynamics.simulation import Simulator, simulator_of
from symham.export.bundle import standalone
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
    simulator = simulator_of(dynamics)
    code = render(
        "export.py.jinja",
        base=dynamics.module.__name__,
        tangent=dynamics.tangent_module.__name__,
        functions_by_role=simulator.functions,
        dimension=dynamics.system.dimension,
    )
    return f"{standalone(load_module('export', code))}\n\n{_numbers(dynamics, simulator)}"


def _numbers(dynamics: Field, simulator: Simulator) -> str:
    """The file's end. It is added after bundling, so that no model's numbers or names enter the cache."""
    names = [ascii(symbol.name) for symbol in dynamics.system.coordinates]
    defaults = simulator.settings._field_defaults
    settings = [f"{key}={x!r}" for key, x in simulator.settings._asdict().items() if x != defaults.get(key)]
    numbers = list(map(repr, simulator.data.tolist()))
    rows = (" ".join(numbers[i : i + NUMBERS_PER_LINE]) for i in range(0, len(numbers), NUMBERS_PER_LINE))
    return "\n".join(
        [
            "# ---- The model's numbers.\n",
            f"COORDINATES = (\n{_listed(names)}\n)",
            f"SETTINGS = Flow(\n{_listed(settings)}\n)",
            f"COST = {float(dynamics.cost)!r}  # About how many nanoseconds the field takes at one state.",
            'DATA = aligned(np.array("""',
            *rows,
            '""".split(), dtype=np.float64))\n',
            "keep_machine_code(globals())\n",
        ]
    )


def _listed(items: Iterable[str]) -> str:
    return textwrap.indent("\n".join(f"{item}," for item in items), "    ")
