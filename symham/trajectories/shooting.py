"""The model, linearised around a path, as a chain of elements for the Kalman filter.

The slopes at an element's nodes obey k = f + J (states - x) + w, where f is the field on the path x and w is
what the model misses on that element. The readings and the end state are then linear in f, in w and in the
first state.

A system that is too large for that is taken a coordinate at a time, with J left out. So arrays start with an
axis of N *blocks* of b coordinates: one for each element, or one for each element and coordinate.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symham.dynamics.field import Field
from symham.errors import InputError
from symham.runtime.functionals import Array, Indices
from symham.runtime.threads import chunks, parallel_map
from symham.trajectories.grid import Grid

_BY_BLOCK = ("jacobian", "propagator", "weights", "transitions", "offsets")


@dataclass(frozen=True, eq=False)
class Shot:
    """A linearisation. The r rows of a block are its m readings and its end state.

    Attributes:
        grid: The elements and their data.
        path: (n, 1 + s, d).
        dynamics: The model.
        field: (n, s, d): f.
        jacobian: (N, b s, b): J, coordinate by coordinate and then node by node, like all such axes.
        propagator: (N, b s, b s): turns f - J x + w and the first state's pull into the slopes.
        weights: (N, r, b s): turns them into the rows.
        transitions: (N, r, b): the rows' dependence on the first state.
        offsets: (N, r): the rows for f = 0 and w = 0, less the values that were read.
    """

    grid: Grid
    path: Array
    dynamics: Field
    field: Array
    jacobian: Array
    propagator: Array
    weights: Array
    transitions: Array
    offsets: Array

    @classmethod
    def around(cls, grid: Grid, path: Array, dynamics: Field) -> "Shot":
        nodes, b = path[:, 1:], grid.block
        field = grid.field(dynamics, nodes)
        count, stages = len(path) * grid.stride, nodes.shape[1]
        jacobian = (
            grid.jacobian(dynamics, nodes, field).swapaxes(1, 2).reshape(count, -1, b)
            if grid.stride == 1
            else np.zeros((count, stages, 1))
        )
        misses, outputs = _outputs(grid, path, dynamics)
        lengths = np.repeat(grid.mesh.lengths, grid.stride)[:, None, None]
        integrals = np.tile(grid.mesh.scheme.integrals[1:], (b, 1))
        propagator = np.empty((count, b * stages, b * stages))
        weights = np.empty((count, outputs.shape[1], b * stages))

        def collocate(some: slice) -> None:
            feedback = (lengths[some] * jacobian[some])[..., None] * integrals[:, None]
            propagator[some] = np.linalg.inv(np.eye(b * stages) - feedback.reshape(propagator[some].shape))
            reach = outputs[some, :, :, None] * grid.reach[some, :, None]
            weights[some] = reach.reshape(weights[some].shape) @ propagator[some]

        parallel_map(collocate, chunks(count, 1000 + (b * stages) ** 3))
        transitions = outputs + weights @ jacobian
        offsets = misses - applied(weights, _pull(jacobian, nodes))
        opens = np.repeat(grid.mesh.opens, grid.stride)
        offsets[opens] += applied(transitions[opens], path[:, 0].reshape(-1, b)[opens])
        if not np.isfinite(offsets).all():
            raise InputError("The model or a measured quantity is not finite on the path of the samples.")
        return cls(grid, path, dynamics, field, jacobian, propagator, weights, transitions, offsets)

    def take(self, elements: Indices, opens: Any) -> "Shot":
        """On some elements. Each that opened a piece must still do so."""
        grid, stride = self.grid.take(elements, opens), self.grid.stride
        blocks = (elements[:, None] * stride + np.arange(stride)).ravel()
        arrays = {name: getattr(self, name)[blocks] for name in _BY_BLOCK}
        starts = self.path[elements, 0] * (opens & ~self.grid.mesh.opens[elements])[:, None]
        arrays["offsets"] += applied(arrays["transitions"], starts.reshape(-1, grid.block))
        return Shot(grid, self.path[elements], self.dynamics, self.field[elements], **arrays)

    def obeyed(self) -> "Shot":
        """For a path that is known to obey the model, and whose grid holds what it misses of the readings."""
        count, starts = len(self.offsets), self.path[:, 0] * ~self.grid.mesh.opens[:, None]
        rows = np.hstack([-self.grid.readings.values.reshape(count, -1), self.path[:, -1]])
        excess = self.effects(self.field, self.dynamics)[..., 0] + applied(self.transitions, starts) - rows
        return replace(self, offsets=self.offsets - excess)

    def by_block(self, columns: Array) -> Array:
        """(n, s, d, k) columns at the nodes of some elements, as (N, b s, k)."""
        return columns.swapaxes(1, 2).reshape(-1, self.weights.shape[2], columns.shape[3])

    def effects(self, field: Array, dynamics: Field) -> Array:
        """(N, r, 1): the rows under a model, whose field at the nodes is given."""
        rows, sensors = (
            self.offsets + applied(self.weights, self.by_block(field[..., None])[..., 0]),
            self.grid.sensors,
        )
        if dynamics is not self.dynamics and sensors.direct.min() < 0:
            x, present = self.grid.at_readings(self.path), self.grid.readings.weights > 0
            change = sensors.at_readings(dynamics, x)[0] - sensors.at_readings(self.dynamics, x)[0]
            rows[:, : -self.grid.block] += (change * present).reshape(len(rows), -1)
        return rows[..., None]

    def path_from(self, starts: Array, field: Array) -> Array:
        """That from (N, b) first states, which count from the present path's where a piece opens."""
        mesh, (count, _, d) = self.grid.mesh, self.path.shape
        starts = starts.reshape(count, 1, d) + self.path[:, :1] * mesh.opens[:, None, None]
        forcing = self.by_block(field[..., None])[..., 0] + _pull(self.jacobian, starts - self.path[:, 1:])
        slopes = applied(self.propagator, forcing).reshape(count, d, -1)
        return starts + mesh.lengths[:, None, None] * np.einsum("ps,nds->npd", mesh.scheme.integrals, slopes)


def applied(matrices: Array, vectors: Array) -> Any:
    return np.einsum("nij,nj->ni", matrices, vectors)


def _pull(jacobian: Array, x: Array) -> Array:
    """(N, b s): J x at each node."""
    (count, _, b), stages = jacobian.shape, x.shape[1]
    x = x.swapaxes(1, 2).reshape(count, b, stages)
    return np.einsum("nisj,njs->nis", jacobian.reshape(count, b, stages, b), x).reshape(count, -1)


def _outputs(grid: Grid, path: Array, dynamics: Field) -> tuple[Array, Array]:
    """The rows as affine functions of the state at their places: (N, r) constants and (N, r, b) slopes."""
    readings, b = grid.readings, grid.block
    present = readings.weights > 0
    if grid.stride > 1 or grid.sensors.direct.min() >= 0:
        misses = -readings.values
        slopes = (np.eye(b)[grid.sensors.direct, None] if grid.stride == 1 else 1.0) * present[..., None]
    else:
        x = grid.at_readings(path)
        values, slopes = grid.sensors.at_readings(dynamics, x)
        slopes = slopes * present[..., None]
        misses = (values - readings.values) * present - np.einsum("nctd,nctd->nct", slopes, x)
    count = len(path) * grid.stride
    return (
        np.hstack([misses.reshape(count, -1), np.zeros((count, b))]),
        np.hstack([slopes.reshape(count, -1, b), np.broadcast_to(np.eye(b), (count, b, b))]),
    )
