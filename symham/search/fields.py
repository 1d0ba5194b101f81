"""Vector fields as derivations of a polynomial ring."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement, compress, islice, product

import sympy as sp

from symham.algebra.expressions import gradients
from symham.algebra.matrices import Entries, by_row, from_rows
from symham.algebra.matrices import product as matrix_product
from symham.algebra.polynomials import Poly, primitive, total
from symham.algebra.quotients import Algebra
from symham.errors import LimitError
from symham.search.relations import Relations

Rates = dict[int, Poly]

_MOST_ALGEBRAIC_CONSTANTS = 3
_HIGHEST_ROOT = 4
_BITS_A_WEIGHT = 16


class Fields:
    """The columns of a matrix as vector fields, each rescaled to be polynomial in some generators.

    Rescaling a field does not change the functions that it leaves constant.

    Attributes:
        variables: The generators that some field changes.
        parameters: The generators that coefficients may depend on.
    """

    def __init__(self, matrix: Entries, coordinates: Sequence[sp.Symbol]) -> None:
        self.matrix, self.coordinates = matrix, coordinates
        self.algebra, rates = _closed_algebra(matrix, coordinates)
        self.ring, moving = self.algebra.ring, set(coordinates)
        self._rates: dict[int, Rates] = defaultdict(dict)
        for j, column in by_row({(j, i): rate for (i, j), rate in rates.items()}).items():
            numerators, _ = self.algebra.cleared([self.algebra.quotient(rate) for rate in column.values()])
            for i, rate in zip(column, primitive(numerators) if any(numerators) else numerators, strict=True):
                if rate:
                    self._rates[i][j] = rate
        self.variables = sorted(self._rates)
        # A constant such as sqrt(3) multiplies monomials, so that its relation is used. Others are unknowns.
        roots = (
            i for i in self.algebra.relations if i not in self._rates and self._order(i) <= _HIGHEST_ROOT
        )
        self._algebraic = list(islice(roots, _MOST_ALGEBRAIC_CONSTANTS))
        constants = (i for i, f in enumerate(self.algebra.meanings) if f.free_symbols.isdisjoint(moving))
        self.parameters = [i for i in constants if i not in self._algebraic]

    def __call__(self, poly: Poly) -> Rates:
        """The non-zero rates of change of a polynomial, keyed by field."""
        terms = defaultdict(list)
        for monomial, coefficient in poly.items():
            for i in compress(range(len(monomial)), monomial):
                lowered = (*monomial[:i], monomial[i] - 1, *monomial[i + 1 :])
                for j, rate in self._rates.get(i, {}).items():
                    terms[j].append(rate.mul_term((lowered, coefficient * monomial[i])))
        return {j: rate for j in terms if (rate := self.algebra.reduced(total(terms[j], self.ring)))}

    def relations(self) -> Relations:
        return Relations(self.algebra, self.parameters)

    def degree(self, poly: Poly) -> int:
        return max(sum(monomial[i] for i in self.variables) for monomial in poly)

    def count(self, degree: int) -> int:
        """At most how many monomials there are up to this degree."""
        return math.comb(len(self.variables) + degree, degree) * math.prod(map(self._order, self._algebraic))

    def monomials(self, degree: int) -> Iterator[Poly]:
        """The monomials of one degree that no relation reduces, also times constants such as sqrt(3)."""
        return self._monomials(combinations_with_replacement(self.variables, degree))

    def neutral_monomials(self, degree: int) -> Iterator[Poly]:
        """Those unchanged by each field that only rescales the variables. A constant holds no others."""
        weights = self._weights
        choices = combinations_with_replacement(self.variables, degree)
        return self._monomials(chosen for chosen in choices if not sum(map(weights.__getitem__, chosen)))

    @cached_property
    def _weights(self) -> dict[int, int]:
        """For each variable, its rates under the rescaling fields, packed into one whole number."""
        weights = dict.fromkeys(self.variables, 0)
        for j, column in by_row(
            {(j, i): x for i, rates in self._rates.items() for j, x in rates.items()}
        ).items():
            if all(len(rate) == 1 and rate.LM == self.ring.gens[i].LM for i, rate in column.items()):
                weights |= {
                    i: weights[i] + (int(rate.LC) << _BITS_A_WEIGHT * j) for i, rate in column.items()
                }
        return weights

    def _monomials(self, choices: Iterable[tuple[int, ...]]) -> Iterator[Poly]:
        constants = list(product(*(range(self._order(i)) for i in self._algebraic)))
        for chosen, powers in ((chosen, powers) for chosen in choices for powers in constants):
            exponents = [0] * self.ring.ngens
            for i, power in [*((i, 1) for i in chosen), *zip(self._algebraic, powers, strict=True)]:
                exponents[i] += power
            if all(exponents[i] < self._order(i) for i in self.algebra.relations):
                yield self.ring.term_new(tuple(exponents), sp.QQ.one)

    def divided(self, rates: Mapping[int, Poly], divisor: Poly) -> Rates | None:
        """Each rate over ``divisor``, if all of them divide exactly."""
        quotients = {}
        for j, rate in rates.items():
            quotients[j], remainder = rate.div(divisor)
            if remainder:
                return None
        return quotients

    def _order(self, generator: int) -> int:
        return self.algebra.relations[generator][0]


def _closed_algebra(matrix: Entries, coordinates: Sequence[sp.Symbol]) -> tuple[Algebra, Entries]:
    """An algebra that holds the derivatives of its own generators, and their rates along each field."""
    algebra = Algebra([*coordinates, *matrix.values()])
    for _ in range(4):
        rates = matrix_product(from_rows(gradients(algebra.meanings, coordinates)), matrix)
        larger = Algebra([*algebra.meanings, *matrix.values(), *rates.values()])
        if larger.meanings == algebra.meanings:
            return larger, rates
        algebra = larger
    raise LimitError("Differentiating the functions in the matrix keeps giving new ones.")
