"""Expectations in an exponential family, from derivatives alone.

If ``log f = eta(theta) . T(x) - psi(theta) + c(x)``, the score has mean zero, which fixes E[T], and
``E[T h] = E[T] E[h] + dE[h]/d eta`` gives every polynomial in T. Nothing is integrated.
"""

from collections.abc import Sequence
from functools import cache

import sympy as sp

from symham.algebra.calculus import gradient, gradients
from symham.algebra.inverse import regular_inverse
from symham.algebra.matrices import from_rows
from symham.algebra.measure import Measure
from symham.algebra.normal import tidy
from symham.algebra.ranks import are_independent
from symham.geometry.statistics.terms import collected

MOST_PARAMETERS = 5


def exponential_moments(measure: Measure, factors: Sequence[sp.Expr]) -> list[sp.Expr] | None:
    """The mean of each factor under a normalised measure, or None where the identity does not apply."""
    x = measure.variable
    terms = collected(measure.log_weight, x)
    parameters = list(sp.ordered(measure.log_weight.free_symbols - {x}))
    if terms is None or any(statistic.free_symbols - {x} for statistic in terms):
        return None
    rest = terms.pop(sp.S.One, sp.S.Zero)
    natural = {statistic: eta for statistic, eta in terms.items() if eta.free_symbols}
    if not 0 < len(natural) == len(parameters) <= MOST_PARAMETERS:
        return None
    rows = gradients(natural.values(), parameters)
    if not are_independent(rows):
        return None
    inverse = regular_inverse(from_rows(rows), len(rows), "the map to natural parameters")

    def along(index: int, expr: sp.Expr) -> sp.Expr:
        """The derivative with respect to one natural parameter."""
        return sp.Add(*(inverse.get((i, index), 0) * x for i, x in gradient(expr, parameters).items()))

    statistics = list(natural)

    @cache
    def moment(monomial: sp.Expr, depth: int = 4) -> sp.Expr | None:
        if monomial == 1:
            return sp.S.One
        for index, statistic in enumerate(statistics if depth else ()):
            lower = moment(monomial / statistic, depth - 1)
            if lower is not None:
                return tidy(-along(index, rest) * lower + along(index, lower))
        return None

    means = []
    for factor in factors:
        polynomial = collected(factor, x)
        if polynomial is None or any(moment(monomial) is None for monomial in polynomial):
            return None
        means.append(sp.Add(*(weight * moment(monomial) for monomial, weight in polynomial.items())))
    return means
