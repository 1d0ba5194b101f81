"""Preconditioned conjugate gradients."""

from collections.abc import Callable

import numpy as np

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
    columns = []
    for target in gram.observations.targets.T:
        if (column := _solved(gram, shift, target, precondition, tolerance, most_steps)) is None:
            return None
        columns.append(column)
    return np.stack(columns, axis=1)


def _solved(
    gram: Gram, shift: float, target: Array, precondition: Preconditioner, tolerance: float, most_steps: int
) -> Array | None:
    solution, direction, residual = np.zeros(len(target)), np.zeros(len(target)), target.copy()
    size, previous = np.linalg.norm(target), np.inf
    with progress("Iterating", 100) as bar:
        for _ in range(most_steps + 1):
            if (left := np.linalg.norm(residual)) <= tolerance * size:
                return solution
            bar.update(max(int(100 * np.log(left / size) / np.log(tolerance)) - bar.n, 0))
            preconditioned = precondition(residual[:, None])[:, 0]
            alignment = float(residual @ preconditioned)
            direction = preconditioned + alignment / previous * direction
            image = gram.product(direction) + shift * direction
            if not (alignment > 0 and (curvature := direction @ image) > 0):
                return None
            solution += alignment / curvature * direction
            residual -= alignment / curvature * image
            previous = alignment
    return None
