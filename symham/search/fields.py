"""Vector fields as derivations of a polynomial ring."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from symham.algebra.matrices import Entries, by_row, jacobian, product, transposed
from symham.algebra.polynomials import Poly, primitive, total
from symham.algebra.quotients import MAX_PRODUCTS, Algebra
from symham.errors import LimitError
from symham.search import modular
from symham.search.modular import PRIME, Integers
from symham.search.relations import Table, last_columns

Rates = dict[int, Poly]

MAX_ENTRIES = 12_000_000
_HIGHEST_FIELD_DEGREE = 32
_DERIVATIVES_ADJOINED = 3
_MOST_COMMUTED_TERMS = 200_000


class Multiplier(NamedTuple):
    """A function and its rates, all times one factor that makes them polynomials."""

    value: Poly
    rates: Rates


class Terms(NamedTuple):
    """Every term of every rate: the generator that it moves, its field, its exponents and its coefficient."""

    moved: Integers
    fields: Integers
    exponents: Integers
    numbers: list[sp.Rational]

    @property
    def shifts(self) -> Integers:
        """What each term adds to the exponents of a monomial that it acts on."""
        return self.exponents - (self.moved[:, None] == np.arange(self.exponents.shape[1]))


@dataclass(frozen=True, eq=False)
class Fields:
    """Vector fields, each rescaled to be polynomial in some generators. That does not change their constants.

    Attributes:
        rates: For each generator that some field moves, its rate along each.
        variables: The generators in which constants are sought.
        numbers: Unmoved ones such as sqrt(3) or a sign. They multiply monomials, to use their relations.
        parameters: The other constant generators, on which coefficients may depend.
        rounded: Whether the coefficients carry round-off, so that no exact cancellation can be relied on.
    """

    algebra: Algebra
    coordinates: Sequence[sp.Symbol]
    entries: Sequence[sp.Expr]
    rates: Mapping[int, Rates]
    variables: list[int]
    numbers: list[int]
    parameters: list[int]
    rounded: bool

    @classmethod
    def of(
        cls,
        matrix: Entries,
        coordinates: Sequence[sp.Symbol],
        functions: Sequence[sp.Expr] = (),
        rounded: bool = False,
        most_products: int = MAX_PRODUCTS,
    ) -> Self:
        """The columns of a matrix, acting on the coordinates, on ``functions`` and on those that it holds."""
        algebra, speeds = _closed_algebra(matrix, coordinates, functions)
        algebra.allow(most_products)
        rates: dict[int, Rates] = defaultdict(dict)
        for j, column in by_row(transposed(speeds)).items():
            numerators, _ = algebra.cleared([algebra.quotient(speed) for speed in column.values()])
            for i, rate in zip(column, primitive(numerators) if any(numerators) else numerators, strict=True):
                if rate:
                    rates[i][j] = rate
        constants = [i for i, f in enumerate(algebra.meanings) if f.free_symbols.isdisjoint(coordinates)]
        numbers, degree = [], 1
        for i in (i for i in algebra.relations if i not in rates):
            if degree * algebra.relations[i][0] <= _HIGHEST_FIELD_DEGREE:
                numbers.append(i)
                degree *= algebra.relations[i][0]
        parameters = [i for i in constants if i not in numbers]
        return cls(
            algebra, coordinates, [*matrix.values()], dict(rates), sorted(rates), numbers, parameters, rounded
        )

    @property
    def ring(self) -> sp.polys.rings.PolyRing:
        return self.algebra.ring

    def __call__(self, poly: Poly) -> Rates:
        """The non-zero rates of change of a polynomial, keyed by field."""
        terms = defaultdict(list)
        for monomial, coefficient in poly.items():
            for i in compress(range(len(monomial)), monomial):
                lowered = (*monomial[:i], monomial[i] - 1, *monomial[i + 1 :])
                for j, rate in self.rates.get(i, {}).items():
                    terms[j].append(rate.mul_term((lowered, coefficient * monomial[i])))
        return {j: rate for j in terms if (rate := self.algebra.reduced(total(terms[j], self.ring)))}

    def degree(self, poly: Poly) -> int:
        return max(sum(map(monomial.__getitem__, self.variables)) for monomial in poly)

    def keeps(self, poly: Poly) -> bool:
        """Whether every rate of a polynomial is zero. It is quick at any size."""
        bound = np.isin(np.arange(self.ring.ngens), [*self.algebra.relations])
        exponents = np.array([*poly], np.int64).reshape(-1, len(bound))
        distinct, groups = np.unique(exponents * bound, axis=0, return_inverse=True)
        values = [self.ring({tuple(monomial): 1}) for monomial in distinct.tolist()]
        multipliers = [Multiplier(value, self(value)) for value in values]
        table = replace(self, parameters=[]).table(exponents * ~bound, groups.ravel(), multipliers)
        return not poly or table.annihilates([int(c) for c in poly.clear_denoms()[1].values()])

    def table(self, exponents: Integers, groups: Integers, multipliers: Sequence[Multiplier]) -> Table:
        """The rates of many functions as columns, with a row for each field and monomial.

        Function k is ``multipliers[groups[k]]`` times the monomial with ``exponents[k]``, which may be
        negative, and which leaves out the parameters and the generators that have a relation.
        """
        terms: list[tuple[Any, ...]] = []
        parts, count = [np.zeros((3, 0), np.int64)], 0
        for group, multiplier in enumerate(multipliers):
            members = np.flatnonzero(groups == group)
            for i, rates in self._sources(multiplier, np.flatnonzero(exponents[members].any(axis=0))):
                holders, first = members if i < 0 else members[exponents[members, i] != 0], len(terms)
                terms += [(i, j, *term) for j, rate in rates.items() for term in rate.items()]
                if (count := count + len(holders) * (len(terms) - first)) > MAX_ENTRIES:
                    raise LimitError(f"The search needs a matrix with over {MAX_ENTRIES:,} entries.")
                columns, kinds = np.meshgrid(holders, np.arange(first, len(terms)), copy=False)
                multiples = np.broadcast_to(1 if i < 0 else exponents[holders, i], columns.shape)
                parts.append(np.reshape([columns, multiples, kinds], (3, -1)))
        arrays = self._arrays(terms)
        powers = arrays.exponents * np.isin(np.arange(self.ring.ngens), self.parameters)
        columns, multiples, kinds = np.hstack(parts)
        left = np.pad(exponents, ((0, 0), (0, 1)))
        right = np.column_stack([arrays.shifts - powers, arrays.fields])
        order, rows = _numbered_sums(left, right, columns, kinds)
        entries = rows, columns[order], multiples[order], kinds[order]
        return Table(self.ring, len(exponents), *entries, arrays.numbers, powers)

    def _sources(self, multiplier: Multiplier, held: Integers) -> Iterator[tuple[int, Rates]]:
        """The product rule: the multiplier's own rates, and its value times those of each generator."""
        yield -1, multiplier.rates
        for i in held.tolist() if multiplier.value else ():
            yield i, {j: self.algebra.times(x, multiplier.value) for j, x in self.rates.get(i, {}).items()}

    def _arrays(self, terms: Sequence[tuple[Any, ...]]) -> Terms:
        moved, fields, exponents = (np.array([term[k] for term in terms], np.int64) for k in range(3))
        return Terms(moved, fields, exponents.reshape(-1, self.ring.ngens), [term[3] for term in terms])

    @cached_property
    def terms(self) -> Terms:
        rates = ((i, j, rate) for i, row in self.rates.items() for j, rate in row.items())
        return self._arrays([(i, j, *term) for i, j, rate in rates for term in rate.items()])

    @cached_property
    def conormals(self) -> Integers:
        """Covectors that span the differentials of the constants, at a random point modulo a prime."""
        moved, fields, exponents, numbers = self.terms
        values, generator = np.array([*map(modular.residue, numbers)], np.int64), np.random.default_rng(0)
        for powers, value in zip(exponents.T, generator.integers(PRIME, size=self.ring.ngens), strict=True):
            held = np.flatnonzero(powers)
            factors = np.array([pow(int(value), k, PRIME) for k in powers[held].tolist()], np.int64)
            values[held] = values[held] * factors % PRIME
        return modular.null_space(fields, np.searchsorted(self.variables, moved), values, len(self.variables))

    @cached_property
    def needed(self) -> list[int]:
        """The variables on which a constant can depend. A random point knows nothing of relations."""
        return (
            self.variables
            if self.algebra.relations or self.rounded
            else [*compress(self.variables, self.conormals.sum(axis=0))]
        )

    @cached_property
    def commutators(self) -> Self:
        """A basis of the fields' commutators, or the fields themselves if those span them."""
        moved, _, exponents, _ = self.terms
        if (exponents != 0).sum(axis=0) @ np.bincount(
            moved, minlength=self.ring.ngens
        ) > _MOST_COMMUTED_TERMS:
            raise LimitError(f"The commutators of the fields have over {_MOST_COMMUTED_TERMS:,} terms.")
        own: dict[int, Rates] = defaultdict(dict)
        pairs: dict[tuple[int, int], Rates] = defaultdict(dict)
        for i, row in self.rates.items():
            for j, rate in row.items():
                own[j][i] = rate
                for k, x in self(rate).items():
                    pair = pairs[min(j, k), max(j, k)]
                    pair[i] = pair.get(i, self.ring.zero) + ((j < k) - (k < j)) * x
        brackets = sorted(pairs.values(), key=lambda field: sum(map(len, field.values())))
        dependent = self._dependent(brackets)
        spanning = [field for j, field in enumerate(brackets) if j not in dependent]
        for i in self.numbers:
            powers = [self.ring.gens[i] ** k for k in range(self.algebra.relations[i][0])]
            spanning = [{m: self.algebra.times(x, p) for m, x in f.items()} for f in spanning for p in powers]
        if len(self._dependent([*spanning, *own.values()]) - {*range(len(spanning))}) == len(own):
            return self
        rates: dict[int, Rates] = defaultdict(dict)
        for j, field in enumerate(brackets):
            for i, rate in field.items():
                if rate and j not in dependent:
                    rates[i][j] = rate
        return replace(self, rates=dict(rates))

    def _dependent(self, fields: Sequence[Rates]) -> set[int]:
        return set(last_columns(Table.of(fields, self.ring, self.parameters).null_space()))


