"""Match the names that a file gives its columns with the names that are wanted."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from symham.errors import FileError, InputError

Columns = Mapping[Any, object] | Sequence[object] | None
Spelling = Callable[[str], str]

_UNIT = re.compile(r"\s*(\[[^\[\]]*\]|\((?:[^()]|\([^()]*\))*\))$")
_OF_TIME = r"([mμun]?s|m?sec(ond)?s?|min(ute)?s?|h|hrs?|hours?|d|days?|a|yrs?|years?)"
_OF_TEMPERATURE = re.compile(r"[\[(]\s*(°|deg\w*\s*)?[CFK]\s*[\])]$")
_LIKE_A_CLOCK = re.compile(rf".*(time|zeit|temps|tiempo|clock|elapsed).*|t[_/]+{_OF_TIME}|(?=..){_OF_TIME}")


def name_of(thing: object) -> str:
    return str(getattr(thing, "name", thing))


def loosely(name: str) -> str:
    """A name without its letter case, its Unicode form and the way that its words are joined."""
    visible = "".join(letter for letter in name if unicodedata.category(letter) != "Cf")
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", visible).casefold().strip().lstrip("'"))


def _bare(heading: str) -> str:
    return loosely(_UNIT.sub("", heading))


@dataclass(frozen=True)
class Wanted:
    required: tuple[str, ...]
    names: tuple[str, ...]  # Those, and all others that may be asked for.
    clock: str
    run: str
    aliases: Mapping[str, str | int]  # The heading or the position that the user gives for a name.

    def candidates(self, headings: Sequence[str]) -> dict[str, list[int]]:
        """For each name that occurs, the positions of the headings that fit it best."""
        found = {
            name: [k] for name, k in self.aliases.items() if isinstance(k, int) and 0 <= k < len(headings)
        }
        free = {k: heading for k, heading in enumerate(headings) if [k] not in found.values()}

        def claim(names: Mapping[str, str], own: Spelling, *theirs: Spelling) -> None:
            """A heading that one spelling claims is out of the later ones, so `q` and `Q` stay apart."""
            for spell in theirs:
                positions: dict[str, list[int]] = {}
                for k, heading in free.items():
                    positions.setdefault(spell(heading), []).append(k)
                for name in [name for name in names if name not in found and own(names[name]) in positions]:
                    found[name] = positions[own(names[name])]
                    for k in found[name]:
                        free.pop(k, None)

        given = {name: heading for name, heading in self.aliases.items() if isinstance(heading, str)}
        others = {name: name for name in self.names if name not in self.aliases and name != self.clock}
        strict, loose = (str, str, lambda heading: _UNIT.sub("", heading)), (loosely, loosely, _bare)
        for names, spellings in ((given, strict), (given, loose), (others, strict)):
            claim(names, *spellings)
        if (needed := others.keys() & self.required) and needed <= found.keys():
            # The file spells as the declaration does, so its `V` is not the optional `v`.
            others = {name: name for name in others if len(name) > 1}
        if self.clock not in self.aliases and (clocks := _clocks(self.clock, free, others)):
            found[self.clock], free = clocks, {k: free[k] for k in free if k not in clocks}
        claim(others, *loose)
        return found

    def missing(self, found: Mapping[str, object]) -> list[str]:
        return [name for name in dict.fromkeys([*self.required, *self.aliases]) if name not in found]

    def required_in(self, headings: Sequence[str], place: str) -> dict[str, list[int]]:
        if missing := self.missing(found := self.candidates(headings)):
            raise self.no_column(missing, headings, place)
        return found

    def no_column(self, names: Sequence[str], headings: Sequence[str], place: str) -> FileError:
        given = [x if isinstance(x := self.aliases.get(name, name), str) else f"@{x + 1}" for name in names]
        return FileError(
            f"{place}: no column named {listed(given)}. The columns are {listed(headings)}. "
            f"Rename one, or map it with --columns HEADING={names[0]} (in Python, columns=)."
        )


def aliases_in(columns: Columns, names: Sequence[str]) -> dict[str, str | int]:
    """From the user's `{heading or position: name}`, either way round, or names in the file's order."""
    if isinstance(columns, str) or not isinstance(columns, Iterable | None):
        raise InputError(f"`columns` must be a dict or a list, not {columns!r}.")
    pairs = columns.items() if isinstance(columns, Mapping) else enumerate(() if columns is None else columns)
    aliases: dict[Any, str | int] = {}
    for pair in (pair for pair in pairs if pair[1] is not None):
        left, right = (int(x) if isinstance(x, Integral) else name_of(x) for x in pair)
        heading, name = (left, right) if right in names else (right, left)
        if name not in names:
            raise InputError(f"The column mapping {left}={right} names none of {', '.join(names)}.")
        if aliases.setdefault(name, heading) != heading:
            raise InputError(f"Both {aliases[name]!r} and {heading!r} are mapped to {name}; keep one.")
    return aliases


def _clocks(name: str, free: Mapping[int, str], others: Iterable[str]) -> list[int]:
    """A `T` is as often a temperature or a torque, so it is the time only if nothing else can be."""
    free = {k: heading for k, heading in free.items() if not _OF_TEMPERATURE.search(heading)}
    tests: list[tuple[str, Spelling]] = [(name, str), (rf"{name}\s*({_UNIT.pattern}|[_/]\s*{_OF_TIME})", str)]
    if "time" not in map(loosely, others):
        tests.append((rf"time([_/]+{_OF_TIME})?", _bare))
    if not any(_LIKE_A_CLOCK.fullmatch(_bare(heading)) for heading in free.values()):
        tests.append((rf"{name}(_?[\[(]{_OF_TIME}[\])])?", loosely))
    hits = ([k for k in free if re.fullmatch(pattern, spell(free[k]))] for pattern, spell in tests)
    return next(filter(None, hits), [])


def listed(names: Sequence[str], most: int = 12) -> str:
    """Names in quotes, cut short where they are many or long."""
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def unused_name(name: str, taken: Iterable[str]) -> str:
    return unused_name(f"{name}_", taken) if name in taken else name
