"""A manifold in a second chart, with the maps between the two as numbers. Points are (n, m)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp

from symham.algebra.calculus import derivative
from symham.algebra.normal import tidy
from symham.geometry.manifold import Manifold


@dataclass(frozen=True, eq=False)
class Rechart:
    """The old coordinates are `images` in the `new` ones, and those are `inverses` in the old."""

    manifold: Manifold
    new: Sequence[sp.Symbol]
    images: Sequence[sp.Expr]
    inverses: Sequence[sp.Expr]

    @cached_property
    def rule(self) -> dict[sp.Symbol, sp.Expr]:
        return dict(zip(self.manifold.coordinates, self.images, strict=True))

    @cached_property
    def slopes(self) -> sp.Matrix:
        return sp.Matrix([[tidy(derivative(image, symbol)) for symbol in self.new] for image in self.images])

    def metric(self) -> dict[tuple[sp.Symbol, sp.Symbol], sp.Expr]:
        """Its upper triangle in the new chart, with nothing cancelled yet."""
        g = self.slopes.T * self.manifold.g.xreplace(self.rule) * self.slopes
        return {(self.new[i], self.new[j]): x for (i, j), x in g.todok().items() if i <= j}

    def inward(self, points: np.ndarray) -> np.ndarray:
        """The points in the new chart."""
        return _at(self.manifold.coordinates, self.inverses, points)

    def outward(self, inner: np.ndarray) -> np.ndarray:
        """The points in the old chart."""
        return _at(self.new, self.images, inner)

    def jacobian(self, inner: np.ndarray) -> np.ndarray:
        """The (n, m, m) derivatives of `outward`."""
        return _at(self.new, self.slopes, inner).reshape(-1, *self.slopes.shape)


@lru_cache(maxsize=64)
def _function(symbols: tuple[sp.Symbol, ...], exprs: tuple[sp.Expr, ...]) -> Callable[..., list]:
    return sp.lambdify(symbols, exprs, "numpy", dummify=True, cse=True)


@np.errstate(all="ignore")
def _at(symbols: Sequence[sp.Symbol], exprs: Sequence[sp.Expr], points: np.ndarray) -> np.ndarray:
    columns = _function(tuple(symbols), tuple(exprs))(*points.T)
    return np.stack([np.broadcast_to(column, len(points)) for column in columns], axis=1)
