"""Match the names that a file gives its columns with the names that are wanted."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from symham.errors import FileError, InputError

UNIT = re.compile(r"\s*(\[[^\[\]]*\]|\((?:[^()]|\([^()]*\))*\))$")


def without_unit(heading: str) -> str:
    """`theta [rad]` and `theta (rad)` as `theta`."""
    return UNIT.sub("", heading)


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).casefold().lstrip("'"))


# From strict to loose. A heading that one round claims is out of the later ones, so `q` and `Q` stay apart.
_ROUNDS: tuple[tuple[Callable[[str], str | None], Callable[[str], str]], ...] = (
    (str, str),
    (str, without_unit),
    (_loosely, _loosely),
    (_loosely, lambda heading: _loosely(without_unit(heading))),
    ({"t": "time"}.get, lambda heading: _loosely(without_unit(heading))),
)


@dataclass(frozen=True)
class Wanted:
    """The columns to look for.

    Attributes:
        required: Names that the file must have.
        optional: Names that it may have.
        enough: Optional names that, if all are there, make the other optional ones needless.
        labels: Those among them that hold text, not numbers.
        aliases: For a wanted name, the heading that the user says it has in the file.
    """

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    enough: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return self.required + self.optional

    def renamed(self, columns: Mapping[str, object] | None) -> "Wanted":
        """With the user's `{heading in the file: wanted name}`; a pair the other way round is understood."""
        aliases: dict[str, str] = {}
        for key, value in (columns or {}).items():
            heading, name = str(key), str(value)
            if name not in self.names:
                heading, name = name, heading
            if name not in self.names:
                raise InputError(f"The column mapping {key}={value} names none of {', '.join(self.names)}.")
            if name in aliases:
                raise InputError(f"Both {aliases[name]!r} and {heading!r} are mapped to {name}; keep one.")
            aliases[name] = heading
        return replace(self, aliases=aliases)

    def candidates(self, headings: Sequence[str]) -> dict[str, list[int]]:
        """For each wanted name that occurs, the positions of the headings that fit it best."""
        found: dict[str, list[int]] = {}
        free = dict(enumerate(headings))
        for names in (tuple(self.aliases), self.names):
            for spell_name, spell_heading in _ROUNDS:
                positions: dict[str | None, list[int]] = {}
                for position, heading in free.items():
                    positions.setdefault(spell_heading(heading), []).append(position)
                for name in names:
                    if name not in found and (hits := positions.get(spell_name(self._heading(name)))):
                        found[name] = hits
                taken = {position for hits in found.values() for position in hits}
                free = {position: heading for position, heading in free.items() if position not in taken}
        return found

    def missing(self, found: Mapping[str, object]) -> list[str]:
        """The names that must be present and are not."""
        return [name for name in dict.fromkeys([*self.required, *self.aliases]) if name not in found]

    def positions(self, headings: Sequence[str], place: str) -> dict[str, int]:
        """The position of each wanted name among `headings`; `place` starts any message."""
        found = self.candidates(headings)
        if missing := self.missing(found):
            raise FileError(no_column(place, [self._heading(name) for name in missing], headings))
        if self.enough and all(name in found for name in self.enough):
            found = {name: found[name] for name in self.required + self.enough}
        owners: dict[int, str] = {}
        for name, hits in found.items():
            if len(hits) > 1:
                twins = " and ".join(f"{hit + 1} ({headings[hit]!r})" for hit in hits)
                raise FileError(f"{place}: columns {twins} could each be {name}. Rename or remove one.")
            if owners.setdefault(hits[0], name) != name:
                raise FileError(
                    f"{place}: column {headings[hits[0]]!r} could be {owners[hits[0]]} or {name}. "
                    "Give it the exact name."
                )
        return {name: hits[0] for name, hits in found.items()}

    def _heading(self, name: str) -> str:
        return self.aliases.get(name, name)


def no_column(place: str, names: Sequence[str], headings: Sequence[str]) -> str:
    """The message for columns that a file lacks."""
    return (
        f"{place}: no column named {listed(names)}. The columns are {listed(headings)}. "
        f"Rename one, or map it with --columns HEADING={names[0]} (in Python, columns=)."
    )


def listed(names: Sequence[str], most: int = 12) -> str:
    """Names in quotes, cut short where they are many or long."""
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
