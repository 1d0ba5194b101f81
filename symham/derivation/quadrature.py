"""Integrals that share a weight, as the pointwise functions that their quadrature calls."""

from dataclasses import dataclass
from functools import partial

import sympy as sp

from symham.algebra.measure import Measure
from symham.derivation.hoisting import hoisted
from symham.derivation.routine import Routine
from symham.derivation.stirling import with_exact_tail
from symham.derivation.unfolding import on_the_line


@dataclass(frozen=True)
class Integrands:
    """What `quadrature.py.jinja` renders.

    Attributes:
        setup: The kinks, the landmarks, and then all that the others need and the variable does not change.
        heights: The log weight, and then the logarithm of each component if it is a mixture.
        last: The last index of a sum, or None for an integral.
    """

    setup: Routine
    heights: Routine
    factors: Routine
    kinks: int
    landmarks: int
    last: float | None


def derive_integrands(
    measure: Measure, factors: tuple[sp.Expr, ...], parameters: tuple[sp.Symbol, ...]
) -> Integrands:
    if measure.discrete and measure.upper.is_infinite:
        measure = measure.weighted(with_exact_tail(measure.log_weight, measure.variable))
    line = on_the_line(measure, factors)
    places = (*line.kinks, *line.landmarks)
    constants: dict[sp.Expr, sp.Symbol] = {}
    hoist = partial(hoisted, is_fixed=lambda expr: not expr.has(line.variable), names=constants)
    heights, factors = tuple(map(hoist, (line.log_weight, *line.bumps))), tuple(map(hoist, line.factors))
    inputs = {"t": (line.variable,), "constants": tuple(constants.values())}
    return Integrands(
        Routine("setup", "Kinks, landmarks and constants.", {"a": parameters}, (*places, *constants)),
        Routine("heights", "The log weight, and that of each component of a mixture.", inputs, heights),
        Routine("factors", "What the weight multiplies.", inputs, factors),
        len(line.kinks),
        len(line.landmarks),
        None if line.last is None else float(line.last),
    )
