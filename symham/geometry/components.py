"""What the two principal component analyses share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.declare.chart import Chart
from symham.dynamics.states import as_states
from symham.geometry.arguments import paired
from symham.geometry.geodesic import geodesics
from symham.geometry.manifold import Manifold


@dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """A map from a chart to k principal components, fitted to n points.

    Attributes:
        points: The (n, m) points.
        scores: Their (n, k) components. The score of largest size in each column is positive.
        total_variance: The variance of all components together, kept or not.
    """

    chart: Chart
    points: np.ndarray
    scores: np.ndarray
    total_variance: float

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def manifold(self) -> Manifold:
        """Where gradients are taken."""
        raise NotImplementedError

    @property
    def variances(self) -> np.ndarray:
        """The (k,) mean squares of the scores."""
        return np.mean(self.scores**2, axis=0)

    @property
    def explained(self) -> np.ndarray:
        """The (k,) shares of the total variance."""
        return self.variances / self.total_variance if self.total_variance > 0 else self.variances

    def transform(self, points: ArrayLike) -> np.ndarray:
        """The components of other points: (k,) or (n, k)."""
        rows, single = as_states(points, self.chart, "points")
        scores = self._transform(rows)
        return scores[0] if single else scores

    def arrows(self, points: ArrayLike, vectors: ArrayLike) -> np.ndarray:
        """The images of tangent vectors at points, that is, the derivative of `transform`: (k,) or (n, k)."""
        *rows, single = paired(
            as_states(points, self.chart, "points"), as_states(vectors, self.chart, "vectors")
        )
        images = self._arrows(*rows)
        return images[0] if single else images

    def gradient_arrows(self, function: sp.Expr, points: ArrayLike | None = None) -> np.ndarray:
        """The image of a function's gradient at points, by default the fitted ones: (k,) or (n, k)."""
        points = self.points if points is None else points
        return self.arrows(points, geodesics(self.manifold).gradient(function, points))

    def flow_lines(self, function: sp.Expr, starts: ArrayLike, t: ArrayLike) -> np.ndarray:
        """The images of the gradient's flow lines: (len(t), k), or (n, len(t), k) for n starts."""
        lines = geodesics(self.manifold).flow(function, starts, t)
        return self._transform(lines.reshape(-1, self.chart.dimension)).reshape(*lines.shape[:-1], -1)

    def plot(self, **options: Any) -> Any:
        """Draw the scores, and return the axes. The options are those of `symham.plot.components`."""
        from symham.plot.principal import components

        return components(self, **options)

    def _transform(self, rows: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _arrows(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __repr__(self) -> str:
        variances = ", ".join(f"{variance:.6g}" for variance in self.variances)
        summary = (
            f"{len(self.points):,} points, variances [{variances}], {self.explained.sum():.1%} of the total"
        )
        return f"<{type(self).__name__}: {summary}>"

    def _repr_latex_(self) -> str:
        variances = r",\ ".join(sp.latex(sp.Float(variance, 6)) for variance in self.variances)
        return rf"$\text{{{type(self).__name__} of {len(self.points)} points}}:\ \lambda = ({variances})$"


def canonical_order(rows: np.ndarray) -> np.ndarray:
    """An order that does not depend on the one given. Fitting in it makes results independent of that."""
    order = np.argsort(rows[:, 0])
    return order if np.diff(rows[order, 0]).all() else np.lexsort(rows.T[::-1])


def signs(scores: np.ndarray) -> np.ndarray:
    """For each column, the sign that makes its largest entry positive. Of near ties, the last decides."""
    sizes = np.abs(scores[::-1])
    largest = np.argmax(sizes >= (1 - 1e-6) * sizes.max(axis=0), axis=0)
    return np.where(scores[::-1][largest, range(scores.shape[1])] < 0, -1.0, 1.0)
