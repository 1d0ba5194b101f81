"""Constants of a set of vector fields, as linear relations among the rates of a family of functions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Self

import numpy as np

from symham.algebra.polynomials import Poly, total
from symham.algebra.quotients import Quotient
from symham.search.fields import Fields, Multiplier, Rates, divided
from symham.search.gradings import Gradings
from symham.search.modular import Integers, sparser
from symham.search.relations import Relation, Table, last_columns


class Ansatz:
    """Polynomials in some functions, its letters, which are quotients in the algebra of some fields."""

    def __init__(self, fields: Fields, letters: Sequence[Quotient]) -> None:
        self.fields, self._letters = fields, letters
        bound = [*fields.algebra.relations, *fields.parameters]
        # Most letters are monomials in free generators. Arrays of their exponents do all the arithmetic.
        self._simple: dict[int, Integers] = {}
        for k, (numerator, denominator) in enumerate(letters):
            if all(part.is_monomial and part for part in (numerator, *denominator)):
                exponents = np.array(numerator.LM) - sum(n * np.array(f.LM) for f, n in denominator.items())
                self._simple |= {} if exponents[bound].any() else {k: exponents}

    @classmethod
    def in_generators(cls, fields: Fields) -> Self:
        return cls(fields, [Quotient(generator, Counter()) for generator in fields.ring.gens])

    def rates(
        self, exponents: Integers, below: Mapping[Poly, int] = {}, others: Sequence[Rates] = ()
    ) -> Table:
        """The rates of some ``others``, and then of monomials in the letters over the product ``below``."""
        fields, algebra, zero = self.fields, self.fields.algebra, self.fields.ring.zero
        monomials, groups, numerators, common = self._split(exponents)
        common.update(below)
        own = {f: fields(f) for f in common}
        cofactors = {f: divided(rates, f) for f, rates in own.items()}
        scale = algebra.expanded(Counter(f for f in common if cofactors[f] is None))
        growth: Rates = {}
        for f, power in common.items():
            rest = algebra.expanded(Counter(g for g in common if cofactors[g] is None and g != f))
            for j, rate in (cofactors[f] or own[f]).items():
                growth[j] = growth.get(j, zero) + power * algebra.times(rate, rest)
        multipliers = []
        for numerator in numerators:
            rates = {j: algebra.times(rate, scale) for j, rate in fields(numerator).items()}
            rates |= {j: rates.get(j, zero) - algebra.times(k, numerator) for j, k in growth.items()}
            multipliers.append(Multiplier(algebra.times(numerator, scale), rates))
        whole = algebra.times(algebra.expanded(common), scale) if others else zero
        multipliers += [Multiplier(zero, {j: algebra.times(x, whole) for j, x in r.items()}) for r in others]
        groups = np.append(len(numerators) + np.arange(len(others)), groups)
        return fields.table(np.pad(monomials, ((len(others), 0), (0, 0))), groups, multipliers)

    def independent(self, exponents: Integers) -> Integers:
        """The monomials that are no combination of those before them."""
        monomials, groups, numerators, _ = self._split(exponents)
        values = [Multiplier(self.fields.ring.zero, {0: numerator}) for numerator in numerators]
        return np.delete(
            exponents, last_columns(self.fields.table(monomials, groups, values).null_space()), 0
        )

    def _split(self, exponents: Integers) -> tuple[Integers, Integers, list[Poly], Counter[Poly]]:
        """Each monomial as one in the free generators, times one of a few numerators over one denominator."""
        algebra, used = self.fields.algebra, np.flatnonzero(exponents.any(axis=0)).tolist()
        monomials = np.zeros((len(exponents), algebra.ring.ngens), np.int16, order="F")
        for k in filter(self._simple.__contains__, used):
            for i in np.flatnonzero(self._simple[k]):
                monomials[:, i] += exponents[:, k] * self._simple[k][i]
        compound = [k for k in used if k not in self._simple]
        distinct, groups = np.unique(exponents[:, compound], axis=0, return_inverse=True)
        factors = (
            [algebra.raised(self._letters[k], n) for k, n in zip(compound, row, strict=True)]
            for row in distinct.tolist()
        )
        return monomials, groups.ravel(), *algebra.cleared([*map(algebra.product, factors)])


class Products:
    """The leading monomials of the constants found so far. One that is their product leads nothing new."""

    def __init__(self) -> None:
        self.leads: list[Integers] = []

    def __contains__(self, lead: Integers) -> bool:
        @cache
        def is_product(exponents: tuple[int, ...]) -> bool:
            rests = (exponents - factor for factor in self.leads)
            return not any(exponents) or any(is_product(tuple(rest)) for rest in rests if rest.min() >= 0)

        return is_product(tuple(lead))

    def new_relations(self, table: Table, leads: Integers) -> Iterator[Relation]:
        """Short relations of a table whose columns have these leading monomials, but not the products."""
        return self._new_among(table.null_space(), table, leads)

    def _new_among(self, basis: Integers, table: Table, leads: Integers) -> Iterator[Relation]:
        for k, column in enumerate(last_columns(basis)):
            basis[k] = sparser(basis[k], basis[:k])
            if leads[column] not in self and (relation := table.relation(basis[k])):
                self.leads.append(leads[column].astype(np.int64))
                yield relation


class Polynomials:
    """Polynomial constants, degree by degree. Each call carries on where the last one stopped."""

    def __init__(self, fields: Fields) -> None:
        self.fields, self.products, self._degree = fields, Products(), 0
        self.ansatz = Ansatz.in_generators(fields)

    @cached_property
    def gradings(self) -> Gradings:
        return Gradings(self.fields)

    def up_to(self, degree: int, terms: int) -> Iterator[Poly]:
        """Those up to a degree. One with more than ``terms`` monomials to try raises `LimitError`."""
        while self._degree < degree:
            for exponents in self.gradings.batches(self.gradings.candidates(self._degree + 1, terms)):
                leads = exponents * np.isin(np.arange(self.fields.ring.ngens), self.fields.variables)
                for relation in self.products.new_relations(self.ansatz.rates(exponents), leads):
                    poly = polynomial(relation, exponents).primitive()[1]
                    yield poly if 2 * sum(c > 0 for c in poly.values()) >= len(poly) else -poly
            self._degree += 1


def polynomial(relation: Relation, exponents: Integers) -> Poly:
    """The combination of monomials in the generators that a relation stands for."""
    terms = [c.mul_monom(tuple(exponents[k].tolist())) for k, c in relation.items()]
    return total(terms, terms[0].ring)
