"""Piecewise polynomial paths on stretches of a recording.

A path on a segment is its first state and its slope at each Gauss node. Integrating the polynomial through an
element's slopes gives the state anywhere, and to twice the order at the element's ends.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from symham.runtime.functionals import Array, Indices


@cache
def gauss(stages: int) -> tuple[Array, Array, Any]:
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
        numbers: (b, k): those of the elements in their mesh.
        stages: The nodes of an element.
    """

    samples: Indices
    times: Array
    edges: Array
    numbers: Indices
    stages: int

    @cached_property
    def node_times(self) -> Array:
        """(b, N)."""
        times = self.edges[:, :-1, None] + np.diff(self.edges)[:, :, None] * gauss(self.stages)[0]
        return times.reshape(len(times), -1)

    @cached_property
    def durations(self) -> Array:
        """(b, N): the time for which each node stands."""
        return (np.diff(self.edges)[:, :, None] * gauss(self.stages)[1]).reshape(len(self.edges), -1)

    @cached_property
    def at_nodes(self) -> Array:
        return self.integration(self.node_times)

    def integration(self, times: Array) -> Array:
        """(b, j, 1 + N): turns a path into its states at (b, j) times."""
        shares = self.shares(self._places(times).clip(-1, 1))
        weights = (shares * np.diff(self.edges)[:, None, :, None]).reshape(*times.shape, -1)
        return np.concatenate([np.ones((*times.shape, 1)), weights], axis=2)

    def shares(self, places: Array) -> Array:
        """(..., stages): the weight of each node in the integral up to places in (-1, 1), per unit length."""
        return legendre.legvander(places, self.stages) @ legendre.legint(gauss(self.stages)[2], lbnd=-1) / 2

    def slopes(self, path: Array) -> Array:
        """The (b, m, d) slopes at the samples of a (b, 1 + N, d) path: at an edge, the mean of both sides."""
        places = self._places(self.times)
        within = np.abs(places) <= 1 + 1e-9
        shares = legendre.legvander(places.clip(-1, 1), self.stages - 1) @ gauss(self.stages)[2]
        shares *= (within / within.sum(axis=2, keepdims=True))[..., None]
        return shares.reshape(*self.times.shape, -1) @ path[:, 1:]

    def condensed(self, x: Array) -> tuple[Array, Array]:
        """At most 1 + N orthonormal combinations of the samples, which hold all that they say of a path.

        Returns their (b, r, 1 + N) dependence on the path, and their (b, r, d) values.
        """
        design, values = self.integration(self.times), x[self.samples]
        if design.shape[1] <= (width := design.shape[2]):
            return design, values
        triangle: Any = np.linalg.qr(np.concatenate([design, values], axis=2), mode="r")
        return triangle[:, :width, :width], triangle[:, :width, width:]

    def _places(self, times: Array) -> Array:
        """(b, j, k): where each time lies for each element, which spans (-1, 1)."""
        return 2 * (times[:, :, None] - self.edges[:, None, :-1]) / np.diff(self.edges)[:, None, :] - 1
