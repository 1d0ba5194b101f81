"""Sparse symbolic matrices, kept as dictionaries of their non-zero entries."""

import decimal
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import sympy as sp

from symham.errors import DeclarationError
from symham.symbolic.expressions import as_sequence, declared, resolved, shown
from symham.symbolic.numeric import DIGITS, CertainEvaluator, Point, Region, Undefined, exact, sample_points

Entries = dict[tuple[int, int], sp.Expr]
Row = dict[int, Decimal]

_LARGEST_DENSE = 64


def as_matrix(entries: Entries, rows: int, columns: int) -> sp.MatrixBase:
    """An immutable SymPy matrix, sparse if it is large."""
    if rows * columns > _LARGEST_DENSE**2:
        return sp.ImmutableSparseMatrix(rows, columns, entries)
    return sp.ImmutableMatrix(
        rows, columns, [entries.get((i, j), 0) for i in range(rows) for j in range(columns)]
    )


def declared_entries(
    value: Any, coordinates: Sequence[sp.Symbol], symbols: Sequence[sp.Symbol], what: str
) -> Entries:
    """The entries of a square matrix given as a matrix, as rows, or as a dict keyed by pairs of coordinates.

    Zeros are left out, except those that a dict states.
    """
    given = (
        _keyed(value, coordinates, what)
        if isinstance(value, Mapping)
        else _tabulated(value, coordinates, what)
    )
    return {
        (i, j): declared(
            given[i, j], symbols, f"entry ({coordinates[i].name}, {coordinates[j].name}) of {what}"
        )
        for i, j in sorted(given)
    }


def _keyed(value: Mapping[Any, Any], coordinates: Sequence[sp.Symbol], what: str) -> dict[Any, Any]:
    index = {symbol: i for i, symbol in enumerate(coordinates)}
    for key in value:
        if not isinstance(key, tuple) or len(key) != 2:
            raise DeclarationError(
                f"The keys of {what} must be pairs of coordinates, but one is {shown(key)}."
            )
    return {
        tuple(
            index[s if s in index else resolved(s, coordinates, f"the keys of {what}")] for s in pair
        ): entry
        for pair, entry in value.items()
    }


def _tabulated(value: Any, coordinates: Sequence[sp.Symbol], what: str) -> dict[Any, Any]:
    d = len(coordinates)
    if isinstance(value, sp.MatrixExpr) and not isinstance(value, sp.MatrixBase):
        value = value.as_explicit()
    if isinstance(value, sp.MatrixBase):
        shape, entries = value.shape, value.todok()
    else:
        table = value.tolist() if hasattr(value, "tolist") else value
        rows = [as_sequence(row, f"a row of {what}") for row in as_sequence(table, what)]
        shape = (len(rows), next((len(row) for row in rows if len(row) != d), d))
        entries = {(i, j): entry for i, row in enumerate(rows) for j, entry in enumerate(row) if entry != 0}
    if shape != (d, d):
        raise DeclarationError(
            f"With {d} coordinates {what} must be {d} x {d}, but it is {shape[0]} x {shape[1]}."
        )
    return entries


def nonzero(entries: Entries) -> Entries:
    """The entries that are not literally zero, in order."""
    return {key: entries[key] for key in sorted(entries) if entries[key] != 0 and entries[key] != 0.0}


def from_rows(rows: Iterable[Mapping[int, sp.Expr]]) -> Entries:
    return {(i, j): entry for i, row in enumerate(rows) for j, entry in row.items()}


def transposed(entries: Entries) -> Entries:
    return {(j, i): entry for (i, j), entry in entries.items()}


def by_row(entries: Entries) -> defaultdict[int, dict[int, sp.Expr]]:
    rows: defaultdict[int, dict[int, sp.Expr]] = defaultdict(dict)
    for (i, j), entry in entries.items():
        rows[i][j] = entry
    return rows


def product_terms(left: Entries, right: Entries) -> dict[tuple[int, int], list[sp.Expr]]:
    """The terms of each entry of a matrix product."""
    terms, rows = defaultdict(list), by_row(right)
    for (i, k), a in left.items():
        for j, b in rows[k].items():
            terms[i, j].append(a * b)
    return dict(sorted(terms.items()))


def product(left: Entries, right: Entries) -> Entries:
    return nonzero({key: sp.Add(*terms) for key, terms in product_terms(left, right).items()})


def exact_entries(entries: Entries) -> Entries:
    return {key: exact(entry) for key, entry in entries.items()}


def has_floats(entries: Entries) -> bool:
    return any(entry.has(sp.Float) for entry in entries.values())


def generic_rank(entries: Entries, region: Region | None, limit: int) -> int:
    """The rank at a generic point of a region, which is known to be at most ``limit``."""
    branches = any(
        entry.has(sp.Piecewise, sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min) for entry in entries.values()
    )
    tolerance = Decimal("1e-11" if has_floats(entries) else "1e-40")
    rank = None
    for _, rows in sampled(entries, region, 24 if branches else 2):
        rank = max(rank or 0, len(_pivots(rows, tolerance)))
        if rank >= limit:
            break
    return limit if rank is None else min(rank, limit)


def is_nowhere_positive(entries: Entries, region: Region | None, dimension: int) -> bool:
    """Whether a symmetric matrix fails to be positive definite at every sampled point."""
    samples = 0
    for _, rows in sampled(entries, region, 24):
        pivots = _pivots([*rows, *[{}] * (dimension - len(rows))], Decimal("1e-40"), on_diagonal=True)
        if len(pivots) == dimension and min(pivots) > 0:
            return False
        samples += 1
    return samples > 0


def sampled(entries: Entries, region: Region | None, count: int) -> Iterator[tuple[Point, list[Row]]]:
    """Up to ``count`` points at which every entry is defined, each with the matrix's rows there."""
    symbols = {symbol for entry in entries.values() for symbol in entry.free_symbols}
    entries = exact_entries(entries)
    for point in sample_points(symbols, region, 60 + count):
        value = CertainEvaluator(point)
        rows: list[Row] = [{} for _ in range(1 + max((i for i, _ in entries), default=-1))]
        try:
            for (i, j), entry in entries.items():
                if number := value(entry):
                    rows[i][j] = Decimal(str(number))
        except (Undefined, decimal.InvalidOperation):
            continue
        yield point, rows
        if not (count := count - 1):
            return


def _pivots(rows: list[Row], tolerance: Decimal, on_diagonal: bool = False) -> list[Decimal]:
    """The pivots of Gaussian elimination. An entry that cancels to within ``tolerance`` is zero."""
    pivots = []
    with decimal.localcontext(prec=2 * DIGITS, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN):
        for i, row in enumerate(rows):
            column = i if on_diagonal else max(row, key=lambda j: abs(row[j]), default=-1)
            if column not in row:
                continue
            pivots.append(row.pop(column))
            for other in rows[i + 1 :]:
                if column in other:
                    _subtract(other, other.pop(column) / pivots[-1], row, tolerance)
    return pivots


def _subtract(target: Row, factor: Decimal, row: Row, tolerance: Decimal) -> None:
    for j, entry in row.items():
        old = target.pop(j, Decimal(0))
        if abs(new := old - factor * entry) > tolerance * abs(old):
            target[j] = new
