"""The summands from which the default kernel is made: a shape on a few variables, with a scale for each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import combinations_with_replacement
from operator import add, mul
from typing import Any

import numpy as np
import sympy as sp

from symham.codegen.pairs import pair_loops
from symham.declare.kernel import Kernel, Typed
from symham.kernels import BuiltIn, Cosine, Gaussian, Matern32, Matern52, Polynomial
from symham.learning.panel import Panel
from symham.learning.variables import Group, Variables
from symham.runtime.functionals import Array, Functionals, PairLoops
from symham.solvers.observations import Gram, Observations
from symham.solvers.variances import Columns, KernelTerm, Term

SHAPES: tuple[type, ...] = (Polynomial, Gaussian, Matern52, Matern32)

# In place of a power: the variable enters as a quadratic factor, as momenta do beside a mass matrix.
QUADRATIC = math.inf


@dataclass(frozen=True)
class Piece:
    """A kernel on some variables.

    Attributes:
        shape: One of `SHAPES`.
        group: The variables.
        powers: The length scale of each, as a power of two times its half-width, or `QUADRATIC`.
        degree: That of a polynomial.
        wave: The wavevector of a cosine that multiplies it, if one does, in radians per half-width.
    """

    shape: type
    group: Group
    powers: tuple[float, ...]
    degree: int = 0
    wave: tuple[float, ...] = ()

    @classmethod
    def polynomial(cls, group: Group, degree: int) -> "Piece":
        return cls(Polynomial, group, (0.0,) * len(group), degree)

    @classmethod
    def radial(cls, group: Group, power: float) -> "Piece":
        return cls(Gaussian, group, (float(power),) * len(group))

    @property
    def power(self) -> float:
        return min(self.powers)

    @property
    def order(self) -> tuple[Any, ...]:
        """A key under which sums of one build are alike, and so share their compiled code."""
        shapes = [factor.shape.__name__ for factor in self.factors[1:]]
        build = SHAPES.index(self.shape), shapes, self.degree, len(self.group)
        return *build, self.group, self.powers, self.wave

    @property
    def factors(self) -> "list[Piece]":
        """Itself, or its radial factor and a wave or a quadratic."""
        if self.wave and self.shape is not Cosine:
            return [replace(self, wave=()), replace(self, shape=Cosine)]
        if QUADRATIC not in self.powers:
            return [self]
        quadratic = tuple(v for v, x in zip(self.group, self.powers, strict=True) if x == QUADRATIC)
        return [reduce(Piece.exchanged, quadratic, self), Piece.polynomial(quadratic, 2)]

    def quadratic_in(self, variables: Group) -> "Piece":
        pairs = zip(self.group, self.powers, strict=True)
        return replace(self, powers=tuple(QUADRATIC if v in variables else x for v, x in pairs))

    def stretched(self, octaves: float, variable: int | None = None) -> "Piece":
        """With longer scales, for one variable or for all."""
        steps = (octaves * (variable in (None, own)) for own in self.group)
        return replace(self, powers=tuple(map(add, self.powers, steps)))

    def exchanged(self, old: int, new: int | None = None) -> "Piece":
        """With another variable in place of one, or with none."""
        pairs = sorted(
            (new if v == old else v, x)
            for v, x in zip(self.group, self.powers, strict=True)
            if v != old or new is not None
        )
        group: Any = tuple(v for v, _ in pairs)
        return replace(self, group=group, powers=tuple(x for _, x in pairs))

    def scales(self, variables: Variables) -> Array:
        """The length scale of each feature of a factor, in half-widths. Distances grow with their number."""
        if self.shape is Cosine:
            return 1 / np.array(self.wave)
        powers = np.repeat(self.powers, [len(variables.widths[v]) for v in self.group])
        return 2.0**powers * math.sqrt(max(len(powers) / 3, 1))

    def kernel(self, variables: Variables) -> Kernel:
        if len(factors := self.factors) > 1:
            return reduce(mul, (factor.kernel(variables) for factor in factors))
        scales = tuple(self.scales(variables) * np.concatenate([variables.widths[v] for v in self.group]))
        centre = np.concatenate([variables.centres[v] for v in self.group]).tolist()
        kernel = _shaped(self.shape, scales, self.degree, centre)
        features = variables.expressions(self.group)
        return kernel if tuple(features) == tuple(variables.chart.embedding) else kernel.on(features)


def _shaped(shape: type, scales: tuple[float, ...], degree: int, centre: list[float] | None) -> Kernel:
    if shape is Polynomial:
        return Polynomial(degree, scales, centre)
    return Cosine([1 / scale for scale in scales]) if shape is Cosine else shape(scales)


def summed(variances: dict[Piece, float], variables: Variables) -> Kernel:
    first, *others = sorted(variances, key=lambda piece: piece.order)
    scaled = (piece.kernel(variables).scaled(variances[piece] / variances[first]) for piece in others)
    return reduce(add, scaled, first.kernel(variables))


def degree_of(kernel: Kernel | None) -> float:
    """The highest among its polynomials, or infinity if it has any other shape."""
    shapes = (piece for piece in kernel.pieces() if isinstance(piece, (BuiltIn, Typed))) if kernel else ()
    return max((shape.degree if isinstance(shape, Polynomial) else math.inf for shape in shapes), default=0)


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
        return tuple(sorted({c for k in self.variables.columns(group) for c in self._reach[k]}))

    def moves(self, variable: int, other: int) -> bool:
        """Whether it has more effect on the velocities than rounding, beside another one."""
        return bool(np.abs(self._seen(variable)[1]).max() > 1e-9 * np.abs(self._seen(other)[1]).max())

    def points(self, group: Group) -> Array:
        return np.hstack([self._seen(v)[0] for v in group])

    def pull(self, variable: int, residuals: Array) -> Array:
        """The (n, width) gradient in a variable that (d, n) residuals ask for."""
        return np.einsum("ndw,dn->nw", self._seen(variable)[1], residuals)

    def information(self, group: Group, noise: Array) -> Array:
        """The mean covariance that (d,) variances of noise give to the pulls on some variables."""
        frames = np.concatenate([self._seen(v)[1] for v in group], axis=2) / np.sqrt(noise)[:, None]
        return np.tensordot(frames, frames, ((0, 1), (0, 1))) / len(frames)

    def _see(self, v: int) -> tuple[Array, Array]:
        variable, centre, width = self.variables.all[v], self.variables.centres[v], self.variables.widths[v]
        features, frames = self._features[:, variable.columns], self._feature_frames[:, :, variable.columns]
        return (variable.values(features) - centre) / width, variable.frames(features, frames) / width

    def term(self, piece: Piece, most_rank: float) -> Term:
        components = self.components(piece.group)
        points, directions = zip(*(self._scaled(factor, components) for factor in piece.factors), strict=True)
        if piece.degree:
            slopes = _monomials(points[0].T, directions[0].transpose(1, 2, 0), piece.degree)
            return Term(Columns(components, slopes))
        # Padded to the chart's width, pieces of one shape all run the same compiled loop.
        width = len(self.variables.chart.embedding)
        widths = tuple(max(x.shape[1], width // len(points)) for x in points)
        atoms = Functionals(_padded(points, widths), _padded(directions, widths))
        nothing, shapes = np.empty((len(atoms), 0)), tuple(factor.shape for factor in piece.factors)
        gram = Gram(Observations((atoms,), None, nothing, nothing[:0]), [_loops(shapes, widths)])
        return KernelTerm(gram, components, most_rank)

    def _scaled(self, factor: Piece, components: tuple[int, ...]) -> tuple[Array, Array]:
        directions = np.concatenate([self._seen(v)[1][:, components] for v in factor.group], axis=2)
        scales = factor.scales(self.variables)
        return self.points(factor.group) / scales, directions / scales


@cache
def _loops(shapes: tuple[type, ...], widths: tuple[int, ...]) -> PairLoops:
    """For a product with unit scales, whose factors have so many features each."""
    features = sp.symbols(f"x:{sum(widths)}", real=True)
    factors = zip(shapes, (features[: widths[0]], features[widths[0] :]), strict=False)
    kernel = reduce(mul, (_shaped(shape, (1.0,) * len(own), 2, None).on(own) for shape, own in factors))
    (part,) = kernel.parts(features)
    return pair_loops(part.formula, np.ones(len(part.settings)))


def _padded(arrays: Sequence[Array], widths: Sequence[int]) -> Array:
    padded = np.zeros((*arrays[0].shape[:-1], sum(widths)))
    for array, start in zip(arrays, (0, *widths), strict=False):
        padded[..., start : start + array.shape[-1]] = array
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
