"""The errors of cross-validation for every fold and shift, from one factorisation."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from symham.errors import LimitError
from symham.runtime.functionals import Array, Indices
from symham.runtime.threads import LONGEST_CHUNK, detached, parallel_map, slices
from symham.solvers.blas import FLOPS
from symham.solvers.observations import Gram, Observations, RidgeError
from symham.solvers.pivoting import ROUNDING
from symham.solvers.reduced import Factorisation, Moments

MAX_WORK = 1e13

_TOLERANCE = 1e-5
# Eigenvalues of V^T V are off by rounding times the largest, which matters for shifts below this share of it.
_SQUARING_IS_SAFE = 1e-9
_EIGENSOLVER_COST = 5  # Times the cube of the order, in operations at the speed of a Cholesky factor.


def held_out_errors(gram: Gram, folds: Sequence[Indices], shifts: Array) -> Array:
    """The sum over folds of each one's squared residuals under the fit to the others.

    Args:
        gram: The Gram matrix of all rows.
        folds: The rows of each fold.
        shifts: (folds, ridges): the shift of each fit.
    """
    factorisation, target = Factorisation(gram), _TOLERANCE * shifts.min()
    while not factorisation.exhausted and factorisation.remaining > target:
        rank = min(factorisation.forecast(target), len(gram))
        if len(gram) * rank**2 > MAX_WORK:
            raise LimitError(
                f"Cross-validation of {len(gram):,} rows needs a rank of about {rank:,.0f}, and rows times "
                f"rank squared may be at most {MAX_WORK:.0e}. Use fewer samples, or longer length scales."
            )
        factorisation.step()
    values, observed = factorisation.values(), gram.observations.targets[:, -1]
    (rows, rank), ridges = values.shape, shifts.shape[1]
    if shifts.min() < ROUNDING / 2 * gram.scale:
        raise RidgeError
    by_refits = shifts.size * rank**3 / 3
    by_updates = (
        _EIGENSOLVER_COST * rank**3
        + 2 * rows * rank**2
        + ridges * sum(len(f) ** 2 * (rank + 2 * len(f)) for f in folds)
    )
    return (_refitted if by_refits < by_updates else _downdated)(values, observed, folds, shifts)


def _refitted(values: Array, observed: Array, folds: Sequence[Indices], shifts: Array) -> Array:
    """For low rank: take each fold out of the small problem."""

    def moments(rows: Indices | slice) -> Moments:
        targets = observed[rows, None]
        return Moments.of(values[rows], Observations((), (), targets, targets[:0]), 0, 0)

    def errors(fold: int) -> Array:
        rows = folds[fold]
        others = replace(whole, matrix=whole.matrix - moments(rows).matrix)
        weights = np.array([others.regularised(shift).weights() for shift in shifts[fold]])
        return ((observed[rows] - weights @ values[rows].T) ** 2).sum(axis=1)

    whole = moments(slice(None))
    return np.sum(parallel_map(errors, range(len(folds))), axis=0)


def _downdated(values: Array, observed: Array, folds: Sequence[Indices], shifts: Array) -> Array:
    """For small folds: with H the hat matrix, a fold's residuals are (I - H_ff)^-1 (y - H y)_f."""
    squares, rotated = detached(partial(_spectrum, values, shifts.min()))
    projections = observed @ rotated

    def errors(task: tuple[int, slice]) -> Array:
        rows, inverses = folds[task[0]], 1 / (squares + shifts[task][:, None])
        own = rotated[rows]
        residuals = observed[rows] - (inverses * projections) @ own.T
        halves = own * np.sqrt(inverses)[:, None, :]
        complements = np.eye(len(rows)) - halves @ halves.transpose(0, 2, 1)
        return (np.linalg.solve(complements, residuals[:, :, None]) ** 2).sum(axis=(1, 2))

    largest = max(map(len, folds))
    ridges = slices(
        shifts.shape[1], max(int(LONGEST_CHUNK * FLOPS / (2 * largest**2 * (len(squares) + largest))), 1)
    )
    found = parallel_map(errors, itertools.product(range(len(folds)), ridges))
    return np.concatenate(found).reshape(shifts.shape).sum(axis=0)


def _spectrum(values: Array, shift: float) -> tuple[Array, Array]:
    """The squared singular values of V, and V times its right singular vectors."""
    if shift > _SQUARING_IS_SAFE * np.linalg.norm(products := values.T @ values):
        squares, vectors = np.linalg.eigh(products)
        return squares, values @ vectors
    left, singular, _ = np.linalg.svd(values, full_matrices=False)
    return singular**2, left * singular
