"""Rewritings whose cost is estimated first, so that none runs away."""

import math
from collections import defaultdict

import sympy as sp

from symham.symbolic.expressions import size
from symham.symbolic.normal import tidy

MOST_TERMS = 3000
MOST_MONOMIALS = 200
LARGEST_FACTORED = 400
WORTHWHILE = 0.8  # A form that is barely shorter is seldom clearer.

Terms = dict[sp.Expr, sp.Expr]


def reduced(expr: sp.Expr) -> sp.Expr:
    """The shortest of `expr` and its forms in lowest terms, if it is small enough to find them."""
    if not expr.has(sp.Add) or size(expr) > 8 * LARGEST_FACTORED or expr.has(sp.Piecewise):
        return expr
    if max(_term_counts(expr)) > MOST_TERMS:
        return expr
    masks = {part: sp.Dummy() for part in _opaque_parts(expr)}
    back = {mask: part for part, mask in masks.items()}
    above, below = (tidy(side) for side in sp.cancel(expr.xreplace(masks)).as_numer_denom())
    fraction = above / below
    forms = [sp.factor(fraction) if size(fraction) < LARGEST_FACTORED else fraction, sp.expand_mul(fraction)]
    shortest = min((form.xreplace(back) for form in forms), key=size)
    return shortest if size(shortest) < WORTHWHILE * size(expr) else expr


def _opaque_parts(expr: sp.Expr) -> list[sp.Expr]:
    """Floats and functions, which are to be left as they are. Sines and exponentials have identities."""
    if expr.is_Float or (expr.is_Function and not isinstance(expr, (sp.sin, sp.cos, sp.exp))):
        return [expr]
    return list(dict.fromkeys(part for argument in expr.args for part in _opaque_parts(argument)))


def _term_counts(expr: sp.Expr) -> tuple[float, float]:
    """Rough numbers of terms above and below the line, once `expr` is multiplied out as one fraction."""
    if expr.is_Pow and expr.exp.is_Integer:
        power = min(abs(int(expr.exp)), MOST_TERMS)
        above, below = (_terms_of_power(count, power) for count in _term_counts(expr.base))
        return (above, below) if expr.exp > 0 else (below, above)
    if not (expr.is_Add or expr.is_Mul):
        return 1, 1
    counts = [_term_counts(argument) for argument in expr.args]
    if expr.is_Mul:
        return math.prod(above for above, _ in counts), math.prod(below for _, below in counts)
    below = math.prod(
        {term.as_numer_denom()[1]: n for term, (_, n) in zip(expr.args, counts, strict=True)}.values()
    )
    return sum(above * below / own for above, own in counts), below


def _terms_of_power(count: float, power: int) -> float:
    return min(math.comb(int(min(count, MOST_TERMS)) + power - 1, power), 10 * MOST_TERMS)


def collected(expr: sp.Expr, x: sp.Symbol) -> Terms | None:
    """`expr` as a sum of monomials in functions of x, each with its coefficient; None if there are too many."""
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
        if len(result) > MOST_MONOMIALS:
            raise OverflowError
    return result
