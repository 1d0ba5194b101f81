"""The structure constants of a Lie algebra."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from symham.algebra.expressions import as_sequence, as_table, declared, shown
from symham.algebra.inverse import inverse, tidy_product
from symham.algebra.matrices import (
    Entries,
    by_row,
    difference,
    from_rows,
    has_floats,
    nonzero,
    product,
    transposed,
)
from symham.algebra.proof import cancels
from symham.errors import DeclarationError
from symham.search.rounded import with_meant_numbers, without_dust

Constants = dict[tuple[int, ...], sp.Expr]

_BASIS = "the basis, whose matrices must be independent"
_ROUND_OFF = 1e-14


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
    return _meant({key: declared(c, symbols, f"the structure constant {key}") for key, c in value.items()})


def _meant(numbers: dict[Any, sp.Expr]) -> dict[Any, sp.Expr]:
    """Exact numbers if all the floats stand for simple ones. Otherwise they stay floats."""
    cleaned = dict.fromkeys(numbers, sp.S.Zero) | without_dust(numbers)
    return with_meant_numbers(cleaned) or cleaned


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
    pairs, n = list(itertools.combinations(range(d), 2)), matrices[0].rows
    span = nonzero(_meant(from_rows(_flattened(m.todok(), n) for m in matrices)))
    rows = by_row(span)
    parts = [
        [{divmod(c // 2, n): x for c, x in rows[i].items() if c % 2 == k} for k in (0, 1)] for i in range(d)
    ]
    commutators = from_rows(_commutator(parts[i], parts[j], n) for i, j in pairs)
    is_numeric = has_floats(span) and all(x.is_number for x in span.values())
    constants, misfits = (_fitted if is_numeric else _solved)(span, commutators, d)
    for row in misfits:
        i, j = pairs[row]
        raise DeclarationError(
            f"The commutator of matrices {i} and {j} is not a real combination of the basis."
        )
    return {(*pairs[row], k): c for (row, k), c in constants.items()}


def _commutator(left: Sequence[Entries], right: Sequence[Entries], n: int) -> dict[int, sp.Expr]:
    """That of two matrices given by their real and imaginary parts, flattened."""
    terms = defaultdict(list)
    for (a, b), (first, second, sign) in itertools.product(
        np.ndindex(2, 2), ((left, right, 1), (right, left, -1))
    ):
        for (i, j), x in product(first[a], second[b]).items():
            terms[2 * (i * n + j) + (a + b) % 2].append(-sign * x if a and b else sign * x)
    return {key: total for key, own in terms.items() if (total := sp.Add(*own)) != 0}


def _solved(span: Entries, commutators: Entries, d: int) -> tuple[Entries, Iterable[int]]:
    """Each commutator's coefficients in the basis, and the commutators that these do not give."""
    duals = tidy_product(transposed(span), inverse(tidy_product(span, transposed(span)), d, None, _BASIS))
    constants = tidy_product(commutators, duals)
    residuals = difference(commutators, product(constants, span)).items()
    return constants, (
        row for (row, _), x in residuals if cancels([x], None, "", rounded=has_floats(span)).refuted
    )


def _fitted(span: Entries, commutators: Entries, d: int) -> tuple[Entries, Iterable[int]]:
    """Likewise by least squares, for a basis of floats."""
    width = 1 + max(j for _, j in (*span, *commutators))
    basis, targets = np.zeros((d, width)), np.zeros((d * (d - 1) // 2, width))
    for array, entries in ((basis, span), (targets, commutators)):
        for key, x in entries.items():
            array[key] = x
    sizes = np.linalg.norm(basis, axis=1)
    if not sizes.all() or np.linalg.matrix_rank(basis / sizes[:, None]) < d:
        raise DeclarationError(f"Cannot invert {_BASIS}: its rank is below {d}.")
    weights = np.linalg.lstsq(basis.T / sizes, targets.T)[0].T
    noise = _ROUND_OFF * np.outer(sizes, sizes)[np.triu_indices(d, 1)][:, None]
    misfits = np.flatnonzero((np.abs(weights / sizes @ basis - targets) > 100 * noise).any(axis=1))
    held = np.argwhere(np.abs(weights) > noise).tolist()
    return _meant({(row, k): sp.Float(weights[row, k] / sizes[k]) for row, k in held}), misfits.tolist()


def _matrix(value: Any, symbols: Sequence[sp.Symbol]) -> sp.Matrix:
    """A matrix with real and imaginary parts."""
    table = as_table(value, "a matrix of the basis")
    rows = [[_entry(x, symbols) for x in as_sequence(row, "a row of a basis matrix")] for row in table]
    if len({len(row) for row in rows}) != 1:
        raise DeclarationError(f"The rows of a basis matrix must be equally long, but got {shown(value)}.")
    return sp.Matrix(rows)


def _entry(value: Any, symbols: Sequence[sp.Symbol]) -> sp.Expr:
    parts = _parts(sp.S(value)) if isinstance(value, (complex, sp.Expr)) else (value, 0)
    real, imaginary = (declared(part, symbols, "an entry of the basis") for part in parts)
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
