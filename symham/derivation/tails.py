"""Rewritings that keep the digits of a formula in its tails, where parts of it cancel or overflow."""

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from symham.algebra.branches import SWITCHING
from symham.algebra.calculus import derivative
from symham.algebra.normal import tidy

_SERIES_TERMS = 8
_LONG_SERIES_TERMS, _LONG_SERIES_FROM = 12, 80
_GAUSS_NODES = tuple((1 + side * sp.sqrt(sp.Rational(3, 5))) / 2 for side in (-1, 0, 1))


def without_cancellation(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Rewrite sums such as ``1 + erf(x)`` and ``1 - x**a``, which lose all their digits as they near zero."""

    def rewritten(total: sp.Expr) -> sp.Expr:
        constant, rest = total.as_independent(x, as_Add=True) if total.has(x) else total.as_coeff_Add()
        if constant == 0:
            return _between_tails(total)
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


def _between_tails(total: sp.Expr) -> sp.Expr:
    """A difference of two error functions, as that of the tails on their side."""
    numbers, parts = zip(*(term.as_coeff_Mul() for term in total.args), strict=True)
    if [part.func for part in parts] != [sp.erf] * 2 or abs(numbers[0]) != abs(numbers[1]):
        return total
    a, b = (sp.sign(number) * part.args[0] for number, part in zip(numbers, parts, strict=True))
    return abs(numbers[0]) * sp.Piecewise((_erfc(-a) - _erfc(b), a < b), (_erfc(-b) - _erfc(a), True))


def with_exact_steps(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Write each ``F(x + 1) - F(x)`` as the integral of ``F'``, wherever that slope hardly changes."""

    def rewritten(total: sp.Expr) -> sp.Expr:
        terms = {sp.expand_mul(term): term for term in total.args if term.has(x) and not term.has(*SWITCHING)}
        pairs = {term: terms.get(sp.expand_mul(-term.xreplace({x: x + 1}))) for term in terms.values()}
        starts = [term for term, end in pairs.items() if end is not None and term not in pairs.values()]
        if not starts:
            return total
        slope = derivative(-sp.Add(*starts), x)
        first, middle, last = (slope.xreplace({x: x + node}) for node in _GAUSS_NODES)
        rest = total - sp.Add(*starts, *map(pairs.get, starts))
        is_level = (first / middle - 1) ** 2 + (last / middle - 1) ** 2 < 1e-5
        return sp.Piecewise((rest + (5 * first + 8 * middle + 5 * last) / 18, is_level), (total, True))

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


def with_bessel_tail(expr: sp.Expr) -> sp.Expr:
    """A quotient of Bessel functions of one argument, by their series where that is large.

    There the functions overflow, and the leading terms of their sums cancel.
    """
    nodes, w, scale = expr.atoms(sp.besseli, sp.besselk), sp.Dummy(positive=True), sp.Dummy(positive=True)
    if len({(f.func, f.argument) for f in nodes}) != 1 or not all(f.order.is_Rational for f in nodes):
        return expr
    argument = next(iter(nodes)).argument
    series = {f: scale * sp.expand(1 + _series(f, 1 / w, _LONG_SERIES_TERMS)) for f in nodes}
    tail = sp.cancel(expr.xreplace(series).subs(argument, 1 / w))
    start = _LONG_SERIES_FROM * (1 + max(f.order for f in nodes) ** 2 / 4)
    if tail.has(scale):
        return expr
    return sp.Piecewise((tail.xreplace({w: 1 / argument}), argument > start), (expr, True))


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
    z = node.args[-1].replace(sp.UnevaluatedExpr, lambda held: held)
    if isinstance(node, sp.erfc):
        start, leading = 25, -(z**2) - sp.log(sp.sqrt(sp.pi) * z)
    else:
        sign = 1 if isinstance(node, sp.besseli) else -1
        start, leading = 600, sign * z - (sp.log(2 * z) + sign * sp.log(sp.pi)) / 2
    return sp.Piecewise((leading + log1p(_series(node, z, _SERIES_TERMS)), z > start), (sp.log(node), True))


def _series(node: sp.Expr, z: sp.Expr, terms: int) -> sp.Expr:
    """The asymptotic series of `erfc` or of a Bessel function over its leading term, less 1."""
    series, sign = sp.S.Zero, 1 if isinstance(node, sp.besseli) else -1
    for k in range(terms, 0, -1):
        if isinstance(node, sp.erfc):
            series = (1 - 2 * k) / (2 * z**2) * (1 + series)
        else:
            series = sign * ((2 * k - 1) ** 2 - 4 * node.order**2) / (8 * k * z) * (1 + series)
    return series


def _erfc(value: sp.Expr) -> sp.Expr:
    """Held so that SymPy cannot take a minus sign out again."""
    return sp.erfc(sp.UnevaluatedExpr(value))
