"""A manifold's geometry as numbers: compiled, batched and checked."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import declared, shown
from symham.codegen.cache import load_module, source_of
from symham.codegen.render import quadrature_module, render
from symham.codegen.routines import compile_routine
from symham.declare.system import System
from symham.declare.value import Value
from symham.dynamics.states import as_states
from symham.errors import InputError, NumericalError
from symham.geometry.arguments import as_finite, as_weights, paired, row_text
from symham.geometry.covariances import in_factors
from symham.geometry.geodesic_equation import MetricJet, derive_geodesic_equation, derive_metric_jet
from symham.geometry.manifold import Manifold
from symham.geometry.poles import polar_charts
from symham.geometry.recharts import Rechart
from symham.geometry.riemannian import curvature
from symham.geometry.riemannian.centre_of_mass import centre_of_mass
from symham.geometry.riemannian.engine import Engine, norms
from symham.geometry.riemannian.shortest import connect
from symham.geometry.riemannian.stretching import displaced, stretch
from symham.model.dynamics import Dynamics, exact
from symham.runtime import memory
from symham.runtime.threads import chunks, parallel_map, slices

NANOSECONDS_PER_ENTRY, NANOSECONDS_PER_QUADRATURE = 25, 100_000
PAIRS_AT_ONCE = 200_000


def geodesics(manifold: Manifold) -> "Geodesics":
    """Generate and compile the geodesic equation of a `Manifold` or a `Family`."""
    if not isinstance(manifold, Manifold):
        raise InputError(f"Expected a Manifold or a Family, but got {shown(manifold)}.")
    return _geodesics(manifold)


class Geodesics(Value):
    """What `geodesics` returns.

    Points and tangent vectors are in the chart's coordinates, as (m,) or (n, m). Where a method takes two, a
    single one is paired with each row of the other.
    """

    manifold: Manifold
    module: ModuleType
    _engine: Engine
    _as_given: Any = staticmethod(np.asarray)  # Points as messages show them.

    def __init__(self, manifold: Manifold) -> None:
        engine = _compiled(manifold)
        engine.poles = tuple(polar_charts(manifold, engine, _compiled))
        self._set(manifold=manifold, module=engine.module, _engine=engine)

    @property
    def source(self) -> str:
        """The generated code."""
        return source_of(self.module)

    def metric(self, p: ArrayLike) -> np.ndarray:
        """The metric, (m, m) or (n, m, m)."""
        points, single = self._points(p, "p")
        return _answer(self._metric(points, "p"), single)

    def norm(self, p: ArrayLike, v: ArrayLike) -> Any:
        """The length of the tangent vector v at p."""
        points, vectors, single = paired(self._points(p, "p"), self._points(v, "v"))
        return _answer(norms(self._metric(points, "p"), vectors), single)

    def exp(self, p: ArrayLike, v: ArrayLike) -> np.ndarray:
        """Where the geodesic that leaves p with velocity v is at time 1."""
        return self.ray(p, v, [1.0])[..., 0, :]

    def ray(self, p: ArrayLike, v: ArrayLike, t: ArrayLike) -> np.ndarray:
        """``exp(p, t v)`` for each of k times: (k, m) or (n, k, m)."""
        points, vectors, single = paired(self._points(p, "p"), self._points(v, "v"))
        self._metric(points, "p")
        slopes = stretch(self._engine.axes, points, points)[2]
        return _answer(self._follow(points, vectors / slopes, _times(t, points)), single)

    def log(self, p: ArrayLike, q: ArrayLike) -> np.ndarray:
        """The velocity at p of the geodesic that reaches q at time 1."""
        starts, ends, single = paired(self._points(p, "p"), self._points(q, "q"))
        _, velocities, slopes = self._connect(starts, ends)
        return _answer(velocities[:, 0] * slopes, single)

    def distance(self, p: ArrayLike, q: ArrayLike) -> Any:
        """The length of the geodesic from p to q: a number, or (n,)."""
        starts, ends, single = paired(self._points(p, "p"), self._points(q, "q"))
        return _answer(self._connect(starts, ends)[0], single)

    def pairwise_distances(self, points: ArrayLike) -> np.ndarray:
        """The (n, n) distances between (n, m) points."""
        rows, _ = self._points(points, "points")
        self._metric(rows, "points")
        memory.require(8 * (n := len(rows)) ** 2, f"A table of distances between {n:,} points", "Give fewer.")
        distances = np.zeros((n, n))
        for some in slices(n, PAIRS_AT_ONCE // (n + 1) + 1):
            i, j = np.nonzero(np.arange(n)[some, None] < np.arange(n))
            i += some.start
            distances[i, j] = distances[j, i] = self._connect(rows[i], rows[j])[0]
        return distances

    def curve(self, p: ArrayLike, q: ArrayLike, t: ArrayLike | None = None) -> np.ndarray:
        """The geodesic with p at time 0 and q at time 1, at k times, by default 50: (k, m) or (n, k, m)."""
        starts, ends, single = paired(self._points(p, "p"), self._points(q, "q"))
        times = _times(np.linspace(0, 1, 50) if t is None else t, starts)
        velocities, axes = self._connect(starts, ends)[1], self._engine.axes
        path, early = np.empty((len(starts), len(times), len(axes))), times <= 0.5
        first = self._follow(starts, velocities[:, 0], np.append(times[early], 0.5))
        second = self._follow(ends, velocities[:, 1], np.append(1 - times[~early], 0.5))
        periods = np.where(axes[:, 2] > 0, axes[:, 2], np.inf)  # The halves' angles must join up.
        second += axes[:, 2] * np.rint((first[:, -1:] - second[:, -1:]) / periods)
        path[:, early], path[:, ~early] = first[:, :-1], second[:, :-1]
        return _answer(path, single)

    def mean(self, points: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
        """The (m,) Riemannian centre of mass of (n, m) points, with optional (n,) weights."""
        rows, _ = self._points(points, "points")
        shares = as_weights(weights, len(rows))
        self._metric(rows, "points")
        return centre_of_mass(self._engine, rows, shares)

    def gradient(self, function: sp.Expr, p: ArrayLike) -> np.ndarray:
        """The gradient field of an expression in the coordinates, (m,) or (n, m)."""
        return self._ascent(function).vector_field(p)

    def flow(self, function: sp.Expr, p: ArrayLike, t: ArrayLike) -> np.ndarray:
        """The flow lines of the gradient, from p at ``t[0]``: (len(t), m) or (n, len(t), m)."""
        return self._ascent(function).simulate(p, t)

    def christoffel(self, p: ArrayLike) -> np.ndarray:
        """The Christoffel symbols, with the upper index first: (m, m, m) or (n, m, m, m)."""
        points, single = self._points(p, "p")
        return _answer(curvature.christoffel(*self._jet(points)[:2]), single)

    def curvature_tensor(self, p: ArrayLike) -> np.ndarray:
        """The Riemann tensor with lower indices, (m, m, m, m) or (n, m, m, m, m). On a sphere R_0101 > 0."""
        points, single = self._points(p, "p")
        return _answer(curvature.riemann(*self._jet(points)), single)

    def sectional_curvature(self, p: ArrayLike, i: int | sp.Symbol = 0, j: int | sp.Symbol = 1) -> Any:
        """The curvature of the plane of two coordinates: a number, or (n,)."""
        i, j = self.manifold.plane(i, j)
        g = self.metric(p)
        return self.curvature_tensor(p)[..., i, j, i, j] / (g[..., i, i] * g[..., j, j] - g[..., i, j] ** 2)

    def _points(self, values: ArrayLike, what: str) -> tuple[np.ndarray, bool]:
        return as_states(values, self.manifold.chart, what)

    def _metric(self, points: np.ndarray, what: str) -> np.ndarray:
        return self._require_inside(self._engine, points, points, what)

    def _require_inside(self, engine: Engine, points: np.ndarray, given: np.ndarray, what: str) -> np.ndarray:
        """The metrics, or an error about the first point that is not on the manifold, as it was `given`."""
        metrics, axes = engine.metric(points, stretched=False), engine.axes
        bounded = ((points > axes[:, 0]) & (points < axes[:, 1])).all(axis=1)
        for row in np.flatnonzero(~(bounded & np.isfinite(metrics).all(axis=(1, 2)))).tolist():
            raise InputError(
                f"{row_text(what, given, row)} lies outside {self.manifold.chart!r}, "
                "or the metric is not finite and positive definite there."
            )
        return metrics

    def _connect(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lengths, velocities, slopes = connect(self._engine, starts, ends)
        for row in np.isnan(lengths).nonzero()[0]:
            self._metric(starts, "p")
            self._metric(ends, "q")
            p, q = map(self._as_given, (starts, ends))
            raise NumericalError(
                f"No geodesic from {row_text('p', p, row)} to {row_text('q', q, row)} converged. "
                "The shortest path may leave the chart, or pass where the metric is singular."
            )
        return lengths, velocities, slopes

    def _follow(self, points: np.ndarray, velocities: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Geodesics with stretched velocities, at any times."""
        axes = self._engine.axes
        origins, gaps = stretch(axes, points, points)[0], np.zeros((len(points), len(times), len(axes)))
        for sign in (-1, 1):
            stops, order = np.unique(sign * times[sign * times > 0], return_inverse=True)
            if not len(stops):
                continue
            found, reached, arrived = self._engine.follow(origins, sign * velocities, stops)
            for row in np.flatnonzero(~arrived).tolist():
                beyond = _past_a_pole(self._engine, points[row, None], sign * velocities[row, None], stops)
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

    def _jet(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        metrics, m = self._metric(points, "p"), self.manifold.dimension
        known = [np.empty((len(points), 0))]
        for integrals, arguments in self._metric_jet.groups:
            known.append(_integrals(integrals, compile_routine(arguments)(points)))
        jet = compile_routine(self._metric_jet.routine)(points, np.hstack(known))
        return metrics, jet[:, : m**3].reshape(-1, m, m, m), jet[:, m**3 :].reshape(-1, m, m, m, m)

    @cached_property
    def _metric_jet(self) -> MetricJet:
        return derive_metric_jet(self.manifold)

    def _ascent(self, function: sp.Expr) -> Dynamics:
        return _ascent(self.manifold, declared(function, self.manifold.coordinates, "the function"))

    def _key(self) -> tuple[Any, ...]:
        return (self.manifold,)

    def __reduce__(self) -> tuple[Any, ...]:
        return geodesics, (self.manifold,)

    def __repr__(self) -> str:
        return f"geodesics({self.manifold!r})"

    def _repr_latex_(self) -> str:
        return self.manifold._repr_latex_()


class _Recharted(Geodesics):
    """Paths are found in a second chart, in which the metric keeps its digits."""

    _change: Rechart
    _inner: Geodesics

    def __init__(self, manifold: Manifold, change: Rechart, inner: Geodesics) -> None:
        inner._set(_as_given=change.outward)
        self._set(manifold=manifold, module=inner.module, _change=change, _inner=inner)

    @cached_property
    def _engine(self) -> Engine:  # type: ignore[override]
        return _compiled(self.manifold)

    def norm(self, p: ArrayLike, v: ArrayLike) -> Any:
        return self._inner.norm(*self._tangent(p, v))

    def ray(self, p: ArrayLike, v: ArrayLike, t: ArrayLike) -> np.ndarray:
        return self._outward(self._inner.ray(*self._tangent(p, v), t))

    def log(self, p: ArrayLike, q: ArrayLike) -> np.ndarray:
        velocities = self._inner.log(start := self._inward(p, "p"), self._inward(q, "q"))
        return (self._change.jacobian(np.atleast_2d(start)) @ velocities[..., None]).reshape(velocities.shape)

    def distance(self, p: ArrayLike, q: ArrayLike) -> Any:
        return self._inner.distance(self._inward(p, "p"), self._inward(q, "q"))

    def pairwise_distances(self, points: ArrayLike) -> np.ndarray:
        return self._inner.pairwise_distances(self._inward(points, "points"))

    def curve(self, p: ArrayLike, q: ArrayLike, t: ArrayLike | None = None) -> np.ndarray:
        return self._outward(self._inner.curve(self._inward(p, "p"), self._inward(q, "q"), t))

    def mean(self, points: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
        return self._outward(self._inner.mean(self._inward(points, "points"), weights))

    def _inward(self, values: ArrayLike, what: str) -> np.ndarray:
        points, single = self._points(values, what)
        self._require_inside(self._inner._engine, inner := self._change.inward(points), points, what)
        return _answer(inner, single)

    def _outward(self, inner: np.ndarray) -> np.ndarray:
        return self._change.outward(inner.reshape(-1, inner.shape[-1])).reshape(inner.shape)

    def _tangent(self, p: ArrayLike, v: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        points, vectors, single = paired(self._points(p, "p"), self._points(v, "v"))
        rates = np.linalg.solve(self._change.jacobian(inner := self._inward(points, "p")), vectors[..., None])
        return _answer(inner, single), _answer(rates[..., 0], single)


def _compiled(manifold: Manifold, planes: Sequence[tuple[int, int]] = ()) -> Engine:
    equation = derive_geodesic_equation(manifold)
    quadratures = [quadrature_module(group.integrals).__name__ for group in equation.groups]
    source = render("geodesic.py.jinja", equation=equation, quadratures=quadratures, planes=planes)
    cost = NANOSECONDS_PER_ENTRY * manifold.dimension**2 + NANOSECONDS_PER_QUADRATURE * len(quadratures)
    return Engine(load_module("geodesic", source), np.array(equation.axes), cost)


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


@lru_cache(maxsize=64)
def _geodesics(manifold: Manifold) -> Geodesics:
    factors = in_factors(manifold)
    return _Recharted(manifold, factors[0], Geodesics(factors[1])) if factors else Geodesics(manifold)


@lru_cache(maxsize=64)
def _ascent(manifold: Manifold, function: sp.Expr) -> Dynamics:
    """A gradient flow is the system whose bundle map is the inverse metric."""
    return exact(System(manifold.chart, manifold.inverse_metric, metric=manifold.g), function)


def _integrals(integrals: tuple[type, ...], arguments: np.ndarray) -> np.ndarray:
    out, evaluate = np.empty((len(arguments), len(integrals))), quadrature_module(integrals).integral_rows
    parallel_map(
        lambda rows: evaluate(arguments[rows], out[rows]), chunks(len(out), NANOSECONDS_PER_QUADRATURE)
    )
    return out


def _times(t: ArrayLike, points: np.ndarray) -> np.ndarray:
    times = as_finite(t, "t")
    if times.ndim != 1:
        raise InputError(f"t must be a sequence of times, but has shape {times.shape}.")
    what = f"A result for {len(points):,} geodesics at {len(times):,} times"
    memory.require(48 * points.size * len(times), what, "Ask for fewer.")
    return times


def _answer(rows: np.ndarray, single: bool) -> Any:
    return rows[0] if single else rows
