"""A recording made ready to fit: unwrapped, scaled, with its time scales and with any missing velocities."""

from dataclasses import dataclass, replace

import numpy as np

from symham.dynamics.field import Field
from symham.errors import InputError
from symham.learning.frames import check_states
from symham.runtime.functionals import Array
from symham.trajectories.coordinates import Coordinates
from symham.trajectories.mesh import Mesh
from symham.trajectories.paths import Paths
from symham.trajectories.recording import Recording
from symham.trajectories.resolution import Resolution
from symham.trajectories.splines import followed, spline

_LONG_STEP = 2.2  # Times the median. Such a step is a gap if the motion turns far in it.


@dataclass(frozen=True, eq=False)
class Measurements:
    """The data of a fit.

    Attributes:
        recording: As given, and parted at every gap.
        resolution: Its time scales.
        coordinates: Those in which paths are drawn.
        states: (n, d) in the chart, unwrapped. Missing velocities are the slopes of a spline.
    """

    recording: Recording
    resolution: Resolution
    coordinates: Coordinates
    states: Array

    @classmethod
    def of(cls, recording: Recording, dynamics: Field) -> "Measurements":
        chart, values = dynamics.system.chart, recording.values
        coordinates = Coordinates.of(chart, values)
        states = coordinates.unwrapped(values, recording.joined)
        resolution = Resolution.of(recording, coordinates.from_chart(states))
        longest = max(_LONG_STEP * np.median(recording.steps), 1.5 * resolution.coarse)
        given = cls(recording.cut(np.diff(recording.times) > longest), resolution, coordinates, states)
        complete = given if values.shape[1] == chart.dimension else given._with_velocities()
        complete._check_states(dynamics)
        return complete

    def mesh(self) -> Mesh:
        mesh = Mesh.over(self.recording, self.resolution, self.coordinates.chart.dimension)
        return followed(mesh, self.coordinates.from_chart(self.states))

    def splined(self) -> Paths:
        return Paths.splined(self.mesh(), self.coordinates, self.coordinates.from_chart(self.states))

    def as_given(self, x: Array) -> Array:
        """(n, d) states at the samples in the chart, with each angle on the turn on which it was given."""
        states, given = self.coordinates.to_chart(x), self.recording.values
        states[:, : given.shape[1]] += given - self.states[:, : given.shape[1]]
        return states

    def _with_velocities(self) -> "Measurements":
        firsts, lasts = self.recording.pieces
        if (lasts - firsts).max() < 2:
            raise InputError(
                "Positions alone show a force only in runs of three or more samples without a gap."
            )
        mesh, x = self.mesh(), self.coordinates.from_chart(self.states)
        slopes = [batch.slopes(spline(batch, *batch.condensed(x))) for batch in mesh.batches]
        velocities = mesh.gathered(slopes, np.zeros_like(x)) * self.coordinates.stretch(self.states)
        states = np.hstack([self.states, velocities])
        return replace(self, coordinates=Coordinates.of(self.coordinates.chart, states), states=states)

    def _check_states(self, dynamics: Field) -> None:
        """Refuse a state outside the chart, by its run and its row."""
        try:
            check_states(dynamics, self.states)
        except InputError:
            for number, states in enumerate(self.recording.by_run(self.states)):
                try:
                    check_states(dynamics, states)
                except InputError as error:
                    raise InputError(f"In trajectory {number}: {error}") from None
