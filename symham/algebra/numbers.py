"""Algebraic numbers: the roots of any polynomial, the fields that numbers share, and what floats mean."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache
from math import prod
from typing import Any

import mpmath
import sympy as sp
from mpmath.libmp import prec_to_dps
from sympy.polys.numberfields.subfield import field_isomorphism

_X = sp.Symbol("x")
_HIGHEST_DEGREE = 24
_LARGEST_DENOMINATOR = 2000
_ROUND_OFF = 1e-13


class RootPart(sp.Function):
    """``RootPart(part, k, *c)``: the real (0) or imaginary (1) part of root k of ``c[0] x^n + ... + c[n]``.

    Unlike ``re(CRootOf(...))``, for which it stands, it holds nothing complex, and `lambdify` takes it.
    """

    is_real = True

    @classmethod
    def of_roots(cls, coefficients: Sequence[sp.Expr]) -> Iterator[tuple[sp.Expr, sp.Expr]]:
        """Both parts of each real root of an irreducible polynomial, and of each in the upper half-plane."""
        whole = sp.Poly(coefficients, _X).clear_denoms()[1].all_coeffs()
        if len(whole) <= 3:
            yield from (parts for root in sp.roots(whole) if (parts := root.as_real_imag())[1] >= 0)
            return
        for k in range(len(whole) - 1):
            real, imaginary = cls(0, k, *whole), cls(1, k, *whole)
            if real.root.is_real or imaginary.evalf() > 0:
                parts = real, sp.S.Zero if real.root.is_real else imaginary
                first, second = map(_in_radicals, parts)
                yield parts if first is None or second is None else (first, second)

    @cached_property
    def root(self) -> sp.Expr:
        return sp.CRootOf(sp.Poly(self.args[2:], _X), self.args[1])

    def _eval_evalf(self, prec: int) -> sp.Expr:
        return _approximation(self.root, prec_to_dps(prec) + 10).as_real_imag()[self.args[0]]

    def _sympystr(self, printer: Any) -> str:
        part = (sp.re, sp.im)[self.args[0]]
        return printer._print(self.root if self.root.is_real else part(self.root, evaluate=False))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return self._sympystr(printer) + ("" if exp is None else f"^{{{exp}}}")

    def _pythoncode(self, printer: Any) -> str:
        return f"({printer._print(self.evalf(60))})"

    _numpycode = _mpmathcode = _lambdacode = _pythoncode


def _in_radicals(number: sp.Expr) -> sp.Expr | None:
    """A guess, good to 40 digits, at a number as ``a + b r^(1/k)`` with small fractions."""
    with mpmath.workdps(60):
        value = mpmath.mpf(number.evalf(60))
        if abs(value) < 1e-50:
            return sp.S.Zero
        for terms in ((0, 1), (0, 1, 2), (0, 3), (0, 4), (0, 6)):
            if relation := mpmath.pslq([value**k for k in terms], tol=1e-40, maxcoeff=10**5, maxsteps=1000):
                roots = sp.Poly(
                    sp.Add(*(c * _X**k for c, k in zip(relation, terms, strict=True)))
                ).real_roots()
                return min(roots, key=lambda root: abs(root.evalf() - float(value)))
    return None


@lru_cache(maxsize=256)
def _approximation(root: sp.Expr, digits: int) -> sp.Expr:
    scale, primitive = root.as_coeff_Mul()
    return (scale * primitive.eval_approx(digits)).expand()


@lru_cache(maxsize=256)
def in_shared_fields(numbers: tuple[sp.Expr, ...]) -> dict[sp.Expr, tuple[sp.Expr, list[sp.Rational]]]:
    """Algebraic numbers, each as a polynomial in one of them: that one, and the coefficients, highest first.

    Radicals that share their field with no other number are left out.
    """
    small = [number for number in numbers if _degree_bound(number) <= _HIGHEST_DEGREE]
    found: dict[sp.Expr, tuple[sp.Expr, list[sp.Rational]]] = {}
    for number in sorted(small, key=lambda x: (-len(minimal_polynomial(x)), sp.default_sort_key(x))):
        leaders = (leader for leader in found if found[leader][0] == leader)
        options = ((leader, _coefficients(number, leader) or []) for leader in leaders)
        found[number] = next((option for option in options if option[1]), (number, [sp.S.One, sp.S.Zero]))
    shared = {leader for number, (leader, _) in found.items() if number != leader or not number.is_Pow}
    return {number: written for number, written in found.items() if written[0] in shared}


@lru_cache(maxsize=256)
def minimal_polynomial(number: sp.Expr) -> list[sp.Rational]:
    """Its coefficients, from a leading 1."""
    return sp.minimal_polynomial(number, _X, polys=True).monic().all_coeffs()


@lru_cache(maxsize=1024)
def _coefficients(number: sp.Expr, leader: sp.Expr) -> list[sp.Rational] | None:
    return [number] if number.is_Rational else field_isomorphism(number, leader)


def _degree_bound(number: sp.Expr) -> float:
    """A bound on a number's degree, or infinity if it is not plainly algebraic and real."""
    roots = [power.exp for power in number.atoms(sp.Pow)]
    turns = [f.args[0] / sp.pi if isinstance(f, (sp.sin, sp.cos)) else f for f in number.atoms(sp.Function)]
    if not all(x.is_Rational for x in (*roots, *turns)) or not (number.is_algebraic and number.is_real):
        return float("inf")
    return prod(x.q for x in roots) * prod(x.q for x in turns)


def recognised(number: float) -> sp.Expr | None:
    """The small fraction, or square root of one, that a float is within round-off of."""
    for power in (1, 2):
        size = Fraction(abs(number)) ** power
        if abs((near := size.limit_denominator(_LARGEST_DENOMINATOR)) - size) <= _ROUND_OFF * min(
            float(size), 100
        ):
            return (1 if number > 0 else -1) * sp.root(sp.Rational(near), power)
    return None
