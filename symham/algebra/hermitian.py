"""The real part of a complex formula in real symbols."""

from functools import reduce

import sympy as sp

from symham.algebra.expressions import shown
from symham.errors import DeclarationError

Parts = tuple[sp.Expr, sp.Expr]


def real_part(expr: sp.Expr) -> sp.Expr:
    """The real part. A subexpression without the imaginary unit is taken to be real, and is left alone."""
    return _parts(expr)[0]


def _parts(expr: sp.Expr) -> Parts:
    if not expr.has(sp.I):
        return expr, sp.S.Zero
    if expr is sp.I:
        return sp.S.Zero, sp.S.One
    if expr.is_Add:
        real, imaginary = zip(*map(_parts, expr.args), strict=True)
        return sp.Add(*real), sp.Add(*imaginary)
    if expr.is_Mul:
        return reduce(_times, map(_parts, expr.args))
    if expr.is_Pow:
        return _power(expr.base, expr.exp)
    if isinstance(expr, sp.Piecewise):
        pieces = [(_parts(value), condition) for value, condition in expr.args]
        return sp.Piecewise(*((v[0], c) for v, c in pieces)), sp.Piecewise(*((v[1], c) for v, c in pieces))
    if expr.func in _FUNCTIONS:
        return _FUNCTIONS[expr.func](*_parts(expr.args[0]))
    raise DeclarationError(f"Cannot take the real part of {shown(expr)}. Write it with exp, log and powers.")


def _times(first: Parts, second: Parts) -> Parts:
    (a, b), (c, d) = first, second
    return a * c - b * d, a * d + b * c


def _exp(a: sp.Expr, b: sp.Expr) -> Parts:
    return sp.exp(a) * sp.cos(b), sp.exp(a) * sp.sin(b)


def _log(a: sp.Expr, b: sp.Expr) -> Parts:
    return (sp.log(a), b) if b == 0 else (sp.log(a**2 + b**2) / 2, sp.atan2(b, a, evaluate=False))


def _power(base: sp.Expr, exponent: sp.Expr) -> Parts:
    a, b = _parts(base)
    if exponent.is_Integer and abs(exponent) <= 4:
        factor = (a, b) if exponent > 0 else (a / (a**2 + b**2), -b / (a**2 + b**2))
        return reduce(_times, [factor] * abs(int(exponent)))
    return _exp(*_times(_parts(exponent), _log(a, b)))


_FUNCTIONS = {
    sp.exp: _exp,
    sp.log: _log,
    sp.cos: lambda a, b: (sp.cos(a) * sp.cosh(b), -sp.sin(a) * sp.sinh(b)),
    sp.sin: lambda a, b: (sp.sin(a) * sp.cosh(b), sp.cos(a) * sp.sinh(b)),
    sp.cosh: lambda a, b: (sp.cosh(a) * sp.cos(b), sp.sinh(a) * sp.sin(b)),
    sp.sinh: lambda a, b: (sp.sinh(a) * sp.cos(b), sp.cosh(a) * sp.sin(b)),
    sp.conjugate: lambda a, b: (a, -b),
    sp.re: lambda a, b: (a, sp.S.Zero),
    sp.im: lambda a, b: (b, sp.S.Zero),
    sp.Abs: lambda a, b: (sp.sqrt(a**2 + b**2), sp.S.Zero),
}
