"""Cuts the pieces of a recording into segments, and those into elements that each carry Gauss nodes.

A path on a segment is its first state and its slope at each node. Integrating the polynomial through an
element's slopes gives the state anywhere, to twice the order at the element's ends, which are samples.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from symham.runtime.functionals import Array, Indices
from symham.trajectories.recording import Recording
from symham.trajectories.resolution import Resolution

# A segment's unknowns are coupled densely, so these bound the work for one and the weights of all.
_UNKNOWNS_OF_SEGMENT = 240
_WEIGHTS, _MOST_WEIGHTS = 2e6, 8e6
_UNCOUPLED_NODES = 20
_BATCH_ENTRIES = 2**18


@cache
def _gauss(stages: int) -> tuple[Array, Array, Array]:
    """Nodes and weights on (0, 1), and the Legendre series of each node's Lagrange polynomial, as columns."""
    nodes, weights = legendre.leggauss(stages)
    return (nodes + 1) / 2, weights / 2, np.linalg.inv(legendre.legvander(nodes, stages - 1))


@dataclass(frozen=True, eq=False)
class Segments:
    """A batch of b segments, each with k elements, N nodes and m samples. Times count from a segment's start.

    Attributes:
        samples: (b, m) rows of the recording.
        times: (b, m): theirs.
        edges: (b, k + 1) times at which elements meet.
        stages: The nodes of an element.
    """

    samples: Indices
    times: Array
    edges: Array
    stages: int

    @cached_property
    def node_times(self) -> Array:
        """(b, N)."""
        times = self.edges[:, :-1, None] + np.diff(self.edges)[:, :, None] * _gauss(self.stages)[0]
        return times.reshape(len(times), -1)

    @cached_property
    def durations(self) -> Array:
        """(b, N): the time for which each node stands."""
        return (np.diff(self.edges)[:, :, None] * _gauss(self.stages)[1]).reshape(len(self.edges), -1)

    @cached_property
    def at_nodes(self) -> Array:
        return self.integration(self.node_times)

    def integration(self, times: Array) -> Array:
        """(b, j, 1 + N): turns a path into its states at (b, j) times."""
        series = legendre.legint(_gauss(self.stages)[2], lbnd=-1) / 2
        shares = legendre.legvander(self._places(times).clip(-1, 1), self.stages) @ series
        weights = (shares * np.diff(self.edges)[:, None, :, None]).reshape(*times.shape, -1)
        return np.concatenate([np.ones((*times.shape, 1)), weights], axis=2)

    def slopes(self, path: Array) -> Array:
        """The (b, m, d) slopes at the samples of a (b, 1 + N, d) path: at an edge, the mean of both sides."""
        places = self._places(self.times)
        within = np.abs(places) <= 1 + 1e-9
        shares = legendre.legvander(places.clip(-1, 1), self.stages - 1) @ _gauss(self.stages)[2]
        shares *= (within / within.sum(axis=2, keepdims=True))[..., None]
        return shares.reshape(*self.times.shape, -1) @ path[:, 1:]

    def condensed(self, x: Array) -> tuple[Array, Array]:
        """At most 1 + N orthonormal combinations of the samples, which hold all that they say of a path.

        Returns their (b, r, 1 + N) dependence on the path, and their (b, r, d) values.
        """
        design, values = self.integration(self.times), x[self.samples]
        if design.shape[1] <= (width := design.shape[2]):
            return design, values
        triangle = np.linalg.qr(np.concatenate([design, values], axis=2), mode="r")
        return triangle[:, :width, :width], triangle[:, :width, width:]

    def _places(self, times: Array) -> Array:
        """(b, j, k): where each time lies for each element, which spans (-1, 1)."""
        return 2 * (times[:, :, None] - self.edges[:, None, :-1]) / np.diff(self.edges)[:, None, :] - 1


