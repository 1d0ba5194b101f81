"""Read CSV, TSV and whitespace tables with pandas, keeping track of the file's own line numbers."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from symham.errors import FileError, InputError, warn
from symham.runtime.atomic import StrPath
from symham.tables.columns import Wanted, listed
from symham.tables.header import SPACES, Header, find_header, is_row_of_units
from symham.tables.numerals import NUMBER, Notation, doubtful_rows, grouped_rows, proven_mark
from symham.tables.table import Table

ROWS_FOR_DECIMAL_MARK = 500

# `#N/A` and `#DIV/0!` are cells gone wrong, which must not pass for comments.
_COMMENT = re.compile(r"\s*#(?!N/A|NV\b|[A-Z/0]+[!?]|##+[,;\t])")
_SUMMARY = re.compile(
    r"\s*((\S+ ){0,2}(sub-?)?totals?|sum|mean|average|avg"
    r"|summe|gesamt\w*|mittelwert|somme|moyenne|totale|suma)\s*(\(.*\))?\s*:?\s*",
    re.IGNORECASE,
)
# Before pandas 3.1, the default parser may be wrong in a float's last digits.
_IS_INEXACT = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EVERY_BIT: dict[str, Any] = {"float_precision": "round_trip"} if _IS_INEXACT else {}


def read_delimited(path: StrPath, wanted: Wanted, decimal: str | None, encoding: str) -> Table:
    """A text table."""
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    lines = _text_of(path, encoding).split("\n")
    if (header := find_header(lines, wanted)) is None:
        raise FileError(
            f"{path} has no header. Add a first line that names the columns {listed(wanted.required)}, "
            f"or give their order with --columns {','.join(wanted.required)} (in Python, columns=)."
        )
    found = wanted.candidates(header.headings)
    header_place = f"{path}, line {max(header.line, 1)}"
    wanted.require(found, header.headings, header_place)
    body = _Body.below(header, lines, str(path))
    labels, positions = found.pop(wanted.run, []), [hits[0] for hits in found.values()]
    mark = decimal or body.decimal_mark(positions)
    frame = body.aligned(body.parse(decimal=mark, dtype=dict.fromkeys(labels, object), **_EVERY_BIT))

    def line(row: int) -> int:
        if len(frame) != len(body.kept):  # Quoted cells above span lines.
            row += sum(str(cell).count("\n") for cell in frame.iloc[:row].to_numpy().ravel())
        return body.kept[row] + 1

    def locate(number: int, heading: str | None) -> str:
        return f"{path}, line {number}" + f", column {heading!r}" * (heading is not None)

    summaries = sorted({*_called_totals(frame[list({0, *labels, *positions})]), *_summed(frame, positions)})
    for row in summaries[:1]:
        more = f", as are {len(summaries) - 1} more" * (len(summaries) > 1)
        warn(f"{locate(line(row), None)} is taken for a row of totals and left out{more}.")
    rows, notation = np.delete(np.arange(len(frame)), summaries), Notation(mark, stated=decimal is not None)
    return Table(
        wanted, header.headings, header_place, lambda k: frame[k].to_numpy(), line, locate, rows, notation
    )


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


def _holds_remarks(column: pd.Series) -> bool:
    return (column != "").any() and not any(map(NUMBER.fullmatch, map(str, column)))


def _called_totals(frame: pd.DataFrame) -> Iterator[int]:
    """The rows with a cell such as `Total`, unless that word keeps coming, as the name of a run does."""
    for _, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        for word in filter(_SUMMARY.fullmatch, map(str, column.unique())):
            if (rows := np.flatnonzero(column == word))[0] and (np.diff(rows) > 2).all():
                yield from rows.tolist()


def _summed(frame: pd.DataFrame, positions: list[int]) -> Iterator[int]:
    """The last row, if it is the sum of the others, and they are too many for that to be chance."""
    numbers = frame[positions].select_dtypes("number")
    if len(numbers) > 4 and np.count_nonzero(last := numbers.iloc[-1].to_numpy()) > 1:
        with np.errstate(all="ignore"):
            if np.allclose(numbers.iloc[:-1].sum(), last, rtol=1e-3, atol=0):
                yield len(frame) - 1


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
            warn(f"{path}, line {index + 1}: {lines[index][:80]!r} is taken for units.")
        if not kept:
            raise FileError(f"{path} has no rows of data below its header on line {header.line}.")
        return cls(path, header, lines, kept)

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.kept[row] + 1}"

    def parse(self, rows: int | None = None, **options: Any) -> pd.DataFrame:
        """The first `rows` rows, with columns numbered from 0. Cells past a row's end are empty."""
        delimiter, width = self.header.delimiter, len(self.header.headings)
        padding = f" \t{delimiter}"
        # A first row of zeros fixes the width: pandas would take a longer first row to hold an index.
        zeros = delimiter.join("0" * width)
        text = "\n".join([zeros, *(self.lines[k].rstrip(padding) for k in self.kept[: rows and 2 * rows])])
        sep = r"\s+" if delimiter == SPACES else delimiter
        options |= {"header": None, "na_filter": False, "skipinitialspace": True, "low_memory": False}
        try:
            return pd.read_csv(io.BytesIO(text.encode()), sep=sep, nrows=rows, **options).iloc[1:]
        except pd.errors.ParserError as error:
            raise FileError(self._explain(str(error))) from None

    def decimal_mark(self, positions: list[int]) -> str:
        """What the wanted columns prove, or else the others."""
        delimiter = self.header.delimiter
        for rows in (ROWS_FOR_DECIMAL_MARK, None):
            cells = self.parse(rows, dtype=object).to_numpy().T
            if mark := proven_mark(cells[positions], delimiter):
                break
        mark = mark or ("." if delimiter == "," else proven_mark(cells, delimiter))
        unproven = mark is None and delimiter == ";"
        for k in positions:
            for row in grouped_rows(cells[k], unproven):
                complaint = Notation("," if "." in cells[k, row] else ".").complaint(cells[k, row])
                raise FileError(f"{self.place(row)}, column {self.header.headings[k]!r}: {complaint}")
        if unproven and (doubtful := [cells[k, row] for k in positions for row in doubtful_rows(cells[k])]):
            warn(f"{self.path}: the point in {doubtful[0]!r} is taken to mark decimals. See --decimal.")
        return mark or "."

    def aligned(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Between spaces, only the layout tells which of its numbers a short row lacks."""
        if self.header.delimiter != SPACES:
            return frame
        empty = (frame == "").to_numpy()
        short = [k for k in np.flatnonzero(empty.any(axis=0)) if not _holds_remarks(frame[k])]
        if not short:
            return frame
        text = "\n".join(self.lines[index].expandtabs().rstrip() for index in self.kept)
        columns = pd.read_fwf(
            io.StringIO(text), infer_nrows=len(frame), header=None, dtype=object, na_filter=False
        )
        if "  " in text and columns.shape == frame.shape:
            return columns
        row = int(empty[:, short[-1]].argmax())
        raise FileError(
            f"{self.place(row)}: the row has {np.sum(~empty[row])} of {frame.shape[1]} cells, and the spaces "
            "do not show which. Complete it, delete it, or start it with #."
        )

    def _explain(self, message: str) -> str:
        if match := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", message):
            expected, row, seen = map(int, match.groups())
            return (
                f"{self.place(row - 2)}: {seen} cells under {expected} headings. "
                "Name every column, and quote any cell that contains the delimiter."
            )
        if match := re.search(r"inside string starting at row (\d+)", message):
            return f"{self.place(int(match[1]) - 1)}: a quotation mark is never closed."
        return f"{self.path} is not a table: {message}"
