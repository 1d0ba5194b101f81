"""Text tables. pandas splits and parses them, once it is known which lines are rows."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from symham.errors import FileError, InputError, warn
from symham.runtime import memory
from symham.runtime.atomic import StrPath
from symham.tables.columns import Wanted
from symham.tables.numerals import MISSING, NUMBER, TWO_WAYS, complaint, proven_mark, seem_grouped
from symham.tables.table import Table

MAX_TITLE_LINES, ROWS_FOR_DECIMAL_MARK = 1000, 500

_WORD_AND_UNIT = re.compile(r'(?:"[^"]*"|\s*\[[^]]*]|\s*\([^)]*\)|\S)+')
# `#N/A` and `#DIV/0!` are cells gone wrong, which must not pass for comments.
_COMMENT = re.compile(r"\s*#(?!N/A|NV\b|[A-Z/0]+[!?]|##+[,;\t])")
_TOTAL = re.compile(r"(?i)\s*((\S+ ){0,2}(sub-?)?totals?|sum(me)?|mean|average|avg|gesamt)\s*(\(.*\))?[\s:]*")
# Before pandas 3.1, the default parser may be wrong in a float's last digits.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


def read_delimited(path: StrPath, wanted: Wanted, decimal: str | None, encoding: str) -> Table:
    lines = _lines(path, encoding)
    top, delimiter, headings = _header(lines, wanted, path)
    found = wanted.required_in(headings, header := f"{path}, line {max(top, 1)}")
    labels, used = found.pop(wanted.run, []), {k: headings[k] for k, *_ in found.values()}
    padding, at = f' \t\xa0"`\x1a{delimiter}', f"{path}, line"
    numbers = [
        n
        for n, line in enumerate(lines[top:], top + 1)
        if line.strip(padding) and not ("#" in line and _COMMENT.match(line))
    ]
    first = _cells(lines[numbers[0] - 1], delimiter) if numbers else []
    if first and not any(NUMBER.fullmatch(cell) or (cell[1:] and MISSING.fullmatch(cell)) for cell in first):
        warn(f"{at} {numbers.pop(0)}: {delimiter.join(first)[:80]!r} is taken for units.")
    if not numbers:
        raise FileError(f"{path} has no rows of data below its header on line {top}.")
    parse = partial(_parsed, lines, numbers, delimiter, len(headings), at)
    mark, is_sure = (decimal, True) if decimal else _decimal_mark(parse, used, delimiter, at)
    frame = parse(decimal=mark, dtype=dict.fromkeys(labels, object), **_EXACT)
    for row in (totals := sorted(set(_totals(frame[list({0, *labels, *used})], list(used)))))[:1]:
        warn(f"{at} {frame.index[row]} is taken for totals, and left out: {len(totals)} such in all.")
    rows, cells = np.delete(np.arange(len(frame)), totals), [frame[k].to_numpy() for k in frame]
    return Table(wanted, headings, header, cells, rows, at, frame.index.__getitem__, mark, is_sure)


def _lines(path: StrPath, encoding: str) -> list[str]:
    memory.require(10 * Path(path).stat().st_size, f"Reading {path}", "Split it, or save it as .npz.")
    try:  # A stray byte in a title or a unit does no harm, and one in a number is reported with its cell.
        text = Path(path).read_text(encoding, errors="backslashreplace").removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. Try utf-8, utf-16 or cp1252.") from None
    if "\0" in text[:16]:
        raise FileError(f"{path} is not {encoding} text. Name its encoding, as in --encoding utf-16.")
    return text.replace("\0", " ").split("\n")


def _parsed(
    lines: list[str], numbers: list[int], delimiter: str, width: int, at: str, **options: Any
) -> pd.DataFrame:
    """The lines with these numbers, indexed by them. Cells past a row's end are empty."""
    padding, most = " \t" + delimiter, 2 * options.get("nrows", len(lines))
    rows = [lines[n - 1].rstrip(padding) for n in numbers[:most]]
    # A first row of zeros fixes the width: pandas would take a longer first row to hold an index.
    text, sep = "\n".join([delimiter.join("0" * width), *rows]), delimiter.replace(" ", r"\s+")
    options |= {"header": None, "na_filter": False, "skipinitialspace": True}
    try:
        frame = pd.read_csv(io.BytesIO(text.encode()), sep=sep, low_memory=False, **options).iloc[1:]
    except pd.errors.ParserError as error:
        if match := re.search(r"line (\d+), saw (\d+)", str(error)):
            where = f"{at} {numbers[int(match[1]) - 2]}"
            raise FileError(f"{where}: {match[2]} cells under {width} headings. Name every column.") from None
        if match := re.search(r"inside string starting at row (\d+)", str(error)):
            raise FileError(f"{at} {numbers[int(match[1]) - 1]}: a quotation mark is never closed.") from None
        raise FileError(f"{at} {numbers[0]} on: {error}") from None
    texts, spans = frame.select_dtypes(exclude="number"), np.ones(len(frame), int)
    if '"' in text and len(frame) < len(rows):  # Quoted cells may span lines.
        spans += texts.map(lambda cell: str(cell).count("\n")).sum(axis=1).to_numpy(int)
    starts = spans.cumsum() - spans
    short = starts[(texts == "").any(axis=1)] if delimiter == " " else ()
    for row in [row for row in short if re.search(r"^\s|\s\s", rows[row])][:1]:
        # Between spaces, only the layout tells which of its cells a short row lacks.
        aligned = io.StringIO("\n".join(rows[: len(frame)]).expandtabs())
        frame = pd.read_fwf(aligned, infer_nrows=len(rows), header=None, dtype=object, na_filter=False)
        if frame.shape[1] != width:
            raise FileError(f"{at} {numbers[row]}: the row lacks a cell, and the spaces do not show which.")
    return frame.set_axis(np.fromiter(numbers, int, len(rows))[starts])


