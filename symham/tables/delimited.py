"""Read CSV, TSV and whitespace tables with pandas, keeping track of the file's own line numbers."""

import io
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from symham.errors import FileError, InputError
from symham.runtime.atomic import StrPath
from symham.tables import numerals
from symham.tables.columns import Wanted, listed
from symham.tables.header import SPACES, Header, cells_of, find_header, is_row_of_units
from symham.tables.table import Table

ROWS_FOR_DECIMAL_MARK = 2000

# `#N/A` and `#DIV/0!` are cells gone wrong, which must not pass for comments.
_COMMENT = re.compile(r"\s*#(?!N/A|NV\b|[A-Z/0]+[!?]|##+[,;\t])")


def read_delimited(path: StrPath, wanted: Wanted, decimal: str | None, encoding: str) -> Table:
    """The wanted columns of a text table."""
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    lines = _text_of(path, encoding).split("\n")
    header = find_header(lines, wanted)
    if header is None:
        raise FileError(
            f"{path} has no header. Add a first line that names the columns {listed(wanted.required)}."
        )
    header_place = f"{path}, line {header.line}"
    positions = wanted.positions(header.headings, header_place)
    body = _Body.below(header, lines, str(path))
    numeric = [position for name, position in positions.items() if name not in wanted.labels]
    mark = decimal or body.decimal_mark(numeric)
    frame = body.parse(decimal=mark, dtype={k: str for k in range(len(header.headings)) if k not in numeric})
    body.refuse_short_rows(frame)
    columns = {
        name: body.numbers(frame, position, mark, grouping=decimal is not None)
        if position in numeric
        else body.labels(frame, position)
        for name, position in positions.items()
    }
    return Table(columns, header.headings, positions, header_place, lambda row: body.place(frame, row))


def _text_of(path: StrPath, encoding: str) -> str:
    try:
        # A stray byte in a title or a unit does no harm, and one in a number is reported with its cell.
        text = Path(path).read_text(encoding, errors="backslashreplace").removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. Try utf-8, utf-16 or cp1252.") from None
    if "\0" in text:
        raise FileError(
            f"{path} is not {encoding} text. Save it as CSV in UTF-8, "
            "or name its encoding, as in --encoding utf-16 (in Python, encoding=)."
        )
    return text


@dataclass(frozen=True)
class _Body:
    """The lines of a file, and the indices of those that hold data."""

    path: str
    header: Header
    lines: list[str]
    kept: list[int]

    @classmethod
    def below(cls, header: Header, lines: list[str], path: str) -> "_Body":
        padding = f' \t\xa0"\x1a{header.delimiter}'
        filled = [index for index in range(header.line, len(lines)) if lines[index].strip(padding)]
        kept = [index for index in filled if "#" not in lines[index] or not _COMMENT.match(lines[index])]
        if kept and is_row_of_units(lines[kept[0]], header.delimiter):
            index = kept.pop(0)
            warnings.warn(
                f"{path}, line {index + 1}: {lines[index][:80]!r} is taken for units.", stacklevel=5
            )
        if not kept:
            raise FileError(f"{path} has no rows of data below its header on line {header.line}.")
        return cls(path, header, lines, kept)

    def parse(self, rows: int | None = None, **options: Any) -> pd.DataFrame:
        """The first `rows` rows, with columns numbered from 0."""
        delimiter, width = self.header.delimiter, len(self.header.headings)
        padding = f" \t{delimiter}"
        # A first row of zeros fixes the width: pandas would take a longer first row to hold an index.
        zeros = delimiter.join("0" * width)
        text = "\n".join([zeros, *(self.lines[index].rstrip(padding) for index in self.kept[:rows])])
        try:
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if delimiter == SPACES else delimiter,
                header=None,
                na_filter=False,
                skipinitialspace=True,
                low_memory=False,
                **options,
            )
        except pd.errors.ParserError as error:
            raise FileError(self._explain(str(error))) from None
        return frame.iloc[1:]

    def decimal_mark(self, positions: list[int]) -> str:
        sample = self.parse(dtype=str, nrows=ROWS_FOR_DECIMAL_MARK, rows=2 * ROWS_FOR_DECIMAL_MARK)
        return numerals.decimal_mark(sample[positions].to_numpy().ravel(), self.header.delimiter)

    def refuse_short_rows(self, frame: pd.DataFrame) -> None:
        """A row that lacks a cell has moved its later cells into the wrong columns, unless it is a remark."""
        last = max(position for position, heading in enumerate(self.header.headings) if heading)
        cells = frame[last]
        if cells.dtype.kind in "iuf" or len(frame) != len(self.kept):
            return
        empty = (cells == "").to_numpy()
        holds_numbers = cells[~empty][:1].astype(str).str.fullmatch(r"[-+\d.,eE ]+").any()
        for row in np.flatnonzero(empty).tolist() if holds_numbers or self.header.delimiter == SPACES else ():
            count = len(cells_of(self.lines[self.kept[row]], self.header.delimiter))
            if count <= last:
                raise FileError(
                    f"{self.place(frame, row)}: the row has {count} of {last + 1} cells and ends before "
                    f"column {self.header.headings[count]!r}. Complete it, delete it, or start it with #."
                )

    def numbers(self, frame: pd.DataFrame, position: int, decimal: str, grouping: bool) -> np.ndarray:
        cells = frame[position]
        if cells.dtype.kind in "iuf":
            values = cells.to_numpy(np.float64)
        else:
            values = np.array([numerals.number_in(str(cell), decimal, grouping) for cell in cells.tolist()])
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            raise self._bad_cell(frame, row, position, numerals.complaint(str(cells.iloc[row]), decimal))
        return values

    def labels(self, frame: pd.DataFrame, position: int) -> np.ndarray:
        labels = frame[position].str.strip().to_numpy(object)
        for row in np.flatnonzero(labels == "").tolist():
            raise self._bad_cell(frame, row, position, numerals.complaint("", "."))
        return labels

    def place(self, frame: pd.DataFrame, row: int) -> str:
        if len(frame) != len(self.kept):  # Quoted cells above span lines.
            row += sum(str(cell).count("\n") for cell in frame.iloc[:row].to_numpy().ravel())
        return f"{self.path}, line {self.kept[row] + 1}"

    def _bad_cell(self, frame: pd.DataFrame, row: int, position: int, complaint: str) -> FileError:
        return FileError(f"{self.place(frame, row)}, column {self.header.headings[position]!r}: {complaint}")

    def _explain(self, message: str) -> str:
        if match := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", message):
            expected, row, seen = map(int, match.groups())
            return (
                f"{self.path}, line {self.kept[row - 2] + 1}: {seen} cells under {expected} headings. "
                "Name every column, and quote any cell that contains the delimiter."
            )
        if match := re.search(r"inside string starting at row (\d+)", message):
            return f"{self.path}, line {self.kept[int(match[1]) - 1] + 1}: a quotation mark is never closed."
        return f"{self.path} is not a table: {message}"
