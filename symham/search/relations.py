"""Exact linear relations among vectors of polynomials, with coefficients that may depend on parameters.

Elimination runs modulo a prime, at random values of the parameters. That finds the few vectors that take part
in a relation, and only those are then solved for exactly.
"""

import math
import random
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import sympy as sp
from sympy.polys.matrices import DomainMatrix

from symham.algebra.polynomials import Poly, primitive
from symham.algebra.quotients import Algebra
from symham.errors import LimitError

Vector = Mapping[Any, Poly]
Residues = dict[int, int]

MAX_STEPS = 4_000_000
_PRIME = 2**61 - 1


class Relations:
    """Takes vectors one by one, and tells when one is a combination of those before it.

    Args:
        algebra: Where the polynomials live.
        parameters: The generators that coefficients may depend on.
    """

    def __init__(self, algebra: Algebra, parameters: Collection[int]) -> None:
        generator = random.Random(0)
        self._ring = algebra.ring
        self._values = {i: generator.randrange(2, _PRIME) for i in sorted(parameters)}
        self._varies = [i not in self._values for i in range(self._ring.ngens)]
        self._vectors: list[Vector] = []
        self._rows: dict[Hashable, int] = {}
        self._pivots: dict[int, Residues] = {}
        self._steps = 0

    def add(self, vector: Vector) -> dict[int, Poly] | None:
        """The coefficients, by order of arrival, of a vanishing combination that ends with ``vector``."""
        support = self.depends_on(vector)
        return self._solve(support) if support else None

    def depends_on(self, vector: Vector) -> list[int]:
        """Like `add`, but only the vectors that take part, which may be none."""
        self._vectors.append(vector)
        # Negative rows record which vectors have been mixed in.
        residues = self._residues(vector) | {-len(self._vectors): 1}
        while (row := max(residues)) in self._pivots:
            self._eliminate(residues, residues[row], self._pivots[row])
        if row < 0:
            return sorted(-1 - row for row in residues)
        inverse = pow(residues[row], -1, _PRIME)
        self._pivots[row] = {i: x * inverse % _PRIME for i, x in residues.items()}
        return []

    def _eliminate(self, residues: Residues, factor: int, pivot: Residues) -> None:
        self._steps += len(pivot)
        if self._steps > MAX_STEPS:
            raise LimitError(
                f"The search needs more than {MAX_STEPS:,} steps of elimination, which is the limit."
            )
        for i, x in pivot.items():
            if value := (residues.get(i, 0) - factor * x) % _PRIME:
                residues[i] = value
            else:
                del residues[i]

    def _terms(self, vector: Vector) -> Iterator[tuple[int, tuple[int, ...], Any]]:
        for key, poly in vector.items():
            for monomial, coefficient in poly.items():
                name = key, tuple(compress(monomial, self._varies)) if self._values else monomial
                yield self._rows.setdefault(name, len(self._rows)), monomial, coefficient

    def _residues(self, vector: Vector) -> Residues:
        residues: Residues = defaultdict(int)
        for row, monomial, c in self._terms(vector):
            powers = (pow(x, monomial[i], _PRIME) for i, x in self._values.items() if monomial[i])
            residues[row] += math.prod(powers, start=int(c.numerator) * pow(int(c.denominator), -1, _PRIME))
        return {row: x % _PRIME for row, x in residues.items() if x % _PRIME}

    def _solve(self, support: list[int]) -> dict[int, Poly] | None:
        rows: dict[int, dict[int, dict[Any, Any]]] = defaultdict(lambda: defaultdict(dict))
        for column, index in enumerate(support):
            for row, monomial, coefficient in self._terms(self._vectors[index]):
                rows[row][column][self._constant_part(monomial)] = coefficient
        matrix = [{column: self._ring(terms) for column, terms in row.items()} for row in rows.values()]
        for solution in null_space(matrix, len(support), self._ring):
            return {index: c for index, c in zip(support, solution, strict=True) if c}
        return None

    def _constant_part(self, monomial: tuple[int, ...]) -> tuple[int, ...]:
        if not self._values:
            return self._ring.zero_monom
        return tuple(0 if varies else k for k, varies in zip(monomial, self._varies, strict=True))


def null_space(rows: Sequence[Mapping[int, Poly]], columns: int, ring: Any) -> list[list[Poly]]:
    """A basis of the null space of a matrix of polynomials. The entries of each vector share no factor."""
    distinct = list({frozenset(row.items()): row for row in rows if row}.values())
    numeric = all(entry.is_ground for row in distinct for entry in row.values())
    entries = {i: {j: x.LC if numeric else x for j, x in row.items()} for i, row in enumerate(distinct)}
    matrix = DomainMatrix(entries, (len(distinct), columns), sp.QQ if numeric else ring.to_domain())
    return [primitive([ring(x) for x in vector]) for vector in matrix.nullspace().to_list()]


def _prepared(
    vectors: Sequence[Mapping[Any, sp.Expr]], coordinates: Collection[sp.Symbol]
) -> tuple[Algebra, Relations, Sequence[Vector]]:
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
    return algebra, Relations(algebra, [i for i in constants if i not in algebra.relations]), cleared


def linear_relations(
    vectors: Sequence[Mapping[Any, sp.Expr]], coordinates: Collection[sp.Symbol]
) -> Iterator[dict[int, sp.Expr]]:
    """The relations among vectors of expressions whose coefficients do not depend on ``coordinates``."""
    algebra, relations, cleared = _prepared(vectors, coordinates)
    for relation in filter(None, map(relations.add, cleared)):
        yield {i: algebra.expression(coefficient) for i, coefficient in relation.items()}


def independent(exprs: Sequence[sp.Expr], coordinates: Collection[sp.Symbol]) -> list[bool]:
    """For each expression, whether it is no combination of those before it with constant coefficients."""
    _, relations, cleared = _prepared([{0: expr} for expr in exprs], coordinates)
    return [not relations.depends_on(vector) for vector in cleared]
