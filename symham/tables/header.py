"""Find a text table's header, and its delimiter, among the title and comment lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from symham.tables.columns import Wanted
from symham.tables.numerals import MISSING, NUMBER

SPACES = " "
DELIMITERS = ("\t", ";", ",", "|", SPACES)
MAX_TITLE_LINES = 1000

_NO_UNIT = re.compile(r"[-+]?inf(inity)?|nan|n/?a|null|none|#.*", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """The headings of a table, and the line (counted from 1) below which its data start."""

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
    positions = [k for name in wanted.required if isinstance(k := wanted.aliases.get(name), int)]
    if 0 < len(positions) == len(wanted.required) and (
        header := _above_numbers(lines[:MAX_TITLE_LINES], positions)
    ):
        return header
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


def _above_numbers(lines: Sequence[str], positions: Sequence[int]) -> Header | None:
    """Where the data start, if numbers at these positions are all there is to go by."""
    rows = [(index, line) for index, line in enumerate(lines) if not line.lstrip().startswith(("#", "%"))]
    for index, line in rows:
        shares = {mark: _share_of_numbers(cells_of(line, mark)) for mark in _delimiters_in(line)}
        cells = cells_of(line, delimiter := max(shares, key=shares.__getitem__))
        if len(cells) > max(positions) and _share_of_numbers([cells[k] for k in positions]) > 0.5:
            width = max(len(cells_of(below, delimiter)) for k, below in rows if k >= index)
            for above in _readings(index, lines[index - 1]) if index else ():
                if above.delimiter == delimiter and len(above.headings) >= width:
                    return above
            return Header(index, delimiter, tuple(f"@{k + 1}" for k in range(width)))
    return None


def _share_of_numbers(cells: Sequence[str]) -> float:
    filled = [cell for cell in cells if not MISSING.fullmatch(cell)]
    return sum(bool(NUMBER.fullmatch(cell)) for cell in filled) / max(len(filled), 1)


def _delimiters_in(line: str) -> list[str]:
    return [mark for mark in DELIMITERS if mark in line] or [","]


def _readings(number: int, line: str) -> list[Header]:
    """The line as a header under each delimiter that it contains."""
    line = line.strip(" ")
    if line.startswith(("#", "%")) and line[1:2] not in DELIMITERS[:-1]:
        line = line.lstrip("#% ")
    headers = []
    for delimiter in _delimiters_in(line):
        cells = cells_of(line, delimiter)
        if any(cell and not NUMBER.fullmatch(cell) for cell in cells):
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
    return wide_enough and not line.startswith("#") and any(map(NUMBER.fullmatch, cells))


def is_row_of_units(line: str, delimiter: str) -> bool:
    """Whether a line reads like `s, rad, [1/s]`: no number, and no word for a missing one."""
    return not any(NUMBER.fullmatch(cell) or _NO_UNIT.fullmatch(cell) for cell in cells_of(line, delimiter))
