"""First integrals: the constants of given vector fields that are polynomials in given functions."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Protocol

import numpy as np
import sympy as sp

from symham.algebra.arbitrary import is_arbitrary
from symham.algebra.calculus import switches
from symham.algebra.matrices import Entries, by_row, jacobian, product, substituted, transposed
from symham.algebra.normal import factored
from symham.algebra.numeric import Region, exact
from symham.algebra.proof import vanishes
from symham.algebra.quotients import is_arithmetic
from symham.algebra.ranks import are_independent, generic_rank
from symham.errors import LimitError
from symham.search import sampling
from symham.search.ansatz import Ansatz, Products
from symham.search.fields import Fields
from symham.search.forms import scaled
from symham.search.gradings import exponents_up_to, monomials
from symham.search.modular import Integers
from symham.search.relations import linear_relations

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
    z, special = chart.coordinates, substituted(matrix, values)

    _require_few_monomials(held_functions([_innermost(energy, z).xreplace(values)], z), degree)

    def field_of(function: sp.Expr) -> dict[int, sp.Expr]:
        return by_row(product(jacobian([function.xreplace(values)], z), special))[0]

    moves = are_independent([own := field_of(energy)], chart)
    rows, most = [own] if conservative and moves else [], generic_rank(special, chart, len(z)) - moves
    energy = _innermost(energy, z)
    flow, parts = (
        product(matrix, transposed(jacobian(terms, z))) for terms in ([energy], interactions(energy, z))
    )
    for known in ({}, values) if sp.Tuple(*flow.values()).has(*values) else ({},):
        held = [x.xreplace(known) for x in (energy, *matrix.values(), *map(exact, chart.embedding))]
        whole, split = (substituted(m, known) for m in (flow, parts))
        for integral in integrals(whole, z, held_functions(held, z), degree, held[0], split):
            if are_independent([*rows, row := field_of(integral)], chart):
                rows.append(row)
                yield integral
            if len(rows) >= most:
                return


def _innermost(energy: sp.Expr, z: Sequence[sp.Symbol]) -> sp.Expr:
    """``F``, if the energy is a root, a logarithm or the like of it. Both have the same orbits."""
    coordinates = set(z)
    varying = [part for part in energy.args if not coordinates.isdisjoint(part.free_symbols)]
    is_monotone = isinstance(energy, (sp.Add, sp.Mul, sp.Pow, sp.exp, sp.log))
    return _innermost(varying[0], z) if is_monotone and len(varying) == 1 else energy


def held_functions(exprs: Iterable[sp.Expr], z: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """The coordinates, and the other functions of them in which the expressions are polynomials."""

    varying = set(z)

    def parts(expr: sp.Expr) -> Iterator[sp.Expr]:
        if expr.is_Symbol or varying.isdisjoint(expr.free_symbols):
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

    found = {part for expr in exprs for part in parts(expr) if not varying.isdisjoint(part.free_symbols)}
    return [*z, *sp.ordered(found.difference(z))]


def interactions(energy: sp.Expr, z: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """The terms of a sum, gathered by the functions that they hold, such as the distance of a pair.

    A momentum commutes with each alone, which is shown without the product of all their denominators.
    """
    groups = sp.sift(sp.Add.make_args(energy), lambda term: tuple(held_functions([term], z)[len(z) :]))
    return [sp.Add(*terms) for terms in groups.values()]


def integrals(
    matrix: Entries,
    z: Sequence[sp.Symbol],
    letters: Sequence[sp.Expr],
    degree: int,
    energy: sp.Expr = sp.S.Zero,
    parts: Entries | None = None,
) -> Iterator[sp.Expr]:
    """Polynomials in ``letters`` that every column keeps, and that generate all others up to a degree.

    They are found by substitution for as long as the rates can be multiplied out, and then by sampling. That
    leaves out functions of the ``energy`` and of those found, and first seeks a proof on ``parts``: shorter
    columns that add up to the given ones.
    """
    _require_few_monomials(letters, degree)
    products, known, degrees = Products(), [energy], list(range(1, degree + 1))
    with suppress(LimitError):
        fields = Fields.of(matrix, z, letters, most_products=_MOST_PRODUCTS)
        while degrees:
            for integral in _substituted(fields, letters, degrees[0], products):
                if fields.algebra.is_plain or _is_kept(integral, matrix, z):
                    known.append(integral)
                    yield scaled(integral, z)
            degrees.pop(0)
        return
    sample = sampling.Sample(matrix, z, letters, known)
    for k in degrees:
        for support in sample.supports(_fewer_exponents(letters, k)):
            words = [sp.Mul(c, *map(pow, letters, row)) for row in support.tolist() for c in sample.numbers]
            found = (x for columns in (parts, matrix) if columns for x in _constants_among(words, columns, z))
            yield from islice(found, 1)


def _require_few_monomials(letters: Sequence[sp.Expr], degree: int) -> None:
    highest = max(k for k in range(degree + 1) if math.comb(len(letters) + k, k) <= MAX_MONOMIALS)
    if highest < degree:
        raise LimitError(
            f"Degree {degree} in {len(letters)} coordinates and functions has over {MAX_MONOMIALS:,} "
            f"monomials, which is the limit. The highest degree here is {highest}."
        )


def _substituted(
    fields: Fields, letters: Sequence[sp.Expr], degree: int, known: Products
) -> Iterator[sp.Expr]:
    algebra, own = fields.algebra, exponents_up_to(len(letters), degree)
    algebra.allow(_MOST_PRODUCTS)
    words = [*letters, *(algebra.meanings[i] for i in fields.numbers)]
    numbers = monomials(fields, [], 0, 1)[:, fields.numbers]
    ansatz = Ansatz(fields, [*map(algebra.quotient, words)])
    exponents = ansatz.independent(
        np.hstack([np.repeat(own, len(numbers), axis=0), np.tile(numbers, (len(own), 1))])
    )
    for relation in known.new_relations(ansatz.rates(exponents), exponents[:, : len(letters)]):
        powers = (sp.Mul(*map(pow, words, exponents[k].tolist())) for k in relation)
        yield sp.Add(*map(sp.Mul, map(algebra.expression, relation.values()), powers))


def _fewer_exponents(letters: Sequence[sp.Expr], degree: int) -> Integers:
    """Where there are too many monomials to sample, those with most roots, reciprocals and the like go."""
    exponents = exponents_up_to(len(letters), degree)
    others = exponents[:, [not x.is_Symbol and x.func not in (sp.sin, sp.cos) for x in letters]].sum(axis=1)
    if not len(kept := exponents[np.cumsum(np.bincount(others))[others] <= sampling.MAX_MONOMIALS]):
        raise LimitError(
            f"With such long rates, the limit is {sampling.MAX_MONOMIALS:,} monomials. "
            f"The highest degree here is {degree - 1}."
        )
    return kept


def _constants_among(words: Sequence[sp.Expr], matrix: Entries, z: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    rates = by_row(product(jacobian(words, z), matrix))
    for relation in linear_relations([rates[k] for k in range(len(words))], z):
        if _is_kept(integral := sp.Add(*(c * words[k] for k, c in relation.items())), matrix, z):
            yield scaled(integral, z)


def _is_kept(function: sp.Expr, matrix: Entries, z: Sequence[sp.Symbol]) -> bool:
    """On every branch, of which the algebra of polynomials knows nothing."""
    rates = product(jacobian([function], z), matrix).values()
    return not switches(function) and all(map(vanishes, rates))
