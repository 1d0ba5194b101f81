"""An expression as a sum of monomials in functions of one variable."""

from collections import defaultdict

import sympy as sp

from symham.algebra.expressions import size

MOST_MONOMIALS = 200
LARGEST_COEFFICIENTS = 20_000

Terms = dict[sp.Expr, sp.Expr]


def collected(expr: sp.Expr, x: sp.Symbol) -> Terms | None:
    """`expr` as a sum of monomials in functions of x, with their coefficients; None if it is too long."""
    try:
        return {monomial: weight for monomial, weight in _collected(expr, x).items() if weight != 0}
    except OverflowError:
        return None


def _collected(expr: sp.Expr, x: sp.Symbol) -> Terms:
    if not expr.has(x):
        return {sp.S.One: expr}
    if expr.is_Add:
        total: Terms = defaultdict(lambda: sp.S.Zero)
        for term in expr.args:
            for monomial, weight in _collected(term, x).items():
                total[monomial] += weight
        return total
    if expr.is_Mul:
        return _product([_collected(factor, x) for factor in expr.args])
    if expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp <= MOST_MONOMIALS:
        return _product([_collected(expr.base, x)] * int(expr.exp))
    if expr.is_Pow and not expr.exp.has(x):
        return _power(expr.base, expr.exp, x)
    if isinstance(expr, (sp.sin, sp.cos)) and expr.args[0].is_Add and len(expr.args[0].args) <= 3:
        return _collected(sp.expand_trig(expr, deep=False), x)
    return {expr: sp.S.One}


def _power(base: sp.Expr, exponent: sp.Expr, x: sp.Symbol) -> Terms:
    weight, monomial = sp.S.One, sp.S.One
    for factor in sp.Mul.make_args(sp.factor_terms(sp.together(base))):
        if factor == x - 1 and exponent.is_Integer:  # The beta integral knows it as 1 - x.
            weight, factor = weight * (-1) ** exponent, 1 - x
        if factor.has(x):
            monomial *= factor**exponent
        else:
            weight *= factor**exponent
    return {monomial: weight}


def _product(factors: list[Terms]) -> Terms:
    result: Terms = {sp.S.One: sp.S.One}
    for factor in factors:
        previous, result = result, defaultdict(lambda: sp.S.Zero)
        for first, a in previous.items():
            for second, b in factor.items():
                result[first * second] += a * b
        if len(result) > MOST_MONOMIALS or size(sp.Tuple(*result.values())) > LARGEST_COEFFICIENTS:
            raise OverflowError
    return result