def _decimal_mark(parse: Any, used: dict[int, str], delimiter: str, at: str) -> tuple[str, bool]:
    """What the used columns prove, or else the others, and whether the other mark surely parts thousands."""
    for rows in (ROWS_FOR_DECIMAL_MARK, sys.maxsize):
        frame = parse(dtype=object, nrows=rows)
        if mark := proven_mark(cells := frame[[*used]].values, delimiter):
            break
    mark = mark or ("." if delimiter == "," else proven_mark(frame.values, delimiter))
    unproven = not mark and delimiter == ";"
    for is_shown, k in product([True, not unproven], used):
        for line, cell in frame[k].iloc[seem_grouped(frame[k].tolist(), is_shown)].items():
            if not is_shown or (mark and mark in cell):
                raise FileError(f"{at} {line}, column {used[k]!r}: {complaint(cell)}")
            warn(f"{at} {line}: the mark in {cell!r} is taken to part thousands. See --decimal.")
            return "," if "." in cell else ".", True
    if unproven and (cell := next(filter(TWO_WAYS.fullmatch, cells.flat), None)):
        warn(f"{at} {frame.index[0]} on: the point in {cell!r} is taken to mark decimals. See --decimal.")
    return mark or ".", False


def _totals(frame: pd.DataFrame, used: list[int]) -> Iterator[int]:
    """Rows that say so, unless the word keeps coming as a run's name does, and a last one that adds up."""
    for _, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        for word in filter(_TOTAL.fullmatch, map(str, column.unique())):
            if (rows := np.flatnonzero(column == word))[0] and (np.diff(rows) > 2).all():
                yield from rows.tolist()
    values = frame[used].select_dtypes("number").to_numpy().clip(-1e300, 1e300)
    if (
        len(values) > 4
        and np.count_nonzero(values[-1]) > 1
        and np.allclose(values[:-1].sum(0), values[-1], 1e-3, 0)
    ):
        yield len(frame) - 1


def _header(lines: list[str], wanted: Wanted, path: StrPath) -> tuple[int, str, list[str]]:
    """The number, the delimiter and the cells of the line above the data that names most wanted columns."""
    by_position = [k for name in wanted.required if isinstance(k := wanted.aliases.get(name), int)]
    best, score, is_above_data = (0, "", list[str]()), (0, False, 0), True
    for number, line in enumerate(lines[:MAX_TITLE_LINES], 1):
        is_plain = not line.lstrip().startswith(("#", "%"))
        for delimiter in [mark for mark in "\t;,| " if mark in line] or [","]:
            cells = _cells(re.sub(r"^ *[#%]+(?![\t;,|])", "", line), delimiter)
            numeric = {k for k, cell in enumerate(cells) if NUMBER.fullmatch(cell)}
            if is_plain and len(wanted.required) == len(by_position) > 0:
                if len(cells) > max(by_position) and 2 * len(numeric & {*by_position}) > len(by_position):
                    width = max(
                        len(_cells(x, delimiter)) for x in lines[number - 1 : number + MAX_TITLE_LINES]
                    )
                    is_named = best[:2] == (number - 1, delimiter) and len(best[2]) >= width
                    return best if is_named else (number - 1, delimiter, [f"@{k + 1}" for k in range(width)])
            elif is_plain and numeric and delimiter == best[1] and 2 * len(cells) > len(best[2]):
                if not wanted.missing(wanted.candidates(best[2])):
                    return best
                is_above_data = False
            # A title may name the columns too, so on a tie the line nearer to the data wins.
            own = len(wanted.candidates(cells)), is_plain, number
            if sum(map(bool, cells)) > len(numeric) and (own > score if is_above_data else own[0] > score[0]):
                best, score = (number, delimiter, cells), own
    if not best[0]:
        raise FileError(f"{path} has no header. Add one, or give --columns {','.join(wanted.required)}.")
    return best


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [word.strip(' "') for word in _WORD_AND_UNIT.findall(line[: csv.field_size_limit()])]
    row = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in row]
