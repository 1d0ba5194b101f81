"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable

_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}([\s'\u2019]\d{3})+([.,]\d*)?")
_PLAIN = {mark: re.compile(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eEdD][-+]?\d+)?") for mark in ".,"}
_TO_PYTHON = str.maketrans(",dD", ".ee")


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """The decimal mark that these cells use.

    A comma needs evidence: a number that cannot be digits in groups of three, or semicolons between cells.
    Without it `1,234` stays unread, and the user is asked.
    """
    points = commas = 0
    for cell in map(_tidy, cells):
        points += "." in cell and bool(_PLAIN["."].fullmatch(cell))
        if "," in cell and _PLAIN[","].fullmatch(cell):
            commas += delimiter == ";" or not _GROUPED["."].fullmatch(cell)
    return "," if commas > points else "."


def number_in(cell: str, decimal: str, grouping: bool) -> float:
    """A cell's value, or NaN. The other mark may part the thousands with `grouping`, or beside `decimal`."""
    cell = _tidy(cell)
    if (grouping or decimal in cell) and _GROUPED[decimal].fullmatch(cell):
        cell = cell.replace("," if decimal == "." else ".", "")
    return float(cell.translate(_TO_PYTHON)) if _PLAIN[decimal].fullmatch(cell) else math.nan


def complaint(cell: str, decimal: str) -> str:
    """Why a cell is not a finite number, and what to do."""
    if not cell.strip():
        return "the cell is empty. Fill it in or delete the row."
    other = "," if decimal == "." else "."
    if other in cell and any(math.isfinite(number_in(cell, mark, grouping=True)) for mark in ".,"):
        return (
            f"{cell!r} has a {other!r}, which may mark decimals or thousands. Use one decimal mark "
            "throughout, or name it with --decimal (in Python, decimal=)."
        )
    return f"{cell[:40]!r} is not a finite number. Correct it or delete the row."


def _tidy(cell: str) -> str:
    cell = cell.strip().replace("\u2212", "-")
    return re.sub(r"[\s'\u2019]", "", cell) if _SPACED.fullmatch(cell) else cell
