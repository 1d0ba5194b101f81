"""First integrals: the constants of given vector fields that are polynomials in given functions."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Protocol

import numpy as np
import sympy as sp

from symham.algebra.arbitrary import is_arbitrary
from symham.algebra.calculus import gradient, switches
from symham.algebra.matrices import Entries, by_row, from_rows, product, transposed
from symham.algebra.normal import factored
from symham.algebra.numeric import Region, exact
from symham.algebra.proof import vanishes
from symham.algebra.quotients import MAX_PRODUCTS, is_arithmetic
from symham.algebra.ranks import are_independent, generic_rank
from symham.errors import LimitError
from symham.search import sampling
from symham.search.ansatz import Ansatz, Products
from symham.search.fields import Fields
from symham.search.forms import scaled
from symham.search.gradings import exponents_up_to, monomials
from symham.search.modular import Integers
from symham.search.relations import Relation

MAX_MONOMIALS = 75_000
_MOST_PRODUCTS = 200_000


class Embedded(Region, Protocol):
    """A region with features. A chart is one."""

    @property
    def embedding(self) -> tuple[sp.Expr, ...]: ...


def first_integrals(
    matrix: Entries,
    energy: sp.Expr,
    chart: Embedded,
    values: Mapping[sp.Symbol, sp.Expr],
    degree: int,
    conservative: bool,
) -> Iterator[sp.Expr]:
    """Integrals of ``matrix`` times the differential of ``energy``, generic ones first.

    Functions are independent modulo the Casimirs if their vector fields are, so those need not be known.
    """
    z, special = chart.coordinates, {key: entry.xreplace(values) for key, entry in matrix.items()}

    def field_of(function: sp.Expr) -> dict[int, sp.Expr]:
        return by_row(product(from_rows([gradient(function.xreplace(values), z)]), special))[0]

    rows = [field_of(energy)] if conservative and are_independent([field_of(energy)], chart) else []
    most = generic_rank(special, chart, len(z)) - are_independent([field_of(energy)], chart)
    energy = _innermost(energy, z)
    flow = product(matrix, transposed(from_rows([gradient(energy, z)])))
    for known in ({}, values) if sp.Tuple(*flow.values()).has(*values) else ({},):
        letters = held_functions(
            [x.xreplace(known) for x in (energy, *matrix.values(), *map(exact, chart.embedding))], z
        )
        for integral in integrals({key: x.xreplace(known) for key, x in flow.items()}, z, letters, degree):
            if are_independent([*rows, row := field_of(integral)], chart):
                rows.append(row)
                yield integral
            if len(rows) >= most:
                return


def _innermost(energy: sp.Expr, z: Sequence[sp.Symbol]) -> sp.Expr:
    """``F``, if the energy is a root, a logarithm or the like of it. Both have the same orbits."""
    varying = [part for part in energy.args if part.has(*z)]
    is_monotone = isinstance(energy, (sp.Add, sp.Mul, sp.Pow, sp.exp, sp.log))
    return _innermost(varying[0], z) if is_monotone and len(varying) == 1 else energy


def held_functions(exprs: Iterable[sp.Expr], z: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """The coordinates, and the other functions of them in which the expressions are polynomials."""

    def parts(expr: sp.Expr) -> Iterator[sp.Expr]:
        if expr.is_Symbol or expr.free_symbols.isdisjoint(z):
            return
        if is_arithmetic(expr) and not (expr.is_Pow and expr.exp < 0):
            yield from (part for argument in expr.args for part in parts(argument))
        elif is_arithmetic(expr):
            for factor in sp.Mul.make_args(factored(expr.base)[1]):
                base = factor.base if factor.is_Pow and factor.exp.is_Integer else factor
                yield from (*parts(base), 1 / base)
        elif isinstance(expr, (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc)):
            yield from (sp.sin(expr.args[0]), sp.cos(expr.args[0]), expr)
        elif isinstance(expr, (sp.sinh, sp.cosh)):
            yield from (sp.sinh(expr.args[0]), sp.cosh(expr.args[0]))
        elif not switches(expr) or is_arbitrary(expr):
            yield expr

    found = {part for expr in exprs for part in parts(expr) if not part.free_symbols.isdisjoint(z)}
    return [*z, *sp.ordered(found.difference(z))]


def integrals(
    matrix: Entries, z: Sequence[sp.Symbol], letters: Sequence[sp.Expr], degree: int
) -> Iterator[sp.Expr]:
    """Polynomials in ``letters`` that every column keeps, and that generate all others up to a degree."""
    highest = max(k for k in range(degree + 1) if math.comb(len(letters) + k, k) <= MAX_MONOMIALS)
    if highest < degree:
        raise LimitError(
            f"Degree {degree} in {len(letters)} coordinates and functions has over {MAX_MONOMIALS:,} "
            f"monomials, which is the limit. The highest degree here is {highest}."
        )
    search = _Search(fields := Fields.of(matrix, z, letters), letters)
    for integral in (integral for k in range(1, degree + 1) for integral in search.of_degree(k)):
        rates = (
            () if fields.algebra.is_plain else product(from_rows([gradient(integral, z)]), matrix).values()
        )
        if not switches(integral) and all(map(vanishes, rates)):
            yield scaled(integral, z)


class _Search:
    """By substitution for as long as the rates can be multiplied out, and then by sampling."""

    def __init__(self, fields: Fields, letters: Sequence[sp.Expr]) -> None:
        self._fields, self._letters, self._products = fields, letters, Products()
        self._words = [*letters, *(fields.algebra.meanings[i] for i in fields.numbers)]
        self._quotients = [fields.algebra.quotient(word) for word in self._words]
        self._ansatz, self._is_sampling = Ansatz(fields, self._quotients), False

    def of_degree(self, degree: int) -> Iterator[sp.Expr]:
        own = exponents_up_to(len(self._letters), degree)
        if not self._is_sampling:
            try:
                self._fields.algebra.allow(_MOST_PRODUCTS)
                exponents = self._ansatz.independent(self._times_numbers(own))
                relations = self._products.new_relations(
                    self._ansatz.rates(exponents), exponents[:, : own.shape[1]]
                )
                return (self._written(relation, exponents) for relation in relations)
            except LimitError:
                self._is_sampling = True
        return self._sampled(own, degree)

    def _sampled(self, own: Integers, degree: int) -> Iterator[sp.Expr]:
        """Where there are too many monomials, those with most roots, reciprocals and the like go."""
        others = own[:, [not x.is_Symbol and x.func not in (sp.sin, sp.cos) for x in self._letters]].sum(
            axis=1
        )
        own = own[np.cumsum(np.bincount(others))[others] <= sampling.MAX_MONOMIALS]
        if not len(own):
            raise LimitError(
                f"With such long rates, the limit is {sampling.MAX_MONOMIALS:,} monomials. "
                f"The highest degree here is {degree - 1}."
            )
        self._fields.algebra.allow(MAX_PRODUCTS)
        for support in sampling.supports(self._fields, self._quotients[: own.shape[1]], own, self._products):
            self._fields.algebra.allow(MAX_PRODUCTS)
            exponents = self._times_numbers(support)
            for relation in islice(self._ansatz.rates(exponents).relations(), 1):
                yield self._written(relation, exponents)

    def _times_numbers(self, own: Integers) -> Integers:
        numbers = monomials(self._fields, [], 0, 1)[:, self._fields.numbers]
        return np.hstack([np.repeat(own, len(numbers), axis=0), np.tile(numbers, (len(own), 1))])

    def _written(self, relation: Relation, exponents: Integers) -> sp.Expr:
        powers = (sp.Mul(*map(pow, self._words, exponents[k].tolist())) for k in relation)
        return sp.Add(*map(sp.Mul, map(self._fields.algebra.expression, relation.values()), powers))
