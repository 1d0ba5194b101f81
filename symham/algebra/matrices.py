"""Sparse symbolic matrices, kept as dictionaries of their non-zero entries."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import sympy as sp

from symham.algebra.calculus import gradients
from symham.algebra.expressions import as_sequence, as_table, declared, resolved, shown
from symham.algebra.numeric import exact
from symham.errors import DeclarationError

Entries = dict[tuple[int, int], sp.Expr]

_LARGEST_DENSE = 64


def as_matrix(entries: Entries, rows: int, columns: int) -> sp.MatrixBase:
    """An immutable SymPy matrix, sparse if it is large."""
    if rows * columns > _LARGEST_DENSE**2:
        return sp.ImmutableSparseMatrix(rows, columns, entries)
    return sp.ImmutableMatrix(
        rows, columns, [entries.get((i, j), 0) for i in range(rows) for j in range(columns)]
    )


def declared_entries(
    value: Any,
    coordinates: Sequence[sp.Symbol],
    symbols: Sequence[sp.Symbol],
    what: str,
    mirror: int = 0,
    arbitrary: bool = False,
) -> Entries:
    """The non-zero entries of a square matrix given as a matrix, as rows, or as a dict keyed by coordinates.

    Where a dict has ``(a, b)`` and lacks ``(b, a)``, that entry is ``mirror`` times the other.
    """
    keyed = isinstance(value, Mapping)
    entries, seen = {}, dict[int, sp.Expr]()  # Most entries of a large matrix are the same few objects.
    for (i, j), entry in (_keyed if keyed else _tabulated)(value, coordinates, what).items():
        if id(entry) not in seen:
            place = f"entry ({coordinates[i].name}, {coordinates[j].name}) of {what}"
            seen[id(entry)] = declared(entry, symbols, place, arbitrary=arbitrary)
        entries[i, j] = seen[id(entry)]
    mirrored = {(j, i): mirror * entry for (i, j), entry in entries.items()} if keyed and mirror else {}
    return nonzero(mirrored | entries)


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
        rows = [as_sequence(row, f"a row of {what}") for row in as_table(value, what)]
        shape = (len(rows), next((len(row) for row in rows if len(row) != d), d))
        entries = {(i, j): entry for i, row in enumerate(rows) for j, entry in enumerate(row) if entry != 0}
    if shape != (d, d):
        raise DeclarationError(
            f"With {d} coordinates {what} must be {d} x {d}, but it is {shape[0]} x {shape[1]}."
        )
    return entries


def nonzero(entries: Entries) -> Entries:
    """The entries that are not literally zero, in order."""
    zeros = sp.S.Zero, sp.Float(0)
    return {key: entries[key] for key in sorted(entries) if entries[key] not in zeros}


def from_rows(rows: Iterable[Mapping[int, sp.Expr]]) -> Entries:
    return {(i, j): entry for i, row in enumerate(rows) for j, entry in row.items()}


def jacobian(exprs: Iterable[sp.Expr], symbols: Sequence[sp.Symbol]) -> Entries:
    """A row of partial derivatives for each expression."""
    return from_rows(gradients(exprs, symbols))


def substituted(entries: Entries, rule: Mapping[sp.Symbol, sp.Expr]) -> Entries:
    return {key: entry.xreplace(rule) for key, entry in entries.items()}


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


def difference(left: Entries, right: Entries) -> Entries:
    return nonzero(left | {key: left.get(key, 0) - entry for key, entry in right.items()})


def block_diagonal(blocks: Sequence[Entries], sizes: Sequence[int]) -> Entries:
    starts = accumulate(sizes, initial=0)
    return {
        (s + i, s + j): x for block, s in zip(blocks, starts, strict=False) for (i, j), x in block.items()
    }
