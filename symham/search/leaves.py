"""Rational constants, from the polynomials that vanish on a leaf.

If N/D is constant, N - c D vanishes on the leaf on which it is c. Such polynomials are found modulo a prime
from power series of random curves in one leaf. Those of a few leaves together span N and D.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from symham.algebra.polynomials import Poly
from symham.search import modular
from symham.search.ansatz import Polynomials
from symham.search.fields import Fields
from symham.search.gradings import monomials
from symham.search.modular import PRIME, Integers
from symham.search.relations import last_columns

_HIGHEST_DEGREE = 8
_MOST_SERIES_TERMS = 3000
_CURVES = 64
_MOST_CLASSES = 6


def pencils(polynomials: Polynomials, most: int) -> Iterator[tuple[Poly, Poly]]:
    """Pairs whose quotient may be constant, from up to ``most`` monomials of rising degree."""
    fields, leads = polynomials.fields, list[Integers]()
    if fields.algebra.relations or len(fields.terms.numbers) > _MOST_SERIES_TERMS:
        return
    leaves, even = [_Leaf(fields, seed) for seed in range(3)], _even_variables(fields)
    for squared, degree in (
        (s, k) for s in ([even, []] if even else [[]]) for k in range(1, _HIGHEST_DEGREE + 1)
    ):
        if math.comb(len(fields.needed) + degree, degree) > (listed := most << min(len(squared), 6)):
            continue
        exponents = monomials(fields, fields.needed, degree, listed)
        if len(exponents := exponents[~(exponents[:, squared] % 2).any(axis=1)]) > most:
            continue
        classes = polynomials.gradings.classes(exponents)
        basis = leaves[0].relations(exponents)
        for vector, column in zip(basis, last_columns(basis), strict=True):
            if not any((exponents[column] >= lead).all() for lead in leads):
                leads.append(exponents[column])
                # N and D each have one weight, so other classes in the relation come from other constants.
                held = np.unique(classes[vector != 0])[:_MOST_CLASSES]
                for pair in combinations(held, 2) if len(held) > 1 else [held]:
                    yield from _pencils_among(exponents[np.isin(classes, pair)], fields, leaves)


def _even_variables(fields: Fields) -> list[int]:
    """Those whose signs do not matter to the fields. Most constants hold only their squares."""
    field, shifts = fields.terms.fields, fields.terms.shifts
    return [i for i in fields.needed if len({*zip(field, shifts[:, i] % 2, strict=True)}) == len({*field})]


def _pencils_among(exponents: Integers, fields: Fields, leaves: list["_Leaf"]) -> Iterator[tuple[Poly, Poly]]:
    basis = leaves[0].relations(exponents)
    for k, vector in enumerate(basis[:_MOST_CLASSES]):
        support = exponents[modular.sparser(vector, basis[:k]) != 0]
        members = np.vstack([leaf.relations(support)[-1:] for leaf in leaves])
        span = [modular.whole_multiple(row, PRIME) for row in modular.echelon(members)[0].tolist()]
        if len(span) == 2 and span[0] and span[1]:
            terms = [*map(tuple, support.tolist())]
            yield (
                fields.ring(dict(zip(terms, span[0], strict=True))),
                fields.ring(dict(zip(terms, span[1], strict=True))),
            )


class _Leaf:
    """One random leaf. Its curves are arrays of Taylor coefficients, by order, by generator and by curve."""

    def __init__(self, fields: Fields, seed: int) -> None:
        self._fields, self._generator = fields, np.random.default_rng(seed)
        self._point = self._generator.integers(PRIME, size=fields.ring.ngens)
        self._point[fields.parameters] = np.random.default_rng(0).integers(PRIME, size=len(fields.parameters))
        self._curves = np.zeros((0, 0, 0), np.int64)

    def relations(self, exponents: Integers) -> Integers:
        """The polynomials in these monomials that vanish on the leaf."""
        # Order k of all curves gives no more conditions than the leaf has monomials of degree k.
        dimension, counts = len(self._fields.variables) - len(self._fields.conormals), list[int]()
        while sum(counts) < 1.1 * len(exponents) + 8:
            counts.append(min(math.comb(dimension + len(counts) - 1, len(counts)), _CURVES))
        # A power of the tangent plane's equation vanishes to twice its degree.
        counts += [_CURVES // 8] * (2 * exponents.sum(axis=1).max() + 2)
        if len(self._curves) < len(counts):
            self._curves = self._solved(len(counts))
        series = _Monomials(exponents, len(counts))
        rows = [series.coefficients(self._curves, k)[:, :count].T for k, count in enumerate(counts)]
        return modular.dense_null_space(np.vstack(rows))

    def _solved(self, orders: int) -> Integers:
        """Each curve follows a random mixture of the fields, which changes with time."""
        moved, field, exponents, numbers = self._fields.terms
        curves = np.zeros((orders, len(self._point), _CURVES), np.int64)
        curves[0] = self._point[:, None]
        controls = self._generator.integers(PRIME, size=(orders, field.max() + 1, _CURVES))[:, field]
        controls = controls * np.array([*map(modular.residue, numbers)])[:, None] % PRIME
        series, terms = _Monomials(exponents, orders), np.zeros_like(controls)
        for k in range(orders - 1):
            terms[k] = series.coefficients(curves, k)
            np.add.at(curves[k + 1], moved, (terms[: k + 1] * controls[k::-1] % PRIME).sum(axis=0))
            curves[k + 1] = curves[k + 1] % PRIME * pow(k + 1, -1, PRIME) % PRIME
        return curves


class _Monomials:
    """The Taylor coefficients of monomials along curves, order by order. Each is a product of two."""

    def __init__(self, exponents: Integers, orders: int) -> None:
        known = {(0,) * exponents.shape[1]: 0}
        steps: dict[int, list[tuple[int, int, int]]] = defaultdict(list)

        def position(monomial: tuple[int, ...]) -> int:
            if monomial not in known:
                i = next(i for i, k in enumerate(monomial) if k)
                lower = position((*monomial[:i], monomial[i] - 1, *monomial[i + 1 :]))
                steps[sum(monomial)].append((known.setdefault(monomial, len(known)), lower, i))
            return known[monomial]

        self._wanted = [position(tuple(monomial)) for monomial in exponents.tolist()]
        self._steps = [np.transpose(steps[degree]) for degree in sorted(steps)]
        self._series = np.zeros((orders, len(known), _CURVES), np.int64)
        self._series[0, 0] = 1

    def coefficients(self, curves: Integers, k: int) -> Integers:
        for products, lower, generators in self._steps:
            terms = self._series[: k + 1, lower] * curves[k::-1, generators] % PRIME
            self._series[k, products] = terms.sum(axis=0) % PRIME
        return self._series[k, self._wanted]
