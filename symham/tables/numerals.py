"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,]*([eEdD][-+]?\d+)?")
MISSING = re.compile(r"|-|[-+]?nan|#?n/?a|#nv|null|none", re.IGNORECASE)

_OTHER = {".": ",", ",": "."}
_PLAIN = {mark: re.compile(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eEdD][-+]?\d+)?") for mark in ".,"}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{_OTHER[mark]}]\d{{3}})+([{mark}]\d*)?") for mark in ".,"
}
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}([\s'\u2019]\d{3})+([.,]\d*)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TO_PYTHON = str.maketrans(",dD", ".ee")


@dataclass(frozen=True)
class Notation:
    """A table's decimal mark. If the user has `stated` it, the other mark may part thousands anywhere."""

    decimal: str = "."
    stated: bool = False

    def read(self, cells: Iterable[object]) -> np.ndarray:
        """A column's values, with NaN for what is no number. `1.250` follows a `1.250,5` in its column."""
        texts, grouped = [_tidy(str(cell)) for cell in cells], _GROUPED[self.decimal].fullmatch
        if self.stated or any(grouped(text) and not _EITHER.fullmatch(text) for text in texts):
            texts = [text.replace(_OTHER[self.decimal], "") if grouped(text) else text for text in texts]
        plain = _PLAIN[self.decimal].fullmatch
        return np.array([float(text.translate(_TO_PYTHON)) if plain(text) else math.nan for text in texts])

    def complaint(self, cell: object) -> str:
        """Why a cell is not a finite number, and what to do."""
        text, other = str(cell).strip(), _OTHER[self.decimal]
        if not text:
            return "the cell is empty. Fill it in or delete the row."
        if other in text and any(np.isfinite(Notation(mark, stated=True).read([text])) for mark in ".,"):
            return (
                f"{text!r} has a {other!r}, which may mark decimals or thousands. Use one decimal mark "
                "throughout, or name it with --decimal (in Python, decimal=)."
            )
        shown = repr(text[:40]) if isinstance(cell, str) else text
        return f"{shown} is not a finite number. Correct it or delete the row."


def proven_mark(columns: Iterable[Sequence[str]], delimiter: str) -> str | None:
    """The decimal mark that most cells prove, if any does. `1,234` does so only between semicolons."""
    votes = {".": 0, ",": 0}
    for cell in (_tidy(cell) for column in columns for cell in column):
        if _EITHER.fullmatch(cell):
            votes[","] += delimiter == ";" and "," in cell
        elif "." in cell or "," in cell:
            for mark in votes:
                votes[mark] += bool(_PLAIN[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell))
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def doubtful_rows(column: Sequence[str]) -> list[int]:
    """The rows with a mark, if each is like `1.250` and so proves nothing."""
    marked = [row for row, cell in enumerate(column) if "." in cell or "," in cell]
    return marked if all(_EITHER.fullmatch(_tidy(column[row])) for row in marked) else []


def grouped_rows(column: Sequence[str], unproven: bool) -> list[int]:
    """The rows whose mark seems to part thousands, by the whole numbers beside them.

    A format with three decimals never writes `980`, and one that drops zeros never writes `1.250`.
    Where the decimal mark is `unproven`, any whole number is reason enough to ask.
    """
    whole = re.compile(r"[-+]?\d{1,3}" if unproven else r"[-+]?\d{3}")
    rows = [row for row in doubtful_rows(column) if unproven or column[row].rstrip().endswith("0")]
    return rows if rows and any(whole.fullmatch(_tidy(cell)) for cell in column) else []


def _tidy(cell: str) -> str:
    cell = cell.strip().replace("\u2212", "-")
    return re.sub(r"[\s'\u2019]", "", cell) if _SPACED.fullmatch(cell) else cell
