"""The dense solver: a Cholesky factor, in single precision and refined where the conditioning allows."""

import numpy as np

from symham.runtime import memory
from symham.runtime.functionals import Array
from symham.solvers.blas import FLOPS
from symham.solvers.cholesky import Cholesky, cholesky, cholesky_bytes, precision
from symham.solvers.conjugate import conjugate_gradients
from symham.solvers.observations import Gram, RidgeError
from symham.solvers.reduced import Factorisation
from symham.solvers.solution import Solution, free_coefficients

_TOLERANCE = 1e-11
_MOST_REFINEMENTS = 40
# Products with G are off by rounding times its trace. Conjugate gradients need the shift well above that.
RESOLVABLE = 1e-13
_VARIANCE_TOLERANCE = 5e-4


def factoring_cost(rows: int, dtype: type) -> float:
    """About how many nanoseconds one core takes to factor a matrix whose entries are ready."""
    return rows**3 / 3 * np.dtype(dtype).itemsize / 8 / FLOPS


def dense_cost(gram: Gram, shift: float) -> float:
    """About how many nanoseconds one core takes, or infinity if the factor does not fit in memory."""
    cost = gram.entries_cost + factoring_cost(len(gram), least_precision(gram, shift))
    return cost if memory.fits(cholesky_bytes(len(gram), precision(len(gram), gram.scale, shift))) else np.inf


def require_room(rows: int, dtype: type) -> None:
    what = f"The dense factor for {rows:,} unknowns, whose whole matrix is {8 * rows**2 / 1e9:,.0f} GB,"
    memory.require(cholesky_bytes(rows, dtype), what, 'Use method="auto", "lowrank" or "iterative".')


def dense(gram: Gram, shift: float) -> Solution:
    factor = quick_factor(gram, shift)
    if factor is None or factor.double_panels < len(factor.panels):
        if solution := refined(gram, shift, factor):
            return solution
        del factor  # Two may not fit in memory.
        factor = exact_factor(gram, shift)
    return dual_solution(gram, shift, factor.solve(gram.observations.targets), "dense", factor)


def least_precision(gram: Gram, shift: float) -> type:
    """Single, as long as conjugate gradients could refine a solution."""
    return np.float32 if shift >= RESOLVABLE * gram.scale * len(gram) else np.float64


def quick_factor(gram: Gram, shift: float) -> Cholesky | None:
    """One in single precision from where that serves."""
    if least_precision(gram, shift) is np.float64:
        return exact_factor(gram, shift)
    require_room(len(gram), precision(len(gram), gram.scale, shift))
    return cholesky(gram, shift, np.float32)


def factor_for_variances(gram: Gram, shift: float, held: Cholesky | None) -> Cholesky:
    """The one that a fit left, or would leave, unless a probe of the weakest directions finds it off."""

    def is_close(factor: Cholesky) -> bool:
        probe = np.random.default_rng(0).standard_normal(len(gram))
        dual = factor.solve(probe[:, None])[:, 0]
        return (
            abs(float(dual @ (gram.product(dual) + shift * dual) / (dual @ probe)) - 1) < _VARIANCE_TOLERANCE
        )

    if held and len(held) == len(gram) and is_close(held):
        return held
    factor = quick_factor(gram, shift)
    if factor and (factor.double_panels == len(factor.panels) or is_close(factor)):
        return factor
    return exact_factor(gram, shift)


def exact_factor(gram: Gram, shift: float) -> Cholesky:
    require_room(len(gram), np.float64)
    if factor := cholesky(gram, shift, np.float64):
        return factor
    diagnose(gram)
    raise RidgeError


def diagnose(gram: Gram) -> None:
    """Raise if a failure is the kernel's fault: pivoting soon meets an indefinite one's negative side."""
    factorisation = Factorisation(gram)
    while not factorisation.exhausted and factorisation.rank < 1000:
        factorisation.step()


def refined(gram: Gram, shift: float, factor: Cholesky | None) -> Solution | None:
    """The solution by conjugate gradients, if a nearby matrix's factor gets them there quickly."""
    if factor is None:
        return None
    duals = conjugate_gradients(gram, shift, factor.solve, _TOLERANCE, _MOST_REFINEMENTS)
    return None if duals is None else dual_solution(gram, shift, duals, "dense", factor)


def dual_solution(gram: Gram, shift: float, duals: Array, method: str, factor: object = None) -> Solution:
    """From (G + shift I)^-1 times the targets."""
    products = shift * gram.observations.targets.T @ duals
    normal, squares = gram.observations.with_unreached((products + products.T) / 2)
    expansions = gram.expansions(duals @ np.append(-free_coefficients(normal, squares), 1))
    return Solution(expansions, normal, squares, gram.observations.count, method, factor)
