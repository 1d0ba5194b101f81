"""The summands from which the default kernel is made: a shape on a few variables, with a scale for each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import combinations, combinations_with_replacement
from operator import add
from typing import Any

import numpy as np
import sympy as sp

from symham.codegen.pairs import pair_loops
from symham.declare.chart import Chart
from symham.declare.kernel import Kernel
from symham.kernels import Gaussian, Matern32, Matern52, Polynomial
from symham.learning.knobs import half_width
from symham.learning.panel import Panel
from symham.runtime.functionals import Array, Functionals
from symham.solvers.observations import Gram, Observations
from symham.solvers.variances import Columns, KernelTerm, Term

SHAPES: tuple[type, ...] = (Polynomial, Gaussian, Matern52, Matern32)

_COMPARABLE = 3.0  # The ratio of two spreads, below which they may be in one unit.
_MOST_SAMPLES = 10_000

Group = tuple[int, ...]


@dataclass(frozen=True)
class Piece:
    """A kernel on some variables.

    Attributes:
        shape: One of `SHAPES`.
        group: The variables.
        powers: The length scale of each, as a power of two times its half-width.
        degree: That of a polynomial.
    """

    shape: type
    group: Group
    powers: tuple[float, ...]
    degree: int = 0

    @classmethod
    def polynomial(cls, group: Group, degree: int) -> "Piece":
        return cls(Polynomial, group, (0.0,) * len(group), degree)

    @classmethod
    def radial(cls, group: Group, power: float) -> "Piece":
        return cls(Gaussian, group, (float(power),) * len(group))

    @property
    def power(self) -> float:
        return min(self.powers)

    def stretched(self, octaves: float, variable: int | None = None) -> "Piece":
        """With longer scales, for one variable or for all."""
        steps = (octaves * (variable in (None, own)) for own in self.group)
        return replace(self, powers=tuple(map(add, self.powers, steps)))

    def exchanged(self, old: int, new: int | None) -> "Piece":
        """With another variable in place of one, or with none."""
        pairs = sorted(
            (new if v == old else v, x)
            for v, x in zip(self.group, self.powers, strict=True)
            if v != old or new is not None
        )
        group: Any = tuple(v for v, _ in pairs)
        return replace(self, group=group, powers=tuple(x for _, x in pairs))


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
class Difference(Variable):
    """One feature less another, as a force between two bodies sees them."""

    def expressions(self, features: Sequence[sp.Expr]) -> list[sp.Expr]:
        return [features[0] - features[1]]

    def values(self, points: Array) -> Array:
        return points[:, :1] - points[:, 1:]

    def frames(self, points: Array, frames: Array) -> Array:
        return frames[:, :, :1] - frames[:, :, 1:]


class Variables:
    """Those that a chart offers, each with a centre and a half-width from the data.

    Attributes:
        singles: The chart's own, and their logarithms.
        preferred: One for each of the chart's own. It is the logarithm where that spreads the data evenly.
        twins: For a feature that has a logarithm, that logarithm, and the other way round.
        differences: For each pair of features that could be in one unit, their difference.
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
                self.all.append(Difference(tuple(pair)))
        some = points[:: len(points) // _MOST_SAMPLES + 1]
        values = [variable.values(some[:, variable.columns]) for variable in self.all]
        self.centres = [x.mean(axis=0) for x in values]
        self.widths = [np.array(list(map(half_width, x.T))) for x in values]

    def width(self, group: Group) -> int:
        return sum(len(self.widths[v]) for v in group)

    def expressions(self, group: Group) -> list[sp.Expr]:
        features, chosen = self.chart.embedding, (self.all[v] for v in group)
        return [
            e for variable in chosen for e in variable.expressions([features[k] for k in variable.columns])
        ]

    def scales(self, piece: Piece) -> Array:
        """The length scale of each of its features, in half-widths. Distances grow with their number."""
        powers = np.repeat(piece.powers, [len(self.widths[v]) for v in piece.group])
        return 2.0**powers * math.sqrt(max(len(powers) / 3, 1))

    def kernel(self, variances: dict[Piece, float]) -> Kernel:
        """The sum, in a fixed order so that kernels of one build share their compiled code."""
        pieces = sorted(
            variances, key=lambda p: (SHAPES.index(p.shape), p.degree, len(p.group), p.group, p.powers)
        )
        first, *others = map(self._kernel, pieces)
        factors = (variances[piece] / variances[pieces[0]] for piece in pieces[1:])
        return reduce(add, map(Kernel.scaled, others, factors), first)

    def _kernel(self, piece: Piece) -> Kernel:
        scales = tuple(self.scales(piece) * np.concatenate([self.widths[v] for v in piece.group]))
        centre = np.concatenate([self.centres[v] for v in piece.group]).tolist()
        kernel = Polynomial(piece.degree, scales, centre) if piece.degree else piece.shape(scales)
        features = self.expressions(piece.group)
        return kernel if tuple(features) == tuple(self.chart.embedding) else kernel.on(features)


class Sampled:
    """The variables at a panel's samples, in half-widths from their centres, and the terms that they make."""

    def __init__(self, variables: Variables, panel: Panel) -> None:
        self.variables, self._features = variables, panel.frames.points(0)
        self._feature_frames, self._seen = panel.whitening(panel.frames.dense(0)), cache(self._see)
        self._reach = [
            set(np.flatnonzero(moves).tolist()) for moves in np.abs(self._feature_frames).max(axis=0).T
        ]

    def components(self, group: Group) -> tuple[int, ...]:
        """Those of the velocity that a function of these variables moves."""
        return tuple(
            sorted({c for v in group for k in self.variables.all[v].columns for c in self._reach[k]})
        )

    def points(self, group: Group) -> Array:
        return np.hstack([self._seen(v)[0] for v in group])

    def pull(self, variable: int, residuals: Array) -> Array:
        """The (n, width) gradient in a variable that (d, n) residuals ask for."""
        return np.einsum("ndw,dn->nw", self._seen(variable)[1], residuals)

    def _see(self, v: int) -> tuple[Array, Array]:
        variable, centre, width = self.variables.all[v], self.variables.centres[v], self.variables.widths[v]
        features, frames = self._features[:, variable.columns], self._feature_frames[:, :, variable.columns]
        return (variable.values(features) - centre) / width, variable.frames(features, frames) / width

    def term(self, piece: Piece, most_rank: float) -> Term:
        components, scales = self.components(piece.group), self.variables.scales(piece)
        points = self.points(piece.group) / scales
        directions = np.concatenate([self._seen(v)[1][:, components] for v in piece.group], axis=2) / scales
        if piece.degree:
            return Term(
                Columns(components, _monomials(points.T, directions.transpose(1, 2, 0), piece.degree))
            )
        # Padded to the chart's width, pieces of one shape all run the same compiled loop.
        width = len(self.variables.chart.embedding)
        atoms = Functionals(_padded(points, width), _padded(directions, width))
        loops = pair_loops(_formula(piece.shape, self.variables.chart), np.ones(width))
        nothing = np.empty((len(atoms), 0))
        return KernelTerm(
            Gram(Observations((atoms,), None, nothing, nothing[:0]), [loops]), components, most_rank
        )


@cache
def _formula(shape: type, chart: Chart) -> Any:
    return shape().layout(chart).parts[0].formula


def _padded(array: Array, width: int) -> Array:
    padded = np.zeros((*array.shape[:-1], width))
    padded[..., : array.shape[-1]] = array
    return padded


def _monomials(points: Array, directions: Array, degree: int) -> Array:
    """The (k, rank, n) derivatives, along (k, w, n) directions, of the terms of (1 + u.v)^degree."""
    values, slopes, columns = points, directions, [math.sqrt(degree) * directions]
    for parents, features, weights in _recipes(len(points), degree):
        slopes = slopes[:, parents] * points[features] + values[parents] * directions[:, features]
        values = values[parents] * points[features]
        columns.append(weights[:, None] * slopes)
    return np.concatenate(columns, axis=1)


@cache
def _recipes(width: int, degree: int) -> list[tuple[list[int], list[int], Array]]:
    """For each degree from 2: each monomial as one of the last degree times a feature, and its weight."""
    recipes = []
    for k in range(2, degree + 1):
        earlier = {m: i for i, m in enumerate(combinations_with_replacement(range(width), k - 1))}
        monomials = list(combinations_with_replacement(range(width), k))
        repeats = [math.prod(math.factorial(m.count(i)) for i in set(m)) for m in monomials]
        weights = np.sqrt(math.perm(degree, k) / np.array(repeats))
        recipes.append(([earlier[m[:-1]] for m in monomials], [m[-1] for m in monomials], weights))
    return recipes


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
    """From a coordinate's bound, or if it has none from zero, where its samples crowd over decades."""
    symbol, values = chart.embedding[variable.columns[0]], points[:, variable.columns[0]]
    if len(variable.columns) > 1 or symbol not in chart.coordinates:
        return None
    lower, upper = chart.bounds.get(symbol, (-sp.oo, sp.oo))
    if lower.is_finite or upper.is_finite:
        return Logarithm(variable.columns, *((lower, 1) if lower.is_finite else (upper, -1)))
    crowded = len(values) > 20 and np.quantile(values, 0.25) < np.quantile(values, 0.75) / 10
    return (
        Logarithm(variable.columns, sp.S.Zero, 1)
        if crowded and least[chart.coordinates.index(symbol)] > 0
        else None
    )


def _skew(values: Array) -> float:
    return float(abs(np.mean((values - values.mean()) ** 3)) / (values.std() ** 3 or 1))
