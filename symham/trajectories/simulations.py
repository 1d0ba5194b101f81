"""Paths that obey the model from the start of each piece to its end, with the linearisation around them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symham.dynamics.field import Field
from symham.dynamics.simulation import simulate
from symham.errors import NumericalError
from symham.learning.evidence import Samples
from symham.learning.fitted import Fitted, Report, Training
from symham.runtime.functionals import Array
from symham.trajectories.drive import Drive
from symham.trajectories.measurements import Measurements
from symham.trajectories.mesh import Mesh
from symham.trajectories.readings import Readings
from symham.trajectories.scales import Scales
from symham.trajectories.shooting import Shot
from symham.trajectories.smoothing import Noise, Smoothing

_MOST_STEPS = 15
_LINEAR = 1e-2  # Of the noise: the square of a move for which the linearisation serves.
_ACCURACY, _TOLERANCES = 1e-5, (1e-12, 1e-7)  # Of a step of the integrator: beside the noise, and its bounds.
_CORRELATED = 3.0  # Standard errors.
_FLOOR = 1e-24


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulation of each piece.

    Attributes:
        measurements: The data.
        smoothing: The linearisation, with no errors of the model. If its doubt is zero, the starts are held.
        states: (rows, d) at the samples on its mesh.
    """

    measurements: Measurements
    smoothing: Smoothing
    states: Array

    @classmethod
    def near(cls, measurements: Measurements, smoothing: Smoothing) -> "Simulation":
        """That from the starts of a path, with the noise that it leaves."""
        noise = smoothing.noise
        blur = noise.process.max() * np.median(smoothing.grid.mesh.lengths)
        smoothing = smoothing.under(Noise(noise.measurement + blur, 0 * noise.process))
        if _is_abrupt(smoothing):
            return _integrated(measurements, smoothing, smoothing.dynamics, smoothing.shot.path).reweighed()
        return _collocated(measurements, smoothing).reweighed()

    def under(self, dynamics: Field, share: float) -> "Simulation":
        """That of a model nearby. Free starts follow it, and make up a ``share`` of what they lag by now."""
        smoothing, path = self.smoothing, self.smoothing.shot.path
        guess = smoothing.predicted(dynamics)[0]
        if _is_abrupt(smoothing):
            guess -= (1 - share) * (smoothing.likeliest - path)
            return _integrated(self.measurements, smoothing, dynamics, guess)
        return _collocated(self.measurements, smoothing.moved(guess - path, dynamics))

    @cached_property
    def residuals(self) -> Array:
        """(rows, c), with NaN for what was not measured."""
        grid = self.smoothing.grid
        return self.measurements.misses(grid, self.smoothing.dynamics, self.states)[grid.mesh.samples[0]]

    @cached_property
    def _sums(self) -> tuple[Array, Array]:
        return np.nansum(self.residuals**2, axis=0), np.isfinite(self.residuals).sum(axis=0)

    @property
    def squares(self) -> Array:
        """(c,): the mean square of each column's residuals."""
        return self._sums[0] / self._sums[1].clip(1)

    @property
    def misfit(self) -> float:
        return float(np.sum(self._sums[0] / self.smoothing.noise.measurement))

    @property
    def memory(self) -> int:
        """The number of samples over which the residuals' correlation falls by a factor of e, or 0."""
        count = len(self.residuals)
        rows = np.nan_to_num(self.residuals) / np.sqrt(self.smoothing.noise.measurement)
        covariances = np.fft.irfft(np.sum(np.abs(np.fft.rfft(rows, 2 * count, 0)) ** 2, axis=1))[:count]
        if count < 2 or covariances[1] <= _CORRELATED * covariances[0] / np.sqrt(count):
            return 0
        return 1 + int(np.argmax(covariances[1:] < covariances[1] / np.e))

    @property
    def independent(self) -> float:
        """About how many of the residuals are."""
        return float(self._sums[1].sum() / max(2 * self.memory, 1))

    def reweighed(self) -> "Simulation":
        noise = self.smoothing.noise
        variances = np.where(self._sums[1] > 0, self.squares + _FLOOR, noise.measurement)
        return replace(self, smoothing=self.smoothing.under(Noise(variances, noise.process)))


def _is_abrupt(smoothing: Smoothing) -> bool:
    """Whether a force may change suddenly, at times that the mesh does not foresee. A learned one may."""
    return bool(smoothing.grid.switches.width or smoothing.dynamics.layout.unknown_forces)


def _collocated(measurements: Measurements, smoothing: Smoothing) -> Simulation:
    """By Newton's method on the whole path, which finds the best free starts too."""
    allowed = _LINEAR * np.sqrt(smoothing.noise.measurement.min())
    for reach in 2.0 ** np.arange(-1, _MOST_STEPS):  # Under a poor guess of a gain, the way is long.
        move = smoothing.likeliest - smoothing.shot.path
        if np.mean(move**2) < allowed:
            return Simulation(measurements, smoothing, smoothing.at_samples)
        smoothing = smoothing.moved(move, smoothing.dynamics, reach)
    raise NumericalError("No path follows both the model and the samples.")


def _integrated(measurements: Measurements, like: Smoothing, dynamics: Field, guess: Array) -> Simulation:
    """By the integrator, which finds each switch and each stuck stretch. Polynomials would round them off."""
    grid, drive = like.grid, measurements.drive
    tolerance = float(np.clip(_ACCURACY * np.sqrt(like.noise.measurement.min()), *_TOLERANCES))
    # Large weights that cancel leave noise in the field, on which a stricter integrator would crawl.
    points = grid.points(guess[:, 1:])
    floor = Fitted.of(dynamics, Report(), Training(Samples(points, points))).rounding_floor
    tolerance = max(tolerance, min(floor, _ACCURACY))
    path, states = followed(
        drive, dynamics, grid.mesh, grid.sensors.states, guess[grid.mesh.opens, 0], tolerance
    )
    grid = replace(grid, readings=Readings.on(grid.mesh, measurements.misses(grid, dynamics, states)))
    shot = Shot.around(grid.crossed(dynamics, path), path, dynamics).obeyed()
    return Simulation(measurements, replace(like, shot=shot), states)


def followed(
    drive: Drive,
    dynamics: Field,
    mesh: Mesh,
    scales: Scales,
    starts: Array,
    tolerance: float = _TOLERANCES[1],
) -> tuple[Array, Array]:
    """The path from each piece's start, and its states at the samples."""
    model = replace(dynamics, forces=drive.dynamics.forces, inputs=drive.dynamics.inputs)
    (rows, elements, _), bounds = mesh.samples, np.append(np.flatnonzero(mesh.opens), len(mesh))
    path, states = np.empty((*mesh.times.shape, starts.shape[1])), np.empty((len(rows), starts.shape[1]))
    runs = np.searchsorted(mesh.recording.run_starts, mesh.starts[mesh.opens], "right") - 1
    for start, first, last, run in zip(scales.unscaled(starts), bounds, bounds[1:], runs, strict=False):
        own = slice(*np.searchsorted(elements, [first, last]))
        times, order = np.unique(
            np.append(mesh.times[first:last], mesh.recording.times[rows[own]]), return_inverse=True
        )
        z = simulate(model, start, times, inputs=drive.held[run] or None, tolerance=tolerance)
        nodes, states[own] = np.split(scales.scaled(z)[order], [mesh.times[first:last].size])
        path[first:last] = nodes.reshape(path[first:last].shape)
    return path, states
