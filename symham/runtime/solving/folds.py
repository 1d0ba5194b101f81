"""The errors of cross-validation for every fold and shift, from one factorisation."""

from collections.abc import Sequence

import numpy as np

from symham.runtime.functionals import Array, Indices
from symham.runtime.solving.blas import trsm
from symham.runtime.solving.blocked import factor
from symham.runtime.solving.observations import Gram, RidgeError
from symham.runtime.solving.pivoting import ROUNDING
from symham.runtime.solving.reduced import Factorisation

_TOLERANCE = 1e-5
# Eigenvalues of V^T V are off by rounding times the largest, which matters for shifts below this share of it.
_SQUARING_IS_SAFE = 1e-9
_EIGENSOLVER_COST = 12  # Times the cube of the order, in operations at the speed of a Cholesky factor.


def held_out_errors(gram: Gram, folds: Sequence[Indices], shifts: Array) -> Array:
    """The sum over folds of each one's squared residuals under the fit to the others.

    Args:
        gram: The Gram matrix of all rows.
        folds: The rows of each fold.
        shifts: (folds, ridges): the shift of each fit.
    """
    factorisation = Factorisation(gram)
    while not factorisation.exhausted and factorisation.remaining > _TOLERANCE * shifts.min():
        factorisation.step()
    values, observed = factorisation.values(), gram.observations.targets[:, -1]
    (rows, rank), ridges = values.shape, shifts.shape[1]
    if shifts.min() < ROUNDING / 2 * gram.scale:
        raise RidgeError
    by_refits = shifts.size * rank**3 / 3
    by_updates = (
        _EIGENSOLVER_COST * rank**3
        + 2 * rows * rank**2
        + ridges * sum(2 * len(f) ** 2 * (rank + len(f)) for f in folds)
    )
    return (_refitted if by_refits < by_updates else _downdated)(values, observed, folds, shifts)


def _refitted(values: Array, observed: Array, folds: Sequence[Indices], shifts: Array) -> Array:
    """For low rank: take each fold out of the small problem."""
    products, projections = values.T @ values, values.T @ observed
    errors, diagonal = np.zeros(shifts.shape[1]), np.diag_indices(len(products))
    for rows, fold_shifts in zip(folds, shifts, strict=True):
        own = values[rows]
        others = products - own.T @ own
        weights = np.tile(projections - own.T @ observed[rows], (len(errors), 1))
        for column, shift in zip(weights[:, :, None], fold_shifts, strict=True):
            triangle = others.copy()
            triangle[diagonal] += shift
            if not factor(triangle):
                raise RidgeError
            trsm(triangle, column)
            trsm(triangle, column, transposed=True)
        errors += ((observed[rows] - weights @ own.T) ** 2).sum(axis=1)
    return errors


def _downdated(values: Array, observed: Array, folds: Sequence[Indices], shifts: Array) -> Array:
    """For small folds: with H the hat matrix, a fold's residuals are (I - H_ff)^-1 (y - H y)_f."""
    if shifts.min() > _SQUARING_IS_SAFE * np.linalg.norm(products := values.T @ values):
        squares, vectors = np.linalg.eigh(products)
        rotated = values @ vectors
    else:
        left, singular, _ = np.linalg.svd(values, full_matrices=False)
        squares, rotated = singular**2, left * singular
    projections, errors = observed @ rotated, np.zeros(shifts.shape[1])
    for rows, fold_shifts in zip(folds, shifts, strict=True):
        own, inverses = rotated[rows], 1 / (squares + fold_shifts[:, None])
        residuals = observed[rows] - (inverses * projections) @ own.T
        halves = own * np.sqrt(inverses)[:, None, :]
        complements = np.eye(len(rows)) - halves @ halves.transpose(0, 2, 1)
        errors += (np.linalg.solve(complements, residuals[:, :, None]) ** 2).sum(axis=(1, 2))
    return errors
