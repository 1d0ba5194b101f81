"""A manifold's geometry as numbers: compiled, batched and checked."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import declared, shown
from symham.codegen.cache import source_of
from symham.codegen.render import quadrature_module
from symham.codegen.routines import compile_routine
from symham.declare.system import System
from symham.declare.value import Value
from symham.dynamics.states import as_states
from symham.errors import InputError, NumericalError
from symham.geometry.arguments import Rows, as_finite, as_weights, paired, row_text
from symham.geometry.cone import Cone
from symham.geometry.covariances import definite_matrix, in_factors
from symham.geometry.geodesic_equation import MetricJet, derive_metric_jet
from symham.geometry.manifold import Manifold
from symham.geometry.paths import NANOSECONDS_PER_QUADRATURE, Paths, RechartedPaths, compiled
from symham.geometry.riemannian import curvature
from symham.model.dynamics import Dynamics, exact
from symham.runtime import memory
from symham.runtime.threads import chunks, parallel_map, slices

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
    _paths: Cone | Paths | RechartedPaths

    def __init__(self, manifold: Manifold) -> None:
        self._set(manifold=manifold, _paths=_paths_of(manifold))

    @property
    def source(self) -> str:
        """The generated code of the geodesic equation."""
        return source_of(compiled(self.manifold).module)

    def metric(self, p: ArrayLike) -> np.ndarray:
        """The metric, (m, m) or (n, m, m)."""
        points, single = self._inside(p, "p")
        if not np.isfinite(metrics := self._paths.metric(points)).all():
            raise NumericalError("The metric is too nearly singular for floats in these coordinates.")
        return _answer(metrics, single)

    def norm(self, p: ArrayLike, v: ArrayLike) -> Any:
        """The length of the tangent vector v at p."""
        points, vectors, single = paired(self._inside(p, "p"), self._rows(v, "v"))
        return _answer(self._paths.norm(points, vectors), single)

    def exp(self, p: ArrayLike, v: ArrayLike) -> np.ndarray:
        """Where the geodesic that leaves p with velocity v is at time 1."""
        return self.ray(p, v, [1.0])[..., 0, :]

    def ray(self, p: ArrayLike, v: ArrayLike, t: ArrayLike) -> np.ndarray:
        """``exp(p, t v)`` for each of k times: (k, m) or (n, k, m)."""
        points, vectors, single = paired(self._inside(p, "p"), self._rows(v, "v"))
        return _answer(self._paths.ray(points, vectors, _times(t, points)), single)

    def log(self, p: ArrayLike, q: ArrayLike) -> np.ndarray:
        """The velocity at p of the geodesic that reaches q at time 1."""
        (_, velocities), single = self._connect(p, q)
        return _answer(velocities, single)

    def distance(self, p: ArrayLike, q: ArrayLike) -> Any:
        """The length of the geodesic from p to q: a number, or (n,)."""
        (lengths, _), single = self._connect(p, q)
        return _answer(lengths, single)

    def pairwise_distances(self, points: ArrayLike) -> np.ndarray:
        """The (n, n) distances between (n, m) points."""
        rows, _ = self._inside(points, "points")
        memory.require(8 * (n := len(rows)) ** 2, f"A table of distances between {n:,} points", "Give fewer.")
        distances = np.zeros((n, n))
        for some in slices(n, PAIRS_AT_ONCE // (n + 1) + 1):
            i, j = np.nonzero(np.arange(n)[some, None] < np.arange(n))
            i += some.start
            distances[i, j] = distances[j, i] = self._paths.connect(rows[i], rows[j])[0]
        return distances

    def curve(self, p: ArrayLike, q: ArrayLike, t: ArrayLike | None = None) -> np.ndarray:
        """The geodesic with p at time 0 and q at time 1, at k times, by default 50: (k, m) or (n, k, m)."""
        starts, ends, single = paired(self._inside(p, "p"), self._inside(q, "q"))
        times = _times(np.linspace(0, 1, 50) if t is None else t, starts)
        return _answer(self._paths.curve(starts, ends, times), single)

    def mean(self, points: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
        """The (m,) Riemannian centre of mass of (n, m) points, with optional (n,) weights."""
        rows, _ = self._inside(points, "points")
        return self._paths.mean(rows, as_weights(weights, len(rows)))

    def gradient(self, function: sp.Expr, p: ArrayLike) -> np.ndarray:
        """The gradient field of an expression in the coordinates, (m,) or (n, m)."""
        return self._ascent(function).vector_field(p)

    def flow(self, function: sp.Expr, p: ArrayLike, t: ArrayLike) -> np.ndarray:
        """The flow lines of the gradient, from p at ``t[0]``: (len(t), m) or (n, len(t), m)."""
        return self._ascent(function).simulate(p, t)

    def christoffel(self, p: ArrayLike) -> np.ndarray:
        """The Christoffel symbols, with the upper index first: (m, m, m) or (n, m, m, m)."""
        points, single = self._rows(p, "p")
        return _answer(curvature.christoffel(*self._jet(points)[:2]), single)

    def curvature_tensor(self, p: ArrayLike) -> np.ndarray:
        """The Riemann tensor with lower indices, (m, m, m, m) or (n, m, m, m, m). On a sphere R_0101 > 0."""
        points, single = self._rows(p, "p")
        g, *derivatives = self._jet(points)
        for row in np.flatnonzero(~curvature.keeps_digits(g)).tolist():
            raise NumericalError(
                f"At {row_text('p', points, row)} the metric is so nearly singular in these coordinates that "
                "the curvature is lost in rounding. `manifold.sectional_curvature` gives it as a formula."
            )
        return _answer(curvature.riemann(g, *derivatives), single)

    def sectional_curvature(self, p: ArrayLike, i: int | sp.Symbol = 0, j: int | sp.Symbol = 1) -> Any:
        """The curvature of the plane of two coordinates: a number, or (n,)."""
        i, j = self.manifold.plane(i, j)
        g = self.metric(p)
        return self.curvature_tensor(p)[..., i, j, i, j] / (g[..., i, i] * g[..., j, j] - g[..., i, j] ** 2)

    def _rows(self, values: ArrayLike, what: str) -> Rows:
        return as_states(values, self.manifold.chart, what)

    def _inside(self, values: ArrayLike, what: str) -> Rows:
        points, single = self._rows(values, what)
        for row in np.flatnonzero(~self._paths.holds(points)).tolist():
            raise InputError(
                f"{row_text(what, points, row)} lies outside {self.manifold.chart!r}, "
                "or the metric is not finite and positive definite there."
            )
        return points, single

    def _connect(self, p: ArrayLike, q: ArrayLike) -> tuple[tuple[np.ndarray, np.ndarray], bool]:
        """The ends are checked only after a failure, since that would be a sixth of a single pair's time."""
        starts, ends, single = paired(self._rows(p, "p"), self._rows(q, "q"))
        try:
            return self._paths.connect(starts, ends), single
        except NumericalError:
            self._inside(p, "p")
            self._inside(q, "q")
            raise

    def _jet(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        metrics, m = self.metric(points), self.manifold.dimension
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


_geodesics = lru_cache(maxsize=64)(Geodesics)


def _paths_of(manifold: Manifold) -> Cone | Paths | RechartedPaths:
    if (matrix := definite_matrix(manifold.chart)) is None:
        return Paths(manifold)
    if cone := Cone.of(manifold, matrix):
        return cone
    factors = in_factors(manifold, matrix)
    return RechartedPaths(*factors) if factors else Paths(manifold)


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
