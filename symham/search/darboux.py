"""Darboux polynomials: they divide their own rates of change, so their logarithms have polynomial rates."""

from collections.abc import Iterable
from typing import Any

import sympy as sp
from sympy.polys.matrices import DomainMatrix

from symham.algebra.polynomials import Poly, factors, primitive
from symham.search.eigenspaces import PolynomialSpace
from symham.search.fields import Fields, Rates

MAX_MONOMIALS = 1000


class Darboux:
    """The logarithms and angles with polynomial rates of change that have been found so far.

    Attributes:
        logarithms: For each irreducible Darboux polynomial, the rates of its logarithm.
        angles: For each arctangent, or logarithm of a ratio of conjugates, its rates.
    """

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self._tried: set[Poly] = set()
        self.logarithms: dict[Poly, Rates] = {}
        self.angles: dict[sp.Expr, Rates] = {}
        algebra = fields.algebra
        self.consider(fields.ring.gens[i] for i in fields.variables)
        for quotient in map(algebra.quotient, dict.fromkeys(fields.matrix.values())):
            self.consider([quotient.numerator, *quotient.denominator])

    def __len__(self) -> int:
        return len(self.logarithms) + len(self.angles)

    def consider(self, polys: Iterable[Poly]) -> None:
        """Keep those factors of ``polys`` that are Darboux polynomials."""
        for factor in (f.primitive()[1] for poly in polys for f in factors(poly)):
            if factor not in self._tried and self.fields.degree(factor):
                self._tried.add(factor)
                if (rates := self.fields.divided(self.fields(factor), factor)) is not None:
                    self.logarithms[factor] = rates

    def search(self, degree: int) -> None:
        """Add the common eigenvectors of the fields, real or in conjugate pairs, up to a degree."""
        if self.fields.count(degree) > MAX_MONOMIALS:
            return
        space = PolynomialSpace(self.fields, degree)
        for eigenspace in space.eigenspaces():
            for row in range(eigenspace.basis.shape[0]):
                u = eigenspace.basis[row, :]
                if eigenspace.rotation is None:
                    self.consider(space.polynomials(u))
                else:
                    self._add_pair(space, u, *eigenspace.rotation)

    def _add_pair(
        self, space: PolynomialSpace, row: DomainMatrix, operator: DomainMatrix, b: Any, c: Any
    ) -> None:
        """With ``T^2 + b T + c = 0`` and ``v = (T + b/2) u``, the pair is ``v +- u sqrt(b^2/4 - c)``."""
        fields, domain = self.fields, space.domain
        turned = row.matmul(operator)[:, : row.shape[1]].add(row.scalarmul(b / 2))
        u, v = primitive(space.polynomials(row, turned))
        squared_speed = sp.factor(domain.to_sympy(c - b * b / 4))
        above, below = (fields.ring(part) for part in sp.fraction(squared_speed))
        norm = fields.algebra.reduced(below * v**2 + above * u**2)
        known = len(self.logarithms)
        self.consider([norm])
        du, dv, zero = fields(u), fields(v), fields.ring.zero
        turning = {j: below * (u * dv.get(j, zero) - v * du.get(j, zero)) for j in du | dv}
        if norm and (known < len(self.logarithms) or fields.degree(u) == 1):
            meanings = dict(zip(fields.ring.symbols, fields.algebra.meanings, strict=True))
            angle = _angle(
                fields.algebra.expression(u), fields.algebra.expression(v), squared_speed.xreplace(meanings)
            )
            self._keep_angle(angle, {j: rate for j, rate in turning.items() if rate}, norm)

    def _keep_angle(self, angle: sp.Expr, turning: Rates, norm: Poly) -> None:
        core = _without_constants(norm, self.fields)
        if rates := self.fields.divided(turning, core):
            self.angles[angle * self.fields.algebra.expression(norm.quo(core))] = rates


def _without_constants(poly: Poly, fields: Fields) -> Poly:
    """``poly`` without its factors that hold only parameters."""
    for factor in factors(poly):
        while not fields.degree(factor) and not poly.rem(factor):
            poly = poly.quo(factor)
    return poly


def _angle(u: sp.Expr, v: sp.Expr, squared_speed: sp.Expr) -> sp.Expr:
    """A function whose differential is ``(u dv - v du) / (v^2 + squared_speed u^2)``."""
    if squared_speed.is_nonpositive:
        rate = sp.powdenest(sp.sqrt(-squared_speed), force=True)
        first, second = ((v + sign * rate * u).as_content_primitive(radical=True)[1] for sign in (-1, 1))
        return (sp.log(first) - sp.log(second)) / (2 * rate)
    speed = sp.powdenest(sp.sqrt(squared_speed), force=True)
    slope = sp.factor(v / (speed * u))
    never_zero = sp.numer(slope).is_nonzero and not sp.denom(slope).is_nonzero
    return -sp.atan(1 / slope) / speed if never_zero else sp.atan(slope) / speed