@dataclass(frozen=True, eq=False)
class Mesh:
    """All segments. Neighbours share a sample.

    Attributes:
        batches: The segments, by shape.
        coupled: Whether there is room to follow how an error in one coordinate spreads to the others.
    """

    batches: tuple[Segments, ...]
    coupled: bool

    @classmethod
    def over(cls, recording: Recording, resolution: Resolution, dimension: int) -> "Mesh":
        edges, opens = _edges(recording, resolution.fine)
        lengths = np.diff(recording.times[edges])[~opens[1:]]
        turn = np.quantile(lengths, 0.95) / resolution.coarse
        is_dense = len(lengths) < len(recording.steps)
        stages = 5 if is_dense or turn > 0.4 else 4 if turn > 0.15 else 3
        # The rows of an element: one for each of its steps, or for each node if those are fewer.
        rows = min(len(recording.steps) / len(lengths), stages)
        weights = len(lengths) * rows * stages * dimension
        coupled = weights * dimension <= _MOST_WEIGHTS and stages * dimension <= _UNKNOWNS_OF_SEGMENT
        if coupled:
            elements = min(_UNKNOWNS_OF_SEGMENT / (stages * dimension), _WEIGHTS / (weights * dimension))
        else:
            elements = min(_UNCOUPLED_NODES / stages, _WEIGHTS / weights)
        starts, counts = _segments(opens, max(int(elements), 1))
        return cls(tuple(_batches(recording.times, edges, starts, counts, stages, dimension)), coupled)

    def split(self, rows: Array) -> list[Array]:
        """An array with a row for each node, as (b, N, ...) for each batch."""
        shapes = [batch.durations.shape for batch in self.batches]
        parts = np.split(rows, np.cumsum([b * n for b, n in shapes])[:-1])
        return [part.reshape(*shape, *rows.shape[1:]) for part, shape in zip(parts, shapes, strict=True)]


def _edges(recording: Recording, span: float) -> tuple[Indices, Any]:
    """The samples at which elements meet, about ``span`` apart, and whether each opens a piece."""
    (firsts, lasts), times = recording.pieces, recording.times
    piece = np.repeat(np.arange(len(firsts)), sizes := lasts - firsts + 1)
    samples = np.arange(len(piece)) + (firsts - np.cumsum(sizes) + sizes)[piece]
    opens = samples == firsts[piece]
    if span < 2 * np.median(recording.steps):
        return samples, opens
    durations = times[lasts] - times[firsts]
    shares = (times[samples] - times[firsts][piece]) / durations[piece]
    elements = np.floor(shares * np.ceil(durations / span)[piece] + 1e-9)
    kept = opens | (np.diff(elements, prepend=0) > 0)
    return samples[kept], opens[kept]


def _segments(opens: Any, most: int) -> tuple[Indices, Indices]:
    """The first edge and the number of elements of each segment. Those of one piece are equally long."""
    firsts = np.flatnonzero(opens)
    elements = np.diff(firsts, append=len(opens)) - 1
    piece = np.repeat(np.arange(len(firsts)), parts := -(-elements // most))
    number = np.arange(len(piece)) - (np.cumsum(parts) - parts)[piece]
    starts, ends = (firsts[piece] + (number + k) * elements[piece] // parts[piece] for k in (0, 1))
    return starts, ends - starts


def _batches(
    times: Array, edges: Indices, starts: Indices, counts: Indices, stages: int, dimension: int
) -> Iterator[Segments]:
    sizes = edges[starts + counts] - edges[starts] + 1
    for count, size in np.unique(np.column_stack([counts, sizes]), axis=0):
        alike, nodes = starts[(counts == count) & (sizes == size)], count * stages
        entries = nodes * max(size, dimension * min(nodes * dimension, _UNKNOWNS_OF_SEGMENT))
        for some in np.array_split(alike, min(-(-len(alike) * entries // _BATCH_ENTRIES), len(alike))):
            samples = edges[some, None] + np.arange(size)
            origins = times[samples[:, :1]]
            ends = times[edges[some[:, None] + np.arange(count + 1)]]
            yield Segments(samples, times[samples] - origins, ends - origins, stages)
