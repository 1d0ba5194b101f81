"""Cuts the pieces of a recording into elements, which carry Gauss nodes, and joins those into segments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symham.runtime.functionals import Array, Indices
from symham.trajectories.recording import Recording
from symham.trajectories.resolution import Resolution
from symham.trajectories.segments import Segments

# A segment's unknowns are coupled densely, so these bound the work for one and the weights of all.
_UNKNOWNS_OF_SEGMENT = 240
_WEIGHTS, _MOST_WEIGHTS = 2e6, 8e6
_UNCOUPLED_NODES = 20
_FEWEST_ELEMENTS = 50
_BATCH_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class Mesh:
    """Elements, in the recording's order. A segment starts and ends at a sample, which neighbours share.

    Attributes:
        recording: The samples.
        starts: The row of the recording at which each element starts. A fraction lies between two samples.
        ends: Likewise where it ends.
        stages: The nodes of an element.
        dimension: That of the states.
        coupled: Whether there is room to follow how an error in one coordinate spreads to the others.
        longest: The most elements that a segment may have, if there is room.
    """

    recording: Recording
    starts: Array
    ends: Array
    stages: int
    dimension: int
    coupled: bool = True
    longest: float = np.inf

    @classmethod
    def over(cls, recording: Recording, resolution: Resolution, dimension: int) -> "Mesh":
        starts, ends = _elements(recording, min(resolution.fine, recording.steps.sum() / _FEWEST_ELEMENTS))
        turn = np.quantile(recording.times[ends] - recording.times[starts], 0.95) / resolution.coarse
        is_dense = len(starts) < len(recording.steps)
        stages = 5 if is_dense or turn > 0.4 else 4 if turn > 0.15 else 3
        mesh = cls(recording, starts.astype(float), ends.astype(float), stages, dimension)
        fits = mesh._weights <= _MOST_WEIGHTS and stages * dimension <= _UNKNOWNS_OF_SEGMENT
        return replace(mesh, coupled=fits)

    def halved(self, elements: Any) -> "Mesh":
        """With the elements of a mask cut in two, at a sample if they have one inside."""
        middles = (self.starts + self.ends)[elements] / 2
        middles = np.where((self.ends - self.starts)[elements] > 1, np.floor(middles), middles)
        starts, ends = (np.sort(np.append(rows, middles)) for rows in (self.starts, self.ends))
        return replace(self, starts=starts, ends=ends)

    def within(self, recording: Recording) -> "Mesh":
        """On the same samples with more cuts. Elements across one of those are dropped."""
        cuts = np.append(0, np.cumsum(~recording.joined))
        kept = cuts[np.floor(self.starts).astype(int)] == cuts[np.ceil(self.ends).astype(int)]
        return replace(self, recording=recording, starts=self.starts[kept], ends=self.ends[kept])

    @cached_property
    def batches(self) -> tuple[Segments, ...]:
        """The segments, by shape."""
        firsts = self._first_elements()
        counts = np.diff(firsts, append=len(self.starts))
        sizes = (self.ends[firsts + counts - 1] - self.starts[firsts] + 1).astype(int)
        shapes = np.unique(np.column_stack([counts, sizes]), axis=0)
        return tuple(b for k, m in shapes for b in self._batches(firsts[(counts == k) & (sizes == m)], k, m))

    @cached_property
    def elements(self) -> Indices:
        """The numbers of the elements, batch after batch. Nodes are kept in this order."""
        return np.concatenate([batch.numbers.ravel() for batch in self.batches])

    def split(self, rows: Any) -> list[Any]:
        """An array with a row for each node, as (b, N, ...) for each batch."""
        shapes = [batch.durations.shape for batch in self.batches]
        parts = np.split(rows, np.cumsum([b * n for b, n in shapes])[:-1])
        return [part.reshape(*shape, *rows.shape[1:]) for part, shape in zip(parts, shapes, strict=True)]

    def gathered(self, parts: Sequence[Array], default: Array) -> Array:
        """Each batch's (b, m, d) values at its samples, as (n, d). A shared sample gets their mean."""
        totals, counts = np.zeros_like(default), np.zeros((len(default), 1))
        for batch, part in zip(self.batches, parts, strict=True):
            np.add.at(totals, batch.samples, part)
            np.add.at(counts, batch.samples, 1)
        return np.divide(totals, counts, out=default.copy(), where=counts > 0)

    @property
    def _weights(self) -> float:
        """How many there would be with one element to a segment. Its rows are its steps, or its nodes."""
        rows = np.minimum(self.ends - self.starts, self.stages).sum() * self.dimension
        return rows * self.stages * (self.dimension if self.coupled else 1)

    def _first_elements(self) -> Indices:
        """Those of the segments, which are as long as there is room for, and about equal within a piece."""
        nodes = _UNKNOWNS_OF_SEGMENT / self.dimension if self.coupled else _UNCOUPLED_NODES
        most = max(int(min(nodes / self.stages, _WEIGHTS / self._weights, self.longest)), 1)
        opening = np.flatnonzero(np.append(True, self.starts[1:] != self.ends[:-1]))
        sizes = np.diff(opening, append=len(self.starts))
        piece = np.repeat(np.arange(len(sizes)), parts := -(-sizes // most))
        number = np.arange(len(piece)) - (np.cumsum(parts) - parts)[piece]
        at_sample = np.maximum.accumulate(np.where(self.starts % 1 == 0, np.arange(len(self.starts)), 0))
        return np.unique(at_sample[opening[piece] + number * sizes[piece] // parts[piece]])

    def _batches(self, firsts: Indices, count: int, size: int) -> Iterator[Segments]:
        """The segments with these first elements, which all have so many elements and samples."""
        nodes, d = count * self.stages, self.dimension
        entries = len(firsts) * nodes * max(size, nodes * d * (d if self.coupled else 1))
        for some in np.array_split(firsts, min(-(-entries // _BATCH_ENTRIES), len(firsts))):
            numbers = some[:, None] + np.arange(count)
            samples = self.starts[some, None].astype(int) + np.arange(size)
            times = self.recording.times[samples] - self.recording.times[samples[:, :1]]
            places = np.column_stack([self.starts[numbers], self.ends[numbers[:, -1]]]) - samples[:, :1]
            before, after = (np.take_along_axis(times, f(places).astype(int), 1) for f in (np.floor, np.ceil))
            yield Segments(samples, times, before + places % 1 * (after - before), numbers, self.stages)


def _elements(recording: Recording, span: float) -> tuple[Indices, Indices]:
    """The first and the last sample of elements that are about ``span`` long, or one step."""
    steps, times = np.flatnonzero(recording.joined), recording.times
    if span < 2 * np.median(recording.steps):
        return steps, steps + 1
    firsts, lasts = recording.pieces
    piece = np.repeat(np.arange(len(firsts)), lasts - firsts)
    durations = times[lasts] - times[firsts]
    middles = (times[steps] + times[steps + 1]) / 2 - times[firsts][piece]
    number = np.floor(middles * (np.ceil(durations / span) / durations)[piece])
    opens = np.append(True, (np.diff(number) != 0) | (np.diff(piece) != 0))
    return steps[opens], steps[np.roll(opens, -1)] + 1
