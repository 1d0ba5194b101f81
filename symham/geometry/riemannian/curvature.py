"""The connection and the curvature at n points, from the metric g and its derivatives.

The derivatives are ``first[n, k, i, j] = d_k g_ij`` and ``second[n, l, k, i, j] = d_l d_k g_ij``.
"""

import numpy as np

_LEAST_EIGENVALUE = 3e-7


def _lowered(first: np.ndarray) -> np.ndarray:
    return (first.transpose(0, 2, 1, 3) + first.transpose(0, 2, 3, 1) - first) / 2


def christoffel(g: np.ndarray, first: np.ndarray) -> np.ndarray:
    return np.einsum("nkl,nlij->nkij", np.linalg.inv(g), _lowered(first))


def riemann(g: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """R_ijkl, with the sign that makes R_ijij positive on a sphere."""
    half = (np.einsum("njkil->nijkl", second) + np.einsum("niljk->nijkl", second)) / 2
    half += np.einsum("najk,nail->nijkl", _lowered(first), christoffel(g, first))
    return half - half.swapaxes(3, 4)


def keeps_digits(g: np.ndarray) -> np.ndarray:
    """(n,) whether the coordinates are far enough from parallel for the curvature to have some digits."""
    lengths = np.sqrt(np.einsum("nii->ni", g))
    return np.linalg.eigvalsh(g / lengths[:, None] / lengths[:, :, None])[:, 0] > _LEAST_EIGENVALUE


def largest_curvature(g: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    """The (n,) norms of the curvature operator.

    Each bounds the size of the sectional curvatures, and is their maximum in up to three dimensions.
    """
    frames = np.linalg.inv(np.linalg.cholesky(g))
    for _ in range(4):
        tensor = np.einsum("nijkl,nai->njkla", tensor, frames)
    i, j = np.triu_indices(g.shape[-1], 1)
    return np.abs(np.linalg.eigvalsh(tensor[:, i, j][:, :, i, j])).max(axis=1)
