"""What the summands of the default kernel may depend on: a chart's features, and simple functions of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from operator import mul
from typing import Any

import numpy as np
import scipy
import sympy as sp

from symham.declare.chart import Chart
from symham.learning.knobs import half_width
from symham.runtime.functionals import Array

_COMPARABLE = 3.0  # The ratio of two spreads, below which they may be in one unit.
_CORE = 1 / 64  # Of a radius's mean square.
_MOST_SAMPLES, _DIGITS = 10_000, 9

Group = tuple[int, ...]


@dataclass(frozen=True)
class Variable:
    """Features that are only seen together, as an angle's sine and cosine are.

    Attributes:
        columns: Their positions among the chart's features.
    """

    columns: tuple[int, ...]

    def expressions(self, features: Sequence[sp.Expr]) -> list[sp.Expr]:
        return list(features)

    def values(self, points: Array) -> Array:
        """(n, width), from its own (n, k) features."""
        return points

    def frames(self, points: Array, frames: Array) -> Array:
        """(n, d, width), from the (n, d, k) frames of those."""
        return frames


@dataclass(frozen=True)
class Logarithm(Variable):
    """That of a feature's distance from a bound, on one ``side`` of which it lies."""

    bound: sp.Expr
    side: int

    def expressions(self, features: Sequence[sp.Expr]) -> list[sp.Expr]:
        return [sp.log(self.side * (features[0] - self.bound))]

    def values(self, points: Array) -> Array:
        return np.log(np.abs(points - float(self.bound)))

    def frames(self, points: Array, frames: Array) -> Array:
        return frames / (points - float(self.bound))[:, None]


@dataclass(frozen=True)
class Combination(Variable):
    """A weighted sum of features, such as the difference that a force between two bodies sees."""

    weights: tuple[float, ...]

    def expressions(self, features: Sequence[sp.Expr]) -> list[sp.Expr]:
        return [sp.Add(*map(mul, self.weights, features))]

    def values(self, points: Array) -> Array:
        return np.inner(points, [self.weights])

    def frames(self, points: Array, frames: Array) -> Array:
        return np.inner(frames, [self.weights])


@dataclass(frozen=True)
class Exponential(Variable):
    """exp(rate (inner - origin)), in which a wall is no steeper than the ground before it."""

    inner: Variable
    rate: sp.Rational
    origin: sp.Rational

    def expressions(self, features: Sequence[sp.Expr]) -> list[sp.Expr]:
        return [sp.exp(self.rate * (self.inner.expressions(features)[0] - self.origin))]

    def values(self, points: Array) -> Array:
        return np.exp(float(self.rate) * (self.inner.values(points) - float(self.origin)))

    def frames(self, points: Array, frames: Array) -> Array:
        return self.inner.frames(points, frames) * float(self.rate) * self.values(points)[:, None]


@dataclass(frozen=True)
class Radius(Variable):
    """log(core + a squared length), which is all that a central force sees. Far out, a power is smooth in it.

    Attributes:
        axes: Each component of the vector, as a combination of the features.
        origin: What is taken from each.
    """

    axes: tuple[tuple[float, ...], ...]
    origin: tuple[float, ...]
    core: sp.Rational

    def expressions(self, features: Sequence[sp.Expr]) -> list[sp.Expr]:
        vector = sp.Matrix(self.axes) * sp.Matrix(features) - sp.Matrix(self.origin)
        return [sp.log(self.core + vector.dot(vector))]

    def vectors(self, points: Array) -> Array:
        return np.inner(points, self.axes) - self.origin

    def values(self, points: Array) -> Array:
        return np.log(float(self.core) + np.sum(self.vectors(points) ** 2, axis=1, keepdims=True))

    def frames(self, points: Array, frames: Array) -> Array:
        return frames @ (2 * self.vectors(points) @ self.axes * np.exp(-self.values(points)))[:, :, None]


