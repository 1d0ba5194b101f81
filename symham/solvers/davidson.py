"""Block Davidson iteration for the leading eigenvectors of a centred kernel matrix.

Each product is a pass over all pairs. This takes two to four, where SciPy's `lobpcg` takes five to eleven
from the same start and `eigsh` over twenty, because each vector has its own shift in the preconditioner.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from symham.errors import NumericalError
from symham.runtime.functionals import Array
from symham.runtime.progress import progress

NULL = 1e-14  # An eigenvalue this small beside the trace is rounding error.
SPARE_VECTORS = 6
MOST_PRODUCTS = 100


class Davidson:
    """Starts from the low-rank approximation ``F^T F``, and is preconditioned by it.

    Args:
        factor: F, of shape (rank, n).
        means: The means of its rows.
        values: All eigenvalues of the centred factor's scatter matrix, falling.
        vectors: Their vectors.
        k: How many eigenvectors are wanted.
    """

    def __init__(self, factor: Array, means: Array, values: Array, vectors: Array, k: int) -> None:
        self.factor, self.means, self.k, self.block = factor, means, k, k + SPARE_VECTORS
        self.values, self.vectors = values, vectors

    def solve(self, product: Callable[[Array], Array], tolerance: float) -> tuple[Array, Array]:
        """The (n, k) weights whose product with K gives the scores, and that product."""
        k, n = self.k, self.factor.shape[1]
        basis, images, new = np.empty((n, 0)), np.empty((n, 0)), self._lifted(self.vectors[:, : self.block])
        with progress("Refining the components") as bar:
            for _ in range(MOST_PRODUCTS):
                new = _orthonormal(new, basis)
                basis, images = np.hstack([basis, new]), np.hstack([images, product(new)])
                values, mixes = (part[..., ::-1] for part in eigh(basis.T @ images))
                values, ritz, image = (
                    values[: self.block],
                    basis @ mixes[:, : self.block],
                    images @ mixes[:, : self.block],
                )
                residuals = image - image.mean(axis=0) - ritz * values
                sizes = np.linalg.norm(residuals, axis=0)
                converged = (sizes <= tolerance * values + 100 * NULL * values[0])[:k].all()
                if converged or basis.shape[1] >= n - 1:
                    scales = np.maximum(values[:k], NULL * values[0]) ** -0.5
                    return ritz[:, :k] * scales, image[:, :k] * scales
                new = self._preconditioned(residuals, values)[:, : n - 1 - basis.shape[1]]
                if basis.shape[1] > 16 * self.block:
                    basis, images = basis @ mixes[:, : 4 * self.block], images @ mixes[:, : 4 * self.block]
                bar.update()
        raise NumericalError(
            "The principal components did not converge: the kernel's leading eigenvalues are nearly equal. "
            "Use a longer length scale, or raise `tolerance`."
        )

    def _lifted(self, coefficients: Array) -> Array:
        return self.factor.T @ coefficients - self.means @ coefficients

    def _preconditioned(self, residuals: Array, values: Array) -> Array:
        """``(value - approximation)^-1 residual``, outside the vectors that are being sought."""
        rest = self.vectors[:, self.block :]
        gaps = np.maximum(values - self.values[self.block :, None], 1e-3 * np.abs(values))
        return residuals + self._lifted(rest @ (rest.T @ (self.factor @ residuals) / gaps))


def _orthonormal(block: Array, basis: Array) -> Array:
    """Orthonormal columns that add `block` to the span of `basis` and of the constants."""
    for _ in range(2):
        block = block - block.mean(axis=0)
        block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
    return block
