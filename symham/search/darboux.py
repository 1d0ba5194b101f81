"""Darboux polynomials: they divide their own rates of change, so their logarithms have polynomial rates."""

from collections.abc import Iterable

import sympy as sp

from symham.algebra.numbers import RootPart
from symham.algebra.polynomials import Poly, factors, primitive
from symham.algebra.ranks import are_independent
from symham.search.eigenspaces import Eigenspace, PolynomialSpace
from symham.search.fields import Fields, Rates, divided
from symham.search.relations import Table


class Darboux:
    """The logarithms and angles with polynomial rates of change that have been found so far.

    Attributes:
        logarithms: For each irreducible Darboux polynomial, the rates of its logarithm.
        angles: For each arctangent, or logarithm of a ratio of conjugates, its rates.
        algebraic: Logarithms and angles whose rates are constants of degree three or more.
    """

    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self._tried: set[Poly] = set()
        self.logarithms: dict[Poly, Rates] = {}
        self.angles: dict[sp.Expr, Rates] = {}
        self.algebraic: dict[sp.Expr, dict[int, sp.Expr]] = {}
        self.consider(fields.ring.gens[i] for i in fields.variables)
        for quotient in map(fields.algebra.quotient, dict.fromkeys(fields.entries)):
            self.consider([quotient.numerator, *quotient.denominator])

    def __len__(self) -> int:
        """How many of them are not constant themselves."""
        return sum(map(bool, self.logarithms.values())) + len(self.angles) + len(self.algebraic)

    def functions(self) -> dict[sp.Expr, Rates]:
        written = self.fields.algebra.expression
        return {sp.log(written(f), evaluate=False): k for f, k in self.logarithms.items()} | self.angles

    def consider(self, polys: Iterable[Poly]) -> None:
        """Keep those factors of ``polys`` that are Darboux polynomials."""
        for factor in (f.primitive()[1] for poly in polys for f in factors(poly)):
            if factor not in self._tried and self.fields.degree(factor):
                self._tried.add(factor)
                if (rates := divided(self.fields(factor), factor)) is not None:
                    self.logarithms[factor] = rates

    def search(self, degree: int) -> None:
        """Add the common eigenvectors of the fields up to a degree, whatever their eigenvalues."""
        if self.fields.commutators is self.fields:  # Then every eigenvalue is zero.
            return
        space, wants_algebraic = PolynomialSpace(self.fields, degree), not self.algebraic
        for eigenspace in space.eigenspaces():
            for row in range(eigenspace.basis.shape[0]):
                chain = space.chain(eigenspace, row)
                if len(chain) == 1:
                    self.consider(chain)
                elif len(chain) == 2:
                    self._add_pair(*chain, *eigenspace.equation[1:])
                elif wants_algebraic and all(c.is_Rational for c in eigenspace.equation):
                    self._add_roots(chain, eigenspace)

    def _add_pair(self, u: Poly, turned: Poly, b: sp.Expr, c: sp.Expr) -> None:
        """With ``T^2 + b T + c = 0`` and ``v = (T + b/2) u``, the pair is ``v +- u sqrt(b^2/4 - c)``."""
        fields = self.fields
        shift, scale = (fields.ring(part) for part in sp.fraction(sp.factor(b / 2)))
        u, v = primitive([scale * u, scale * turned + shift * u])
        squared_speed = sp.factor(c - b * b / 4)
        above, below = (fields.ring(part) for part in sp.fraction(squared_speed))
        norm = fields.algebra.reduced(below * v**2 + above * u**2)
        known = len(self.logarithms)
        self.consider([norm])
        du, dv, zero = fields(u), fields(v), fields.ring.zero
        turning = {
            j: fields.algebra.reduced(below * (u * dv.get(j, zero) - v * du.get(j, zero))) for j in du | dv
        }
        if norm and (known < len(self.logarithms) or fields.degree(u) == 1):
            meanings = dict(zip(fields.ring.symbols, fields.algebra.meanings, strict=True))
            angle = _angle(
                fields.algebra.expression(u), fields.algebra.expression(v), squared_speed.xreplace(meanings)
            )
            core = _without_constants(norm, fields)
            if rates := divided({j: rate for j, rate in turning.items() if rate}, core):
                self.angles[angle * fields.algebra.expression(norm.quo(core))] = rates

    def _add_roots(self, chain: list[Poly], eigenspace: Eigenspace) -> None:
        """For each root r of the equation q(T) = 0, the eigenvector ``q(T) / (T - r) u``."""
        fields, equation, n = self.fields, eigenspace.equation, len(chain)
        written = [fields.algebra.expression(poly) for poly in chain]
        weights = [sp.Add(*map(sp.Mul, equation[: n - k][::-1], written)) for k in range(n)]
        # Each field acts as a polynomial in T, whose value at the root is its eigenvalue.
        actions = {}
        for j, rate in fields(chain[0]).items():
            relation = next(Table.of([{0: x} for x in (*chain, rate)], fields.ring, ()).relations(), None)
            if relation is None:
                return
            actions[j] = [-sp.S(relation.get(k, fields.ring.zero).LC / relation[n].LC) for k in range(n)]
        for root in RootPart.of_roots(equation):
            real, imaginary = _at_root(weights, *root)
            rates = {j: _at_root(action, *root) for j, action in actions.items()}
            if are_independent([{0: real}]):
                logarithm = sp.log(real**2 + imaginary**2) / 2 if root[1] else sp.log(real, evaluate=False)
                self.algebraic[logarithm] = {j: rate[0] for j, rate in rates.items()}
                if root[1]:
                    self.algebraic[sp.atan(imaginary / real)] = {j: rate[1] for j, rate in rates.items()}


def _at_root(coefficients: list[sp.Expr], real: sp.Expr, imaginary: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """Both parts of a polynomial's value, from its coefficients with the lowest first."""
    a = b = sp.S.Zero
    for c in reversed(coefficients):
        a, b = sp.expand(a * real - b * imaginary + c), sp.expand(a * imaginary + b * real)
    return a, b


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
