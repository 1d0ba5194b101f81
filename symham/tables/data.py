"""States, samples and trajectories from CSV, TSV, whitespace tables and .npz archives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from symham.errors import FileError, InputError
from symham.runtime.atomic import StrPath, require_path
from symham.runtime.states import as_numbers
from symham.tables.archives import read_archive
from symham.tables.columns import Columns, Wanted, aliases_in, name_of, unused_name
from symham.tables.runs import grouped, runs_in
from symham.tables.table import Table

_NOT_READ = (".xlsx", ".xls", ".ods", ".npy", ".mat", ".parquet", ".gz", ".zip")


def read_states(path: StrPath, system: Any, columns: Columns = None, **options: Any) -> np.ndarray:
    """Read states, with one column for each coordinate.

    Args:
        path: A CSV, TSV or whitespace table, or an `.npz` archive.
        system: A system, a chart, or a sequence of symbols or names.
        columns: `{heading or index: name}`, for columns that the file calls something else. Or a name, or
            `None`, for each column in turn. A table whose columns are all given by position needs no header.

    Keyword Args:
        window (tuple): `(start, end)`: only the rows whose time is within these count. Either may be `None`.
        rate (float): Rows in a unit of time, for a table with no times. Each run then starts at 0.
        decimal (str): `"."` or `","`; the other may then part the thousands. By default the numbers decide.
        encoding (str): By default UTF-8.

    Returns:
        An array of shape (n, d), in the order of the coordinates.

    Raises:
        FileError: A column is missing, or a cell is empty or no number. The message gives line and column.
    """
    names = names_of(system)
    return Reading(columns, **options).table(path, names, names).stacked(names)


def read_samples(
    path: StrPath, system: Any, columns: Columns = None, *, inputs: Sequence[Any] = (), **options: Any
) -> tuple[Any, ...]:
    """Read states and their velocities, whose columns are called `<name>_dot`.

    `inputs` are symbols with a column each. The other arguments are those of `read_states`.

    Returns:
        `z` and `zdot` for `fit`, each of shape (n, d), and with `inputs` also `{symbol: values}`.
    """
    names = names_of(system)
    required = (*names, *(f"{name}_dot" for name in names), *input_names(inputs))
    table = Reading(columns, **options).table(path, names, required)
    samples = table.stacked(names), table.stacked(velocity_columns(table, names))
    return (*samples, inputs_in(table, inputs)) if len(inputs) else samples


def read_trajectories(
    path: StrPath,
    system: Any,
    columns: Columns = None,
    *,
    inputs: Sequence[Any] = (),
    measured: Sequence[Any] | None = None,
    **options: Any,
) -> list[tuple[Any, ...]]:
    """Read states over time, with a column `t` and, for several runs, a column `trajectory` of labels.

    `measured` names the columns of `z`, if they are not the coordinates or a `lagrangian_system`'s positions.
    Their empty cells are NaN. The other arguments are those of `read_samples`.

    Returns:
        For each run, in the order of first appearance, `(t, z)`, or with `inputs` `(t, z, {symbol: values})`.
    """
    required = (*needed_names(system, measured), *input_names(inputs))
    table = Reading(columns, **options).table(path, names_of(system), required, timed=True)
    return trajectories_in(table, runs_in(table), system, inputs, measured)


@dataclass(frozen=True)
class Reading:
    """The options of `read_states`."""

    columns: Columns = None
    window: tuple[float | None, float | None] | None = None
    rate: float | None = None
    decimal: str | None = None
    encoding: str = "utf-8"

    def table(
        self, path: StrPath, names: Sequence[str], required: Sequence[str], timed: bool = False
    ) -> Table:
        """A file of any kind, for a system whose coordinates have these names."""
        require_path(path)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        clock, run, velocities = time_name(names), run_name(names), velocity_names(names)
        required = (*required, *[clock] * ((timed or self.window is not None) and self.rate is None))
        known = (*dict.fromkeys([*required, *names, *(f"{x}_dot" for x in names), *velocities, clock, run]),)
        wanted = Wanted(required, known, clock, run, aliases_in(self.columns, known))
        if (suffix := Path(path).suffix.lower()) in _NOT_READ:
            raise FileError(f"{path}: {suffix} files are not read. Save the table as CSV, TSV or .npz.")
        try:
            if suffix == ".npz":
                return self._timed(read_archive(path, wanted, {"z": names, "zdot": velocities}))
            from symham.tables.delimited import read_delimited  # Only text is worth the import of pandas.

            return self._timed(read_delimited(path, wanted, self.decimal, self.encoding))
        except OSError as error:
            raise FileError(f"Cannot read {path}: {error.strerror}.") from error

    def _timed(self, table: Table) -> Table:
        if self.rate is not None:
            if as_numbers(self.rate, "`rate`").ndim or not 0 < self.rate < np.inf:
                raise InputError(f"`rate` must be a positive number, not {self.rate!r}.")
            table = replace(table, clock=(t := np.zeros(table.rows[-1] + 1)))
            for rows in grouped(table, table.rows):
                t[table.rows[rows]] = np.arange(len(rows)) / self.rate
        if self.window is None:
            return table
        if (ends := as_numbers(self.window, "`window`")).shape != (2,):
            raise InputError(f"`window` must be (start, end), not {self.window!r}.")
        if (outside := ((t := table.times()) < ends[0]) | (t > ends[1])).all():  # An open end is NaN.
            raise FileError(f"{table.header_place}: the window misses the times, {t.min()} to {t.max()}.")
        return table.where(~outside)


def trajectories_in(
    table: Table, runs: list[np.ndarray], system: Any, inputs: Sequence[Any] = (), measured: Any = None
) -> list[tuple[Any, ...]]:
    """Some rows for each run, as `read_trajectories` gives them."""
    names, needed = names_of(system), needed_names(system, measured)
    if measured is None and len(table.lacks(names)) < len(names) - len(needed):
        needed = names  # With some of the rates, all are wanted.
    t, z = table.times(), table.stacked(needed, gaps=True)
    for empty in np.flatnonzero(np.isnan(z).all(axis=0)):
        raise FileError(f"{table.place(0, needed[empty])}: the column is empty from here to its end.")
    given = inputs_in(table, [x for x in inputs if not _is_time(x)])
    return [(t[k], z[k], {u: x[k] for u, x in given.items()})[: 2 + bool(given)] for k in runs]


def inputs_in(table: Table, inputs: Iterable[Any]) -> dict[Any, np.ndarray]:
    return {x: table.times() if _is_time(x) else table.numbers(name_of(x)) for x in inputs}


def input_names(inputs: Iterable[Any]) -> tuple[str, ...]:
    return tuple(name_of(symbol) for symbol in inputs if not _is_time(symbol))


def _is_time(symbol: Any) -> bool:
    """Whether this is `symham.time`, which a plain symbol of that name is not."""
    return getattr(symbol, "is_Dummy", False) and symbol.name == "time"


def names_of(system: Any) -> tuple[str, ...]:
    """The names of the coordinates, or of some symbols."""
    return (system,) if isinstance(system, str) else (*map(name_of, getattr(system, "coordinates", system)),)


def needed_names(system: Any, measured: Sequence[Any] | None = None) -> tuple[str, ...]:
    """The columns that a trajectory cannot do without: the positions, if the others are their rates."""
    return names_of(getattr(system, "positions", system) if measured is None else measured)


def velocity_names(names: Sequence[str]) -> tuple[str, ...]:
    """The headings of the velocities. Beside a coordinate `q_dot`, the velocity of `q` is `q_dot_`."""
    return tuple(unused_name(f"{name}_dot", names) for name in names)


def velocity_columns(table: Table, names: Sequence[str]) -> list[str]:
    """Those, or the coordinate `q_dot` itself in a table that has no `q_dot_`."""
    return [own.rstrip("_") if table.lacks([own]) else own for own in velocity_names(names)]


def time_name(names: Sequence[str]) -> str:
    """The column of the times: `t`, unless that is a coordinate."""
    return unused_name("time", names) if "t" in names else "t"


def run_name(names: Sequence[str]) -> str:
    return unused_name("trajectory", names)
