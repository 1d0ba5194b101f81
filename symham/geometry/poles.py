"""Where a circle or a sphere shrinks to a point, as in polar coordinates, a second chart takes over.

In it the radius and the angles give way to Cartesian coordinates, and the pole is an ordinary point.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy as sp

from symham.algebra.normal import tidy
from symham.algebra.numeric import sample_points
from symham.declare.chart import Chart
from symham.geometry.manifold import Manifold
from symham.geometry.recharts import Rechart
from symham.geometry.riemannian.engine import Engine

Planes = list[tuple[int, int]]
"""For each periodic angle, the positions of the two Cartesian coordinates in whose plane it turns."""

_GAPS = np.array([1e-4, 1e-6])


class _Collapse(NamedTuple):
    """The coordinates that shrink at a bound, as some power of the gap to it."""

    angles: frozenset[sp.Symbol] = frozenset()
    power: sp.Rational = sp.S.One


class _Sphere(NamedTuple):
    """The unit vector that some angles stand for, and those angles in terms of a vector along it."""

    unit: list[sp.Expr]
    angles: dict[sp.Symbol, sp.Expr]
    planes: list[Sequence[sp.Symbol]]


@dataclass(frozen=True, eq=False)
class PolarChart(Rechart):
    """The Cartesian coordinates take the positions of the radius and the angles.

    Attributes:
        compile: Makes the engine of a manifold.
        siblings: All the polar charts of the manifold.
    """

    planes: Planes
    compile: Callable[[Manifold, Planes], Engine]
    siblings: list["PolarChart"]

    @cached_property
    def engine(self) -> Engine:
        old, kept = self.manifold.chart, {s for s, image in self.rule.items() if image == s}
        chart = Chart(
            self.new,
            periodic={s: period for s, period in old.periodic.items() if s in kept},
            bounds={s: ends for s, ends in old.bounds.items() if s in kept},
            domain=[condition.xreplace(self.rule) for condition in old.domain],
        )
        g = {pair: tidy(entry) for (a, b), entry in self.metric().items() for pair in ((a, b), (b, a))}
        engine = self.compile(Manifold(chart, g), self.planes)
        engine.poles = tuple(_Transition(self, other) for other in self.siblings if other is not self)
        return engine

    def remoteness(self, points: np.ndarray) -> float:
        """How far the points lie from the pole, by a measure that only serves to choose among poles."""
        cartesian = [image != s for s, image in self.rule.items()]
        return float(np.log(np.linalg.norm(self.inward(points)[:, cartesian], axis=1)).sum())

    def is_among(self, points: np.ndarray) -> bool:
        """Whether the points leave no gap much wider than half a turn around the pole."""
        x, y = self.inward(points).T[np.transpose(self.planes)]
        turns = np.sort(np.arctan2(y, x)) / (2 * np.pi)
        return bool(np.diff(turns, append=turns[:, :1] + 1).max(axis=1).min() < 0.6)


@dataclass(frozen=True)
class _Transition:
    """One pole's chart, as seen from that of another."""

    old: PolarChart
    new: PolarChart

    @property
    def engine(self) -> Engine:
        return self.new.engine

    def remoteness(self, points: np.ndarray) -> float:
        return self.new.remoteness(self.old.outward(points))

    def is_among(self, points: np.ndarray) -> bool:
        return self.new.is_among(self.old.outward(points))

    def inward(self, points: np.ndarray) -> np.ndarray:
        return self.new.inward(self.old.outward(points))

    def outward(self, inner: np.ndarray) -> np.ndarray:
        return self.old.inward(self.new.outward(inner))

    def jacobian(self, inner: np.ndarray) -> np.ndarray:
        first, second = self.old.jacobian(self.outward(inner)), self.new.jacobian(inner)
        return np.linalg.solve(first, second) if np.abs(np.linalg.det(first)).min() > 0 else np.nan * first


