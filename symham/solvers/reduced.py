"""The problem restricted to the span of a few pivots, whose size does not depend on the number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symham.runtime.functionals import Array, Functionals, PairLoops
from symham.solvers.blas import trsm
from symham.solvers.blocked import add_products, factor, solve
from symham.solvers.observations import Gram, Observations, RidgeError
from symham.solvers.pivoting import Pivoting
from symham.solvers.solution import free_coefficients


@dataclass(frozen=True, eq=False)
class Basis:
    """Orthonormal functions that span some pivots' representers.

    Attributes:
        pivots: Those of each part.
        triangles: The Cholesky factor of each part's kernel matrix between its pivots.
    """

    pivots: tuple[Functionals, ...]
    triangles: tuple[Array, ...]

    @classmethod
    def of(cls, parts: Sequence[Pivoting]) -> "Basis":
        return cls(
            tuple(part.atoms.take(part.pivots) for part in parts), tuple(part.triangle for part in parts)
        )

    def __len__(self) -> int:
        return sum(map(len, self.pivots))

    def products(self, loops: Sequence[PairLoops], atoms: Sequence[Functionals]) -> list[Array]:
        """For each part, the (atoms, pivots) inner products. One thread."""
        parts = zip(loops, atoms, self.pivots, strict=True)
        return [
            kernel.block(rows, pivots, np.empty((len(rows), len(pivots)))) for kernel, rows, pivots in parts
        ]

    def values(self, loops: Sequence[PairLoops], atoms: Sequence[Functionals]) -> list[Array]:
        """Likewise, the values of the functionals on the basis functions."""
        for triangle, part in zip(self.triangles, values := self.products(loops, atoms), strict=True):
            trsm(triangle, part.T)
        return values

    def on_pivots(self, weights: Array) -> Array:
        """(rank, k) combinations of the basis functions, as those of the pivots' representers."""
        weights, ends = (
            np.array(weights, order="C"),
            np.cumsum([len(pivots) for pivots in self.pivots], dtype=int),
        )
        for triangle, piece in zip(self.triangles, np.split(weights, ends), strict=False):
            solve(triangle, piece, transposed=True)
        return weights

    def expansions(self, weights: Array) -> tuple[Functionals, ...]:
        """Each part of a combination of the basis functions, with one centre for each distinct point."""
        expansions = []
        pieces = np.split(self.on_pivots(weights[:, None]), np.cumsum([len(x) for x in self.pivots])[:-1])
        for pivots, piece in zip(self.pivots, pieces, strict=False):
            centres, places = np.unique(pivots.points, axis=0, return_inverse=True)
            directions = np.zeros((len(centres), 1, pivots.width))
            np.add.at(directions, places.ravel(), piece[:, None] * pivots.directions)
            expansions.append(Functionals(centres, directions))
        return tuple(expansions)


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over rows, which add up across chunks of data.

    Attributes:
        matrix: The lower triangle of X^T X, where X holds the basis functions' values and then the targets.
        rank: The number of basis functions.
        rows: The number of rows, the unreached ones included.
        trace: That of the Gram matrix.
        remaining: The part of the trace that lies outside the basis.
    """

    matrix: Array
    rank: int
    rows: int
    trace: float
    remaining: float

    @classmethod
    def of(cls, values: Array, observations: Observations, trace: float, remaining: float) -> "Moments":
        """From the (rows, rank) values of the basis functions, on all cores."""
        rank, targets, unreached = values.shape[1], observations.targets, observations.unreached
        matrix = np.zeros((rank + targets.shape[1],) * 2)
        add_products(matrix[:rank, :rank], 1, values.T)
        matrix[rank:, :rank] = targets.T @ values
        matrix[rank:, rank:] = targets.T @ targets + unreached.T @ unreached
        return cls(matrix, rank, observations.count, trace, remaining)

    def __add__(self, other: "Moments") -> "Moments":
        sums = self.rows + other.rows, self.trace + other.trace, self.remaining + other.remaining
        return Moments(self.matrix + other.matrix, self.rank, *sums)

    @property
    def squares(self) -> Array:
        """The products of the targets' columns."""
        return self.matrix[self.rank :, self.rank :]

    def regularised(self, shift: float) -> "Regularised":
        rank = self.rank
        triangle, projections = self.matrix[:rank, :rank].copy(), self.matrix[rank:, :rank].T.copy()
        triangle[np.diag_indices(rank)] += shift
        if not factor(triangle):
            raise RidgeError
        trsm(triangle, projections)
        return Regularised(self, shift, triangle, projections, self.squares - projections.T @ projections)


