"""The geodesics of any metric, from its compiled equation. Points and vectors are (n, m), and checked."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from symham.codegen.cache import load_module
from symham.codegen.render import quadrature_module, render
from symham.errors import NumericalError
from symham.geometry.arguments import row_text
from symham.geometry.geodesic_equation import derive_geodesic_equation
from symham.geometry.manifold import Manifold
from symham.geometry.poles import polar_charts
from symham.geometry.recharts import Rechart
from symham.geometry.riemannian.centre_of_mass import centre_of_mass
from symham.geometry.riemannian.engine import Engine, norms
from symham.geometry.riemannian.shortest import connect
from symham.geometry.riemannian.stretching import displaced, stretch

NANOSECONDS_PER_ENTRY, NANOSECONDS_PER_QUADRATURE = 25, 100_000


def compiled(manifold: Manifold, planes: Sequence[tuple[int, int]] = ()) -> Engine:
    equation = derive_geodesic_equation(manifold)
    quadratures = [quadrature_module(group.integrals).__name__ for group in equation.groups]
    source = render("geodesic.py.jinja", equation=equation, quadratures=quadratures, planes=planes)
    cost = NANOSECONDS_PER_ENTRY * manifold.dimension**2 + NANOSECONDS_PER_QUADRATURE * len(quadratures)
    return Engine(load_module("geodesic", source), np.array(equation.axes), cost)


class Paths:
    """Those in the manifold's own chart. `as_given` turns points into those that messages show."""

    def __init__(self, manifold: Manifold, as_given: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
        self.engine, self._as_given = compiled(manifold), as_given
        self.engine.poles = tuple(polar_charts(manifold, self.engine, compiled))

    def holds(self, points: np.ndarray) -> np.ndarray:
        """(n,) whether each point is in the chart, with a finite and positive definite metric."""
        bounded = (points > self.engine.axes[:, 0]) & (points < self.engine.axes[:, 1])
        return bounded.all(axis=1) & np.isfinite(self.metric(points)).all(axis=(1, 2))

    def metric(self, points: np.ndarray) -> np.ndarray:
        return self.engine.metric(points, stretched=False)

    def norm(self, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return norms(self.metric(points), vectors)

    def connect(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (n,) lengths, and the velocities at the starts."""
        lengths, velocities, slopes = self._connect(starts, ends)
        return lengths, velocities[:, 0] * slopes

    def curve(self, starts: np.ndarray, ends: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Each half is followed from its own end."""
        velocities, axes = self._connect(starts, ends)[1], self.engine.axes
        path, early = np.empty((len(starts), len(times), len(axes))), times <= 0.5
        first = self._follow(starts, velocities[:, 0], np.append(times[early], 0.5))
        second = self._follow(ends, velocities[:, 1], np.append(1 - times[~early], 0.5))
        periods = np.where(axes[:, 2] > 0, axes[:, 2], np.inf)  # The halves' angles must join up.
        second += axes[:, 2] * np.rint((first[:, -1:] - second[:, -1:]) / periods)
        path[:, early], path[:, ~early] = first[:, :-1], second[:, :-1]
        return path

    def ray(self, points: np.ndarray, vectors: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._follow(points, vectors / stretch(self.engine.axes, points, points)[2], times)

    def mean(self, points: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return centre_of_mass(self.engine, points, shares)

    def _connect(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lengths, velocities, slopes = connect(self.engine, starts, ends)
        for row in np.isnan(lengths).nonzero()[0]:
            p, q = map(self._as_given, (starts, ends))
            raise NumericalError(
                f"No geodesic from {row_text('p', p, row)} to {row_text('q', q, row)} converged. "
                "The shortest path may leave the chart, or pass where the metric is singular."
            )
        return lengths, velocities, slopes

    def _follow(self, points: np.ndarray, velocities: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Geodesics with stretched velocities, at any times."""
        axes = self.engine.axes
        origins, gaps = stretch(axes, points, points)[0], np.zeros((len(points), len(times), len(axes)))
        for sign in (-1, 1):
            stops, order = np.unique(sign * times[sign * times > 0], return_inverse=True)
            if not len(stops):
                continue
            found, reached, arrived = self.engine.follow(origins, sign * velocities, stops)
            for row in np.flatnonzero(~arrived).tolist():
                beyond = _past_a_pole(self.engine, points[row, None], sign * velocities[row, None], stops)
                if beyond is not None:
                    found[row] = beyond
                    continue
                p, end = map(self._as_given, (points, displaced(axes, points[row], found[row, -1:])))
                last = np.array2string(end[0], precision=6)
                raise NumericalError(
                    f"The geodesic from {row_text('p', p, row)} reaches the edge of the chart, or a "
                    f"singularity of the metric, by t = {sign * reached[row]:.6g}, near {last}."
                )
            gaps[:, sign * times > 0] = found[:, order]
        return displaced(axes, points[:, None], gaps)


class RechartedPaths:
    """The same, found in a second chart, in which the metric keeps its digits."""

    def __init__(self, change: Rechart, inner: Manifold) -> None:
        self._change, self._inner = change, Paths(inner, change.outward)

    @cached_property
    def _own(self) -> Paths:
        return Paths(self._change.manifold)

    def holds(self, points: np.ndarray) -> np.ndarray:
        return self._inner.holds(self._change.inward(points))

    def metric(self, points: np.ndarray) -> np.ndarray:
        return self._own.metric(points)

    def norm(self, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self._inner.norm(*self._tangent(points, vectors))

    def connect(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths, velocities = self._inner.connect(
            inner := self._change.inward(starts), self._change.inward(ends)
        )
        return lengths, np.einsum("nij,nj->ni", self._change.jacobian(inner), velocities)

    def curve(self, starts: np.ndarray, ends: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._outward(self._inner.curve(self._change.inward(starts), self._change.inward(ends), times))

    def ray(self, points: np.ndarray, vectors: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._outward(self._inner.ray(*self._tangent(points, vectors), times))

    def mean(self, points: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return self._outward(self._inner.mean(self._change.inward(points), shares))

    def _outward(self, inner: np.ndarray) -> np.ndarray:
        return self._change.outward(inner.reshape(-1, inner.shape[-1])).reshape(inner.shape)

    def _tangent(self, points: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inner = self._change.inward(points)
        return inner, np.linalg.solve(self._change.jacobian(inner), vectors[..., None])[..., 0]


def _past_a_pole(
    engine: Engine, point: np.ndarray, velocity: np.ndarray, times: np.ndarray
) -> np.ndarray | None:
    """The (k, m) stretched displacements of a geodesic from a (1, m) point, in the chart of some pole."""
    vector = velocity * stretch(engine.axes, point, point)[2]
    for pole in engine.poles:
        inner = pole.inward(point)
        origin, _, slopes = stretch(pole.engine.axes, inner, inner)
        rate = np.linalg.solve(pole.jacobian(inner)[0], vector[0]) / slopes
        gaps, _, arrived = pole.engine.follow(origin, rate, times)
        if arrived[0]:
            path = pole.outward(displaced(pole.engine.axes, inner, gaps[0]))
            with np.errstate(divide="ignore"):
                return stretch(engine.axes, np.repeat(point, len(path), axis=0), path)[1]
    return None
