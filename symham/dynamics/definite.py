"""Whether some symmetric matrices have a definite combination."""

from collections.abc import Iterator, Sequence

import numpy as np

from symham.runtime.functionals import Array

_BARRIERS = 0.2 ** np.arange(17)
_NEWTON_STEPS = 30


def definite_combination(first: Array, others: Sequence[Array]) -> Iterator[Array]:
    """The combination of ``others`` that makes ``first`` most clearly definite, if one makes it so.

    The least eigenvalue t of a combination is concave in its weights w. It is maximised over the unit ball,
    by Newton's method on ``t / barrier + log det(sum w M - t I) + log(1 - |w|^2)``.
    """
    given = np.array([first, *others])
    if not others or not (sizes := np.linalg.norm(given, axis=(1, 2))).all():
        return
    matrices = np.array([*(given.T / sizes).T, -np.eye(len(first))])
    x, ball = np.append(np.zeros(len(given)), -1.0), np.append(np.ones(len(given)), 0)
    for barrier in _BARRIERS:
        for _ in range(_NEWTON_STEPS):
            ratios, room = np.linalg.solve(np.tensordot(x, matrices, 1), matrices), 1 - x**2 @ ball
            pull = 2 * ball * x / room
            slope = np.trace(ratios, axis1=1, axis2=2) - pull + (1 - ball) / barrier
            curvature = (
                np.einsum("aij,bji->ab", ratios, ratios) + np.outer(pull, pull) + np.diag(2 * ball / room)
            )
            step = np.linalg.lstsq(curvature, slope, rcond=1e-15)[0]
            x += step / (1 + (decrement := np.sqrt(max(step @ slope, 0))))
            if decrement < 0.1:
                break
        if x[-1] > 10 * len(first) * barrier:
            break
    if x[-1] > 0:
        # Where the others are definite alone, a little of the first changes nothing.
        lead = x[0] if abs(x[0]) > x[-1] / 4 else x[-1] / 4
        yield np.tensordot(x[1:-1], matrices[1:-1], 1) * sizes[0] / lead
