"""Principal components in a tangent space, and how much the logarithm distorts distances."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from symham.dynamics.states import as_states
from symham.errors import InputError, NumericalError
from symham.geometry.arguments import as_component_count, as_point, require_batch
from symham.geometry.components import Projection, canonical_order, signs
from symham.geometry.geodesic import Geodesics, geodesics
from symham.geometry.geodesic_equation import LARGEST_JET
from symham.geometry.manifold import Manifold
from symham.geometry.riemannian.curvature import largest_curvature
from symham.runtime.states import checked_states

MOST_PAIRS = 20_000
MOST_RAYS = 64
NULL = 1e-8  # Logarithms are accurate to about a tenth of this, so a smaller component is their error.
STEP = 3e-3  # Of finite differences, as a distance.


def tangent_pca(
    manifold: Manifold, points: ArrayLike, n_components: int = 2, center: ArrayLike | None = None
) -> "TangentPCA":
    """Principal component analysis of the points' logarithms, in the metric at the centre.

    Args:
        manifold: A `Manifold` or a `Family` of dimension m.
        points: (n, m).
        n_components: How many to keep. Any past the dimension of the data are zero.
        center: The (m,) point of tangency, by default the centre of mass. Scores always have mean zero.
    """
    space = geodesics(manifold)
    rows, single = as_states(points, manifold.chart, "points")
    require_batch(rows, single)
    k = as_component_count(n_components, max(manifold.dimension, 2), "the manifold's dimension")
    space.metric(rows)  # Refuses a point outside the chart, by its row as given.
    order = canonical_order(rows)
    base = space.mean(rows[order]) if center is None else as_point(center, manifold.chart, "center").flatten()
    logs, frame = space.log(base, rows[order]), np.linalg.cholesky(space.metric(base))
    centred = (logs - logs.mean(axis=0)) @ frame
    _, sizes, rotation = np.linalg.svd(np.linalg.qr(centred, mode="r"))
    kept = min(k, int(np.sum(sizes > NULL * np.linalg.norm(logs @ frame))))
    axes = np.zeros((manifold.dimension, k))
    axes[:, :kept] = rotation[:kept].T * signs(centred @ rotation[:kept].T)
    back, total = np.argsort(order), float(np.sum(centred**2) / len(rows))
    return TangentPCA(
        manifold.chart, rows.copy(), (centred @ axes)[back], total, space, base, logs[back], frame @ axes
    )


@dataclass(frozen=True)
class Distortion:
    """How far the picture is from the manifold.

    Attributes:
        cophenetic: The correlation between the points' distances on the manifold and those of their scores.
        largest_error: The largest relative error of a squared distance in the tangent space.
        curvature_bound: ``curvature * radius**2 / 3``, which bounds that error to leading order.
        radius: Twice the distance from the centre to the farthest point.
        curvature: The largest size of a curvature found within that radius; NaN above 10 dimensions.
    """

    cophenetic: float
    largest_error: float
    curvature_bound: float
    radius: float
    curvature: float


@dataclass(frozen=True, eq=False, repr=False)
class TangentPCA(Projection):
    """What `tangent_pca` returns.

    Attributes:
        center: The (m,) point of tangency.
        logs: The (n, m) logarithms of the points there.
    """

    _space: Geodesics
    center: np.ndarray
    logs: np.ndarray
    _covectors: np.ndarray

    @property
    def manifold(self) -> Manifold:
        return self._space.manifold

    @property
    def components(self) -> np.ndarray:
        """The (k, m) principal directions: tangent vectors at the centre, orthonormal in its metric."""
        return np.linalg.solve(self._space.metric(self.center), self._covectors).T

    def inverse_transform(self, scores: ArrayLike) -> np.ndarray:
        """The points of the principal surface that have these (k,) or (n, k) scores."""
        names = [f"component {k + 1}" for k in range(self.scores.shape[1])]
        rows, single = checked_states(scores, names, "scores")
        vectors = self.logs.mean(axis=0) + rows @ self.components
        return self._space.exp(self.center, vectors[0] if single else vectors)

    @cached_property
    def distortion(self) -> Distortion:
        """Measured on all pairs of points, or on 20,000 seeded ones where there are more."""
        order = canonical_order(self.points)
        i, j = (order[index] for index in _pairs(len(order)))
        true = self._space.distance(self.points[i], self.points[j])
        flat = self._space.norm(self.center, self.logs[i] - self.logs[j])
        drawn = np.linalg.norm(self.scores[i] - self.scores[j], axis=1)
        reach = self._space.norm(self.center, self.logs)
        radius, curvature = 2 * float(reach.max()), self._curvature(reach)
        apart = true > 1e3 * NULL * radius
        error = np.abs(1 - (flat[apart] / true[apart]) ** 2).max(initial=0)
        return Distortion(
            _correlation(true, drawn), float(error), curvature * radius**2 / 3, radius, curvature
        )

    def _curvature(self, reach: np.ndarray) -> float:
        """Sampled at the outermost points and on the rays through them, as far as those stay in the chart."""
        if self.manifold.dimension == 1 or not reach.any():
            return 0.0
        if self.manifold.dimension > LARGEST_JET:
            return np.nan
        outer = [row for row in np.argsort(-reach)[:MOST_RAYS] if reach[row]]
        samples = [self.center[None], self.points[outer]]
        for row in outer:
            for farthest in (1.0, 2 * reach.max() / reach[row]):
                with suppress(NumericalError):
                    samples.append(
                        self._space.ray(self.center, self.logs[row], np.linspace(0, farthest, 5)[1:])
                    )
        sizes = []
        for place in np.concatenate(samples)[:, None]:
            with suppress(NumericalError, InputError):  # Far out, the coordinates may have lost their digits.
                sizes += [*largest_curvature(self._space.metric(place), self._space.curvature_tensor(place))]
        return float(max(sizes, default=np.nan))

    def _transform(self, rows: np.ndarray) -> np.ndarray:
        return (self._space.log(self.center, rows) - self.logs.mean(axis=0)) @ self._covectors

    def _arrows(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Fourth-order differences along the geodesic of each vector."""
        speeds = self._space.norm(rows, vectors)[:, None]
        units = vectors / np.where(speeds > 0, speeds, 1)
        nearby = self._space.ray(rows, units, STEP * np.array([-2, -1, 1, 2]))
        scores = self._transform(nearby.reshape(-1, rows.shape[1])).reshape(
            len(rows), 4, self.scores.shape[1]
        )
        return speeds * (np.array([1, -8, 8, -1]) @ scores) / (12 * STEP)


def _pairs(n: int) -> tuple[np.ndarray, ...]:
    if n * (n - 1) <= 2 * MOST_PAIRS:
        return np.triu_indices(n, 1)
    random = np.random.default_rng(0)
    first = random.integers(n, size=MOST_PAIRS)
    return first, (first + random.integers(1, n, size=MOST_PAIRS)) % n


def _correlation(true: np.ndarray, drawn: np.ndarray) -> float:
    """1 if the distances agree, even where they are all equal. Otherwise NaN if either is constant."""
    if np.allclose(true, drawn, rtol=NULL, atol=0):
        return 1.0
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(true, drawn)[0, 1]) if len(true) > 1 else np.nan