def divided(rates: Mapping[int, Poly], divisor: Poly) -> Rates | None:
    """Each rate over ``divisor``, if all of them divide exactly."""
    quotients = {}
    for j, rate in rates.items():
        quotients[j], remainder = rate.div(divisor)
        if remainder:
            return None
    return quotients


def _numbered_sums(left: Integers, right: Integers, a: Integers, b: Integers) -> tuple[Integers, Integers]:
    """An order of the vectors ``left[a] + right[b]``, and numbers for them that only equal ones share."""
    if not len(a):
        return a, a
    words: list[dict[int, int]] = [{}]
    room, radices = 1, np.ptp(left, axis=0).astype(np.int64) + np.ptp(right, axis=0) + 1
    for digit, radix in enumerate(radices.tolist()):
        if room * radix >= 2**63:
            words, room = [*words, {}], 1
        words[-1][digit], room = room, room * radix
    packed = [[side[:, [*word]] @ np.array([*word.values()]) for side in (left, right)] for word in words]
    mixing = np.random.default_rng(0).integers(2**62, size=len(words)) | 1
    hashes = np.tensordot(mixing, [p for p, _ in packed], 1), np.tensordot(mixing, [q for _, q in packed], 1)
    order = np.argsort(hashes[0][a] + hashes[1][b])
    a, b, differs = a[order], b[order], np.zeros(len(a), bool)
    for first, second in packed:
        differs[1:] |= np.diff(first[a] + second[b]) != 0
    return order, np.cumsum(differs)


def _closed_algebra(
    matrix: Entries, coordinates: Sequence[sp.Symbol], functions: Sequence[sp.Expr]
) -> tuple[Algebra, Entries]:
    """An algebra that holds the rates of its own generators along each column, and those rates.

    Where derivatives keep giving new functions, as those of an arbitrary one do, the last are left without.
    """
    undefined = [*sp.ordered(sp.Tuple(*{*matrix.values()}).atoms(AppliedUndef))]
    algebra = Algebra([*coordinates, *undefined, *functions, *matrix.values()])
    for _ in range(1 if undefined else _DERIVATIVES_ADJOINED):
        meanings = algebra.meanings
        rates = product(jacobian(meanings, coordinates), matrix)
        algebra = Algebra([*meanings, *functions, *matrix.values(), *rates.values()])
        if algebra.meanings == meanings:
            break
    position = {meaning: i for i, meaning in enumerate(algebra.meanings)}
    return algebra, {(position[meanings[i]], j): x for (i, j), x in rates.items() if meanings[i] in position}
