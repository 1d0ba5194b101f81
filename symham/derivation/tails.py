"""Rewritings that keep the digits of a formula in its tails, where parts of it cancel or overflow."""

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from symham.algebra.normal import tidy

_SERIES_TERMS = 8


def without_cancellation(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Rewrite sums such as ``1 + erf(x)`` and ``1 - x**a``, which lose all their digits as they near zero."""

    def rewritten(total: sp.Expr) -> sp.Expr:
        constant, rest = total.as_independent(x, as_Add=True) if total.has(x) else total.as_coeff_Add()
        if constant == 0:
            return total
        sign, part = (-rest / constant).as_coeff_Mul()  # The sum is constant * (1 - sign * part).
        if abs(sign) == 1 and isinstance(part, sp.erf):
            return constant * _erfc(sign * part.args[0])
        if abs(sign) == 1 and isinstance(part, sp.tanh):
            return 2 * constant / (1 + sp.exp(2 * sign * part.args[0]))
        if sign == sp.S.Half and isinstance(part, sp.erfc):  # SymPy writes erfc(-x) as 2 - erfc(x).
            return constant / 2 * _erfc(-part.args[0])
        base, exponent = part.as_base_exp()
        if sign == 1 and exponent != 1 and (base.is_positive or not exponent.is_Integer):
            logarithm = log1p(base - 1) if base.is_Add and base.as_coeff_Add()[0] == 1 else sp.log(base)
            return -constant * expm1(exponent * logarithm)
        return total

    return expr.replace(lambda node: node.is_Add, rewritten)


def in_small_erfc(expr: sp.Expr) -> sp.Expr:
    """Write every ``erf(z)`` by the `erfc` that is small where a sum ``1 + erf(z)`` or ``1 - erf(z)`` is."""
    for node in sp.ordered(expr.atoms(sp.erf)):
        for sign in (sign for sign in (1, -1) if {1 + sign * node, -1 - sign * node} & expr.atoms(sp.Add)):
            tail = sp.Dummy(positive=True)
            expr = tidy(expr.xreplace({node: sign * (tail - 1)})).xreplace(
                {tail: _erfc(-sign * node.args[0])}
            )
    return expr


def without_overflow(expr: sp.Expr) -> sp.Expr:
    """Write `erfc` and Bessel functions as exponentials, and join each to the exponentials beside it."""
    nodes = expr.atoms(sp.erfc) | {f for f in expr.atoms(sp.besseli, sp.besselk) if f.args[1].is_nonnegative}
    nodes -= {f for f in expr.atoms(sp.besseli) if not (f.order.is_integer or (f.order + 1).is_nonnegative)}
    if not nodes:
        return expr
    logarithms = {node: sp.Dummy(real=True) for node in sp.ordered(nodes)}
    expr = expr.xreplace({node: sp.exp(logarithm) for node, logarithm in logarithms.items()})
    expr = expr.replace(lambda node: node.is_Mul, lambda node: sp.powsimp(node, combine="exp"))
    return expr.xreplace({logarithm: _logarithm(node) for node, logarithm in logarithms.items()})


def _logarithm(node: sp.Expr) -> sp.Expr:
    """By the asymptotic series, where the function itself is about to leave the range of floats."""
    z, steps = node.args[-1].replace(sp.UnevaluatedExpr, lambda held: held), range(_SERIES_TERMS, 0, -1)
    if isinstance(node, sp.erfc):
        start, leading = 25, -(z**2) - sp.log(sp.sqrt(sp.pi) * z)
        ratios = [(1 - 2 * k) / (2 * z**2) for k in steps]
    else:
        sign = 1 if isinstance(node, sp.besseli) else -1
        start, leading = 600, sign * z - (sp.log(2 * z) + sign * sp.log(sp.pi)) / 2
        ratios = [sign * ((2 * k - 1) ** 2 - 4 * node.order**2) / (8 * k * z) for k in steps]
    series = sp.S.Zero
    for ratio in ratios:
        series = ratio * (1 + series)
    return sp.Piecewise((leading + log1p(series), z > start), (sp.log(node), True))


def _erfc(value: sp.Expr) -> sp.Expr:
    """Held so that SymPy cannot take a minus sign out again."""
    return sp.erfc(sp.UnevaluatedExpr(value))
