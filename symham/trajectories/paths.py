"""The estimate of where the system really was, and the evidence on the field that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from symham.dynamics import Dynamics
from symham.learning.evidence import Integrals
from symham.runtime.functionals import Array
from symham.runtime.threads import parallel_map
from symham.trajectories.coordinates import Coordinates
from symham.trajectories.mesh import Mesh, Segments
from symham.trajectories.shooting import Noise, Shot, Whitened
from symham.trajectories.splines import spline

_LONGEST_MOVE = 0.5  # In spreads. Beyond that, a linearisation says little.


@dataclass(frozen=True, eq=False)
class Paths:
    """A path along each segment of a mesh.

    Attributes:
        mesh: The segments.
        coordinates: Those of everything here.
        samples: (n, d).
        condensed: What `Segments.condensed` gives for each batch.
        paths: (b, 1 + N, d) for each batch.
        nodes: The states at all nodes, around which the dynamics are linearised. They never leave the chart.
        measured: How many of the first coordinates count as measured once the dynamics tie the others to them.
    """

    mesh: Mesh
    coordinates: Coordinates
    samples: Array
    condensed: Sequence[tuple[Array, Array]]
    paths: Sequence[Array]
    nodes: Array
    measured: int

    @classmethod
    def splined(
        cls, mesh: Mesh, coordinates: Coordinates, samples: Array, guide: Array | None = None
    ) -> "Paths":
        """Splines through the samples, or through a better guess of the states there."""
        condensed = parallel_map(lambda batch: batch.condensed(samples), mesh.batches)
        guides = condensed if guide is None else [batch.condensed(guide) for batch in mesh.batches]
        paths = [spline(batch, *rows) for batch, rows in zip(mesh.batches, guides, strict=True)]
        nearest = np.concatenate([samples[_nearest_samples(batch)] for batch in mesh.batches])
        nodes = coordinates.kept_inside(_at_nodes(mesh, paths), nearest)
        return cls(mesh, coordinates, samples, condensed, paths, nodes, samples.shape[1])

    def first_noise(self) -> Noise:
        """A guess under which each element counts for itself, and each coordinate by its speed."""
        slopes = np.concatenate([path[:, 1:].reshape(-1, path.shape[2]) for path in self.paths])
        element = np.median(np.concatenate([np.diff(batch.edges).ravel() for batch in self.mesh.batches]))
        moves = element**2 * np.mean(slopes**2, axis=0)
        moves = np.where(moves > 1e-12 * moves.max(), moves, moves.max()) + 1e-24
        density = len(self.samples) * self.mesh.batches[0].stages / len(self.nodes)
        return Noise(1e-3 * moves * density, 1e-2 * moves / element)

    def shots(self, dynamics: Dynamics | None) -> list[Shot]:
        """The linearisation of some dynamics around the nodes. Without any, it gives plain integrals."""
        mesh = self.mesh
        field = self.coordinates.field(dynamics, self.nodes) if dynamics else np.zeros_like(self.nodes)
        if not (dynamics and mesh.coupled):
            parts = zip(mesh.batches, self.condensed, mesh.split(field), strict=True)
            return [Shot.uncoupled(batch, *rows, f) for batch, rows, f in parts]
        jacobian = self.coordinates.jacobian(dynamics, self.nodes, field)

        def shot(part: Any) -> Shot:
            batch, (design, values), *linearisation = part
            return Shot.coupled(batch, design, values[:, :, : self.measured], *linearisation)

        arrays = map(mesh.split, (self.nodes, field, jacobian))
        return parallel_map(shot, zip(mesh.batches, self.condensed, *arrays, strict=True))

    def smoothed(self, shots: Sequence[Shot], noise: Noise) -> "Paths":
        """After one Gauss-Newton step towards the most likely paths."""
        paths = parallel_map(lambda shot: Whitened(shot, noise).path(), shots)
        moves = (_at_nodes(self.mesh, paths) - self.nodes).clip(-_LONGEST_MOVE, _LONGEST_MOVE)
        return replace(self, paths=paths, nodes=self.coordinates.kept_inside(self.nodes + moves, self.nodes))

    def evidence(self, shots: Sequence[Shot], noise: Noise) -> Integrals:
        """Rows of unit variance, in a group for each segment."""

        def rows(shot: Shot) -> tuple[Array, Array]:
            whitened = Whitened(shot, noise)
            return whitened.weights, whitened.values.ravel()

        weights, values = zip(*parallel_map(rows, shots), strict=True)
        states = self.coordinates.to_chart(self.nodes)
        matrix = _assembled(weights, self.mesh.split(np.arange(states.size).reshape(states.shape)))
        matrix.data /= self.coordinates.stretch(states).ravel()[matrix.indices]
        sizes = np.concatenate([np.full(len(w), w.shape[1] * w.shape[2]) for w in weights])
        return Integrals(states, matrix, np.concatenate(values), np.append(0, np.cumsum(sizes[sizes > 0])))

    def at_samples(self) -> Array:
        """The (n, d) states on the paths. A sample on two has their mean, and one on none stays as it is."""
        states = [
            batch.integration(batch.times) @ path
            for batch, path in zip(self.mesh.batches, self.paths, strict=True)
        ]
        return self.coordinates.kept_inside(gathered(self.mesh, states, self.samples), self.samples)


def gathered(mesh: Mesh, parts: Sequence[Array], default: Array) -> Array:
    """(b, m, d) values at each batch's samples, as a row for each sample."""
    totals, counts = np.zeros_like(default), np.zeros((len(default), 1))
    for batch, part in zip(mesh.batches, parts, strict=True):
        np.add.at(totals, batch.samples, part)
        np.add.at(counts, batch.samples, 1)
    return np.divide(totals, counts, out=default.copy(), where=counts > 0)


def _at_nodes(mesh: Mesh, paths: Sequence[Array]) -> Array:
    parts = zip(mesh.batches, paths, strict=True)
    return np.concatenate([(batch.at_nodes @ path).reshape(-1, path.shape[2]) for batch, path in parts])


def _nearest_samples(batch: Segments) -> Any:
    nearest = np.abs(batch.node_times[:, :, None] - batch.times[:, None, :]).argmin(axis=2)
    return np.take_along_axis(batch.samples, nearest, axis=1).ravel()


def _assembled(weights: Sequence[Array], columns: Sequence[Any]) -> csr_array:
    """One sparse matrix of each batch's (b, blocks, rows, n) weights, given the (b, N, d) columns of its nodes."""
    indices, lengths = [], []
    for block, places in zip(weights, columns, strict=True):
        count, blocks, rows, width = block.shape
        places = places.reshape(count, places.shape[1], blocks, -1).transpose(0, 2, 1, 3)
        indices.append(np.broadcast_to(places.reshape(count, blocks, 1, width), block.shape).ravel())
        lengths.append(np.full(count * blocks * rows, width))
    pointers = np.append(0, np.cumsum(np.concatenate(lengths)))
    entries = np.concatenate([block.ravel() for block in weights])
    shape = len(pointers) - 1, sum(places.size for places in columns)
    return csr_array((entries, np.concatenate(indices).astype(np.int32), pointers.astype(np.int32)), shape)
