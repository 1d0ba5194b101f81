"""A routine as a function of arrays."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from symham.codegen.cache import load_module
from symham.codegen.render import render
from symham.derivation.routine import Routine
from symham.errors import InputError
from symham.runtime.functionals import contiguous
from symham.runtime.threads import chunks, parallel_map

NANOSECONDS_PER_ENTRY = 3


class CompiledRoutine:
    """Evaluates a routine on many rows, on all cores when that pays.

    Attributes:
        module: The generated module. Compiled code can import the pointwise function from it.
    """

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self.module = load_module(routine.name, render("routines.py.jinja", routine=routine))
        self.widths = {name: len(symbols) for name, symbols in routine.inputs.items()}
        self.cost = NANOSECONDS_PER_ENTRY * (len(routine.outputs) + sum(self.widths.values()))

    def __reduce__(self) -> tuple[object, ...]:
        return compile_routine, (self.routine,)

    def __call__(self, *inputs: ArrayLike) -> NDArray[np.float64]:
        """Map inputs of shape (n, length), or (length,) if all rows share one, to (n, outputs)."""
        arrays = [contiguous(values) for values in inputs]
        count = next((len(array) for array in arrays if array.ndim == 2), 1)
        arguments: list[object] = []
        for (name, width), array in zip(self.widths.items(), arrays, strict=True):
            if array.shape not in ((width,), (count, width)):
                raise InputError(
                    f"{name} must have shape ({count}, {width}) or ({width},), not {array.shape}."
                )
            arguments += [array.ravel(), width if array.ndim == 2 else 0]
        out = np.empty((count, len(self.routine.outputs)))
        evaluate = self.module.evaluate_rows
        parallel_map(lambda rows: evaluate(*arguments, out, rows.start, rows.stop), chunks(count, self.cost))
        return out


def compile_routine(routine: Routine) -> CompiledRoutine:
    """The routine as a function of arrays. It checks their shapes, but not that values are finite."""
    inputs = tuple((name, tuple(symbols)) for name, symbols in routine.inputs.items())
    return _compile(routine.name, routine.summary, inputs, tuple(routine.outputs))


@lru_cache(maxsize=256)
def _compile(name: str, summary: str, inputs: tuple, outputs: tuple) -> CompiledRoutine:
    return CompiledRoutine(Routine(name, summary, dict(inputs), outputs))
