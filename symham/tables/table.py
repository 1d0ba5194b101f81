"""The columns of a file. A cell is checked only when its column and its row are used."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from symham.errors import FileError, warn
from symham.tables.columns import Wanted
from symham.tables.numerals import MISSING, Notation

_IN_DEGREES = re.compile(r"[\[(]\s*(deg(?!\w*\s*[CFK]\b)|°(?![CFK]))", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """A file's cells, and the names by which they are asked for.

    Attributes:
        headings: All the file's headings.
        header_place: The file and the header's line, for messages.
        cells: The column at a position, as numbers or as text.
        line: The file's own number for a row of `cells`.
        locate: The place of such a number, and of a heading there if one is given, for messages.
        rows: Those of `cells` that count.
        clock: The time of each row of `cells`, if no column gives it.
        used: The positions that have been read.
    """

    wanted: Wanted
    headings: Sequence[str]
    header_place: str
    cells: Callable[[int], np.ndarray]
    line: Callable[[int], int]
    locate: Callable[[int, str | None], str]
    rows: np.ndarray
    notation: Notation = field(default_factory=Notation)
    clock: np.ndarray | None = None
    used: set[int] = field(default_factory=set)

    @cached_property
    def _found(self) -> dict[str, list[int]]:
        return self.wanted.candidates(self.headings)

    def __len__(self) -> int:
        return len(self.rows)

    def lacks(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self._found]

    def where(self, kept: np.ndarray) -> "Table":
        return replace(self, rows=self.rows[kept])

    def place(self, row: int, name: str | None = None) -> str:
        return self.locate(self.line(self.rows[row]), name and self.headings[self._position(name)])

    def stacked(self, names: Sequence[str], gaps: bool = False) -> np.ndarray:
        """These columns side by side, with shape (n, len(names))."""
        return np.column_stack([self.numbers(name, gaps) for name in names])

    def numbers(self, name: str, gaps: bool = False) -> np.ndarray:
        """A column of finite numbers. With `gaps`, a cell that is empty or says so is NaN."""
        cells = self._column(name)
        values = (
            cells.astype(np.float64, copy=False) if cells.dtype.kind in "iuf" else self.notation.read(cells)
        )
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if not (gaps and MISSING.fullmatch(str(cells[row]).strip())):
                raise FileError(f"{self.place(row, name)}: {self.notation.complaint(cells[row])}")
        return values

    def times(self) -> np.ndarray:
        return self.numbers(self.wanted.clock) if self.clock is None else self.clock[self.rows]

    def labels(self, name: str) -> np.ndarray:
        labels = np.char.strip(self._column(name).astype(str))
        for row in np.flatnonzero(labels == "").tolist():
            raise FileError(f"{self.place(row, name)}: {self.notation.complaint('')}")
        return labels

    def unused(self) -> list[str]:
        """The headings of the columns that have not been read."""
        return [
            heading for position, heading in enumerate(self.headings) if heading and position not in self.used
        ]

    def no_column(self, names: Sequence[str]) -> FileError:
        return self.wanted.no_column(names, self.headings, self.header_place)

    def _column(self, name: str) -> np.ndarray:
        position = self._position(name)
        if position not in self.used and _IN_DEGREES.search(heading := self.headings[position]):
            warn(f"{self.header_place}: column {heading!r} is in degrees, and units are not converted.")
        self.used.add(position)
        cells = self.cells(position)
        return cells if len(cells) == len(self.rows) else cells[self.rows]

    def _position(self, name: str) -> int:
        if self.lacks([name]):
            raise self.no_column([name])
        position, *more = hits = self._found[name]
        if more:
            twins = " and ".join(f"{hit + 1} ({self.headings[hit]!r})" for hit in hits)
            raise FileError(
                f"{self.header_place}: columns {twins} could each be {name}. Rename or remove one."
            )
        if len(owners := [other for other, its in self._found.items() if its == hits]) > 1:
            raise FileError(
                f"{self.header_place}: column {self.headings[position]!r} could be {' or '.join(owners)}. "
                "Give it the exact name."
            )
        return position
