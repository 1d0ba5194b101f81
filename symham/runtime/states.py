"""Checks on the arrays that users give. They need no compiler, so reading a table does not load one."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symham.errors import InputError

_FLOAT = np.dtype(np.float64)
_FEW = 40  # Numbers, whose sum Python checks sooner than NumPy would.
UNDEFINED = "an expression that was declared is undefined, or overflows"


def as_numbers(values: Any, what: str) -> NDArray[np.float64]:
    """A writable C array of floats. Text, complex numbers and masked entries are refused, not converted."""
    if type(values) is np.ndarray and values.dtype is _FLOAT and values.flags.carray:
        return values
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and any(isinstance(item, (str, bytes)) for item in array.flat):
            raise ValueError("it holds text")
        if array.dtype.kind in "fiubO" and not np.ma.is_masked(values):
            plain = array.dtype == np.float64 and array.flags.carray
            return array if plain else np.array(array, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be an array of real numbers: {error}") from None
    found = "masked entries" if np.ma.is_masked(values) else f"values of type {array.dtype}"
    raise InputError(f"{what} must be an array of real numbers, but it has {found}.")


def checked_states(
    values: Any, names: Sequence[str], what: str, suffix: str = ""
) -> tuple[NDArray[np.float64], bool]:
    """Finite rows of shape (n, d), and whether a single (d,) row was given.

    A data frame is matched by column name: each name with ``suffix``, or else each name.
    """
    if type(values) is not np.ndarray or values.dtype.names:
        values = by_name(values, names, what, suffix)
    array = as_numbers(values, what)
    if array.ndim not in (1, 2) or array.shape[-1] != len(names):
        d = len(names)
        raise InputError(
            f"{what} must have shape (n, {d}) or ({d},), for {_listed(names)}, not {array.shape}."
        )
    rows = array if array.ndim == 2 else array[None]
    is_plain = rows.size <= _FEW and math.isfinite(sum(array.ravel().tolist()))
    if not (is_plain or np.isfinite(rows).all()):
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(f"{what} must be finite, but row {row} has {rows[row, column]} for {names[column]}.")
    return rows, array.ndim == 1


def by_name(table: Any, names: Sequence[str], what: str, suffix: str = "") -> Any:
    """The named columns of a data frame, a dict or a record array, or of one row. Other things pass."""
    if (labels := matched_labels(table, names, what, suffix)) is None:
        return table
    columns = {label: as_numbers(table[label], f"Column {label} of {what}") for label in labels}
    if len({column.shape for column in columns.values()}) > 1:
        shapes = _listed([f"{column.shape} for {label}" for label, column in columns.items()])
        raise InputError(f"The columns of {what} must have one shape, but have {shapes}.")
    return np.stack(list(columns.values()), axis=-1)


def matched_labels(table: Any, names: Sequence[str], what: str, suffix: str = "") -> list[Any] | None:
    """The label of the column for each name, or ``None`` if the table names no columns."""
    fields = getattr(getattr(table, "dtype", None), "names", None)
    labels = getattr(table, "columns", table.keys() if hasattr(table, "keys") else fields)
    if labels is None or all(isinstance(label, (int, np.integer)) for label in labels):
        return None
    found = {str(label): label for label in labels}
    suffixed = [name + suffix for name in names]
    wanted = names if (found.keys() - names).isdisjoint(suffixed) else suffixed
    if missing := [name for name in wanted if name not in found]:
        raise InputError(f"{what} has no column {_listed(missing)}. Its columns are {_listed(list(found))}.")
    if len(found) < len(labels):
        counts = Counter(map(str, labels))
        if repeated := [name for name in wanted if counts[name] > 1]:
            raise InputError(f"{what} has more than one column {_listed(repeated)}. Keep one of each.")
    return [found[name] for name in wanted]


class SingularStateError(InputError):
    """A state is outside the chart, or the system is singular there.

    Attributes:
        row: The state's index among those that were given.
        problem: The message without that index, for a caller that has a better name for the place.
    """

    row: int
    problem: str


def singular_state(
    states: NDArray[np.float64], row: int, first_row: int = 0, reason: str = UNDEFINED
) -> SingularStateError:
    subject = f"The state ({_listed([repr(float(x)) for x in states[row]])})"
    fault = f"is outside the chart, or the system is singular there: {reason}."
    error = SingularStateError(f"{subject} in row {first_row + row} {fault}")
    error.row, error.problem = first_row + row, f"{subject} {fault}"
    return error


def _listed(names: Sequence[str]) -> str:
    return ", ".join([*names[:12], *["..."] * (len(names) > 12)])
