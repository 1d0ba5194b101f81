"""Constants of a set of vector fields, by linear algebra on ever wider families of functions."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations_with_replacement, islice

import sympy as sp

from symham.algebra.polynomials import Poly, total
from symham.search.darboux import Darboux
from symham.search.fields import Fields, Rates
from symham.search.forms import is_monomial

MAX_DARBOUX_DEGREE = 3
MAX_DENOMINATORS = 24
MAX_DENOMINATOR_DEGREE = 4
MAX_NUMERATOR_TERMS = 260
_SIFTED_A_TERM = 40


class Polynomials:
    """Polynomial constants, degree by degree. Each call carries on where the last one stopped."""

    def __init__(self, fields: Fields) -> None:
        self._fields, self._relations = fields, fields.relations()
        self._monomials: list[Poly] = []
        self._degree = 0

    def up_to(self, degree: int, terms: int) -> Iterator[sp.Expr]:
        """Those up to a degree, as long as there are no more than ``terms`` monomials to try."""
        fields = self._fields
        while self._degree < degree and fields.count(self._degree + 1) <= _SIFTED_A_TERM * terms:
            monomials = list(islice(fields.neutral_monomials(self._degree + 1), terms + 1))
            if len(self._monomials) + len(monomials) > terms:
                return
            self._degree += 1
            for monomial in monomials:
                self._monomials.append(monomial)
                if relation := self._relations.add(fields(monomial)):
                    found = total((c * self._monomials[i] for i, c in relation.items()), fields.ring)
                    yield fields.algebra.expression(found)


def monomials(darboux: Darboux) -> Iterator[sp.Expr]:
    """The logarithms of constants that are products of whole powers of Darboux polynomials."""
    yield from (f for f in _ansatz(darboux, Counter(), 0) if is_monomial(f, darboux.fields.coordinates))


def elementary(darboux: Darboux) -> Iterator[sp.Expr]:
    """Constants made of logarithms, angles and quotients, from Darboux polynomials of rising degree."""
    tried = -1
    for degree in range(1, MAX_DARBOUX_DEGREE + 1):
        darboux.search(degree)
        if len(darboux) > max(tried, 0):
            yield from _ansatz(darboux, Counter(), 1)
            yield from _quotients(darboux)
        tried = len(darboux)


def _ansatz(darboux: Darboux, below: Counter[Poly], degree: int) -> Iterator[sp.Expr]:
    """Constants that add logarithms and angles to a polynomial of some degree over the product ``below``."""
    fields = darboux.fields
    algebra, zero = fields.algebra, fields.ring.zero
    denominator = algebra.expanded(below)
    growth: Rates = {}
    for factor, power in below.items():
        growth |= {j: growth.get(j, zero) + power * rate for j, rate in darboux.logarithms[factor].items()}
    written = sp.Mul(*(algebra.expression(factor) ** power for factor, power in below.items()))

    relations, numerators = fields.relations(), [m for k in range(degree + 1) for m in fields.monomials(k)]
    functions = [
        *(sp.log(algebra.expression(f), evaluate=False) for f in darboux.logarithms),
        *darboux.angles,
    ]
    vectors = [
        {j: algebra.reduced(rate * denominator) for j, rate in rates.items()}
        for rates in (*darboux.logarithms.values(), *darboux.angles.values())
    ]
    for monomial in numerators:
        rates = fields(monomial)
        vectors.append(
            rates | {j: rates.get(j, zero) - algebra.reduced(k * monomial) for j, k in growth.items()}
        )

    n = len(functions)
    for relation in filter(None, map(relations.add, vectors)):
        numerator = total((c * numerators[i - n] for i, c in relation.items() if i >= n), fields.ring)
        terms = [algebra.expression(c) * functions[i] for i, c in relation.items() if i < n]
        # Without logarithms, a numerator that shares a factor with the denominator has been tried before.
        if terms or all(numerator.rem(factor) for factor in below):
            yield sp.Add(algebra.expression(numerator) / written, *terms)


def _quotients(darboux: Darboux) -> Iterator[sp.Expr]:
    """`_ansatz` over the smallest products of Darboux polynomials, the empty one included."""
    fields = darboux.fields
    choices = (
        Counter(chosen)
        for count in range(MAX_DENOMINATOR_DEGREE + 1)
        for chosen in combinations_with_replacement(darboux.logarithms, count)
    )
    for below in islice(choices, MAX_DENOMINATORS):
        least = sum(fields.degree(factor) * power for factor, power in below.items())
        degrees = [
            k for k in range(least, least + (2 if below else 4)) if fields.count(k) <= MAX_NUMERATOR_TERMS
        ]
        if degrees and least <= MAX_DENOMINATOR_DEGREE:
            yield from _ansatz(darboux, below, max(degrees))
