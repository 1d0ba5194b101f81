"""The iterative solver: conjugate gradients on the pair loop, preconditioned by a low-rank factor."""

from dataclasses import replace

import numpy as np

from symham.errors import NumericalError
from symham.runtime import memory
from symham.runtime.functionals import Array
from symham.runtime.progress import progress
from symham.runtime.threads import chunks, parallel_map
from symham.solvers.blas import FLOPS, trsm
from symham.solvers.conjugate import Preconditioner, conjugate_gradients
from symham.solvers.dense import RESOLVABLE, diagnose, dual_solution
from symham.solvers.lowrank import Reduction
from symham.solvers.observations import Gram
from symham.solvers.reduced import Basis, Factorisation, Moments
from symham.solvers.solution import Solution

TOLERANCE = 1e-7
_MOST_STEPS = 5000
_STEPS_PER_ROOT = 5  # Of the condition number. From 4 to 11 is usual.
_NANOSECONDS_PER_ENTRY = 0.7  # Of the factor, which each step reads twice from memory.


def iterative(gram: Gram, shift: float, budget: float = np.inf) -> Solution | None:
    """The solution, or ``None`` if it looks set to take more than ``budget`` nanoseconds of one core."""
    factorisation = Factorisation(gram)
    if not _preconditioned(factorisation, shift, budget):
        return None
    values = factorisation.values()
    moments = Moments.of(values, gram.observations, factorisation.trace, factorisation.remaining)
    if factorisation.exhausted:  # The preconditioner is the matrix, so no step is needed.
        solution = Reduction(Basis.of(factorisation.parts), moments).solution(shift)
        return replace(solution, method="iterative", factor=None)
    precondition = _woodbury(values, moments.regularised(shift).triangle)
    duals = conjugate_gradients(gram, shift, precondition, TOLERANCE, _MOST_STEPS)
    if duals is None or not _solves(gram, shift, duals):
        diagnose(gram)
        raise NumericalError('Conjugate gradients did not converge. Use a larger ridge, or method="lowrank".')
    return dual_solution(gram, shift, duals, "iterative")


def _preconditioned(factorisation: Factorisation, shift: float, budget: float) -> bool:
    """Add pivots while they save more time than they take, and tell whether the total is within budget."""
    atoms = sum(map(len, factorisation.gram.observations.atoms))
    pivot_cost = 2 * factorisation.gram.entries_cost / atoms
    needs_all = shift < RESOLVABLE * factorisation.trace
    best, best_rank = np.inf, 0
    with progress("Choosing pivots") as bar:
        while not factorisation.exhausted and (needs_all or memory.fits(8 * atoms * factorisation.rank)):
            factorisation.step()
            bar.update(factorisation.rank - bar.n)
            spent = factorisation.rank * (2 * atoms * factorisation.rank / FLOPS + pivot_cost)
            if (total := spent + _steps_cost(factorisation, shift)) < best:
                best, best_rank = total, factorisation.rank
            if spent > budget / 10 and best > budget * (1 + budget / spent / 10):
                return False
            if not needs_all and factorisation.rank > 1.15 * best_rank:
                return total - spent / 2 < budget
    return True


def _steps_cost(factorisation: Factorisation, shift: float) -> float:
    """The time that the steps would take now. What the last pivots removed shows the size of what is left."""
    (earlier, more), (rank, less) = factorisation.trend
    largest = min((more - less) / (rank - earlier), less)
    steps = 2 + _STEPS_PER_ROOT * np.sqrt(max(largest, 0) / shift)
    gram = factorisation.gram
    step = gram.product_cost + 2 * _NANOSECONDS_PER_ENTRY * rank * len(gram)
    return float(steps * step * gram.observations.targets.shape[1])


def _woodbury(values: Array, triangle: Array) -> Preconditioner:
    """shift (V V^T + shift I)^-1."""
    pieces = chunks(len(values), _NANOSECONDS_PER_ENTRY * values.shape[1] / 2)

    def precondition(residual: Array) -> Array:
        inner = np.sum(parallel_map(lambda rows: values[rows].T @ residual[rows], pieces), axis=0)
        trsm(triangle, inner)
        trsm(triangle, inner, transposed=True)
        return residual - np.concatenate(parallel_map(lambda rows: values[rows] @ inner, pieces))

    return precondition


def _solves(gram: Gram, shift: float, duals: Array) -> bool:
    """Check the true residual, from which the one that the steps update can drift."""
    targets = gram.observations.targets
    residuals = targets - shift * duals - np.stack([gram.product(column) for column in duals.T], axis=1)
    return bool(np.all(np.linalg.norm(residuals, axis=0) <= 10 * TOLERANCE * np.linalg.norm(targets, axis=0)))
