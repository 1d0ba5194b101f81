"""Expressions as quotients of polynomials, in which identities become equalities.

The generators are the symbols and the functions that occur. Powers and exponentials that differ by a rational
exponent share one, sines and cosines are expanded in their smallest angles, and the relations
``cos^2 = 1 - sin^2``, ``root^q = radicand`` and ``sign^2 = 1`` are applied to every product. Algebraic
numbers that lie in one field share a generator, whose relation is its minimal polynomial.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import sympy as sp

from symham.algebra.numbers import RootPart, in_shared_fields, minimal_polynomial
from symham.algebra.polynomials import Poly, polynomial_ring, split_monomial, total, written
from symham.errors import LimitError

MAX_PRODUCTS = 1_000_000
_GENERATORS = {"angle": 2, "root of": 3}

_REWRITINGS: dict[type, Callable[..., sp.Expr]] = {
    sp.tan: lambda x: sp.sin(x) / sp.cos(x),
    sp.cot: lambda x: sp.cos(x) / sp.sin(x),
    sp.sec: lambda x: 1 / sp.cos(x),
    sp.csc: lambda x: 1 / sp.sin(x),
    sp.sinh: lambda x: (sp.exp(x) - sp.exp(-x)) / 2,
    sp.cosh: lambda x: (sp.exp(x) + sp.exp(-x)) / 2,
    sp.tanh: lambda x: sp.sinh(x) / sp.cosh(x),
    sp.coth: lambda x: sp.cosh(x) / sp.sinh(x),
    sp.sech: lambda x: 1 / sp.cosh(x),
    sp.csch: lambda x: 1 / sp.sinh(x),
    sp.Abs: lambda x: x * sp.sign(x),
}


class Quotient(NamedTuple):
    """A numerator, and the powers of the polynomials that divide it."""

    numerator: Poly
    denominator: Counter[Poly]


class Algebra:
    """A polynomial ring in which each of ``exprs`` is a quotient.

    Attributes:
        meanings: The expression that each generator of the ring stands for.
        relations: For some generators, a power and the polynomial that this power equals.
    """

    def __init__(self, exprs: Iterable[sp.Expr], most_products: int = MAX_PRODUCTS) -> None:
        self._units: dict[tuple[Any, ...], sp.Rational] = {}
        self._known: dict[sp.Expr, Quotient] = {}
        self._products, self._most_products = 0, most_products
        seen: set[sp.Expr] = set()
        for expr in exprs:
            self._survey(expr, seen)
        self.ring = polynomial_ring(sum(_GENERATORS.get(family[0], 1) for family in self._units) or 1)
        self.meanings: list[sp.Expr] = []
        self.relations: dict[int, tuple[int, Poly]] = {}
        self._generators: dict[tuple[Any, ...], Any] = {}
        self._numbers = self._shared_numbers()
        for family, unit in self._units.items():
            self._generators[family] = self._adjoin(family, unit)
        self.meanings += [sp.S.One] * (self.ring.ngens - len(self.meanings))

    @property
    def is_plain(self) -> bool:
        """Whether every generator is a symbol or a number, so that no polynomial has a branch or a pole."""
        return all(meaning.is_Symbol or meaning.is_number for meaning in self.meanings)

    def allow(self, products: int) -> None:
        """Start counting again, up to so many products of terms."""
        self._products, self._most_products = 0, products

    def quotient(self, expr: sp.Expr) -> Quotient:
        """One of the expressions, or anything built from the same functions."""
        if expr not in self._known:
            self._known[expr] = self._convert(expr)
        return self._known[expr]

    def cleared(self, quotients: Sequence[Quotient]) -> tuple[list[Poly], Counter[Poly]]:
        """The numerators over a common denominator, and that denominator."""
        common: Counter[Poly] = Counter()
        for quotient in quotients:
            common |= quotient.denominator
        return [self.times(q.numerator, self.expanded(common - q.denominator)) for q in quotients], common

    def expanded(self, powers: Counter[Poly]) -> Poly:
        return reduce(self.times, (self.power(*item) for item in powers.items()), self.ring.one)

    def times(self, a: Poly, b: Poly) -> Poly:
        if b == 1:
            return a
        self._products += len(a) * len(b)
        if self._products > self._most_products:
            raise LimitError(
                f"The algebra needs more than {self._most_products:,} products of terms, which is the limit."
            )
        return self.reduced(a * b)

    def power(self, base: Poly, exponent: int) -> Poly:
        if exponent < 2:
            return base if exponent else self.ring.one
        half = self.power(base, exponent // 2)
        return self.times(self.times(half, half), self.power(base, exponent % 2))

    def reduced(self, poly: Poly) -> Poly:
        """The normal form of a polynomial under the relations."""
        for i, (order, value) in reversed(self.relations.items()):
            if high := {m: c for m, c in poly.items() if m[i] >= order}:
                lowered = self.ring({(*m[:i], m[i] - order, *m[i + 1 :]): c for m, c in high.items()})
                poly = poly - self.ring(high) + self.times(self.reduced(lowered), value)
        return poly

    def expression(self, poly: Poly) -> sp.Expr:
        return written(poly, self.meanings)

    def _survey(self, expr: sp.Expr, seen: set[sp.Expr]) -> None:
        if expr in seen or expr.is_Rational:
            return
        seen.add(expr)
        if expr.func in _REWRITINGS:
            self._survey(_REWRITINGS[expr.func](*expr.args), seen)
        elif is_arithmetic(expr):
            for argument in expr.args:
                self._survey(argument, seen)
        else:
            self._register(expr, seen)

    def _register(self, expr: sp.Expr, seen: set[sp.Expr]) -> None:
        """Refine the unit of each family of ``expr``, so that every multiple of it is whole."""
        for family, multiple in _families(expr):
            if family[0] == "root":
                self._survey(family[1], seen)
            unit = self._units.get(family, sp.S.One if family[0] == "root" else abs(multiple))
            self._units[family] = sp.Rational(math.gcd(unit.p, multiple.p), math.lcm(unit.q, multiple.q))

    def _adjoin(self, family: tuple[Any, ...], unit: sp.Rational) -> Any:
        kind, subject = family[:2]
        if (numbers := _numbers(family, unit)) and all(number in self._numbers for number in numbers):
            values = tuple(map(self._number, numbers))
            return values if kind == "angle" else Quotient(values[0], Counter())
        if kind == "root of":
            return self._root_parts(subject)
        if kind == "angle":
            sine = self._generator(sp.sin(unit * subject))
            return self._generator(sp.cos(unit * subject), (2, 1 - sine**2)), sine
        if kind == "root":
            # The root of n/d is kept as (d * root)/d, so that its relation is polynomial.
            numerator, denominator = self.quotient(subject)
            below = self.expanded(denominator)
            relation = unit.q, self.times(numerator, self.power(below, unit.q - 1))
            return Quotient(self._generator(self.expression(below) * subject**unit, relation), denominator)
        meaning = subject ** (unit * family[2]) if kind == "power" else subject
        return Quotient(
            self._generator(meaning, (2, self.ring.one) if meaning.func is sp.sign else None), Counter()
        )

    def _shared_numbers(self) -> dict[sp.Expr, tuple[sp.Expr, list[sp.Rational]]]:
        """Roots of primes are independent as they are. Other numbers may have relations that do not show."""
        numbers = [number for family, unit in self._units.items() for number in _numbers(family, unit)]
        if all(number.is_Pow and number.base.is_Rational for number in numbers):
            return {}
        return in_shared_fields(tuple(sp.ordered(numbers)))

    def _number(self, number: sp.Expr) -> Poly:
        leader, coefficients = self._numbers[number]
        if leader not in self.meanings:
            self._root(leader, minimal_polynomial(leader))
        return self.reduced(_horner(coefficients, self.ring.gens[self.meanings.index(leader)]))

    def _root(self, meaning: sp.Expr, coefficients: Sequence[sp.Rational]) -> Poly:
        lower = _horner([-c / coefficients[0] for c in coefficients[1:]], self.ring.gens[len(self.meanings)])
        return self._generator(meaning, (len(coefficients) - 1, lower))

    def _root_parts(self, real: RootPart) -> tuple[Poly, Poly]:
        """The real and imaginary parts of a root, in terms of itself, its conjugate and i."""
        coefficients, imaginary = real.args[2:], RootPart(1, *real.args[1:])
        if real.root.is_real:
            return self._root(real, coefficients), self.ring.zero
        root, conjugate = (self._root(real + sign * sp.I * imaginary, coefficients) for sign in (1, -1))
        return (root + conjugate) / 2, (conjugate - root) * self._generator(sp.I, (2, -self.ring.one)) / 2

    def _generator(self, meaning: sp.Expr, relation: tuple[int, Poly] | None = None) -> Poly:
        if relation:
            self.relations[len(self.meanings)] = relation
        self.meanings.append(meaning)
        return self.ring.gens[len(self.meanings) - 1]

    def _convert(self, expr: sp.Expr) -> Quotient:
        if expr.is_Rational:
            return Quotient(self.ring(sp.QQ(expr.p, expr.q)), Counter())
        if expr.func in _REWRITINGS:
            return self.quotient(_REWRITINGS[expr.func](*expr.args))
        if expr.is_Add:
            numerators, denominator = self.cleared([self.quotient(term) for term in expr.args])
            return Quotient(total(numerators, self.ring), denominator)
        if expr.is_Mul:
            return self.product(map(self.quotient, expr.args))
        if expr.is_Pow and expr.exp.is_Integer:
            return self.raised(self.quotient(expr.base), int(expr.exp))
        if isinstance(expr, RootPart):
            return Quotient(self._generators[_families(expr)[0][0]][expr.args[0]], Counter())
        multiples = [
            (self._generators[family], int(c / self._units[family])) for family, c in _families(expr)
        ]
        if isinstance(expr, (sp.cos, sp.sin)):
            turns = (self._turned(*multiple) for multiple in multiples)
            return Quotient(
                reduce(self._added, turns, (self.ring.one, self.ring.zero))[expr.func is sp.sin], Counter()
            )
        return self.product(self.raised(*multiple) for multiple in multiples)

    def product(self, factors: Iterable[Quotient]) -> Quotient:
        numerator, denominator = self.ring.one, Counter[Poly]()
        for factor in factors:
            numerator = self.times(numerator, factor.numerator)
            denominator.update(factor.denominator)
        return Quotient(numerator, denominator)

    def raised(self, base: Quotient, exponent: int) -> Quotient:
        if exponent < 0:
            if not base.numerator:
                raise ZeroDivisionError
            monomial, rest = split_monomial(base.numerator)
            divisors = monomial + Counter([rest.monic()] if not rest.is_ground else [])
            return self.raised(
                Quotient(self.expanded(base.denominator).quo_ground(rest.LC), divisors), -exponent
            )
        powers = Counter({poly: k * exponent for poly, k in base.denominator.items()})
        return Quotient(self.power(base.numerator, exponent), powers)

    def _turned(self, angle: tuple[Poly, Poly], times: int) -> tuple[Poly, Poly]:
        """The cosine and sine of a multiple of an angle."""
        if times < 0:
            return self._turned((angle[0], -angle[1]), -times)
        if times == 1:
            return angle
        half = self._turned(angle, times // 2)
        return self._added(self._added(half, half), angle) if times % 2 else self._added(half, half)

    def _added(self, a: tuple[Poly, Poly], b: tuple[Poly, Poly]) -> tuple[Poly, Poly]:
        times = self.times
        return times(a[0], b[0]) - times(a[1], b[1]), times(a[1], b[0]) + times(a[0], b[1])


def is_arithmetic(expr: sp.Expr) -> bool:
    """Whether ``expr`` is a sum, a product or a whole power."""
    return expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer)


def unknowns(expr: sp.Basic) -> dict[sp.Expr, sp.Symbol]:
    """A new symbol for each function in ``expr``. With these in their place, no identity expands them."""
    roots = {power for power in expr.atoms(sp.Pow) if not power.exp.is_Integer}
    functions = sorted(
        expr.atoms(sp.Function, sp.NumberSymbol, sp.Integral, sp.Derivative, sp.Subs, sp.Max, sp.Min) | roots,
        key=sp.default_sort_key,
    )
    return {function: sp.Dummy(f"f{i:04}") for i, function in enumerate(functions)}


@lru_cache(maxsize=4096)
def _families(expr: sp.Expr) -> tuple[tuple[tuple[Any, ...], sp.Rational], ...]:
    """The families of generators that a function is built from, with its rational multiple of each."""
    if isinstance(expr, (sp.cos, sp.sin)):
        return tuple((("angle", term), c) for term, c in _terms(expr.args[0]))
    if isinstance(expr, RootPart):
        return ((("root of", RootPart(0, *expr.args[1:])), sp.S.One),)
    if not isinstance(expr, (sp.Pow, sp.exp)) and expr is not sp.E:
        return ((("plain", expr), sp.S.One),)
    base, exponent = expr.args if expr.is_Pow else (sp.E, expr.args[0] if expr.args else sp.S.One)
    bases = sp.factorrat(base, limit=1000).items() if base.is_Rational and base > 0 else [(base, 1)]
    return tuple(
        (("root", sp.S(b)) if term == 1 and b is not sp.E else ("power", sp.S(b), term), c * k)
        for b, k in bases
        for term, c in _terms(exponent)
    )


def _numbers(family: tuple[Any, ...], unit: sp.Rational) -> tuple[sp.Expr, ...]:
    """The numbers that the generators of a family stand for, if they may be algebraic."""
    if family == ("angle", sp.pi):
        return sp.cos(unit * sp.pi), sp.sin(unit * sp.pi)
    return (family[1] ** unit,) if family[0] == "root" and family[1].is_number else ()


def _horner(coefficients: Sequence[sp.Rational], x: Poly) -> Poly:
    return reduce(lambda value, c: value * x + sp.QQ.from_sympy(c), coefficients, x.ring.zero)


def _terms(expr: sp.Expr) -> list[tuple[sp.Expr, sp.Rational]]:
    """The terms of an angle or an exponent, with squares multiplied out, each with its rational factor."""
    only_squares = all(power.exp == 2 and not power.base.has(sp.Pow) for power in expr.atoms(sp.Pow))
    terms = sp.Add.make_args(sp.expand_mul(sp.expand_multinomial(expr) if only_squares else expr))
    return [term.as_coeff_Mul(rational=True)[::-1] for term in terms if term != 0]
