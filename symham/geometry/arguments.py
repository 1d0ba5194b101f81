"""Checks on the arrays that users pass."""

import numbers

import numpy as np
from numpy.typing import ArrayLike

from symham.declare.chart import Chart
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.runtime.states import as_numbers

Rows = tuple[np.ndarray, bool]


def as_finite(values: ArrayLike, what: str) -> np.ndarray:
    array = as_numbers(values, what)
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite, but entry {np.argmin(np.isfinite(array))} is not.")
    return array


def as_point(values: ArrayLike, chart: Chart, what: str) -> np.ndarray:
    """A single point, as a (1, m) row."""
    row, single = as_states(values, chart, what)
    if not single:
        raise InputError(f"{what} must be a single point, but has shape {row.shape}.")
    return row


def require_batch(rows: np.ndarray, single: bool) -> None:
    """Refuse points that were not given as one or more rows."""
    if single or not len(rows):
        shape = rows.shape[1:] if single else rows.shape
        raise InputError(f"points must have shape (n, m) with n at least 1, not {shape}.")


def as_weights(weights: ArrayLike | None, count: int) -> np.ndarray:
    """(n,) shares that add up to 1."""
    if not count:
        raise InputError("There are no points, so they have no mean.")
    shares = np.ones(count) if weights is None else as_finite(weights, "weights")
    if shares.shape != (count,) or shares.min() < 0 or not shares.any():
        raise InputError(f"Expected {count} weights, none negative and not all zero, but got {shares}.")
    return shares / shares.sum()


def as_component_count(count: object, most: int, reason: str) -> int:
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or not 1 <= int(count) <= most:
        raise InputError(
            f"n_components must be a whole number from 1 to {most}, {reason}, but got {count!r}."
        )
    return int(count)


def paired(first: Rows, second: Rows) -> tuple[np.ndarray, np.ndarray, bool]:
    """Two arrays with equally many rows, and whether both were single."""
    (a, a_single), (b, b_single) = first, second
    if len(a) != len(b):
        if 1 not in (len(a), len(b)):
            raise InputError(f"Cannot pair {len(a)} rows with {len(b)}. Give equally many, or a single one.")
        a, b = (np.array(rows, order="C") for rows in np.broadcast_arrays(a, b))
    return a, b, a_single and b_single


def row_text(what: str, rows: np.ndarray, row: int) -> str:
    """One row, as messages name it."""
    values = ", ".join(f"{value:.10g}" for value in rows[row])
    return f"{what} = ({values})" if len(rows) == 1 else f"{what}[{row}] = ({values})"
