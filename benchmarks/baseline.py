"""The estimator with a Gaussian kernel in careful NumPy: BLAS wherever it applies, and dense Cholesky."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import sympy as sp

_STATES_AT_ONCE = 128
_LARGEST_FACTOR = 12_000  # Threaded OpenBLAS can crash on much larger matrices.


def _tabulated(coordinates: tuple[sp.Symbol, ...], matrix: sp.Matrix) -> Callable[[np.ndarray], np.ndarray]:
    compute = sp.lambdify(coordinates, list(matrix), cse=True)

    def table(z: np.ndarray) -> np.ndarray:
        out = np.empty((len(z), len(matrix)))
        for column, values in enumerate(compute(*z.T)):
            out[:, column] = values
        return out.reshape(len(z), *matrix.shape)

    return table


class Baseline:
    """The features, frames and metric of a system, as NumPy functions of (n, d) states."""

    def __init__(self, system) -> None:
        phi = sp.Matrix(system.chart.embedding)
        frame = system.bundle_map * phi.jacobian(system.coordinates).T
        self.features, self.frames, self.metric = (
            _tabulated(system.coordinates, sp.Matrix(matrix).subs(system.parameters))
            for matrix in (phi, frame, system.g)
        )

    def fit(self, z: np.ndarray, zdot: np.ndarray, length_scale: float, ridge: float) -> "BaselineModel":
        (n, d), gamma = z.shape, 2 / length_scale**2
        u, frames = self.features(z)[:, :, 0], self.frames(z)
        directions = frames.reshape(n * d, -1)
        # along[i, a, j] is the direction (i, a) times u_i - u_j.
        along = np.einsum("iam,im->ia", frames, u)[:, :, None] - (directions @ u.T).reshape(n, d, n)
        kernel = gamma * np.exp(-gamma / 2 * _squared_distances(u, u))
        gram = (directions @ directions.T.copy()).reshape(n, d, n, d)
        gram += gamma * along[:, :, :, None] * np.ascontiguousarray(along.transpose(2, 0, 1))[:, None]
        gram *= kernel[:, None, :, None]
        gram[np.arange(n), :, np.arange(n), :] += n * ridge * np.linalg.inv(self.metric(z))
        duals = _solved(gram.reshape(n * d, n * d), zdot.ravel())
        return BaselineModel(self, u, np.einsum("ia,iam->im", duals.reshape(n, d), frames), gamma)


def _squared_distances(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.square(u).sum(axis=1)[:, None] + np.square(v).sum(axis=1) - 2 * u @ v.T


def _solved(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By Cholesky, eliminating the first half first if the matrix is large."""
    half = len(matrix) // 2 if len(matrix) > _LARGEST_FACTOR else len(matrix)
    lower = scipy.linalg.cholesky(matrix[:half, :half].T, lower=True, overwrite_a=True, check_finite=False)
    forward = scipy.linalg.solve_triangular(lower, right[:half], lower=True, check_finite=False)
    rest = right[half:]
    if len(rest):
        border = scipy.linalg.solve_triangular(lower, matrix[half:, :half].T, lower=True, check_finite=False)
        rest = _solved(matrix[half:, half:] - border.T @ border, rest - forward @ border)
        forward -= border @ rest
    return np.append(scipy.linalg.solve_triangular(lower, forward, "T", lower=True, check_finite=False), rest)


@dataclass(frozen=True)
class BaselineModel:
    """h(u) = sum over j of gamma exp(-gamma |u - centre_j|^2 / 2) weight_j . (u - centre_j)."""

    system: Baseline
    centres: np.ndarray
    weights: np.ndarray
    gamma: float

    def vector_field(self, z: np.ndarray) -> np.ndarray:
        u, centres, weights, gamma = self.system.features(z)[:, :, 0], self.centres, self.weights, self.gamma
        offsets, halves = np.einsum("jm,jm->j", weights, centres), np.einsum("jm,jm->j", centres, centres) / 2
        gradients = np.empty_like(u)
        for start in range(0, len(u), _STATES_AT_ONCE):
            some = u[start : start + _STATES_AT_ONCE]
            kernel = np.exp(gamma * (some @ centres.T - halves - np.square(some).sum(axis=1)[:, None] / 2))
            terms = gamma * kernel * (some @ weights.T - offsets)
            gradients[start : start + len(some)] = (
                kernel @ weights + terms @ centres - terms.sum(axis=1)[:, None] * some
            )
        return gamma * np.einsum("iam,im->ia", self.system.frames(z), gradients)
