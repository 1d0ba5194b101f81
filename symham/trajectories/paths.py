"""The estimate of where the system really was, and the evidence on the field that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from symham.dynamics.field import Field
from symham.learning.integrals import Integrals
from symham.runtime.functionals import Array, Indices
from symham.runtime.threads import parallel_map
from symham.trajectories.coordinates import Coordinates
from symham.trajectories.mesh import Mesh
from symham.trajectories.shooting import Noise, Shot, Whitened
from symham.trajectories.splines import spline

# In spreads: how far a linearisation is trusted, and how far beyond the samples a node may lie.
_LONGEST_MOVE, _MARGIN = 0.5, 2.0


@dataclass(frozen=True, eq=False)
class Paths:
    """The states at the nodes of a mesh, around which dynamics are linearised. They never leave the chart.

    Attributes:
        mesh: The segments.
        coordinates: Those of everything here.
        samples: (n, d).
        condensed: What `Segments.condensed` gives for each batch.
        nodes: (nodes, d), batch after batch.
        measured: How many of the first coordinates are compared with the samples.
    """

    mesh: Mesh
    coordinates: Coordinates
    samples: Array
    condensed: Sequence[tuple[Array, Array]]
    nodes: Array
    measured: int

    @classmethod
    def splined(cls, mesh: Mesh, coordinates: Coordinates, samples: Array) -> "Paths":
        condensed = parallel_map(lambda batch: batch.condensed(samples), mesh.batches)
        splines = [spline(batch, *rows) for batch, rows in zip(mesh.batches, condensed, strict=True)]
        starts = np.repeat(mesh.starts[mesh.elements].astype(int), mesh.stages)
        nodes = coordinates.kept_inside(_at_nodes(mesh, splines), samples[starts])
        return cls(mesh, coordinates, samples, condensed, nodes, samples.shape[1])

    def on(self, mesh: Mesh) -> "Paths":
        """Splines on another mesh."""
        return replace(Paths.splined(mesh, self.coordinates, self.samples), measured=self.measured)

    def first_noise(self) -> Noise:
        """A guess under which each element counts for itself, and each coordinate by its speed."""
        stages, d = self.mesh.stages, self.nodes.shape[1]
        moves = np.mean(np.ptp(self.nodes.reshape(-1, stages, d), axis=1) ** 2, axis=0)
        moves = np.where(moves > 1e-16 * moves.max(), moves, moves.max()) + 1e-24
        element = np.median(np.concatenate([np.diff(batch.edges).ravel() for batch in self.mesh.batches]))
        density = len(self.samples) * stages / len(self.nodes)
        return Noise(1e-3 * moves * density, 1e-2 * moves / element)

    def integrals(self, noise: Noise) -> Integrals:
        """Plain integrals over single elements. A sample of these is scattered over all the data."""
        paths = self.regrouped(1)
        parts = zip(paths.mesh.batches, paths.condensed, paths.mesh.split(0 * paths.nodes), strict=True)
        return paths.evidence([Whitened(Shot.uncoupled(batch, *rows, f), noise) for batch, rows, f in parts])

    def regrouped(self, longest: float) -> "Paths":
        """The same nodes, in segments of at most so many elements."""
        mesh, d = replace(self.mesh, longest=longest), self.nodes.shape[1]
        by_element = self.nodes.reshape(-1, mesh.stages, d)[np.argsort(self.mesh.elements)]
        condensed = [batch.condensed(self.samples) for batch in mesh.batches]
        return replace(self, mesh=mesh, condensed=condensed, nodes=by_element[mesh.elements].reshape(-1, d))

    def shots(self, dynamics: Field) -> list[Shot]:
        """The linearisation of some dynamics around the nodes."""
        mesh, field = self.mesh, self.coordinates.field(dynamics, self.nodes)
        if not mesh.coupled:
            parts = zip(mesh.batches, self.condensed, mesh.split(field), strict=True)
            return [Shot.uncoupled(batch, *rows, part) for batch, rows, part in parts]

        def shot(part: Any) -> Shot:
            batch, (design, values), *linearisation = part
            return Shot.coupled(batch, design, values[:, :, : self.measured], *linearisation)

        arrays = map(mesh.split, (self.nodes, field, self.coordinates.jacobian(dynamics, self.nodes, field)))
        return parallel_map(shot, zip(mesh.batches, self.condensed, *arrays, strict=True))

    def move_to(self, paths: Sequence[Array]) -> Array:
        """The change of the nodes towards each batch's (b, 1 + N, d) paths, within limits."""
        low, high = self.samples.min(axis=0) - _MARGIN, self.samples.max(axis=0) + _MARGIN
        return (_at_nodes(self.mesh, paths).clip(low, high) - self.nodes).clip(-_LONGEST_MOVE, _LONGEST_MOVE)

    def moved(self, move: Array) -> "Paths":
        return replace(self, nodes=self.coordinates.kept_inside(self.nodes + move, self.nodes))

    def evidence(self, whitened: Sequence[Whitened]) -> Integrals:
        """Rows of unit variance, in a group for each segment."""
        weights, states = [batch.weights for batch in whitened], self.coordinates.to_chart(self.nodes)
        matrix = _assembled(weights, self.mesh.split(np.arange(states.size).reshape(states.shape)))
        matrix.data /= self.coordinates.stretch(states).ravel()[matrix.indices]
        sizes = np.concatenate([np.full(len(w), w.shape[1] * w.shape[2]) for w in weights])
        values = np.concatenate([batch.values.ravel() for batch in whitened])
        return Integrals(states, matrix, values, np.append(0, np.cumsum(sizes[sizes > 0])))

    def at_samples(self, paths: Sequence[Array]) -> Array:
        """The (n, d) states on some paths. A sample on none stays as it is."""
        parts = zip(self.mesh.batches, paths, strict=True)
        states = self.mesh.gathered(
            [batch.integration(batch.times) @ path for batch, path in parts], self.samples
        )
        return self.coordinates.kept_inside(states, self.samples)


def _at_nodes(mesh: Mesh, paths: Sequence[Array]) -> Array:
    parts = zip(mesh.batches, paths, strict=True)
    return np.concatenate([(batch.at_nodes @ path).reshape(-1, path.shape[2]) for batch, path in parts])


def _assembled(weights: Sequence[Array], columns: Sequence[Indices]) -> csr_array:
    """One sparse matrix of each batch's (b, blocks, rows, n) weights, given its nodes' (b, N, d) columns."""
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