@dataclass(frozen=True, eq=False)
class Regularised:
    """The reduced problem, factored for one shift. With V the basis functions' values and Y the targets:

    Attributes:
        triangle: L, for which L L^T = V^T V + shift I.
        projections: L^-1 V^T Y.
        normal: shift Y^T (V V^T + shift I)^-1 Y.
    """

    moments: Moments
    shift: float
    triangle: Array
    projections: Array
    normal: Array

    @property
    def combination(self) -> Array:
        """What turns the targets' columns into the part that is left to the kernel."""
        return np.append(-free_coefficients(self.normal, self.moments.squares), 1)

    def weights(self) -> Array:
        """The estimator, in the basis."""
        weights = self.projections @ self.combination
        trsm(self.triangle, weights[:, None], transposed=True)
        return weights

    def explained(self) -> Array:
        """An upper triangular U. The data take |v U|^2 from the prior variance of a row with the values v."""
        inverse, kept = np.eye(len(self.triangle)), np.zeros(self.triangle.shape)
        solve(self.triangle, inverse)
        add_products(kept, self.shift, inverse.T)
        del inverse
        # U U^T = I - kept is singular if the data miss some function, so a trace of its diagonal is put back.
        for share in 1e3 ** np.arange(-4, 1):
            backwards = -kept.T[::-1, ::-1].copy()
            backwards[np.diag_indices(len(kept))] += 1 + share * kept.diagonal()[::-1]
            if factor(backwards):
                break
        return np.triu(backwards[::-1, ::-1])

    def misfit(self) -> float:
        """The size of the residual beside that of the fitted values."""
        combination, weights = self.combination, self.weights()
        total, penalty = combination @ self.moments.squares @ combination, self.shift * weights @ weights
        residual = max(combination @ self.normal @ combination - penalty, 1e-16 * total)
        fitted = total - residual - 2 * penalty
        return float(np.sqrt(residual / fitted)) if fitted > 0 else 1.0


class Factorisation:
    """G = V V^T + E, grown a block at a time in the part of the kernel that has most left.

    Attributes:
        history: The rank and the remaining trace after each step.
    """

    def __init__(self, gram: Gram) -> None:
        self.gram, observations = gram, gram.observations
        self.parts = list(
            map(Pivoting, gram.loops, observations.atoms, observations.importance, gram.diagonals)
        )
        self.trace = gram.scale * len(gram)
        self.history = [(0, self.remaining)]

    @property
    def rank(self) -> int:
        return sum(part.rank for part in self.parts)

    @property
    def remaining(self) -> float:
        return sum(part.remaining for part in self.parts)

    @property
    def exhausted(self) -> bool:
        return all(part.exhausted for part in self.parts)

    @property
    def trend(self) -> tuple[tuple[int, float], tuple[int, float]]:
        """The rank and the remaining trace up to two steps ago, and now."""
        return self.history[max(len(self.history) - 3, 0)], self.history[-1]

    def step(self) -> None:
        max((part for part in self.parts if not part.exhausted), key=lambda part: part.remaining).step()
        self.history.append((self.rank, self.remaining))

    def forecast(self, remaining: float) -> float:
        """A hopeful guess of the rank at which so much trace remains: its logarithm falls like sqrt(rank)."""
        (earlier, more), (rank, less) = self.trend
        if not earlier or not remaining < less < more:
            return rank
        remaining = max(remaining, 1e-15 * self.trace)
        rate = np.log(more / less) / (np.sqrt(rank) - np.sqrt(earlier))
        return float((np.sqrt(rank) + np.log(less / remaining) / rate) ** 2)

    def values(self) -> Array:
        """V, of shape (rows, rank)."""
        return self.gram.observations.mixed([part.factor.T for part in self.parts])

    def moments(self) -> Moments:
        return Moments.of(self.values(), self.gram.observations, self.trace, self.remaining)
