"""The geodesic between points too far apart for shooting, by minimising the energy of a path.

The path is first a polygon, whose energy is cheap and always defined. Once that has relaxed, its sides are
short enough to be replaced by geodesics, and Newton's method straightens the corners between them.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.linalg import LinAlgError, solveh_banded

from symham.geometry.riemannian.engine import MISS, STAGES, Engine
from symham.geometry.riemannian.stretching import stretch

FIRST_SIDES, REFINEMENTS = 16, 4
STEPS_PER_SIDE = 2000
MOST_STEPS, LONGEST_PATH = 2e6, 3e10  # In nanoseconds, by the engine's estimate.
MOST_STALLS = 8
# Lobatto's rule, so that a side cannot hide its cost at its ends, drawn in from ends that may be singular.
LOBATTO = np.array([0.01, 0.5 - 0.05**0.5, 0.5 + 0.05**0.5, 0.99]), np.array([1, 5, 5, 1]) / 12
NOISY_MISS = 1e-6  # Accepted where the metric has lost digits, as it does right at the edge of a domain.

Energy = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From n sides to their (n,) energies, and the (n, 2, m) gradients of those with respect to both ends."""


def relaxed(
    engine: Engine, p: np.ndarray, q: np.ndarray, gap: np.ndarray, bulge: np.ndarray | None = None
) -> tuple[float, np.ndarray] | None:
    """The length and the two velocities of a geodesic near the straight line, or near a bulging arc."""
    with suppress(_Exhausted):
        return _Path(engine, stretch(engine.axes, p[None], p[None])[0][0], gap).relax(p, q, bulge)
    return None


class _Exhausted(Exception):
    """A path has taken all the steps that it may."""


