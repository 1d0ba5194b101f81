"""Constants made of quotients, logarithms and angles, from the Darboux polynomials that are known."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations, combinations_with_replacement, islice

import sympy as sp

from symham.algebra.polynomials import Poly
from symham.algebra.proof import vanishes
from symham.algebra.ranks import are_independent
from symham.errors import LimitError
from symham.search.ansatz import Ansatz, polynomial
from symham.search.darboux import Darboux
from symham.search.forms import is_monomial
from symham.search.gradings import monomials

MAX_DENOMINATORS = 24
MAX_DENOMINATOR_DEGREE = 8
MAX_NUMERATOR_TERMS = 3500
_FEW_TERMS = 300
_MOST_RATES_BALANCED = 4


class Elementary:
    """Each call tries only what the Darboux polynomials found since the last one make possible."""

    def __init__(self, darboux: Darboux) -> None:
        self._darboux, self._fields, self._tried = darboux, darboux.fields, dict[str, int]()

    def monomials(self) -> Iterator[sp.Expr]:
        """The logarithms of constants that are products of whole, positive powers."""
        return (f for f in self._ansatz({}, 0) if is_monomial(f, self._fields.coordinates))

    def sums(self) -> Iterator[sp.Expr]:
        """Sums of logarithms and angles, with constant weights."""
        if self._is_new("sums"):
            yield from self._ansatz({}, 0)
            yield from self._balanced()

    def quotients(self) -> Iterator[sp.Expr]:
        """Such sums plus a polynomial over one of the smallest products of Darboux polynomials."""
        darboux, fields = self._darboux, self._fields
        if not self._is_new("quotients"):
            return
        yield from self._ansatz({}, 1)
        products = (
            Counter(chosen)
            for count in range(MAX_DENOMINATOR_DEGREE + 1)
            for chosen in combinations_with_replacement(darboux.logarithms, count)
        )
        # A polynomial with large powers of one factor is what a Jordan block gives.
        powers = (
            Counter({f: k}) for k in range(3, MAX_DENOMINATOR_DEGREE + 1) for f in [*darboux.logarithms][:2]
        )
        for below in dict.fromkeys(
            frozenset(x.items()) for x in (*islice(products, MAX_DENOMINATORS), *powers)
        ):
            if (least := sum(fields.degree(f) * power for f, power in below)) > MAX_DENOMINATOR_DEGREE:
                continue
            try:
                yield from self._ansatz(dict(below), least + (1 if below else 3), _FEW_TERMS)
            except LimitError:
                with suppress(LimitError):
                    yield from self._ansatz(dict(below), least + (not below))

    def _is_new(self, kind: str) -> bool:
        before, self._tried[kind] = self._tried.get(kind, 0), len(self._darboux)
        return before < len(self._darboux)

    def _ansatz(
        self, below: Mapping[Poly, int], degree: int, most: int = MAX_NUMERATOR_TERMS
    ) -> Iterator[sp.Expr]:
        """Constants that add logarithms and angles to a polynomial over the product ``below``."""
        fields, algebra = self._fields, self._fields.algebra
        numerators = monomials(fields, fields.needed, degree, most)
        numbers = [fields.ring({tuple(row): 1}) for row in monomials(fields, [], 0, 1).tolist()]
        known = self._darboux.functions()
        functions = [algebra.expression(number) * f for f in known for number in numbers]
        others = [{j: x * number for j, x in rates.items()} for rates in known.values() for number in numbers]
        table = Ansatz.in_generators(fields).rates(numerators, below, others)
        written = sp.Mul(*(algebra.expression(factor) ** power for factor, power in below.items()))
        n = len(functions)
        for relation in table.relations():
            above = {k - n: c for k, c in relation.items() if k >= n}
            numerator = polynomial(above, numerators) if above else fields.ring.zero
            terms = [algebra.expression(c) * functions[k] for k, c in relation.items() if k < n]
            # Without logarithms, a numerator that shares a factor with the denominator has been tried before.
            if terms or (below and all(numerator.rem(factor) for factor in below)):
                yield sp.Add(algebra.expression(numerator) / written, *terms)

    def _balanced(self) -> Iterator[sp.Expr]:
        """Sums of functions whose rates are any real constants, with weights from Cramer's rule."""
        darboux, fields = self._darboux, self._fields
        steady = {
            f: {j: fields.algebra.expression(rate) for j, rate in rates.items()}
            for f, rates in darboux.functions().items()
            if rates and not any(map(fields.degree, rates.values()))
        }
        rates, basis = steady | darboux.algebraic, list[sp.Expr]()
        for f in rates if darboux.algebraic else ():
            if not are_independent([rates[g] for g in (*basis, f)]):
                subsets = (some for k in range(len(basis) + 1) for some in combinations(basis, k))
                fewest = next(s for s in subsets if not are_independent([rates[g] for g in (*s, f)]))
                yield from _balance({g: rates[g] for g in (*fewest, f)})
            elif len(basis) < _MOST_RATES_BALANCED:
                basis.append(f)


def _balance(rates: Mapping[sp.Expr, Mapping[int, sp.Expr]]) -> Iterator[sp.Expr]:
    """The proved combination of functions, all but the last of which have independent rates."""
    fields = sorted({j for row in rates.values() for j in row})
    columns, others = list[list[sp.Expr]](), list[list[sp.Expr]]()
    for column in ([row.get(j, sp.S.Zero) for row in rates.values()] for j in fields):
        is_new = are_independent([dict(enumerate(c[:-1])) for c in (*columns, column)])
        (columns if is_new else others).append(column)
    matrix = sp.Matrix([[*rates], *columns])
    weights = [matrix.cofactor(0, k, "laplace") if columns else sp.S.One for k in range(len(rates))]
    if all(vanishes(sp.Add(*map(sp.Mul, weights, column))) for column in others):
        yield sp.Add(*map(sp.Mul, weights, rates))
