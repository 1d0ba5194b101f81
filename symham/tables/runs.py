"""The runs that a table's rows form."""

import re

import numpy as np

from symham.errors import FileError, warn
from symham.tables.columns import loosely
from symham.tables.table import Table


def runs_in(table: Table) -> list[np.ndarray]:
    """The rows of each run, in the order of first appearance, each checked to move forward in time."""
    runs = grouped(table, t := table.times())
    for before, row in (rows[k : k + 2] for rows in runs for k in np.flatnonzero(np.diff(t[rows]) <= 0)):
        raise FileError(
            f"{table.place(row, table.wanted.clock)}: the time {t[row]:.10g} is not after "
            f"{t[before]:.10g}. Sort the rows, and label each run in a column {table.wanted.run!r}."
        )
    longer = [rows for rows in runs if len(rows) > 1]
    for row in [rows[0] for rows in runs if longer and len(rows) == 1][:1]:  # Totals, in any language.
        warn(f"{table.place(row)} is a run of one row, and left out: {len(runs) - len(longer)} such in all.")
    return longer or runs


def grouped(table: Table, t: np.ndarray) -> list[np.ndarray]:
    """The rows of each label. `Run A` and `run a` are one label, unless their times show two runs."""
    if table.lacks([run := table.wanted.run]):
        return [np.arange(len(table))]
    labels, codes = np.unique(np.char.strip(table.column(run).astype(str)), return_inverse=True)
    spellings: dict[str, dict[str, np.ndarray]] = {}
    rows_of = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())
    for label, rows in zip(labels.tolist(), rows_of, strict=False):
        if not label:
            raise FileError(f"{table.place(rows[0], run)}: the cell is empty. Label every row.")
        spellings.setdefault(re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", loosely(label)), {})[label] = rows
    runs: list[np.ndarray] = []
    for alike in spellings.values():
        joined = np.sort(np.concatenate(list(alike.values())))
        if is_one := len(alike) > 1 and (np.diff(t[joined]) > 0).all():
            warn(f"{table.header_place}: the labels {' and '.join(map(repr, alike))} are taken for one run.")
        runs += [joined] if is_one else alike.values()
    return sorted(runs, key=lambda rows: rows[0])
