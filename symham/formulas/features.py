"""Functions of the state with their derivatives at some states, and the products of such functions."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import sympy as sp

from symham.runtime.functionals import Array


@dataclass(frozen=True, eq=False)
class Feature:
    """One function, taken at s sites and at n states.

    Attributes:
        expressions: What it is at each site.
        values: (n, s).
        slopes: (n, d, s): its gradient, or anything linear in that, such as its Hamiltonian vector field.
    """

    expressions: tuple[sp.Expr, ...]
    values: Array
    slopes: Array

    def mapped(self, symbolic: Callable[[sp.Expr], sp.Expr], values: Array, derivative: Array) -> "Feature":
        """A function of this one, given its values and those of its derivative."""
        return Feature(tuple(map(symbolic, self.expressions)), values, self.slopes * derivative[:, None])

    def logarithm(self) -> "Feature":
        return self.mapped(sp.log, np.log(self.values), 1 / self.values)

    def reciprocal(self) -> "Feature":
        return self.mapped(lambda f: 1 / f, 1 / self.values, -1 / self.values**2)

    def shifted(self, origin: float) -> "Feature":
        return Feature(tuple(f - number(origin) for f in self.expressions), self.values - origin, self.slopes)

    def __mul__(self, other: "Feature") -> "Feature":
        return Feature(
            tuple(a * b for a, b in zip(self.expressions, other.expressions, strict=True)),
            self.values * other.values,
            self.slopes * other.values[:, None] + other.slopes * self.values[:, None],
        )


def monomials(features: Sequence[Feature], degree: int) -> Iterable[tuple[int, Feature]]:
    """The products of one to ``degree`` features, each with its number of factors, the shortest first."""
    for count in range(1, degree + 1):
        for first, *others in combinations_with_replacement(features, count):
            yield count, math.prod(others, start=first)


def origin_of(values: Array, distant: float = 3) -> float:
    """Zero, or a round number among the values if they are ``distant`` times their range from zero."""
    mean, width = float(values.mean()), float(np.ptp(values))
    return round(mean, -round(math.log10(width))) if 0 < distant * width < abs(mean) else 0.0


def number(value: float) -> sp.Expr:
    """A float as a formula shows it: a small whole number has no decimal point."""
    return sp.Integer(int(value)) if float(value).is_integer() and abs(value) < 1e6 else sp.Float(value)
