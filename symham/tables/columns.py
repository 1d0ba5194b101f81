"""Match the names that a file gives its columns with the names that are wanted."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from symham.errors import FileError, InputError

Columns = Mapping[Any, object] | Sequence[object] | None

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


def _without_unit(heading: str) -> str:
    """`theta [rad]` and `theta (rad)` as `theta`."""
    return _UNIT.sub("", heading)


def _bare(heading: str) -> str:
    return loosely(_without_unit(heading))


# From strict to loose. A heading that one round claims is out of the later ones, so `q` and `Q` stay apart.
_ROUNDS: tuple[tuple[Callable[[str], str], Callable[[str], str]], ...] = (
    (str, str),
    (str, _without_unit),
    (loosely, loosely),
    (loosely, _bare),
)


@dataclass(frozen=True)
class Wanted:
    """The columns to look for.

    Attributes:
        required: Names that the file must have.
        optional: Names that it may have.
        clock: The one among them that is the time.
        run: The one that labels runs, and holds text.
        aliases: For a wanted name, the heading or the position that the user says it has in the file.
    """

    required: tuple[str, ...]
    optional: tuple[str, ...]
    clock: str
    run: str
    aliases: Mapping[str, str | int] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.required, *self.optional, self.clock, self.run]))

    def renamed(self, columns: Columns) -> "Wanted":
        """With the user's `{heading or position: name}`, either way round, or names in the file's order."""
        if isinstance(columns, str) or not isinstance(columns, Iterable | None):
            raise InputError(f"`columns` must be a dict or a list, not {columns!r}.")
        aliases: dict[str, str | int] = {}
        for pair in columns.items() if isinstance(columns, Mapping) else enumerate(columns or ()):
            heading, name = (int(x) if isinstance(x, Integral) else name_of(x) for x in pair)
            if pair[1] is None:
                continue
            if name not in self.names:
                heading, name = name, heading
            if name not in self.names:
                raise InputError(
                    f"The column mapping {name}={heading} names none of {', '.join(self.names)}."
                )
            if name in aliases:
                raise InputError(
                    f"Both {aliases[str(name)]!r} and {heading!r} are mapped to {name}; keep one."
                )
            aliases[str(name)] = heading
        return replace(self, aliases=aliases)

    def candidates(self, headings: Sequence[str]) -> dict[str, list[int]]:
        """For each wanted name that occurs, the positions of the headings that fit it best."""
        found = {
            name: [k] for name, k in self.aliases.items() if isinstance(k, int) and 0 <= k < len(headings)
        }
        given = {name: heading for name, heading in self.aliases.items() if isinstance(heading, str)}
        others = {name: name for name in self.names if name not in self.aliases and name != self.clock}
        _claim(found, given, headings, _ROUNDS)
        _claim(found, others, headings, _ROUNDS[:2])
        if (needed := others.keys() & self.required) and needed <= found.keys():
            # The file spells as the declaration does, so its `V` is not the optional `v`.
            others = {name: name for name in others if len(name) > 1}
        if self.clock not in self.aliases and (clocks := _clocks(self.clock, _free(found, headings), others)):
            found[self.clock] = clocks
        _claim(found, others, headings, _ROUNDS[2:])
        return found

    def missing(self, found: Mapping[str, object]) -> list[str]:
        """The names that must be present and are not."""
        return [name for name in dict.fromkeys([*self.required, *self.aliases]) if name not in found]

    def require(self, found: Mapping[str, object], headings: Sequence[str], place: str) -> None:
        if missing := self.missing(found):
            raise self.no_column(missing, headings, place)

    def no_column(self, names: Sequence[str], headings: Sequence[str], place: str) -> FileError:
        given = [x if isinstance(x := self.aliases.get(name, name), str) else f"@{x + 1}" for name in names]
        return FileError(
            f"{place}: no column named {listed(given)}. The columns are {listed(headings)}. "
            f"Rename one, or map it with --columns HEADING={names[0]} (in Python, columns=)."
        )


def _free(found: Mapping[str, list[int]], headings: Sequence[str]) -> dict[int, str]:
    taken = {position for hits in found.values() for position in hits}
    return {position: heading for position, heading in enumerate(headings) if position not in taken}


def _claim(
    found: dict[str, list[int]], spellings: Mapping[str, str], headings: Sequence[str], rounds: Iterable[Any]
) -> None:
    for spell_name, spell_heading in rounds:
        positions: dict[str, list[int]] = {}
        for position, heading in _free(found, headings).items():
            positions.setdefault(spell_heading(heading), []).append(position)
        for name, spelling in spellings.items():
            if name not in found and (hits := positions.get(spell_name(spelling))):
                found[name] = hits


def _clocks(name: str, free: Mapping[int, str], others: Iterable[str]) -> list[int]:
    """A `T` is as often a temperature or a torque, so it is the time only if nothing else can be."""
    free = {k: heading for k, heading in free.items() if not _OF_TEMPERATURE.search(heading)}
    is_word = "time" not in map(loosely, others)
    tests: list[Callable[[str], object]] = [
        lambda heading: heading == name,
        lambda heading: _without_unit(heading) == name,
        lambda heading: re.fullmatch(rf"{name}\s*[_/]\s*{_OF_TIME}", heading),
        lambda heading: is_word and re.fullmatch(rf"time([_/]+{_OF_TIME})?", _bare(heading)),
    ]
    if not any(_LIKE_A_CLOCK.fullmatch(_bare(heading)) for heading in free.values()):
        tests.append(lambda heading: re.fullmatch(rf"{name}(_?[\[(]{_OF_TIME}[\])])?", loosely(heading)))
    return next(filter(None, ([k for k, heading in free.items() if test(heading)] for test in tests)), [])


def listed(names: Sequence[str], most: int = 12) -> str:
    """Names in quotes, cut short where they are many or long."""
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def unused_name(name: str, taken: Iterable[str]) -> str:
    """`name`, with underscores added while it is taken."""
    return unused_name(f"{name}_", taken) if name in taken else name
