"""The columns of a file. A cell is checked only when its column and its row are used."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from symham.errors import FileError, warn
from symham.tables import numerals
from symham.tables.columns import Wanted

_IN_DEGREES = re.compile(r"[\[(]\s*(deg(?!\w*\s*[CFK]\b)|°(?![CFK]))", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    wanted: Wanted
    headings: Sequence[str]
    header_place: str
    cells: Sequence[np.ndarray]  # Each column, as numbers or as text.
    rows: np.ndarray  # Those that count.
    at: str  # What messages put before the `line` of a row, which is the file's own number for it.
    line: Callable[[int], int] = int
    decimal: str = "."
    is_decimal_stated: bool = False
    clock: np.ndarray | None = None  # The times, if no column gives them.
    used: set[int] = field(default_factory=set)

    @cached_property
    def _found(self) -> dict[str, list[int]]:
        return self.wanted.candidates(self.headings)

    def __len__(self) -> int:
        return len(self.rows)

    def lacks(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self._found]

    def unused(self) -> list[str]:
        return [heading for k, heading in enumerate(self.headings) if heading and k not in self.used]

    def no_column(self, names: Sequence[str]) -> FileError:
        return self.wanted.no_column(names, self.headings, self.header_place)

    def where(self, kept: np.ndarray) -> "Table":
        return replace(self, rows=self.rows[kept])

    def place(self, row: int, name: str = "") -> str:
        column = "" if self.lacks([name]) else f", column {self.headings[self._found[name][0]]!r}"
        return f"{self.at} {self.line(self.rows[row])}{column}"

    def stacked(self, names: Sequence[str], gaps: bool = False) -> np.ndarray:
        return np.column_stack([self.numbers(name, gaps) for name in names])

    def times(self) -> np.ndarray:
        if self.clock is not None:
            return self.clock[self.rows]
        if not numerals.TIME_OF_DAY.fullmatch(first := str((cells := self.column(self.wanted.clock))[0])):
            return self.numbers(self.wanted.clock)
        # All rows count from the same one, whichever of them are in use.
        every = self.cells[self._found[self.wanted.clock][0]]
        seconds = numerals.seconds(cells, next(filter(numerals.TIME_OF_DAY.fullmatch, map(str, every))))
        for row in np.flatnonzero(np.isnan(seconds)).tolist():
            raise FileError(
                f"{self.place(row, self.wanted.clock)}: {cells[row]!r} is no time like {first!r}."
            )
        return seconds

    def numbers(self, name: str, gaps: bool = False) -> np.ndarray:
        """A column of finite numbers. With `gaps`, a cell that is empty or says so is NaN."""
        is_text = (cells := self.column(name)).dtype.kind not in "iuf"
        values = numerals.read(cells, self.decimal, self.is_decimal_stated) if is_text else cells
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if not (gaps and numerals.MISSING.fullmatch(str(cells[row]).strip())):
                raise FileError(f"{self.place(row, name)}: {numerals.complaint(cells[row])}")
        return values.astype(float, copy=False)

    def column(self, name: str) -> np.ndarray:
        if self.lacks([name]):
            raise self.no_column([name])
        hits, header = self._found[name], self.header_place
        if len(owners := [other for other, its in self._found.items() if its == hits]) * len(hits) > 1:
            twins = " and ".join(f"{k + 1} ({self.headings[k]!r})" for k in hits)
            raise FileError(f"{header}: column {twins} could be {' or '.join(owners)}. Name each exactly.")
        if (k := hits[0]) not in self.used and _IN_DEGREES.search(self.headings[k]):
            warn(f"{header}: column {self.headings[k]!r} is in degrees, and units are not converted.")
        self.used.add(k)
        return self.cells[k] if len(self.cells[k]) == len(self) else self.cells[k][self.rows]
