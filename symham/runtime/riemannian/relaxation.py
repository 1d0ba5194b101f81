"""The geodesic between points too far apart for shooting, by minimising the energy of a path.

The path is first a polygon, whose energy is cheap and always defined. Once that has relaxed, its sides are
short enough to be replaced by geodesics, and Newton's method straightens the corners between them.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgError, solveh_banded

from symham.runtime.riemannian.axes import displaced, stretch
from symham.runtime.riemannian.engine import Engine

SIDES = (16, 32, 64, 128)
LOBATTO = np.array([0, 0.5 - 0.05**0.5, 0.5 + 0.05**0.5, 1]), np.array([1, 5, 5, 1]) / 12
MOST_ITERATIONS = 300

Energy = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From the (n, 2, m) ends of sides to their (n,) energies and the (n, 2, m) gradients of those."""


def connect(
    engine: Engine, p: np.ndarray, q: np.ndarray, guesses: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join (n, m) points, given in the chart's own coordinates.

    Returns:
        The (n,) lengths, NaN from the first failure on; the (n, 2, m) stretched velocities of the ends towards
        each other; and the (n, m) slopes that turn a stretched velocity at p into the chart's components.
    """
    origins, gaps, slopes = stretch(engine.axes, p, q)
    lengths, velocities = engine.shoot(origins, gaps, guesses)
    for row in np.isnan(lengths).nonzero()[0]:
        with np.errstate(all="ignore"):
            found = _Path(engine, origins[row]).relax(p[row], gaps[row])
        if found is None:
            break
        lengths[row], velocities[row] = found
    return lengths, velocities, slopes


class _Path:
    """Corners are displacements from the path's origin."""

    def __init__(self, engine: Engine, origin: np.ndarray) -> None:
        self.engine, self.origin, self.m = engine, origin, engine.m

    def relax(self, p: np.ndarray, gap: np.ndarray) -> tuple[float, np.ndarray] | None:
        corners = self._first_polygon(p, gap)
        for _ in SIDES if corners is not None else ():
            corners, _ = self._minimise(self._polygon_energy, corners, 1e-3)
            straight, converged = self._minimise(self._geodesic_energy, corners, 1e-9)
            if converged:
                lengths, velocities = self._shoot(_sides(straight))
                total = lengths.sum()
                return total, np.array(
                    [velocities[0, 0] / lengths[0], velocities[-1, 1] / lengths[-1]]
                ) * total
            corners = np.insert(corners, range(1, len(corners)), _sides(corners).mean(axis=1), axis=0)
        return None

    def _first_polygon(self, p: np.ndarray, gap: np.ndarray) -> np.ndarray | None:
        """A straight line that stays in the domain, in stretched coordinates or else in the chart's."""
        shares, axes = np.linspace(0, 1, SIDES[0] + 1)[:, None], self.engine.axes
        plain = p + shares * (displaced(axes, p, gap) - p)
        lines = shares * gap, stretch(axes, np.tile(p, (len(plain), 1)), plain)[1]
        return next((line for line in lines if np.isfinite(self._line_energy(_sides(line))).all()), None)

    def _metric(self, displacements: np.ndarray) -> np.ndarray:
        points = (self.origin + displacements).reshape(-1, self.m)
        return self.engine.metric(points).reshape(*displacements.shape, self.m)

    def _units(self, sides: np.ndarray, energies: np.ndarray) -> np.ndarray:
        """For each end and coordinate, a change that is neither large nor small for its side."""
        scales = np.sqrt(np.einsum("...ii->...i", self._metric(sides)))
        units = np.minimum(np.sqrt(energies), 1)[:, None, None] / scales
        return np.where(self.engine.is_stretched, np.minimum(units, 1), units)

    def _line_energy(self, sides: np.ndarray) -> np.ndarray:
        """The rule includes the ends, so that a side cannot hide its cost between the nodes."""
        nodes, weights = LOBATTO
        start, change = sides[..., 0, :], sides[..., 1, :] - sides[..., 0, :]
        metrics = self._metric(start[..., None, :] + nodes[:, None] * change[..., None, :])
        return np.einsum("k,...kij,...i,...j->...", weights, metrics, change, change)

    def _polygon_energy(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        energies = self._line_energy(sides)
        steps = 1e-4 * self._units(sides, energies)
        ahead, behind = (self._line_energy(_nudged(sides, sign * steps)) for sign in (1, -1))
        return energies, (ahead - behind).reshape(sides.shape) / (2 * steps)

    def _shoot(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.engine.shoot(self.origin + sides[:, 0], sides[:, 1] - sides[:, 0])

    def _geodesic_energy(self, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths, velocities = self._shoot(sides)
        return lengths**2, -2 * np.einsum("nsij,nsj->nsi", self._metric(sides), velocities)

    def _minimise(self, energy: Energy, corners: np.ndarray, tolerance: float) -> tuple[np.ndarray, bool]:
        """Newton's method on the inner corners, damped until the energy falls."""
        m, damping = self.m, 0.0
        energies, gradients = energy(_sides(corners))
        for _ in range(MOST_ITERATIONS if tolerance > 1e-6 else 20):
            total, slope = energies.sum(), (gradients[:-1, 1] + gradients[1:, 0]).ravel()
            if not np.isfinite(total + slope.sum()):
                break
            bands = self._hessian(energy, _sides(corners), energies, gradients)
            for _ in range(30):
                step = _damped_step(bands, slope, damping)
                if step is not None:
                    trial = corners.copy()
                    trial[1:-1] -= step.reshape(-1, m)
                    if not damping and step @ slope <= tolerance**2 * total:
                        return trial, True
                    new = energy(_sides(trial))
                    if new[0].sum() <= total * (1 + 1e-9):
                        break
                damping = max(4 * damping, 1e-3)
            else:
                break
            corners, (energies, gradients) = trial, new
            damping = damping / 8 if damping > 1e-3 else 0.0
        return corners, False

    def _hessian(
        self, energy: Energy, sides: np.ndarray, energies: np.ndarray, gradients: np.ndarray
    ) -> np.ndarray:
        """The lower bands of the Hessian with respect to the inner corners, by differences on each side."""
        count, m, n = len(sides), self.m, 2 * self.m
        steps = 1e-4 * self._units(sides, energies)
        nudged = energy(_nudged(sides, steps).reshape(-1, 2, m))[1].reshape(count, n, n)
        blocks = (nudged - gradients.reshape(count, 1, n)) / steps.reshape(count, n, 1)
        bands = np.zeros((n, (count + 1) * m))
        for i, j in zip(*np.tril_indices(n), strict=True):
            bands[i - j, j : j + count * m : m] += (blocks[:, i, j] + blocks[:, j, i]) / 2
        return bands[:, m:-m]


def _sides(corners: np.ndarray) -> np.ndarray:
    return np.stack([corners[:-1], corners[1:]], axis=1)


def _nudged(sides: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each side, its 2m copies with one coordinate of one end changed: (n, 2m, 2, m)."""
    n = sides[0].size
    return sides[:, None] + np.eye(n).reshape(n, 2, -1) * steps[:, None]


def _damped_step(bands: np.ndarray, slope: np.ndarray, damping: float) -> np.ndarray | None:
    damped = bands.copy()
    damped[0] += damping * np.abs(bands[0])
    try:
        return solveh_banded(damped, slope, lower=True)
    except (LinAlgError, ValueError):
        return None
