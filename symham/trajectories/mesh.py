"""Cuts the pieces of a recording into elements, on each of which a path is one polynomial.

A path is an (n, 1 + s, d) array: each element's first state, and its states at s Radau nodes. Collocation at
those nodes has order 2s - 1, and damps what is too stiff to follow.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from symham.runtime.functionals import Array, Indices
from symham.solvers.sources import spread_choice
from symham.trajectories.recording import Recording
from symham.trajectories.resolution import Resolution

_FEWEST_ELEMENTS = 100
_LONG_RECORD = 5000  # Elements.


@dataclass(frozen=True, eq=False)
class Scheme:
    """Radau collocation on (0, 1).

    Attributes:
        nodes: (s,), of which the last is 1.
    """

    nodes: Array

    @staticmethod
    @cache
    def of(stages: int) -> "Scheme":
        roots = legendre.legroots([*[0] * (stages - 1), -1, 1])
        return Scheme(np.append((roots[:-1] + 1) / 2, 1))

    @cached_property
    def points(self) -> Array:
        """The places at which a path is held."""
        return np.append(0, self.nodes)

    @cached_property
    def integrals(self) -> Any:
        """(1 + s, s): turns the slopes at the nodes into the changes up to the points."""
        stages = len(self.nodes)
        primitives = legendre.legint(_lagrange(self.nodes), lbnd=-1) / 2
        return legendre.legvander(2 * self.points - 1, stages) @ primitives

    def from_points(self, places: Array) -> Any:
        """(..., 1 + s): turns a path's points into its states at some places."""
        return legendre.legvander(2 * places - 1, len(self.nodes)) @ _lagrange(self.points)

    def from_nodes(self, places: Array) -> Any:
        """(..., s): likewise for values that are held at the nodes alone."""
        return legendre.legvander(2 * places - 1, len(self.nodes) - 1) @ _lagrange(self.nodes)

    def slopes(self, places: Array) -> Any:
        """(..., 1 + s): turns a path's points into its slopes at some places."""
        derivatives = 2 * legendre.legder(_lagrange(self.points))
        return legendre.legvander(2 * places - 1, len(self.nodes) - 1) @ derivatives


def _lagrange(places: Array) -> Array:
    """The Legendre series of the Lagrange polynomials, as columns."""
    return np.asarray(np.linalg.inv(legendre.legvander(2 * places - 1, len(places) - 1)), float)


@dataclass(frozen=True, eq=False)
class Mesh:
    """Elements, in the recording's order. One that does not start where the last ended opens a piece.

    Attributes:
        recording: The samples.
        starts: The row of the recording at which each element starts. A fraction lies between two samples.
        ends: Likewise where it ends.
        opens: Whether it opens a piece.
        scheme: The nodes of an element.
    """

    recording: Recording
    starts: Array
    ends: Array
    opens: Any
    scheme: Scheme

    @classmethod
    def over(cls, recording: Recording, resolution: Resolution) -> "Mesh":
        starts, ends = _elements(recording, min(resolution.fine, recording.steps.sum() / _FEWEST_ELEMENTS))
        turn = np.quantile(recording.times[ends] - recording.times[starts], 0.95) / resolution.coarse
        is_dense = len(starts) < len(recording.steps)
        stages = 5 if is_dense or (turn > 0.15 and len(starts) < _LONG_RECORD) else 4 if turn > 0.05 else 3
        opens = np.append(True, starts[1:] != ends[:-1])
        return cls(recording, starts.astype(float), ends.astype(float), opens, Scheme.of(stages))

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def lengths(self) -> Array:
        """(n,) durations."""
        return self.time_at(self.ends) - self.time_at(self.starts)

    @property
    def usual_length(self) -> float:
        """The mean duration of an element, where those between the same two samples count as one."""
        return float(self.lengths.sum() / max(np.count_nonzero(self.starts % 1 == 0), 1))

    @cached_property
    def times(self) -> Array:
        """(n, 1 + s): those of a path's points. Each element ends exactly where the next starts."""
        shares = self.scheme.points
        return np.outer(self.time_at(self.starts), 1 - shares) + np.outer(self.time_at(self.ends), shares)

    def time_at(self, rows: Array) -> Array:
        times, before = self.recording.times, rows.astype(int)
        return times[before] + (rows - before) * (times[np.ceil(rows).astype(int)] - times[before])

    @cached_property
    def samples(self) -> tuple[Indices, Indices, Array]:
        """The rows that lie on the mesh, the element of each, and its place there, from 0 to 1."""
        firsts = np.where(self.opens, np.ceil(self.starts), np.floor(self.starts) + 1).astype(int)
        counts = np.floor(self.ends).astype(int) + 1 - firsts
        elements = np.repeat(np.arange(len(self)), counts)
        rows = np.arange(len(elements)) + (firsts + counts - np.cumsum(counts))[elements]
        times = self.recording.times[rows] - self.time_at(self.starts)[elements]
        return rows, elements, times / self.lengths[elements]

    def at_samples(self, path: Array) -> Array:
        """A path's states at the rows that lie on the mesh."""
        return np.einsum("np,npd->nd", self._to_samples, path[self.samples[1]])

    @cached_property
    def _to_samples(self) -> Array:
        return self.scheme.from_points(self.samples[2])

    def halved(self, chosen: Any) -> tuple["Mesh", Indices]:
        """With some elements cut in two, at a sample if they have one inside; and each element's parent."""
        middles = (self.starts + self.ends)[chosen] / 2
        middles = np.where((self.ends - self.starts)[chosen] > 1, np.floor(middles), middles)
        starts, ends = (np.sort(np.append(rows, middles)) for rows in (self.starts, self.ends))
        parents = np.repeat(np.arange(len(self)), 1 + chosen)
        opens = self.opens[parents] & (starts == self.starts[parents])
        return replace(self, starts=starts, ends=ends, opens=opens), parents

    def inherited(self, coarser: "Mesh", parents: Indices, path: Array) -> Array:
        """A path on a coarser mesh, on this one."""
        offsets = self.time_at(self.starts) - coarser.time_at(coarser.starts)[parents]
        times = offsets[:, None] + self.lengths[:, None] * self.scheme.points
        return self.scheme.from_points(times / coarser.lengths[parents, None]) @ path[parents]

    def stretches(self, length: float, most: float = np.inf) -> tuple[Indices, Any]:
        """A spread sample of about ``most`` elements, in stretches up to a length, and which open one.

        Elements between the same two samples count as one.
        """
        counts = np.cumsum(whole := (self.starts % 1 == 0) | self.opens) - 1
        firsts = counts[self.opens]
        sizes, piece = np.diff(firsts, append=whole.sum()), np.cumsum(self.opens) - 1
        parts = np.ceil(sizes / length).clip(1).astype(int)
        number = (counts - firsts[piece]) * parts[piece] // sizes[piece]
        opens = self.opens | (np.diff(number, prepend=0) != 0)
        count = int(opens.sum())
        kept = spread_choice(count, int(np.clip(count * most / len(self), 1, count)))
        elements = np.flatnonzero(np.isin(np.cumsum(opens) - 1, kept))
        return elements, opens[elements]

    def take(self, elements: Indices | slice, opens: Any) -> "Mesh":
        return replace(self, starts=self.starts[elements], ends=self.ends[elements], opens=opens)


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
