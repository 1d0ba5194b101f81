"""Which monomials make up a constant, from their rates at random points modulo a prime.

Nothing is multiplied out, so long denominators cost nothing. But the linear system is dense.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from symham.algebra.polynomials import Poly
from symham.algebra.quotients import Quotient
from symham.errors import LimitError
from symham.search import modular
from symham.search.ansatz import Products
from symham.search.fields import Fields
from symham.search.modular import PRIME, Integers
from symham.search.relations import last_columns

MAX_MONOMIALS = 2000
_MOST_ROOTS = 8
_SPARE_POINTS = 8


def supports(
    fields: Fields, letters: Sequence[Quotient], exponents: Integers, known: Products
) -> Iterator[Integers]:
    """For each constant that is no product of those known, the exponents of its monomials."""
    generator = np.random.default_rng(0)
    points = _points(fields, len(exponents) + _SPARE_POINTS, generator)
    weights = generator.integers(PRIME, size=(fields.terms.fields.max(initial=0) + 1, len(points)))

    def value_and_growth(poly: Poly) -> tuple[Integers, Integers]:
        value = _values(poly, points)
        rate = sum(_values(x, points) * weights[j] % PRIME for j, x in fields(poly).items()) % PRIME
        return value, rate * _power(value, PRIME - 2) % PRIME

    values = np.ones((len(points), len(exponents)), np.int64)
    growths = np.zeros((len(points), len(letters)), np.int64)
    for k, (numerator, denominator) in enumerate(letters):
        letter = np.ones(len(points), np.int64)
        for poly, power in [(numerator, 1), *((f, -n) for f, n in denominator.items())]:
            value, growth = value_and_growth(poly)
            letter = letter * _power(value, power % (PRIME - 1)) % PRIME
            growths[:, k] = growths[:, k] + power * growth
        for n in range(1, exponents[:, k].max() + 1):
            values[:, exponents[:, k] >= n] = values[:, exponents[:, k] >= n] * letter[:, None] % PRIME
    basis = modular.dense_null_space(
        values * modular.product(growths % PRIME, exponents.T.astype(np.int64)) % PRIME
    )
    # Identities among the letters have no rate either, and they repeat what is there.
    repeated = last_columns(
        modular.dense_null_space(modular.product(values[: len(basis) + _SPARE_POINTS], basis.T))
    )
    for k, column in enumerate(last_columns(basis)):
        if k not in repeated and exponents[column] not in known:
            known.leads.append(exponents[column].astype(np.int64))
            yield exponents[modular.sparser(basis[k], basis[:k]) != 0]


def _points(fields: Fields, count: int, generator: np.random.Generator) -> Integers:
    """Values of the generators that satisfy their relations, with the same parameters at every point."""
    relations, gens = fields.algebra.relations, fields.ring.gens
    circles = [i for i, (_, value) in relations.items() if value == 1 - gens[i - 1] ** 2]
    roots = [i for i in relations if i not in circles]
    if len(roots) > _MOST_ROOTS or any(relations[i][0] != 2 for i in roots):
        raise LimitError("The functions hold too many roots, or roots of too high an order.")
    points = generator.integers(PRIME, size=(count << len(roots) + bool(roots), len(gens)))
    points[:, fields.parameters] = points[0, fields.parameters]
    for i in circles:
        slope = points[:, i].copy()
        scale = _power((1 + slope**2) % PRIME, PRIME - 2)
        points[:, i - 1] = 2 * slope % PRIME * scale % PRIME
        points[:, i] = (1 - slope**2) % PRIME * scale % PRIME
    for i in roots:  # The prime is 3 modulo 4, so a square has this root. Half of the points give none.
        square = _values(relations[i][1], points)
        signs = 1 if fields.algebra.meanings[i].is_number else generator.choice([1, -1], len(points))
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


def _power(values: Integers, exponent: int) -> Integers:
    result = np.ones_like(values)
    for bit in f"{exponent:b}":
        result = result * result % PRIME * values ** int(bit) % PRIME
    return result
