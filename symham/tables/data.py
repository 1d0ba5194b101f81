"""States, samples and trajectories from CSV, TSV, whitespace tables and .npz archives."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symham.errors import FileError
from symham.runtime.atomic import StrPath, require_path
from symham.tables.archives import read_archive
from symham.tables.columns import Wanted, no_column
from symham.tables.table import Table

RUN = "trajectory"
ENCODING = "utf-8"

Columns = Mapping[str, object] | None


def read_states(
    path: StrPath,
    system: Any,
    columns: Columns = None,
    *,
    decimal: str | None = None,
    encoding: str = ENCODING,
) -> np.ndarray:
    """Read states, with one column for each coordinate.

    Args:
        path: A CSV, TSV or whitespace table with a header, or an `.npz` archive.
        system: A system, a chart, or a sequence of symbols or names.
        columns: `{heading in the file: name}`, for columns that the file calls something else.
        decimal: `"."` or `","`; the other may then part the thousands. By default the numbers decide,
            and one that could be either is an error.
        encoding: The text's encoding.

    Returns:
        An array of shape (n, d), in the order of the coordinates.

    Raises:
        FileError: A column is missing, or a cell is empty or no number. The message gives line and column.
    """
    names = names_of(system)
    return state_table(path, names, columns, decimal, encoding).stacked(names)


def read_samples(
    path: StrPath,
    system: Any,
    columns: Columns = None,
    *,
    decimal: str | None = None,
    encoding: str = ENCODING,
) -> tuple[np.ndarray, np.ndarray]:
    """Read states and their velocities, whose columns are called `<name>_dot`.

    The arguments are those of `read_states`.

    Returns:
        `z` and `zdot` for `fit`, each of shape (n, d).
    """
    names = names_of(system)
    table = read_table(path, names, Wanted(names + velocity_names(names)).renamed(columns), decimal, encoding)
    return table.stacked(names), table.stacked(velocity_names(names))


def read_trajectories(
    path: StrPath,
    system: Any,
    columns: Columns = None,
    *,
    decimal: str | None = None,
    encoding: str = ENCODING,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Read states over time, with a column `t` and, for several runs, a column `trajectory` of labels.

    The arguments are those of `read_states`. For a `lagrangian_system`, the positions alone are enough.

    Returns:
        One `(t, z)` for each run, of shapes (n,) and (n, d), in the order of first appearance.
    """
    names, measured = names_of(system), measured_names(system)
    wanted = Wanted((*measured, time_name(names)), (*names[len(measured) :], RUN), labels=(RUN,))
    return trajectories_in(read_table(path, names, wanted.renamed(columns), decimal, encoding), system)


def names_of(system: Any) -> tuple[str, ...]:
    """The names of the coordinates."""
    return tuple(str(getattr(symbol, "name", symbol)) for symbol in getattr(system, "coordinates", system))


def measured_names(system: Any) -> tuple[str, ...]:
    """The coordinates that a trajectory cannot do without: the positions, if the others are their rates."""
    return names_of(getattr(system, "positions", system))


def velocity_names(names: Sequence[str]) -> tuple[str, ...]:
    """The columns of the velocities."""
    return tuple(f"{name}_dot" for name in names)


def time_name(names: Sequence[str]) -> str:
    """The column of the times: `t`, unless that is a coordinate."""
    return "time" if "t" in names else "t"


def state_table(
    path: StrPath, names: tuple[str, ...], columns: Columns, decimal: str | None, encoding: str
) -> Table:
    """The table behind `read_states`."""
    return read_table(path, names, Wanted(names).renamed(columns), decimal, encoding)


def read_table(
    path: StrPath, names: Sequence[str], wanted: Wanted, decimal: str | None, encoding: str
) -> Table:
    """The wanted columns of a file of any kind, for a system whose coordinates have these names."""
    require_path(path)
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".npy", ".mat", ".parquet", ".gz", ".zip"):
        raise FileError(f"{path}: {suffix} files are not read. Save the table as CSV, TSV or .npz.")
    try:
        if suffix == ".npz":
            return read_archive(path, wanted, {"z": names, "zdot": velocity_names(names)})
        from symham.tables.delimited import read_delimited  # Only text is worth the import of pandas.

        table = read_delimited(path, wanted, decimal, encoding)
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error
    _warn_of_degrees(table)
    return table


def trajectories_in(table: Table, system: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """The runs of a table, each checked to move forward in time."""
    names, measured = names_of(system), measured_names(system)
    missing = [name for name in names if name not in table.columns]
    if 0 < len(missing) < len(names) - len(measured):
        raise FileError(no_column(table.header_place, missing, table.headings))
    time = time_name(names)
    t, z = table.columns[time], table.stacked(measured if missing else names)
    runs = _numbered(table.columns[RUN]) if RUN in table.columns else np.zeros(len(t), int)
    order = np.argsort(runs, kind="stable")
    same_run = np.diff(runs[order]) == 0
    for step in np.flatnonzero(same_run & (np.diff(t[order]) <= 0)):
        before, row = order[step], order[step + 1]
        raise FileError(
            f"{table.place(row)}, column {table.heading(time)!r}: the time {t[row]:.10g} is not after "
            f"{t[before]:.10g}. Sort the rows by time, and label separate runs in a column {RUN!r}."
        )
    starts = np.flatnonzero(~same_run) + 1
    return list(zip(np.split(t[order], starts), np.split(z[order], starts), strict=True))


def _numbered(labels: np.ndarray) -> np.ndarray:
    """A number for each label, in the order of first appearance."""
    import pandas as pd

    return pd.factorize(labels)[0]


def _warn_of_degrees(table: Table) -> None:
    for heading in map(table.heading, table.columns):
        if re.search(r"[\[(]\s*(deg|°(?![CFK]))", heading, re.IGNORECASE):
            message = f"{table.header_place}: column {heading!r} is in degrees, and units are not converted."
            warnings.warn(message, stacklevel=4)
