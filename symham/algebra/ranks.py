"""What a symbolic matrix is like at generic points, from elimination in 120 digits."""

import decimal
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

import sympy as sp

from symham.algebra.matrices import Entries, exact_entries, from_rows, has_floats
from symham.algebra.numeric import DIGITS, CertainEvaluator, Region, Undefined, sample_points

Row = dict[int, Decimal]

_BRANCHING = (sp.Piecewise, sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min)
_EXACT, _ROUNDED = Decimal("1e-40"), Decimal("1e-11")


def generic_rank(entries: Entries, region: Region | None, limit: int) -> int:
    """The rank at a generic point of a region, at most ``limit``, and taken as that if in doubt."""
    rank = _rank(entries, region, limit)
    return limit if rank is None else rank


def are_independent(rows: Sequence[Mapping[int, sp.Expr]], region: Region | None = None) -> bool:
    """Whether a point is found at which the rows are linearly independent."""
    return _rank(from_rows(rows), region, len(rows)) == len(rows)


def is_nowhere_positive(entries: Entries, region: Region | None, dimension: int) -> bool:
    """Whether a symmetric matrix fails to be positive definite at every sampled point."""
    samples = 0
    for rows in _sampled(entries, region, 24):
        pivots = _pivots(rows, _EXACT, on_diagonal=True)
        if len(pivots) == dimension and min(pivots) > 0:
            return False
        samples += 1
    return samples > 0


def _rank(entries: Entries, region: Region | None, limit: int) -> int | None:
    branches = any(entry.has(*_BRANCHING) for entry in entries.values())
    tolerance, rank = _ROUNDED if has_floats(entries) else _EXACT, None
    for rows in _sampled(entries, region, 24 if branches else 2):
        rank = max(rank or 0, len(_pivots(rows, tolerance)))
        if rank >= limit:
            return limit
    return rank


def _sampled(entries: Entries, region: Region | None, count: int) -> Iterator[list[Row]]:
    """The matrix's rows at up to ``count`` points at which every entry is defined."""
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
        yield rows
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