class _Path:
    """Paths between two points.

    A corner is (2, m): its displacement from each of the two, so that it is accurate close to either.
    A side is (2, m) too: its start, and the way to its end.
    """

    def __init__(self, engine: Engine, origin: np.ndarray, gap: np.ndarray) -> None:
        self.engine, self.origin, self.gap, self.m = engine, origin, gap, engine.m
        self.steps_left = min(MOST_STEPS, LONGEST_PATH / (STAGES * engine.cost))

    def relax(
        self, p: np.ndarray, q: np.ndarray, bulge: np.ndarray | None
    ) -> tuple[float, np.ndarray] | None:
        """The geodesic's length and its two velocities, or None."""
        corners = self._first_polygon(p, q, bulge)
        if corners is None:
            return None
        for _ in range(REFINEMENTS):
            corners, _ = self._minimise(self._polygon_energy, corners, 1e-3, iterations=300)
            straight, converged = self._minimise(self._geodesic_energy, corners, 1e-7, iterations=25)
            if converged:
                lengths, velocities = self._shoot(_sides(straight))
                directions = np.array([velocities[0, 0] / lengths[0], velocities[-1, 1] / lengths[-1]])
                return (lengths.sum(), directions * lengths.sum()) if np.isfinite(lengths).all() else None
            corners = np.insert(corners, range(1, len(corners)), (corners[:-1] + corners[1:]) / 2, axis=0)
        return None

    def _first_polygon(self, p: np.ndarray, q: np.ndarray, bulge: np.ndarray | None) -> np.ndarray | None:
        """A line that stays in the domain, in stretched coordinates or else in the chart's."""
        shares = np.linspace(0, 1, FIRST_SIDES + 1)[:, None]
        stretched = shares * self.gap + (0 if bulge is None else 4 * shares * (1 - shares) * bulge)
        plain = stretch(self.engine.axes, np.tile(p, (len(shares), 1)), p + shares * (q - p))[1]
        plain = np.where(self.engine.is_stretched & (shares < 1), plain, stretched)
        polygons = (np.stack([line, line - self.gap], axis=1) for line in (stretched, plain))
        return next((c for c in polygons if np.isfinite(self._line_energy(_sides(c))).all()), None)

    def _moved(self, corners: np.ndarray, step: np.ndarray) -> np.ndarray:
        first, second = corners[1:-1, 0] + step, corners[1:-1, 1] + step
        nearer, moved = np.abs(first) <= np.abs(second), corners.copy()
        moved[1:-1, 0] = np.where(nearer, first, second + self.gap)
        moved[1:-1, 1] = np.where(nearer, first - self.gap, second)
        return moved

    def _metric(self, displacements: np.ndarray) -> np.ndarray:
        points = (self.origin + displacements).reshape(-1, self.m)
        self._spend(len(points) / STAGES)
        return self.engine.metric(points).reshape(*displacements.shape, self.m)

    def _nudges(self, sides: np.ndarray, energies: np.ndarray) -> np.ndarray:
        """For each end and coordinate, a step for finite differences."""
        ends = sides.cumsum(axis=1)
        scales = np.sqrt(np.einsum("...ii->...i", self._metric(ends)))
        units = np.maximum(np.minimum(np.sqrt(energies), 1)[:, None, None] / scales, np.abs(sides[:, 1:]))
        steps = 1e-4 * np.where(self.engine.is_stretched, np.minimum(units, 1), units)
        for _ in range(8):  # Beside an edge, the metric changes over a far shorter way.
            nearby = self._metric(ends[:, :, None] + steps[:, :, None] * np.eye(self.m))
            changes = np.sqrt(np.einsum("...ii->...i", nearby)) / scales[:, :, None] - 1
            if (gentle := (np.abs(changes) < 1e-3).all(axis=-1)).all():
                break
            steps = np.where(gentle, steps, steps / 16)
        return steps

    def _line_energy(self, sides: np.ndarray) -> np.ndarray:
        nodes, weights = LOBATTO
        start, way = sides[..., 0, :], sides[..., 1, :]
        metrics = self._metric(start[..., None, :] + nodes[:, None] * way[..., None, :])
        return np.einsum("...ij,...i,...j->...", np.einsum("k,...kij->...ij", weights, metrics), way, way)

    def _polygon_energy(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        energies = self._line_energy(sides)
        steps = self._nudges(sides, energies)
        ahead, behind = (self._line_energy(_nudged(sides, sign * steps)) for sign in (1, -1))
        return energies, (ahead - behind).reshape(sides.shape) / (2 * steps)

    def _shoot(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        origins, ways = self.origin + sides[:, 0], sides[:, 1].copy()
        lengths, velocities = np.full(len(sides), np.nan), np.empty(sides.shape)
        for miss in (MISS, NOISY_MISS):
            spent = np.empty((rows := np.isnan(lengths)).sum())
            budget = int(min(STEPS_PER_SIDE, 2 * self.steps_left / max(len(spent), 1)))
            lengths[rows], velocities[rows] = self.engine.shoot(
                origins[rows], ways[rows], None, miss, budget, spent
            )
            self._spend(spent.sum())
        return lengths, velocities

    def _spend(self, steps: float) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise _Exhausted

    def _geodesic_energy(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths, velocities = self._shoot(sides)
        return lengths**2, -2 * np.einsum("nsij,nsj->nsi", self._metric(sides.cumsum(axis=1)), velocities)

    def _minimise(
        self, energy: Energy, corners: np.ndarray, tolerance: float, iterations: int
    ) -> tuple[np.ndarray, bool]:
        """Newton's method on the inner corners, damped until the energy falls."""
        damping, stalls, (energies, gradients) = 0.0, 0, energy(_sides(corners))
        for _ in range(iterations):
            total, slope = energies.sum(), (gradients[:-1, 1] + gradients[1:, 0]).ravel()
            if not np.isfinite(total + slope.sum()):
                break
            bands = self._hessian(energy, _sides(corners), energies, gradients)
            for _ in range(20):
                if (step := _damped_step(bands, slope, damping)) is not None:
                    trial = self._moved(corners, -step.reshape(-1, self.m))
                    if not damping and step @ slope <= tolerance**2 * total:
                        return trial, True
                    if (new := energy(_sides(trial)))[0].sum() <= total * (1 + 1e-9):
                        break
                damping = max(4 * damping, 1e-3)
            else:
                break
            corners, (energies, gradients) = trial, new
            stalls = stalls + 1 if energies.sum() > total * (1 - tolerance) else 0
            if stalls > MOST_STALLS:
                break
            damping = damping / 8 if damping > 1e-3 else 0.0
        return corners, False

    def _hessian(
        self, energy: Energy, sides: np.ndarray, energies: np.ndarray, gradients: np.ndarray
    ) -> np.ndarray:
        """The lower bands of the Hessian with respect to the inner corners, by differences on each side."""
        count, m, n = len(sides), self.m, 2 * self.m
        steps = self._nudges(sides, energies)
        steps[0, 0] = steps[-1, 1] = 0  # The path's ends stay, and may have no room to move.
        nudged = energy(_nudged(sides, steps).reshape(-1, 2, m))[1].reshape(count, n, n)
        blocks = np.nan_to_num(
            (nudged - gradients.reshape(count, 1, n)) / steps.reshape(count, n, 1), posinf=0, neginf=0
        )
        bands = np.zeros((n, (count + 1) * m))
        for i, j in zip(*np.tril_indices(n), strict=True):
            bands[i - j, j : j + count * m : m] += (blocks[:, i, j] + blocks[:, j, i]) / 2
        return bands[:, m:-m]


def _sides(corners: np.ndarray) -> np.ndarray:
    ways, sizes = np.diff(corners, axis=0), np.abs(corners[:-1]) + np.abs(corners[1:])
    return np.stack([corners[:-1, 0], np.where(sizes[:, 0] <= sizes[:, 1], ways[:, 0], ways[:, 1])], axis=1)


def _nudged(sides: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each side, its 2m copies with one coordinate of one end changed: (n, 2m, 2, m)."""
    n = sides[0].size
    changes = np.eye(n).reshape(n, 2, -1) * steps[:, None]
    changes[:, :, 1] -= changes[:, :, 0]
    return sides[:, None] + changes


def _damped_step(bands: np.ndarray, slope: np.ndarray, damping: float) -> np.ndarray | None:
    damped = bands.copy()
    damped[0] += damping * np.abs(bands[0])
    try:
        return solveh_banded(damped, slope, lower=True)
    except (LinAlgError, ValueError):
        return None
