"""A mesh with its data: all that a linearisation needs beside a path and a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from scipy.sparse import csr_array

from symham.dynamics.field import Field
from symham.learning.frames import conditions_routine
from symham.learning.integrals import Integrals
from symham.runtime.functionals import Array, Indices
from symham.trajectories.drive import Drive
from symham.trajectories.mesh import Mesh
from symham.trajectories.readings import Readings
from symham.trajectories.sensors import Sensors
from symham.trajectories.switches import Switches

_MOST_COUPLED = 240  # Unknowns of an element, whose cube is the work on it.


@dataclass(frozen=True, eq=False)
class Grid:
    """Elements with their readings. All states and fields here are scaled.

    Attributes:
        mesh: The n elements.
        sensors: What is read.
        readings: What was read.
        slack: (n,): the size of a jump of the state that is allowed in each element, such as a kick.
        switches: The signs in the forces.
        inputs: (n, s, k) at the nodes: the lines that stand for those, the model's inputs and `time`.
    """

    mesh: Mesh
    sensors: Sensors
    readings: Readings
    slack: Array
    switches: Switches
    inputs: Array

    @cached_property
    def stride(self) -> int:
        """The number of blocks to an element."""
        d = len(self.sensors.coordinates)
        return d if self.sensors.is_complete and d * len(self.mesh.scheme.nodes) > _MOST_COUPLED else 1

    @property
    def block(self) -> int:
        return len(self.sensors.coordinates) // self.stride

    @cached_property
    def _to_readings(self) -> Array:
        return self.mesh.scheme.from_points(self.readings.places)

    @cached_property
    def reach(self) -> Array:
        """(N, r, s): turns a block's slopes into the change up to each reading, and up to its end."""
        integrals, count = self.mesh.scheme.integrals, len(self.mesh) * self.stride
        readings = self._to_readings.reshape(count, -1, len(integrals)) @ integrals
        ends = np.broadcast_to(integrals[-1], (count, self.block, integrals.shape[1]))
        return np.hstack([readings, ends]) * np.repeat(self.mesh.lengths, self.stride)[:, None, None]

    def at_readings(self, path: Array) -> Array:
        """(n, c, t, d)."""
        return self._to_readings @ path[:, None]

    def take(self, elements: Indices | slice, opens: Any) -> "Grid":
        mesh, readings = self.mesh.take(elements, opens), self.readings.take(elements)
        return replace(
            self, mesh=mesh, readings=readings, slack=self.slack[elements], inputs=self.inputs[elements]
        )

    def driven(self, drive: Drive, dynamics: Field, path: Array) -> "Grid":
        """With the inputs worked out for its mesh."""
        inputs = np.pad(drive.at_nodes(self.mesh), ((0, 0), (0, 0), (self.switches.width, 0)))
        return replace(self, inputs=inputs).switched(dynamics, path, fresh=True)

    def switched(self, dynamics: Field, path: Array, fresh: bool = False, blur: float = 0.0) -> "Grid":
        """With the switches' lines moved to a path."""
        if not (width := self.switches.width):
            return self
        points = self.points(path[:, 1:], None, dynamics).reshape(*self.inputs.shape[:2], -1)
        lines = self.switches.lines(dynamics, points, fresh, blur)
        return replace(self, inputs=np.concatenate([lines, self.inputs[..., width:]], axis=2))

    def crossed(self, dynamics: Field, path: Array) -> "Grid":
        """With the lines for a path that crosses the switches, and sticks to them, exactly."""
        if not self.switches.width:
            return self
        points = self.points(path, self.mesh.scheme.points, dynamics).reshape(*path.shape[:2], -1)
        lines = self.switches.exact_lines(dynamics, points, self.mesh)
        return replace(self, inputs=np.concatenate([lines, self.inputs[..., self.switches.width :]], axis=2))

    def field(self, dynamics: Field, x: Array, places: Array | None = None) -> Array:
        """The rates of (n, s, d) states at the nodes, or at other places in each element."""
        z, inputs = dynamics.split(self.points(x, places, dynamics))
        return (dynamics.vector_field(z, inputs) / self.sensors.states.stretch(z)).reshape(x.shape)

    def jacobian(self, dynamics: Field, x: Array, field: Array, places: Array | None = None) -> Array:
        """(n, s, d, d): the derivative of those rates."""
        z, inputs = dynamics.split(self.points(x, places, dynamics))
        scales, diagonal = self.sensors.states, np.arange(x.shape[2])
        stretch = scales.stretch(z)
        jacobian = (dynamics.jacobian(z, inputs) * (stretch[:, None, :] / stretch[:, :, None])).reshape(
            *x.shape, -1
        )
        jacobian[..., diagonal, diagonal] -= field * scales.spreads * scales.logarithmic
        return jacobian

    def integrals(self, x: Array, weights: csr_array, values: Array, boundaries: Indices) -> Integrals:
        """Rows that are weighted sums of the scaled field at (n, s, d) states, in the chart's own terms."""
        z = self.points(x)
        entries = weights.data / self.sensors.states.stretch(z[:, : x.shape[2]]).ravel()[weights.indices]
        return Integrals(
            z, csr_array((entries, weights.indices, weights.indptr), weights.shape), values, boundaries
        )

    def sensitivities(self, dynamics: Field, path: Array, free: Sequence[sp.Symbol]) -> Array:
        """(N, m, p): the readings' own dependence on some parameters."""
        slopes = self.sensors.at_readings(dynamics, self.at_readings(path), free)[1][..., path.shape[2] :]
        return (slopes * (self.readings.weights > 0)[..., None]).reshape(len(path), -1, len(free))

    def kept_inside(self, dynamics: Field, x: Array, fallback: Array) -> Array:
        """The states, each replaced by its fallback if it is not in the chart."""
        inside: Any = np.isfinite(x).all(axis=-1)
        if (chart := dynamics.system.chart).conditions:
            inside &= conditions_routine(chart)(self._states(x)).all(axis=1).reshape(inside.shape)
        return np.where(inside[..., None], x, fallback)

    def points(self, x: Array, places: Array | None = None, dynamics: Field | None = None) -> Array:
        """The states in the chart, each followed by its inputs. With no kernel, a model may lack `time`."""
        if not self.inputs.size:
            return self._states(x)
        inputs = self.inputs[..., : dynamics and len(dynamics.form.inputs)]
        inputs = inputs if places is None else self.mesh.scheme.from_nodes(places) @ inputs
        states = self._states(x)
        return np.hstack([states, inputs.reshape(len(states), inputs.shape[2])])

    def _states(self, x: Array) -> Array:
        return self.sensors.states.unscaled(x.reshape(-1, x.shape[-1]))