def polar_charts(
    manifold: Manifold, engine: Engine, compile: Callable[[Manifold, Planes], Engine]
) -> list[PolarChart]:
    """One for each bound at which a sphere shrinks in proportion to its distance from there.

    The chart at a centre covers the poles of its spheres too, so those get none.
    """
    chart, z, collapses = manifold.chart, manifold.coordinates, _collapses(manifold.chart, engine)
    found: list[PolarChart] = []
    covered: set[sp.Symbol] = set()
    for (radial, side), (angles, power) in sorted(collapses.items(), key=lambda item: -len(item[1].angles)):
        real = {s: sp.Symbol(s.name, real=True) for s in z if s == radial or s in angles}
        if radial in covered or not (sphere := _sphere(angles, [*real.values()], chart, collapses)):
            continue
        covered |= angles
        end, far = chart.bounds[radial][:: 1 - 2 * side]
        # The other bound goes to infinity.
        width, is_bounded = (far - end, 1) if far.is_finite else (sp.sign(far), 0)
        square, share = sum(x**2 for x in real.values()), ((radial - end) / width) ** power
        gap = square ** (1 / (2 * power)) / (1 + is_bounded * square) ** (1 / (2 * power))
        radius = share / sp.sqrt(1 - is_bounded * share**2)
        vector = {s: radius * x for s, x in zip(real, sphere.unit, strict=True)}
        old = sphere.angles | {radial: end + width * gap}
        new, images, inverses = ([x.get(s, s) for s in z] for x in (real, old, vector))
        planes = [(new.index(x), new.index(y)) for x, y in sphere.planes]
        found.append(PolarChart(manifold, new, images, inverses, planes, compile, found))
    return found


def _collapses(chart: Chart, engine: Engine) -> dict[tuple[sp.Symbol, int], _Collapse]:
    """What shrinks at the lower (0) and the upper (1) bound of each coordinate."""
    z, found = chart.coordinates, {}
    ends = [(s, side, end) for s in chart.bounds for side, end in enumerate(chart.bounds[s]) if end.is_finite]
    for sample in sample_points((), chart, 1) if chart.periodic else ():
        for symbol, side, end in ends:
            points, i = np.array([[sample[s] for s in z]] * 2, float), z.index(symbol)
            points[:, i] = float(end) + _GAPS * (points[:, i] - float(end))
            squares = np.einsum("nii->ni", engine.metric(points, stretched=False)).copy()
            squares[:, i] *= _GAPS**2
            with np.errstate(all="ignore"):
                twice = np.log(squares[0] / squares[1]) / np.log(_GAPS[0] / _GAPS[1])
            if twice[i] > 0.5 and np.allclose(twice, np.rint(twice[i]) * (twice > 0.5), rtol=0, atol=0.05):
                angles = frozenset(z[k] for k in np.flatnonzero(twice > 0.5) if k != i)
                found[symbol, side] = _Collapse(angles, sp.Rational(round(twice[i]), 2))
    return found


def _sphere(
    angles: frozenset[sp.Symbol],
    x: Sequence[sp.Symbol],
    chart: Chart,
    collapses: Mapping[tuple[sp.Symbol, int], _Collapse],
) -> _Sphere | None:
    """A circle; or a latitude between two poles of a smaller sphere; or, like Hopf's, an arc joining two."""
    if len(angles) == 1 and (angle := next(iter(angles))) in chart.periodic:
        unit = chart.periodic[angle] / (2 * sp.pi)
        return _Sphere(
            [sp.cos(angle / unit), sp.sin(angle / unit)], {angle: unit * sp.atan2(x[1], x[0])}, [x]
        )
    for angle in sp.ordered(angles):
        (first, power), (second, _) = (collapses.get((angle, side), _Collapse()) for side in (0, 1))
        if not (first and second) or first | second != angles - {angle}:
            continue
        near, far = x[-len(first) - 1 :], x[: -len(first) - 1]
        is_latitude, (lower, upper) = first == second, chart.bounds[angle]
        inner = _sphere(first, near, chart, collapses)
        outer = _Sphere([sp.S.One], {}, []) if is_latitude else _sphere(second, far, chart, collapses)
        if inner and outer and len(outer.unit) == len(far):
            sweep, share = sp.pi if is_latitude else sp.pi / 2, (angle - lower) / (upper - lower)
            arc = sweep * (share if power == 1 else sp.acos(1 - 2 * share) / sp.pi)
            turn = sp.atan2(_length(near), far[0] if is_latitude else _length(far)) / sweep
            back = turn if power == 1 else (1 - sp.expand_trig(sp.cos(sp.pi * turn))) / 2
            return _Sphere(
                [*(sp.cos(arc) * u for u in outer.unit), *(sp.sin(arc) * u for u in inner.unit)],
                inner.angles | outer.angles | {angle: lower + (upper - lower) * back},
                inner.planes + outer.planes,
            )
    return None


def _length(vector: Sequence[sp.Symbol]) -> sp.Expr:
    return sp.sqrt(sum(x**2 for x in vector))
