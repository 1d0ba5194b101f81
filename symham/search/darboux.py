"""Darboux polynomials: they divide their own rates of change, so their logarithms have polynomial rates."""

from collections.abc import Iterable

import sympy as sp

from symham.algebra.calculus import over_roots
from symham.algebra.hermitian import real_part
from symham.algebra.numbers import RootPart
from symham.algebra.polynomials import Poly, factors, primitive
from symham.algebra.ranks import are_independent
from symham.search.eigenspaces import Eigenspace, PolynomialSpace
from symham.search.fields import Fields, Rates, divided
from symham.search.relations import Table

_ROOT = sp.Dummy("r")


class Darboux:
    """The logarithms and angles with polynomial rates of change that have been found so far.

    Attributes:
        logarithms: For each irreducible Darboux polynomial, the rates of its logarithm.
        angles: For each arctangent, or logarithm of a ratio of conjugates, its rates.
        algebraic: Functions with constant rates, from eigenvalues of degree three or more.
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
                elif wants_algebraic:
                    self._add_roots(chain, eigenspace)
        for block in space.jordan_blocks() if wants_algebraic and self.algebraic else ():
            self._add_roots(space.chain(block, 0), block)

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

    def _add_roots(self, chain: list[Poly], space: Eigenspace) -> None:
        """With ``Q(T) u = 0`` and ``Q(r) = 0``, a(T) gives ``log(Q(T)/(T - r) u)`` the rate a(r)."""
        fields, n, written = self.fields, len(chain), self.fields.algebra.expression
        meanings = dict(zip(fields.ring.symbols, fields.algebra.meanings, strict=True))
        equation = sp.Poly([c.xreplace(meanings) for c in space.equation], _ROOT)
        whole = (equation**space.power).all_coeffs()
        vector = sp.Add(*(sp.Poly(whole[: n - k], _ROOT).as_expr() * written(u) for k, u in enumerate(chain)))
        actions = {}
        for j, rate in fields(chain[0]).items():
            table = Table.of([{0: x} for x in (*chain, rate)], fields.ring, fields.parameters)
            if (relation := next(table.relations(), None)) is None:
                return
            above = sp.Add(*(written(c) * _ROOT**k for k, c in relation.items() if k < n))
            actions[j] = -above / written(relation[n])
        if all(c.is_Rational for c in whole):
            self._add_root_parts(equation, vector, actions, space.power)
        else:
            self._add_root_sums(equation, vector, actions)

    def _add_root_parts(
        self, equation: sp.Poly, vector: sp.Expr, actions: dict[int, sp.Expr], power: int
    ) -> None:
        """At a multiple root, the same holds for the derivatives in r."""
        slopes = sp.symbols(f"u:{power}", cls=sp.Dummy)
        logarithm = sp.log(sp.Add(*(u * _ROOT**k / sp.factorial(k) for k, u in enumerate(slopes))))
        for real, imaginary in RootPart.of_roots(equation.all_coeffs()):
            root = real + sp.I * imaginary
            values = {u: _at(vector.diff(_ROOT, k), root) for k, u in enumerate(slopes)}
            for k in range(power) if are_independent([{0: real_part(values[slopes[0]])}]) else ():
                function = logarithm.diff(_ROOT, k).subs(_ROOT, 0).xreplace(values)
                for unit in (1, -sp.I) if imaginary else (1,):
                    rates = {j: real_part(unit * _at(a.diff(_ROOT, k), root)) for j, a in actions.items()}
                    self.algebraic[_without_atan2(real_part(unit * function))] = rates

    def _add_root_sums(self, equation: sp.Poly, vector: sp.Expr, actions: dict[int, sp.Expr]) -> None:
        """The roots have no names if the equation is not rational, but sums over all of them are real."""
        for k in range(equation.degree()):
            function = sp.RootSum(equation, sp.Lambda(_ROOT, _ROOT**k * sp.log(vector)))
            self.algebraic[function] = {j: over_roots(_ROOT**k * a, equation) for j, a in actions.items()}


def _at(polynomial: sp.Expr, root: sp.Expr) -> sp.Expr:
    return sp.expand(polynomial.xreplace({_ROOT: root}))


def _without_atan2(expr: sp.Expr) -> sp.Expr:
    return expr.replace(sp.atan2, lambda y, x: sp.atan(y / x))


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
