"""Named columns read from a file, with the place that each row came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Table:
    """The wanted columns of a file.

    Attributes:
        columns: Arrays of shape (n,), by wanted name: finite float64, or text for labels.
        headings: All the file's headings.
        positions: For each wanted name, its index in `headings`.
        header_place: The file and the header's line, for messages.
        place: The file and the line of a row, for messages.
    """

    columns: Mapping[str, np.ndarray]
    headings: Sequence[str]
    positions: Mapping[str, int]
    header_place: str
    place: Callable[[int], str]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def has(self, names: Sequence[str]) -> bool:
        return all(name in self.columns for name in names)

    def stacked(self, names: Sequence[str]) -> np.ndarray:
        """These columns side by side, with shape (n, len(names))."""
        return np.column_stack([self.columns[name] for name in names])

    def heading(self, name: str) -> str:
        """What the file calls a wanted column."""
        return self.headings[self.positions[name]]

    def unused(self, names: Sequence[str]) -> list[str]:
        """The headings of all columns but these."""
        used = {self.positions[name] for name in names if name in self.positions}
        return [heading for index, heading in enumerate(self.headings) if heading and index not in used]
