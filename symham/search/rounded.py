"""Matrices whose coefficients carry the round-off of floats."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from symham.algebra.matrices import Entries, exact_entries, nonzero, substituted
from symham.algebra.numbers import recognised
from symham.algebra.numeric import exact
from symham.search.ansatz import Polynomials
from symham.search.fields import Fields
from symham.search.relations import Table

_DUST = 1e-14
_HIGHEST_DEGREE = 8
_MOST_TERMS = 1200
_SINGULAR, _NEGLIGIBLE = 1e-12, 1e-9
_LONG = 10**13


def is_long(number: sp.Float) -> bool:
    """Whether a float looks computed, and not typed."""
    return float(f"{float(number):.12g}") != float(number) and exact(number).q > 10**5


def has_long_floats(matrix: Entries) -> bool:
    return any(is_long(number) for entry in matrix.values() for number in entry.atoms(sp.Float))


def without_dust(matrix: Entries) -> Entries:
    """Without the computed floats that are only what is left of a zero, beside the matrix's other numbers."""
    floats = {number for entry in matrix.values() for number in entry.atoms(sp.Float)}
    if not floats:
        return matrix
    largest = max(
        abs(term.as_coeff_Mul()[0]) for entry in matrix.values() for term in sp.Add.make_args(entry)
    )
    dust = {number: sp.S.Zero for number in floats if abs(number) < _DUST * largest and is_long(number)}
    cleaned = {
        key: sp.Add(*(term for term in sp.Add.make_args(entry) if term.as_coeff_Mul()[0] not in dust))
        for key, entry in matrix.items()
    }
    return nonzero(cleaned)


def with_meant_numbers(matrix: Entries) -> Entries | None:
    """With a fraction or a square root for each float, if every one is within round-off of such a number."""
    floats = {number for entry in matrix.values() for number in entry.atoms(sp.Float)}
    meant = {x: recognised(float(x)) if is_long(x) else exact(x) for x in floats}
    return None if None in meant.values() else substituted(matrix, meant)


def with_floats(constant: sp.Expr) -> sp.Expr:
    """A multiple of ``constant`` with floats for its long fractions, if possible one that loses no digit."""

    def shortened(expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(
            {x: sp.Float(x.p / x.q) for x in expr.atoms(sp.Rational) if max(abs(x.p), x.q) > _LONG}
        )

    if not constant.is_Add or shortened(constant) == constant:
        return shortened(constant)
    whole = constant.primitive()[1]
    numbers = sorted(abs(term.as_coeff_Mul()[0]) for term in whole.args)
    multiples = [whole / unit for unit in (*numbers[:8], 2 ** int(numbers[-1]).bit_length())]
    return shortened(next((x for x in multiples if exact(shortened(x)) == x), constant))


def near_constants(matrix: Entries, z: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    """Polynomials whose rates are only round-off."""
    polynomials = Polynomials(fields := Fields.of(exact_entries(matrix), z, rounded=True))
    for degree in () if fields.parameters else range(1, _HIGHEST_DEGREE + 1):
        exponents = polynomials.gradings.candidates(degree, _MOST_TERMS)
        for vector in _null_space(polynomials.ansatz.rates(exponents)):
            held = np.flatnonzero(np.abs(vector) > _NEGLIGIBLE * np.abs(vector).max())
            if (lead := exponents[held[-1]].astype(np.int64)) not in polynomials.products:
                polynomials.products.leads.append(lead)
                terms = (
                    fields.algebra.expression(fields.ring({tuple(m): 1})) for m in exponents[held].tolist()
                )
                numbers = (recognised(c) or c for c in vector[held].tolist())
                yield sp.Add(*map(sp.Mul, numbers, terms))


def _null_space(table: Table) -> list[np.ndarray]:
    """In echelon form by last entries, from random mixtures of the rows, each scaled to its field's size."""
    numbers = np.array([float(number) for number in table.numbers])
    values, count = numbers[table.kinds] * table.multiples, table.rows.max(initial=0) + 1
    sizes = np.bincount(table.rows, np.abs(values), count)
    generator, sketch = np.random.default_rng(0), np.zeros((2 * table.width + 8, table.width))
    for _ in range(4):
        weights, places = generator.normal(size=count) / sizes, generator.integers(len(sketch), size=count)
        np.add.at(sketch, (places[table.rows], table.columns), weights[table.rows] * values)
    _, singular, right = np.linalg.svd(sketch, full_matrices=False)
    basis, found = right[singular < _SINGULAR * max(singular[0], 1)], list[np.ndarray]()
    while len(basis):
        column = np.flatnonzero(np.abs(basis).max(axis=0) > _NEGLIGIBLE**0.5)[-1]
        row = np.abs(basis[:, column]).argmax()
        pivot, basis = basis[row] / basis[row, column], np.delete(basis, row, 0)
        basis = basis - np.outer(basis[:, column], pivot)
        found = [pivot, *(vector - vector[column] * pivot for vector in found)]
    return found
