"""Other forms for steps and bumps, such as exp(x)/(1 + exp(x))^2, whose parts overflow far from them.

Each part is written as a moderate factor times an exponential, with the largest term taken out of each sum.
The exponents of a product then cancel before anything is raised to them. No derivative is taken afterwards.
"""

from collections import defaultdict
from functools import lru_cache, reduce
from typing import NamedTuple

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from symham.algebra.functions import DEFINITIONS

HUGE = 80  # SymPy moves a constant out of an exponent. A factor beyond exp of this goes back in.
_MOST_RAMPS = 4  # Each doubles the number of forms.


class Ramp(sp.Function):
    """max(x, 0)."""

    @classmethod
    def eval(cls, x: sp.Expr) -> sp.Expr | None:
        return sp.Max(x, 0) if x.is_number else None


class BySign(sp.Function):
    """Its second argument where the first is negative, and otherwise its third."""


class SafeExp(sp.Function):
    """exp(x), in a form that needs no more care."""


class SafeExpm1(sp.Function):
    """exp(x) - 1, likewise."""


class _Scaled(NamedTuple):
    """factor exp(exponent)."""

    factor: sp.Expr
    exponent: sp.Expr = sp.S.Zero


def without_overflow(expr: sp.Basic) -> sp.Expr | None:
    """The other form of a product, power or logarithm in which exponentials may cancel. Otherwise None."""
    if isinstance(expr, sp.log | log1p):
        return _logarithm(expr) if _exponents(expr.args[0]) else None
    if not (_divides(expr) or (expr.is_Mul and _has_rivals(expr.args))):
        return None
    factor, exponent = _scaled(expr)
    return factor * _exp(exponent)


def _logarithm(expr: sp.Expr) -> sp.Expr:
    factor, exponent = _scaled(expr.args[0])
    if isinstance(expr, sp.log):
        return _shortest(exponent) + sp.log(factor)
    rest = factor * _exp(-_ramp(-exponent)) + _expm1(-_ramp(exponent))
    return _shortest(_ramp(exponent)) + log1p(rest)


@lru_cache(maxsize=4096)
def _exponents(expr: sp.Basic) -> frozenset[sp.Expr]:
    """Those that decide the size of an expression, each up to a positive factor."""
    if not expr.args or expr.is_number:
        return frozenset()
    if isinstance(expr, sp.cosh | sp.sinh | sp.sech | sp.csch):
        return frozenset([expr.args[0], -expr.args[0]])
    if (exponent := _exponent_of(expr)) is not None:
        number, rest = exponent.as_coeff_Mul()
        return frozenset([-rest if number < 0 else rest])
    parts = expr.args if expr.is_Add or expr.is_Mul else expr.args[:1] if expr.is_Pow else ()
    return frozenset().union(*map(_exponents, parts))


def _exponent_of(expr: sp.Basic) -> sp.Expr | None:
    if isinstance(expr, sp.exp | expm1):
        return expr.args[0]
    is_exponential = expr.is_Pow and expr.base.is_number and expr.base.is_positive
    return expr.exp * sp.log(expr.base) if is_exponential else None


def _divides(expr: sp.Basic) -> bool:
    """Whether it divides by something that grows exponentially."""
    if expr.is_Pow:
        return bool(_exponents(expr.base)) and not expr.exp.is_nonnegative
    return isinstance(expr, sp.sech | sp.csch) and not expr.is_number


def _has_rivals(factors: tuple[sp.Expr, ...]) -> bool:
    """Whether one factor may overflow while the product does not."""
    if not (growing := [own for factor in factors if (own := _exponents(factor))]):
        return False
    differ = len(growing) > 1 and len(frozenset().union(*growing)) > 1
    return differ or any(map(_divides, factors)) or bool(_shift(factors[0]))


def _shift(factor: sp.Expr) -> int:
    size = round(sp.log(abs(factor)).evalf()) if factor.is_number and factor.is_finite and factor else 0
    return int(size) if abs(size) > HUGE else 0


