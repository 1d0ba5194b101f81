"""Which monomials make up a constant, from their rates at random points modulo a prime.

Nothing is multiplied out, so long denominators cost nothing. But the linear system is dense.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product

import numpy as np
import sympy as sp

from symham.algebra.matrices import Entries, jacobian
from symham.algebra.polynomials import Poly
from symham.algebra.quotients import Algebra, is_arithmetic
from symham.errors import LimitError
from symham.search import modular
from symham.search.modular import PRIME, Integers

MAX_MONOMIALS = 2000
_MOST_ROOTS = 8
_SPARE_POINTS = 8


class Sample:
    """Some functions, the letters, and their rates along a random mixture of a matrix's columns.

    Attributes:
        numbers: A basis of the algebraic numbers that a constant's coefficients may hold.
    """

    def __init__(
        self, matrix: Entries, z: Sequence[sp.Symbol], letters: Sequence[sp.Expr], known: Sequence[sp.Expr]
    ) -> None:
        slopes, generator = jacobian([*letters, *known], z), np.random.default_rng(0)
        self._algebra = algebra = Algebra([*letters, *slopes.values(), *matrix.values()])
        fixed = [i for i, meaning in enumerate(algebra.meanings) if meaning.free_symbols.isdisjoint(z)]
        self._points = _points(algebra, fixed, MAX_MONOMIALS + _SPARE_POINTS, generator)
        self._values: dict[sp.Expr, Integers] = {}
        self._letters = np.column_stack([*map(self._value, letters)])
        weights = generator.integers(PRIME, size=(1 + max(j for _, j in matrix), len(self._points)))
        field, rates = np.zeros((len(z), len(self._points)), np.int64), np.zeros_like(self._letters)
        for (i, j), entry in matrix.items():
            field[i] = (field[i] + weights[j] * self._value(entry)) % PRIME
        first = np.zeros((len(letters) + len(known), len(z)), np.int64)
        for (k, i), slope in slopes.items():
            first[k, i] = self._value(slope)[0]
            if k < len(letters):
                rates[:, k] = (rates[:, k] + field[i] * self._value(slope)) % PRIME
        reciprocals = _power(self._letters, -1)
        self._growths = rates * reciprocals % PRIME
        # At the first point: the gradients of the letters' logarithms, and a basis of those of the constants.
        self._slopes = first[: len(letters)] * reciprocals[0, :, None] % PRIME
        self._span = modular.echelon(first[len(letters) :])[0]
        orders = {algebra.meanings[i]: order for i, (order, _) in algebra.relations.items() if i in fixed}
        roots = [[root**k for k in range(order)] for root, order in orders.items()]
        self.numbers = [sp.Mul(*factors) for factors in product(*roots)]

    def supports(self, exponents: Integers) -> Iterator[Integers]:
        """For each constant that is no function of those known or found before, its monomials' exponents."""
        count, powers = len(exponents) + _SPARE_POINTS, exponents.astype(np.int64)
        values = np.ones((count, len(exponents)), np.int64)
        for letter, own in zip(self._letters[:count].T, powers.T, strict=True):
            for n in range(1, own.max() + 1):
                values[:, own >= n] = values[:, own >= n] * letter[:, None] % PRIME
        basis = modular.dense_null_space(values * modular.product(self._growths[:count], powers.T) % PRIME)
        slopes = modular.product(basis * values[0] % PRIME, modular.product(powers, self._slopes))
        for k, slope in enumerate(slopes):
            if len(span := modular.echelon(np.vstack([self._span, slope]))[0]) > len(self._span):
                self._span = span
                yield exponents[modular.sparser(basis[k], basis[:k]) != 0]

    def _value(self, expr: sp.Expr) -> Integers:
        if expr not in self._values:
            if not is_arithmetic(expr):
                numerator, denominator = self._algebra.quotient(expr)
                powers = [(numerator, 1), *((poly, -n) for poly, n in denominator.items())]
                value = _times([_power(_values(poly, self._points), n) for poly, n in powers])
            elif expr.is_Pow:
                value = _power(self._value(expr.base), int(expr.exp))
            else:
                parts = [*map(self._value, expr.args)]
                value = np.sum(parts, axis=0) % PRIME if expr.is_Add else _times(parts)
            self._values[expr] = value
        return self._values[expr]


def _points(algebra: Algebra, fixed: list[int], count: int, generator: np.random.Generator) -> Integers:
    """Values of the generators that satisfy their relations, with the same parameters at every point.

    Roots that are too many, or of too high an order, get any values. No momentum relies on their relations.
    """
    relations, gens = algebra.relations, algebra.ring.gens
    circles = [i for i, (_, value) in relations.items() if value == 1 - gens[i - 1] ** 2]
    roots = [i for i in relations if i not in circles and relations[i][0] == 2][:_MOST_ROOTS]
    points = generator.integers(PRIME, size=(count << len(roots) + bool(roots), len(gens)))
    points[:, fixed] = points[0, fixed]
    for i in circles:
        slope = points[:, i].copy()
        scale = _power((1 + slope**2) % PRIME, -1)
        points[:, i - 1] = 2 * slope % PRIME * scale % PRIME
        points[:, i] = (1 - slope**2) % PRIME * scale % PRIME
    for i in roots:  # The prime is 3 modulo 4, so a square has this root. Half of the points give none.
        square = _values(relations[i][1], points)
        signs = 1 if i in fixed else generator.choice([1, -1], len(points))
        points[:, i] = signs * _power(square, (PRIME + 1) // 4) % PRIME
        points = points[points[:, i] ** 2 % PRIME == square]
    if len(points) < count:
        raise LimitError("The functions hold a number that has no root modulo the prime.")
    return points[:count]


def _values(poly: Poly, points: Integers) -> Integers:
    total = np.zeros(len(points), np.int64)
    for monomial, coefficient in poly.items():
        term = np.full(len(points), modular.residue(coefficient))
        for i in np.repeat(np.arange(len(monomial)), monomial):
            term = term * points[:, i] % PRIME
        total += term
    return total % PRIME


def _times(factors: Sequence[Integers]) -> Integers:
    return reduce(lambda a, b: a * b % PRIME, factors)


def _power(values: Integers, exponent: int) -> Integers:
    result = np.ones_like(values)
    for bit in f"{exponent % (PRIME - 1):b}":
        result = result * result % PRIME * values ** int(bit) % PRIME
    return result
