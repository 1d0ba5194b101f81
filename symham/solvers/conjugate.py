"""Preconditioned conjugate gradients."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from symham.runtime.functionals import Array
from symham.runtime.progress import progress
from symham.solvers.observations import Gram

Preconditioner = Callable[[Array], Array]


def conjugate_gradients(
    gram: Gram, shift: float, precondition: Preconditioner, tolerance: float, most_steps: int
) -> Array | None:
    """(G + shift I)^-1 times the targets, or ``None`` if a relative residual stays above ``tolerance``.

    The preconditioner maps (rows, 1) to (rows, 1).
    """

    def shifted(direction: Array) -> Array:
        return gram.product(direction) + shift * direction

    def preconditioned(residual: Array) -> Array:
        done = np.log(np.linalg.norm(residual) / np.linalg.norm(target)) / np.log(tolerance)
        bar.update(max(int(100 * done) - bar.n, 0))
        return precondition(residual[:, None])

    matrix, inverse = (LinearOperator((len(gram),) * 2, f, dtype=float) for f in (shifted, preconditioned))
    duals = np.empty_like(gram.observations.targets)
    for k, target in enumerate(gram.observations.targets.T):
        with progress("Iterating", 100) as bar:
            duals[:, k], failed = cg(matrix, target, rtol=tolerance, maxiter=most_steps + 1, M=inverse)
        if failed:
            return None
    return duals
