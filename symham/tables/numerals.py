"""Which mark parts decimals, and which thousands. pandas must be told, and takes one answer for a file."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,]*([eEdD][-+]?\d+)?")
MISSING = re.compile(r"|-|[-+]?nan|#?n/?a|#nv|null|none", re.IGNORECASE)
TWO_WAYS = re.compile(r"\s*[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}\s*")

TIME_OF_DAY = re.compile(r"\s*(\d{4}-\d\d-\d\d[T ])?\d?\d:\d\d:\d\d.*")
_WHOLE = r"\s*[-+\u2212]?(?=[.,]?\d)(\d*|[1-9]\d{0,2}([%s\s'\u2019]\d{3})+)"
_WRITTEN = {a: re.compile(_WHOLE % b + rf"([{a}]\d*)?([eEdD][-+]?\d+)?\s*") for a, b in (".,", ",.")}


def read(cells: Iterable[object], mark: str, stated: bool) -> np.ndarray:
    """A column that pandas left as text, with NaN for what is no number.

    The other mark parts thousands if the decimal one is `stated`, or if some cell can be read no other way.
    """
    texts, other = [x if _WRITTEN[mark].fullmatch(x) else "nan" for x in map(str, cells)], ".,".strip(mark)
    if not (stated or any(other in text and not TWO_WAYS.fullmatch(text) for text in texts)):
        texts = ["nan" if other in text else text for text in texts]
    plain = str.maketrans(f"{mark}dD\u2212", ".ee-", f"{other}'\u2019")
    return np.array(["".join(text.translate(plain).split()) for text in texts], float)


def seconds(cells: Iterable[object], origin: str) -> np.ndarray:
    """Those since `origin` of times such as 14:05:09.25, with or without an ISO date. NaN for any other."""
    import pandas as pd

    texts = pd.Series([origin, *map(str, cells)]).str.strip().str.replace(",", ".")
    if "-" in origin:
        times = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    else:
        times = pd.to_timedelta(texts, errors="coerce")
    return (
        (times - times[0]).dt.total_seconds().where(texts.str.fullmatch(TIME_OF_DAY.pattern)).to_numpy()[1:]
    )


def complaint(cell: object) -> str:
    if not (text := str(cell).strip()):
        return "the cell is empty. Fill it in or delete the row."
    if isinstance(cell, str) and {*text} & {*".,"} and any(x.fullmatch(text) for x in _WRITTEN.values()):
        return f"{text!r} may mark decimals or thousands. Name the decimal mark with --decimal, or decimal=."
    return f"{text[:40]!r} is not a finite number. Correct it or delete the row."


def proven_mark(cells: np.ndarray, delimiter: str) -> str | None:
    """The decimal mark that most cells prove, if any does. `1,234` does so only between semicolons."""
    clear = [x for x in cells.flat if not TWO_WAYS.fullmatch(x) or ("," in x and delimiter == ";")]
    dots, commas = (sum(bool(_WRITTEN[mark].fullmatch(x)) for x in clear) for mark in ".,")
    commas += sum(bool(TWO_WAYS.fullmatch(x)) for x in clear)
    return None if dots == commas else "." if dots > commas else ","


def seem_grouped(column: Sequence[str], surely: bool) -> list[int]:
    """The rows with a mark, if each is like `1.250` and stands beside whole numbers.

    A format with three decimals never writes `980`, and one that drops zeros never writes `1.250`.
    """
    marked = {row: cell.strip() for row, cell in enumerate(column) if "." in cell or "," in cell}
    whole = re.compile(r"\s*[-+]?\d{3}\s*" if surely else r"\s*[-+]?\d{1,3}\s*")
    if not all(map(TWO_WAYS.fullmatch, marked.values())) or not any(map(whole.fullmatch, column)):
        return []
    return [row for row, cell in marked.items() if cell.endswith("0") or not surely]
