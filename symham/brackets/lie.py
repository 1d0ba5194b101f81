"""The structure constants of a Lie algebra."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import sympy as sp

from symham.algebra.expressions import as_sequence, as_table, declared, shown
from symham.algebra.inverse import inverse, tidy_product
from symham.algebra.matrices import Entries, difference, from_rows, product, transposed
from symham.algebra.numeric import exact
from symham.algebra.proof import cancels
from symham.errors import DeclarationError

Constants = dict[tuple[int, ...], sp.Expr]


def declared_constants(value: Any, d: int, symbols: Sequence[sp.Symbol]) -> Constants:
    """The constants given by a (d, d, d) array, or by a dict keyed by three indices."""
    if not isinstance(value, Mapping):
        planes = enumerate(_items(value, d))
        rows = [(i, j, row) for i, plane in planes for j, row in enumerate(_items(plane, d))]
        value = {(i, j, k): c for i, j, row in rows for k, c in enumerate(_items(row, d)) if c != 0 or k == 0}
    for key in value:
        if not isinstance(key, tuple) or len(key) != 3 or not all(index in range(d) for index in key):
            raise DeclarationError(
                f"A structure constant has three indices from 0 to {d - 1}, but got {shown(key)}."
            )
    return {key: exact(declared(c, symbols, f"the structure constant {key}")) for key, c in value.items()}


def _items(value: Any, d: int) -> tuple[Any, ...]:
    items = as_table(value, "the structure constants")
    if len(items) != d:
        raise DeclarationError(
            f"The structure constants must be {d} x {d} x {d}, but one axis has {len(items)}."
        )
    return items


def constants_from_basis(basis: Any, d: int, symbols: Sequence[sp.Symbol]) -> Constants:
    """The constants of the commutators of d matrices, real or complex, that span a real Lie algebra."""
    matrices = [_matrix(value, symbols) for value in as_sequence(basis, "the basis")]
    if len(matrices) != d or len({m.shape for m in matrices}) > 1 or not matrices[0].is_square:
        shapes = [m.shape for m in matrices]
        raise DeclarationError(
            f"The basis must be {d} square matrices of one size, but its shapes are {shapes}."
        )
    pairs, entries = list(combinations(range(d), 2)), [m.todok() for m in matrices]
    n = matrices[0].rows
    span = from_rows(_flattened(matrix, n) for matrix in entries)
    commutators = from_rows(
        _flattened(difference(product(entries[i], entries[j]), product(entries[j], entries[i])), n)
        for i, j in pairs
    )
    gram = inverse(
        tidy_product(span, transposed(span)), d, None, "the basis, whose matrices must be independent"
    )
    constants = tidy_product(commutators, transposed(span), gram)
    rebuilt = product(constants, span)
    for key in {*commutators, *rebuilt}:
        terms = [commutators.get(key, sp.S.Zero), -rebuilt.get(key, sp.S.Zero)]
        if cancels(terms, None, "", rounded=False).refuted:
            i, j = pairs[key[0]]
            raise DeclarationError(
                f"The commutator of matrices {i} and {j} is not a real combination of the basis."
            )
    return {(*pairs[row], k): c for (row, k), c in constants.items()}


def _matrix(value: Any, symbols: Sequence[sp.Symbol]) -> sp.Matrix:
    """A matrix with exact entries."""
    table = as_table(value, "a matrix of the basis")
    rows = [[_entry(x, symbols) for x in as_sequence(row, "a row of a basis matrix")] for row in table]
    if len({len(row) for row in rows}) != 1:
        raise DeclarationError(f"The rows of a basis matrix must be equally long, but got {shown(value)}.")
    return sp.Matrix(rows)


def _entry(value: Any, symbols: Sequence[sp.Symbol]) -> sp.Expr:
    parts = _parts(sp.S(value)) if isinstance(value, (complex, sp.Expr)) else (value, 0)
    real, imaginary = (exact(declared(part, symbols, "an entry of the basis")) for part in parts)
    return real + sp.I * imaginary


def _parts(entry: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """Real and imaginary parts, with every symbol taken as real."""
    expanded = sp.expand(entry)
    return expanded.coeff(sp.I, 0), expanded.coeff(sp.I)


def _flattened(matrix: Entries, n: int) -> dict[int, sp.Expr]:
    return {
        2 * (i * n + j) + k: part
        for (i, j), x in matrix.items()
        for k, part in enumerate(_parts(x))
        if part != 0
    }