def _scaled(expr: sp.Expr) -> _Scaled:
    if not _exponents(expr):
        return _Scaled(expr)
    if expr.is_Add:
        return reduce(_sum, _by_exponent([_scaled(term) for term in expr.args]))
    if expr.is_Mul:
        shifts = map(_shift, expr.args)
        parts = [
            _Scaled(sp.Float((x / sp.exp(shift)).evalf(20)), sp.Integer(shift)) if shift else _scaled(x)
            for x, shift in zip(expr.args, shifts, strict=True)
        ]
        return _Scaled(sp.Mul(*(x.factor for x in parts)), sp.Add(*(x.exponent for x in parts)))
    if isinstance(expr, expm1):
        return _difference(expr.args[0], sp.S.Zero)
    if (exponent := _exponent_of(expr)) is not None:
        return _Scaled(sp.S.One, exponent)
    if expr.is_Pow:
        factor, exponent = _scaled(expr.base)
        return _Scaled(factor**expr.exp, exponent * expr.exp)
    x = expr.args[0]
    if isinstance(expr, sp.cosh):
        return _sum(_Scaled(sp.S.Half, x), _Scaled(sp.S.Half, -x))
    if isinstance(expr, sp.sinh):
        factor, exponent = _difference(x, -x)
        return _Scaled(factor / 2, exponent)
    return _scaled(DEFINITIONS[type(expr)](x))


def _by_exponent(terms: list[_Scaled]) -> list[_Scaled]:
    factors = defaultdict(list)
    for factor, exponent in terms:
        factors[exponent].append(factor)
    return [_Scaled(sp.Add(*own), exponent) for exponent, own in factors.items()]


def _sum(a: _Scaled, b: _Scaled) -> _Scaled:
    gap = a.exponent - b.exponent
    return _Scaled(a.factor * _exp(-_ramp(-gap)) + b.factor * _exp(-_ramp(gap)), b.exponent + _ramp(gap))


def _difference(a: sp.Expr, b: sp.Expr) -> _Scaled:
    """exp(a) - exp(b), with all its digits where they nearly cancel."""
    return _Scaled(_expm1(-_ramp(b - a)) - _expm1(-_ramp(a - b)), b + _ramp(a - b))


def _ramp(x: sp.Expr) -> sp.Expr:
    """With one sign for x and -x, so that equal ramps cancel."""
    return Ramp(-x) + x if x.could_extract_minus_sign() else Ramp(x)


def _exp(x: sp.Expr) -> sp.Expr:
    return sp.exp(x) if x.is_number else SafeExp(_shortest(x))


def _expm1(x: sp.Expr) -> sp.Expr:
    return sp.exp(x) - 1 if x.is_number else SafeExpm1(_shortest(x))


def _shortest(exponent: sp.Expr) -> sp.Expr:
    """With -max(-x, 0) for x - max(x, 0), which is then exactly 0 however large x is."""
    if 1 < len(exponent.atoms(Ramp)) <= _MOST_RAMPS:
        return _by_signs(exponent)
    for term in sp.Add.make_args(exponent):
        times, ramp = term.as_coeff_Mul()
        if isinstance(ramp, Ramp):
            turned = exponent - term + times * ramp.args[0] + times * Ramp(-ramp.args[0])
            exponent = min(exponent, turned, key=lambda x: len(sp.Add.make_args(x)))
    return _by_signs(exponent) if len(exponent.atoms(Ramp)) <= _MOST_RAMPS else exponent


def _by_signs(exponent: sp.Expr) -> sp.Expr:
    """With a form for each side of a ramp, since b + max(a - b, 0) would lose the digits of a to a huge b."""
    ramps = sorted(exponent.atoms(Ramp), key=sp.default_sort_key)
    if not ramps or (len(ramps) == 1 and not exponent.is_Add):
        return exponent
    inner = next(ramp for ramp in ramps if not ramp.args[0].has(Ramp))
    sides = (_by_signs(exponent.xreplace({inner: value})) for value in (sp.S.Zero, inner.args[0]))
    return BySign(inner.args[0], *sides)