class Variables:
    """Those that a chart offers, each with a centre and a half-width from the data.

    Attributes:
        singles: The chart's own, and their logarithms.
        preferred: One for each of the chart's own. It is the logarithm where that spreads the data evenly.
        twins: For a feature that has a logarithm, that logarithm, and the other way round.
        differences: For each pair of features that could be in one unit, their difference.
        warps: For each exponential that was asked for, its inner variable and its rate per half-width.
    """

    def __init__(self, chart: Chart, points: Array, least: Array) -> None:
        self.chart, self.all = chart, [Variable(columns) for columns in _linked(chart.embedding)]
        self.preferred, self.twins, own = list(range(len(self.all))), dict[int, int](), self.all[:]
        for k, variable in enumerate(own):
            if logarithm := _logarithm(chart, variable, points, least):
                self.twins |= {k: len(self.all), len(self.all): k}
                self.all.append(logarithm)
                if _skew(logarithm.values(plain := points[:, variable.columns])) < _skew(plain) / 2:
                    self.preferred[k] = self.twins[k]
        self.singles, self.differences, spreads = range(len(self.all)), dict[Group, int](), points.std(axis=0)
        for (i, left), (j, right) in combinations(enumerate(own), 2):
            pair = [*left.columns, *right.columns]
            if len(pair) == 2 and spreads[pair].max() < _COMPARABLE * spreads[pair].min():
                self.differences[i, j] = len(self.all)
                self.all.append(Combination(tuple(pair), (1, -1)))
        self._some, self.warps = points[:: len(points) // _MOST_SAMPLES + 1], dict[int, tuple[int, float]]()
        self.centres, self.widths = list[Array](), list[Array]()
        for variable in self.all:
            self._measure(variable)

    def _measure(self, variable: Variable) -> None:
        values = variable.values(self._some[:, variable.columns])
        self.centres.append(values.mean(axis=0))
        self.widths.append(np.array(list(map(half_width, values.T))))

    def warped(self, v: int, steepness: float) -> int:
        """An exponential of one variable. Its numbers are short, since they are shown and compiled."""
        inner, centre, width = self.all[v], self.centres[v].item(), self.widths[v].item()
        unit = sp.Integer(10) ** math.floor(math.log10(width))
        rate, origin = sp.Rational(f"{steepness / width:.1e}"), unit * round(centre / float(unit))
        self.warps.setdefault(
            warp := self._place(Exponential(inner.columns, inner, rate, origin)), (v, steepness)
        )
        return warp

    def radius(self, group: Group, shape: tuple[Array, Array] | None = None) -> int:
        """That of the vector which some variables make.

        Args:
            shape: The stretch and the origin of each, in half-widths. By default they have none.
        """
        centres, widths = (np.concatenate([each[v] for v in group]) for each in (self.centres, self.widths))
        stretches, origin = np.ones(len(group)), np.zeros(len(group))
        if shape:
            stretches = np.array(_short(stretches := shape[0] / widths * widths[0], stretches))
            origin = stretches * (centres + shape[1] * widths)
        members = [self.all[v] for v in group]
        blocks = (member.values(np.eye(len(member.columns))).T for member in members)
        axes = stretches[:, None] * scipy.linalg.block_diag(*blocks)
        columns = tuple(k for member in members for k in member.columns)
        radius = Radius(columns, tuple(map(_short, axes, stretches)), _short(origin, widths[0]), sp.S.Zero)
        squares = np.sum(radius.vectors(self._some[:, columns]) ** 2, axis=1)
        return self._cored(radius, _CORE * squares.mean() or 1)

    def softened(self, v: int, factor: float) -> int:
        """A radius with its core times a factor."""
        radius = self.all[v]
        assert isinstance(radius, Radius)
        return self._cored(radius, factor * float(radius.core))

    def _cored(self, radius: Radius, core: float) -> int:
        return self._place(replace(radius, core=sp.Rational(f"{core:.0e}")))

    def along(self, group: Group, direction: Array) -> int:
        """The combination of some features that changes in a direction, which is given in half-widths."""
        widths, lead = np.concatenate([self.widths[v] for v in group]), np.abs(direction).argmax()
        units, columns = widths[lead] / widths, tuple(self.all[v].columns[0] for v in group)
        return self._place(Combination(columns, _short(units * direction / direction[lead], units)))

    def are_alike(self, group: Group) -> bool:
        """Whether they could be in one unit, and measured from their centre of force."""
        sizes = np.concatenate([np.hypot(self.centres[v], self.widths[v] / 3**0.5) for v in group])
        return bool(sizes.max() < _COMPARABLE * sizes.min())

    def are_linear(self, group: Group) -> bool:
        """Whether they are several numbers, each a feature or a combination of its own features."""
        columns = [k for v in group for k in self.all[v].columns]
        is_plain = all(type(self.all[v]) in (Variable, Combination) for v in group)
        return is_plain and 1 < len(group) == self.width(group) and len(set(columns)) == len(columns)

    def _place(self, variable: Variable) -> int:
        if variable not in self.all:
            self.all.append(variable)
            self._measure(variable)
        return self.all.index(variable)

    def unwarped(self, group: Group) -> Group:
        return tuple(self.warps[v][0] if v in self.warps else v for v in group)

    def columns(self, group: Group) -> set[int]:
        """The chart's features that some variables are made of."""
        return {k for v in group for k in self.all[v].columns}

    def width(self, group: Group) -> int:
        return sum(len(self.widths[v]) for v in group)

    def expressions(self, group: Group) -> list[sp.Expr]:
        features, chosen = self.chart.embedding, (self.all[v] for v in group)
        return [
            e for variable in chosen for e in variable.expressions([features[k] for k in variable.columns])
        ]


def linked(sets: Sequence[set[Any]]) -> Iterator[tuple[int, ...]]:
    """The positions of the sets, gathered wherever they share a member."""
    groups: list[tuple[set[Any], list[int]]] = []
    for k, members in enumerate(sets):
        joined = [group for group in groups if group[0] & members]
        groups = [group for group in groups if not group[0] & members]
        groups.append((members.union(*(g[0] for g in joined)), [k, *(i for g in joined for i in g[1])]))
    yield from sorted(tuple(sorted(positions)) for _, positions in groups)


def _linked(features: Sequence[sp.Expr]) -> Iterator[tuple[int, ...]]:
    return linked([feature.free_symbols for feature in features])


def _logarithm(chart: Chart, variable: Variable, points: Array, least: Array) -> Logarithm | None:
    """From a coordinate's bound. Or else from zero, if samples span decades and keep clear of it."""
    symbol, values = chart.embedding[variable.columns[0]], points[:, variable.columns[0]]
    if len(variable.columns) > 1 or symbol not in chart.coordinates:
        return None
    lower, upper = chart.bounds.get(symbol, (-sp.oo, sp.oo))
    if lower.is_finite or upper.is_finite:
        return Logarithm(variable.columns, *((lower, 1) if lower.is_finite else (upper, -1)))
    if len(values) <= 20 or least[chart.coordinates.index(symbol)] <= 0:
        return None
    ordered, quarter = np.sort(values), len(values) // 4
    crowds = ordered[quarter] < ordered[-quarter] / 10
    shuns_zero = ordered[8] / 2 < ordered[0] < ordered[-1] / 10
    return Logarithm(variable.columns, sp.S.Zero, 1) if crowds or shuns_zero else None


def _short(numbers: Array, units: Any) -> tuple[float, ...]:
    """To as many digits of their units as a fit can use, since they are shown."""
    rounded = (
        round(float(x), _DIGITS - math.ceil(math.log10(unit))) for x, unit in np.broadcast(numbers, units)
    )
    return tuple(int(x) if x.is_integer() else x for x in rounded)


def _skew(values: Array) -> float:
    return float(abs(np.mean((values - values.mean()) ** 3)) / (values.std() ** 3 or 1))
