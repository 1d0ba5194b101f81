"""Find a text table's header, and its delimiter, among the title and comment lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from symham.tables.columns import Wanted

SPACES = " "
DELIMITERS = ("\t", ";", ",", "|", SPACES)
MAX_TITLE_LINES = 1000

_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,]*([eEdD][-+]?\d+)?")
_MISSING = re.compile(r"[-+]?inf(inity)?|nan|n/?a|null|none|#.*", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """The headings of a table, and the line (counted from 1) that holds them."""

    line: int
    delimiter: str
    headings: tuple[str, ...]


def cells_of(line: str, delimiter: str) -> list[str]:
    """One line's cells, without quotes and padding."""
    if delimiter == SPACES:
        line = line.replace("\t", SPACES).strip()
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def find_header(lines: Sequence[str], wanted: Wanted) -> Header | None:
    """The line above the data that names the most wanted columns, or None if no line has words."""
    best, best_score, data_seen = None, (0, False, 0), False
    for number, line in enumerate(lines[:MAX_TITLE_LINES], start=1):
        if best is not None and _is_data(line, best):
            if not wanted.missing(wanted.candidates(best.headings)):
                break
            data_seen = True
            continue
        for header in _readings(number, line):
            # A title may name the columns too, so on a tie the line nearer to the data wins.
            score = (len(wanted.candidates(header.headings)), not line.lstrip().startswith("#"), number)
            if score[0] > best_score[0] or (score > best_score and not data_seen):
                best, best_score = header, score
    return best


def _readings(number: int, line: str) -> list[Header]:
    """The line as a header under each delimiter that it contains."""
    line = line.strip(" ")
    if line.startswith(("#", "%")) and line[1:2] not in DELIMITERS[:-1]:
        line = line.lstrip("#% ")
    headers = []
    for delimiter in [mark for mark in DELIMITERS if mark in line] or [","]:
        cells = cells_of(line, delimiter)
        if any(cell and not _NUMBER.fullmatch(cell) for cell in cells):
            headings = _with_units_attached(cells) if delimiter == SPACES else cells
            headers.append(Header(number, delimiter, tuple(headings)))
    return headers


def _with_units_attached(words: list[str]) -> list[str]:
    """`t`, `[s]`, `p`, `[kg`, `m/s]` as `t [s]`, `p [kg m/s]`."""
    headings: list[str] = []
    for word in words:
        last = headings[-1] if headings else ""
        unclosed = last.count("[") + last.count("(") > last.count("]") + last.count(")")
        if last and (unclosed or word.startswith(("[", "("))):
            headings[-1] += f" {word}"
        else:
            headings.append(word)
    return headings


def _is_data(line: str, header: Header) -> bool:
    cells = cells_of(line, header.delimiter)
    wide_enough = 2 * len(cells) > len(header.headings)
    return wide_enough and not line.startswith("#") and any(map(_NUMBER.fullmatch, cells))


def is_row_of_units(line: str, delimiter: str) -> bool:
    """Whether a line reads like `s, rad, [1/s]`: no number, and no word for a missing one."""
    return not any(_NUMBER.fullmatch(cell) or _MISSING.fullmatch(cell) for cell in cells_of(line, delimiter))
