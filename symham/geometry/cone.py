"""The cone of positive definite matrices, whose invariant metrics have geodesics in closed form.

Shooting fails between nearly singular matrices, since a shot's error grows exponentially with its length.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import sympy as sp

from symham.algebra.numeric import Evaluator, Undefined
from symham.errors import NumericalError
from symham.geometry.covariances import is_whole_cone
from symham.geometry.manifold import Manifold

_SAMPLES = 8
_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class Cone:
    """With ``A = S^-1 dS``, the metric ``a tr(A A) + b (tr A)^2``. Points and vectors are (n, m).

    Attributes:
        places: The position of each entry of S among the coordinates.
        weights: a and b.
    """

    places: np.ndarray
    weights: tuple[float, float]

    @classmethod
    def of(cls, manifold: Manifold, matrix: sp.Matrix) -> Self | None:
        """The cone, if the manifold is all of it, with a rational metric that is such at seeded points."""
        z, generator = manifold.coordinates, np.random.default_rng(0)
        if not is_whole_cone(manifold.chart, matrix) or not all(x.is_rational_function() for x in manifold.g):
            return None
        places = np.vectorize(z.index)(matrix.tolist())
        factors = generator.normal(size=(_SAMPLES, matrix.rows, matrix.rows + 1))
        scales = np.geomspace(1e-9, 1e9, _SAMPLES)[:, None]
        points, cones = scales * cls(places, (1, 0))._entries(factors @ factors.mT), ((1, 0), (0, 1))
        values = [Evaluator(dict(zip(z, map(sp.Rational, point), strict=True))) for point in points]
        try:
            given = scales**2 * np.array([[*map(value, manifold.g)] for value in values], float)
        except Undefined:
            return None
        terms = [scales**2 * cls(places, w).metric(points).reshape(_SAMPLES, -1) for w in cones]
        weights = np.linalg.lstsq(np.reshape(terms, (2, -1)).T, given.ravel())[0]
        misses = np.abs(np.tensordot(weights, terms, 1) - given).max(axis=1) / np.abs(given).max(axis=1)
        return cls(places, tuple(weights)) if misses.max() < 1e-10 else None

    def holds(self, points: np.ndarray) -> np.ndarray:
        """(n,) whether each matrix is positive definite, by more than its entries' rounding."""
        with np.errstate(all="ignore"):
            roots = np.sqrt(points[:, self.places.diagonal()])
            correlations = points[:, self.places] / roots[:, None] / roots[:, :, None]
        return np.linalg.eigvalsh(np.nan_to_num(correlations, nan=0, posinf=0, neginf=0))[:, 0] > 1e-15

    def metric(self, points: np.ndarray) -> np.ndarray:
        units = self.places == np.arange(points.shape[1])[:, None, None]
        steps = np.linalg.inv(points[:, self.places])[:, None] @ units
        (a, b), traces = self.weights, np.einsum("niaa->ni", steps)
        return a * np.einsum("niab,njba->nij", steps, steps) + b * traces[:, None] * traces[:, :, None]

    def norm(self, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self._length(self._rates(points, vectors)[1])

    def connect(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n,) lengths, and the velocities at the starts."""
        axes, logs = self._logarithms(starts, ends)
        return self._length(logs), self._composed(axes, logs)

    def curve(self, starts: np.ndarray, ends: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._path(*self._logarithms(starts, ends), times)

    def ray(self, points: np.ndarray, vectors: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._path(*self._rates(points, vectors), times)

    def mean(self, points: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """By Newton's method, in the frame in which the centre is the identity."""
        factors, order = self._factors(points), len(self.places)
        frame, before = np.diag(np.exp(shares @ np.log(points[:, self.places.diagonal()]) / 2)), np.inf
        for _ in range(_MOST_STEPS):
            turns, sizes, _ = np.linalg.svd(np.linalg.solve(frame, factors))
            logs = 2 * np.log(sizes)
            pull = np.tensordot(shares, turns * logs[:, None] @ turns.mT, 1)
            if before / 2 <= (size := float(np.linalg.norm(pull))) < 1e-5 or size == 0:
                return self._entries(frame @ frame.T)
            halves = np.maximum(np.abs(logs[:, None] - logs[:, :, None]) / 2, 1e-9)
            pairs = np.einsum("nai,nbj->nabij", turns, turns).reshape(len(turns), order**2, -1)
            gains = (shares[:, None, None] * halves / np.tanh(halves)).reshape(len(turns), 1, -1)
            step = np.linalg.solve((pairs * gains @ pairs.mT).sum(axis=0), pull.ravel())
            rates, axes = np.linalg.eigh(step.reshape(order, order) / max(1, np.linalg.norm(step) / 1.5))
            frame, before = frame @ axes * np.exp(rates / 2), size
        raise NumericalError("The centre of mass did not converge.")

    def _factors(self, points: np.ndarray) -> np.ndarray:
        if not self.holds(points).all():
            raise NumericalError("A matrix is not positive definite.")
        return np.linalg.cholesky(points[:, self.places])

    def _rates(self, points: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Axes X and rates r, for which S is ``X X^T`` and the vector is ``X diag(r) X^T``."""
        frames = self._factors(points)
        rates, turns = np.linalg.eigh(
            np.linalg.solve(frames, np.linalg.solve(frames, vectors[:, self.places]).mT)
        )
        return frames @ turns, rates

    def _logarithms(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Likewise towards an end. A near one keeps its digits in a difference, a far one in a factor."""
        frames, (near_axes, changes) = self._factors(starts), self._rates(starts, ends - starts)
        turns, sizes, _ = np.linalg.svd(np.linalg.solve(frames, self._factors(ends)))
        is_near = np.abs(changes).max(axis=1, keepdims=True) < 0.5
        logs = np.log1p(changes, out=2 * np.log(sizes), where=is_near)
        return np.where(is_near[:, None], near_axes, frames @ turns), logs

    def _length(self, rates: np.ndarray) -> np.ndarray:
        return np.sqrt(self.weights[0] * (rates**2).sum(axis=1) + self.weights[1] * rates.sum(axis=1) ** 2)

    def _path(self, axes: np.ndarray, rates: np.ndarray, times: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            path = self._composed(axes[:, None], np.exp(times[:, None] * rates[:, None]))
        if not np.isfinite(path).all():
            raise NumericalError("A geodesic leaves the range of floating-point numbers.")
        return path

    def _composed(self, axes: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self._entries(axes * values[..., None, :] @ axes.mT)

    def _entries(self, matrices: np.ndarray) -> np.ndarray:
        return matrices.reshape(*matrices.shape[:-2], self.places.size)[
            ..., np.unique(self.places, return_index=True)[1]
        ]
