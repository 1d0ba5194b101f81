"""The most likely path under given dynamics and noise."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from symham.dynamics.field import Field
from symham.runtime.functionals import Array, Indices
from symham.trajectories.grid import Grid
from symham.trajectories.kalman import UNKNOWN, Filter
from symham.trajectories.shooting import Shot

_MOST_STEPS = 10
_LONGEST_MOVE = 0.5  # In spreads: how far a linearisation is trusted.
_BLUR = 0.2  # Of a jump. Nobody knows where in its element it lies.
_EXACT = 1e-9
_SETTLED = 1e-2  # Of the misfit, which must not change by more. In spreads, for the path.
_UNTOLD = UNKNOWN / 100  # A reading that is as hard to foresee only tells where a piece starts.


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise model of trajectories, in spreads.

    Attributes:
        measurement: (c,): the variance of a sample in each column.
        process: (d,): the variance that the model's own errors add to each coordinate in unit time. Where it
            is zero, the path is one simulation from the start of a piece to its end.
        drift: (c,): the variance of a further error in each column, which changes slowly, if there is one.
        memory: The time over which its correlation falls by a factor of e.
    """

    measurement: Array
    process: Array
    drift: Array = field(default_factory=lambda: np.empty(0))
    memory: float = 0.0


@dataclass(frozen=True, eq=False)
class Smoothing:
    """A linearisation under some noise. ``doubt`` is the deviation of each piece's start from the path's."""

    shot: Shot
    noise: Noise
    doubt: float = UNKNOWN

    @classmethod
    def around(cls, grid: Grid, path: Array, dynamics: Field, noise: Noise) -> "Smoothing":
        return cls(Shot.around(grid, path, dynamics), noise)

    @property
    def grid(self) -> Grid:
        return self.shot.grid

    @property
    def dynamics(self) -> Field:
        return self.shot.dynamics

    def under(self, noise: Noise) -> "Smoothing":
        return replace(self, noise=noise)

    def on(self, grid: Grid, path: Array | None = None) -> "Smoothing":
        return Smoothing.around(grid, self.shot.path if path is None else path, self.dynamics, self.noise)

    def of(self, dynamics: Field) -> "Smoothing":
        return Smoothing.around(self.grid, self.shot.path, dynamics, self.noise)

    def sampled(self, length: float, most: float = np.inf) -> "Smoothing":
        """On about ``most`` of the elements, in stretches up to a length that are not joined."""
        return self._part(*self.grid.mesh.stretches(length, most))

    def only(self, chosen: Any) -> "Smoothing":
        """On the elements of an (n,) mask."""
        elements = np.flatnonzero(chosen)
        return self._part(elements, self.grid.mesh.opens[elements] | (np.diff(elements, prepend=-2) > 1))

    def _part(self, elements: Indices, opens: Any) -> "Smoothing":
        is_whole = np.array_equal(opens, self.grid.mesh.opens)
        return self if is_whole else replace(self, shot=self.shot.take(elements, opens))

    def settled(self, steps: int = _MOST_STEPS, to_rounding: bool = False) -> "Smoothing":
        """After Gauss-Newton steps on the path, which are halved whenever they stop shrinking."""
        state, share, last = self, 1.0, np.inf
        for _ in range(steps):
            move = state.likeliest - state.shot.path
            if (size := float(np.sqrt(np.mean(move**2)))) < _EXACT:
                break
            share, last = share / 2 if size > last else share, size
            before, state = state, state.moved(share * move, state.dynamics)
            if (
                not to_rounding
                and size < _SETTLED
                and abs(state.misfit - before.misfit) < _SETTLED * (1 + state.misfit)
            ):
                break
        return state

    def moved(self, move: Array, dynamics: Field, reach: float = _LONGEST_MOVE) -> "Smoothing":
        """Linearised anew, with each element moved no further than can be trusted."""
        path, sizes = self.shot.path, np.abs(move).reshape(len(move), -1).max(axis=1)
        move = move * (reach / np.maximum(sizes, reach))[:, None, None]
        path = self.grid.kept_inside(dynamics, path + move, path)
        blur = _BLUR * float(np.sqrt(self.noise.process.max() * np.median(self.grid.mesh.lengths)))
        return replace(self, shot=Shot.around(self.grid.switched(dynamics, path, blur=blur), path, dynamics))

    @cached_property
    def shocks(self) -> Array:
        """(n, d): the standard deviation of what the model misses over each element."""
        return np.sqrt(self.noise.process * self.grid.mesh.lengths[:, None] + self.grid.slack[:, None] ** 2)

    @cached_property
    def filter(self) -> Filter:
        shot, grid = self.shot, self.grid
        (count, rows, b), weights = shot.transitions.shape, grid.readings.weights
        rates = (self.shocks / grid.mesh.lengths[:, None]).reshape(count, 1, b)
        variances = self.noise.measurement[:, None] / np.where(weights > 0, weights, 1)
        errors = np.sqrt(variances + (_BLUR * grid.slack[:, None, None]) ** 2)
        shocks = np.einsum("nrbs->nrb", shot.weights.reshape(count, rows, b, -1)) * rates
        transitions, shocks = (
            self._with_drift(shocks) if self.noise.drift.size else (shot.transitions, shocks)
        )
        return Filter.of(
            transitions,
            shocks,
            errors.reshape(count, -1),
            np.repeat(grid.mesh.opens, grid.stride),
            grid.stride,
            self.doubt,
        )

    def _with_drift(self, shocks: Array) -> tuple[Array, Array]:
        """The chain with one more coordinate for each column, which runs straight across each element."""
        mesh, places, sizes = self.grid.mesh, self.grid.readings.places, np.sqrt(self.noise.drift)
        (count, c, t), (_, rows, b) = places.shape, shocks.shape
        kept = np.exp(-mesh.lengths / self.noise.memory)[:, None, None]
        at_readings, own = (
            (self.grid.readings.weights > 0).reshape(count, -1, 1),
            np.repeat(np.diag(sizes), t, 0),
        )
        transitions, shocks = (np.pad(a, ((0, 0), (0, c), (0, c))) for a in (self.shot.transitions, shocks))
        places, fresh = places.reshape(count, -1, 1), np.sqrt(1 - kept**2)
        transitions[:, : c * t, b:] = (1 - places + places * kept) * own * at_readings
        shocks[:, : c * t, b:] = places * fresh * own * at_readings
        transitions[:, rows:, b:], shocks[:, rows:, b:] = kept * np.eye(c), fresh * np.eye(c)
        transitions[mesh.opens, :, b:] /= self.doubt
        return transitions, shocks

    @cached_property
    def telling(self) -> Any:
        """(N, m): which readings say something of the model. They are the rows of a fit."""
        deviations = self.filter.deviations
        return (self.grid.readings.weights > 0).reshape(deviations.shape) & (deviations < _UNTOLD)

    @cached_property
    def rows(self) -> int:
        return int(self.telling.sum())

    @cached_property
    def filtered(self) -> Array:
        return self.filtered_under(self.shot.field, self.dynamics)

    def filtered_under(self, field: Array, dynamics: Field) -> Array:
        """(N, r): the filter's output for another model, whose field at the nodes is given."""
        return self.filter.whitened(self.shot.effects(field, dynamics))[..., 0]

    def residuals_of(self, filtered: Array) -> Array:
        """(N, m): independent, and of unit variance where they are telling."""
        return -filtered[:, : self.filter.readings] * self.telling

    @cached_property
    def residuals(self) -> Array:
        return self.residuals_of(self.filtered)

    @cached_property
    def misfit(self) -> float:
        return float(np.sum(self.residuals**2))

    def complexity(self, telling: Any) -> float:
        """The logarithm of the determinant of some rows' covariance."""
        return 2 * float(np.log(self.filter.deviations[telling]).sum())

    def deviance(self, telling: Any) -> float:
        """Minus twice their log likelihood."""
        return self.complexity(telling) + float(np.sum(self.filtered[:, : telling.shape[1]][telling] ** 2))

    @cached_property
    def smoothed(self) -> tuple[Array, Array, Array]:
        return self.filter.smoothed(self.filtered)

    @property
    def jumps(self) -> Array:
        """(n, d): the likeliest change of state that the model misses over each element."""
        return self.smoothed[1].reshape(self.shocks.shape) * self.shocks

    @cached_property
    def likeliest(self) -> Array:
        """The path that the linearisation finds best."""
        return self.path_under(self.shot.field, self.smoothed)

    @property
    def at_samples(self) -> Array:
        """(rows, d): its states at the samples on the mesh, inside the chart."""
        mesh = self.grid.mesh
        ends = self.shot.path[mesh.samples[1], -1]
        return self.grid.kept_inside(self.dynamics, mesh.at_samples(self.likeliest), ends)

    def predicted(self, dynamics: Field) -> tuple[Array, Array]:
        """The path that it finds best for another model, and the residuals there."""
        field = self.grid.field(dynamics, self.shot.path[:, 1:])
        filtered = self.filtered_under(field, dynamics)
        return self.path_under(field, self.filter.smoothed(filtered)), self.residuals_of(filtered)

    def path_under(self, field: Array, smoothed: tuple[Array, Array, Array]) -> Array:
        missed = smoothed[1].reshape(self.shocks.shape) * self.shocks / self.grid.mesh.lengths[:, None]
        return self.shot.path_from(smoothed[0], field + missed[:, None])
