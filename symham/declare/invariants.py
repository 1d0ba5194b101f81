"""Polynomials in a chart's features that vector fields and maps leave unchanged."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement, compress
from typing import Any

import sympy as sp

from symham.algebra.matrices import Entries, by_row, jacobian, product
from symham.algebra.numeric import exact
from symham.declare.chart import Chart
from symham.errors import LimitError
from symham.search.forms import scaled
from symham.search.relations import independent, linear_relations

Map = Mapping[sp.Symbol, sp.Expr]

MAX_MONOMIALS = 2000


def features(chart: Chart) -> list[sp.Expr]:
    return [exact(feature) for feature in dict.fromkeys(chart.embedding) if feature.free_symbols]


def highest_degree(chart: Chart, most: int, monomials: int = MAX_MONOMIALS) -> int:
    """The highest degree, up to ``most`` and at least 1, that has no more than so many monomials."""
    width = len(features(chart))
    return max([1, *(k for k in range(1, most + 1) if math.comb(width + k, k) <= monomials)])


def feature_monomials(chart: Chart, degree: int) -> list[tuple[int, sp.Expr]]:
    """The monomials of degrees 1 to ``degree`` in the features, each with its degree."""
    if degree > highest_degree(chart, min(degree, MAX_MONOMIALS)):
        raise LimitError(
            f"Degree {degree} in {len(features(chart))} features has over {MAX_MONOMIALS:,} monomials, "
            f"which is the limit. The highest degree here is {highest_degree(chart, 100)}."
        )
    chosen = (c for k in range(1, degree + 1) for c in combinations_with_replacement(features(chart), k))
    powers_first = sorted(chosen, key=lambda factors: (len(factors), len(set(factors))))
    return [(len(factors), sp.Mul(*factors)) for factors in powers_first]


def rates(functions: Sequence[sp.Expr], fields: Entries, chart: Chart) -> list[dict[Any, sp.Expr]]:
    """The non-zero rates of each function along the columns of ``fields``."""
    rows = by_row(product(jacobian(functions, chart.coordinates), fields))
    return [rows[i] for i in range(len(functions))]


def unchanged(
    chart: Chart, degree: int, fields: Entries, maps: Sequence[Map] = ()
) -> Iterator[tuple[int, sp.Expr]]:
    """A basis of the invariant polynomials, each with its degree, the lowest first."""
    degrees, monomials = zip(*feature_monomials(chart, degree), strict=True)
    vectors = rates(monomials, fields, chart)
    for monomial, vector in zip(monomials, vectors, strict=True):
        vector |= {("map", k): monomial.xreplace(element) - monomial for k, element in enumerate(maps)}
    for relation in linear_relations(vectors, chart.coordinates):
        invariant = sp.Add(*(c * monomials[i] for i, c in relation.items()))
        if invariant != 0:
            yield degrees[max(relation)], scaled(invariant, chart.coordinates)


def generating_invariants(chart: Chart, degree: int, fields: Entries, maps: Sequence[Map]) -> list[sp.Expr]:
    """The fewest invariants of which all others up to a degree are polynomials."""
    candidates = list(unchanged(chart, degree, fields, maps))
    found: list[sp.Expr] = []
    products: list[tuple[int, sp.Expr]] = [(0, sp.S.One)]
    for k in range(1, degree + 1):
        spanned = [value for total, value in products if total <= k]
        new = [invariant for total, invariant in candidates if total == k]
        for invariant in compress(new, independent([*spanned, *new], chart.coordinates)[len(spanned) :]):
            found.append(invariant)
            products += [
                (total + n * k, value * invariant**n)
                for total, value in products
                for n in range(1, (degree - total) // k + 1)
            ]
    return found
