"""The times of a table's rows, and the runs that they form."""

import re

import numpy as np

from symham.errors import FileError, warn
from symham.tables.columns import loosely
from symham.tables.table import Table


def runs_in(table: Table) -> list[np.ndarray]:
    """The rows of each run, in the order of first appearance, each checked to move forward in time."""
    runs = grouped(table, t := table.times())
    for rows in runs:
        for step in np.flatnonzero(np.diff(t[rows]) <= 0):
            before, row = rows[step : step + 2]
            raise FileError(
                f"{table.place(row, table.wanted.clock)}: the time {t[row]:.10g} is not after "
                f"{t[before]:.10g}. Sort the rows, and label each run in a column {table.wanted.run!r}."
            )
    longer = [rows for rows in runs if len(rows) > 1]
    for row in [rows[0] for rows in runs if longer and len(rows) == 1][:1]:  # Totals, in any language.
        more = f", as are {len(runs) - len(longer) - 1} more" * (len(runs) - len(longer) > 1)
        warn(f"{table.place(row)} is the only row of its run, and is left out{more}.")
    return longer or runs


def grouped(table: Table, t: np.ndarray) -> list[np.ndarray]:
    """The rows of each label. `Run A` and `run a` are one label, unless their times show two runs."""
    if table.lacks([table.wanted.run]):
        return [np.arange(len(table))]
    labels, codes = np.unique(table.labels(table.wanted.run), return_inverse=True)
    rows_of = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    spellings: dict[str, dict[str, np.ndarray]] = {}
    for label, rows in zip(labels.tolist(), rows_of, strict=True):
        spellings.setdefault(re.sub(r"^0*(\d+)(\.0+)?$", r"\1", loosely(label)), {})[label] = rows
    runs = []
    for alike in spellings.values():
        joined = np.sort(np.concatenate(list(alike.values())))
        if len(alike) > 1 and (np.diff(t[joined]) > 0).all():
            warn(f"{table.header_place}: the labels {' and '.join(map(repr, alike))} are taken for one run.")
            runs.append(joined)
        else:
            runs += alike.values()
    return sorted(runs, key=lambda rows: rows[0])
