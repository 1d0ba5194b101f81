"""Block Davidson iteration for the leading eigenvectors of a centred kernel matrix.

Each product is a pass over all pairs. This takes two to four, where SciPy's `lobpcg` takes five to eleven
from the same start and `eigsh` over twenty, because each vector has its own shift in the preconditioner.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh, qr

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
        # Vectors are rows here, so that each is contiguous.
        basis, images, new = np.empty((0, n)), np.empty((0, n)), self._lifted(self.vectors[:, : self.block].T)
        with progress("Refining the components") as bar:
            for _ in range(MOST_PRODUCTS):
                new = _orthonormal(new, basis)
                basis, images = np.vstack([basis, new]), np.vstack([images, product(new.T).T])
                values, mixes = (part.T[::-1] for part in eigh(images @ basis.T))
                values, leading = values[: self.block], mixes[: self.block].copy()
                ritz, image = leading @ basis, leading @ images
                residuals = image - image.mean(axis=1, keepdims=True) - values[:, None] * ritz
                sizes = np.linalg.norm(residuals[:k], axis=1)
                if (sizes <= tolerance * values[:k] + 100 * NULL * values[0]).all() or len(basis) >= n - 1:
                    scales = np.maximum(values[:k], NULL * values[0]) ** -0.5
                    return ritz[:k].T * scales, image[:k].T * scales
                new = self._preconditioned(residuals, values)[: n - 1 - len(basis)]
                if len(basis) > 16 * self.block:
                    basis, images = mixes[: 4 * self.block] @ basis, mixes[: 4 * self.block] @ images
                bar.update()
        raise NumericalError(
            "The principal components did not converge: the kernel's leading eigenvalues are nearly equal. "
            "Use a longer length scale, or raise `tolerance`."
        )

    def _lifted(self, coefficients: Array) -> Array:
        return coefficients @ self.factor - (coefficients @ self.means)[:, None]

    def _preconditioned(self, residuals: Array, values: Array) -> Array:
        """``(value - approximation)^-1 residual``, outside the vectors that are being sought."""
        rest = self.vectors[:, self.block :]
        gaps = np.maximum(values[:, None] - self.values[self.block :], 1e-3 * np.abs(values[:, None]))
        return residuals + self._lifted((residuals @ self.factor.T @ rest / gaps) @ rest.T)


def _orthonormal(block: Array, basis: Array) -> Array:
    """Orthonormal rows that add `block` to the span of `basis` and of the constants."""
    for _ in range(2):
        block = block - block.mean(axis=1, keepdims=True)
        block = qr((block - (block @ basis.T) @ basis).T, mode="economic", check_finite=False)[0].T
    return block
