"""Exact linear relations among vectors of polynomials, with coefficients that may depend on parameters.

They are found modulo a prime, at random values of the parameters. Only the few vectors that take part in one
are then solved for exactly.
"""

import math
import random
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import sympy as sp
from sympy.polys.matrices import DomainMatrix
from sympy.polys.rings import PolyRing

from symham.algebra.polynomials import Poly, primitive
from symham.algebra.quotients import Algebra
from symham.errors import LimitError
from symham.search import modular
from symham.search.modular import PRIME, Integers

Vector = Mapping[Any, Poly]
Relation = dict[int, Poly]

_MOST_PRIMES = 60
_MOST_SYMBOLIC_UNKNOWNS = 600


@dataclass(frozen=True)
class Table:
    """A sparse matrix, sorted by row, whose entries are whole multiples of a few terms, and may repeat.

    Attributes:
        kinds: For each entry, the position of its term in ``numbers`` and in ``powers``.
        numbers: Each term's rational coefficient.
        powers: Each term's exponents of the ring's generators, of which only parameters have any.
    """

    ring: PolyRing
    width: int
    rows: Integers
    columns: Integers
    multiples: Integers
    kinds: Integers
    numbers: Sequence[Any]
    powers: Integers

    @classmethod
    def of(cls, vectors: Sequence[Vector], ring: PolyRing, parameters: Collection[int]) -> Self:
        """The matrix with these columns, and a row for each key and each monomial in the other generators."""
        terms = [(k, key, *term) for k, v in enumerate(vectors) for key in v for term in v[key].items()]
        exponents = np.array([term[2] for term in terms], np.int64).reshape(-1, ring.ngens)
        powers = exponents * np.isin(np.arange(ring.ngens), list(parameters))
        names: dict[Hashable, int] = {}
        keys = ((term[1], row.tobytes()) for term, row in zip(terms, exponents - powers, strict=True))
        rows = np.array([names.setdefault(key, len(names)) for key in keys], np.int64)
        order, columns = np.argsort(rows), np.array([term[0] for term in terms], np.int64)
        entries = rows[order], columns[order], np.ones_like(rows), order
        return cls(ring, len(vectors), *entries, [term[3] for term in terms], powers)

    def restricted(self, columns: Integers) -> Self:
        position = np.full(self.width, -1)
        position[columns] = np.arange(len(columns))
        kept = np.flatnonzero(position[self.columns] >= 0)
        entries = {name: getattr(self, name)[kept] for name in ("rows", "multiples", "kinds")}
        return replace(self, width=len(columns), columns=position[self.columns[kept]], **entries)

    def null_space(self, prime: int = PRIME) -> Integers:
        """A basis of the relations modulo a prime, in the order of the last column that each holds."""
        terms, generator = np.array([x % prime for x in self._whole], np.int64), random.Random(0)
        for exponents in self.powers.T[self.powers.any(axis=0)]:
            value = generator.randrange(2, prime)
            terms = terms * np.array([pow(value, k, prime) for k in exponents.tolist()]) % prime
        values = terms[self.kinds] * self.multiples % prime
        return modular.null_space(self.rows, self.columns, values, self.width, prime)

    def relation(self, residues: Integers) -> Relation | None:
        """The exact relation that a row of `null_space` stands for."""
        support = np.flatnonzero(residues)
        part = self.restricted(support)
        symbolic = self.powers.sum(axis=1)[part.kinds].any()
        solution = part._solved() if symbolic else part._lifted(residues[support].tolist())
        return {k: self.ring(c) for k, c in zip(support.tolist(), solution or (), strict=False) if c} or None

    def relations(self) -> Iterator[Relation]:
        return filter(None, map(self.relation, self.null_space()))

    def annihilates(self, weights: Sequence[int]) -> bool:
        """Whether these multiples of the columns add up to zero exactly. No term may hold a parameter."""
        bound = (
            max(map(abs, weights)) * max(map(abs, self._whole), default=0) * int(abs(self.multiples).sum())
        )
        kind = np.int64 if 0 < bound < 2**63 else object
        terms = (
            np.array(self._whole, kind)[self.kinds] * self.multiples * np.array(weights, kind)[self.columns]
        )
        return not np.add.reduceat(terms, modular.run_starts(self.rows)).any()

    @cached_property
    def _whole(self) -> list[int]:
        scale = math.lcm(*{int(number.denominator) for number in self.numbers})
        return [int(number.numerator) * scale // int(number.denominator) for number in self.numbers]

    def _lifted(self, residues: list[int]) -> list[int] | None:
        """By the Chinese remainder theorem, with more primes until the fractions are right."""
        modulus, primes = PRIME, islice(modular.primes(), 1, _MOST_PRIMES)
        while not ((whole := modular.whole_multiple(residues, modulus)) and self.annihilates(whole)):
            if modulus == PRIME:  # A mixture of several relations would differ from prime to prime.
                residues = self.null_space()[-1].tolist()
            if (prime := next(primes, None)) is None or not len(basis := self.null_space(prime)):
                return None
            step, pairs = pow(modulus, -1, prime), zip(residues, basis[-1].tolist(), strict=True)
            residues, modulus = [x + (y - x) * step % prime * modulus for x, y in pairs], modulus * prime
        return whole

    def _solved(self) -> list[Poly] | None:
        if self.width > _MOST_SYMBOLIC_UNKNOWNS:
            raise LimitError(f"A relation with parameters has over {_MOST_SYMBOLIC_UNKNOWNS} terms.")
        rows: dict[int, dict[int, Poly]] = defaultdict(lambda: defaultdict(lambda: self.ring.zero))
        entries = np.column_stack([self.rows, self.columns, self.multiples, self.kinds])
        for row, column, multiple, kind in entries.tolist():
            rows[row][column] += self.ring({tuple(self.powers[kind].tolist()): multiple * self.numbers[kind]})
        return next(reversed(null_space(list(rows.values()), self.width, self.ring)), None)


def null_space(rows: Sequence[Mapping[int, Poly]], columns: int, ring: PolyRing) -> list[list[Poly]]:
    """A basis of the null space of a matrix of polynomials. The entries of each vector share no factor."""
    distinct = {frozenset((j, x) for j, x in row.items() if x): None for row in rows}
    entries = dict(enumerate(sorted((dict(row) for row in distinct if row), key=len)))
    matrix = DomainMatrix(entries, (len(entries), columns), ring.to_domain())
    held = {i for row in entries.values() for x in row.values() for i, k in enumerate(x.degrees()) if k}
    if len(held) == 1:  # In one symbol, cancelling is cheap, and keeps the entries short.
        field = sp.QQ.frac_field(ring.symbols[held.pop()])
        reduced, pivots = matrix.convert_to(field).rref(method="GJ")
        basis = (
            reduced.nullspace_from_rref(pivots)
            .clear_denoms_rowwise(convert=True)[1]
            .convert_to(matrix.domain)
        )
    else:
        basis = matrix.nullspace()
    return [primitive(vector) for vector in basis.to_list()]


def last_columns(basis: Integers) -> list[int]:
    """The column in which each row of a null space ends: one that is a combination of those before it."""
    return [int(np.flatnonzero(row)[-1]) for row in basis]


def linear_relations(
    vectors: Sequence[Mapping[Any, sp.Expr]], coordinates: Collection[sp.Symbol]
) -> Iterator[dict[int, sp.Expr]]:
    """The relations among vectors of expressions whose coefficients do not depend on ``coordinates``."""
    algebra, table = _tabulated(vectors, coordinates)
    for relation in table.relations():
        yield {i: algebra.expression(coefficient) for i, coefficient in relation.items()}


def independent(exprs: Sequence[sp.Expr], coordinates: Collection[sp.Symbol]) -> list[bool]:
    """For each expression, whether it is no combination of those before it with constant coefficients."""
    dependent = set(last_columns(_tabulated([{0: expr} for expr in exprs], coordinates)[1].null_space()))
    return [k not in dependent for k in range(len(exprs))]


def _tabulated(
    vectors: Sequence[Mapping[Any, sp.Expr]], coordinates: Collection[sp.Symbol]
) -> tuple[Algebra, Table]:
    """Vectors of expressions with their denominators cleared, in a way that keeps their linear relations."""
    algebra = Algebra(entry for vector in vectors for entry in vector.values())
    cleared: list[dict[Any, Poly]] = [{} for _ in vectors]
    rows = defaultdict(list)
    for i, vector in enumerate(vectors):
        for key in vector:
            rows[key].append(i)
    for key, holders in rows.items():
        numerators, _ = algebra.cleared([algebra.quotient(vectors[i][key]) for i in holders])
        for i, numerator in zip(holders, numerators, strict=True):
            cleared[i][key] = numerator
    constants = [i for i, f in enumerate(algebra.meanings) if f.free_symbols.isdisjoint(coordinates)]
    return algebra, Table.of(cleared, algebra.ring, [i for i in constants if i not in algebra.relations])
