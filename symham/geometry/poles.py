"""Where an angle's circle shrinks to a point, as in polar coordinates, a second chart takes over.

In it the radius and the angle give way to two Cartesian coordinates, and the pole is an ordinary point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement

import numpy as np
import sympy as sp

from symham.algebra.calculus import derivative
from symham.algebra.normal import tidy
from symham.algebra.numeric import sample_points
from symham.declare.chart import Chart
from symham.geometry.manifold import Manifold
from symham.geometry.riemannian.engine import Engine

_GAPS = np.array([1e-4, 1e-6])


@dataclass(frozen=True, eq=False)
class PolarChart:
    """The Cartesian coordinates take the positions `radial` and `angular`. Points are (n, m).

    Attributes:
        end: The bound of the radial coordinate at which the pole lies.
        far: Its other bound, which the new chart puts at infinity.
        power: That of the gap to `end` with which the circle grows.
        compile: Makes the engine of a manifold, given the positions of its Cartesian pair.
        siblings: All the polar charts of the manifold.
    """

    manifold: Manifold
    radial: int
    angular: int
    end: sp.Expr
    far: sp.Expr
    power: sp.Rational
    compile: Callable[[Manifold, tuple[int, int]], Engine]
    siblings: list["PolarChart"]

    @cached_property
    def engine(self) -> Engine:
        old, (new, images) = self.manifold.chart, self._map
        rule = dict(zip(old.coordinates, images, strict=True))
        kept = {s: n for s, n in zip(old.coordinates, new, strict=True) if rule[s] == n}
        chart = Chart(
            new,
            periodic={s: period for s, period in old.periodic.items() if s in kept},
            bounds={s: ends for s, ends in old.bounds.items() if s in kept},
            domain=[condition.xreplace(rule) for condition in old.domain],
        )
        g = sp.Matrix(self._jacobian.T * self.manifold.g.xreplace(rule) * self._jacobian)
        for i, j in combinations_with_replacement(range(len(new)), 2):
            g[i, j] = g[j, i] = tidy(g[i, j])
        engine = self.compile(Manifold(chart, g), (self.radial, self.angular))
        engine.poles = tuple(_Transition(self, other) for other in self.siblings if other is not self)
        return engine

    def remoteness(self, points: np.ndarray) -> float:
        """How far the points lie from the pole, by a measure that only serves to choose among poles."""
        return float(np.log(self._radii(points)).sum())

    def inward(self, points: np.ndarray) -> np.ndarray:
        """The points in the new chart."""
        inner, turns = points.copy(), points[:, self.angular] / float(self._period)
        inner[:, [self.radial, self.angular]] = (self._radii(points) * np.exp(2j * np.pi * turns))[
            :, None
        ].view(float)
        return inner

    def outward(self, inner: np.ndarray) -> np.ndarray:
        """The points in the old chart."""
        return _at(*self._map, inner)

    def jacobian(self, inner: np.ndarray) -> np.ndarray:
        """The (n, m, m) derivatives of `outward`."""
        return _at(self._map[0], tuple(self._jacobian), inner).reshape(*inner.shape, -1)

    def _radii(self, points: np.ndarray) -> np.ndarray:
        width = abs(float(self.far - self.end)) if self.far.is_finite else 1.0
        share = (abs(points[:, self.radial] - float(self.end)) / width) ** float(self.power)
        return share / np.sqrt(1 - share**2) if self.far.is_finite else share

    @property
    def _period(self) -> sp.Expr:
        return self.manifold.chart.periodic[self.manifold.coordinates[self.angular]]

    @cached_property
    def _map(self) -> tuple[tuple[sp.Symbol, ...], tuple[sp.Expr, ...]]:
        """The new coordinates, and the old ones in terms of them."""
        new = list(self.manifold.coordinates)
        x, y = new[self.radial], new[self.angular] = [
            sp.Symbol(new[i].name, real=True) for i in (self.radial, self.angular)
        ]
        images, square = list(new), x**2 + y**2
        gap = square ** (1 / (2 * self.power))
        if self.far.is_finite:
            gap *= abs(self.far - self.end) / (1 + square) ** (1 / (2 * self.power))
        images[self.radial] = self.end + sp.sign(self.far - self.end) * gap
        images[self.angular] = sp.atan2(y, x) * self._period / (2 * sp.pi)
        return tuple(new), tuple(images)

    @cached_property
    def _jacobian(self) -> sp.Matrix:
        new, images = self._map
        return sp.Matrix([[tidy(derivative(image, symbol)) for symbol in new] for image in images])


@dataclass(frozen=True)
class _Transition:
    """One pole's chart, as seen from that of another."""

    old: PolarChart
    new: PolarChart
    angular = -1

    @property
    def engine(self) -> Engine:
        return self.new.engine

    def remoteness(self, points: np.ndarray) -> float:
        return self.new.remoteness(self.old.outward(points))

    def inward(self, points: np.ndarray) -> np.ndarray:
        return self.new.inward(self.old.outward(points))

    def outward(self, inner: np.ndarray) -> np.ndarray:
        return self.old.inward(self.new.outward(inner))

    def jacobian(self, inner: np.ndarray) -> np.ndarray:
        first, second = self.old.jacobian(self.outward(inner)), self.new.jacobian(inner)
        return np.linalg.solve(first, second) if np.abs(np.linalg.det(first)).min() > 0 else np.nan * first


@lru_cache(maxsize=64)
def _function(symbols: tuple[sp.Symbol, ...], exprs: tuple[sp.Expr, ...]) -> Callable[..., list]:
    return sp.lambdify(symbols, exprs, "numpy", dummify=True)


def _at(symbols: tuple[sp.Symbol, ...], exprs: tuple[sp.Expr, ...], points: np.ndarray) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*_function(symbols, exprs)(*points.T)), axis=1)


def polar_charts(
    manifold: Manifold, engine: Engine, compile: Callable[[Manifold, tuple[int, int]], Engine]
) -> list[PolarChart]:
    """One for each bound at which a circle shrinks in proportion to its distance from there."""
    chart, z = manifold.chart, manifold.coordinates
    found: list[PolarChart] = []
    for sample in sample_points((), chart, 1) if chart.periodic else ():
        for symbol, ends in chart.bounds.items():
            for end, far in (pair for pair in (ends, ends[::-1]) if pair[0].is_finite):
                points, i = np.array([[sample[s] for s in z]] * 2, float), z.index(symbol)
                points[:, i] = float(end) + _GAPS * (points[:, i] - float(end))
                squares = np.einsum("nii->ni", engine.metric(points, stretched=False)).copy()
                squares[:, i] *= _GAPS**2
                with np.errstate(all="ignore"):
                    twice = np.log(squares[0] / squares[1]) / np.log(_GAPS[0] / _GAPS[1])
                for j in (z.index(angle) for angle in chart.periodic if angle != symbol):
                    expected = np.rint(twice[j]) * np.isin(range(len(z)), (i, j))  # Nothing else shrinks.
                    if twice[j] > 0.5 and np.allclose(twice, expected, rtol=0, atol=0.05):
                        power = sp.Rational(round(twice[j]), 2)
                        found.append(PolarChart(manifold, i, j, end, far, power, compile, found))
    return found
