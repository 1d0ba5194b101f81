"""Least squares on few columns: the best subset of each size, by floating forward and backward search."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dgeqrt

from symham.runtime.functionals import Array

_INDEPENDENT = 1e-9
_BLOCK = 96
_LARGEST_FULL_START, _MOST_EXCHANGED = 130, 8


def triangle_of(columns: Array) -> Array:
    """As few rows as there are columns, with the same least squares."""
    if min(columns.shape) < _BLOCK:
        return np.asarray(np.linalg.qr(columns, mode="r"))
    return np.triu(dgeqrt(_BLOCK, columns)[0][: columns.shape[1]])  # Its recursive panels are faster.


@dataclass(frozen=True)
class Subset:
    """Some columns, their coefficients with variances for unit noise, and the sum of squared residuals."""

    columns: tuple[int, ...]
    coefficients: Array
    variances: Array
    squares: float


class SubsetSearch:
    """Finds few columns of an (n, p) matrix that explain an (n,) target. Earlier columns win ties."""

    def __init__(self, matrix: Array, target: Array) -> None:
        norms = np.linalg.norm(matrix, axis=0)
        self._norms = np.where(norms > 0, norms, 1)
        triangle = triangle_of(np.column_stack([matrix / self._norms, target]))
        self._matrix, self._target = triangle[:, :-1], triangle[:, -1]
        self.best: dict[int, Subset] = {0: self.solved(())}

    def solved(self, columns: Iterable[int]) -> Subset:
        chosen = sorted(columns)
        basis, triangle = np.linalg.qr(self._matrix[:, chosen])
        inverse, projection = solve_triangular(triangle, np.eye(len(chosen))), basis.T @ self._target
        residual, norms = self._target - basis @ projection, self._norms[chosen]
        variances = (inverse**2).sum(axis=1) / norms**2
        return Subset(tuple(chosen), inverse @ projection / norms, variances, float(residual @ residual))

    def explore(self, columns: list[int], most: int) -> None:
        """Improve `best` with subsets of ``columns``, of up to ``most``."""
        subset, most = self.best[0], min(most, len(self._matrix))
        while len(subset.columns) < most and (larger := self._grown(subset, columns)):
            self._record(subset := larger)
            while self._record(smaller := self._shrunk(subset)):
                subset = smaller
        starts = [subset]
        if len(columns) <= _LARGEST_FULL_START:
            starts.append(self.solved(self.independent(columns)[: len(self._matrix)]))
        for subset in starts:
            while subset.columns:
                self._record(subset)
                subset = self._shrunk(subset)
        # Among terms that are much alike, one that was chosen early may stand in the way of the right one.
        for length in range(min(len(self.best) - 1, _MOST_EXCHANGED), 0, -1):
            while any(self._record(other) for other in self._exchanged(self.best[length], columns)):
                pass
            self._record(self._shrunk(self.best[length]))

    def _exchanged(self, subset: Subset, columns: list[int]) -> Iterator[Subset]:
        """With each of its columns in turn replaced by the best of all."""
        smaller = (self.solved(set(subset.columns) - {column}) for column in subset.columns)
        return filter(None, (self._grown(rest, columns) for rest in smaller))

    def independent(self, columns: list[int]) -> list[int]:
        """Those that are no combination of earlier ones."""
        kept, left = [], self._matrix[:, columns]
        for k, column in enumerate(columns):
            if (norm := np.linalg.norm(left[:, k])) > _INDEPENDENT:
                kept.append(column)
                unit = left[:, k] / norm
                left[:, k:] -= np.outer(unit, unit @ left[:, k:])
        return kept

    def _record(self, subset: Subset) -> bool:
        known = self.best.get(len(subset.columns))
        margin = 1e-22 * self.best[0].squares
        if better := known is None or subset.squares < known.squares * (1 - 1e-6) - margin:
            self.best[len(subset.columns)] = subset
        return better

    def _grown(self, subset: Subset, columns: list[int]) -> Subset | None:
        basis, _ = np.linalg.qr(self._matrix[:, list(subset.columns)])
        left, residual = (x - basis @ (basis.T @ x) for x in (self._matrix[:, columns], self._target))
        norms = np.linalg.norm(left, axis=0)
        gains = np.abs(residual @ left) / np.where(norms > _INDEPENDENT, norms, np.inf)
        if not gains.any():
            return None
        return self.solved([*subset.columns, columns[np.argmax(gains >= gains.max() * (1 - 1e-8))]])

    def _shrunk(self, subset: Subset) -> Subset:
        weakest = subset.columns[np.argmin(subset.coefficients**2 / subset.variances)]
        return self.solved(column for column in subset.columns if column != weakest)
